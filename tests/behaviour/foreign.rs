//! Another library's memory and context, borrowed by their raw handles.

use std::sync::Arc;

use cuda_gl_interop::convert::{Axes, Conversion, Converter};
use cuda_gl_interop::cudarc::driver::{CudaStream, DevicePtr, result};
use cuda_gl_interop::format::{R32Ui, Rgba8};
use cuda_gl_interop::ipc::{IpcExport, IpcImport};
use cuda_gl_interop::{
    Error, ForeignSlice, ImageShape, OrderedBy, RegisterFlags as Flags, RowOrder, Scalar,
    TensorLayout, borrow_cuda_context,
};

use crate::graph_capture::beside_a_capture;
use crate::support::ipc::{Place, every, join, shape, while_serving};
use crate::support::owner::{Owner, second_context};
use crate::support::{PATIENCE, cuda, each_channel_route, each_route, exclusive, pattern, raw};
use crate::{assert_error, count_wrong, fill};

const LEN: usize = 100 * 50;
const LATE: u32 = 10_000;

/// Each kind of stream, in the tests' context and in another.
fn streams() -> impl Iterator<Item = Arc<CudaStream>> {
    [cuda(), second_context()].into_iter().flat_map(|cuda| {
        let legacy = unsafe { cuda.wrap_borrowed_stream(1 as _) };
        [cuda.new_stream().unwrap(), cuda.default_stream(), legacy, cuda.per_thread_stream()]
    })
}

fn decoder() -> Owner {
    Owner::new(second_context().new_stream().unwrap(), LEN)
}

#[test]
fn a_copy_follows_the_owners_late_write_and_comes_before_its_next() {
    each_route(|rig| {
        let mut image =
            rig.create_image::<R32Ui>(ImageShape::texture_2d(100, 50), Flags::NONE).unwrap();
        let mut stamp = 0;
        for theirs in streams() {
            let owner = Owner::new(theirs, LEN);
            // On the test driver, the side that is waited for first runs first unless it is held back.
            for (order, first) in
                [(RowOrder::TopFirst, &rig.stream), (RowOrder::BottomFirst, &owner.stream)]
            {
                stamp += 1;
                let mapped = image.map(&rig.stream).unwrap();
                owner.fill(stamp, LATE);
                let frame = owner.lend(&rig.stream);
                rig.kernels.spin(&rig.stream, LATE / 4);
                mapped.copy_from(&frame, order).unwrap();
                frame.release().unwrap();
                owner.fill(0, 0);
                first.synchronize().unwrap();
                drop(mapped);
                assert!(image.read(0, 0, order).unwrap() == pattern(LEN, stamp), "round {stamp}");
            }
        }
    });
}

#[test]
fn default_streams_of_two_contexts_are_told_apart() {
    let _exclusive = exclusive();
    let (ours, theirs) = (cuda(), second_context());
    let pairs = [
        (ours.default_stream(), theirs.default_stream()),
        (ours.per_thread_stream(), theirs.per_thread_stream()),
    ];
    for (stamp, (ours, theirs)) in (1..).zip(pairs) {
        let owner = Owner::new(theirs, LEN);
        owner.fill(stamp, LATE);
        assert!(ours.clone_dtoh(&owner.lend(&ours)).unwrap() == pattern(LEN, stamp));
    }
}

#[test]
fn the_owner_sees_late_launches_and_copies_on_any_stream() {
    each_route(|rig| {
        let (owner, other) = (decoder(), cuda().new_stream().unwrap());
        for (stamp, stream) in (1..).zip([&rig.stream, &other]) {
            owner.fill(0, LATE);
            let mut target = owner.lend_mut(&rig.stream);
            fill!(rig.kernels, stream, target, stamp, LATE);
            drop(target);
            assert!(owner.read() == pattern(LEN, stamp));

            let source = stream.clone_htod(&pattern(LEN, stamp + 10)).unwrap();
            let mut target = owner.lend_mut(&rig.stream);
            rig.kernels.spin(stream, LATE);
            stream.memcpy_dtod(&source, &mut target).unwrap();
            target.release().unwrap();
            assert!(owner.read() == pattern(LEN, stamp + 10));
        }
    });
}

#[test]
fn with_an_event_the_end_of_the_borrow_waits() {
    each_route(|rig| {
        let (owner, other) = (decoder(), cuda().new_stream().unwrap());
        let mut wrong = other.alloc_zeros::<u32>(1).unwrap();
        owner.fill(1, LATE);
        let written = owner.stream.record_event(None).unwrap();
        let frame =
            unsafe { ForeignSlice::<u32>::new(owner.pointer, LEN, &written, &rig.stream) }.unwrap();
        drop(written);
        count_wrong!(rig.kernels, other, frame, 1, LATE, wrong);
        drop(frame);
        owner.fill(2, 0);
        drop(owner);
        assert_eq!(other.clone_dtoh(&wrong).unwrap(), [0]);
    });
}

#[test]
fn a_borrow_from_a_per_thread_stream_can_end_on_another_thread() {
    each_route(|rig| {
        for cuda in [cuda(), second_context()] {
            let owner = Owner::new(cuda.per_thread_stream(), LEN);
            let mut target = owner.lend_mut(&rig.stream);
            fill!(rig.kernels, rig.stream, target, 3, LATE);
            std::thread::spawn(|| target.release()).join().unwrap().unwrap();
            assert!(owner.read() == pattern(LEN, 3));
        }
    });
}

#[test]
fn conversions_read_and_write_it() {
    each_channel_route(|rig| {
        let (converter, other) = (Converter::new(&cuda()).unwrap(), cuda().new_stream().unwrap());
        let (source, target) = (decoder(), decoder());
        let mut image = rig.create_shared_image::<Rgba8>(ImageShape::texture_2d(100, 50)).unwrap();
        let layout = TensorLayout::new(Scalar::U8, &[50, 100, 4]).unwrap();
        let bgra = Conversion::new(Axes::Hwc).with_bgr();
        for (stamp, (stream, first)) in (1..).zip([(&rig.stream, &source.stream), (&other, &other)])
        {
            let view = image.for_cuda(&rig.stream).unwrap();
            source.fill(stamp, LATE);
            converter
                .from_tensor(&source.lend(&rig.stream), &layout, &view, &bgra, stream)
                .unwrap();
            source.fill(0, 0);
            first.synchronize().unwrap();
            rig.kernels.spin(stream, LATE);
            converter
                .to_tensor(&view, &mut target.lend_mut(&rig.stream), &layout, &bgra, stream)
                .unwrap();
            assert!(target.read() == pattern(LEN, stamp));
        }
    });
}

#[test]
fn it_is_published_to_another_process() {
    let _exclusive = exclusive();
    let (place, owner, stream) = (Place::new(), decoder(), cuda().new_stream().unwrap());
    let mut export = IpcExport::new(&cuda(), &*place, every(3)).unwrap();
    let mut import = join(&export, &place);
    for stamp in 1..=3 {
        owner.fill(stamp, LATE);
        export.publish_slice(&owner.lend(&stream), shape(100, 50), &stream, PATIENCE).unwrap();
    }
    for stamp in 1..=3 {
        let frame = import.recv(&stream, PATIENCE).unwrap();
        assert!(stream.clone_dtoh(&frame).unwrap() == pattern(LEN, stamp), "frame {stamp}");
    }
}

#[test]
fn a_borrow_spoils_no_capture_and_keeps_the_current_context() {
    let _exclusive = exclusive();
    let (owner, stream) = (decoder(), cuda().new_stream().unwrap());
    owner.fill(1, 0);
    let written = owner.stream.record_event(None).unwrap();
    beside_a_capture(|| {
        for current in [cuda(), second_context()] {
            current.bind_to_thread().unwrap();
            for by in [OrderedBy::from(&owner.stream), OrderedBy::from(&written)] {
                let frame = unsafe { ForeignSlice::<u32>::new(owner.pointer, LEN, by, &stream) };
                frame.unwrap().release().unwrap();
                assert_eq!(result::ctx::get_current().unwrap(), Some(current.cu_ctx()));
            }
        }
    });
}

#[test]
fn page_locked_host_memory_is_converted_where_it_lies() {
    each_channel_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let mut pinned = unsafe { cuda().alloc_pinned::<u8>(3) }.unwrap();
        pinned.as_mut_slice().unwrap().copy_from_slice(&[1, 2, 3]);
        let pointer = pinned.as_ptr().unwrap() as u64;
        let mut image = rig.create_shared_image::<Rgba8>(ImageShape::texture_2d(1, 1)).unwrap();
        let layout = TensorLayout::new(Scalar::U8, &[1, 1, 3]).unwrap();
        let stream = &rig.stream;
        let frame = unsafe { ForeignSlice::<u8>::new(pointer, 3, stream, stream) }.unwrap();
        let view = image.for_cuda(stream).unwrap();
        converter.from_tensor(&frame, &layout, &view, &Conversion::default(), stream).unwrap();
        drop(view);
        let seen = image.for_gl().unwrap().read(0, 0, RowOrder::TopFirst).unwrap();
        assert_eq!(seen, [[1, 2, 3, 255]]);
    });
}

#[test]
fn a_bad_address_length_or_owner_is_refused() {
    let _exclusive = exclusive();
    // A whole number of the driver's blocks, so that rounding leaves no room after it.
    let len = 1 << 20;
    let stream = cuda().new_stream().unwrap();
    let owner = Owner::new(second_context().default_stream(), len);
    let host = [0u32; 4];
    let borrow =
        |pointer, len| unsafe { ForeignSlice::<u32>::new(pointer, len, &owner.stream, &stream) };
    for pointer in [0, host.as_ptr() as u64, owner.pointer + 1] {
        assert_error!(borrow(pointer, 1), Error::InvalidArgument { argument: "pointer", .. });
    }
    assert_eq!(borrow(owner.pointer + 4, len - 1).unwrap().len(), len - 1);
    assert_error!(borrow(owner.pointer + 4, len), Error::InvalidArgument { argument: "len", .. });
    assert_error!(borrow(owner.pointer, 0), Error::ZeroSize);
    assert_error!(borrow(owner.pointer, usize::MAX), Error::SizeOverflow);
    assert_error!(borrow(u64::MAX - 3, 2), Error::SizeOverflow);
    let null = std::ptr::null_mut::<()>();
    for by in [
        OrderedBy::Event(null.cast()),
        OrderedBy::Stream { context: null.cast(), stream: null.cast() },
    ] {
        let refused = unsafe { ForeignSlice::<u32>::new(owner.pointer, 1, by, &stream) };
        assert_error!(refused, Error::InvalidArgument { argument: "owner", .. });
    }
}

#[test]
fn memory_from_a_pool_or_a_virtual_mapping_is_accepted() {
    let _exclusive = exclusive();
    let (place, stream) = (Place::new(), cuda().new_stream().unwrap());
    let pooled = stream.clone_htod(&pattern(LEN, 1)).unwrap();
    let mut export = IpcExport::<u32>::new(&cuda(), &*place, every(2)).unwrap();
    let mut slot = export.acquire(shape(100, 50), &stream, PATIENCE).unwrap();
    stream.memcpy_dtod(&pooled, &mut slot).unwrap();
    for pointer in [pooled.device_ptr(&stream).0, slot.device_ptr(&stream).0] {
        let tail =
            unsafe { ForeignSlice::<u32>::new(pointer + 4, LEN - 1, &stream, &stream) }.unwrap();
        assert!(stream.clone_dtoh(&tail).unwrap() == pattern(LEN, 1)[1..]);
    }
}

#[test]
fn a_borrowed_context_serves_everything_and_is_not_destroyed() {
    assert_error!(
        unsafe { borrow_cuda_context(std::ptr::null_mut()) },
        Error::InvalidArgument { argument: "context", .. }
    );
    each_channel_route(|rig| {
        let mut context = std::ptr::null_mut();
        assert_eq!(unsafe { raw::create_context(&mut context, 0, cuda().cu_device()) }, 0);
        // The second round would fail if the first had destroyed the context.
        for stamp in 1..=2 {
            cuda().bind_to_thread().unwrap();
            let borrowed = unsafe { borrow_cuda_context(context.cast()) }.unwrap();
            assert_eq!(result::ctx::get_current().unwrap(), Some(cuda().cu_ctx()));
            let (place, stream) = (Place::new(), borrowed.new_stream().unwrap());
            let interop =
                rig.builder.clone().cuda(borrowed.clone()).build_on(&rig.context).unwrap();
            let mut buffer = interop.create_buffer_from(&pattern(LEN, stamp), Flags::NONE).unwrap();
            let mut export = IpcExport::new(&borrowed, &*place, every(2)).unwrap();
            let connect = || IpcImport::<u32>::connect(&borrowed, &*place, PATIENCE);
            let mut import = while_serving(&export, connect).unwrap();
            export.publish_buffer(&mut buffer, shape(100, 50), &stream, PATIENCE).unwrap();
            let frame = import.recv(&stream, PATIENCE).unwrap();
            assert!(stream.clone_dtoh(&frame).unwrap() == pattern(LEN, stamp));
        }
        assert_eq!(unsafe { raw::destroy_context(context) }, 0);
    });
}
