//! The worker's end of a channel from GL to CUDA.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaStream;

use super::Counts;
use super::cuda_end::CudaEnd;
use super::state::{READER, State, Taken};
use crate::cuda::context::log_failure;
use crate::cuda::view::{Span, readable_memory};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::ring::monitor::Step;

/// The end of a channel that a CUDA worker reads frames from. It is `Send`, and needs no GL context.
///
/// Its calls give [`Error::Cancelled`] once after each cancel or restart, and
/// [`Error::Disconnected`] once the GL end is gone and its frames have been read.
#[derive(Debug)]
pub struct CudaReceiver<T, V = ()> {
    end: CudaEnd<V>,
    /// Kept here, so that forgetting a frame loses nothing.
    taken: Option<Taken<V>>,
    is_lent: Cell<bool>,
    /// `taken` has not reached the caller, because of an error.
    is_undelivered: bool,
    element: PhantomData<T>,
}

impl<T: Element, V> CudaReceiver<T, V> {
    pub(super) fn new(end: CudaEnd<V>) -> Self {
        Self {
            end,
            taken: None,
            is_lent: Cell::new(false),
            is_undelivered: false,
            element: PhantomData,
        }
    }

    /// The next frame, for work on `stream`, or [`Error::TimedOut`]. `Duration::MAX` waits for ever.
    pub fn recv(
        &mut self,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<CudaFrame<'_, T, V>> {
        self.lend(stream, timeout)?.ok_or(Error::TimedOut)
    }

    /// [`recv`](Self::recv) without waiting.
    pub fn try_recv(&mut self, stream: &Arc<CudaStream>) -> Result<Option<CudaFrame<'_, T, V>>> {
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
    ) -> Result<Option<CudaFrame<'_, T, V>>> {
        if self.is_undelivered && self.end.shared.state.lock().job != self.end.job {
            self.is_undelivered = false;
            self.is_lent.set(true);
        }
        self.give_back()?;
        self.end.order.begin(stream)?;
        if !self.is_undelivered {
            self.taken = None;
            self.taken = self.end.wait(timeout, take)?;
        }
        let Some(taken) = &self.taken else { return Ok(None) };
        self.is_undelivered = true;
        taken.storage.memory.begin(self.end.order.stream(), true)?;
        self.is_undelivered = false;
        self.is_lent.set(true);
        Ok(Some(CudaFrame { span: self.end.span(&taken.storage), taken, receiver: self }))
    }
}

fn take<V>(state: &mut State<V>) -> Result<Step<Taken<V>>> {
    state.release_returned()?;
    if let Some(taken) = state.take() {
        return Ok(Step::Done(taken));
    }
    state.check_more_to_come()?;
    // A frame that is there but cannot be taken waits for our own earlier work.
    Ok(if state.ring.next(READER).is_some() { Step::Poll } else { Step::Sleep })
}

impl<T, V> CudaReceiver<T, V> {
    fn give_back(&self) -> Result<()> {
        let Some(taken) = self.taken.as_ref().filter(|_| self.is_lent.replace(false)) else {
            return Ok(());
        };
        let ended = taken.storage.memory.end_all(&self.end.order, false);
        self.end.shared.state.lock().slots[taken.slot].returned = true;
        self.end.wake_after(&taken.storage);
        ended
    }
}

impl<T, V> Drop for CudaReceiver<T, V> {
    fn drop(&mut self) {
        log_failure(self.give_back());
    }
}

/// A frame that GL has finished. Pass `&frame` to cudarc's `arg` and copy functions.
///
/// Drop it as soon as your work is queued; its slot is reused only after that work has finished.
/// It stays valid memory whatever happens to the GL end.
#[derive(Debug)]
pub struct CudaFrame<'a, T, V = ()> {
    span: Span<'a>,
    taken: &'a Taken<V>,
    receiver: &'a CudaReceiver<T, V>,
}

impl<T: Element, V> CudaFrame<'_, T, V> {
    /// The width and height.
    pub fn size(&self) -> (u32, u32) {
        self.taken.storage.size.into()
    }

    /// Its number among the published frames, from 1.
    pub fn sequence(&self) -> u64 {
        self.taken.sequence
    }

    /// The value that it was published with.
    pub fn value(&self) -> &V {
        &self.taken.value
    }
}

impl<T, V> Drop for CudaFrame<'_, T, V> {
    fn drop(&mut self) {
        log_failure(self.receiver.give_back());
    }
}

readable_memory!([T: Element, V] CudaFrame<'_, T, V>, T);
