//! A worker decides how many vertices each frame has, and GL draws them without the host knowing.

mod common;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use clap::Parser;
use common::Result;
use cuda_gl_interop::channel::{self, ChannelOptions, CudaSender, GlFrame, GlReceiver, Policy};
use cuda_gl_interop::cudarc::driver::{CudaModule, CudaStream, LaunchConfig, PushKernelArg};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{BufferTarget, Error, FrameLayout, Planes, Scalar, TensorLayout};

/// Grows a mesh on a worker thread, and draws each frame of it indirectly, with no window.
#[derive(Parser)]
struct Options {
    /// Where to save the last picture
    #[arg(long)]
    out: Option<PathBuf>,
    #[command(flatten)]
    route: common::RouteOption,
}

const CELLS: i32 = 96;
const PIXELS_PER_CELL: u32 = 4;
const SIDE: u32 = CELLS as u32 * PIXELS_PER_CELL;
const FRAMES: u32 = 22;

/// Alpha is the frame's number, where a vertex's position and normal agree on it.
const VERTEX: &str = "layout(location = 0) in vec4 position; layout(location = 1) in vec4 normal;
    out vec3 facing; flat out float frame;
    void main() {
        gl_Position = vec4(position.xy, 0, 1);
        facing = normal.xyz, frame = position.z == normal.w ? position.z : 255.0;
    }";
const FRAGMENT: &str = "in vec3 facing; flat in float frame; out vec4 color;
    void main() {
        float light = max(dot(normalize(facing), normalize(vec3(-0.5, 0.6, 0.6))), 0.0);
        color = vec4(vec3(0.05, 0.15, 0.25) + light * vec3(0.3, 0.65, 0.7), frame / 255.0);
    }";

/// There is room for every cell. How much of it a frame uses is in its plane `draw`.
fn layout() -> cuda_gl_interop::Result<FrameLayout> {
    let vectors = TensorLayout::new(Scalar::F32, &[6 * (CELLS * CELLS) as usize, 4])?;
    let draw = TensorLayout::new(Scalar::U32, &[4])?;
    FrameLayout::new([("positions", vectors), ("normals", vectors), ("draw", draw)])
}

fn radius(frame: u32) -> i32 {
    2 + 2 * frame as i32
}

/// The worker. It never learns how many vertices its kernel made.
fn grow(
    mut sender: CudaSender<Planes>,
    module: &Arc<CudaModule>,
    stream: &Arc<CudaStream>,
) -> cuda_gl_interop::Result<()> {
    let (begin, cells) = (module.load_function("mesh_begin")?, module.load_function("mesh_cells")?);
    let one_thread =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    for frame in 1..=FRAMES {
        let (mut slot, radius) = (sender.acquire(stream, Duration::MAX)?, radius(frame));
        let [mut positions, mut normals, mut draw] =
            slot.planes_mut(["positions", "normals", "draw"])?;
        unsafe { stream.launch_builder(&begin).arg(&mut draw).launch(one_thread) }?;
        let mut launch = stream.launch_builder(&cells);
        launch
            .arg(&mut positions)
            .arg(&mut normals)
            .arg(&mut draw)
            .arg(&CELLS)
            .arg(&radius)
            .arg(&frame);
        unsafe { launch.launch(common::per_pixel(CELLS as u32, CELLS as u32)) }?;
        slot.publish(())?;
    }
    Ok(())
}

fn draw(gl: &glow::Context, frame: &GlFrame<'_, Planes>) -> Result {
    let start = |name| frame.layout().plane(name).map(|plane| plane.range().start as i32);
    let _bound = (frame.bind(BufferTarget::Array)?, frame.bind(BufferTarget::DrawIndirect)?);
    unsafe {
        for (attribute, name) in (0..).zip(["positions", "normals"]) {
            gl.vertex_attrib_pointer_f32(attribute, 4, glow::FLOAT, false, 0, start(name)?);
            gl.enable_vertex_attrib_array(attribute);
        }
        gl.clear(glow::COLOR_BUFFER_BIT);
        gl.draw_arrays_indirect_offset(glow::TRIANGLES, start("draw")?);
    }
    Ok(())
}

/// Each pixel on the frame's disc has the frame's number, and no other pixel was drawn.
fn check(picture: &[[u8; 4]], frame: u32) -> Result {
    let is_wrong = |(index, pixel): (u32, &[u8; 4])| {
        let [x, y] =
            [index % SIDE, index / SIDE].map(|at| 2 * (at / PIXELS_PER_CELL) as i32 + 1 - CELLS);
        u32::from(pixel[3]) != if x * x + y * y <= 4 * radius(frame).pow(2) { frame } else { 0 }
    };
    let wrong = (0..).zip(picture).filter(|&pixel| is_wrong(pixel)).count();
    common::ensure(wrong == 0, format!("frame {frame} has {wrong} wrong pixels"))
}

/// Draws and checks every frame, and returns the last picture.
fn watch(mut receiver: GlReceiver<Planes>, gl: &glow::Context) -> Result<Vec<[u8; 4]>> {
    common::use_framebuffer(gl, SIDE, SIDE, &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)])?;
    common::use_program(gl, VERTEX, FRAGMENT)?;
    loop {
        let Some(frame) = receiver.try_recv()? else {
            thread::park(); // Until the channel's `wake`.
            continue;
        };
        draw(gl, &frame)?;
        let picture = common::read_pixels(gl, SIDE, SIDE);
        check(&picture, frame.sequence() as u32)?;
        if frame.sequence() == FRAMES.into() {
            let vertices = frame.read_plane::<u32>("draw")?[0];
            println!("{FRAMES} frames with no wrong pixel; the last has {vertices} vertices");
            return Ok(picture);
        }
    }
}

fn run(options: Options) -> Result {
    let interop = options.route.builder().build_headless()?;
    let gl_thread = thread::current();
    let every_frame = ChannelOptions::new().policy(Policy::Every).wake(move || gl_thread.unpark());
    let (sender, receiver) = channel::cuda_to_gl_planes(&interop, &layout()?, every_frame)?;
    common::print_route(&interop, receiver.route());
    let module = interop.cuda().load_module(include_str!("mesh.ptx").into())?;
    let stream = interop.cuda().new_stream()?;

    // Each side drops its end as it returns, so if one fails, the other stops with `Disconnected`.
    let (picture, grown) = thread::scope(|scope| {
        let worker = scope.spawn(|| grow(sender, &module, &stream));
        (watch(receiver, interop.gl()), worker.join().expect("the worker panicked"))
    });
    stream.synchronize()?; // The module must outlive its queued kernels.
    let picture = match grown {
        Ok(()) | Err(Error::Disconnected { .. }) => picture?,
        Err(error) => return Err(error.into()),
    };
    options.out.map_or(Ok(()), |path| common::save_png(&path, SIDE, SIDE, &picture))
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
