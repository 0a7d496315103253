//! The worker's end of a channel from CUDA to GL.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaStream;

use super::Counts;
use super::cuda_end::CudaEnd;
use super::state::{State, Storage};
use crate::cuda::context::log_failure;
use crate::cuda::view::{Span, readable_memory, writable_memory};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::ring::monitor::Step;

/// The end of a channel that a CUDA worker writes frames into. It is `Send`, and needs no GL context.
///
/// Its calls give [`Error::Cancelled`] once after each cancel or restart, and
/// [`Error::Disconnected`] once the GL end is gone.
pub struct CudaSender<T, V = ()> {
    end: CudaEnd<V>,
    /// Kept here, so that forgetting a slot loses nothing.
    claimed: Cell<Option<(usize, Storage)>>,
    element: PhantomData<T>,
}

impl<T: Element, V> CudaSender<T, V> {
    pub(super) fn new(end: CudaEnd<V>) -> Self {
        Self { end, claimed: Cell::new(None), element: PhantomData }
    }

    /// Borrows a free slot for work on `stream`, or gives [`Error::TimedOut`]. `Duration::MAX` waits for ever.
    ///
    /// Under `Newest` this waits only for your own earlier frames. After a cancel it waits for the restart.
    pub fn acquire(
        &mut self,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<CudaSlot<'_, T, V>> {
        self.lend(stream, timeout)?.ok_or(Error::TimedOut)
    }

    /// [`acquire`](Self::acquire) without waiting.
    pub fn try_acquire(&mut self, stream: &Arc<CudaStream>) -> Result<Option<CudaSlot<'_, T, V>>> {
        self.lend(stream, Duration::ZERO)
    }

    /// Whether work on the present job is wasted: it was cancelled, or the GL end is gone.
    pub fn is_cancelled(&self) -> bool {
        self.end.is_cancelled()
    }

    /// The frames so far.
    pub fn counts(&self) -> Counts {
        self.end.shared.state.lock().ring.counts()
    }

    fn lend(
        &mut self,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<Option<CudaSlot<'_, T, V>>> {
        self.abandon()?;
        self.end.order.begin(stream)?;
        let mut claimed = self.end.wait(Duration::ZERO, claim)?;
        if claimed.is_none() {
            // Only the GL thread can see that GL has finished with a slot.
            if !std::mem::replace(&mut self.end.shared.state.lock().worker_waits, true) {
                self.end.shared.wake();
            }
            claimed = self.end.wait(timeout, claim)?;
        }
        let Some((slot, storage)) = claimed else { return Ok(None) };
        let ready = storage.memory.begin(self.end.order.stream(), false);
        let (span, size) = (self.end.span(&storage), storage.size);
        self.claimed.set(Some((slot, storage)));
        let slot = CudaSlot { span, size, sender: self };
        ready.map(|()| Some(slot))
    }
}

fn claim<V>(state: &mut State<V>) -> Result<Step<(usize, Storage)>> {
    state.check_open()?;
    let mut claimed = state.claim();
    if claimed.is_none() && state.ring.awaits_gpu() {
        state.finish_cuda_frames()?;
        claimed = state.claim();
    }
    state.worker_waits &= claimed.is_none();
    Ok(claimed.map_or(if state.ring.awaits_gpu() { Step::Poll } else { Step::Sleep }, Step::Done))
}

impl<T, V> CudaSender<T, V> {
    fn abandon(&self) -> Result<()> {
        let Some((slot, storage)) = self.claimed.take() else { return Ok(()) };
        let ended = storage.memory.end_all(&self.end.order, false);
        self.end.shared.state.lock().ring.abandon(slot);
        ended
    }
}

impl<T, V> Drop for CudaSender<T, V> {
    fn drop(&mut self) {
        log_failure(self.abandon());
    }
}

impl<T, V> std::fmt::Debug for CudaSender<T, V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CudaSender").field("job", &self.end.job).finish_non_exhaustive()
    }
}

/// A slot for a kernel to fill. Pass `&mut slot` to cudarc's `arg` and copy functions.
///
/// It holds an old frame or zeros, so write all of it. Dropped unpublished, it is never shown.
/// It stays valid memory whatever happens to the GL end.
#[derive(Debug)]
#[must_use = "a slot is shown only if it is published"]
pub struct CudaSlot<'a, T, V = ()> {
    span: Span<'a>,
    size: [u32; 2],
    sender: &'a CudaSender<T, V>,
}

impl<T: Element, V> CudaSlot<'_, T, V> {
    /// The width and height. They follow the GL end's `resize`, so read them for each slot.
    pub fn size(&self) -> (u32, u32) {
        self.size.into()
    }

    /// Publishes the frame with a value of yours, and returns its sequence number, from 1.
    ///
    /// This does not wait: the frame is shown once the work queued on it has finished.
    pub fn publish(self, value: V) -> Result<u64> {
        let end = &self.sender.end;
        let (slot, storage) = self.sender.claimed.take().ok_or(Error::Cancelled)?;
        let ended = storage.memory.end_all(&end.order, true);
        let mut state = end.shared.state.lock();
        let is_current = if state.job == end.job { Ok(()) } else { Err(Error::Cancelled) };
        if let Err(error) = ended.and(state.check_open()).and(is_current) {
            state.ring.abandon(slot);
            return Err(error);
        }
        let (sequence, _skipped) = state.publish(slot, value);
        drop(state);
        end.wake_after(&storage);
        Ok(sequence)
    }
}

impl<T, V> Drop for CudaSlot<'_, T, V> {
    fn drop(&mut self) {
        log_failure(self.sender.abandon());
    }
}

readable_memory!([T: Element, V] CudaSlot<'_, T, V>, T);
writable_memory!([T: Element, V] CudaSlot<'_, T, V>, T);
