//! Textures that show what is in a buffer.
#![allow(unsafe_code)]

use glow::{HasContext, PixelUnpackData};

use super::storage::{check_size, set_default_sampling};
use super::transfer::GENERATE_MIPMAP;
use super::upload_shader;
use crate::gl::buffer::pixel_offset;
use crate::gl::{Binding, Gl, GlObject, ImageShape, ImageTarget, Kind};
use crate::layout::PixelFormat;
use crate::{Error, Result};

/// A 2D texture that is filled from buffers, and keeps its name when its size or format changes.
#[derive(Debug)]
pub(crate) struct UploadTexture {
    pub object: GlObject,
    storage: Option<([u32; 2], PixelFormat)>,
}

impl UploadTexture {
    pub(crate) fn new(gl: Gl<'_>) -> Result<Self> {
        Ok(Self { object: GlObject::create(gl, Kind::Texture)?, storage: None })
    }

    pub(crate) fn has_storage(&self, size: [u32; 2], format: PixelFormat) -> bool {
        self.storage == Some((size, format))
    }

    /// The fastest way to fill storage that it already has. Returns whether a shader could do it.
    pub(crate) fn upload_by_shader(
        &self,
        gl: Gl<'_>,
        pixels: (&GlObject, usize),
        size: [u32; 2],
        format: PixelFormat,
        turns_over: bool,
    ) -> bool {
        // Below this, GL's own upload is as fast.
        const LEAST_PIXELS: u64 = 256 * 256;
        let is_worth_it = turns_over || u64::from(size[0]) * u64::from(size[1]) >= LEAST_PIXELS;
        is_worth_it
            && self.has_storage(size, format)
            && upload_shader::upload(gl, pixels, &self.object, (size, format), turns_over)
    }

    /// For after a shader or a blit, which unlike GL's own upload ignore `GL_GENERATE_MIPMAP`.
    pub(crate) fn update_mipmaps(&self, gl: Gl<'_>, format: PixelFormat) {
        if !gl.features().is_compatibility || format.is_integer() {
            return;
        }
        let _bound = gl.bind(ImageTarget::Texture2d.binding(), self.object.name());
        // SAFETY: the context has the parameter, which is one value.
        unsafe {
            if gl.get_tex_parameter_i32(glow::TEXTURE_2D, GENERATE_MIPMAP) != 0 {
                gl.generate_mipmap(glow::TEXTURE_2D);
            }
        }
    }

    pub(crate) fn upload(
        &mut self,
        gl: Gl<'_>,
        (buffer, offset): (&GlObject, usize),
        size: [u32; 2],
        format: PixelFormat,
    ) -> Result<()> {
        let start = PixelUnpackData::BufferOffset(pixel_offset(offset)?);
        let _state = (
            gl.unpack_from(buffer.name())?,
            gl.bind(ImageTarget::Texture2d.binding(), self.object.name()),
        );
        let [width, height] = size.map(|side| side as i32);
        let (layout, channel) = format.transfer();
        if format.is_padded() {
            return Err(format.refuse("A buffer's pixels have four channels; use the RGBA form."));
        } else if self.storage == Some((size, format)) {
            // SAFETY: the source is a buffer, whose range GL checks.
            unsafe {
                gl.tex_sub_image_2d(
                    glow::TEXTURE_2D,
                    0,
                    0,
                    0,
                    width,
                    height,
                    layout,
                    channel,
                    start,
                )
            };
            return Ok(());
        }
        check_size(gl, ImageShape::texture_2d(size[0], size[1]))?;
        if self.storage.take().is_none_or(|(_, before)| before != format) {
            set_default_sampling(gl, glow::TEXTURE_2D, format, 1);
        }
        let _pending = gl.set_error_aside();
        // SAFETY: as above.
        unsafe {
            gl.tex_image_2d(
                glow::TEXTURE_2D,
                0,
                format.internal as i32,
                width,
                height,
                0,
                layout,
                channel,
                start,
            );
            let made = |name| gl.get_tex_level_parameter_i32(glow::TEXTURE_2D, 0, name);
            if gl.features().level_queries
                && [made(glow::TEXTURE_WIDTH), made(glow::TEXTURE_HEIGHT)] != [width, height]
            {
                return Err(gl.failure("glTexImage2D"));
            }
        }
        self.storage = Some((size, format));
        Ok(())
    }
}

/// A texture that reads the buffer's `len` pixels in place.
pub(crate) fn buffer_texture(
    gl: Gl<'_>,
    buffer: &GlObject,
    len: usize,
    format: PixelFormat,
) -> Result<GlObject> {
    gl.check_no_display_list()?;
    let attach = gl.raw().glTexBuffer.filter(|_| gl.features().buffer_textures);
    let attach = attach
        .ok_or_else(|| Error::Unsupported("buffer textures need desktop GL or GLES 3.2".into()))?;
    if format.is_padded() {
        return Err(format.refuse("A buffer's pixels have four channels; use the RGBA form."));
    } else if format.internal == glow::SRGB8_ALPHA8 {
        return Err(
            format.refuse("Buffer textures have no sRGB; use Rgba8 and decode in the shader.")
        );
    } else if gl.features().is_es
        && matches!(format.internal, glow::R16 | glow::RG16 | glow::RGBA16)
    {
        return Err(format.refuse("GLES has no such buffer textures; use the integer form."));
    }
    Error::check_limit(
        "a buffer texture's length",
        len as u64,
        gl.integer(glow::MAX_TEXTURE_BUFFER_SIZE).into(),
    )?;
    let texture = GlObject::create(gl, Kind::Texture)?;
    let _bound = gl.bind(
        Binding::Texture { target: glow::TEXTURE_BUFFER, query: glow::TEXTURE_BINDING_BUFFER },
        texture.name(),
    );
    // SAFETY: the version was checked above.
    unsafe { attach(glow::TEXTURE_BUFFER, format.internal, buffer.name()) };
    Ok(texture)
}
