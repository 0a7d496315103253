//! The conversion kernels on linear memory and on surfaces, beside a device-to-device copy.
//!
//! Frames take turns in four buffers, so that they do not stay in the L2 cache.

use std::cell::RefCell;
use std::time::Instant;

use cuda_gl_interop::convert::{Axes, Conversion, Converter, Encoding, Layout, Matrix, Range};
use cuda_gl_interop::cudarc::driver::{CudaSlice, DeviceRepr, ValidAsZeroBits};
use cuda_gl_interop::format::{Rgba8, Rgba16, Rgba32F};
use cuda_gl_interop::{ImageShape, Pixel, RegisterFlags, Result, RowOrder, Scalar, TensorLayout};

use crate::bench::Bench;
use crate::measure::{Route, Row, Samples, interleave, micros, route};
use crate::support::cuda;

type Pair = (CudaSlice<[u8; 4]>, CudaSlice<[u8; 4]>);

pub fn run(bench: &Bench) -> Vec<Row> {
    let stream = &bench.filler.stream;
    let converter = Converter::new(&cuda()).unwrap();
    let words = bench.words();
    let order = RowOrder::TopFirst;
    let pairs = RefCell::new(untracked(|| {
        [(); 4]
            .map(|()| (stream.alloc_zeros(words).unwrap(), stream.alloc_zeros(3 * words).unwrap()))
    }));
    let tensors =
        RefCell::new(untracked(|| [(); 4].map(|()| stream.alloc_zeros(12 * words).unwrap())));

    // `there` and `back` are checked by a round trip of one grey, which every encoding keeps.
    let time = |stamp: u32,
                other_bytes: usize,
                [there, back]: [&dyn Fn(&mut Pair); 2],
                times_there: bool| {
        let (mut pairs, frames) = (pairs.borrow_mut(), bench.count(48));
        let grey = [(stamp / 10_000) as u8; 3];
        let pixel = [grey[0], grey[1], grey[2], 255];
        for pair in pairs.iter_mut() {
            fill_frame!(bench.filler, &mut pair.0, u32::from_le_bytes(pixel));
            there(pair);
        }
        stream.synchronize().unwrap();
        let start = Instant::now();
        (0..frames as usize).for_each(|frame| {
            if times_there { there(&mut pairs[frame % 4]) } else { back(&mut pairs[frame % 4]) }
        });
        let queued = start.elapsed();
        stream.synchronize().unwrap();
        let [frame, host] =
            [start.elapsed(), queued].map(|time| vec![micros(time) / f64::from(frames)]);
        stream.memset_zeros(&mut pairs[0].0).unwrap();
        back(&mut pairs[0]);
        let wrong =
            usize::from(stream.clone_dtoh(&pairs[0].0.slice(words - 1..)).unwrap() != [pixel]);
        Samples { frame, host, wrong, bytes: 4 * words + other_bytes, ..Samples::default() }
    };

    let there = |pair: &mut Pair| stream.memcpy_dtod(&pair.0, &mut pair.1).unwrap();
    let back = |pair: &mut Pair| stream.memcpy_dtod(&pair.1.slice(..words), &mut pair.0).unwrap();
    let mut routes =
        vec![route("device-copy", |stamp| time(stamp, 4 * words, [&there, &back], true))];
    let size = (bench.width, bench.height);
    let [width, height] = [size.0 as usize, size.1 as usize];
    let hwc = Conversion::new(Axes::Hwc);
    let planar = Conversion::new(Axes::Chw).with_scale([2.0; 4]).with_offset([-1.0; 4]);
    let converter = &converter;
    let time = &time;
    for (names, scalar, shape, how) in [
        (["rgba-to-rgb", "rgb-to-rgba"], Scalar::U8, [height, width, 3], hwc),
        (["rgba-to-bgra", "bgra-to-rgba"], Scalar::U8, [height, width, 4], hwc.with_bgr()),
        (["rgba-to-planar", "planar-to-rgba"], Scalar::F32, [3, height, width], planar),
    ] {
        let layout = TensorLayout::new(scalar, &shape).unwrap();
        let there = move |(rgba, tensor): &mut Pair| {
            converter
                .to_tensor((&*rgba, Rgba8, size, order), tensor, &layout, &how, stream)
                .unwrap()
        };
        let back = move |(rgba, tensor): &mut Pair| {
            converter
                .from_tensor(tensor, &layout, (rgba, Rgba8, size, order), &how, stream)
                .unwrap()
        };
        for (name, times_there) in names.into_iter().zip([true, false]) {
            let bytes = layout.byte_len();
            routes.push(route(name, move |stamp| time(stamp, bytes, [&there, &back], times_there)));
        }
    }
    for (names, encoding) in [
        (["rgba-to-nv12", "nv12-to-rgba"], Encoding::Nv12(Matrix::Bt709, Range::Full)),
        (["rgba-to-p010", "p010-to-rgba"], Encoding::P010(Matrix::Bt2020, Range::Limited)),
        (["rgba-to-i420", "i420-to-rgba"], Encoding::I420(Matrix::Bt709, Range::Full)),
        (["rgba-to-i444", "i444-to-rgba"], Encoding::I444(Matrix::Bt709, Range::Full)),
    ] {
        let layout = Layout::new(encoding, size.0, size.1, order);
        let there = move |(rgba, video): &mut Pair| {
            converter.from_rgba((&*rgba, Rgba8, size, order), video, &layout, stream).unwrap()
        };
        let back = move |(rgba, video): &mut Pair| {
            converter.to_rgba(video, &layout, (rgba, Rgba8, size, order), stream).unwrap()
        };
        for (name, times_there) in names.into_iter().zip([true, false]) {
            let bytes = layout.byte_len().unwrap();
            routes.push(route(name, move |stamp| time(stamp, bytes, [&there, &back], times_there)));
        }
    }
    let case = TensorCase { bench, converter, tensors: &tensors };
    for axes in [Axes::Hwc, Axes::Chw] {
        for scalar in [Scalar::U8, Scalar::F16, Scalar::F32] {
            routes.extend(case.routes(("rgba", Rgba8), false, axes, scalar));
            routes.extend(case.routes(("surface", Rgba8), true, axes, scalar));
        }
    }
    // Other formats take the general kernel.
    routes.extend(case.routes(("rgba16", Rgba16), false, Axes::Hwc, Scalar::U8));
    routes.extend(case.routes(("rgba32f", Rgba32F), false, Axes::Chw, Scalar::F16));
    routes.extend(case.routes(("surf32f", Rgba32F), true, Axes::Chw, Scalar::F32));
    routes.extend(case.routes(("surf32f", Rgba32F), true, Axes::Hwc, Scalar::F32));
    interleave(bench.count(9), routes)
}

/// Makes memory that cudarc records no events for, which would be timed too.
fn untracked<R>(make: impl FnOnce() -> R) -> R {
    unsafe { cuda().disable_event_tracking() };
    let made = make();
    unsafe { cuda().enable_event_tracking() };
    made
}

#[derive(Clone, Copy)]
struct TensorCase<'a> {
    bench: &'a Bench,
    converter: &'a Converter,
    tensors: &'a RefCell<[CudaSlice<u8>; 4]>,
}

impl<'a> TensorCase<'a> {
    /// To and from a contiguous tensor of three channels.
    fn routes<P: Pixel<Element: DeviceRepr + ValidAsZeroBits>>(
        self,
        (image, format): (&str, P),
        is_surface: bool,
        axes: Axes,
        scalar: Scalar,
    ) -> [Route<'a>; 2] {
        let Self { bench, converter, .. } = self;
        let (stream, size) = (&bench.filler.stream, (bench.width, bench.height));
        let [width, height] = [size.0 as usize, size.1 as usize];
        let shape = if axes == Axes::Hwc { [height, width, 3] } else { [3, height, width] };
        let (layout, how) = (TensorLayout::new(scalar, &shape).unwrap(), Conversion::new(axes));
        let (tensor, top) = (format!("{axes:?}-{scalar:?}").to_lowercase(), RowOrder::TopFirst);
        let bytes = layout.byte_len() + bench.words() * size_of::<P::Element>();
        [(format!("{image}-to-{tensor}"), true), (format!("{tensor}-to-{image}"), false)].map(
            |(name, times_there)| {
                route(name.leak(), move |stamp| {
                    let samples = if is_surface {
                        let shape = ImageShape::texture_2d(size.0, size.1);
                        let mut images = [(); 4].map(|()| {
                            bench.rig.create_image::<P>(shape, RegisterFlags::NONE).unwrap()
                        });
                        let mapped = images.each_mut().map(|image| image.map(stream).unwrap());
                        self.time(stamp, &layout, times_there, |index, tensor, is_there| {
                            match is_there {
                                true => converter.to_tensor(
                                    &mapped[index],
                                    tensor,
                                    &layout,
                                    &how,
                                    stream,
                                ),
                                false => converter.from_tensor(
                                    tensor,
                                    &layout,
                                    &mapped[index],
                                    &how,
                                    stream,
                                ),
                            }
                        })
                    } else {
                        let mut images = untracked(|| {
                            [(); 4]
                                .map(|()| stream.alloc_zeros::<P::Element>(bench.words()).unwrap())
                        });
                        self.time(stamp, &layout, times_there, |index, tensor, is_there| {
                            match (is_there, &mut images[index]) {
                                (true, image) => converter.to_tensor(
                                    (&*image, format, size, top),
                                    tensor,
                                    &layout,
                                    &how,
                                    stream,
                                ),
                                (false, image) => converter.from_tensor(
                                    tensor,
                                    &layout,
                                    (image, format, size, top),
                                    &how,
                                    stream,
                                ),
                            }
                        })
                    };
                    Samples { bytes, ..samples }
                })
            },
        )
    }

    /// `convert` takes an image's index, and whether to go to the tensor. It is checked by a round
    /// trip of the tensor's last scalar, as 1 in a float and as the stamp in a byte.
    fn time(
        self,
        stamp: u32,
        layout: &TensorLayout,
        times_there: bool,
        mut convert: impl FnMut(usize, &mut CudaSlice<u8>, bool) -> Result<()>,
    ) -> Samples {
        let (stream, frames) = (&self.bench.filler.stream, self.bench.count(48));
        let mut tensors = self.tensors.borrow_mut();
        let mark = match layout.scalar() {
            Scalar::U8 => vec![(stamp / 10_000) as u8 | 1],
            Scalar::F16 => 0x3c00u16.to_ne_bytes().into(),
            _ => 1f32.to_ne_bytes().into(),
        };
        let last = layout.byte_len() - mark.len()..layout.byte_len();
        for (index, tensor) in tensors.iter_mut().enumerate() {
            stream.memcpy_htod(&mark, &mut tensor.slice_mut(last.clone())).unwrap();
            convert(index, tensor, false).unwrap();
        }
        stream.synchronize().unwrap();
        let start = Instant::now();
        for index in (0..4).cycle().take(frames as usize) {
            convert(index, &mut tensors[index], times_there).unwrap();
        }
        let queued = start.elapsed();
        stream.synchronize().unwrap();
        let [frame, host] =
            [start.elapsed(), queued].map(|time| vec![micros(time) / f64::from(frames)]);
        stream.memset_zeros(&mut tensors[0].slice_mut(last.clone())).unwrap();
        convert(0, &mut tensors[0], true).unwrap();
        let wrong = usize::from(stream.clone_dtoh(&tensors[0].slice(last)).unwrap() != mark);
        Samples { frame, host, wrong, ..Samples::default() }
    }
}
