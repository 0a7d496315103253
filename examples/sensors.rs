//! A headless scene's colour, depth and object ids go to a kernel, without leaving the GPU.

mod common;

use clap::Parser;
use common::Result;
use cuda_gl_interop::cudarc::driver::{LaunchConfig, PushKernelArg};
use cuda_gl_interop::format::{R32F, R32Ui, Rgba8};
use cuda_gl_interop::glow::{self, COLOR_ATTACHMENT0, COLOR_ATTACHMENT1, HasContext};
use cuda_gl_interop::{Attachment, RowOrder};

/// Renders a scene with no window, and measures its objects with a kernel.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    route: common::RouteOption,
}

const WIDTH: u32 = 640;
const HEIGHT: u32 = 480;

/// Three cards, a quarter of the picture each. Each hides half of the next.
const VERTEX: &str = "flat out int card;
    void main() {
        card = gl_InstanceID + 1;
        vec2 corner = vec2(gl_VertexID % 2, gl_VertexID / 2) + vec2(0.5 * gl_InstanceID - 1.0, -0.5);
        gl_Position = vec4(corner, 0.4 * card - 1.0, 1);
    }";
const FRAGMENT: &str =
    "flat in int card; layout(location = 0) out vec4 color; layout(location = 1) out uint id;
    void main() { color = vec4(0.2 * card, 0.5, 0.1, 1); id = uint(card); }";

fn run(options: Options) -> Result {
    let interop = options.route.builder().build_headless()?;
    common::print_route(&interop, interop.route());
    let (gl, stream) = (interop.gl(), interop.cuda().new_stream()?);
    let kernel = common::load_kernel(&interop, include_str!("../kernels/sensors.ptx"), "measure")?;

    let attachments = [
        (COLOR_ATTACHMENT0, glow::RGBA8),
        (COLOR_ATTACHMENT1, glow::R32UI),
        (glow::DEPTH_STENCIL_ATTACHMENT, glow::DEPTH24_STENCIL8),
    ];
    let scene = common::use_framebuffer(gl, WIDTH, HEIGHT, &attachments)?;
    common::use_program(gl, VERTEX, FRAGMENT)?;
    let mut color = interop.create_capture::<Rgba8>(WIDTH, HEIGHT)?;
    let mut depth = interop.create_capture::<R32F>(WIDTH, HEIGHT)?;
    let mut ids = interop.create_capture::<R32Ui>(WIDTH, HEIGHT)?;

    unsafe {
        gl.draw_buffers(&[COLOR_ATTACHMENT0, COLOR_ATTACHMENT1]);
        gl.enable(glow::DEPTH_TEST);
        gl.clear_buffer_f32_slice(glow::COLOR, 0, &[0.0; 4]);
        gl.clear_buffer_u32_slice(glow::COLOR, 1, &[0; 4]);
        gl.clear(glow::DEPTH_BUFFER_BIT);
        gl.draw_arrays_instanced(glow::TRIANGLE_STRIP, 0, 4, 3);
    }

    let order = RowOrder::TopFirst;
    let packed = (
        color.pack(Attachment::color(scene, 0), order)?,
        depth.pack(Attachment::depth(scene), order)?,
        ids.pack(Attachment::color(scene, 1), order)?,
    );
    let (mut totals, count) = (stream.alloc_zeros::<[u32; 3]>(4)?, WIDTH * HEIGHT);
    let mut batch = interop.map_all(packed, &stream)?;
    let (color, depth, ids) = batch.views();
    let mut launch = stream.launch_builder(&kernel);
    unsafe {
        launch
            .arg(&color)
            .arg(&depth)
            .arg(&ids)
            .arg(&count)
            .arg(&mut totals)
            .launch(LaunchConfig::for_num_elems(count))
    }?;
    batch.unmap()?;

    let expected =
        [[count / 2, 1000, 0], [count / 4, 200, 51], [count / 8, 400, 102], [count / 8, 600, 153]];
    for (id, ([pixels, depth, red], expected)) in
        stream.clone_dtoh(&totals)?.into_iter().zip(expected).enumerate()
    {
        let found = [pixels, depth / pixels.max(1), red / pixels.max(1)];
        println!(
            "object {id}: {pixels} pixels, depth {:.3}, red {}",
            found[1] as f32 / 1000.0,
            found[2]
        );
        common::ensure(found == expected, format!("expected {expected:?}"))?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
