//! A slot that GL writes, on any transport.
#![allow(unsafe_code)]

use super::{Delivery, Description, Loan, Rendered, WrittenPlanes};
use crate::gl::{Attachment, Fence, Gl, Packer, Part, buffer};
use crate::interop::Interop;
use crate::layout::element::zeroed;
use crate::layout::frame::Plane;
use crate::layout::{Pixel, PixelFormat};
use crate::storage::{Contents, Mailbox, Route, StorageHandle};
use crate::{Element, Error, Result, RowOrder};

/// The frame that is being written.
#[derive(Debug)]
pub(crate) struct Draft<D: Delivery> {
    pub loan: Loan<D>,
    /// What GL writes: the slot's own memory, or a stage for it.
    pub storage: StorageHandle,
    written: WrittenPlanes,
}

#[derive(Debug)]
pub(crate) struct GlWriter<D: Delivery> {
    /// Kept here until it is published, so that a dropped or forgotten slot is simply used again.
    draft: Option<Draft<D>>,
    /// Of a draft that is an image.
    captured_layers: Vec<u32>,
    packer: Packer,
    /// With none, a frame in a slot's own memory is waited for when it is published.
    mailbox: Option<Mailbox>,
    interop: Interop,
}

const NO_DRAFT: Error = Error::Internal("a slot has no loan");

impl<D: Delivery> GlWriter<D> {
    /// `is_polled` says that slots are on the Shared route, and that another thread will look for
    /// finished frames.
    pub(crate) fn new(interop: &Interop, is_polled: bool) -> Result<Self> {
        let gl = interop.enter()?;
        let mailbox = is_polled.then(|| Mailbox::new(gl, interop.cuda())).flatten();
        if mailbox.is_some() {
            // So that it is ready for the first frame.
            Fence::finish(gl)?;
        }
        Ok(Self {
            draft: None,
            captured_layers: Vec::new(),
            packer: Packer::default(),
            mailbox,
            interop: interop.clone(),
        })
    }

    /// Gives back a slot that was not published.
    pub(crate) fn abandon(&mut self) {
        self.draft = None;
    }

    /// Starts a frame in storage that GL has just been handed.
    pub(crate) fn begin(&mut self, loan: Loan<D>, storage: &StorageHandle) {
        self.captured_layers.clear();
        let written = WrittenPlanes::default();
        self.draft = Some(Draft { loan, storage: storage.clone(), written });
    }

    fn draft(&self) -> Result<&Draft<D>> {
        self.draft.as_ref().ok_or(NO_DRAFT)
    }

    pub(crate) fn description(&mut self) -> Result<&mut Description> {
        self.draft.as_mut().map(|draft| &mut draft.loan.description).ok_or(NO_DRAFT)
    }

    /// Fills a frame that has only a size, and states its format and row order.
    pub(crate) fn capture(
        &mut self,
        attachment: Attachment,
        format: PixelFormat,
        order: RowOrder,
    ) -> Result<()> {
        let description = self.description()?;
        if description.has_planes {
            return Err(Error::invalid("self", "the slot has planes; use `capture_plane`"));
        }
        let size = description.size;
        self.capture_at(attachment, 0, size, format, order)?;
        let description = self.description()?;
        description.gl_format = Some(format.gl_format());
        description.row_order = Some(order);
        Ok(())
    }

    /// Fills a plane with pixels of `P`, in the plane's row order.
    pub(crate) fn capture_plane<P: Pixel>(
        &mut self,
        name: &str,
        attachment: Attachment,
    ) -> Result<()> {
        let plane = self.draft()?.loan.description.plane_to_write(name)?;
        let size = plane.size_in(P::FORMAT)?;
        self.capture_at(attachment, plane.range().start, size, P::FORMAT, row_order(plane)?)
    }

    /// The same, in the format that gives the plane the attachment's values.
    pub(crate) fn capture_into(&mut self, name: &str, attachment: Attachment) -> Result<()> {
        let plane = self.draft()?.loan.description.plane_to_write(name)?;
        let order = row_order(plane)?;
        let size = plane.size_in(plane.own_format()?)?;
        let gl = self.interop.enter()?;
        let source = attachment.read(gl, Some(size), None, |reading| Ok(reading.picture(order)))?;
        let format = plane.format_holding(source.format)?;
        self.capture_at(attachment, plane.range().start, size, format, order)
    }

    fn capture_at(
        &mut self,
        attachment: Attachment,
        offset: usize,
        size: [u32; 2],
        format: PixelFormat,
        order: RowOrder,
    ) -> Result<()> {
        let Draft { loan, storage, written } = self.draft.as_ref().ok_or(NO_DRAFT)?;
        attachment.read(self.interop.enter()?, Some(size), Some(format), |reading| {
            self.packer.pack(reading, (&storage.object, offset), order)
        })?;
        written.add(&loan.description.layout, offset..offset + 1);
        Ok(())
    }

    /// Fills one layer of a slot that is an image.
    pub(crate) fn capture_layer(&mut self, attachment: Attachment, layer: u32) -> Result<()> {
        let Draft { storage, .. } = self.draft.as_ref().ok_or(NO_DRAFT)?;
        attachment.fill(self.interop.enter()?, &mut self.packer, storage.image()?, layer)?;
        self.captured_layers.push(layer);
        Ok(())
    }

    /// Copies `data` from the host to element `offset` of the whole buffer.
    pub(crate) fn write<T: Element>(&self, offset: usize, data: &[T]) -> Result<()> {
        let Draft { loan, storage, written } = self.draft()?;
        let len = storage.bytes / size_of::<T>();
        buffer::write_elements(self.interop.enter()?, &storage.object, len, offset, data)?;
        let start = offset * size_of::<T>();
        written.add(&loan.description.layout, start..start + size_of_val(data));
        Ok(())
    }

    /// Fills a whole plane from the host.
    pub(crate) fn write_plane<T: Element>(&self, name: &str, data: &[T]) -> Result<()> {
        let Draft { loan, storage, written } = self.draft()?;
        let plane = loan.description.plane_to_write(name)?;
        let len = plane.len_as::<T>()?;
        if data.len() != len {
            let problem = format!("it has {} elements, but `{name}` has {len}", data.len());
            return Err(Error::invalid("data", problem));
        }
        let offset = plane.range().start;
        let bytes = bytemuck::cast_slice::<T, u8>(data);
        let gl = self.interop.enter()?;
        buffer::write_elements(gl, &storage.object, storage.bytes, offset, bytes)?;
        written.add(&loan.description.layout, plane.range());
        Ok(())
    }

    /// Before the application gets at the whole slot through GL.
    pub(crate) fn lend_to_gl(&self) {
        if let Some(Draft { loan, written, .. }) = &self.draft {
            written.add(&loan.description.layout, 0..usize::MAX);
        }
    }

    /// Ends GL's writing. Off the Shared route, the storage is then CUDA's.
    pub(crate) fn end(&mut self) -> Result<Draft<D>> {
        let gl = self.interop.context().current()?;
        let draft = self.draft.take().ok_or(NO_DRAFT)?;
        self.zero_unwritten(gl, &draft)?;
        let storage = &draft.storage;
        if storage.route() != Route::Shared {
            // SAFETY: the slot is on loan to us, so CUDA has no work on it. A map or a read on the
            // host follows GL's commands by itself.
            unsafe { storage.to_cuda(gl, Contents::Keep) }?;
        }
        Ok(draft)
    }

    /// No reader may get an earlier frame's plane or layer.
    fn zero_unwritten(&self, gl: Gl<'_>, draft: &Draft<D>) -> Result<()> {
        let Draft { loan, storage, written } = draft;
        let Ok(image) = storage.image() else {
            for bytes in written.others(&loan.description.layout) {
                buffer::zero(gl, &storage.object, bytes.start, bytes.len())?;
            }
            return Ok(());
        };
        if self.captured_layers.is_empty() || !written.is_empty() {
            return written.check_any();
        }
        for layer in (0..image.shape.layers).filter(|layer| !self.captured_layers.contains(layer)) {
            image.write(gl, Part { level: 0, layer }, &zeroed::<u8>(image.part_bytes(0)?)?)?;
        }
        Ok(())
    }

    /// Publishes a frame that GL wrote in the slot's own memory, and returns its sequence number.
    ///
    /// The frame needs no further call on this thread.
    pub(crate) fn publish(&mut self, rendered: &Rendered<D>) -> Result<u64> {
        let Draft { mut loan, storage, .. } = self.end()?;
        if storage.route() != Route::Shared {
            let sequence = loan.publish()?;
            if storage.route() == Route::Mapped {
                // The map waits for GL on the GPU. If the frame counted as finished before that, a
                // fast writer could queue maps without end, and the reader would wait behind them all.
                loan.finish_after_cuda();
            } else {
                loan.finish();
            }
            return Ok(sequence);
        }
        let gl = self.interop.context().current()?;
        if let Some(mailbox) = self.mailbox.as_ref().filter(|mailbox| mailbox.is_ready(gl)) {
            return rendered.publish(loan, Some(mailbox.fence(gl)?));
        }
        Fence::finish(gl)?;
        let sequence = rendered.publish(loan, None)?;
        rendered.poll();
        Ok(sequence)
    }
}

fn row_order(plane: &Plane) -> Result<RowOrder> {
    plane.layout().row_order().ok_or_else(|| {
        let name = plane.name();
        let problem = format!("`{name}` has no row order to capture in; use `with_row_order`");
        Error::invalid("layout", problem)
    })
}
