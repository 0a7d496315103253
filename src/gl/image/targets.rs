//! Finding out which kind of texture a GL name is.
#![allow(unsafe_code)]

use crate::gl::{Binding, Gl, GlObject, ImageTarget};
use crate::{Error, Result};

/// Binds the object, unless it is a texture of another target, which GL refuses.
pub(in crate::gl) fn bind_as(gl: Gl<'_>, name: u32, binding: Binding) -> Option<impl Sized> {
    let _pending = gl.set_error_aside();
    let bound = gl.bind(binding, name);
    if binding.get(gl) == name {
        return Some(bound);
    }
    drop(bound);
    let _our_own_error = gl.failure("glBindTexture");
    None
}

macro_rules! texture_targets {
    ($($($target:ident $query:ident),* => $advice:expr;)*) => {
        &[$($((glow::$target, glow::$query, stringify!($target), $advice),)*)*]
    };
}

/// Every target, its binding query, its name, and what to do if it was not the one expected.
const TEXTURE_TARGETS: &[(u32, u32, &str, &str)] = texture_targets! {
    TEXTURE_2D TEXTURE_BINDING_2D, TEXTURE_RECTANGLE TEXTURE_BINDING_RECTANGLE,
    TEXTURE_2D_ARRAY TEXTURE_BINDING_2D_ARRAY, TEXTURE_CUBE_MAP TEXTURE_BINDING_CUBE_MAP,
    TEXTURE_3D TEXTURE_BINDING_3D => "adopt it with that target";
    TEXTURE_2D_MULTISAMPLE TEXTURE_BINDING_2D_MULTISAMPLE,
    TEXTURE_2D_MULTISAMPLE_ARRAY TEXTURE_BINDING_2D_MULTISAMPLE_ARRAY =>
        "CUDA cannot register a multisampled texture, so read it with a `Capture`";
    TEXTURE_BUFFER TEXTURE_BINDING_BUFFER => "adopt its buffer";
    TEXTURE_1D TEXTURE_BINDING_1D, TEXTURE_1D_ARRAY TEXTURE_BINDING_1D_ARRAY,
    TEXTURE_CUBE_MAP_ARRAY TEXTURE_BINDING_CUBE_MAP_ARRAY =>
        "CUDA cannot register that, so use a 2D texture or an array of them";
};

/// The target that a texture really has, its name, and the advice. Before GL 4.5 only binding it can tell.
fn find_target(gl: Gl<'_>, texture: u32) -> Option<(u32, &'static str, &'static str)> {
    let direct = gl.raw().glGetTextureParameteriv.filter(|_| gl.features().has_target_query);
    let told = direct.map(|query| {
        let mut target = 0;
        // SAFETY: the texture exists, and its target is one value.
        unsafe { query(texture, glow::TEXTURE_TARGET, &mut target) };
        target as u32
    });
    let found = TEXTURE_TARGETS.iter().find(|&&(target, query, ..)| match told {
        Some(told) => target == told,
        None => bind_as(gl, texture, Binding::Texture { target, query }).is_some(),
    });
    found.map(|&(target, _, name, advice)| (target, name, advice))
}

pub(in crate::gl) fn has_target(gl: Gl<'_>, texture: u32, target: ImageTarget) -> bool {
    find_target(gl, texture).is_some_and(|(found, ..)| found == target.gl_enum())
}

pub(super) fn wrong_target(gl: Gl<'_>, texture: &GlObject, wanted: ImageTarget) -> Error {
    let name = texture.name();
    let wanted = wanted.name();
    let problem = match find_target(gl, name) {
        Some((_, found, advice)) => {
            format!("texture {name} is a GL_{found}, not a {wanted}; {advice}")
        }
        None => format!("texture {name} is no {wanted}"),
    };
    Error::invalid("target", problem)
}

impl ImageTarget {
    /// Asks GL what kind a texture is.
    pub(crate) fn of(gl: Gl<'_>, texture: &GlObject) -> Result<Self> {
        gl.check_no_display_list()?;
        let found = find_target(gl, texture.name()).map(|(target, ..)| target);
        let kinds =
            [Self::Texture2d, Self::Rectangle, Self::Array2d, Self::CubeMap, Self::Texture3d];
        let kind = kinds.into_iter().find(|kind| Some(kind.gl_enum()) == found);
        kind.ok_or_else(|| wrong_target(gl, texture, Self::Texture2d))
    }
}
