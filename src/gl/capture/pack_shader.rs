//! Packs a texture or a renderbuffer into a buffer with `pack.glsl`.
#![allow(unsafe_code)]

use std::num::NonZeroU32;

use glow::{HasContext, NativeSampler};

use crate::gl::context::compute::{Range, Shader};
use crate::gl::{Binding, Gl, GlObject, ImageTarget, Kind, Undo};
use crate::layout::{Class, PixelFormat};
use crate::{Result, RowOrder};

/// `NV_explicit_multisample` makes a texture of a renderbuffer, and these are its names.
const TEXTURE_RENDERBUFFER: u32 = 0x8e55;
const RENDERBUFFER_TEXTURE: Binding =
    Binding::Texture { target: TEXTURE_RENDERBUFFER, query: 0x8e53 };

/// One pack, which can run now.
#[derive(Clone, Copy)]
pub(super) struct Pack<'a> {
    shader: Shader<'a>,
    target: Range<'a>,
    size: [u32; 2],
}

impl<'a> Pack<'a> {
    /// For a picture of that `kind` whose channels are those of `format`, or depth.
    pub(super) fn ready(
        gl: Gl<'a>,
        (kind, format, size): (Kind, PixelFormat, [u32; 2]),
        target: Range<'a>,
    ) -> Option<Self> {
        let name = if kind == Kind::Renderbuffer { "pack renderbuffer" } else { "pack texture" };
        let key = (name, format.internal);
        let shader =
            Shader::ready(gl, key, || source(kind, format), target.bytes / 4, target.bytes)?;
        Some(Self { shader, target, size })
    }
}

fn source(kind: Kind, format: PixelFormat) -> String {
    let (extension, sampler, fetch) = match kind {
        Kind::Renderbuffer => (
            "#extension GL_NV_explicit_multisample : require\n",
            "samplerRenderbuffer",
            "texelFetchRenderbuffer",
        ),
        _ => ("", "sampler2D", "texelFetch"),
    };
    let bits = 8 * format.channel_bytes();
    let (prefix, encode) = match format.class {
        Class::Unorm => ("", format!("unorm{bits}")),
        Class::Srgb => ("", format!("srgb{bits}")),
        Class::Float => ("", format!("float{bits}")),
        Class::Uint => ("u", "integer".into()),
        Class::Sint => ("i", "integer".into()),
    };
    let channels = format.stored_channels();
    format!(
        "{extension}#define SAMPLER {prefix}{sampler}\n#define FETCH {fetch}\n\
         #define ENCODE {encode}\n#define CHANNELS {channels}u\n#define BITS {bits}u\n\n{}",
        include_str!("pack.glsl")
    )
}

/// What a pack samples through, kept from one frame to the next.
#[derive(Debug)]
pub(super) struct Sampling {
    /// It overrides the texture's own filter and comparison.
    sampler: GlObject,
    /// It has a renderbuffer only during a pack.
    renderbuffer_texture: GlObject,
}

impl Sampling {
    pub(super) fn new(gl: Gl<'_>) -> Result<Self> {
        let sampler = GlObject::create(gl, Kind::Sampler)?;
        for filter in [glow::TEXTURE_MIN_FILTER, glow::TEXTURE_MAG_FILTER] {
            let sampler = NativeSampler(sampler.id());
            // SAFETY: no pointer is involved.
            unsafe { gl.sampler_parameter_i32(sampler, filter, glow::NEAREST as i32) };
        }
        Ok(Self { sampler, renderbuffer_texture: GlObject::create(gl, Kind::Texture)? })
    }

    /// `name` is of the kind that `pack` is ready for, and at least of its size.
    pub(super) fn run(
        &self,
        gl: Gl<'_>,
        pack: Pack<'_>,
        (kind, name): (Kind, u32),
        order: RowOrder,
    ) {
        let attach = gl.raw().glTexRenderbufferNV.filter(|_| kind == Kind::Renderbuffer);
        let _bound = match attach {
            Some(_) => gl.bind(RENDERBUFFER_TEXTURE, self.renderbuffer_texture.name()),
            None => gl.bind(ImageTarget::Texture2d.binding(), name),
        };
        // SAFETY: the shader for a renderbuffer has compiled, so the extension is there.
        let _attached = attach.map(|attach| unsafe {
            attach(TEXTURE_RENDERBUFFER, name);
            Undo::new(move || attach(TEXTURE_RENDERBUFFER, 0))
        });
        let unit = gl.integer(glow::ACTIVE_TEXTURE) - glow::TEXTURE0;
        // SAFETY: no pointer is involved.
        let bind =
            |name| unsafe { gl.bind_sampler(unit, NonZeroU32::new(name).map(NativeSampler)) };
        let before = gl.integer(glow::SAMPLER_BINDING);
        bind(self.sampler.name());
        let [width, height] = pack.size;
        let turns_over = (order == RowOrder::TopFirst).into();
        pack.shader.run([pack.target], [width, height, turns_over], Some(unit));
        bind(before);
    }
}
