//! Another thread captures a CUDA graph of its own, as PyTorch does. Nothing of ours may spoil it.

use std::sync::mpsc;

use cuda_gl_interop::channel::{ChannelOptions, cuda_to_gl, gl_to_cuda};
use cuda_gl_interop::convert::{Axes, Conversion, Converter};
use cuda_gl_interop::cudarc::driver::{DevicePtr, DevicePtrMut};
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::ipc::{GlExport, IpcBuffer, IpcExport, LegacyExport};
use cuda_gl_interop::{
    ImageShape, RegisterFlags as Flags, Report, RowOrder, Sampling, Scalar, TensorLayout,
};

use crate::fill;
use crate::support::ipc::{Place, every, join, shape};
use crate::support::raw::symbol;
use crate::support::{PATIENCE, cuda, each_channel_route, eventually, pattern};

/// Runs `action` during a capture in global mode, on a blocking stream, which is the easiest to spoil.
pub fn beside_a_capture<R>(action: impl FnOnce() -> R) -> R {
    type Make = extern "C" fn(&mut usize, u32) -> u32;
    type Begin = extern "C" fn(usize, u32) -> u32;
    type End = extern "C" fn(usize, &mut usize) -> u32;
    type Destroy = extern "C" fn(usize) -> u32;
    let ((began, has_begun), (end, may_end)) = (mpsc::channel(), mpsc::channel::<()>());
    let capturer = std::thread::spawn(move || {
        cuda().bind_to_thread().unwrap();
        let (mut stream, mut graph) = (0, 0);
        assert_eq!(symbol::<Make>("cuStreamCreate").unwrap()(&mut stream, 0), 0);
        began.send(symbol::<Begin>("cuStreamBeginCapture_v2").unwrap()(stream, 0)).unwrap();
        may_end.recv().unwrap_err();
        let code = symbol::<End>("cuStreamEndCapture").unwrap()(stream, &mut graph);
        assert!(code != 0 || symbol::<Destroy>("cuGraphDestroy").unwrap()(graph) == 0);
        assert_eq!(symbol::<Destroy>("cuStreamDestroy_v2").unwrap()(stream), 0);
        code
    });
    assert_eq!(has_begun.recv().unwrap(), 0);
    let result = action();
    drop(end);
    assert_eq!(capturer.join().unwrap(), 0, "the capture was spoiled");
    result
}

#[test]
fn guards_on_other_streams() {
    each_channel_route(|rig| {
        let (second, third) = (cuda().new_stream().unwrap(), cuda().new_stream().unwrap());
        let mut copy = rig.stream.alloc_zeros::<u32>(500).unwrap();
        let seen = beside_a_capture(|| {
            let mut buffer = rig.create_buffer::<u32>(500, Flags::NONE).unwrap();
            let mut mapped = buffer.map(&rig.stream).unwrap();
            fill!(rig.kernels, second, mapped, 7, 20_000);
            third.memcpy_dtod(&mapped, &mut copy).unwrap();
            mapped.unmap().unwrap();
            buffer.read().unwrap()
        });
        assert_eq!([seen, rig.stream.clone_dtoh(&copy).unwrap()], [0; 2].map(|_| pattern(500, 7)));
    });
}

#[test]
fn opening_images_and_conversions() {
    each_channel_route(|rig| {
        let other = cuda().new_stream().unwrap();
        let source = rig.stream.clone_htod(&[[1u8, 2, 3, 4]; 2]).unwrap();
        let seen = beside_a_capture(|| {
            let interop = rig.builder.clone().build_on(&rig.context).unwrap();
            let converter = Converter::new(&cuda()).unwrap();
            let mut image =
                interop.create_image::<Rgba8>(ImageShape::texture_2d(1, 2), Flags::NONE).unwrap();
            for _ in 0..2 {
                let mapped = image.map(&rig.stream).unwrap();
                mapped.texture(Sampling::default()).unwrap();
                mapped.copy_from(&source, RowOrder::TopFirst).unwrap();
                let layout = TensorLayout::new(Scalar::U8, &[2, 1, 4]).unwrap();
                let bgra = Conversion::new(Axes::Hwc).with_bgr();
                converter.from_tensor(&source, &layout, &mapped, &bgra, &other).unwrap();
            }
            let report =
                unsafe { Report::for_current_context(|f| rig.context.get_proc_address(f)) };
            assert!(report.contexts[0].routes.last().unwrap().problem.is_none(), "{report}");
            image.read(0, 0, RowOrder::TopFirst).unwrap()
        });
        assert_eq!(seen, [[3, 2, 1, 4]; 2]);
    });
}

#[test]
fn channels_and_shared_buffers() {
    each_channel_route(|rig| {
        beside_a_capture(|| {
            let options = || ChannelOptions::new().wake(|| {});
            let (mut sender, mut receiver) = cuda_to_gl::<u32, ()>(rig, 9, 9, options()).unwrap();
            let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
            fill!(rig.kernels, rig.stream, slot, 3, 2000);
            slot.publish(()).unwrap();
            receiver.resize(4, 4).unwrap();
            let seen = eventually(|| receiver.latest().unwrap().map(|frame| frame.read().unwrap()));
            assert_eq!(seen, pattern(81, 3));

            let (mut sender, mut receiver) = gl_to_cuda::<u32, ()>(rig, 9, 9, options()).unwrap();
            sender.try_acquire().unwrap().unwrap().publish(()).unwrap();
            assert!(sender.flush(PATIENCE).unwrap());
            assert_eq!(receiver.recv(&rig.stream, PATIENCE).unwrap().sequence(), 1);

            let mut shared = rig.create_shared_buffer::<u32>(9).unwrap();
            let mut guard = shared.for_cuda(&rig.stream).unwrap();
            fill!(rig.kernels, rig.stream, guard, 4);
            assert_eq!(shared.for_gl().unwrap().read().unwrap(), pattern(9, 4));
        });
    });
}

#[test]
fn exports_and_imports() {
    each_channel_route(|rig| {
        let (places, stream) = ([Place::new(), Place::new()], &rig.stream);
        let source = stream.alloc_zeros::<u32>(4).unwrap();
        beside_a_capture(|| {
            let mut export = IpcExport::new(&cuda(), &*places[0], every(2)).unwrap();
            let mut gl_export = GlExport::<u32>::new(rig, &*places[1], every(2)).unwrap();
            let mut imports = [join(&export, &places[0]), join(&gl_export, &places[1])];
            export.publish_slice(&source, shape(2, 2), stream, PATIENCE).unwrap();
            gl_export.acquire(shape(2, 2), PATIENCE).unwrap().publish().unwrap();
            assert!(gl_export.flush(PATIENCE).unwrap());
            for import in &mut imports {
                assert_ne!(import.recv(stream, PATIENCE).unwrap().device_ptr(stream).0, 0);
            }
            drop(LegacyExport::<u32>::new(&cuda(), 4).unwrap());
            drop(IpcBuffer::<u32>::create(&cuda(), 4).unwrap());
            let mut buffer = IpcBuffer::<u32>::create(&cuda(), 4).unwrap();
            assert_ne!(buffer.turn(stream, PATIENCE).unwrap().device_ptr_mut(stream).0, 0);
        });
    });
}
