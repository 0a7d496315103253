//! Changes to GL state that undo themselves.

use std::num::NonZeroU32;

use glow::{HasContext, NativeBuffer, NativeFramebuffer, NativeRenderbuffer, NativeTexture};

use super::binding::BufferTarget;
use super::context::Gl;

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
}

impl Binding {
    pub(crate) fn get(self, gl: Gl<'_>) -> u32 {
        gl.integer(match self {
            Self::Buffer(target) => target.query(),
            Self::Texture { query, .. } => query,
            Self::Renderbuffer => glow::RENDERBUFFER_BINDING,
            Self::ReadFramebuffer => glow::READ_FRAMEBUFFER_BINDING,
            Self::DrawFramebuffer => glow::DRAW_FRAMEBUFFER_BINDING,
        })
    }

    pub(crate) fn set(self, gl: Gl<'_>, name: u32) {
        let name = NonZeroU32::new(name);
        // SAFETY: see the module; a wrong name is a GL error.
        unsafe {
            match self {
                Self::Buffer(target) => gl.bind_buffer(target.gl_enum(), name.map(NativeBuffer)),
                Self::Texture { target, .. } => gl.bind_texture(target, name.map(NativeTexture)),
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

/// Pixel-store parameters, with the values that mean tight rows. GLES lacks the last of each.
const PACK: &[(u32, i32)] = &[
    (glow::PACK_ALIGNMENT, 1),
    (glow::PACK_ROW_LENGTH, 0),
    (glow::PACK_SKIP_ROWS, 0),
    (glow::PACK_SKIP_PIXELS, 0),
    (glow::PACK_SWAP_BYTES, 0),
];
const UNPACK: &[(u32, i32)] = &[
    (glow::UNPACK_ALIGNMENT, 1),
    (glow::UNPACK_ROW_LENGTH, 0),
    (glow::UNPACK_SKIP_ROWS, 0),
    (glow::UNPACK_SKIP_PIXELS, 0),
    (glow::UNPACK_IMAGE_HEIGHT, 0),
    (glow::UNPACK_SKIP_IMAGES, 0),
    (glow::UNPACK_SWAP_BYTES, 0),
];

impl Gl<'_> {
    pub(crate) fn bind(self, binding: Binding, name: u32) -> Undo<impl FnMut()> {
        let before = binding.get(self);
        binding.set(self, name);
        Undo(move || binding.set(self, before))
    }

    pub(crate) fn on_texture_unit(self, unit: u32) -> Undo<impl FnMut()> {
        let before = self.integer(glow::ACTIVE_TEXTURE);
        // SAFETY: see the module.
        let activate = move |unit| unsafe { self.active_texture(unit) };
        activate(glow::TEXTURE0 + unit);
        Undo(move || activate(before))
    }

    /// Pixel reads go to `buffer`, or to the host if that is 0, in tight rows.
    pub(crate) fn pack_into(self, buffer: u32) -> impl Sized {
        (self.bind(Binding::Buffer(BufferTarget::PixelPack), buffer), self.pixel_store(PACK))
    }

    /// Pixel uploads come from `buffer`, or from the host if that is 0, in tight rows.
    pub(crate) fn unpack_from(self, buffer: u32) -> impl Sized {
        (self.bind(Binding::Buffer(BufferTarget::PixelUnpack), buffer), self.pixel_store(UNPACK))
    }

    fn pixel_store(self, parameters: &'static [(u32, i32)]) -> Undo<impl FnMut()> {
        let parameters = &parameters[..parameters.len() - usize::from(self.features().is_es)];
        // SAFETY: see the module.
        let set = move |name, value| unsafe { self.pixel_store_i32(name, value) };
        let mut before = [0; UNPACK.len()];
        for (before, &(name, value)) in before.iter_mut().zip(parameters) {
            *before = self.integer(name) as i32;
            set(name, value);
        }
        Undo(move || parameters.iter().zip(before).for_each(|(&(name, _), value)| set(name, value)))
    }

    /// Turns off what would change the pixels of a blit or a read.
    pub(crate) fn plain_transfers(self) -> Undo<impl FnMut()> {
        let switches =
            [glow::SCISSOR_TEST, glow::RASTERIZER_DISCARD, glow::DITHER, glow::FRAMEBUFFER_SRGB];
        let exists = move |switch| switch != glow::FRAMEBUFFER_SRGB || !self.features().is_es;
        // SAFETY: see the module.
        unsafe {
            let enabled = switches
                .map(|switch| (exists(switch) && self.is_enabled(switch)).then_some(switch));
            enabled.into_iter().flatten().for_each(|switch| self.disable(switch));
            Undo(move || enabled.into_iter().flatten().for_each(|switch| self.enable(switch)))
        }
    }
}
