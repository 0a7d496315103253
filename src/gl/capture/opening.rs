//! The checks and the binding that make a `Reading` of an attachment.
#![allow(unsafe_code)]

use glow::HasContext;

use super::attachment::{Aspect, Attachment, refuse};
use super::packer::Packer;
use super::reading::Reading;
use super::sizes::Sizes;
use super::source::Source;
use crate::gl::image::transfer::is_complete;
use crate::gl::{Binding, Gl, GlObject, Image, Undo};
use crate::layout::PixelFormat;
use crate::{Error, Result};

impl Attachment {
    /// Checks it and binds it for `action`, and then leaves GL's state as it was. GL is asked for
    /// whichever of the size and the format is left out.
    pub(crate) fn read<R>(
        self,
        gl: Gl<'_>,
        size: Option<[u32; 2]>,
        format: Option<PixelFormat>,
        action: impl FnOnce(Reading<'_>) -> Result<R>,
    ) -> Result<R> {
        let Attachment { framebuffer, aspect } = self;
        gl.check_no_display_list()?;
        GlObject::borrow_framebuffer(gl, framebuffer)?;
        let _bound = [Binding::ReadFramebuffer, Binding::DrawFramebuffer]
            .map(|binding| gl.bind(binding, framebuffer));
        if !is_complete(gl, glow::DRAW_FRAMEBUFFER) {
            return Err(refuse("the framebuffer is incomplete, or there is no window"));
        }
        let source = Source::new(gl, self)?;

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
        let depth = source.attached.filter(|_| aspect == Aspect::Depth);
        let _sampling_depth = depth.and_then(|depth| depth.sampling_depth(gl));
        let format = format.map_or_else(|| source.own_format(), Ok)?;
        let transfer = source.transfer(format)?;
        let is_multisampled = gl.integer(glow::SAMPLE_BUFFERS) > 0;
        let encodes_srgb = is_multisampled && gl.encodes_srgb();
        let of_no_size = Reading {
            source,
            framebuffer,
            size: [1, 1],
            format,
            transfer,
            is_multisampled,
            encodes_srgb,
            backdrop: None,
        };
        let sizes = Sizes::of(of_no_size)?;
        let size = size.or(sizes.whole());
        let size =
            size.ok_or_else(|| refuse("GL cannot tell its size; give a width and a height"))?;
        let most = gl.integer(glow::MAX_RENDERBUFFER_SIZE);
        Error::check_limit("a capture's side", size[0].max(size[1]).into(), most.into())?;
        sizes.check_room(size)?;
        action(Reading { size, backdrop: (!sizes.are_all_known).then_some(0), ..of_no_size })
    }

    /// Captures it into one layer of a texture's level 0.
    pub(crate) fn fill(
        self,
        gl: Gl<'_>,
        packer: &mut Packer,
        image: &Image,
        layer: u32,
    ) -> Result<()> {
        let size = [image.shape.width, image.shape.height];
        let part = image.shape.part(0, layer)?;
        if image.shape.depth > 1 || image.format.is_padded() {
            return Err(Error::invalid("self", "a capture fills no 3D or RGB texture"));
        }
        self.read(gl, Some(size), Some(image.format), |reading| packer.fill(reading, image, part))
    }
}
