//! The texture or renderbuffer at an attachment point, as its GL name describes it.
#![allow(unsafe_code)]

use std::ffi::c_char;
use std::sync::atomic::{AtomicU64, Ordering};

use glow::{HasContext, NativeRenderbuffer, NativeTexture};

use crate::gl::image::targets::bind_as;
use crate::gl::{Binding, Gl, ImageTarget, Kind, Undo};

#[derive(Debug, Clone, Copy)]
pub(super) struct Attached {
    pub kind: Kind,
    pub name: u32,
    pub level: u32,
}

/// A parameter of an attachment point of the framebuffer that is bound for reading.
pub(super) fn point_parameter(gl: Gl<'_>, point: u32, name: u32) -> u32 {
    // SAFETY: each of these parameters is one value.
    unsafe {
        gl.get_framebuffer_attachment_parameter_i32(glow::READ_FRAMEBUFFER, point, name) as u32
    }
}

impl Attached {
    /// `object_type` is the point's. `None` for a part of the window, and for an object that was
    /// deleted and lives on in the framebuffer.
    pub(super) fn at(gl: Gl<'_>, point: u32, object_type: u32) -> Option<Self> {
        let kind = match object_type {
            glow::TEXTURE => Kind::Texture,
            glow::RENDERBUFFER => Kind::Renderbuffer,
            _ => return None,
        };
        let name = point_parameter(gl, point, glow::FRAMEBUFFER_ATTACHMENT_OBJECT_NAME);
        let id = name.try_into().ok()?;
        if kind == Kind::Renderbuffer {
            // SAFETY: the query takes any name.
            let exists = unsafe { gl.is_renderbuffer(NativeRenderbuffer(id)) };
            return exists.then_some(Self { kind, name, level: 0 });
        }
        let level = point_parameter(gl, point, glow::FRAMEBUFFER_ATTACHMENT_TEXTURE_LEVEL);
        // SAFETY: the query takes any name.
        unsafe { gl.is_texture(NativeTexture(id)) }.then_some(Self { kind, name, level })
    }

    /// The number in the object's label, which unlike its name no other object ever has. It gets a
    /// label if it has none. `None` if the label is not ours.
    pub(super) fn label(self, gl: Gl<'_>) -> Option<u64> {
        const PREFIX: &str = "cuda-gl-interop ";
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let (get, set) = gl
            .raw()
            .glGetObjectLabel
            .zip(gl.raw().glObjectLabel)
            .filter(|_| gl.features().reads_in_place)?;
        let namespace = if self.kind == Kind::Texture { glow::TEXTURE } else { glow::RENDERBUFFER };
        let mut text = [0u8; 64];
        let mut len = 0;
        // SAFETY: the context has labels, and GL writes no more than it is told.
        unsafe { get(namespace, self.name, text.len() as i32, &mut len, text.as_mut_ptr().cast()) };
        if len > 0 {
            let text = str::from_utf8(text.get(..len as usize)?).ok()?;
            return text.strip_prefix(PREFIX)?.parse().ok();
        }
        // The address keeps apart two copies of this crate in one process. The counter orders nothing.
        let start = ((&raw const NUMBERS).addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let number = start.wrapping_add(NUMBERS.fetch_add(1, Ordering::Relaxed));
        let text = format!("{PREFIX}{number}");
        // SAFETY: the context has labels, and GL reads that many bytes.
        unsafe { set(namespace, self.name, text.len() as i32, text.as_ptr().cast::<c_char>()) };
        Some(number)
    }

    /// Makes a texture of depth and stencil give its depth, until the result is dropped. One that is
    /// set to sample its stencil gives that to a shader, and on NVIDIA's GL to a blit.
    pub(super) fn sampling_depth(self, gl: Gl<'_>) -> Option<Undo<impl FnMut()>> {
        const MODE: u32 = glow::DEPTH_STENCIL_TEXTURE_MODE;
        let features = gl.features();
        let can_ask = self.kind == Kind::Texture
            && features.stencil_texturing
            && features.direct_state_access;
        let (get, set) = gl
            .raw()
            .glGetTextureParameteriv
            .zip(gl.raw().glTextureParameteri)
            .filter(|_| can_ask)?;
        let mut mode = 0;
        // SAFETY: the context has the calls, the texture exists, and its mode is one value.
        unsafe {
            get(self.name, MODE, &mut mode);
            (mode == glow::STENCIL_INDEX as i32).then(|| {
                set(self.name, MODE, glow::DEPTH_COMPONENT as i32);
                Undo::new(move || set(self.name, MODE, mode))
            })
        }
    }

    /// Asks by a renderbuffer's or a texture's name for the parameter. Before GL 4.5 only a texture
    /// that `is_2d` can be asked.
    pub(super) fn parameter(
        self,
        gl: Gl<'_>,
        [of_renderbuffer, of_texture]: [u32; 2],
        is_2d: impl FnOnce() -> bool,
    ) -> Option<u32> {
        let raw = gl.raw();
        let direct = raw.glGetNamedRenderbufferParameteriv.zip(raw.glGetTextureLevelParameteriv);
        let level = self.level as i32;
        let mut value = 0;
        // SAFETY: each of these parameters is one value, and the context has each call that is reached.
        unsafe {
            match (self.kind, direct.filter(|_| gl.features().direct_state_access)) {
                (Kind::Renderbuffer, Some((query, _))) => {
                    query(self.name, of_renderbuffer, &mut value)
                }
                (Kind::Renderbuffer, None) => {
                    let _bound = gl.bind(Binding::Renderbuffer, self.name);
                    value = gl.get_renderbuffer_parameter_i32(glow::RENDERBUFFER, of_renderbuffer);
                }
                (_, Some((_, query))) => query(self.name, level, of_texture, &mut value),
                (_, None) if gl.features().level_queries && is_2d() => {
                    let _bound = bind_as(gl, self.name, ImageTarget::Texture2d.binding())?;
                    value = gl.get_tex_level_parameter_i32(glow::TEXTURE_2D, level, of_texture);
                }
                _ => return None,
            }
        }
        Some(value as u32)
    }
}
