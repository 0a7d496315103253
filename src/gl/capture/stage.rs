//! Framebuffers of ours that a capture passes through.
#![allow(unsafe_code)]

use glow::HasContext;

use super::attachment::refuse;
use crate::Result;
use crate::gl::image::storage::{allocate, set_default_sampling};
use crate::gl::image::transfer::{attach, is_complete};
use crate::gl::{Binding, Gl, GlObject, ImageShape, ImageTarget, Kind, Part};
use crate::layout::PixelFormat;

/// What a blit resolves, converts or flips into.
#[derive(Debug)]
pub(super) struct Stage {
    pub framebuffer: GlObject,
    pub storage: GlObject,
    key: (ImageShape, u32),
}

impl Stage {
    /// The stage that was kept, or a new one if that has another shape or format.
    pub(super) fn reuse<'a>(
        kept: &'a mut Option<Self>,
        gl: Gl<'_>,
        shape: ImageShape,
        internal: u32,
    ) -> Result<&'a Self> {
        let stage = kept.take().filter(|stage| stage.key == (shape, internal));
        Ok(kept.insert(stage.map_or_else(|| Self::new(gl, shape, internal), Ok)?))
    }

    pub(super) fn new(gl: Gl<'_>, shape: ImageShape, internal: u32) -> Result<Self> {
        let storage = allocate(gl, shape, internal)?;
        let framebuffer = GlObject::create(gl, Kind::Framebuffer)?;
        let point = match internal {
            glow::STENCIL_INDEX8 => glow::STENCIL_ATTACHMENT,
            glow::DEPTH24_STENCIL8 | glow::DEPTH32F_STENCIL8 => glow::DEPTH_STENCIL_ATTACHMENT,
            glow::DEPTH_COMPONENT16..=glow::DEPTH_COMPONENT32 | glow::DEPTH_COMPONENT32F => {
                glow::DEPTH_ATTACHMENT
            }
            _ => glow::COLOR_ATTACHMENT0,
        };
        if shape.target == ImageTarget::Texture2d {
            let _bound = gl.bind(shape.target.binding(), storage.name());
            set_default_sampling(gl, glow::TEXTURE_2D, PixelFormat::DEPTH, 1);
        }
        let _bound = [Binding::ReadFramebuffer, Binding::DrawFramebuffer]
            .map(|binding| gl.bind(binding, framebuffer.name()));
        attach(gl, glow::DRAW_FRAMEBUFFER, point, &storage, shape.target, Part::default());
        if point != glow::COLOR_ATTACHMENT0 {
            // Before GL 4.1 it would be incomplete otherwise.
            // SAFETY: GL reads the one value that is given.
            unsafe {
                gl.draw_buffers(&[glow::NONE]);
                gl.read_buffer(glow::NONE);
            }
        }
        if !is_complete(gl, glow::DRAW_FRAMEBUFFER) {
            return Err(refuse("GL cannot make a framebuffer of its format"));
        }
        Ok(Self { framebuffer, storage, key: (shape, internal) })
    }
}
