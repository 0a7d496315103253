//! A kernel animates a pixel buffer, GL uploads it to a texture, and the last frame is saved.

mod common;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use common::{Result, silk};
use cuda_gl_interop::cudarc::driver::PushKernelArg;
use cuda_gl_interop::glow::{self, HasContext, PixelUnpackData};
use cuda_gl_interop::{BufferTarget, ImageShape, RegisterFlags, RowOrder, format::Rgba8};

/// A kernel animates a GL pixel buffer, with no window.
#[derive(Parser)]
struct Options {
    /// Where to save the last frame
    #[arg(long, default_value = "pbo_compute.png")]
    out: PathBuf,
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    frames: u32,
    #[command(flatten)]
    route: common::RouteOption,
}

const WIDTH: u32 = 1280;
const HEIGHT: u32 = 720;

fn run(options: Options) -> Result {
    let interop = options.route.builder().build_headless()?;
    common::print_route(&interop, interop.route());
    let (gl, stream) = (interop.gl(), interop.cuda().new_stream()?);
    let kernel = common::load_kernel(&interop, silk::PTX, "silk")?;

    // Registered here, once.
    let mut pixels = interop
        .create_buffer::<[u8; 4]>((WIDTH * HEIGHT) as usize, RegisterFlags::WRITE_DISCARD)?;
    let texture = interop
        .create_image::<Rgba8>(ImageShape::texture_2d(WIDTH, HEIGHT), RegisterFlags::READ_ONLY)?;

    let (start, mut time) = (Instant::now(), 0.0);
    for frame in 1..=options.frames {
        time = 2.0 * frame as f32 / options.frames as f32;
        let mut mapped = pixels.map(&stream)?;
        let mut launch = stream.launch_builder(&kernel);
        unsafe {
            launch
                .arg(&mut mapped)
                .arg(&WIDTH)
                .arg(&HEIGHT)
                .arg(&time)
                .launch(common::per_pixel(WIDTH, HEIGHT))
        }?;
        mapped.unmap()?;

        let _bound = (pixels.bind(BufferTarget::PixelUnpack)?, texture.bind(0)?);
        let (width, height, source) =
            (WIDTH as i32, HEIGHT as i32, PixelUnpackData::BufferOffset(0));
        unsafe {
            gl.tex_sub_image_2d(
                glow::TEXTURE_2D,
                0,
                0,
                0,
                width,
                height,
                glow::RGBA,
                glow::UNSIGNED_BYTE,
                source,
            )
        };
    }
    unsafe { gl.finish() };
    println!(
        "{} frames of {WIDTH}x{HEIGHT}: {:.0?} a frame",
        options.frames,
        start.elapsed() / options.frames
    );

    let picture = texture.read(0, 0, RowOrder::TopFirst)?;
    common::save_png(&options.out, WIDTH, HEIGHT, &picture)?;
    silk::check(&picture, WIDTH, HEIGHT, time)
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
