//! A framebuffer's attachment as a tight device array.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::staged::StagedLink;
use crate::cuda::{Span, View};
use crate::gl::{Attachment, PackTarget, Packer};
use crate::interop::batch::Mappable;
use crate::interop::batch::sealed::{Member, Token};
use crate::interop::{
    Interop, MappedGuard, ReadOnly, RegisterFlags, Registered, RegisteredBuffer, Request, Visit,
};
use crate::layout::Pixel;
use crate::layout::element::element_count;
use crate::storage::Route;
use crate::{Result, RowOrder};

impl Interop {
    /// Makes room for capturing `width` × `height` pixels as `P`.
    pub fn create_capture<P: Pixel>(&self, width: u32, height: u32) -> Result<Capture<P>> {
        let buffer = self.create_buffer(
            element_count::<P::Element>(&[width, height])?,
            RegisterFlags::READ_ONLY,
        )?;
        Ok(Capture {
            buffer,
            staged: None,
            is_staged: false,
            size: [width, height],
            packer: Packer::default(),
        })
    }
}

/// Turns a framebuffer's attachment into a tight device array, each frame, without allocating.
///
/// It also serves what CUDA cannot register: depth, stencil, multisampled and packed formats, and
/// the window. The lower left corner is captured. GL's state is as it was afterwards.
///
/// A source that is smaller than the capture is an error, or where GL cannot tell its size, gives
/// zeros for the rest. A window's hidden pixels are undefined.
///
/// ```no_run
/// # use cuda_gl_interop::{Attachment, Interop, Result, RowOrder, format::R32F, glow};
/// # fn sense(interop: &Interop, scene: glow::Framebuffer) -> Result<()> {
/// # let stream = interop.cuda().new_stream()?;
/// let mut capture = interop.create_capture::<R32F>(640, 480)?;
/// let depth = capture.map(Attachment::depth(scene), RowOrder::TopFirst, &stream)?;
/// let on_host: Vec<f32> = stream.clone_dtoh(&depth)?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Capture<P: Pixel> {
    buffer: RegisteredBuffer<P::Element>,
    staged: Option<Registered<StagedLink>>,
    /// Whether the last capture is in `staged`, and not in `buffer`.
    is_staged: bool,
    size: [u32; 2],
    packer: Packer,
}

impl<P: Pixel> Capture<P> {
    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        self.size.into()
    }

    /// Captures what GL has drawn so far, and maps it for CUDA.
    pub fn map(
        &mut self,
        attachment: Attachment,
        order: RowOrder,
        stream: &Arc<CudaStream>,
    ) -> Result<MappedGuard<'_, P::Element, ReadOnly>> {
        self.pack(attachment, order)?.map_packed(stream)
    }

    pub(crate) fn map_packed(
        &mut self,
        stream: &Arc<CudaStream>,
    ) -> Result<MappedGuard<'_, P::Element, ReadOnly>> {
        let Some(staged) = self.staged.as_mut().filter(|_| self.is_staged) else {
            return self.buffer.map_read(stream);
        };
        staged.map(Request::Read, stream).map(|link| MappedGuard::new(link.span(), link))
    }

    /// Captures without mapping. Give the result to [`Interop::map_all`], so that colour, depth and
    /// ids cost one hand-over.
    pub fn pack(&mut self, attachment: Attachment, order: RowOrder) -> Result<&mut Self> {
        let (size, format, interop) = (self.size, P::FORMAT, &self.buffer.registered.interop);
        let gl = self.buffer.registered.enter()?;
        self.staged.iter().try_for_each(|staged| staged.enter().map(drop))?;
        let (kept, is_staged) = (&mut self.staged, &mut self.is_staged);
        let target = |blitted| {
            let kept = kept;
            if kept.as_ref().is_none_or(|staged| staged.link().link.image.format != blitted) {
                match StagedLink::register(interop, gl, size, blitted) {
                    Ok(new) => (*kept, *is_staged) = (Some(new), false),
                    // The buffer serves whatever this lacks, memory included.
                    Err(error) => log::debug!("capturing with no image: {error}"),
                }
            }
            let image = kept.as_ref().map(|staged| &staged.link().link.image);
            Ok(image.filter(|image| image.format == blitted).map(|image| (image, 0)))
        };
        let blitted = match interop.route() {
            Route::Mapped => self.packer.blit(gl, attachment, (size, format, order), target)?,
            _ => None,
        };
        match self.staged.as_mut().zip(blitted) {
            Some((staged, blitted)) => staged.link_mut().turns_over = blitted != order,
            None => {
                let target =
                    PackTarget { buffer: self.buffer.object(), offset: 0, size, format, order };
                self.packer.pack(gl, attachment, target)?;
            }
        }
        self.is_staged = blitted.is_some();
        Ok(self)
    }

    /// Only while mapped.
    fn span(&self) -> Span<'_> {
        match self.staged.as_ref().filter(|_| self.is_staged) {
            Some(staged) => staged.link().span(),
            None => self.buffer.registered.link().span::<P::Element>(),
        }
    }

    /// Changes the size. On failure the old size still works.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.buffer.resize(element_count::<P::Element>(&[width, height])?)?;
        if self.size != [width, height] {
            (self.size, self.staged, self.is_staged) = ([width, height], None, false);
        }
        Ok(())
    }
}

impl<P: Pixel> Mappable for &mut Capture<P> {
    type Views<'a>
        = View<'a, P::Element>
    where
        Self: 'a;
}

impl<P: Pixel> Member for &mut Capture<P> {
    fn visit(&mut self, _: Token, visit: Visit<'_>) -> Result<()> {
        match self.staged.as_mut().filter(|_| self.is_staged) {
            Some(staged) => visit(staged.link_mut(), Request::Read),
            None => visit(self.buffer.registered.link_mut(), Request::Read),
        }
    }

    fn views(&mut self, _: Token) -> <Self as Mappable>::Views<'_> {
        View::new(self.span())
    }
}
