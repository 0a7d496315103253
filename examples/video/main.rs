//! A decoder's NV12 frames go into a texture, and from there back to NV12 for an encoder.
//!
//! The codec has its own CUDA context and stream, gives only raw, pitched pointers, and writes each
//! frame late. Every frame differs from the last, so one that is read too early or too late shows.

mod codec;
#[path = "../common/mod.rs"]
mod common;

use std::path::PathBuf;

use clap::Parser;
use codec::Codec;
use common::Result;
use cuda_gl_interop::convert::{Converter, Encoding, Layout, Matrix, Range};
use cuda_gl_interop::{
    ForeignSlice, ForeignSliceMut, ImageShape, OrderedBy, RowOrder, format::Rgba8,
};

/// NV12 to a texture and back.
#[derive(Parser)]
struct Options {
    /// How many frames to convert
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    frames: u16,
    /// Where to save the last texture
    #[arg(long)]
    out: Option<PathBuf>,
    #[command(flatten)]
    route: common::RouteOption,
}

const WIDTH: usize = 1920;
const HEIGHT: usize = 1080;
/// As a hardware decoder pads them.
const PLANE_ROWS: usize = 1088;

/// The Y, Cb and Cr of BT.709's 75% colour bars.
const BARS: [[u8; 3]; 8] = [
    [180, 128, 128],
    [168, 44, 136],
    [145, 147, 44],
    [133, 63, 52],
    [63, 193, 204],
    [51, 109, 212],
    [28, 212, 120],
    [16, 128, 128],
];

/// Bars above a grey ramp, in rows of `pitch` bytes. The bars move right by one in each frame.
fn test_card(frame: usize, pitch: usize) -> Vec<u8> {
    let mut card = vec![0; pitch * PLANE_ROWS * 3 / 2];
    let bar = |x: usize| BARS[(x * 8 / WIDTH + 8 - frame % 8) % 8];
    let ramp = |x: usize| [(16 + x * 220 / WIDTH) as u8, 128, 128];
    let parts: [(_, &dyn Fn(usize) -> [u8; 3]); 2] = [(0..800, &bar), (800..HEIGHT, &ramp)];
    for (rows, sample) in parts {
        let (luma, chroma): (Vec<u8>, Vec<u8>) =
            (0..WIDTH).map(|x| (sample(x)[0], sample(x)[1 + x % 2])).unzip();
        for y in rows {
            card[y * pitch..][..WIDTH].copy_from_slice(&luma);
            card[(PLANE_ROWS + y / 2) * pitch..][..WIDTH].copy_from_slice(&chroma);
        }
    }
    card
}

/// The greatest difference between two frames, leaving out their padding and the bars' edges,
/// where chroma is blended.
fn difference(one: &[u8], other: &[u8], pitch: usize) -> u8 {
    let is_within_a_bar = |x: &usize| (2..WIDTH / 8 - 2).contains(&(x % (WIDTH / 8)));
    let rows = (0..HEIGHT).chain(PLANE_ROWS..PLANE_ROWS + HEIGHT / 2);
    let offsets = rows.flat_map(|y| (0..WIDTH).filter(is_within_a_bar).map(move |x| y * pitch + x));
    offsets.map(|at| one[at].abs_diff(other[at])).max().unwrap_or(0)
}

fn run(options: Options) -> Result {
    let interop = options.route.builder().build_headless()?;
    let stream = interop.cuda().new_stream()?;
    let converter = Converter::new(interop.cuda())?;
    let width = WIDTH as u32;
    let height = HEIGHT as u32;
    let mut texture =
        interop.create_shared_image::<Rgba8>(ImageShape::texture_2d(width, height))?;
    common::print_route(&interop, texture.route());

    let codec = Codec::new(interop.cuda().cu_device(), WIDTH, PLANE_ROWS * 3 / 2)?;
    let Codec { output, input, .. } = codec;
    let (context, their_stream) = codec.handles();
    let owner = OrderedBy::Stream { context, stream: their_stream };
    let nv12 = Encoding::Nv12(Matrix::Bt709, Range::Limited);
    let layout = Layout::new(nv12, width, height, RowOrder::TopFirst)
        .with_pitch(output.pitch)
        .with_plane_rows(PLANE_ROWS as u32);

    let frames = usize::from(options.frames);
    let mut picture = Vec::new();
    let mut worst = 0;
    codec.decode(&test_card(0, output.pitch))?;
    for frame in 0..frames {
        // SAFETY: the codec outlives the borrow, and uses the surface only on that stream, outside it.
        let decoded =
            unsafe { ForeignSlice::<u8>::new(output.pointer, output.bytes, owner, &stream) }?;
        converter.to_rgba(&decoded, &layout, &texture.for_cuda(&stream)?, &stream)?;
        decoded.release()?;
        // The decoder goes straight on to the next frame, in the same surface.
        codec.decode(&test_card(frame + 1, output.pitch))?;

        // GL would draw with the texture, or over it, here.
        picture = texture.for_gl()?.read(0, 0, RowOrder::TopFirst)?;
        let yellow = picture[WIDTH * (2 * ((frame + 1) % 8) + 1) / 16];
        let is_yellow =
            yellow.iter().zip([191, 191, 0, 255]).all(|(seen, wanted)| seen.abs_diff(wanted) <= 1);
        common::ensure(
            is_yellow,
            format!("in frame {frame}, GL sees the yellow bar as {yellow:?}"),
        )?;

        // SAFETY: the codec outlives the borrow, and reads the surface only on that stream, after it.
        let mut target =
            unsafe { ForeignSliceMut::<u8>::new(input.pointer, input.bytes, owner, &stream) }?;
        converter.from_rgba(&texture.for_cuda(&stream)?, &mut target, &layout, &stream)?;
        target.release()?;
        worst =
            worst.max(difference(&codec.encode()?, &test_card(frame, output.pitch), output.pitch));
    }

    if let Some(path) = options.out {
        common::save_png(&path, width, height, &picture)?;
    }
    println!(
        "{frames} frames at a pitch of {}, none stale; the round trip is off by at most {worst}",
        output.pitch
    );
    common::ensure(worst <= 1, "the encoder got a wrong frame")
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
