//! A driver sends large transfers another way than small ones. They must still keep their order.

use cuda_gl_interop::channel::cuda_to_gl;
use cuda_gl_interop::cudarc::driver::PushKernelArg;
use cuda_gl_interop::format::R32Ui;
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::ipc::IpcExport;
use cuda_gl_interop::{
    ContextKind, Error, ImageShape, RegisterFlags as Flags, RegisteredBuffer, RegisteredImage,
    Route, RowOrder,
};

use crate::support::channel::every;
use crate::support::ipc::{self, Place};
use crate::support::kernels::{STEP, tiled};
use crate::support::{
    PATIENCE, Rig, cuda, each_channel_route, each_route, each_route_in, eventually, gl, pattern,
};
use crate::{assert_error, fill};

const SIDE: u32 = 1024;
const LEN: usize = (SIDE * SIDE) as usize;
const LATE: u32 = 30_000;
const ORDER: RowOrder = RowOrder::BottomFirst;

fn fill_late(rig: &Rig, buffer: &mut RegisteredBuffer<u32>, stamp: u32) {
    let mut mapped = buffer.map(&rig.stream).unwrap();
    fill!(rig.kernels, rig.stream, mapped, stamp, LATE);
}

#[test]
fn with_a_buffer() {
    each_route(|rig| {
        let through_cuda = |buffer: &mut RegisteredBuffer<u32>| {
            rig.stream.clone_dtoh(&buffer.map_read(&rig.stream).unwrap()).unwrap()
        };
        let mut buffer = rig.create_buffer::<u32>(LEN, Flags::NONE).unwrap();
        buffer.write(LEN - 1, &[9]).unwrap();
        assert_eq!(through_cuda(&mut buffer)[LEN - 2..], [0, 9], "a write overtook the zeroing");
        for (stamp, written) in [(1, 1), (2, LEN / 2), (3, LEN)] {
            fill_late(rig, &mut buffer, stamp);
            buffer.write(LEN - written, &vec![9; written]).unwrap();
            let expected = [pattern(LEN - written, stamp), vec![9; written]].concat();
            assert!(
                through_cuda(&mut buffer) == expected,
                "a write of {written} overtook a kernel"
            );
        }
        for stamp in 4..8 {
            fill_late(rig, &mut buffer, stamp);
            assert!(buffer.read().unwrap() == pattern(LEN, stamp), "a read overtook a kernel");
        }
        fill_late(rig, &mut buffer, 8);
        buffer.resize(LEN + 1).unwrap();
        assert!(
            through_cuda(&mut buffer) == [pattern(LEN, 8), vec![0]].concat(),
            "a resize overtook a kernel"
        );
    });
}

#[test]
fn with_immutable_storage_and_the_applications_own_write() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        let (gl, target) = (rig.gl(), glow::COPY_WRITE_BUFFER);
        let mut names = vec![gl::buffer(gl, &vec![0; 4 * LEN])];
        if gl.supported_extensions().contains("GL_ARB_buffer_storage") {
            names.push(gl.create_buffer().unwrap());
            gl.bind_buffer(target, names.last().copied());
            gl.buffer_storage(target, 4 * LEN as i32, None, glow::DYNAMIC_STORAGE_BIT);
            gl.bind_buffer(target, None);
        }
        for name in names {
            let mut buffer = rig.adopt_buffer::<u32>(name, Flags::WRITE_DISCARD).unwrap();
            for stamp in 1..4 {
                fill_late(rig, &mut buffer, 100);
                fill_late(rig, &mut buffer, stamp);
                let mut seen = vec![0u32; LEN];
                gl.bind_buffer(target, Some(name));
                gl.buffer_sub_data_u8_slice(target, 0, &[0; 4]);
                gl.get_buffer_sub_data(target, 0, bytemuck::cast_slice_mut(&mut seen));
                gl.bind_buffer(target, None);
                assert!(seen[0] == 0 && seen[1..] == pattern(LEN, stamp)[1..], "{stamp}");
            }
        }
    });
}

#[test]
fn with_a_channel() {
    each_channel_route(|rig| {
        let (mut sender, mut receiver) = cuda_to_gl::<u32, ()>(rig, SIDE, SIDE, every(2)).unwrap();
        for stamp in 1..6 {
            let sequence = eventually(|| {
                receiver.latest().unwrap();
                let mut slot = sender.try_acquire(&rig.stream).unwrap()?;
                fill!(rig.kernels, rig.stream, slot, stamp, 0);
                Some(slot.publish(()).unwrap())
            });
            let seen = eventually(|| {
                let frame = receiver.latest().unwrap().filter(|it| it.sequence() == sequence)?;
                Some(frame.read().unwrap())
            });
            assert!(seen == pattern(LEN, stamp), "{stamp}");
        }
    });
}

#[test]
fn with_an_export() {
    each_channel_route(|rig| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, ipc::every(2)).unwrap();
        let mut import = ipc::join(&export, &place);
        let mut buffer = rig.create_buffer::<u32>(LEN, Flags::NONE).unwrap();
        let on_device = rig.stream.clone_htod(&pattern(LEN, 0)).unwrap();
        for (stamp, side) in [(1, SIDE), (2, SIDE - 1), (3, SIDE - 1), (4, 3), (5, SIDE)] {
            let shape = ipc::shape(side, side);
            fill_late(rig, &mut buffer, stamp);
            export.publish_buffer(&mut buffer, shape, &rig.stream, PATIENCE).unwrap();
            buffer.write(0, &[77]).unwrap();
            export.publish_slice(&on_device, shape, &rig.stream, PATIENCE).unwrap();
            for stamp in [stamp, 0] {
                let frame = import.recv(&rig.stream, PATIENCE).unwrap();
                let seen = rig.stream.clone_dtoh(&frame).unwrap();
                assert!(seen == pattern((side * side) as usize, stamp), "{stamp}");
            }
        }
        export.publish_buffer(&mut buffer, ipc::shape(1, 1), &rig.stream, PATIENCE).unwrap();
        drop(export);
        assert_eq!(
            rig.stream.clone_dtoh(&import.recv(&rig.stream, PATIENCE).unwrap()).unwrap(),
            [77]
        );
    });
}

#[test]
fn a_new_buffer_of_any_size_is_zeroed() {
    each_route(|rig| {
        for len in [1, 65_536, 65_537, 3 * LEN + 5] {
            // So that the next may get memory that is not zero already.
            drop(rig.create_buffer_from(&vec![0xffu8; len], Flags::NONE).unwrap());
            let mut buffer = rig.create_buffer::<u8>(len, Flags::NONE).unwrap();
            assert!(
                rig.stream.clone_dtoh(&buffer.map_read(&rig.stream).unwrap()).unwrap()
                    == vec![0; len]
            );
        }
    });
}

fn paint_late(rig: &Rig, image: &mut RegisteredImage<R32Ui>, stamp: u32) {
    let (mapped, kernel) = (image.map(&rig.stream).unwrap(), rig.kernels.get("fill_surface"));
    let (surface, mut launch) = (mapped.surface().unwrap(), rig.stream.launch_builder(&kernel));
    rig.kernels.spin(&rig.stream, LATE);
    launch.arg(&surface).arg(&SIDE).arg(&SIDE).arg(&stamp).arg(&STEP);
    unsafe { launch.launch(tiled(SIDE, SIDE)) }.unwrap();
}

#[test]
fn with_an_image() {
    each_route(|rig| {
        let mut pixels = rig.stream.alloc_zeros::<u32>(LEN).unwrap();
        for shape in [ImageShape::texture_2d(SIDE, SIDE), ImageShape::renderbuffer(SIDE, SIDE)] {
            let mut image = rig.create_image::<R32Ui>(shape, Flags::NONE).unwrap();
            for stamp in 0..3 {
                if stamp > 0 {
                    paint_late(rig, &mut image, stamp);
                    assert!(
                        image.read(0, 0, ORDER).unwrap() == pattern(LEN, stamp),
                        "a read overtook a kernel"
                    );
                    paint_late(rig, &mut image, 100);
                }
                image.write(0, 0, &pattern(LEN, !stamp), ORDER).unwrap();
                image.map_read(&rig.stream).unwrap().copy_to(&mut pixels, ORDER).unwrap();
                assert!(
                    rig.stream.clone_dtoh(&pixels).unwrap() == pattern(LEN, !stamp),
                    "write {stamp} overtook"
                );
            }
        }
    });
}

#[test]
fn a_dropped_slots_kernel_does_not_overwrite_a_buffer_that_is_published_next() {
    each_channel_route(|rig| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, ipc::every(2)).unwrap();
        let mut import = ipc::join(&export, &place);
        let mut buffer = rig.create_buffer::<u32>(4, Flags::NONE).unwrap();
        let other = cuda().new_stream().unwrap();
        let shape = ipc::shape(2, 2);
        for stamp in 1..7 {
            buffer.write(0, &pattern(4, stamp)).unwrap();
            let mut dropped = export.acquire(shape, &other, PATIENCE).unwrap();
            fill!(rig.kernels, other, dropped, 100, 20_000);
            drop(dropped);
            export.publish_buffer(&mut buffer, shape, &rig.stream, PATIENCE).unwrap();
            let frame = import.recv(&rig.stream, PATIENCE).unwrap();
            other.synchronize().unwrap();
            assert_eq!(rig.stream.clone_dtoh(&frame).unwrap(), pattern(4, stamp));
        }
    });
}

#[test]
fn a_buffer_that_shrinks_during_a_host_copys_turn_is_reported_and_freed() {
    each_route(|rig| unsafe {
        // CUDA forbids that for a buffer that it has mapped.
        if rig.route() != Route::HostCopy {
            return;
        }
        let name = gl::buffer(rig.gl(), &vec![0; 4 * LEN]);
        let mut buffer = rig.adopt_buffer::<u32>(name, Flags::NONE).unwrap();
        let mapped = buffer.map(&rig.stream).unwrap();
        gl::respecify(rig.gl(), name, &[0; 4]);
        mapped.unmap().unwrap();
        assert_error!(buffer.map(&rig.stream), Error::StorageChanged { .. });
    });
}
