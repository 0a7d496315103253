//! Steady-state frames allocate nothing on the heap.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cuda_gl_interop::channel::{
    ChannelOptions, cuda_to_gl, cuda_to_gl_images, cuda_to_gl_planes, gl_to_cuda,
};
use cuda_gl_interop::convert::{Axes, Conversion, Converter};
use cuda_gl_interop::cudarc::driver::DevicePtrMut;
use cuda_gl_interop::format::{R32F, Rgba8};
use cuda_gl_interop::glow::HasContext;
use cuda_gl_interop::ipc::{ExportOptions, GlExport, IpcExport};
use cuda_gl_interop::{
    Attachment, BufferTarget, ImageShape, RegisterFlags as Flags, RowOrder, Sampling, Scalar,
    TargetParts, TensorLayout, glow,
};

use crate::support::ipc::{Place, every, join, shape};
use crate::support::{PATIENCE, cuda, each_channel_route, each_route, eventually, gl, planes};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn steady_allocations(mut frame: impl FnMut()) -> usize {
    // parking_lot allocates once, when a thread first waits, and that could be in any frame.
    let moment = std::time::Duration::from_micros(1);
    parking_lot::Condvar::new().wait_for(&mut parking_lot::Mutex::new(()).lock(), moment);
    frame();
    let before = ALLOCATIONS.get();
    (0..20).for_each(|_| frame());
    ALLOCATIONS.get() - before
}

#[test]
fn the_counter_counts() {
    assert_eq!(steady_allocations(|| drop(std::hint::black_box(Box::new(1)))), 20);
}

#[test]
fn mapping_a_buffer_or_a_batch() {
    each_route(|rig| {
        let [mut one, mut two] =
            [(); 2].map(|()| rig.create_buffer::<u32>(64, Flags::NONE).unwrap());
        let frame = || {
            let mut mapped = one.map(&rig.stream).unwrap();
            assert_ne!(mapped.device_ptr_mut(&rig.stream).0, 0);
            mapped.unmap().unwrap();
            drop(one.bind(BufferTarget::PixelUnpack).unwrap());
            rig.map_all((&mut one, &mut two), &rig.stream).unwrap().unmap().unwrap();
        };
        assert_eq!(steady_allocations(frame), 0);
    });
}

#[test]
fn borrowing_another_contexts_memory_on_the_per_thread_stream() {
    use crate::support::owner::{Owner, second_context};
    each_route(|rig| {
        let owner = Owner::new(second_context().new_stream().unwrap(), 64);
        let mut image = rig
            .create_image::<cuda_gl_interop::format::R32Ui>(
                ImageShape::texture_2d(8, 8),
                Flags::NONE,
            )
            .unwrap();
        let stream = cuda().per_thread_stream();
        let frame = || {
            image.map(&stream).unwrap().copy_from(&owner.lend(&stream), RowOrder::TopFirst).unwrap()
        };
        assert_eq!(steady_allocations(frame), 0);
    });
}

#[test]
fn mapping_what_is_left_bound() {
    each_route(|rig| {
        let interop = rig.builder.clone().allow_bound(true).build_on(&rig.context).unwrap();
        let mut buffer = interop.create_buffer::<u32>(64, Flags::NONE).unwrap();
        std::mem::forget(buffer.bind(BufferTarget::Array).unwrap());
        assert_eq!(steady_allocations(|| buffer.map(&rig.stream).unwrap().unmap().unwrap()), 0);
    });
}

#[test]
fn capturing_a_framebuffer_that_has_two_sizes_in_turn() {
    each_route(|rig| unsafe {
        let gl = rig.gl();
        let scene = gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], 0, 8, 8);
        let mut cameras = [8, 16].map(|side| {
            let capture = rig.create_capture::<Rgba8>(side as u32, side as u32).unwrap();
            (gl::texture(gl, glow::RGBA8, side, side), capture)
        });
        let frame = || {
            for (texture, capture) in &mut cameras {
                let (slot, point) = (glow::FRAMEBUFFER, glow::COLOR_ATTACHMENT0);
                gl.framebuffer_texture_2d(slot, point, glow::TEXTURE_2D, Some(*texture), 0);
                capture.pack(Attachment::color(scene, 0), RowOrder::TopFirst).unwrap();
            }
        };
        assert_eq!(steady_allocations(frame), 0);
    });
}

#[test]
fn capturing_a_multisampled_depth_buffer() {
    each_route(|rig| {
        let scene = gl::framebuffer(
            rig.gl(),
            &[(glow::DEPTH_ATTACHMENT, glow::DEPTH_COMPONENT24)],
            4,
            8,
            8,
        );
        let mut capture = rig.create_capture::<R32F>(8, 8).unwrap();
        let frame = || {
            capture
                .map(Attachment::depth(scene), RowOrder::TopFirst, &rig.stream)
                .unwrap()
                .unmap()
                .unwrap()
        };
        assert_eq!(steady_allocations(frame), 0);
    });
}

#[test]
fn mapping_an_image_for_its_surface() {
    support::on_route("mapped", |rig| {
        let mut image =
            rig.create_image::<Rgba8>(ImageShape::texture_2d(8, 8), Flags::NONE).unwrap();
        assert_eq!(
            steady_allocations(|| image.map(&rig.stream).unwrap().surface().map(drop).unwrap()),
            0
        );
    });
}

/// The same for a ring, once each of its slots has been used.
fn ring_allocations(mut frame: impl FnMut()) -> usize {
    (0..8).for_each(|_| frame());
    steady_allocations(frame)
}

#[test]
fn channels_in_both_directions() {
    each_channel_route(|rig| {
        let (options, other) = (|| ChannelOptions::new().wake(|| {}), cuda().new_stream().unwrap());
        let (mut sender, mut receiver) = cuda_to_gl::<[u8; 4], u8>(rig, 8, 8, options()).unwrap();
        let to_gl = || {
            // If GL lagged, the ring would grow.
            unsafe { rig.gl().finish() };
            let slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
            slot.track_stream(&other).and_then(|()| slot.publish(1)).unwrap();
            eventually(|| {
                receiver.try_recv().unwrap().map(|mut frame| frame.texture::<Rgba8>().unwrap())
            });
        };
        assert_eq!(ring_allocations(to_gl), 0);

        let scene = gl::framebuffer(rig.gl(), &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], 0, 8, 8);
        let (mut sender, mut receiver) = gl_to_cuda::<[u8; 4], u8>(rig, 8, 8, options()).unwrap();
        let to_cuda = || {
            let mut slot = sender.try_acquire().unwrap().unwrap();
            slot.capture::<Rgba8>(Attachment::color(scene, 0), RowOrder::TopFirst).unwrap();
            slot.publish(1).and_then(|_| sender.flush(PATIENCE)).unwrap();
            drop(receiver.recv(&rig.stream, PATIENCE).unwrap());
        };
        assert_eq!(ring_allocations(to_cuda), 0);
    });
}

#[test]
fn a_shared_buffer() {
    each_channel_route(|rig| {
        let mut shared = rig.create_shared_buffer::<u32>(64).unwrap();
        let frame =
            || shared.for_cuda(&rig.stream).map(drop).and(shared.for_gl().map(drop)).unwrap();
        assert_eq!(steady_allocations(frame), 0);
    });
}

#[test]
fn exports_and_imports() {
    each_channel_route(|rig| {
        let places = [Place::new(), Place::new()];
        let mut export = IpcExport::<u32>::new(&cuda(), &*places[0], ExportOptions::new()).unwrap();
        let mut gl_export = GlExport::<u32>::new(rig, &*places[1], every(2)).unwrap();
        let mut imports = [join(&export, &places[0]), join(&gl_export, &places[1])];
        let frame = || {
            export.acquire(shape(8, 8), &rig.stream, PATIENCE).unwrap().publish().unwrap();
            gl_export.acquire(shape(8, 8), PATIENCE).unwrap().publish().unwrap();
            assert!(gl_export.flush(PATIENCE).unwrap());
            imports.iter_mut().for_each(|import| drop(import.recv(&rig.stream, PATIENCE).unwrap()));
            rig.stream.synchronize().unwrap();
        };
        assert_eq!(ring_allocations(frame), 0);
    });
}

#[test]
fn publishing_a_buffer() {
    each_channel_route(|rig| {
        let place = Place::new();
        let mut export = IpcExport::<u32>::new(&cuda(), &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        let mut buffer = rig.create_buffer::<u32>(64, Default::default()).unwrap();
        let frame = || {
            export.publish_buffer(&mut buffer, shape(8, 8), &rig.stream, PATIENCE).unwrap();
            assert!(export.flush(PATIENCE).unwrap());
            drop(import.recv(&rig.stream, PATIENCE).unwrap());
            rig.stream.synchronize().unwrap();
        };
        assert_eq!(ring_allocations(frame), 0);
    });
}

#[test]
fn converting_an_image_to_a_tensor_and_back() {
    support::on_route("mapped", |rig| {
        let (converter, stream) = (Converter::new(rig.cuda()).unwrap(), &rig.stream);
        let mut image =
            rig.create_image::<Rgba8>(ImageShape::texture_2d(8, 8), Flags::NONE).unwrap();
        let (mapped, mut tensor) =
            (image.map(stream).unwrap(), stream.alloc_zeros::<f32>(192).unwrap());
        let frame = || {
            let layout = TensorLayout::new(Scalar::F32, &[3, 8, 8]).unwrap();
            let conversion = Conversion::new(Axes::Chw);
            converter.to_tensor(&mapped, &mut tensor, &layout, &conversion, stream).unwrap();
            converter.from_tensor(&tensor, &layout, &mapped, &conversion, stream).unwrap();
        };
        assert_eq!(steady_allocations(frame), 0);
    });
}

#[test]
fn a_render_target_and_a_channel_of_images() {
    each_channel_route(|rig| {
        let shape = ImageShape::array_2d(8, 8, 2);
        let mut target = rig.create_render_target::<Rgba8>(shape, TargetParts::all()).unwrap();
        let frame = || {
            target.for_cuda(&rig.stream).unwrap().color.texture(Sampling::default()).unwrap();
            target.framebuffer(1).unwrap();
        };
        assert_eq!(steady_allocations(frame), 0);

        let (mut sender, mut receiver) =
            cuda_to_gl_images::<Rgba8, ()>(rig, shape, ChannelOptions::new()).unwrap();
        let to_gl = || {
            // If GL lagged, the ring would grow.
            unsafe { rig.gl().finish() };
            let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
            slot.image().unwrap().surface().unwrap();
            slot.publish(()).unwrap();
            eventually(|| receiver.try_recv().unwrap().map(drop));
        };
        assert_eq!(ring_allocations(to_gl), 0);
    });
}

#[test]
fn planes_with_metadata_and_kept_frames() {
    each_channel_route(|rig| {
        let (place, (width, height)) = (Place::new(), planes::scene::SIZE);
        let (layout, scene) =
            (planes::camera(width, height, RowOrder::TopFirst), planes::scene::create(rig.gl()));
        let mut export: GlExport = GlExport::new(rig, &*place, every(3)).unwrap();
        let (mut import, mut kept, mut count) = (join(&export, &place), None, 0u64);
        let between_processes = || {
            let mut slot = export.acquire_planes(&layout, PATIENCE).unwrap();
            capture_planes!(slot, scene);
            count += 1;
            slot.set_metadata(&count.to_le_bytes()).and_then(|()| slot.publish()).unwrap();
            assert!(export.flush(PATIENCE).unwrap());
            let frame = kept.insert(import.recv(&rig.stream, PATIENCE).unwrap().keep());
            assert_eq!(frame.plane::<f32>("depth").unwrap().len(), width * height);
            rig.stream.synchronize().unwrap();
        };
        assert_eq!(ring_allocations(between_processes), 0);

        // With fewer slots, a kept frame and one that GL is slow to give back would make the ring grow.
        let options = ChannelOptions::new().slots(6);
        let (mut sender, mut receiver) = cuda_to_gl_planes::<()>(rig, &layout, options).unwrap();
        let mut kept = None;
        let to_gl = || {
            // If GL lagged, the ring would grow.
            unsafe { rig.gl().finish() };
            let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
            slot.planes_mut(planes::NAMES).map(drop).and_then(|()| slot.publish(())).unwrap();
            kept = Some(eventually(|| {
                let mut frame = receiver.try_recv().unwrap()?;
                frame.plane_texture::<Rgba8>("color").unwrap();
                Some(frame.keep())
            }));
        };
        assert_eq!(ring_allocations(to_gl), 0);
    });
}
