//! Copies a framebuffer's attachment into a buffer or an image, on the GPU.
#![allow(unsafe_code)]

use glow::HasContext;

use super::attachment::Aspect;
use super::depth::DepthShader;
use super::reading::Reading;
use super::stage::Stage;
use crate::gl::{Attachment, Binding, Gl, GlObject, Image, ImageShape, Kind, Part, Undo, buffer};
use crate::layout::PixelFormat;
use crate::{Error, Result, RowOrder};

/// Keeps what captures pass through from one frame to the next.
///
/// Each call takes the lower left pixels.
#[derive(Debug, Default)]
pub(crate) struct Packer {
    /// One blit cannot resolve and also convert or turn over, in every GL.
    resolved: Option<Stage>,
    converted: Option<Stage>,
    depth_shader: Option<DepthShader>,
    /// For blits into an image.
    framebuffer: Option<GlObject>,
    /// For what reaches an image by no blit, with its size in bytes.
    scratch: Option<(GlObject, usize)>,
}

impl Packer {
    /// Packs tight rows. A read that converts would run on the CPU, so a pass on the GPU does that.
    /// The offset into the buffer is in bytes, and a multiple of 256.
    pub(crate) fn pack(
        &mut self,
        reading: Reading<'_>,
        place: (&GlObject, usize),
        order: RowOrder,
    ) -> Result<()> {
        let Reading { source, format, .. } = reading;
        let gl = source.gl;
        let (buffer, offset) = place;
        if source.aspect == Aspect::Depth && self.pack_depth(reading, place, order)? {
            return Ok(());
        }
        // A stage with fewer channels would give alpha 1, not 0, where the source has no pixel.
        let converts = order == RowOrder::TopFirst || !source.has_channels_of(format);
        let converted = converts.then(|| source.blit_format(format)).flatten();
        let must_blit = reading.is_multisampled || order == RowOrder::TopFirst;
        // Under conditional rendering there are no blits, but a read still works.
        let plain = (must_blit || converted.is_some()).then(|| gl.plain_blits());
        let Some(_plain) = plain.filter(|plain| must_blit || plain.is_ok()).transpose()? else {
            if !reading.is_large_enough {
                buffer::zero(gl, buffer, offset, reading.bytes())?;
            }
            return reading.read_into(place);
        };
        let second = converted.map_or_else(|| source.internal_format(), |it| Ok(it.internal))?;
        if reading.is_multisampled {
            reading.pass_through(
                &mut self.resolved,
                source.internal_format()?,
                RowOrder::BottomFirst,
            )?;
        }
        if converted.is_some() || order == RowOrder::TopFirst {
            reading.pass_through(&mut self.converted, second, order)?;
        }
        reading.read_into(place)
    }

    /// Returns whether the shader has packed it. If not, a read can.
    fn pack_depth(
        &mut self,
        reading: Reading<'_>,
        place: (&GlObject, usize),
        order: RowOrder,
    ) -> Result<bool> {
        let Reading { source, size, format, .. } = reading;
        let gl = reading.source.gl;
        let is_es = gl.features().is_es;
        let internal = source.internal_format();
        let is_plain_read = matches!(
            (&internal, format.internal),
            (Ok(glow::DEPTH_COMPONENT32F), glow::R32F) | (Ok(glow::DEPTH_COMPONENT16), glow::R16)
        );
        if is_plain_read && !is_es {
            return Ok(false);
        }
        let ready =
            DepthShader::can_pack(gl, size, format).then(|| Ok((internal?, gl.plain_blits()?)));
        let (internal, _plain) = match ready {
            Some(Ok(ready)) => ready,
            _ if !is_es => return Ok(false),
            Some(Err(error)) => return Err(error),
            None => return Err(Error::Unsupported(
                "GLES reads depth only with a compute shader. That needs GLES 3.1, no running transform feedback, \
                 no deleted program in use, and for R16 an even number of pixels".into(),
            )),
        };
        let shader = match &mut self.depth_shader {
            Some(shader) => shader,
            none => none.insert(DepthShader::new(gl)?),
        };
        let stage = Stage::reuse(
            &mut self.resolved,
            gl,
            ImageShape::texture_2d(size[0], size[1]),
            internal,
        )?;
        reading.pass_to(&stage.framebuffer, RowOrder::BottomFirst);
        shader.pack(gl, (&stage.storage, size), place, (format, order));
        Ok(true)
    }

    /// Blits into the layer that `target` gives for a format with the bits of `format`. Returns the
    /// order of its rows, which is `order` where that takes no further pass; or `None` where only
    /// [`pack`](Self::pack) can do it.
    pub(crate) fn blit<'a>(
        &mut self,
        reading: Reading<'_>,
        order: RowOrder,
        target: impl FnOnce(PixelFormat) -> Result<Option<(&'a Image, u32)>>,
    ) -> Result<Option<RowOrder>> {
        let Reading { source, format, .. } = reading;
        let gl = source.gl;
        let Some(blitted) = source.blit_format(format) else { return Ok(None) };
        let Ok(_plain) = gl.plain_blits() else { return Ok(None) };
        let Some((image, layer)) = target(blitted)? else { return Ok(None) };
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
            return Ok(None);
        }
        let own = reading.is_multisampled.then(|| source.internal_format()).transpose()?;
        if let Some(own) = own.filter(|&own| own != blitted.internal) {
            reading.pass_through(&mut self.resolved, own, RowOrder::BottomFirst)?;
        }
        let order = if own == Some(blitted.internal) { RowOrder::BottomFirst } else { order };
        reading.pass_to(framebuffer, order);
        Ok(Some(order))
    }

    /// Fills one layer of a texture's level 0, by a blit where that can do it.
    pub(crate) fn fill(
        &mut self,
        gl: Gl<'_>,
        attachment: Attachment,
        image: &Image,
        layer: u32,
    ) -> Result<()> {
        let size = [image.shape.width, image.shape.height];
        let format = image.format;
        let part = image.shape.part(0, layer)?;
        if image.shape.depth > 1 || format.is_padded() {
            return Err(Error::invalid("self", "a capture fills no 3D or RGB texture"));
        }
        let target = |blitted| Ok((blitted == format).then_some((image, layer)));
        let order = RowOrder::BottomFirst;
        let is_packed = attachment.read(gl, Some(size), Some(format), |reading| {
            if self.blit(reading, order, target)?.is_some() {
                return Ok(false);
            }
            let bytes = image.part_bytes(0)?;
            let kept = self.scratch.take().filter(|kept| kept.1 == bytes);
            let buffer = kept.map_or_else(|| buffer::create(gl, bytes), |kept| Ok(kept.0))?;
            let packed = self.pack(reading, (&buffer, 0), order);
            self.scratch = Some((buffer, bytes));
            packed.map(|()| true)
        })?;
        match &self.scratch {
            Some((buffer, _)) if is_packed => image.write_from_buffer(gl, part, buffer),
            _ => Ok(()),
        }
    }
}
