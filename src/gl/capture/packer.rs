//! Copies a framebuffer's attachment into a buffer or an image, on the GPU.
#![allow(unsafe_code)]

use glow::HasContext;

use super::attachment::Aspect;
use super::in_place::Proofs;
use super::pack_shader::{Pack, Sampling};
use super::reading::Reading;
use super::stage::Stage;
use crate::gl::context::compute::Range;
use crate::gl::{Binding, GlObject, Image, ImageShape, Kind, Part, Undo, buffer};
use crate::layout::PixelFormat;
use crate::{Error, Result, RowOrder};

/// Keeps what captures pass through from one frame to the next.
///
/// Each call takes the lower left pixels.
#[derive(Debug, Default)]
pub(crate) struct Packer {
    proofs: Proofs,
    sampling: Option<Sampling>,
    /// One blit cannot resolve and also convert or turn over, in every GL.
    resolved: Option<Stage>,
    converted: Option<Stage>,
    /// For blits into an image.
    framebuffer: Option<GlObject>,
    /// For what reaches an image by no blit, with its size in bytes.
    scratch: Option<(GlObject, usize)>,
}

impl Packer {
    /// Packs tight rows. The offset into the buffer is in bytes, and a multiple of 256. Up to three
    /// bytes after the rows may be zeroed.
    pub(crate) fn pack(
        &mut self,
        reading: Reading<'_>,
        place: (&GlObject, usize),
        order: RowOrder,
    ) -> Result<()> {
        let source = reading.source;
        if self.pack_by_shader(reading, place, order)? {
            Ok(())
        } else if source.aspect == Aspect::Depth && source.gl.features().is_es {
            source.internal_format()?;
            source.gl.check_unconditional()?;
            Err(Error::Unsupported(
                "GLES reads depth only with a compute shader. That needs GLES 3.1, no running \
                 transform feedback, no deleted program in use, and for R16 an even number of pixels"
                    .into(),
            ))
        } else {
            self.pack_by_read(reading, place, order)
        }
    }

    /// Returns whether the shader could.
    fn pack_by_shader(
        &mut self,
        reading: Reading<'_>,
        (buffer, offset): (&GlObject, usize),
        order: RowOrder,
    ) -> Result<bool> {
        let Reading { source, size, .. } = reading;
        let gl = source.gl;
        let bytes = reading.bytes().next_multiple_of(4);
        let has_room = bytes == reading.bytes() || offset + bytes <= buffer::size(gl, buffer);
        let format = match source.aspect {
            Aspect::Depth => Some(reading.format),
            _ => source.blit_format(reading.format),
        };
        let Some(format) = format.filter(|_| has_room) else { return Ok(false) };
        let in_place = self.proofs.in_place(reading);
        let kind = in_place.map_or(Kind::Texture, |attached| attached.kind);
        let Some(pack) = Pack::ready(gl, (kind, format, size), Range { buffer, offset, bytes })
        else {
            return Ok(false);
        };
        let name = match in_place {
            Some(attached) => {
                // GL leaves fetches from the bound framebuffer undefined without this.
                gl.texture_barrier();
                attached.name
            }
            None => match self.blit_to_texture(reading, format)? {
                Some(name) => name,
                None => return Ok(false),
            },
        };
        let sampling = match &mut self.sampling {
            Some(sampling) => sampling,
            none => none.insert(Sampling::new(gl)?),
        };
        sampling.run(gl, pack, (kind, name), order);
        Ok(true)
    }

    /// Copies the attachment into a texture that fetches as `format`, if GL has one to draw into.
    fn blit_to_texture(
        &mut self,
        reading: Reading<'_>,
        format: PixelFormat,
    ) -> Result<Option<u32>> {
        let Reading { source, size: [width, height], .. } = reading;
        let gl = source.gl;
        let internal = match source.aspect {
            Aspect::Depth => source.internal_format().ok(),
            _ => Some(format.internal),
        };
        let shape = ImageShape::texture_2d(width, height);
        let stage = internal.map(|internal| Stage::reuse(&mut self.converted, gl, shape, internal));
        let (Some(internal), Some(Ok(stage))) = (internal, stage) else { return Ok(None) };
        let _plain = gl.plain_blits()?;
        reading.resolve_unless_of(internal, &mut self.resolved)?;
        reading.pass_to(&stage.framebuffer, RowOrder::BottomFirst);
        // The shader must not fetch from what is bound for drawing.
        Binding::DrawFramebuffer.set(gl, reading.framebuffer);
        Ok(Some(stage.storage.name()))
    }

    /// With `glReadPixels`. That would convert on the CPU, so a blit does it where one can.
    fn pack_by_read(
        &mut self,
        reading: Reading<'_>,
        place: (&GlObject, usize),
        order: RowOrder,
    ) -> Result<()> {
        let Reading { source, format, .. } = reading;
        let gl = source.gl;
        let turns_over = order == RowOrder::TopFirst;
        let converts = turns_over || !source.has_channels_of(format);
        let converted =
            converts.then(|| source.blit_format(format)).flatten().map(|it| it.internal);
        let converted = converted.or_else(|| turns_over.then(|| source.internal_format().ok())?);
        // Under conditional rendering there are no blits, but a read still works.
        let plain = (reading.is_multisampled || converted.is_some()).then(|| gl.plain_blits());
        let plain = plain.filter(|plain| reading.is_multisampled || plain.is_ok()).transpose()?;
        if reading.is_multisampled {
            let own = source.internal_format()?;
            reading.pass_through(&mut self.resolved, own, RowOrder::BottomFirst)?;
        }
        if let (Some(converted), Some(_)) = (converted, &plain) {
            reading.pass_through(&mut self.converted, converted, order)?;
            return reading.read_into(place, RowOrder::BottomFirst);
        }
        match reading.backdrop {
            None => {}
            Some(0) => buffer::zero(gl, place.0, place.1, reading.bytes())?,
            Some(value) => buffer::write(gl, place.0, place.1, &vec![value; reading.bytes()])?,
        }
        reading.read_into(place, order)
    }

    /// Blits into a layer of an image of the reading's format. Returns whether GL could.
    fn blit(&mut self, reading: Reading<'_>, image: &Image, layer: u32) -> Result<bool> {
        let Reading { source, format, .. } = reading;
        let gl = source.gl;
        if source.blit_format(format) != Some(format) {
            return Ok(false);
        }
        let Ok(_plain) = gl.plain_blits() else { return Ok(false) };
        let framebuffer = match &mut self.framebuffer {
            Some(framebuffer) => framebuffer,
            none => none.insert(GlObject::create(gl, Kind::Framebuffer)?),
        };
        // An attachment would keep the image's memory after the image is deleted.
        let _detached = Undo::new(|| {
            Binding::DrawFramebuffer.set(gl, framebuffer.name());
            let slot = glow::DRAW_FRAMEBUFFER;
            let point = glow::COLOR_ATTACHMENT0;
            // SAFETY: no pointer is involved.
            unsafe { gl.framebuffer_renderbuffer(slot, point, glow::RENDERBUFFER, None) };
        });
        Binding::DrawFramebuffer.set(gl, framebuffer.name());
        if image.attach_slice(gl, glow::DRAW_FRAMEBUFFER, Part { level: 0, layer }).is_err() {
            return Ok(false);
        }
        reading.resolve_unless_of(format.internal, &mut self.resolved)?;
        reading.pass_to(framebuffer, RowOrder::BottomFirst);
        Ok(true)
    }

    /// Fills a layer of a texture's level 0, by a blit where that can do it. The reading has its size
    /// and format.
    pub(super) fn fill(&mut self, reading: Reading<'_>, image: &Image, part: Part) -> Result<()> {
        if self.blit(reading, image, part.layer)? {
            return Ok(());
        }
        let gl = reading.source.gl;
        let bytes = image.part_bytes(0)?;
        let kept = self.scratch.take().filter(|kept| kept.1 == bytes);
        let buffer = kept.map_or_else(|| buffer::create(gl, bytes), |kept| Ok(kept.0))?;
        self.pack(reading, (&buffer, 0), RowOrder::BottomFirst)?;
        let (buffer, _) = self.scratch.insert((buffer, bytes));
        image.write_from_buffer(gl, part, buffer)
    }
}
