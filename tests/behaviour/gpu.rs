//! What only a real GPU can show.

use cuda_gl_interop::channel::{ChannelOptions, Policy, gl_to_cuda};
use cuda_gl_interop::cudarc::driver::result;
use cuda_gl_interop::format::{R32Ui, Rgba8};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::ipc::IpcExport;
use cuda_gl_interop::{
    Attachment, Cause, ContextKind, ImageShape, Interop, RegisterFlags as Flags, Report, Route,
    RowOrder,
};

use crate::fill;
use crate::support::gl::{self, ES, OwnContext};
use crate::support::ipc::{Place, every, join, shape};
use crate::support::{
    PATIENCE, cuda, exclusive, free_memory, kernels::STEP, on_route, on_route_in, pattern,
    require_gpu,
};

#[test]
#[ignore = "needs a real GPU"]
fn ten_thousand_large_frames_on_one_registration() {
    require_gpu();
    on_route("mapped", |rig| unsafe {
        let (len, frames, gl) = (5000 * 5000, 10_000, rig.gl());
        let mut buffer = rig.create_buffer::<u32>(len, Flags::WRITE_DISCARD).unwrap();
        let log = rig.create_buffer::<u32>(frames, Flags::NONE).unwrap();
        let mut memory = 0;
        for frame in 0..frames {
            let mut mapped = buffer.map(&rig.stream).unwrap();
            fill!(rig.kernels, rig.stream, mapped, frame as u32);
            mapped.unmap().unwrap();
            let targets =
                (cuda_gl_interop::BufferTarget::CopyRead, cuda_gl_interop::BufferTarget::CopyWrite);
            let _bound = (buffer.bind(targets.0).unwrap(), log.bind(targets.1).unwrap());
            gl.copy_buffer_sub_data(
                targets.0.gl_enum(),
                targets.1.gl_enum(),
                4 * (len as i32 - 1),
                4 * frame as i32,
                4,
            );
            if frame == 10 {
                memory = free_memory();
            }
        }
        assert!(free_memory() >= memory);
        assert!(
            log.read()
                .unwrap()
                .into_iter()
                .eq((0..frames as u32).map(|frame| frame + (len as u32 - 1) * STEP))
        );
        assert!(buffer.read().unwrap() == pattern(len, frames as u32 - 1));
    });
}

#[test]
#[ignore = "needs a real GPU"]
fn a_thousand_creations_leave_memory_where_it_began() {
    require_gpu();
    on_route("mapped", |rig| {
        let rounds = |count| {
            for _ in 0..count {
                let mut buffer = rig.create_buffer::<[u8; 4]>(5000 * 5000, Flags::NONE).unwrap();
                buffer.map(&rig.stream).unwrap().unmap().unwrap();
            }
            unsafe { rig.gl().finish() };
            free_memory()
        };
        let (before, after) = (rounds(5), rounds(1000));
        println!("free memory: {before} bytes before, {after} after");
        assert!(after >= before);
    });
}

#[test]
#[ignore = "needs a real GPU"]
fn the_unmap_does_not_block_the_host() {
    require_gpu();
    on_route("mapped", |rig| {
        let (mut buffer, other) =
            (rig.create_buffer::<u32>(64, Flags::NONE).unwrap(), cuda().new_stream().unwrap());
        for (stamp, is_tracked) in [(1, true), (2, false)] {
            let mut mapped = buffer.map(&rig.stream).unwrap();
            if is_tracked {
                mapped.track_stream(&other).unwrap();
            }
            fill!(rig.kernels, other, mapped, stamp, 500_000);
            let done = other.record_event(None).unwrap();
            mapped.unmap().unwrap();
            assert!(!done.is_complete(), "the unmap waited for the kernel");
            assert_eq!(buffer.read().unwrap(), pattern(64, stamp));
        }
    });
}

#[test]
#[ignore = "needs a real GPU"]
fn publishing_does_not_wait_for_gl() {
    require_gpu();
    on_route_in(ContextKind::Core, "shared", |rig| unsafe {
        let gl = rig.gl();
        let socket = Place::new();
        let options = ChannelOptions::new().policy(Policy::Every);
        let (mut sender, mut receiver) = gl_to_cuda::<u32, ()>(rig, 1, 1, options).unwrap();
        let mut export = IpcExport::<u32>::new(&cuda(), &*socket, every(2)).unwrap();
        let mut import = join(&export, &socket);
        let mut buffer = rig.create_buffer::<u32>(1 << 20, Flags::NONE).unwrap();
        let scene = gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::R32UI)], 0, 1, 1);
        let slow = "uniform uint stamp; out uint o; void main() {
            uint x = stamp; for (int i = 0; i < 10000000; i++) x = x * 1664525u + (x >> 7);
            o = x == 12345u ? 0u : stamp; }";
        let place = gl.get_uniform_location(gl::full_screen_program(gl, slow), "stamp");
        gl.viewport(0, 0, 1, 1);
        // A framebuffer's first capture does wait.
        let mut slot = sender.acquire(PATIENCE).unwrap();
        slot.capture::<R32Ui>(Attachment::color(scene, 0), RowOrder::TopFirst).unwrap();
        drop(slot);
        // CUDA copies into each new slot of the export, and GL from then on.
        for first in [1, 3, 5] {
            let mut fences = Vec::new();
            for stamp in [first, first + 1] {
                buffer.write(0, &[stamp]).unwrap();
                gl.uniform_1_u32(place.as_ref(), stamp);
                gl.draw_arrays(glow::TRIANGLES, 0, 3);
                fences.push(gl.fence_sync(glow::SYNC_GPU_COMMANDS_COMPLETE, 0).unwrap());
                let mut slot = sender.acquire(PATIENCE).unwrap();
                slot.capture::<R32Ui>(Attachment::color(scene, 0), RowOrder::TopFirst).unwrap();
                slot.publish(()).unwrap();
                let status = gl.get_sync_status(fences[0]);
                assert_eq!(status, glow::UNSIGNALED, "the channel waited at {stamp}");
                export
                    .publish_buffer(&mut buffer, shape(1024, 1024), &rig.stream, PATIENCE)
                    .unwrap();
                let status = gl.get_sync_status(fences[0]);
                assert_eq!(status, glow::UNSIGNALED, "the export waited at {stamp}");
            }
            for stamp in [first, first + 1] {
                let frame = receiver.recv(&rig.stream, PATIENCE).unwrap();
                assert_eq!(rig.stream.clone_dtoh(&frame).unwrap(), [stamp]);
                let frame = import.recv(&rig.stream, PATIENCE).unwrap();
                assert_eq!(rig.stream.clone_dtoh(&frame).unwrap()[0], stamp);
            }
        }
    });
}

#[test]
#[ignore = "needs a real GPU"]
fn full_video_memory_is_named_and_passes() {
    require_gpu();
    on_route("mapped", |rig| {
        let name = gl::buffer(rig.gl(), &[0; 4]);
        let mut blocks = Vec::new();
        cuda().bind_to_thread().unwrap();
        for size in [1 << 30, 1 << 25, 1 << 21] {
            blocks.extend(std::iter::from_fn(|| unsafe { result::malloc_sync(size) }.ok()));
        }
        let results = [
            rig.create_buffer::<u8>(256 << 20, Flags::NONE)
                .and_then(|mut buffer| buffer.map(&rig.stream)?.unmap()),
            rig.create_image::<Rgba8>(ImageShape::texture_2d(8192, 8192), Flags::NONE).map(drop),
        ];
        blocks.into_iter().for_each(|block| unsafe { result::free_sync(block) }.unwrap());
        for result in results {
            let error = result.unwrap_err();
            assert!(
                error.cause() == Some(Cause::LowMemory)
                    && error.to_string().contains("memory is low"),
                "{error}"
            );
        }
        rig.create_buffer::<u8>(256 << 20, Flags::NONE)
            .unwrap()
            .map(&rig.stream)
            .unwrap()
            .unmap()
            .unwrap();
        unsafe { rig.adopt_buffer::<u8>(name, Flags::NONE) }.unwrap();
    });
}

#[test]
#[ignore = "needs a real GPU"]
fn images_work_on_gles() {
    require_gpu();
    on_route("mapped", |rig| {
        let context = OwnContext::new(ES);
        let interop = context.interop(&rig.builder).unwrap();
        let mut image =
            interop.create_image::<Rgba8>(ImageShape::texture_2d(1, 2), Flags::NONE).unwrap();
        let pixels = rig.stream.clone_htod(&[[1u8; 4], [2; 4]]).unwrap();
        image.map(&rig.stream).unwrap().copy_from(&pixels, RowOrder::TopFirst).unwrap();
        assert_eq!(image.read(0, 0, RowOrder::BottomFirst).unwrap(), [[2; 4], [1; 4]]);
        let mut capture = interop.create_capture::<Rgba8>(1, 1).unwrap();
        assert!(capture.map(Attachment::color(None, 0), RowOrder::TopFirst, &rig.stream).is_ok());
        drop((image, capture, interop, context));
        rig.context.make_current().unwrap();
    });
}

#[test]
#[ignore = "needs a real GPU"]
fn the_fastest_route_is_the_default_and_the_report_agrees() {
    require_gpu();
    let _exclusive = exclusive();
    let interop = Interop::headless().unwrap();
    assert_eq!(
        (interop.route(), interop.create_shared_buffer::<u8>(1).unwrap().route()),
        (Route::Mapped, Route::Shared)
    );
    drop(interop);
    let report = Report::headless();
    let paired = report.contexts.iter().find(|context| context.cuda_device == Some(0)).unwrap();
    assert!(
        report.works() && paired.routes.iter().all(|route| route.round_trip_us.is_some()),
        "{report}"
    );
}
