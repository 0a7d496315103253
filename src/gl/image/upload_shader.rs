//! Fills a 2D texture from a buffer with `upload.glsl`.
#![allow(unsafe_code)]

use glow::{HasContext, NativeTexture};

use crate::gl::context::compute::{Range, Shader};
use crate::gl::{Gl, GlObject, ImageTarget, Undo, buffer};
use crate::layout::{Class, PixelFormat};

/// Returns whether the shader could. Level 0 of `texture` has that size and format.
pub(super) fn upload(
    gl: Gl<'_>,
    (buffer, offset): (&GlObject, usize),
    texture: &GlObject,
    ([width, height], format): ([u32; 2], PixelFormat),
    turns_over: bool,
) -> bool {
    let pixels = width as usize * height as usize;
    let pixel_bytes = format.pixel_bytes();
    let bytes = (pixels * pixel_bytes).next_multiple_of(4);
    // No shader can store in sRGB, nor in GLES in a texture that can be resized.
    if format.class == Class::Srgb
        || gl.features().is_es
        || offset + bytes > buffer::size(gl, buffer)
    {
        return false;
    }
    let same_size = match pixel_bytes {
        1 => PixelFormat::R8UI,
        2 => PixelFormat::R16UI,
        4 => PixelFormat::R32UI,
        8 => PixelFormat::RG32UI,
        _ => PixelFormat::RGBA32UI,
    };
    let source = || {
        let text = include_str!("upload.glsl");
        format!("#define FORMAT {same_size}\n#define BYTES {pixel_bytes}u\n\n{text}")
    };
    let Some(shader) = Shader::ready(gl, ("upload", same_size.internal), source, pixels, bytes)
    else {
        return false;
    };
    // A store into an incomplete texture is dropped, and the application may have asked for mipmaps.
    let _bound = gl.bind(ImageTarget::Texture2d.binding(), texture.name());
    let _complete = [
        (glow::TEXTURE_MIN_FILTER, glow::NEAREST),
        (glow::TEXTURE_MAG_FILTER, glow::NEAREST),
        (glow::TEXTURE_BASE_LEVEL, 0),
    ]
    .map(|(name, value)| gl.with_texture_parameter(glow::TEXTURE_2D, name, value as i32));
    let _image = bind_image(gl, texture, same_size);
    shader.run([Range { buffer, offset, bytes }], [width, height, turns_over.into()], None);
    true
}

/// To image unit 0, until the result is dropped.
fn bind_image(gl: Gl<'_>, texture: &GlObject, format: PixelFormat) -> Undo<impl FnMut()> {
    let queries = [
        glow::IMAGE_BINDING_NAME,
        glow::IMAGE_BINDING_LEVEL,
        glow::IMAGE_BINDING_LAYERED,
        glow::IMAGE_BINDING_LAYER,
        glow::IMAGE_BINDING_ACCESS,
        glow::IMAGE_BINDING_FORMAT,
    ];
    // SAFETY: the context has image units, and each query is one value.
    let before = queries.map(|query| unsafe { gl.get_parameter_indexed_i32(query, 0) } as u32);
    let bind = move |[name, level, is_layered, layer, access, format]: [u32; 6]| {
        let texture = name.try_into().ok().map(NativeTexture);
        let (level, layer) = (level as i32, layer as i32);
        // SAFETY: no pointer is involved.
        unsafe { gl.bind_image_texture(0, texture, level, is_layered != 0, layer, access, format) };
    };
    bind([texture.name(), 0, 0, 0, glow::WRITE_ONLY, format.internal]);
    Undo::new(move || bind(before))
}
