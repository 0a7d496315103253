//! An attachment while it is read: the steps that take its pixels.
#![allow(unsafe_code)]

use glow::{HasContext, PixelPackData};

use super::attachment::Aspect;
use super::source::Source;
use super::stage::Stage;
use crate::gl::image::transfer::blit;
use crate::gl::{Binding, Gl, GlObject, ImageShape, buffer};
use crate::layout::{Class, PixelFormat};
use crate::{PictureLayout, Result, RowOrder};

/// An attachment that has passed every check, and is bound for reading.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    pub(super) source: Source<'a>,
    pub(super) framebuffer: u32,
    pub(super) size: [u32; 2],
    pub(super) format: PixelFormat,
    /// The `format` and `type` of a read.
    pub(super) transfer: (u32, u32),
    pub(super) is_multisampled: bool,
    /// The application's `GL_FRAMEBUFFER_SRGB`, which decides whether a resolve averages in linear light.
    pub(super) encodes_srgb: bool,
    /// GL skips pixels that the source lacks, so unless it is known to lack none, each target is
    /// first filled with this value.
    pub(super) backdrop: Option<u8>,
}

impl Reading<'_> {
    /// What a capture of it gives.
    pub(crate) fn picture(self, order: RowOrder) -> PictureLayout {
        let [width, height] = self.size;
        PictureLayout::new(self.format, width, height, order)
    }

    /// Binds its framebuffer again after a pass.
    pub(super) fn bind(self) {
        Binding::ReadFramebuffer.set(self.source.gl, self.framebuffer);
        Binding::DrawFramebuffer.set(self.source.gl, self.framebuffer);
    }

    /// Blits what is bound for reading into `framebuffer`, and binds that for reading instead.
    pub(super) fn pass_to(self, framebuffer: &GlObject, order: RowOrder) {
        let Source { gl, aspect, .. } = self.source;
        Binding::DrawFramebuffer.set(gl, framebuffer.name());
        if let Some(value) = self.backdrop {
            clear(gl, aspect, self.format, value);
        }
        let mask = match aspect {
            Aspect::Color(_) => glow::COLOR_BUFFER_BIT,
            Aspect::Depth => glow::DEPTH_BUFFER_BIT,
            Aspect::Stencil => glow::STENCIL_BUFFER_BIT,
        };
        let resolves = self.is_multisampled && Binding::ReadFramebuffer.get(gl) == self.framebuffer;
        let _as_the_application = resolves.then(|| gl.with_srgb_encoding(self.encodes_srgb));
        blit(gl, self.size, mask, order == RowOrder::TopFirst);
        Binding::ReadFramebuffer.set(gl, framebuffer.name());
    }

    pub(super) fn pass_through(
        self,
        kept: &mut Option<Stage>,
        internal: u32,
        order: RowOrder,
    ) -> Result<()> {
        let shape = ImageShape::renderbuffer(self.size[0], self.size[1]);
        self.pass_to(&Stage::reuse(kept, self.source.gl, shape, internal)?.framebuffer, order);
        Ok(())
    }

    /// Resolves a multisampled attachment, unless one blit into a target of `internal` will.
    pub(super) fn resolve_unless_of(self, internal: u32, kept: &mut Option<Stage>) -> Result<()> {
        if !self.is_multisampled {
            return Ok(());
        }
        match self.source.internal_format()? {
            own if own == internal => Ok(()),
            own => self.pass_through(kept, own, RowOrder::BottomFirst),
        }
    }

    /// Reads what is bound for reading. `TopFirst` takes a call for each row.
    pub(super) fn read_into(self, place: (&GlObject, usize), order: RowOrder) -> Result<()> {
        let (buffer, offset) = place;
        let gl = self.source.gl;
        let (layout, channel) = self.transfer;
        let [width, height] = self.size.map(|side| side as i32);
        let _state = gl.pack_into(buffer.name())?;
        let _clamped = self.format.is_normalized().then(|| gl.clamped_reads());
        let read = |y, rows, offset| {
            let start = PixelPackData::BufferOffset(buffer::pixel_offset(offset)?);
            // SAFETY: the target is a buffer, whose range GL checks.
            unsafe { gl.read_pixels(0, y, width, rows, layout, channel, start) };
            Ok(())
        };
        if order == RowOrder::BottomFirst {
            return read(0, height, offset);
        }
        let starts = (offset..).step_by(width as usize * self.format.pixel_bytes());
        (0..height).rev().zip(starts).try_for_each(|(y, start)| read(y, 1, start))
    }

    /// The bytes of the lower left pixel, once GL has drawn it.
    pub(super) fn first_pixel(self) -> Result<[u8; 16]> {
        let gl = self.source.gl;
        let (layout, channel) = self.transfer;
        let _state = gl.pack_into(0)?;
        let mut pixel = [0; 16];
        // SAFETY: no pixel has more bytes.
        unsafe {
            gl.read_pixels(0, 0, 1, 1, layout, channel, PixelPackData::Slice(Some(&mut pixel)))
        };
        Ok(pixel)
    }

    pub(super) fn bytes(self) -> usize {
        self.size[0] as usize * self.size[1] as usize * self.format.pixel_bytes()
    }
}

/// Fills an aspect of the bound draw framebuffer, which can be read as `format`.
pub(super) fn clear(gl: Gl<'_>, aspect: Aspect, format: PixelFormat, value: u8) {
    // SAFETY: GL reads four values for a colour, and one otherwise.
    unsafe {
        match (aspect, format.class) {
            (Aspect::Depth, _) => gl.clear_buffer_f32_slice(glow::DEPTH, 0, &[value.into()]),
            (Aspect::Stencil, _) => gl.clear_buffer_i32_slice(glow::STENCIL, 0, &[value.into()]),
            (_, Class::Uint) => gl.clear_buffer_u32_slice(glow::COLOR, 0, &[value.into(); 4]),
            (_, Class::Sint) => gl.clear_buffer_i32_slice(glow::COLOR, 0, &[value.into(); 4]),
            _ => gl.clear_buffer_f32_slice(glow::COLOR, 0, &[value.into(); 4]),
        }
    }
}
