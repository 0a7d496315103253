//! Packs a framebuffer's attachment into a buffer, on the GPU.
#![allow(unsafe_code)]

use glow::{HasContext, PixelPackData};

use super::attachment::{Aspect, Source, refuse};
use super::image::allocate;
use super::transfer::{attach, blit, is_complete};
use super::{
    Attachment, Binding, Class, Format, Gl, GlObject, ImageShape, ImageTarget, Kind, Part, Undo,
    buffer,
};
use crate::{Error, Result, RowOrder};

/// A framebuffer of ours that a blit resolves or flips into.
#[derive(Debug)]
struct Stage {
    framebuffer: GlObject,
    _storage: GlObject,
    key: ([u32; 2], u32),
}

impl Stage {
    /// Leaves it bound for drawing.
    fn new(gl: Gl<'_>, size: [u32; 2], internal: u32) -> Result<Self> {
        let storage = allocate(gl, ImageShape::renderbuffer(size[0], size[1]), internal)?;
        let framebuffer = GlObject::create(gl, Kind::Framebuffer)?;
        let point = match internal {
            glow::STENCIL_INDEX8 => glow::STENCIL_ATTACHMENT,
            glow::DEPTH24_STENCIL8 | glow::DEPTH32F_STENCIL8 => glow::DEPTH_STENCIL_ATTACHMENT,
            glow::DEPTH_COMPONENT16..=glow::DEPTH_COMPONENT32 | glow::DEPTH_COMPONENT32F => {
                glow::DEPTH_ATTACHMENT
            }
            _ => glow::COLOR_ATTACHMENT0,
        };
        let _readable = gl.bind(Binding::ReadFramebuffer, framebuffer.name());
        Binding::DrawFramebuffer.set(gl, framebuffer.name());
        attach(
            gl,
            glow::DRAW_FRAMEBUFFER,
            point,
            &storage,
            ImageTarget::Renderbuffer,
            Part::default(),
        );
        if point != glow::COLOR_ATTACHMENT0 {
            // Before GL 4.1 it would be incomplete otherwise.
            // SAFETY: GL reads the one value that is given.
            unsafe {
                gl.draw_buffers(&[glow::NONE]);
                gl.read_buffer(glow::NONE);
            }
        }
        if !is_complete(gl, glow::DRAW_FRAMEBUFFER) {
            return Err(refuse("GL cannot make a framebuffer of its format"));
        }
        Ok(Self { framebuffer, _storage: storage, key: (size, internal) })
    }
}

/// Zeroes an aspect of the bound draw framebuffer, which can be read as `format`.
fn clear(gl: Gl<'_>, aspect: Aspect, format: Format) {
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

/// Keeps the intermediate framebuffers from one frame to the next.
#[derive(Debug, Default)]
pub(crate) struct Packer {
    /// For resolving, and for turning over; one blit cannot do both everywhere.
    stages: [Option<Stage>; 2],
}

/// The buffer that an attachment is packed into, and the form that it gets there.
pub(crate) struct PackTarget<'a> {
    pub buffer: &'a GlObject,
    pub size: [u32; 2],
    pub format: Format,
    pub order: RowOrder,
}

impl Packer {
    /// Packs the lower left `target.size` pixels. GL's state is as it was afterwards.
    ///
    /// GL skips pixels that the source lacks, so where its size is unknown the target is zeroed first.
    pub(crate) fn pack(
        &mut self,
        gl: Gl<'_>,
        attachment: Attachment,
        target: PackTarget<'_>,
    ) -> Result<()> {
        let PackTarget { buffer, size, format, order } = target;
        Error::check_limit(
            "a capture's side",
            size[0].max(size[1]).into(),
            gl.integer(glow::MAX_RENDERBUFFER_SIZE).into(),
        )?;
        let Attachment { framebuffer, aspect } = attachment;
        gl.check_no_display_list()?;
        GlObject::borrow_framebuffer(gl, framebuffer)?;
        let _bound = (
            gl.bind(Binding::ReadFramebuffer, framebuffer),
            gl.bind(Binding::DrawFramebuffer, framebuffer),
        );
        if !is_complete(gl, glow::DRAW_FRAMEBUFFER) {
            return Err(refuse("the framebuffer is incomplete, or there is no window"));
        }
        let source = Source { gl, point: attachment.point(gl)?, aspect };
        let [width, height] = size.map(|side| side as i32);
        if source.object_type() == glow::NONE {
            return Err(refuse("nothing is attached there"));
        }
        let is_large_enough = source.check_size([width, height])?;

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
        let mask = match aspect {
            Aspect::Color(_) => glow::COLOR_BUFFER_BIT,
            Aspect::Depth => glow::DEPTH_BUFFER_BIT,
            Aspect::Stencil => glow::STENCIL_BUFFER_BIT,
        };
        let (layout, channel) = source.transfer(format)?;

        let _state = gl.pack_into(buffer.name())?;
        let steps = [gl.integer(glow::SAMPLE_BUFFERS) > 0, order == RowOrder::TopFirst];
        if steps.contains(&true) {
            let (internal, _plain) = (source.internal_format()?, gl.plain_blits()?);
            for (step, kept) in self.stages.iter_mut().enumerate().filter(|&(step, _)| steps[step])
            {
                let stage = match kept.take().filter(|stage| stage.key == (size, internal)) {
                    Some(stage) => stage,
                    None => Stage::new(gl, size, internal)?,
                };
                Binding::DrawFramebuffer.set(gl, stage.framebuffer.name());
                if !is_large_enough {
                    clear(gl, aspect, format);
                }
                blit(gl, size, mask, step == 1);
                Binding::ReadFramebuffer.set(gl, kept.insert(stage).framebuffer.name());
            }
        } else if !is_large_enough {
            buffer::zero(gl, buffer, size[0] as usize * size[1] as usize * format.pixel_bytes())?;
        }
        // SAFETY: the target is a buffer, whose range GL checks.
        unsafe {
            gl.read_pixels(0, 0, width, height, layout, channel, PixelPackData::BufferOffset(0))
        };
        Ok(())
    }
}
