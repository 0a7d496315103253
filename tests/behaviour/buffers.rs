use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{BufferTarget, Error, RegisterFlags as Flags};

use crate::support::{each_route, gl, pattern};
use crate::{assert_error, fill};

#[test]
fn gl_reads_what_a_kernel_wrote_each_frame() {
    each_route(|rig| {
        for flags in [Flags::NONE, Flags::WRITE_DISCARD] {
            let mut buffer = rig.create_buffer::<u32>(1001, flags).unwrap();
            assert_eq!(buffer.read().unwrap(), vec![0; 1001]);
            for frame in 0..5 {
                let mut mapped = buffer.map(&rig.stream).unwrap();
                fill!(rig.kernels, rig.stream, mapped, frame, 200);
                if frame % 2 == 0 {
                    mapped.unmap().unwrap()
                } else {
                    drop(mapped)
                }
                assert_eq!(buffer.read().unwrap(), pattern(1001, frame));
            }
        }
    });
}

#[test]
fn cuda_reads_what_gl_wrote() {
    each_route(|rig| {
        for flags in [Flags::NONE, Flags::READ_ONLY] {
            let mut buffer = rig.create_buffer_from(&[[1u8, 2, 3], [4, 5, 6]], flags).unwrap();
            assert_eq!(
                rig.stream.clone_dtoh(&buffer.map_read(&rig.stream).unwrap()).unwrap(),
                [[1, 2, 3], [4, 5, 6]]
            );
            buffer.write(1, &[[7, 8, 9]]).unwrap();
            assert_eq!(
                rig.stream.clone_dtoh(&buffer.map_read(&rig.stream).unwrap()).unwrap(),
                [[1, 2, 3], [7, 8, 9]]
            );
            assert_error!(buffer.write(2, &[[0; 3]]), Error::InvalidArgument { .. });
            assert_error!(buffer.write(usize::MAX, &[[0; 3]]), Error::InvalidArgument { .. });
        }
    });
}

#[test]
fn views_reach_only_their_range() {
    each_route(|rig| {
        let mut buffer = rig.create_buffer_from(&[9u32; 8], Flags::NONE).unwrap();
        let mut mapped = buffer.map(&rig.stream).unwrap();
        let mut middle = mapped.slice_mut(2..=4).unwrap();
        fill!(rig.kernels, rig.stream, middle, 100);
        assert_eq!(
            rig.stream.clone_dtoh(&mapped.slice(3..4).unwrap().cast::<u16>().unwrap()).unwrap(),
            [107, 0]
        );
        assert!(mapped.slice(8..).unwrap().is_empty());
        assert_error!(mapped.slice(..9), Error::InvalidArgument { .. });
        assert_error!(mapped.slice(..=usize::MAX), Error::InvalidArgument { .. });
        assert_error!(mapped.split_at_mut(9), Error::InvalidArgument { .. });
        assert_error!(mapped.slice(1..3).unwrap().cast::<u64>(), Error::InvalidArgument { .. });
        assert_error!(mapped.view().cast::<()>(), Error::InvalidArgument { .. });
        drop(mapped);
        assert_eq!(buffer.read().unwrap(), [9, 9, 100, 107, 114, 9, 9, 9]);
    });
}

#[test]
fn pooled_memory_is_shown_through_one_device_copy() {
    each_route(|rig| {
        let pooled = rig.stream.clone_htod(&pattern(64, 5)).unwrap();
        let mut buffer = rig.create_buffer::<u32>(32, Flags::WRITE_DISCARD).unwrap();
        rig.stream.memcpy_dtod(&pooled.slice(32..), &mut buffer.map(&rig.stream).unwrap()).unwrap();
        assert_eq!(buffer.read().unwrap(), pattern(64, 5)[32..]);
    });
}

#[test]
fn bad_sizes_and_flags_are_refused() {
    each_route(|rig| {
        assert_error!(rig.create_buffer::<u32>(0, Flags::NONE), Error::ZeroSize);
        assert_error!(rig.create_buffer::<()>(4, Flags::NONE), Error::ZeroSize);
        assert_error!(rig.create_buffer_from::<u32>(&[], Flags::NONE), Error::ZeroSize);
        assert_error!(rig.create_buffer::<u32>(usize::MAX / 2, Flags::NONE), Error::SizeOverflow);
        assert_error!(rig.create_buffer::<u8>(usize::MAX, Flags::NONE), Error::SizeOverflow);
        assert_error!(rig.create_buffer::<u8>(1 << 50, Flags::NONE), Error::OutOfMemory { .. });
        for flags in [
            Flags::READ_ONLY | Flags::WRITE_DISCARD,
            Flags::TEXTURE_GATHER,
            Flags::from_bits_retain(64),
        ] {
            assert_error!(
                rig.create_buffer::<u8>(1, flags),
                Error::InvalidArgument { argument: "flags", .. }
            );
        }
        assert_error!(
            rig.create_buffer::<u8>(1, Flags::READ_ONLY).unwrap().map(&rig.stream),
            Error::ReadOnly
        );
        assert_error!(
            rig.create_buffer::<u8>(1, Flags::WRITE_DISCARD).unwrap().map_read(&rig.stream),
            Error::WriteOnly
        );
    });
}

#[test]
fn resizing_keeps_the_contents_and_a_failure_keeps_the_buffer() {
    each_route(|rig| {
        let mut buffer = rig.create_buffer_from(&[1u32, 2, 3], Flags::NONE).unwrap();
        buffer.resize(5).unwrap();
        assert_eq!(
            rig.stream.clone_dtoh(&buffer.map(&rig.stream).unwrap()).unwrap(),
            [1, 2, 3, 0, 0]
        );
        buffer.resize(2).unwrap();
        assert_error!(buffer.resize(0), Error::ZeroSize);
        assert_error!(buffer.resize(1 << 48), Error::OutOfMemory { .. });
        assert_eq!(rig.stream.clone_dtoh(&buffer.map(&rig.stream).unwrap()).unwrap(), [1, 2]);
        let old = buffer.gl_buffer();
        buffer.release().unwrap();
        assert!(!unsafe { rig.gl().is_buffer(old) });
    });
}

#[test]
fn binding_ends_with_its_guard() {
    each_route(|rig| {
        let mut buffer = rig.create_buffer::<u32>(4, Flags::NONE).unwrap();
        let bound_name =
            || unsafe { rig.gl().get_parameter_i32(glow::PIXEL_UNPACK_BUFFER_BINDING) as u32 };
        let bound = buffer.bind(BufferTarget::PixelUnpack).unwrap();
        assert_eq!(bound_name(), buffer.gl_name());
        drop(bound);
        assert_eq!(bound_name(), 0);

        let other = rig.create_buffer::<u32>(4, Flags::NONE).unwrap();
        let (first, second) = (
            buffer.bind(BufferTarget::PixelUnpack).unwrap(),
            other.bind(BufferTarget::PixelUnpack).unwrap(),
        );
        first.unbind().unwrap();
        assert_eq!(bound_name(), other.gl_name());
        drop(second);

        std::mem::forget(buffer.bind(BufferTarget::Array).unwrap());
        assert_error!(
            buffer.map(&rig.stream),
            Error::StillBound { binding: "GL_ARRAY_BUFFER", .. }
        );
        drop(buffer.bind(BufferTarget::Array).unwrap());
        buffer.map(&rig.stream).unwrap().unmap().unwrap();
    });
}

#[test]
fn what_raw_gl_left_bound_or_mapped_is_named() {
    each_route(|rig| unsafe {
        let (gl, mut buffer) = (rig.gl(), rig.create_buffer::<u32>(4, Flags::NONE).unwrap());
        gl.bind_vertex_array(gl.create_vertex_array().ok());
        for (target, name) in [
            (glow::ELEMENT_ARRAY_BUFFER, "GL_ELEMENT_ARRAY_BUFFER"),
            (glow::PIXEL_PACK_BUFFER, "GL_PIXEL_PACK_BUFFER"),
            (glow::TEXTURE_BUFFER, "GL_TEXTURE_BUFFER"),
            (glow::UNIFORM_BUFFER, "GL_UNIFORM_BUFFER"),
        ] {
            gl.bind_buffer(target, Some(buffer.gl_buffer()));
            assert!(
                assert_error!(buffer.map(&rig.stream), Error::StillBound { .. }).contains(name)
            );
            gl.bind_buffer(target, None);
        }
        gl.bind_buffer(glow::ARRAY_BUFFER, Some(buffer.gl_buffer()));
        gl.map_buffer_range(glow::ARRAY_BUFFER, 0, 4, glow::MAP_READ_BIT);
        assert_error!(buffer.map(&rig.stream), Error::MappedByGl { .. });
        gl.unmap_buffer(glow::ARRAY_BUFFER);
        gl.bind_buffer(glow::ARRAY_BUFFER, None);
        buffer.map(&rig.stream).unwrap().unmap().unwrap();
    });
}

#[test]
fn forgetting_or_swapping_guards_hides_no_mapping() {
    each_route(|rig| {
        let [mut one, mut two] =
            [3, 5].map(|len| rig.create_buffer::<u32>(len, Flags::NONE).unwrap());
        for stamp in 1..=4 {
            let len = one.len();
            let mut mapped = one.map(&rig.stream).unwrap();
            fill!(rig.kernels, rig.stream, mapped, stamp, 200);
            std::mem::forget(mapped);
            match stamp {
                1 => one.map(&rig.stream).unwrap().unmap().unwrap(),
                2 => drop(one.bind(BufferTarget::Array).unwrap()),
                3 => one.resize(len + 1).unwrap(),
                _ => {}
            }
            assert_eq!(one.read().unwrap()[..len], pattern(len, stamp));
        }

        let (mut first, mut second) =
            (one.map(&rig.stream).unwrap(), two.map(&rig.stream).unwrap());
        std::mem::swap(&mut first, &mut second);
        drop(second);
        fill!(rig.kernels, rig.stream, first, 9);
        drop(first);
        assert_eq!(two.read().unwrap(), pattern(5, 9));
        std::mem::forget(two.map(&rig.stream).unwrap());
    });
}

#[test]
fn an_adopted_buffer_is_checked_and_never_deleted() {
    each_route(|rig| unsafe {
        let (gl, name) = (rig.gl(), gl::buffer(rig.gl(), &[0; 12]));
        assert_error!(rig.adopt_buffer::<u64>(name, Flags::NONE), Error::InvalidArgument { .. });
        assert_error!(rig.adopt_buffer::<u32>(0, Flags::NONE), Error::InvalidArgument { .. });
        assert_error!(rig.adopt_buffer::<u32>(4321, Flags::NONE), Error::InvalidArgument { .. });
        assert_error!(rig.adopt_buffer::<u32>(gl::buffer(gl, &[]), Flags::NONE), Error::ZeroSize);

        let mut buffer = rig.adopt_buffer::<u32>(name.0.get(), Flags::NONE).unwrap();
        let twin = rig.builder.clone().build_on(&rig.context).unwrap();
        assert_error!(rig.adopt_buffer::<u32>(name, Flags::NONE), Error::AlreadyRegistered { .. });
        assert_error!(twin.adopt_buffer::<u32>(name, Flags::NONE), Error::AlreadyRegistered { .. });
        assert_error!(buffer.resize(9), Error::InvalidArgument { .. });
        let mut mapped = buffer.map(&rig.stream).unwrap();
        fill!(rig.kernels, rig.stream, mapped, 1);
        std::mem::forget(mapped);
        drop(buffer);

        let mut buffer = rig.adopt_buffer::<u32>(name, Flags::NONE).unwrap();
        assert_eq!(buffer.read().unwrap(), pattern(3, 1));
        gl::respecify(gl, name, &[0; 40]);
        let text = assert_error!(buffer.map(&rig.stream), Error::StorageChanged { .. });
        assert!(text.contains("12 bytes") && text.contains("40 bytes"));
        gl.delete_buffer(name);
        assert!(
            assert_error!(buffer.map(&rig.stream), Error::StorageChanged { .. })
                .contains("deleted")
        );
    });
}

#[test]
fn immutable_storage_can_be_adopted() {
    each_route(|rig| unsafe {
        let (gl, name) = (rig.gl(), rig.gl().create_buffer().unwrap());
        gl.bind_buffer(glow::ARRAY_BUFFER, Some(name));
        gl.buffer_storage(glow::ARRAY_BUFFER, 8, Some(&[1; 8]), 0);
        gl.bind_buffer(glow::ARRAY_BUFFER, None);
        let mut buffer = rig.adopt_buffer::<u8>(name, Flags::NONE).unwrap();
        rig.stream.memcpy_htod(&[2u8; 3], &mut buffer.map(&rig.stream).unwrap()).unwrap();
        assert_eq!(buffer.read().unwrap(), [2, 2, 2, 1, 1, 1, 1, 1]);
    });
}

#[test]
fn gl_state_and_the_applications_pending_error_are_left_alone() {
    each_route(|rig| unsafe {
        gl::set_awkward_state(rig.gl());
        let before = gl::state(rig.gl());
        rig.gl().enable(0xdead);
        let mut buffer = rig.create_buffer_from(&[1u32, 2], Flags::NONE).unwrap();
        buffer.map(&rig.stream).unwrap().unmap().unwrap();
        buffer.resize(3).unwrap();
        assert_eq!(buffer.read().unwrap(), [1, 2, 0]);
        drop(buffer);
        assert_eq!(gl::state(rig.gl()), before);
        assert_eq!(rig.gl().get_error(), glow::INVALID_ENUM);
    });
}
