//! Pixels into images, from the host and from buffers.
#![allow(unsafe_code)]

use glow::{HasContext, NativeRenderbuffer, NativeTexture, PixelUnpackData};

use super::storage::{allocate, set_default_sampling};
use crate::gl::buffer::pixel_offset;
use crate::gl::{Binding, Gl, GlObject, Image, ImageShape, ImageTarget, Kind, Part};
use crate::layout::{Class, PixelFormat};
use crate::{Error, Result};

/// A compatibility context's texture parameter, which glow lacks.
pub(super) const GENERATE_MIPMAP: u32 = 0x8191;

/// Attaches one slice of an image to the framebuffer that is bound at `slot`.
pub(crate) fn attach(
    gl: Gl<'_>,
    slot: u32,
    point: u32,
    image: &GlObject,
    target: ImageTarget,
    part: Part,
) {
    let texture = Some(NativeTexture(image.id()));
    let level = part.level as i32;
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
pub(in crate::gl) fn promised(class: Class) -> (u32, u32) {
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

    pub(in crate::gl) fn attach_slice(&self, gl: Gl<'_>, slot: u32, part: Part) -> Result<()> {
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
            let pixel = self.format.pixel_bytes();
            let channel = self.format.channel_bytes();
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

    /// Whether GL takes its pixels from a buffer as they are, and so on the GPU.
    pub(crate) fn takes_buffers(&self, gl: Gl<'_>) -> bool {
        let must_drop_padding = self.format.is_padded() && gl.features().is_es;
        self.shape.target != ImageTarget::Renderbuffer && !must_drop_padding && !self.is_converted()
    }

    /// [`write`](Self::write) for a texture, from the start of a buffer.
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

    /// Undoes [`read_into`](Self::read_into), for each level whose bit is set in `levels`.
    pub(crate) fn write_from(&self, gl: Gl<'_>, buffer: &GlObject, levels: u32) -> Result<()> {
        let mut offset = 0;
        for part in self.shape.parts() {
            let start = PixelUnpackData::BufferOffset(pixel_offset(offset)?);
            if levels & 1 << part.level != 0 {
                // SAFETY: GL checks a buffer's range.
                unsafe { self.upload(gl, part, self.format.transfer().0, buffer.name(), start) }?;
            }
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
        let target = self.shape.target;
        let _state = (gl.unpack_from(buffer)?, gl.bind(target.binding(), self.object.name()));
        // Otherwise an upload to level 0 would replace the other levels.
        let _levels_kept = (gl.features().is_compatibility && self.shape.levels > 1)
            .then(|| gl.with_texture_parameter(target.gl_enum(), GENERATE_MIPMAP, 0));
        let [width, height, depth] = self.shape.extent(part.level).map(|side| side as i32);
        let face = target.face(part.layer);
        let level = part.level as i32;
        let z = part.layer as i32;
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
        let width = self.shape.width;
        let height = self.shape.height;
        let shape = ImageShape::texture_2d(width, height);
        let texture =
            Self { object: allocate(gl, shape, self.format.internal)?, shape, format: self.format };
        texture.write(gl, Part::default(), data)?;
        // A copy is better than a blit, because conditional rendering cannot drop it.
        if gl.features().copy_image {
            let source = NativeTexture(texture.object.id());
            let target = NativeTexture(self.object.id());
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
        let source = GlObject::create(gl, Kind::Framebuffer)?;
        let target = GlObject::create(gl, Kind::Framebuffer)?;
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
