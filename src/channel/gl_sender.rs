//! The GL thread's end of a channel from GL to CUDA.

use std::marker::PhantomData;
use std::ops::Deref;
use std::time::Duration;

use super::delivery::InProcess;
use super::gl_end::GlEnd;
use super::image::Image;
use crate::frames::monitor::{SPIN, deadline};
use crate::frames::{Counts, Description, GlWriter, Step};
use crate::gl::Attachment;
use crate::layout::{FrameLayout, Pixel, Planes};
use crate::storage::{GlBuffer, GlImage, Route};
use crate::{Element, Error, Result, RowOrder};

/// The end of a channel that the GL thread writes frames into.
///
/// A published frame reaches the worker once GL has finished it, with no further call.
#[derive(Debug)]
pub struct GlSender<T, V = ()> {
    writer: GlWriter<InProcess>,
    end: GlEnd<V>,
    element: PhantomData<T>,
}

impl<T, V> GlSender<T, V> {
    pub(super) fn new(end: GlEnd<V>) -> Result<Self> {
        let writer = GlWriter::new(&end.slots.interop, end.fastest == Route::Shared)?;
        Ok(Self { writer, end, element: PhantomData })
    }

    /// Borrows a free slot for GL to write, or gives [`Error::TimedOut`]. `Duration::MAX` waits for ever.
    ///
    /// Under `Every` this waits for the worker, and under `Newest` only for your own earlier frames.
    /// After a cancel it gives [`Error::Cancelled`] until the restart.
    pub fn acquire(&mut self, timeout: Duration) -> Result<GlSlot<'_, T, V>> {
        if self.end.shared.pool.lock().delivery.is_cancelled {
            return Err(Error::Cancelled);
        }
        self.lend(timeout)?.ok_or(Error::TimedOut)
    }

    /// [`acquire`](Self::acquire) without waiting. After a cancel there is no slot until the restart.
    pub fn try_acquire(&mut self) -> Result<Option<GlSlot<'_, T, V>>> {
        self.lend(Duration::ZERO)
    }

    fn lend(&mut self, timeout: Duration) -> Result<Option<GlSlot<'_, T, V>>> {
        self.writer.abandon();
        let lent = self.end.serve(|end, gl| {
            let shared = &end.shared;
            shared.rendered.poll();
            let attempt = || match shared.acquire(|_| Ok(())).transpose() {
                Some(loan) => Step::Done(loan),
                None if shared.pool.lock().awaits_gpu() => Step::Poll,
                None => Step::Sleep,
            };
            let Some(loan) = shared.pool.wait(deadline(timeout), SPIN, attempt).transpose()? else {
                shared.pool.lock().delivery.writer_waits = true;
                return Ok(None);
            };
            let storage = end.slots.begin(gl, &loan)?;
            let description = loan.description.clone();
            let slot = loan.slot;
            self.writer.begin(loan, storage);
            Ok(Some((GlBuffer::new(storage), description, slot)))
        })?;
        Ok(lent.map(|(buffer, description, slot)| GlSlot {
            buffer,
            description,
            slot,
            sender: self,
        }))
    }

    /// Gives slots from now on this size. Frames in flight keep theirs. On failure the old size
    /// still works. This allocates, so it can wait for the GPU.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.end.resize(width, height)
    }

    /// Drops every frame that the worker has not taken, and starts a new job. The worker gets
    /// [`Error::Cancelled`] once.
    pub fn restart(&mut self) {
        self.end.restart();
    }

    /// As [`restart`](Self::restart), but there is no slot until you restart.
    pub fn cancel(&mut self) {
        self.end.cancel();
    }

    /// The width and height of new slots.
    pub fn size(&self) -> (u32, u32) {
        self.end.description().size.into()
    }

    /// The route in use; [`Interop::why_not`](crate::Interop::why_not) says why it is no faster one.
    pub fn route(&self) -> Route {
        self.end.route
    }

    /// The frames so far.
    pub fn counts(&self) -> Counts {
        self.end.counts()
    }

    /// Waits for GL to finish every published frame, which hands them to the worker a little sooner
    /// than they would go by themselves. Returns whether all went within the time-out.
    pub fn flush(&mut self, timeout: Duration) -> Result<bool> {
        self.end.serve(|end, _| {
            let shared = &end.shared;
            let attempt = || match shared.poll() {
                Ok(()) if shared.pool.lock().slots.has_pending() => Step::Poll,
                result => Step::Done(result),
            };
            let flushed = shared.pool.wait(deadline(timeout), shared.rendered.spin(), attempt);
            Ok(flushed.transpose()?.is_some())
        })
    }
}

impl<V> GlSender<Planes, V> {
    /// The planes of new slots.
    pub fn layout(&self) -> FrameLayout {
        self.end.description().layout
    }

    /// Gives slots from now on these planes, as [`resize`](Self::resize) gives other channels a size.
    pub fn set_layout(&mut self, layout: &FrameLayout) -> Result<()> {
        self.end.set_layout(layout)
    }
}

/// A slot for GL to fill: by [`capture`](Self::capture), or as the [`GlBuffer`] that it is. In a
/// channel of images, draw into its [`image`](Self::image).
///
/// As a buffer or an image it holds an old frame or zeros, so write all of it. Otherwise a plane or
/// a layer that you never write is published as zeros. Dropped unpublished, it is never delivered.
#[derive(Debug)]
#[must_use = "a slot is delivered only if it is published"]
pub struct GlSlot<'a, T, V = ()> {
    buffer: GlBuffer<T>,
    description: Description,
    slot: usize,
    sender: &'a mut GlSender<T, V>,
}

impl<T, V> GlSlot<'_, T, V> {
    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        self.description.size.into()
    }

    /// Publishes the frame with a value of yours, and returns its sequence number, from 1.
    ///
    /// This waits for GL to finish the frame on the host-copy route; and on the Shared route in GLES,
    /// or with a driver before CUDA 12.2. Otherwise it does not wait.
    pub fn publish(self, value: V) -> Result<u64> {
        let GlSender { writer, end, .. } = self.sender;
        end.shared.swap_value(self.slot, Some(value));
        let sequence = writer.publish(&end.shared.rendered)?;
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
        self.sender.writer.capture(attachment, P::FORMAT, order)
    }

    /// Copies `data` into the slot from element `offset` on, through GL.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.sender.writer.write(offset, data)
    }
}

impl<P: Pixel, V> GlSlot<'_, Image<P>, V> {
    /// The slot's texture, to attach to a framebuffer and draw into.
    pub fn image(&self) -> Result<GlImage<'_, P>> {
        self.sender.writer.lend_to_gl();
        GlImage::new(&self.buffer.storage)
    }

    /// Fills one layer of level 0 from a framebuffer, as a [`Capture`](crate::Capture) does.
    pub fn capture_layer(&mut self, attachment: Attachment, layer: u32) -> Result<()> {
        self.sender.writer.capture_layer(attachment, layer)
    }
}

impl<V> GlSlot<'_, Planes, V> {
    /// Its planes, each a range of its buffer.
    pub fn layout(&self) -> &FrameLayout {
        &self.description.layout
    }

    /// Fills a plane of H×W or H×W×C from a framebuffer, in the plane's row order.
    pub fn capture_plane<P: Pixel>(&mut self, name: &str, attachment: Attachment) -> Result<()> {
        self.sender.writer.capture_plane::<P>(name, attachment)
    }

    /// [`capture_plane`](Self::capture_plane) with no pixel type: the plane and GL know the formats.
    /// A plane that cannot hold the attachment's values is refused.
    pub fn capture_into(&mut self, name: &str, attachment: Attachment) -> Result<()> {
        self.sender.writer.capture_into(name, attachment)
    }

    /// Fills a whole plane from the host, through GL.
    pub fn write_plane<U: Element>(&mut self, name: &str, data: &[U]) -> Result<()> {
        self.sender.writer.write_plane(name, data)
    }
}

impl<T, V> Deref for GlSlot<'_, T, V> {
    type Target = GlBuffer<T>;

    fn deref(&self) -> &GlBuffer<T> {
        self.sender.writer.lend_to_gl();
        &self.buffer
    }
}
