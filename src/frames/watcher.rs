//! Tells a pool from the driver's thread that CUDA work has finished, so that nobody has to poll.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::pool::FrameId;
use super::{CudaWork, Delivery, Pool};
use crate::Result;
use crate::cuda::{Notifier, PrivateStream};
use crate::storage::Memory;

type Signal = Arc<dyn Fn() + Send + Sync>;

pub(crate) struct Watcher<D: Delivery> {
    pool: Arc<Pool<D>>,
    /// The driver's thread never takes this lock, so it may be held across CUDA calls.
    notifier: Mutex<Notifier<FrameId>>,
    most_queued: usize,
    signal: Signal,
}

impl<D: Delivery> Watcher<D> {
    /// `signal` follows each change to the pool, and must not call CUDA. Where `most_queued` leaves
    /// slots unwatched, something must bring about another call of [`watch`](Self::watch).
    pub(crate) fn new(
        pool: &Arc<Pool<D>>,
        stream: Arc<PrivateStream>,
        most_queued: usize,
        signal: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        let signal: Signal = Arc::new(signal);
        let callback = {
            let pool = pool.clone();
            let signal = signal.clone();
            move |frame, result| {
                pool.update(|state| state.note_cuda_result(frame, &result));
                signal();
            }
        };
        let notifier = Mutex::new(Notifier::new(stream, callback));
        Arc::new(Self { pool: pool.clone(), notifier, most_queued, signal })
    }

    /// Asks for a callback for each slot whose work is still queued, oldest first.
    pub(crate) fn watch(&self) -> Result<()> {
        if !matches!(self.pool.poll_cuda(), Ok(false)) {
            (self.signal)();
        }
        let mut notifier = self.notifier.lock();
        while notifier.queued() < self.most_queued
            && let Some((frame, memory)) = self.take_oldest_unwatched()
        {
            notifier.after(&memory.done, frame).inspect_err(|_| self.unwatch(frame))?;
        }
        Ok(())
    }

    /// [`watch`](Self::watch) for the last holder of a frame. With no callback to come, this thread
    /// has to see the work finish.
    pub(super) fn watch_or_finish(&self, frame: FrameId, memory: &Memory) {
        if self.watch().is_err() {
            let result = memory.done.finish();
            self.pool.update(|state| state.note_cuda_result(frame, &result));
            (self.signal)();
        }
    }

    fn take_oldest_unwatched(&self) -> Option<(FrameId, Arc<Memory>)> {
        let mut state = self.pool.lock();
        let slots = &mut state.slots;
        let queued = (0..slots.len()).filter(|&slot| slots[slot].cuda_work == CudaWork::Queued);
        let slot = queued.min_by_key(|&slot| slots.sequence(slot))?;
        slots[slot].cuda_work = CudaWork::Watched;
        let memory = slots[slot].memory.clone()?;
        Some((state.frame_in(slot), memory))
    }

    /// No callback will come for this frame, so the next call must ask again.
    fn unwatch(&self, frame: FrameId) {
        let mut state = self.pool.lock();
        if state.awaits_cuda(frame) {
            state.slots[frame.slot].cuda_work = CudaWork::Queued;
        }
    }
}

impl<D: Delivery> fmt::Debug for Watcher<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}
