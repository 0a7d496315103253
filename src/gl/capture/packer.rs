//! Copies a framebuffer's attachment into a buffer or an image, on the GPU.
#![allow(unsafe_code)]

use glow::{HasContext, PixelPackData};

use super::attachment::{Aspect, refuse};
use super::depth::DepthShader;
use super::source::Source;
use super::stage::Stage;
use crate::gl::image::transfer::{blit, is_complete};
use crate::gl::{Attachment, Binding, Gl, GlObject, Image, ImageShape, Kind, Part, Undo, buffer};
use crate::layout::{Class, PixelFormat};
use crate::{Error, PictureLayout, Result, RowOrder};

/// Keeps what captures pass through from one frame to the next.
///
/// Each call takes the lower left pixels, and leaves GL's state as it was.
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

/// The buffer that an attachment is packed into, and the form that it gets there.
pub(crate) struct PackTarget<'a> {
    pub buffer: &'a GlObject,
    /// In bytes, and a multiple of 256.
    pub offset: usize,
    pub size: [u32; 2],
    pub format: PixelFormat,
    pub order: RowOrder,
}

/// An attachment that has passed every check, and is bound for reading.
#[derive(Clone, Copy)]
struct Reading<'a> {
    source: Source<'a>,
    framebuffer: u32,
    size: [u32; 2],
    format: PixelFormat,
    /// The `format` and `type` of a read.
    transfer: (u32, u32),
    is_multisampled: bool,
    /// The application's `GL_FRAMEBUFFER_SRGB`, which decides whether a resolve averages in linear light.
    encodes_srgb: bool,
    /// GL skips pixels that the source lacks, so unless this is known each target is zeroed first.
    is_large_enough: bool,
}

impl Attachment {
    /// What a capture of it would give, or why that would be refused. GL is asked for whichever of
    /// the size and the format is left out.
    pub(crate) fn describe(
        self,
        gl: Gl<'_>,
        size: Option<[u32; 2]>,
        format: Option<PixelFormat>,
        order: RowOrder,
    ) -> Result<PictureLayout> {
        read(gl, self, (size, format), |reading| {
            let [width, height] = reading.size;
            Ok(PictureLayout::new(reading.format, width, height, order))
        })
    }
}

fn read<R>(
    gl: Gl<'_>,
    attachment: Attachment,
    (size, format): (Option<[u32; 2]>, Option<PixelFormat>),
    action: impl FnOnce(Reading<'_>) -> Result<R>,
) -> Result<R> {
    let Attachment { framebuffer, aspect } = attachment;
    gl.check_no_display_list()?;
    GlObject::borrow_framebuffer(gl, framebuffer)?;
    let _bound = [Binding::ReadFramebuffer, Binding::DrawFramebuffer]
        .map(|binding| gl.bind(binding, framebuffer));
    if !is_complete(gl, glow::DRAW_FRAMEBUFFER) {
        return Err(refuse("the framebuffer is incomplete, or there is no window"));
    }
    let source = Source::new(gl, attachment)?;
    let size = size.or_else(|| source.size());
    let size = size.ok_or_else(|| refuse("GL cannot tell its size; give a width and a height"))?;
    let most = gl.integer(glow::MAX_RENDERBUFFER_SIZE);
    Error::check_limit("a capture's side", size[0].max(size[1]).into(), most.into())?;
    let is_large_enough = source.check_framebuffer(size)?;

    let read_buffer = gl.integer(glow::READ_BUFFER);
    // SAFETY: no pointer is involved.
    let select = |buffer| unsafe { gl.read_buffer(buffer) };
    // A single-buffered surface can report GL_BACK, and yet refuse to have it selected again.
    let is_selected = read_buffer == source.point || read_buffer == glow::BACK;
    let _reselect = (matches!(aspect, Aspect::Color(_)) && !is_selected).then(|| {
        select(source.point);
        Undo::new(|| {
            Binding::ReadFramebuffer.set(gl, framebuffer);
            select(read_buffer);
        })
    });
    let format = format.map_or_else(|| source.own_format(), Ok)?;
    let transfer = source.transfer(format)?;
    let is_multisampled = gl.integer(glow::SAMPLE_BUFFERS) > 0;
    let encodes_srgb = is_multisampled && gl.encodes_srgb();
    action(Reading {
        source,
        framebuffer,
        size,
        format,
        transfer,
        is_multisampled,
        encodes_srgb,
        is_large_enough,
    })
}

impl Reading<'_> {
    /// Blits what is bound for reading into `framebuffer`, and binds that for reading instead.
    fn pass_to(self, framebuffer: &GlObject, order: RowOrder) {
        let Source { gl, aspect, .. } = self.source;
        Binding::DrawFramebuffer.set(gl, framebuffer.name());
        if !self.is_large_enough {
            clear(gl, aspect, self.format);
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

    fn pass_through(self, kept: &mut Option<Stage>, internal: u32, order: RowOrder) -> Result<()> {
        let shape = ImageShape::renderbuffer(self.size[0], self.size[1]);
        self.pass_to(&Stage::reuse(kept, self.source.gl, shape, internal)?.framebuffer, order);
        Ok(())
    }

    fn read_into(self, (buffer, offset): (&GlObject, usize)) -> Result<()> {
        let start = PixelPackData::BufferOffset(buffer::pixel_offset(offset)?);
        let gl = self.source.gl;
        let (layout, channel) = self.transfer;
        let [width, height] = self.size.map(|side| side as i32);
        let _state = gl.pack_into(buffer.name())?;
        let is_normalised = matches!(self.format.class, Class::Unorm | Class::Srgb);
        let _clamped = is_normalised.then(|| gl.clamped_reads());
        // SAFETY: the target is a buffer, whose range GL checks.
        unsafe { gl.read_pixels(0, 0, width, height, layout, channel, start) };
        Ok(())
    }

    fn bytes(self) -> usize {
        self.size[0] as usize * self.size[1] as usize * self.format.pixel_bytes()
    }
}

/// Zeroes an aspect of the bound draw framebuffer, which can be read as `format`.
fn clear(gl: Gl<'_>, aspect: Aspect, format: PixelFormat) {
    // SAFETY: GL reads four values for a colour, and one otherwise.
    unsafe {
        match (aspect, format.class) {
            (Aspect::Depth, _) => gl.clear_buffer_f32_slice(glow::DEPTH, 0, &[0.0]),
            (Aspect::Stencil, _) => gl.clear_buffer_i32_slice(glow::STENCIL, 0, &[0]),
            (_, Class::Uint) => gl.clear_buffer_u32_slice(glow::COLOR, 0, &[0; 4]),
            (_, Class::Sint) => gl.clear_buffer_i32_slice(glow::COLOR, 0, &[0; 4]),
            _ => gl.clear_buffer_f32_slice(glow::COLOR, 0, &[0.0; 4]),
        }
    }
}

impl Packer {
    /// Packs tight rows. A read that converts would run on the CPU, so a pass on the GPU does that.
    pub(crate) fn pack(
        &mut self,
        gl: Gl<'_>,
        attachment: Attachment,
        target: PackTarget<'_>,
    ) -> Result<()> {
        let PackTarget { buffer, offset, size, format, order } = target;
        let place = (buffer, offset);
        read(gl, attachment, (Some(size), Some(format)), |reading| {
            let source = reading.source;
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
            let second =
                converted.map_or_else(|| source.internal_format(), |it| Ok(it.internal))?;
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
        })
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
        gl: Gl<'_>,
        attachment: Attachment,
        (size, format, order): ([u32; 2], PixelFormat, RowOrder),
        target: impl FnOnce(PixelFormat) -> Result<Option<(&'a Image, u32)>>,
    ) -> Result<Option<RowOrder>> {
        read(gl, attachment, (Some(size), Some(format)), |reading| {
            let source = reading.source;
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
        })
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
        if self.blit(gl, attachment, (size, format, order), target)?.is_some() {
            return Ok(());
        }
        let bytes = image.part_bytes(0)?;
        let kept = self.scratch.take().filter(|kept| kept.1 == bytes);
        let buffer = kept.map_or_else(|| buffer::create(gl, bytes), |kept| Ok(kept.0))?;
        let packed = self.pack(
            gl,
            attachment,
            PackTarget { buffer: &buffer, offset: 0, size, format, order },
        );
        let written = packed.and_then(|()| image.write_from_buffer(gl, part, &buffer));
        self.scratch = Some((buffer, bytes));
        written
    }
}
