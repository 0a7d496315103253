//! Pixels into images, from the host and from buffers.
#![allow(unsafe_code)]

use glow::{HasContext, NativeRenderbuffer, NativeTexture, PixelUnpackData};

use super::buffer::pixel_offset;
use super::image::{allocate, check_size, set_default_sampling};
use super::{Binding, Gl, GlObject, Image, ImageShape, ImageTarget, Kind, Part};
use crate::layout::{Class, PixelFormat};
use crate::{Error, Result};

/// Attaches one slice of an image to the framebuffer that is bound at `slot`.
pub(crate) fn attach(
    gl: Gl<'_>,
    slot: u32,
    point: u32,
    image: &GlObject,
    target: ImageTarget,
    part: Part,
) {
    let (texture, level) = (Some(NativeTexture(image.id())), part.level as i32);
    // SAFETY: no pointer is involved.
    unsafe {
        if target == ImageTarget::Renderbuffer {
            gl.framebuffer_renderbuffer(
                slot,
                point,
                glow::RENDERBUFFER,
                Some(NativeRenderbuffer(image.id())),
            );
        } else if target.is_stacked() {
            gl.framebuffer_texture_layer(slot, point, texture, level, part.layer as i32);
        } else {
            gl.framebuffer_texture_2d(slot, point, target.face(part.layer), texture, level);
        }
    }
}

pub(crate) fn is_complete(gl: Gl<'_>, slot: u32) -> bool {
    // SAFETY: no pointer is involved.
    unsafe { gl.check_framebuffer_status(slot) == glow::FRAMEBUFFER_COMPLETE }
}

/// The `format` and `type` in which GLES can always read a buffer that holds `class`.
pub(super) fn promised(class: Class) -> (u32, u32) {
    match class {
        Class::Unorm | Class::Srgb => (glow::RGBA, glow::UNSIGNED_BYTE),
        Class::Uint => (glow::RGBA_INTEGER, glow::UNSIGNED_INT),
        Class::Sint => (glow::RGBA_INTEGER, glow::INT),
        Class::Float => (glow::RGBA, glow::FLOAT),
    }
}

/// Whether the bound read buffer, which holds `class`, can be read as `format`. GLES offers only
/// two choices: one that it promises for the class, and one of the driver's.
pub(crate) fn can_read_as(gl: Gl<'_>, format: PixelFormat, class: Class) -> bool {
    let chosen = || {
        (
            gl.integer(glow::IMPLEMENTATION_COLOR_READ_FORMAT),
            gl.integer(glow::IMPLEMENTATION_COLOR_READ_TYPE),
        )
    };
    !gl.features().is_es || format.transfer() == promised(class) || format.transfer() == chosen()
}

impl Image {
    pub(crate) fn check_len(&self, part: Part, len: usize) -> Result<()> {
        match self.part_bytes(part.level)? {
            bytes if bytes == len => Ok(()),
            bytes => Err(Error::invalid(
                "data",
                format!("it has {len} bytes, but that level has {bytes}"),
            )),
        }
    }

    pub(super) fn attach_slice(&self, gl: Gl<'_>, slot: u32, part: Part) -> Result<()> {
        attach(gl, slot, glow::COLOR_ATTACHMENT0, &self.object, self.shape.target, part);
        if is_complete(gl, slot) {
            Ok(())
        } else {
            Err(self
                .format
                .refuse("GL cannot attach this image to a framebuffer, which a host copy needs."))
        }
    }

    /// Writes tight rows, bottom first.
    pub(crate) fn write(&self, gl: Gl<'_>, part: Part, data: &[u8]) -> Result<()> {
        self.check_len(part, data.len())?;
        let target = self.shape.target;
        if target == ImageTarget::Renderbuffer {
            return self.write_through_texture(gl, data);
        }
        if self.format.is_padded() && gl.features().is_es {
            // GLES takes only the texture's own channels.
            let (pixel, channel) = (self.format.pixel_bytes(), self.format.channel_bytes());
            let packed = data.chunks_exact(pixel).flat_map(|pixel| &pixel[..3 * channel]);
            let packed: Vec<u8> = packed.copied().collect();
            // SAFETY: that is three channels for each pixel of the part.
            return unsafe {
                self.upload(gl, part, glow::RGB, 0, PixelUnpackData::Slice(Some(&packed)))
            };
        }
        // SAFETY: the length was checked above.
        unsafe {
            self.upload(gl, part, self.format.transfer().0, 0, PixelUnpackData::Slice(Some(data)))
        }
    }

    /// The same for a texture, from the start of a buffer.
    pub(crate) fn write_from_buffer(
        &self,
        gl: Gl<'_>,
        part: Part,
        buffer: &GlObject,
    ) -> Result<()> {
        // SAFETY: GL checks a buffer's range.
        unsafe {
            self.upload(
                gl,
                part,
                self.format.transfer().0,
                buffer.name(),
                PixelUnpackData::BufferOffset(0),
            )
        }
    }

    /// Undoes [`read_into`](Self::read_into).
    pub(crate) fn write_from(&self, gl: Gl<'_>, buffer: &GlObject) -> Result<()> {
        let mut offset = 0;
        for part in self.shape.parts() {
            let start = PixelUnpackData::BufferOffset(pixel_offset(offset)?);
            // SAFETY: GL checks a buffer's range.
            unsafe { self.upload(gl, part, self.format.transfer().0, buffer.name(), start) }?;
            offset += self.part_bytes(part.level)?;
        }
        Ok(())
    }

    /// # Safety
    /// There is a buffer and an offset; or buffer 0, and a slice that holds the part in that layout.
    unsafe fn upload(
        &self,
        gl: Gl<'_>,
        part: Part,
        layout: u32,
        buffer: u32,
        data: PixelUnpackData<'_>,
    ) -> Result<()> {
        const GENERATE_MIPMAP: u32 = 0x8191;
        let target = self.shape.target;
        let _state = (gl.unpack_from(buffer)?, gl.bind(target.binding(), self.object.name()));
        // Otherwise an upload to level 0 would replace the other levels.
        let _levels_kept = (gl.features().is_compatibility && self.shape.levels > 1)
            .then(|| gl.with_texture_parameter(target.gl_enum(), GENERATE_MIPMAP, 0));
        let [width, height, depth] = self.shape.extent(part.level).map(|side| side as i32);
        let (face, level, z) = (target.face(part.layer), part.level as i32, part.layer as i32);
        let channel = self.format.transfer().1;
        // SAFETY: rows are tight, and the caller vouches for the data.
        unsafe {
            if target.is_stacked() {
                gl.tex_sub_image_3d(
                    face, level, 0, 0, z, width, height, depth, layout, channel, data,
                );
            } else {
                gl.tex_sub_image_2d(face, level, 0, 0, width, height, layout, channel, data);
            }
        }
        Ok(())
    }

    /// GL has no upload to a renderbuffer.
    fn write_through_texture(&self, gl: Gl<'_>, data: &[u8]) -> Result<()> {
        let (width, height) = (self.shape.width, self.shape.height);
        let shape = ImageShape::texture_2d(width, height);
        let texture =
            Self { object: allocate(gl, shape, self.format.internal)?, shape, format: self.format };
        texture.write(gl, Part::default(), data)?;
        // A copy is better than a blit, because conditional rendering cannot drop it.
        if gl.features().copy_image {
            let (source, target) =
                (NativeTexture(texture.object.id()), NativeTexture(self.object.id()));
            let _pending = gl.set_error_aside();
            // SAFETY: the context has the call, and GL checks the ranges.
            unsafe {
                {
                    // Only a texture that its filter could sample can be copied.
                    let _bound = gl.bind(shape.target.binding(), texture.object.name());
                    set_default_sampling(gl, glow::TEXTURE_2D, self.format, 1);
                }
                let [width, height] = [width, height].map(|side| side as i32);
                gl.copy_image_sub_data(
                    source,
                    glow::TEXTURE_2D,
                    0,
                    0,
                    0,
                    0,
                    target,
                    glow::RENDERBUFFER,
                    0,
                    0,
                    0,
                    0,
                    width,
                    height,
                    1,
                );
                // A renderbuffer of an unsized format may be refused.
                if gl.get_error() == glow::NO_ERROR {
                    return Ok(());
                }
            }
        }
        let _plain = gl.plain_blits()?;
        let (source, target) =
            (GlObject::create(gl, Kind::Framebuffer)?, GlObject::create(gl, Kind::Framebuffer)?);
        let _bound = (
            gl.bind(Binding::ReadFramebuffer, source.name()),
            gl.bind(Binding::DrawFramebuffer, target.name()),
        );
        texture.attach_slice(gl, glow::READ_FRAMEBUFFER, Part::default())?;
        self.attach_slice(gl, glow::DRAW_FRAMEBUFFER, Part::default())?;
        blit(gl, [width, height], glow::COLOR_BUFFER_BIT, false);
        Ok(())
    }
}

/// From the bound read framebuffer to the bound draw framebuffer.
pub(crate) fn blit(gl: Gl<'_>, size: [u32; 2], mask: u32, flip: bool) {
    let [width, height] = size.map(|side| side as i32);
    let (bottom, top) = if flip { (height, 0) } else { (0, height) };
    // SAFETY: no pointer is involved, and GL clips the rectangles.
    unsafe { gl.blit_framebuffer(0, 0, width, height, 0, bottom, width, top, mask, glow::NEAREST) };
}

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
