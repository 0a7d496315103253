//! The GL thread's end of a channel from GL to CUDA.

use std::ops::Deref;
use std::time::{Duration, Instant};

use super::Counts;
use super::gl_end::GlEnd;
use super::state::Storage;
use crate::cuda::rows::RowOrder;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::gl::capture::{Attachment, Packer};
use crate::gl::format::Pixel;
use crate::interop::Route;
use crate::interop::gl_buffer::GlBuffer;

/// The end of a channel that the GL thread writes frames into. Only [`flush`](Self::flush) waits.
///
/// Only the GL thread can see that GL has finished a frame. So a frame reaches the worker during a
/// later call: the next `try_acquire`, a `flush`, or the drop.
#[derive(Debug)]
pub struct GlSender<T, V = ()> {
    /// Kept here until it is published, so that a dropped or forgotten slot is simply used again.
    claimed: Option<(usize, Storage)>,
    packer: Packer,
    end: GlEnd<T, V>,
}

impl<T: Element, V> GlSender<T, V> {
    pub(super) fn new(end: GlEnd<T, V>) -> Self {
        Self { claimed: None, packer: Packer::default(), end }
    }

    /// Borrows a free slot for GL to write, if there is one. After a cancel there is none until the restart.
    pub fn try_acquire(&mut self) -> Result<Option<GlSlot<'_, T, V>>> {
        let interop = self.end.interop.clone();
        let gl = interop.enter()?;
        self.end.pass_fences(gl, Duration::ZERO)?;
        let mut state = self.end.shared().state.lock();
        state.check_open()?;
        if let Some((slot, _)) = self.claimed.take() {
            state.ring.abandon(slot);
        }
        state.release_returned()?;
        self.claimed = if state.is_cancelled { None } else { state.claim() };
        drop(state);
        self.wake_if_unfinished();
        let Some((_, storage)) = &self.claimed else { return Ok(None) };
        let half = self.end.half(storage)?;
        // SAFETY: the slot is free, so the reader's work has passed; a map is on the unmap's stream.
        unsafe { half.to_gl(gl, false) }?;
        Ok(Some(GlSlot { buffer: GlBuffer::new(half.storage()), size: storage.size, sender: self }))
    }

    /// Gives slots from now on this size. Frames in flight keep theirs. On failure the old size
    /// still works. This allocates, so it can wait for the GPU.
    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.end.resize([width, height])
    }

    /// Drops every frame that the worker has not taken, and starts a new job. The worker gets
    /// [`Error::Cancelled`] once.
    pub fn restart(&mut self) {
        self.end.set_job(false);
    }

    /// As [`restart`](Self::restart), but there is no slot until you restart.
    pub fn cancel(&mut self) {
        self.end.set_job(true);
    }

    /// The width and height of new slots.
    pub fn size(&self) -> (u32, u32) {
        self.end.size()
    }

    /// The route in use; [`Interop::why_not`](crate::Interop::why_not) says why it is no faster one.
    pub fn route(&self) -> Route {
        self.end.route()
    }

    /// The frames so far.
    pub fn counts(&self) -> Counts {
        self.end.shared().state.lock().ring.counts()
    }
}

impl<T, V> GlSender<T, V> {
    /// Hands the worker every published frame, waiting for GL to finish them. Returns whether all
    /// went within the time-out; with `Duration::ZERO` this only polls.
    pub fn flush(&mut self, timeout: Duration) -> Result<bool> {
        let (interop, start) = (self.end.interop.clone(), Instant::now());
        let gl = interop.enter()?;
        loop {
            let left = timeout.saturating_sub(start.elapsed());
            self.end.pass_fences(gl, left)?;
            if !self.end.has_fences() || left.is_zero() {
                self.wake_if_unfinished();
                return Ok(!self.end.has_fences());
            }
        }
    }

    fn wake_if_unfinished(&self) {
        if self.end.has_fences() {
            self.end.shared().wake();
        }
    }
}

impl<T, V> Drop for GlSender<T, V> {
    fn drop(&mut self) {
        let context = self.end.interop.context().clone();
        let mut delivered = Ok(());
        while self.end.has_fences() && delivered.is_ok() {
            delivered = context.current().and_then(|gl| self.end.pass_fences(gl, Duration::MAX));
        }
        if delivered.is_err() {
            // The worker must not wait for frames that will never finish.
            self.end.shared().state.lock().ring.discard_unfinished();
        }
        context.keep(delivered);
    }
}

/// A slot for GL to fill: by [`capture`](Self::capture), or as the [`GlBuffer`] that it is.
///
/// It holds an old frame or zeros, so write all of it. Dropped unpublished, it is never delivered.
#[derive(Debug)]
#[must_use = "a slot is delivered only if it is published"]
pub struct GlSlot<'a, T, V = ()> {
    buffer: GlBuffer<T>,
    size: [u32; 2],
    sender: &'a mut GlSender<T, V>,
}

impl<T: Element, V> GlSlot<'_, T, V> {
    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        self.size.into()
    }

    /// Fills the slot from a framebuffer, as a [`Capture`](crate::Capture) does.
    pub fn capture<P: Pixel<Element = T>>(
        &mut self,
        attachment: Attachment,
        order: RowOrder,
    ) -> Result<()> {
        self.buffer.capture::<P>(&mut self.sender.packer, attachment, self.size, order)
    }

    /// Copies `data` into the slot from element `offset` on, through GL.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.buffer.write(offset, data)
    }

    /// Publishes the frame with a value of yours, and returns its sequence number, from 1. This does not wait.
    pub fn publish(self, value: V) -> Result<u64> {
        let sender = self.sender;
        sender.end.interop.context().current()?;
        let (slot, storage) = sender.claimed.take().ok_or(Error::Cancelled)?;
        let (sequence, _skipped) = sender.end.shared().state.lock().publish(slot, value);
        sender.end.fence(slot, storage);
        sender.wake_if_unfinished();
        Ok(sequence)
    }
}

impl<T, V> Deref for GlSlot<'_, T, V> {
    type Target = GlBuffer<T>;

    fn deref(&self) -> &GlBuffer<T> {
        &self.buffer
    }
}
