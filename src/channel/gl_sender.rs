//! The GL thread's end of a channel from GL to CUDA.

use std::marker::PhantomData;
use std::ops::Deref;
use std::time::Duration;

use super::delivery::{Extent, InProcess, Job};
use super::gl_end::GlEnd;
use super::image::Image;
use crate::capture::slot::SlotPacker;
use crate::frames::{Burst, Counts, Loan};
use crate::gl::Attachment;
use crate::layout::Pixel;
use crate::layout::frame::{FrameLayout, Planes};
use crate::storage::{GlBuffer, GlImage, Route};
use crate::{Element, Error, Result, RowOrder};

/// The end of a channel that the GL thread writes frames into. Only [`flush`](Self::flush) waits.
///
/// Only the GL thread can see that GL has finished a frame. So a frame reaches the worker during a
/// later call: the next `try_acquire`, a `flush`, or the drop.
#[derive(Debug)]
pub struct GlSender<T, V = ()> {
    /// Kept here until it is published, so that a dropped or forgotten slot is simply used again.
    loan: Option<Loan<InProcess>>,
    packer: SlotPacker,
    end: GlEnd<V>,
    element: PhantomData<T>,
}

impl<T, V> GlSender<T, V> {
    pub(super) fn new(end: GlEnd<V>) -> Self {
        Self { loan: None, packer: SlotPacker::default(), end, element: PhantomData }
    }

    /// Borrows a free slot for GL to write, if there is one. After a cancel there is none until the restart.
    pub fn try_acquire(&mut self) -> Result<Option<GlSlot<'_, T, V>>> {
        self.loan = None;
        let lent = self.end.serve(|end, gl| {
            end.slots.flush(gl, Duration::ZERO)?;
            let (pool, mut state) = (&end.shared.pool, end.shared.pool.lock());
            let loan = match state.delivery.job {
                Job::Running => Loan::acquire_or_overwrite(pool, &mut state)?,
                Job::Cancelled => state.check_open().map(|()| None)?,
            };
            drop(state);
            loan.map(|loan| Ok((GlBuffer::new(end.slots.begin(gl, &loan)?), loan))).transpose()
        })?;
        let Some((buffer, loan)) = lent else { return Ok(None) };
        self.packer.begin(&buffer.storage)?;
        let extent = self.loan.insert(loan).info.clone();
        Ok(Some(GlSlot { buffer, extent, sender: self }))
    }

    /// Gives slots from now on this size. Frames in flight keep theirs. On failure the old size
    /// still works. This allocates, so it can wait for the GPU.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.end.resize(Extent::of_size(width, height))
    }

    /// Drops every frame that the worker has not taken, and starts a new job. The worker gets
    /// [`Error::Cancelled`] once.
    pub fn restart(&mut self) {
        self.end.start_job(Job::Running);
    }

    /// As [`restart`](Self::restart), but there is no slot until you restart.
    pub fn cancel(&mut self) {
        self.end.start_job(Job::Cancelled);
    }

    /// The width and height of new slots.
    pub fn size(&self) -> (u32, u32) {
        self.end.extent.size.into()
    }

    /// The route in use; [`Interop::why_not`](crate::Interop::why_not) says why it is no faster one.
    pub fn route(&self) -> Route {
        self.end.route
    }

    /// The frames so far.
    pub fn counts(&self) -> Counts {
        self.end.counts()
    }
}

impl<T, V> GlSender<T, V> {
    /// Hands the worker every published frame, waiting for GL to finish them. Returns whether all
    /// went within the time-out; with `Duration::ZERO` this only polls.
    pub fn flush(&mut self, timeout: Duration) -> Result<bool> {
        self.end.serve(|end, gl| end.slots.flush(gl, timeout))
    }
}

impl<V> GlSender<Planes, V> {
    /// Gives slots from now on these planes, as [`resize`](Self::resize) gives other channels a size.
    pub fn set_layout(&mut self, layout: &FrameLayout) -> Result<()> {
        self.end.resize(Extent::of_planes(layout))
    }
}

/// A slot for GL to fill: by [`capture`](Self::capture), or as the [`GlBuffer`] that it is. In a
/// channel of images, draw into its [`image`](Self::image).
///
/// It holds an old frame or zeros, so write all of it. Dropped unpublished, it is never delivered.
#[derive(Debug)]
#[must_use = "a slot is delivered only if it is published"]
pub struct GlSlot<'a, T, V = ()> {
    buffer: GlBuffer<T>,
    extent: Extent,
    sender: &'a mut GlSender<T, V>,
}

impl<T, V> GlSlot<'_, T, V> {
    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        self.extent.size.into()
    }

    /// Publishes the frame with a value of yours, and returns its sequence number, from 1. This does not wait.
    pub fn publish(self, value: V) -> Result<u64> {
        let GlSender { loan, end, .. } = self.sender;
        end.slots.interop.context().current()?;
        let mut loan = loan.take().ok_or(Error::Internal("a slot was published twice"))?;
        end.shared.swap_value(loan.slot, Some(value));
        let sequence = loan.publish()?;
        end.slots.end(loan, Burst::Over);
        end.wake_if_unfinished();
        Ok(sequence)
    }
}

impl<T: Element, V> GlSlot<'_, T, V> {
    /// Fills the slot from a framebuffer, as a [`Capture`](crate::Capture) does.
    pub fn capture<P: Pixel<Element = T>>(
        &mut self,
        attachment: Attachment,
        order: RowOrder,
    ) -> Result<()> {
        let GlSender { packer, end, .. } = self.sender;
        packer.capture::<P>(
            &end.slots.interop,
            (&self.buffer.storage, self.extent.size),
            attachment,
            order,
        )
    }

    /// Copies `data` into the slot from element `offset` on, through GL.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.sender.packer.expose(&self.buffer.storage)?;
        self.buffer.write(offset, data)
    }
}

impl<P: Pixel, V> GlSlot<'_, Image<P>, V> {
    /// The slot's texture, to attach to a framebuffer and draw into.
    pub fn image(&self) -> Result<GlImage<'_, P>> {
        GlImage::new(&self.buffer.storage)
    }

    /// Fills one layer of level 0 from a framebuffer, as a [`Capture`](crate::Capture) does.
    pub fn capture_layer(&mut self, attachment: Attachment, layer: u32) -> Result<()> {
        let (gl, image) = (self.buffer.enter()?, self.buffer.storage.image()?);
        self.sender.packer.packer.fill(gl, attachment, image, layer)
    }
}

impl<V> GlSlot<'_, Planes, V> {
    /// Its planes, each a range of its buffer.
    pub fn layout(&self) -> &FrameLayout {
        self.extent.layout()
    }

    /// Fills a plane of H×W or H×W×C from a framebuffer, in the plane's row order.
    pub fn capture_plane<P: Pixel>(&mut self, name: &str, attachment: Attachment) -> Result<()> {
        let (plane, GlSender { packer, end, .. }) =
            (self.extent.layout().plane(name)?, &mut *self.sender);
        packer.capture_plane::<P>(&end.slots.interop, (&self.buffer.storage, plane), attachment)
    }

    /// [`capture_plane`](Self::capture_plane) with no pixel type: the plane and GL know the formats.
    pub fn capture_into(&mut self, name: &str, attachment: Attachment) -> Result<()> {
        let plane = self.extent.layout().plane(name)?;
        let GlSender { packer, end, .. } = &mut *self.sender;
        packer.capture_into(&end.slots.interop, (&self.buffer.storage, plane), attachment)
    }

    /// Fills a whole plane from the host, through GL.
    pub fn write_plane<U: Element>(&mut self, name: &str, data: &[U]) -> Result<()> {
        SlotPacker::write_plane(&self.buffer.storage, self.layout().plane(name)?, data)
    }
}

impl<T, V> Deref for GlSlot<'_, T, V> {
    type Target = GlBuffer<T>;

    fn deref(&self) -> &GlBuffer<T> {
        self.buffer.object().context().keep(self.sender.packer.expose(&self.buffer.storage));
        &self.buffer
    }
}
