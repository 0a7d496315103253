//! Uploads a picture and turns it over, which GL's own upload cannot do.
#![allow(unsafe_code)]

use glow::{DRAW_FRAMEBUFFER, HasContext, PixelUnpackData, READ_FRAMEBUFFER};

use super::transfer::{attach, blit, is_complete};
use crate::Result;
use crate::gl::buffer::pixel_offset;
use crate::gl::{Binding, Gl, GlObject, ImageTarget, Kind, Part, UploadTexture};
use crate::layout::PixelFormat;

/// Keeps what the uploads into one texture pass through.
#[derive(Debug)]
pub(crate) struct TurningUpload {
    upside_down: UploadTexture,
    source: GlObject,
    target: GlObject,
}

impl TurningUpload {
    pub(crate) fn new(gl: Gl<'_>) -> Result<Self> {
        Ok(Self {
            upside_down: UploadTexture::new(gl)?,
            source: GlObject::create(gl, Kind::Framebuffer)?,
            target: GlObject::create(gl, Kind::Framebuffer)?,
        })
    }

    /// `pixels` is a buffer, and the offset of the picture's tight rows in it. `texture` has that size
    /// and format.
    pub(crate) fn upload(
        &mut self,
        gl: Gl<'_>,
        pixels: (&GlObject, usize),
        texture: &GlObject,
        size: [u32; 2],
        format: PixelFormat,
    ) -> Result<()> {
        self.upside_down.upload(gl, pixels, size, format)?;
        if !self.blit(gl, texture, size) {
            upload_row_by_row(gl, pixels, texture, size, format)?;
        }
        Ok(())
    }

    /// Returns whether GL could. It cannot under conditional rendering, nor in GLES for every format.
    fn blit(&self, gl: Gl<'_>, texture: &GlObject, size: [u32; 2]) -> bool {
        let Ok(_plain) = gl.plain_blits() else { return false };
        let _source = gl.bind(Binding::ReadFramebuffer, self.source.name());
        let _target = gl.bind(Binding::DrawFramebuffer, self.target.name());
        let images = [(READ_FRAMEBUFFER, &self.upside_down.object), (DRAW_FRAMEBUFFER, texture)];
        for (slot, image) in images {
            let point = glow::COLOR_ATTACHMENT0;
            attach(gl, slot, point, image, ImageTarget::Texture2d, Part::default());
            if !is_complete(gl, slot) {
                return false;
            }
        }
        blit(gl, size, glow::COLOR_BUFFER_BIT, true);
        true
    }
}

fn upload_row_by_row(
    gl: Gl<'_>,
    (buffer, offset): (&GlObject, usize),
    texture: &GlObject,
    [width, height]: [u32; 2],
    format: PixelFormat,
) -> Result<()> {
    let _unpacking = gl.unpack_from(buffer.name())?;
    let _bound = gl.bind(ImageTarget::Texture2d.binding(), texture.name());
    let (layout, channel) = format.transfer();
    let row_bytes = width as usize * format.pixel_bytes();
    let width = width as i32;
    for (index, y) in (0..height as i32).rev().enumerate() {
        let row = PixelUnpackData::BufferOffset(pixel_offset(offset + index * row_bytes)?);
        // SAFETY: the source is a buffer, whose range GL checks.
        unsafe { gl.tex_sub_image_2d(glow::TEXTURE_2D, 0, 0, y, width, 1, layout, channel, row) };
    }
    Ok(())
}
