//! Render targets as tight device arrays.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::{Interop, MappedGuard, ReadOnly, RegisterFlags, RegisteredBuffer};
use crate::element::element_count;
use crate::gl::{Attachment, PackTarget, Packer, Pixel};
use crate::{Result, RowOrder};

impl Interop {
    /// Makes room for capturing `width` × `height` pixels as `P`.
    pub fn create_capture<P: Pixel>(&self, width: u32, height: u32) -> Result<Capture<P>> {
        let buffer = self.create_buffer(
            element_count::<P::Element>(&[width, height])?,
            RegisterFlags::READ_ONLY,
        )?;
        Ok(Capture { buffer, size: [width, height], packer: Packer::default() })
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
    pub(crate) buffer: RegisteredBuffer<P::Element>,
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
        self.pack(attachment, order)?.buffer.map_read(stream)
    }

    /// Captures without mapping. Give the result to [`Interop::map_all`], so that colour, depth and
    /// ids cost one hand-over.
    pub fn pack(&mut self, attachment: Attachment, order: RowOrder) -> Result<&mut Self> {
        let target =
            PackTarget { buffer: self.buffer.object(), size: self.size, format: P::FORMAT, order };
        self.packer.pack(self.buffer.registered.enter()?, attachment, target)?;
        Ok(self)
    }

    /// Changes the size. On failure the old size still works.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.buffer.resize(element_count::<P::Element>(&[width, height])?)?;
        self.size = [width, height];
        Ok(())
    }
}
