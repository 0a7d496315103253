//! What the examples share. None of it is about interop.
#![allow(dead_code)]

pub mod scene;
pub mod silk;
pub mod window;

use std::path::Path;
use std::process::ExitCode;

use cuda_gl_interop::cudarc::driver::{CudaFunction, LaunchConfig};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Interop, InteropBuilder, Route};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Prints an error with its advice, and exits with 1.
pub fn report(result: Result) -> ExitCode {
    result
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

pub fn ensure(condition: bool, problem: impl Into<String>) -> Result {
    if condition { Ok(()) } else { Err(problem.into().into()) }
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct RouteOption {
    /// shared, mapped or host-copy [default: the fastest that works]
    #[arg(long)]
    route: Option<Route>,
}

impl RouteOption {
    pub fn builder(self) -> InteropBuilder {
        Interop::builder().allow_host_copy(true).route(self.route)
    }
}

pub fn print_route(interop: &Interop, route: Route) {
    println!("{}, route {route}", interop.cuda().name().unwrap_or_default());
    if let Some(reason) = interop.why_not(Route::Mapped) {
        println!("({reason})");
    }
}

pub fn load_kernel(interop: &Interop, ptx: &str, name: &str) -> Result<CudaFunction> {
    Ok(interop.cuda().load_module(ptx.into())?.load_function(name)?)
}

/// One thread a pixel.
pub fn per_pixel(width: u32, height: u32) -> LaunchConfig {
    LaunchConfig {
        grid_dim: (width.div_ceil(16), height.div_ceil(16), 1),
        block_dim: (16, 16, 1),
        shared_mem_bytes: 0,
    }
}

/// The value of a finite half float.
pub fn half_to_f32(bits: u16) -> f32 {
    let bits = u32::from(bits);
    f32::from_bits((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 2f32.powi(127 - 15)
}

/// The bound framebuffer's colour, with its top row first. This waits for GL, and uses no CUDA.
pub fn read_pixels(gl: &glow::Context, width: u32, height: u32) -> Vec<[u8; 4]> {
    let mut pixels = vec![[0; 4]; width as usize * height as usize];
    let bytes = glow::PixelPackData::Slice(Some(pixels.as_flattened_mut()));
    unsafe {
        gl.read_pixels(0, 0, width as i32, height as i32, glow::RGBA, glow::UNSIGNED_BYTE, bytes)
    };
    pixels.rchunks(width as usize).flatten().copied().collect()
}

/// `pixels` has its top row first.
pub fn save_png(path: &Path, width: u32, height: u32, pixels: &[[u8; 4]]) -> Result {
    let mut encoder = png::Encoder::new(std::fs::File::create(path)?, width, height);
    encoder.set_color(png::ColorType::Rgb);
    let rgb: Vec<u8> = pixels.iter().flat_map(|pixel| &pixel[..3]).copied().collect();
    encoder.write_header()?.write_image_data(&rgb)?;
    println!("wrote {}", path.display());
    Ok(())
}

/// A triangle that covers the viewport, with `uv` from 0 to 1 across it.
pub const COVER: &str = "out vec2 uv;
    void main() { uv = 2.0 * vec2(gl_VertexID % 2, gl_VertexID / 2); gl_Position = vec4(2.0 * uv - 1.0, 0, 1); }";
pub const SHOW_TEXTURE: &str = "uniform sampler2D picture; in vec2 uv; out vec4 color; void main() { color = texture(picture, uv); }";

/// Links a program and uses it, with a new vertex array bound.
pub fn use_program(gl: &glow::Context, vertex: &str, fragment: &str) -> Result<glow::Program> {
    unsafe {
        let program = gl.create_program()?;
        for (kind, source) in [(glow::VERTEX_SHADER, vertex), (glow::FRAGMENT_SHADER, fragment)] {
            let shader = gl.create_shader(kind)?;
            gl.shader_source(shader, &format!("#version 330\n{source}"));
            gl.compile_shader(shader);
            ensure(gl.get_shader_compile_status(shader), gl.get_shader_info_log(shader))?;
            gl.attach_shader(program, shader);
        }
        gl.link_program(program);
        ensure(gl.get_program_link_status(program), gl.get_program_info_log(program))?;
        gl.use_program(Some(program));
        gl.bind_vertex_array(Some(gl.create_vertex_array()?));
        Ok(program)
    }
}

/// Makes a framebuffer and draws into it from now on. `attachments` pairs each point with a format.
pub fn use_framebuffer(
    gl: &glow::Context,
    width: u32,
    height: u32,
    attachments: &[(u32, u32)],
) -> Result<glow::Framebuffer> {
    unsafe {
        let framebuffer = gl.create_framebuffer()?;
        gl.bind_framebuffer(glow::FRAMEBUFFER, Some(framebuffer));
        for &(point, format) in attachments {
            let storage = gl.create_renderbuffer()?;
            gl.bind_renderbuffer(glow::RENDERBUFFER, Some(storage));
            gl.renderbuffer_storage(glow::RENDERBUFFER, format, width as i32, height as i32);
            gl.framebuffer_renderbuffer(
                glow::FRAMEBUFFER,
                point,
                glow::RENDERBUFFER,
                Some(storage),
            );
        }
        gl.viewport(0, 0, width as i32, height as i32);
        Ok(framebuffer)
    }
}
