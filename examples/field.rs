//! A worker simulates a 3D field into a channel of textures, and the GL thread ray-marches the latest.

mod common;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use clap::{Parser, value_parser};
use common::Result;
use cuda_gl_interop::channel::{self, ChannelOptions, CudaSender, GlReceiver, Image};
use cuda_gl_interop::cudarc::driver::{CudaModule, CudaStream, PushKernelArg};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Error, ImageShape, format::Rg32F};

/// Grows a coral by reaction and diffusion on a worker thread, and draws it with no window.
#[derive(Parser)]
struct Options {
    /// The cells along each edge of the field
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u32).range(24..=512))]
    cells: u32,
    /// The frames to simulate
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..=255))]
    frames: u32,
    /// The picture's width and height
    #[arg(long, default_value_t = 640, value_parser = value_parser!(u32).range(32..=4096))]
    size: u32,
    /// Where to save the last picture
    #[arg(long)]
    out: Option<PathBuf>,
    #[command(flatten)]
    route: common::RouteOption,
}

const STEPS_PER_FRAME: u32 = 25;

/// A voxel holds the coral's density and the frame's number. Alpha gets that number where a ray hits.
const RAY_MARCH: &str = "uniform sampler3D field; in vec2 uv; out vec4 color;
    float density(vec3 p) { return textureLod(field, p + 0.5, 0.0).r; }
    void main() {
        vec3 eye = vec3(1.1, 0.8, 1.5), ahead = -normalize(eye), right = normalize(cross(ahead, vec3(0, 1, 0)));
        vec3 ray = normalize(1.8 * ahead + (uv.x - 0.5) * right + (uv.y - 0.5) * cross(right, ahead));
        color = vec4(vec3(0.05, 0.09, 0.16) * (1.4 - 1.2 * length(uv - 0.5)), 0);

        float cell = 1.0 / textureSize(field, 0).x, level = 0.18, before = 0.0, here = 0.0;
        vec3 middle = -eye / ray, enter = middle - 0.5 / abs(ray), leave = middle + 0.5 / abs(ray);
        float t = max(enter.x, max(enter.y, enter.z)), end = min(leave.x, min(leave.y, leave.z));
        for (; t < end && (here = density(eye + t * ray)) < level; t += 0.7 * cell) before = here;
        if (t >= end) return;

        vec3 p = eye + (t - 0.7 * cell * (here - level) / (here - before)) * ray, normal;
        mat3 axes = mat3(0.8 * cell);
        for (int i = 0; i < 3; i++) normal[i] = density(p - axes[i]) - density(p + axes[i]);
        normal /= length(normal) + 1e-6;
        vec3 sun = normalize(vec3(-0.1, 0.8, 0.6));
        float shade = 0.0;
        for (int i = 2; i < 12; i++) shade += density(p + 1.5 * i * cell * sun);
        float light = max(dot(normal, sun), 0.0) * exp(-1.5 * shade), outer = smoothstep(0.1, 0.45, length(p));
        vec3 paint = mix(vec3(0.35, 0.01, 0.12), vec3(1.0, 0.36, 0.16), outer);
        vec3 lit = paint * (vec3(0.12, 0.12, 0.25) * (1.0 + 0.6 * normal.y) + 0.9 * light);
        lit += 0.4 * light * pow(max(dot(normal, normalize(sun - ray)), 0.0), 30.0);
        color = vec4(sqrt(lit), textureLod(field, p + 0.5, 0.0).g / 255.0);
    }";

/// Food everywhere, and specks of coral near the middle.
fn seed(side: u32) -> Vec<[f32; 2]> {
    let cell = |index: u32| {
        let [x, y, z] =
            [1, side, side * side].map(|stride| (index / stride % side) as i32 - side as i32 / 2);
        let speck = (x >> 1) + 100 * (y >> 1) + 10_000 * (z >> 1);
        let alive =
            x * x + y * y + z * z < 64 && fastrand::Rng::with_seed(speck as u64).f32() < 0.3;
        if alive { [0.5, 0.5] } else { [1.0, 0.0] }
    };
    (0..side.pow(3)).map(cell).collect()
}

/// The worker. It has no GL context, and never waits for the drawing.
fn simulate(
    mut sender: CudaSender<Image<Rg32F>, u32>,
    module: &Arc<CudaModule>,
    stream: &Arc<CudaStream>,
    &Options { cells: side, frames, .. }: &Options,
) -> cuda_gl_interop::Result<()> {
    let (step, write) = (module.load_function("field_step")?, module.load_function("field_write")?);
    let mut config = common::per_pixel(side, side);
    config.grid_dim.2 = side;
    // A slot holds an old frame, so the state lives in memory of the worker's own.
    let mut cells = stream.clone_htod(&seed(side))?;
    let mut next = stream.alloc_zeros(cells.len())?;
    for frame in 1..=frames {
        for _ in 0..STEPS_PER_FRAME {
            unsafe {
                stream.launch_builder(&step).arg(&cells).arg(&mut next).arg(&side).launch(config)
            }?;
            std::mem::swap(&mut cells, &mut next);
        }
        let mut slot = sender.acquire(stream, Duration::MAX)?;
        unsafe {
            stream
                .launch_builder(&write)
                .arg(&cells)
                .arg(&slot.image()?.surface()?)
                .arg(&side)
                .arg(&frame)
                .launch(config)
        }?;
        slot.publish(frame)?;
    }
    Ok(())
}

/// Draws and checks the latest frame until that is the last one, and returns its picture.
fn watch(
    mut receiver: GlReceiver<Image<Rg32F>, u32>,
    gl: &glow::Context,
    &Options { size, frames, .. }: &Options,
) -> Result<Vec<[u8; 4]>> {
    common::use_framebuffer(gl, size, size, &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)])?;
    common::use_program(gl, common::COVER, RAY_MARCH)?;
    loop {
        let Some(frame) = receiver.latest()?.filter(|frame| frame.is_new()) else {
            common::ensure(!receiver.is_finished(), "the worker ended before its last frame")?;
            thread::park(); // Until the channel's `wake`.
            continue;
        };
        let _bound = frame.image()?.bind(0)?;
        unsafe { gl.draw_arrays(glow::TRIANGLES, 0, 3) };

        let (number, picture) = (*frame.value(), common::read_pixels(gl, size, size));
        let hits = picture.iter().filter(|pixel| pixel[3] != 0).count();
        let matching = picture.iter().filter(|pixel| u32::from(pixel[3]) == number).count();
        common::ensure(hits > 0, format!("frame {number} is blank"))?;
        common::ensure(matching == hits, format!("frame {number} has another frame's voxels"))?;
        if number == frames {
            println!("frame {number}: {hits} rays hit the coral, and all found that number");
            return Ok(picture);
        }
    }
}

fn run(options: Options) -> Result {
    let interop = options.route.builder().build_headless()?;
    let shape = ImageShape::texture_3d(options.cells, options.cells, options.cells);
    let gl_thread = thread::current();
    let waking = ChannelOptions::new().wake(move || gl_thread.unpark());
    let (sender, receiver) = channel::cuda_to_gl_images(&interop, shape, waking)?;
    common::print_route(&interop, receiver.route());
    let module = interop.cuda().load_module(include_str!("field.ptx").into())?;
    let stream = interop.cuda().new_stream()?;

    // Each side drops its end as it returns, so if one fails, the other stops too.
    let (picture, simulated) = thread::scope(|scope| {
        let worker = scope.spawn(|| simulate(sender, &module, &stream, &options));
        (watch(receiver, interop.gl(), &options), worker.join().expect("the worker panicked"))
    });
    stream.synchronize()?; // The module must outlive its queued kernels.
    let picture = match simulated {
        Ok(()) | Err(Error::Disconnected { .. }) => picture?,
        Err(error) => return Err(error.into()),
    };
    options.out.map_or(Ok(()), |path| common::save_png(&path, options.size, options.size, &picture))
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
