//! The conversion kernels on linear memory, beside a device-to-device copy.
//!
//! Frames take turns in four buffers, so that they do not stay in the L2 cache.

use std::cell::RefCell;
use std::time::Instant;

use cuda_gl_interop::RowOrder;
use cuda_gl_interop::convert::{Converter, Encoding, Layout, Matrix, Range};
use cuda_gl_interop::cudarc::driver::CudaSlice;

use crate::bench::Bench;
use crate::measure::{Row, Samples, interleave, micros, route};
use crate::support::cuda;

type Pair = (CudaSlice<[u8; 4]>, CudaSlice<[u8; 4]>);

pub fn run(bench: &Bench) -> Vec<Row> {
    let (stream, converter, words, order) =
        (&bench.filler.stream, Converter::new(&cuda()).unwrap(), bench.words(), RowOrder::TopFirst);
    // cudarc's events between launches would be timed too.
    unsafe { cuda().disable_event_tracking() };
    let pairs =
        RefCell::new([(); 4].map(|()| {
            (stream.alloc_zeros(words).unwrap(), stream.alloc_zeros(3 * words).unwrap())
        }));
    unsafe { cuda().enable_event_tracking() };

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
    for (names, encoding) in [
        (["rgba-to-rgb", "rgb-to-rgba"], Encoding::Rgb8),
        (["rgba-to-bgra", "bgra-to-rgba"], Encoding::Bgra8),
        (
            ["rgba-to-planar", "planar-to-rgba"],
            Encoding::PlanarF32 { scale: [2.0; 3], offset: [-1.0; 3] },
        ),
        (["rgba-to-nv12", "nv12-to-rgba"], Encoding::Nv12(Matrix::Bt709, Range::Full)),
        (["rgba-to-p010", "p010-to-rgba"], Encoding::P010(Matrix::Bt2020, Range::Limited)),
    ] {
        let (layout, converter, time) =
            (Layout::new(encoding, bench.width, bench.height, order), &converter, &time);
        let there = move |pair: &mut Pair| {
            converter.from_rgba((&pair.0, order), &mut pair.1, &layout, stream).unwrap()
        };
        let back = move |pair: &mut Pair| {
            converter.to_rgba(&pair.1, &layout, (&mut pair.0, order), stream).unwrap()
        };
        for (name, times_there) in names.into_iter().zip([true, false]) {
            routes.push(route(name, move |stamp| {
                time(stamp, layout.byte_len().unwrap(), [&there, &back], times_there)
            }));
        }
    }
    interleave(bench.count(9), routes)
}
