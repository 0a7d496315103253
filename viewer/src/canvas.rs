//! The window's framebuffer: clearing it, drawing an image over it, and saving it.
#![allow(unsafe_code)]

use std::path::Path;

use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Interop, InteropBuilder, RegisteredImage};

use crate::kernels::BACKGROUND;
use crate::picture::Picture;
use crate::report::Result;
use crate::window::GlWindow;

const VERTEX: &str = "#version 330 core
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }";
const FRAGMENT: &str = "#version 330 core
uniform sampler2D image;
out vec4 color;
void main() {
    color = texelFetch(image, ivec2(gl_FragCoord.xy), 0);
}";

/// It owns the thread's only GL context, so that context is current in all its methods.
pub(crate) struct Canvas {
    gl: glow::Context,
    size: [u32; 2],
    pub window: GlWindow,
}

impl Canvas {
    pub(crate) fn new(window: GlWindow) -> Result<Self> {
        // SAFETY: the functions are those of the window's context, which is current.
        let gl = unsafe { glow::Context::from_loader_function_cstr(|name| window.function(name)) };
        // SAFETY: these calls take only the objects made here, which last as long as the context.
        unsafe {
            let program = gl.create_program()?;
            for (kind, source) in [(glow::VERTEX_SHADER, VERTEX), (glow::FRAGMENT_SHADER, FRAGMENT)]
            {
                let shader = gl.create_shader(kind)?;
                gl.shader_source(shader, source);
                gl.compile_shader(shader);
                gl.attach_shader(program, shader);
            }
            gl.link_program(program);
            if !gl.get_program_link_status(program) {
                return Err(
                    format!("the shaders failed: {}", gl.get_program_info_log(program)).into()
                );
            }
            gl.use_program(Some(program));
            gl.bind_vertex_array(Some(gl.create_vertex_array()?));
            gl.pixel_store_i32(glow::PACK_ALIGNMENT, 1);
            let grey = f32::from(BACKGROUND) / 255.0;
            gl.clear_color(grey, grey, grey, 1.0);
        }
        Ok(Self { gl, size: window.fit_surface(), window })
    }

    pub(crate) fn interop(&self, builder: InteropBuilder) -> Result<Interop> {
        // SAFETY: the loader is the current context's. The viewer makes only registered images, and
        // unmaps each before the context can be destroyed.
        Ok(unsafe { builder.build(|name| self.window.function(name)) }?)
    }

    pub(crate) fn size(&self) -> [u32; 2] {
        self.size
    }

    /// Begins a picture of the window's present size.
    pub(crate) fn clear(&mut self) {
        self.size = self.window.fit_surface();
        // SAFETY: the context is current, and neither call takes memory or an object.
        unsafe {
            self.gl.viewport(0, 0, self.size[0] as i32, self.size[1] as i32);
            self.gl.clear(glow::COLOR_BUFFER_BIT);
        }
    }

    /// The image has the canvas's size.
    pub(crate) fn draw(&self, image: &RegisteredImage<Rgba8>) -> Result {
        let _bound = image.bind(0)?;
        // SAFETY: the program from `new` is in use, and reads no vertex buffer.
        unsafe { self.gl.draw_arrays(glow::TRIANGLES, 0, 3) };
        Ok(())
    }

    /// Saves what has been drawn and not yet presented.
    pub(crate) fn save(&self, path: &Path) -> Result {
        let [width, height] = self.size;
        let row = 3 * width as usize;
        let mut pixels = vec![0; row * height as usize];
        let target = glow::PixelPackData::Slice(Some(&mut pixels));
        // SAFETY: `new` made rows tight, so `pixels` has exactly the size that GL writes.
        unsafe {
            self.gl.read_pixels(
                0,
                0,
                width as i32,
                height as i32,
                glow::RGB,
                glow::UNSIGNED_BYTE,
                target,
            )
        };
        let top_first = pixels.rchunks(row).collect::<Vec<_>>().concat();
        Picture { size: self.size, pixels: bytemuck::cast_slice(&top_first).into() }.save(path)
    }
}
