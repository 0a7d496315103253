//! Changes of binding that undo themselves.
#![allow(unsafe_code)]

use std::num::NonZeroU32;

use glow::{
    HasContext, NativeBuffer, NativeFramebuffer, NativeRenderbuffer, NativeTexture,
    NativeVertexArray,
};

use crate::gl::{BufferTarget, Gl};

/// A place where an object is bound.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Binding {
    Buffer(BufferTarget),
    /// On the active unit.
    Texture {
        target: u32,
        query: u32,
    },
    Renderbuffer,
    ReadFramebuffer,
    DrawFramebuffer,
    VertexArray,
}

impl Binding {
    pub(crate) fn get(self, gl: Gl<'_>) -> u32 {
        gl.integer(match self {
            Self::Buffer(target) => target.query(),
            Self::Texture { query, .. } => query,
            Self::Renderbuffer => glow::RENDERBUFFER_BINDING,
            Self::ReadFramebuffer => glow::READ_FRAMEBUFFER_BINDING,
            Self::DrawFramebuffer => glow::DRAW_FRAMEBUFFER_BINDING,
            Self::VertexArray => glow::VERTEX_ARRAY_BINDING,
        })
    }

    pub(crate) fn set(self, gl: Gl<'_>, name: u32) {
        let name = NonZeroU32::new(name);
        // SAFETY: no pointer is involved, and a wrong name is a GL error.
        unsafe {
            match self {
                Self::Buffer(target) => gl.bind_buffer(target.gl_enum(), name.map(NativeBuffer)),
                Self::Texture { target, .. } => gl.bind_texture(target, name.map(NativeTexture)),
                Self::VertexArray => gl.bind_vertex_array(name.map(NativeVertexArray)),
                Self::Renderbuffer => {
                    gl.bind_renderbuffer(glow::RENDERBUFFER, name.map(NativeRenderbuffer))
                }
                Self::ReadFramebuffer => {
                    gl.bind_framebuffer(glow::READ_FRAMEBUFFER, name.map(NativeFramebuffer))
                }
                Self::DrawFramebuffer => {
                    gl.bind_framebuffer(glow::DRAW_FRAMEBUFFER, name.map(NativeFramebuffer))
                }
            }
        }
    }
}

#[must_use]
pub(crate) struct Undo<F: FnMut()>(F);

impl<F: FnMut()> Undo<F> {
    pub(crate) fn new(undo: F) -> Self {
        Self(undo)
    }
}

impl<F: FnMut()> Drop for Undo<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Gl<'_> {
    pub(crate) fn bind(self, binding: Binding, name: u32) -> Undo<impl FnMut()> {
        let before = binding.get(self);
        binding.set(self, name);
        Undo(move || binding.set(self, before))
    }

    pub(crate) fn on_texture_unit(self, unit: u32) -> Undo<impl FnMut()> {
        let before = self.integer(glow::ACTIVE_TEXTURE);
        // SAFETY: no pointer is involved, and a wrong unit is a GL error.
        let activate = move |unit| unsafe { self.active_texture(unit) };
        activate(glow::TEXTURE0 + unit);
        Undo(move || activate(before))
    }
}
