//! Framebuffers on images of ours, for the application to draw into.
#![allow(unsafe_code)]

use glow::{DRAW_FRAMEBUFFER, HasContext, NativeTexture};

use crate::gl::image::transfer::{attach, is_complete};
use crate::gl::{Binding, Gl, GlObject, Image, Kind, Part};
use crate::layout::PixelFormat;
use crate::{Error, Result};

/// On one layer of the images, or with `None` on all of them. Colour images take the attachments
/// and draw buffers from 0 on, in the order given.
pub(crate) fn create(gl: Gl<'_>, images: &[&Image], layer: Option<u32>) -> Result<GlObject> {
    gl.check_no_display_list()?;
    if layer.is_none() && !gl.features().layered_framebuffers {
        return Err(Error::Unsupported("layered framebuffers need GLES 3.2".into()));
    }
    let framebuffer = GlObject::create(gl, Kind::Framebuffer)?;
    let _bound = gl.bind(Binding::DrawFramebuffer, framebuffer.name());
    let mut colors = Vec::new();
    for Image { object, shape, format } in images {
        let mut point = glow::DEPTH_ATTACHMENT;
        if *format != PixelFormat::DEPTH {
            point = glow::COLOR_ATTACHMENT0 + colors.len() as u32;
            colors.push(point);
        }
        match layer {
            Some(layer) => {
                attach(gl, DRAW_FRAMEBUFFER, point, object, shape.target, Part { level: 0, layer })
            }
            // SAFETY: the context has the call, and no pointer is involved.
            None => unsafe {
                gl.framebuffer_texture(DRAW_FRAMEBUFFER, point, Some(NativeTexture(object.id())), 0)
            },
        }
    }
    // SAFETY: GL reads the values that are given.
    unsafe { gl.draw_buffers(&colors) };
    match images.first() {
        Some(image) if !is_complete(gl, DRAW_FRAMEBUFFER) => {
            Err(image.format.refuse("This GL context cannot draw into it; use Rgba8."))
        }
        _ => Ok(framebuffer),
    }
}
