//! A converter follows its kernels on any stream, so that it can be dropped at any time.

use cuda_gl_interop::convert::{Axes, Conversion, Converter};
use cuda_gl_interop::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cuda_gl_interop::{Scalar, TensorLayout, cuda_context, format::Rgba8};

use super::TOP;
use crate::support::{cuda, each_route};

const RGBA: [u8; 4] = [1, 2, 3, 4];
const BGRA: [u8; 4] = [3, 2, 1, 4];

#[test]
fn a_drop_waits_for_a_destroyed_stream_whose_handle_is_used_again() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let layout = TensorLayout::new(Scalar::U8, &[1, 1, 4]).unwrap();
        let bgra = Conversion::new(Axes::Hwc).with_bgr();
        let source = rig.stream.clone_htod(&[RGBA]).unwrap();
        let mut targets = [(); 2].map(|()| rig.stream.alloc_zeros::<u8>(4).unwrap());
        for (target, delay) in targets.iter_mut().zip([20_000, 0]) {
            let stream = cuda().new_stream().unwrap();
            rig.kernels.spin(&stream, delay);
            converter
                .to_tensor((&source, Rgba8, (1, 1), TOP), target, &layout, &bgra, &stream)
                .unwrap();
        }
        drop(converter);
        assert_eq!(targets.map(|target| rig.stream.clone_dtoh(&target).unwrap()), [BGRA; 2]);
    });
}

#[test]
fn a_conversion_of_slices_can_be_captured_in_a_graph() {
    each_route(|_| {
        let own = cuda_context(0).unwrap();
        unsafe { own.disable_event_tracking() };
        let stream = own.new_stream().unwrap();
        let layout = TensorLayout::new(Scalar::U8, &[1, 1, 4]).unwrap();
        let bgra = Conversion::new(Axes::Hwc).with_bgr();
        let (converter, source) =
            (Converter::new(&own).unwrap(), stream.clone_htod(&[RGBA]).unwrap());
        let [mut first, mut captured, mut after] =
            [(); 3].map(|()| stream.alloc_zeros::<u8>(4).unwrap());
        let convert = |target| {
            converter.to_tensor((&source, Rgba8, (1, 1), TOP), target, &layout, &bgra, &stream)
        };

        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
        // The first use loads the kernel, which must not spoil the capture.
        convert(&mut first).unwrap();
        convert(&mut captured).unwrap();
        let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        let graph = stream.end_capture(flags).unwrap().unwrap();
        graph.launch().unwrap();
        convert(&mut after).unwrap();
        assert_eq!([first, captured, after].map(|it| stream.clone_dtoh(&it).unwrap()), [BGRA; 3]);
    });
}
