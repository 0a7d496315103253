//! What GL says about the levels of the image that is bound.
#![allow(unsafe_code)]

use glow::HasContext;

use super::format::{holding, is_depth, sized, unmappable};
use crate::Result;
use crate::gl::{Gl, ImageShape, ImageTarget, Part};
use crate::layout::PixelFormat;

/// What GL says about one level.
#[derive(PartialEq)]
pub(super) struct Level {
    pub shape: ImageShape,
    pub internal: u32,
    pub samples: u32,
}

/// How many of the bound image's first `most` levels have the sizes of `shape`, and that format.
pub(super) fn count_levels(gl: Gl<'_>, shape: ImageShape, format: PixelFormat, most: u32) -> u32 {
    let faces = if shape.target == ImageTarget::CubeMap { 6 } else { 1 };
    let fits = |&level: &u32| {
        let [width, height, depth] = shape.extent(level);
        let expected = Level {
            shape: ImageShape { width, height, depth, levels: 1, ..shape },
            internal: format.internal,
            samples: 0,
        };
        (0..faces).all(|layer| query_level(gl, shape.target, Part { level, layer }) == expected)
    };
    (0..most).take_while(fits).count() as u32
}

/// Asks about the bound texture.
pub(super) fn level_parameter(gl: Gl<'_>, target: ImageTarget, part: Part, name: u32) -> u32 {
    // SAFETY: `adopt` checked for level queries, and our own textures are asked about only on desktop GL.
    unsafe {
        gl.get_tex_level_parameter_i32(target.face(part.layer), part.level as i32, name) as u32
    }
}

/// The format in which GL can give and take the bound image's pixels, where CUDA cannot map its own.
pub(super) fn converted_format(
    gl: Gl<'_>,
    target: ImageTarget,
    internal: u32,
) -> Result<PixelFormat> {
    use glow::*;
    let get = |name| level_parameter(gl, target, Part::default(), name);
    // GLES has no `glGetTexImage`, and a renderbuffer none in any GL.
    let format = if target == ImageTarget::Renderbuffer || gl.features().is_es {
        None
    } else if is_depth(internal) {
        Some(PixelFormat::R32F)
    } else {
        let sizes = [TEXTURE_RED_SIZE, TEXTURE_GREEN_SIZE, TEXTURE_BLUE_SIZE, TEXTURE_ALPHA_SIZE];
        let types = [TEXTURE_RED_TYPE, TEXTURE_ALPHA_TYPE].map(get);
        let component = types.into_iter().find(|&found| found != NONE);
        component.and_then(|component| holding(component, sizes.map(get), false))
    };
    format.ok_or_else(|| unmappable(internal))
}

pub(super) fn query_level(gl: Gl<'_>, target: ImageTarget, part: Part) -> Level {
    if target == ImageTarget::Renderbuffer {
        // SAFETY: each of these is one value.
        let get =
            |name| unsafe { gl.get_renderbuffer_parameter_i32(glow::RENDERBUFFER, name) as u32 };
        let shape =
            ImageShape::renderbuffer(get(glow::RENDERBUFFER_WIDTH), get(glow::RENDERBUFFER_HEIGHT));
        let internal = get(glow::RENDERBUFFER_INTERNAL_FORMAT);
        let eight_bits = sized(internal, false).filter(|_| get(glow::RENDERBUFFER_RED_SIZE) == 8);
        let internal = eight_bits.map_or(internal, |(sized, _)| sized);
        return Level { shape, internal, samples: get(glow::RENDERBUFFER_SAMPLES) };
    }
    let get = |name| level_parameter(gl, target, part, name);
    let shape = ImageShape::new(
        target,
        get(glow::TEXTURE_WIDTH),
        get(glow::TEXTURE_HEIGHT),
        get(glow::TEXTURE_DEPTH),
    );
    let internal = get(glow::TEXTURE_INTERNAL_FORMAT);
    let eight_bits =
        sized(internal, gl.features().is_compatibility).filter(|&(_, bits)| get(bits) == 8);
    Level { shape, internal: eight_bits.map_or(internal, |(sized, _)| sized), samples: 0 }
}
