//! Which attachment of which framebuffer to capture.

use crate::gl::context::object::plain_name;
use crate::gl::{Gl, GlName};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Aspect {
    Color(u32),
    Depth,
    Stencil,
}

/// What to capture: one attachment of a framebuffer. `None` or 0 is the window's framebuffer.
///
/// An attachment of several layers is refused, because GL would read only the first. Attach one
/// layer, map the texture, or use a [`RenderTarget`](crate::RenderTarget).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attachment {
    pub(super) framebuffer: u32,
    pub(super) aspect: Aspect,
}

impl Attachment {
    /// Colour attachment `index`; of the window, 0 is the back buffer.
    ///
    /// Normalised and float formats convert to each other; integers only to integers of their sign.
    pub fn color(framebuffer: impl GlName<glow::Framebuffer>, index: u32) -> Self {
        Self { framebuffer: plain_name(framebuffer), aspect: Aspect::Color(index) }
    }

    /// Window-space depth from 0 to 1, as `R32F` or `R16`. GLES needs version 3.1.
    pub fn depth(framebuffer: impl GlName<glow::Framebuffer>) -> Self {
        Self { framebuffer: plain_name(framebuffer), aspect: Aspect::Depth }
    }

    /// Stencil values, as `R8Ui`. Desktop GL only.
    pub fn stencil(framebuffer: impl GlName<glow::Framebuffer>) -> Self {
        Self { framebuffer: plain_name(framebuffer), aspect: Aspect::Stencil }
    }

    /// The attachment point, with the framebuffer bound for drawing.
    pub(super) fn point(self, gl: Gl<'_>) -> Result<u32> {
        Ok(match (self.aspect, self.framebuffer) {
            (Aspect::Depth, 0) => glow::DEPTH,
            (Aspect::Depth, _) => glow::DEPTH_ATTACHMENT,
            (Aspect::Stencil, 0) => glow::STENCIL,
            (Aspect::Stencil, _) => glow::STENCIL_ATTACHMENT,
            (Aspect::Color(0), 0) if gl.features().is_es => glow::BACK,
            (Aspect::Color(0), 0) if gl.integer(glow::DOUBLEBUFFER) == 0 => glow::FRONT_LEFT,
            (Aspect::Color(0), 0) => glow::BACK_LEFT,
            (Aspect::Color(index), 1..) if index < gl.integer(glow::MAX_COLOR_ATTACHMENTS) => {
                glow::COLOR_ATTACHMENT0 + index
            }
            (Aspect::Color(index), _) => {
                return Err(refuse(format!("there is no colour attachment {index}")));
            }
        })
    }
}

pub(super) fn refuse(problem: impl Into<String>) -> Error {
    Error::invalid("attachment", problem)
}
