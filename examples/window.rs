//! `pbo_compute`, live in a window that can be resized.

mod common;

use std::sync::Arc;
use std::time::Instant;

use clap::Parser;
use common::window::{App, GlWindow};
use common::{Result, silk};
use cuda_gl_interop::cudarc::driver::{CudaFunction, CudaStream, PushKernelArg};
use cuda_gl_interop::glow::{self, HasContext, PixelUnpackData};
use cuda_gl_interop::{
    Attachment, BufferTarget, Interop, RegisterFlags, RegisteredBuffer, RowOrder, format::Rgba8,
};
use glutin::display::GlDisplay;

/// A kernel animates a GL pixel buffer, in a window.
#[derive(Parser)]
struct Options {
    /// End after this many frames: resize on the way, and check the last one
    #[arg(long)]
    frames: Option<u32>,
    #[command(flatten)]
    route: common::RouteOption,
}

struct Silk {
    interop: Interop,
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
    pixels: RegisteredBuffer<[u8; 4]>,
    start: Instant,
    frame: u32,
    last_frame: Option<u32>,
}

impl Silk {
    fn new(window: &GlWindow, options: &Options) -> Result<Self> {
        let interop =
            unsafe { options.route.builder().build(|name| window.display.get_proc_address(name)) }?;
        common::print_route(&interop, interop.route());
        let gl = interop.gl();
        common::use_program(gl, common::COVER, common::SHOW_TEXTURE)?;
        unsafe {
            gl.bind_texture(glow::TEXTURE_2D, Some(gl.create_texture()?));
            gl.tex_parameter_i32(glow::TEXTURE_2D, glow::TEXTURE_MIN_FILTER, glow::NEAREST as i32);
            gl.tex_parameter_i32(glow::TEXTURE_2D, glow::TEXTURE_MAG_FILTER, glow::NEAREST as i32);
        }
        Ok(Self {
            stream: interop.cuda().new_stream()?,
            kernel: common::load_kernel(&interop, silk::PTX, "silk")?,
            pixels: interop.create_buffer(1, RegisterFlags::WRITE_DISCARD)?,
            interop,
            start: Instant::now(),
            frame: 0,
            last_frame: options.frames,
        })
    }
}

impl App for Silk {
    fn draw(&mut self, window: &GlWindow) -> Result<bool> {
        let ((width, height), time) = (window.size(), 0.4 * self.start.elapsed().as_secs_f32());
        // Registers anew only if the length has changed.
        self.pixels.resize(width as usize * height as usize)?;

        let mut mapped = self.pixels.map(&self.stream)?;
        let mut launch = self.stream.launch_builder(&self.kernel);
        unsafe {
            launch
                .arg(&mut mapped)
                .arg(&width)
                .arg(&height)
                .arg(&time)
                .launch(common::per_pixel(width, height))
        }?;
        mapped.unmap()?;

        let (gl, _bound) = (self.interop.gl(), self.pixels.bind(BufferTarget::PixelUnpack)?);
        unsafe {
            let (width, height, source) =
                (width as i32, height as i32, PixelUnpackData::BufferOffset(0));
            gl.tex_image_2d(
                glow::TEXTURE_2D,
                0,
                glow::RGBA8 as i32,
                width,
                height,
                0,
                glow::RGBA,
                glow::UNSIGNED_BYTE,
                source,
            );
            gl.viewport(0, 0, width, height);
            gl.draw_arrays(glow::TRIANGLES, 0, 3);
        }

        self.frame += 1;
        match self.last_frame {
            Some(last) if self.frame >= last => {
                println!("{} frames, the last at {width}x{height}", self.frame);
                let mut capture = self.interop.create_capture::<Rgba8>(width, height)?;
                let shown =
                    capture.map(Attachment::color(None, 0), RowOrder::TopFirst, &self.stream)?;
                return silk::check(&self.stream.clone_dtoh(&shown)?, width, height, time)
                    .map(|()| false);
            }
            Some(last) if self.frame == last / 3 => window.request_size(801, 451),
            _ => {}
        }
        window.window.request_redraw();
        Ok(true)
    }
}

fn main() -> std::process::ExitCode {
    let options = Options::parse();
    common::report(common::window::run((960, 540), |window| Silk::new(window, &options)))
}
