//! A decoder's pitched NV12 frame goes into a texture, and from there back to NV12 for an encoder.

mod common;

use std::path::PathBuf;

use clap::Parser;
use common::Result;
use cuda_gl_interop::convert::{Converter, Encoding, Layout, Matrix, Range};
use cuda_gl_interop::{ImageShape, RegisterFlags, RowOrder, format::Rgba8};

/// NV12 to a texture and back.
#[derive(Parser)]
struct Options {
    /// Where to save the texture
    #[arg(long)]
    out: Option<PathBuf>,
    #[command(flatten)]
    route: common::RouteOption,
}

const WIDTH: usize = 1920;
const HEIGHT: usize = 1080;
/// As a hardware decoder pads them.
const PITCH: usize = 2048;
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

/// Bars above a grey ramp, as `(offset, sample)` pairs.
fn test_card() -> impl Iterator<Item = (usize, u8)> {
    (0..HEIGHT).flat_map(|y| (0..WIDTH).map(move |x| (x, y))).flat_map(|(x, y)| {
        let sample =
            if y < 800 { BARS[x * 8 / WIDTH] } else { [(16 + x * 220 / WIDTH) as u8, 128, 128] };
        [(y * PITCH + x, sample[0]), ((PLANE_ROWS + y / 2) * PITCH + x, sample[1 + x % 2])]
    })
}

fn run(options: Options) -> Result {
    let interop = options.route.builder().build_headless()?;
    common::print_route(&interop, interop.route());
    let (stream, converter) = (interop.cuda().new_stream()?, Converter::new(interop.cuda())?);
    let (width, height) = (WIDTH as u32, HEIGHT as u32);
    let nv12 = Encoding::Nv12(Matrix::Bt709, Range::Limited);
    let layout = Layout::new(nv12, width, height, RowOrder::TopFirst)
        .with_pitch(PITCH)
        .with_plane_rows(PLANE_ROWS as u32);

    let mut frame = vec![0; layout.byte_len()?];
    test_card().for_each(|(offset, sample)| frame[offset] = sample);
    let (decoded, mut to_encode) =
        (stream.clone_htod(&frame)?, stream.alloc_zeros::<u8>(frame.len())?);
    let mut texture = interop
        .create_image::<Rgba8>(ImageShape::texture_2d(width, height), RegisterFlags::NONE)?;

    converter.to_rgba(&decoded, &layout, &texture.map(&stream)?, &stream)?;
    // GL would draw with the texture, or over it, here.
    let picture = texture.read(0, 0, RowOrder::TopFirst)?;
    converter.from_rgba(&texture.map_read(&stream)?, &mut to_encode, &layout, &stream)?;

    options.out.map(|path| common::save_png(&path, width, height, &picture)).transpose()?;
    let again = stream.clone_dtoh(&to_encode)?;
    let worst = test_card().map(|(offset, sample)| again[offset].abs_diff(sample)).max();
    let yellow = picture[WIDTH * 3 / 16];
    println!(
        "the yellow bar is {yellow:?} in GL; the round trip is off by at most {}",
        worst.unwrap_or(0)
    );
    let is_yellow =
        yellow.iter().zip([191, 191, 0, 255]).all(|(seen, wanted)| seen.abs_diff(wanted) <= 1);
    common::ensure(is_yellow && worst <= Some(1), "the conversion is wrong")
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
