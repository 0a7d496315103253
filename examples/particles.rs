//! A simulation writes two vertex buffers, mapped together, and GL draws them.

mod common;

use std::path::PathBuf;

use clap::Parser;
use common::Result;
use cuda_gl_interop::cudarc::driver::{LaunchConfig, PushKernelArg};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Attachment, BufferTarget, RegisterFlags, RowOrder, format::Rgba8};

/// A particle simulation, drawn from the vertex buffers that it writes.
#[derive(Parser)]
struct Options {
    /// Where to save the last frame
    #[arg(long)]
    out: Option<PathBuf>,
    #[command(flatten)]
    route: common::RouteOption,
}

const SIDE: u32 = 720;
const COUNT: u32 = 60_000;
const STEPS: u32 = 100;
const DT: f32 = 0.03;

const VERTEX: &str =
    "layout(location = 0) in vec2 position; layout(location = 1) in vec4 color; out vec4 tint;
    void main() { gl_Position = vec4(position, 0, 1); tint = color; }";
const FRAGMENT: &str = "in vec4 tint; out vec4 color; void main() { color = 0.45 * tint; }";

/// Position and velocity on a circular orbit, somewhere along a bar.
fn particle(random: &mut fastrand::Rng) -> [f32; 4] {
    let radius = 0.15 + 0.8 * random.f32();
    let angle = (random.f32() - random.f32()) * 0.9
        + if random.bool() { std::f32::consts::PI } else { 0.0 };
    [radius * angle.cos(), radius * angle.sin(), -0.5 * angle.sin(), 0.5 * angle.cos()]
}

fn run(options: Options) -> Result {
    let interop = options.route.builder().build_headless()?;
    common::print_route(&interop, interop.route());
    let (gl, stream) = (interop.gl(), interop.cuda().new_stream()?);
    let kernel = common::load_kernel(&interop, include_str!("particles.ptx"), "advance")?;

    let mut random = fastrand::Rng::with_seed(1);
    let start: Vec<_> = (0..COUNT).map(|_| particle(&mut random)).collect();
    let mut positions = interop.create_buffer_from(&start, RegisterFlags::NONE)?;
    let mut colors = interop.create_buffer::<[u8; 4]>(start.len(), RegisterFlags::WRITE_DISCARD)?;

    let target =
        common::use_framebuffer(gl, SIDE, SIDE, &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)])?;
    common::use_program(gl, VERTEX, FRAGMENT)?;
    unsafe {
        let bound = positions.bind(BufferTarget::Array)?;
        gl.vertex_attrib_pointer_f32(0, 2, glow::FLOAT, false, 16, 0);
        drop(bound);
        let _bound = colors.bind(BufferTarget::Array)?;
        gl.vertex_attrib_pointer_f32(1, 4, glow::UNSIGNED_BYTE, true, 4, 0);
        (0..2).for_each(|attribute| gl.enable_vertex_attrib_array(attribute));
        gl.enable(glow::BLEND);
        gl.blend_func(glow::ONE, glow::ONE);
    }

    for _ in 0..STEPS {
        let mut batch = interop.map_all((&mut positions, &mut colors), &stream)?;
        let (mut positions, mut colors) = batch.views();
        let mut launch = stream.launch_builder(&kernel);
        unsafe {
            launch
                .arg(&mut positions)
                .arg(&mut colors)
                .arg(&COUNT)
                .arg(&DT)
                .launch(LaunchConfig::for_num_elems(COUNT))
        }?;
        batch.unmap()?;

        // The vertex array reads both buffers, so this must come after the unmap.
        unsafe {
            gl.clear(glow::COLOR_BUFFER_BIT);
            gl.draw_arrays(glow::POINTS, 0, COUNT as i32);
        }
    }

    let mut capture = interop.create_capture::<Rgba8>(SIDE, SIDE)?;
    let picture = stream.clone_dtoh(&capture.map(
        Attachment::color(target, 0),
        RowOrder::TopFirst,
        &stream,
    )?)?;
    options.out.map(|path| common::save_png(&path, SIDE, SIDE, &picture)).transpose()?;
    check(&start, &positions.read()?, &picture)
}

/// Each particle has gone round its circle as far as it should, and is lit in the picture.
fn check(start: &[[f32; 4]], end: &[[f32; 4]], picture: &[[u8; 4]]) -> Result {
    let to_pixel = |coordinate: f32| ((coordinate + 1.0) / 2.0 * SIDE as f32) as usize;
    let (mut strayed, mut unlit) = (0, 0);
    for (&[x0, y0, ..], &[x, y, ..]) in start.iter().zip(end) {
        let radius = x0.hypot(y0);
        let angle = y0.atan2(x0) + 0.5 / radius * DT * STEPS as f32;
        strayed += u32::from((x - radius * angle.cos()).hypot(y - radius * angle.sin()) > 0.01);
        unlit += u32::from(picture[to_pixel(-y) * SIDE as usize + to_pixel(x)] == [0; 4]);
    }
    println!(
        "{COUNT} particles after {STEPS} steps: {strayed} off their orbit, {unlit} on an unlit pixel"
    );
    // A point on the edge of a pixel may light its neighbour.
    common::ensure(strayed == 0 && unlit < COUNT / 100, "the simulation or its picture is wrong")
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
