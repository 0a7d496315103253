//! Dropping any guard gives its object back to GL, and the owning guard checks at run time.

use cuda_gl_interop::format::{R32F, R32Ui};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{
    Attachment, BufferTarget, ContextKind, Error, ImageShape, Lendable, PixelFormat,
    RegisterFlags as Flags, RowOrder, TargetParts, TargetViews, Usage,
};

use crate::support::{Rig, each_channel_route, each_route, each_route_in, gl, pattern};
use crate::{assert_error, fill};

/// Through GL alone, as an application that kept the name would do it.
fn read_by_name(gl: &glow::Context, buffer: glow::Buffer, len: usize) -> Vec<u32> {
    let copy = gl::buffer(gl, &vec![0; 4 * len]);
    let [from, to] = [glow::COPY_READ_BUFFER, glow::COPY_WRITE_BUFFER];
    unsafe {
        gl.bind_buffer(from, Some(buffer));
        gl.bind_buffer(to, Some(copy));
        gl.copy_buffer_sub_data(from, to, 0, 0, 4 * len as i32);
        let mapped = gl.map_buffer_range(to, 0, 4 * len as i32, glow::MAP_READ_BIT);
        let words = std::slice::from_raw_parts(mapped.cast(), len).to_vec();
        gl.delete_buffer(copy);
        gl.bind_buffer(from, None);
        words
    }
}

fn first_value(
    rig: &Rig,
    view: &cuda_gl_interop::ImageView<'_, R32F, cuda_gl_interop::ReadOnly>,
) -> f32 {
    let mut seen = rig.stream.alloc_zeros(16).unwrap();
    view.copy_to(&mut seen, RowOrder::BottomFirst).unwrap();
    rig.stream.clone_dtoh(&seen).unwrap()[0]
}

#[test]
fn a_kept_framebuffer_name_draws_each_frame() {
    each_channel_route(|rig| unsafe {
        let shape = ImageShape::texture_2d(4, 4);
        let mut target = rig.create_render_target::<R32F>(shape, TargetParts::DEPTH).unwrap();
        rig.gl().bind_framebuffer(glow::FRAMEBUFFER, target.framebuffer(0).ok());
        assert_eq!(first_value(rig, &target.for_cuda(&rig.stream).unwrap().depth.unwrap()), 1.0);
        for value in [1.0, 2.0, 3.0] {
            rig.gl().clear_buffer_f32_slice(glow::COLOR, 0, &[value; 4]);
            rig.gl().clear_buffer_f32_slice(glow::DEPTH, 0, &[value / 4.0]);
            // The turn lasts as long as any of the views.
            let TargetViews { color, depth, .. } = target.for_cuda(&rig.stream).unwrap();
            assert_eq!(first_value(rig, &color), value);
            drop(color);
            assert_eq!(first_value(rig, &depth.unwrap()), value / 4.0);
        }
    });
}

#[test]
fn kept_names_of_shared_objects_see_each_write() {
    each_channel_route(|rig| {
        let mut buffer = rig.create_shared_buffer::<u32>(16).unwrap();
        let mut image = rig.create_shared_image::<R32Ui>(ImageShape::texture_2d(4, 4)).unwrap();
        let buffer_name = buffer.for_gl().unwrap().gl_buffer();
        let texture_name = image.for_gl().unwrap().gl_texture();
        for stamp in 1..4 {
            let mut guard = buffer.for_cuda(&rig.stream).unwrap();
            fill!(rig.kernels, rig.stream, guard, stamp, 2000);
            image.for_cuda(&rig.stream).unwrap().copy_from(&guard, RowOrder::BottomFirst).unwrap();
            drop(guard);
            assert_eq!(read_by_name(rig.gl(), buffer_name, 16), pattern(16, stamp));
            assert_eq!(gl::read_words(rig.gl(), texture_name, 4, 4), pattern(16, stamp));
        }
    });
}

#[test]
fn a_guard_that_outlives_its_turn_does_not_end_the_next() {
    each_channel_route(|rig| {
        let mut buffer = rig.create_shared_buffer::<u32>(16).unwrap();
        let mut later;
        {
            let _earlier = buffer.for_cuda(&rig.stream).unwrap();
            later = buffer.for_cuda(&rig.stream).unwrap();
        }
        fill!(rig.kernels, rig.stream, later, 5);
        assert_eq!(buffer.for_gl().unwrap().read().unwrap(), pattern(16, 5));
        drop(buffer);
    });
}

#[test]
fn a_write_by_gl_just_after_the_unmap_wins_over_a_queued_kernel() {
    each_route(|rig| unsafe {
        for len in [64, 4 << 10, 256 << 10] {
            let name = gl::buffer(rig.gl(), &vec![0; 4 * len]);
            let mut buffer = rig.adopt_buffer::<u32>(name, Flags::NONE).unwrap();
            for stamp in 1..4 {
                let mut mapped = buffer.map(&rig.stream).unwrap();
                fill!(rig.kernels, rig.stream, mapped, stamp, 20_000);
                mapped.unmap().unwrap();
                let later = pattern(len, !stamp);
                let bound = buffer.bind(BufferTarget::Array).unwrap();
                rig.gl().buffer_sub_data_u8_slice(
                    glow::ARRAY_BUFFER,
                    0,
                    bytemuck::cast_slice(&later),
                );
                drop(bound);
                rig.stream.synchronize().unwrap();
                assert!(buffer.read().unwrap() == later, "{len} words");
            }
        }
    });
}

#[test]
fn a_write_by_gl_wins_over_our_own_write_before_it() {
    each_route(|rig| unsafe {
        for len in [2, 64, 4 << 10, 256 << 10] {
            let mut buffer = rig.create_buffer::<u32>(len, Flags::NONE).unwrap();
            // The first round follows the zeroing of the new buffer.
            for stamp in 1..4 {
                let later = pattern(len, stamp);
                let bound = buffer.bind(BufferTarget::Array).unwrap();
                let bytes = bytemuck::cast_slice(&later);
                rig.gl().buffer_sub_data_u8_slice(glow::ARRAY_BUFFER, 0, bytes);
                drop(bound);
                assert!(buffer.read().unwrap() == later, "{len} words, round {stamp}");
                buffer.write(0, &pattern(len, !stamp)).unwrap();
            }
        }
    });
}

#[test]
fn a_texture_that_gl_converts_gets_what_a_slow_stream_wrote() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        for internal in [glow::RGB16, glow::RGB10_A2, glow::RGBA4, glow::DEPTH_COMPONENT24] {
            let texture = gl::texture(rig.gl(), internal, 8, 8);
            let mut image = rig.adopt_untyped_image(texture, None, Flags::NONE).unwrap();
            let picture = image.picture(0).unwrap();
            let pitch = 8 * picture.format.pixel_bytes();
            let is_depth = picture.format == PixelFormat::R32F;
            let one = if is_depth { 1f32.to_bits() } else { u32::MAX };
            for (word, wanted) in [(one, 1.0), (0, 0.0), (one, 1.0)] {
                let words = rig.stream.clone_htod(&vec![word; 8 * pitch / 4]).unwrap();
                let mapped = image.map(&rig.stream).unwrap();
                rig.kernels.spin(&rig.stream, 20_000);
                mapped
                    .copy_region_from(mapped.region(), &words, pitch, RowOrder::TopFirst)
                    .unwrap();
                mapped.unmap().unwrap();
                let mut seen = [0.5f32; 64];
                let layout = if is_depth { glow::DEPTH_COMPONENT } else { glow::RED };
                let target = glow::PixelPackData::Slice(Some(bytemuck::cast_slice_mut(&mut seen)));
                rig.gl().bind_texture(glow::TEXTURE_2D, Some(texture));
                rig.gl().get_tex_image(glow::TEXTURE_2D, 0, layout, glow::FLOAT, target);
                rig.gl().bind_texture(glow::TEXTURE_2D, None);
                assert_eq!(seen, [wanted; 64], "{internal:#x}");
            }
        }
    });
}

#[test]
fn an_owned_guard_maps_every_kind_and_refuses_what_a_borrow_would() {
    each_channel_route(|rig| unsafe {
        let shape = ImageShape::texture_2d(4, 4);
        let format = PixelFormat::R32UI;
        let mut buffer = rig.create_buffer::<u32>(16, Flags::NONE).unwrap();
        let mut image = rig.create_untyped_image(shape, format, Flags::NONE).unwrap();
        let mut target =
            rig.create_untyped_render_target(shape, format, TargetParts::DEPTH).unwrap();
        let mut capture = rig.create_untyped_capture(None, None).unwrap();
        let scene = target.framebuffer(0).unwrap();
        rig.gl().bind_framebuffer(glow::FRAMEBUFFER, Some(scene));
        rig.gl().clear_buffer_u32_slice(glow::COLOR, 0, &[7; 4]);
        capture.pack(Attachment::depth(scene), RowOrder::TopFirst).unwrap();
        let objects: [(&mut dyn Lendable, _); 4] = [
            (&mut buffer, Usage::Write),
            (&mut image, Usage::Overwrite),
            (&mut target, Usage::Read),
            (&mut capture, Usage::Read),
        ];
        let mut guard = rig.map_owned(objects, &rig.stream).unwrap();

        assert_error!(buffer.map(&rig.stream), Error::StillMapped { .. });
        assert_error!(buffer.bind(BufferTarget::Array), Error::StillMapped { .. });
        assert_error!(image.resize(ImageShape::texture_2d(1, 1)), Error::StillMapped { .. });
        assert_error!(target.framebuffer(0), Error::StillMapped { .. });
        assert_error!(capture.resize(1, 1), Error::StillMapped { .. });
        assert_error!(guard.memory_mut(3), Error::InvalidArgument { .. });
        assert_error!(guard.image_mut(2), Error::InvalidArgument { .. });
        assert_error!(guard.ids(2), Error::InvalidArgument { .. });
        assert_error!(guard.memory(4), Error::InvalidArgument { .. });
        drop((target, capture));

        let mut words = rig.stream.alloc_zeros::<u32>(16).unwrap();
        let color = guard.image(2).unwrap();
        color.copy_region_to(color.region(), &mut words, 16, RowOrder::TopFirst).unwrap();
        let written = guard.image_mut(1).unwrap();
        written.copy_region_from(written.region(), &words, 16, RowOrder::TopFirst).unwrap();
        rig.stream.memcpy_dtod(&words, &mut guard.memory_mut(0).unwrap().cast().unwrap()).unwrap();
        let depth = guard.memory(3).unwrap().cast::<f32>().unwrap();
        assert_eq!(rig.stream.clone_dtoh(&depth).unwrap(), [1.0; 16]);
        drop(guard);
        assert_eq!(buffer.read().unwrap(), [7; 16]);
        assert_eq!(gl::read_words(rig.gl(), image.gl_texture().unwrap(), 4, 4), [7; 16]);
    });
}

#[test]
fn an_abandoned_overwrite_leaves_what_gl_had() {
    each_route(|rig| {
        let mut buffer = rig.create_buffer_from(&pattern(16, 3), Flags::NONE).unwrap();
        let objects = [(&mut buffer as &mut dyn Lendable, Usage::Overwrite)];
        rig.map_owned(objects, &rig.stream).unwrap().abandon().unwrap();
        assert_eq!(buffer.read().unwrap(), pattern(16, 3));
    });
}

#[test]
fn an_image_whose_row_0_is_the_top_keeps_top_first_rows() {
    each_route(|rig| {
        let mut image =
            rig.create_image::<R32Ui>(ImageShape::texture_2d(1, 3), Flags::NONE).unwrap();
        image.set_row_order(RowOrder::TopFirst).unwrap();
        let name = image.gl_texture().unwrap();
        let stored = || gl::read_words(rig.gl(), name, 1, 3);
        image.write(0, 0, &[1, 2, 3], RowOrder::TopFirst).unwrap();
        assert_eq!(stored(), [1, 2, 3]);
        assert_eq!(image.read(0, 0, RowOrder::BottomFirst).unwrap(), [3, 2, 1]);
        let rows = rig.stream.clone_htod(&[4u32, 5, 6]).unwrap();
        for (order, wanted) in [(RowOrder::TopFirst, [4, 5, 6]), (RowOrder::BottomFirst, [6, 5, 4])]
        {
            image.map(&rig.stream).unwrap().copy_from(&rows, order).unwrap();
            assert_eq!(stored(), wanted);
        }
        let mut volume =
            rig.create_image::<R32Ui>(ImageShape::texture_3d(1, 2, 2), Flags::NONE).unwrap();
        assert_eq!(volume.picture(0).unwrap().row_order, None);
        assert_error!(volume.set_row_order(RowOrder::TopFirst), Error::InvalidArgument { .. });
    });
}

#[test]
fn an_image_that_becomes_a_volume_forgets_its_top() {
    each_route(|rig| {
        let mut image =
            rig.create_image::<R32Ui>(ImageShape::texture_2d(1, 3), Flags::NONE).unwrap();
        image.set_row_order(RowOrder::TopFirst).unwrap();
        image.resize(ImageShape::texture_3d(1, 2, 2)).unwrap();
        let rows = rig.stream.clone_htod(&[1u32, 2, 3, 4]).unwrap();
        image.map(&rig.stream).unwrap().copy_from(&rows, RowOrder::BottomFirst).unwrap();
        assert_eq!(image.read(0, 0, RowOrder::BottomFirst).unwrap(), [1, 2, 3, 4]);
    });
}

#[test]
fn after_new_storage_adopting_and_mapping_give_the_same_advice() {
    each_route(|rig| unsafe {
        let name = gl::buffer(rig.gl(), &[0; 8]);
        let mut old = rig.adopt_buffer::<u8>(name, Flags::NONE).unwrap();
        gl::respecify(rig.gl(), name, &[0; 16]);
        let adopting =
            assert_error!(rig.adopt_buffer::<u8>(name, Flags::NONE), Error::StorageChanged { .. });
        assert_eq!(adopting, assert_error!(old.map(&rig.stream), Error::StorageChanged { .. }));
        drop(old);
        assert_eq!(rig.adopt_buffer::<u8>(name, Flags::NONE).unwrap().len(), 16);
    });
}

/// NVIDIA's GLX reports no profile for a context that was made without a version, as GLFW's default is.
#[test]
fn a_context_that_names_no_profile_has_its_pixel_transfer_set_aside() {
    type GetInteger = extern "system" fn(u32, *mut i32);
    thread_local!(static REAL: std::cell::Cell<Option<GetInteger>> = const { std::cell::Cell::new(None) });
    extern "system" fn with_no_profile(name: u32, value: *mut i32) {
        REAL.get().unwrap()(name, value);
        if name == glow::CONTEXT_PROFILE_MASK {
            unsafe { *value = 0 };
        }
    }
    each_route_in(ContextKind::Compatibility, |rig| unsafe {
        use glutin::display::GlDisplay;
        const RED_SCALE: u32 = 0x0d14;
        let context = gl::OwnContext::compatibility();
        let real = |name: &std::ffi::CStr| context.display.get_proc_address(name);
        REAL.set(Some(std::mem::transmute::<*const _, GetInteger>(real(c"glGetIntegerv"))));
        let loader = |name: &std::ffi::CStr| {
            if name == c"glGetIntegerv" { with_no_profile as *const _ } else { real(name) }
        };
        let interop = rig.builder.clone().build(loader).unwrap();
        let mut image =
            interop.create_image::<R32F>(ImageShape::texture_2d(1, 1), Flags::NONE).unwrap();
        std::mem::transmute::<*const _, extern "system" fn(u32, f32)>(real(c"glPixelTransferf"))(
            RED_SCALE, 0.5,
        );
        image.write(0, 0, &[1.0], RowOrder::BottomFirst).unwrap();
        assert_eq!(image.read(0, 0, RowOrder::BottomFirst).unwrap(), [1.0]);
        drop((image, interop, context));
        rig.context.make_current().unwrap();
    });
}
