//! Steady-state frames allocate nothing on the heap.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cuda_gl_interop::cudarc::driver::DevicePtrMut;
use cuda_gl_interop::format::{R32F, Rgba8};
use cuda_gl_interop::{
    Attachment, BufferTarget, ImageShape, RegisterFlags as Flags, RowOrder, glow,
};

use crate::support::{each_route, gl};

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
