//! CUDA as the writer or the reader of a slot.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use super::{CudaWork, Delivery, Loan, Pool, Role};
use crate::Result;
use crate::cuda::context::log_failure;
use crate::cuda::{Notifier, PrivateStream, StreamOrder};
use crate::storage::{Access, Contents};

/// A loan, and the CUDA work on it. Dropped, it gives the slot back once that work has finished.
#[derive(Debug)]
pub(crate) struct CudaLoan<D: Delivery> {
    access: Access,
    pub loan: Loan<D>,
    watcher: Option<Arc<Watcher<D>>>,
}

impl<D: Delivery> CudaLoan<D> {
    /// For work on the first `len` elements. After an error, a received frame comes again.
    pub(crate) fn new(
        loan: Loan<D>,
        len: usize,
        order: StreamOrder,
        watcher: Option<&Arc<Watcher<D>>>,
    ) -> Result<Self> {
        let contents = if loan.role == Role::Reading { Contents::Keep } else { Contents::Discard };
        match Access::begin(loan.memory()?, len, order, contents) {
            Ok(access) => Ok(Self { access, loan, watcher: watcher.cloned() }),
            Err(error) => Err(loan.put_back_after(error)),
        }
    }

    /// Returns the frame's sequence number. This does not wait.
    pub(crate) fn publish(mut self) -> Result<u64> {
        self.access.end(Contents::Keep).map_err(|error| self.loan.noting(error))?;
        self.loan.check_open().and_then(|()| self.loan.publish())
    }
}

impl<D: Delivery> Deref for CudaLoan<D> {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.access
    }
}

impl<D: Delivery> Drop for CudaLoan<D> {
    fn drop(&mut self) {
        if self.loan.role != Role::Finishing {
            log_failure(
                self.access.end(Contents::Discard).map_err(|error| self.loan.noting(error)),
            );
        }
        self.loan.finish_after_cuda();
        if let Some(watcher) = &self.watcher
            && watcher.watch().is_err()
        {
            // With no callback to come, this thread has to see the work finish.
            let finished = self.loan.memory().and_then(|memory| memory.done.finish());
            (watcher.on_done)((self.loan.slot, self.loan.sequence), finished);
        }
    }
}

/// A slot, and the sequence number that tells its frame from later ones.
type Ticket = (usize, u64);

/// Tells a pool from the driver's thread that CUDA work has finished, so that nobody has to poll.
pub(crate) struct Watcher<D: Delivery> {
    pool: Arc<Pool<D>>,
    notifier: Mutex<Notifier<Ticket>>,
    most_queued: usize,
    on_done: Arc<dyn Fn(Ticket, Result<()>) + Send + Sync>,
    signal: Arc<dyn Fn() + Send + Sync>,
}

impl<D: Delivery> Watcher<D> {
    /// `signal` follows each change to the pool, and must not call CUDA. Where `most_queued` leaves
    /// slots unwatched, it must bring about another call of [`watch`](Self::watch).
    pub(crate) fn new(
        pool: &Arc<Pool<D>>,
        stream: Arc<PrivateStream>,
        most_queued: usize,
        signal: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        let signal: Arc<dyn Fn() + Send + Sync> = Arc::new(signal);
        let (their_pool, their_signal) = (pool.clone(), signal.clone());
        let on_done = Arc::new(move |(slot, sequence): Ticket, result: Result<()>| {
            their_pool.update(|state| {
                let slots = &state.slots;
                let is_awaited = slot < slots.len()
                    && slots.sequence(slot) == sequence
                    && slots[slot].cuda_work != CudaWork::None;
                match result {
                    Ok(()) if is_awaited => state.end_cuda_work(slot),
                    Ok(()) => {}
                    Err(error) => state.note_failure(&error),
                }
            });
            their_signal();
        });
        let action = on_done.clone();
        let notifier =
            Mutex::new(Notifier::new(stream, move |ticket, result| action(ticket, result)));
        Arc::new(Self { pool: pool.clone(), notifier, most_queued, on_done, signal })
    }

    /// Asks for a callback for each slot whose work is still queued, oldest first.
    pub(crate) fn watch(&self) -> Result<()> {
        let has_moved = self.pool.lock().poll_cuda();
        if !matches!(has_moved, Ok(false)) {
            self.pool.notify();
            (self.signal)();
        }
        let mut notifier = self.notifier.lock().unwrap_or_else(PoisonError::into_inner);
        while notifier.queued() < self.most_queued {
            let mut state = self.pool.lock();
            let slots = &mut state.slots;
            let queued = (0..slots.len()).filter(|&slot| slots[slot].cuda_work == CudaWork::Queued);
            let Some(slot) = queued.min_by_key(|&slot| slots.sequence(slot)) else { break };
            slots[slot].cuda_work = CudaWork::Watched;
            let (memory, ticket) = (slots[slot].memory.clone(), (slot, slots.sequence(slot)));
            drop(state);
            let asked = memory.map_or(Ok(()), |memory| notifier.after(&memory.done, ticket));
            asked.inspect_err(|_| self.unwatch(ticket))?;
        }
        Ok(())
    }

    /// No callback will come for this frame, so the next call must ask again.
    fn unwatch(&self, (slot, sequence): Ticket) {
        let slots = &mut self.pool.lock().slots;
        let is_same = slot < slots.len() && slots.sequence(slot) == sequence;
        if is_same && slots[slot].cuda_work == CudaWork::Watched {
            slots[slot].cuda_work = CudaWork::Queued;
        }
    }
}

impl<D: Delivery> fmt::Debug for Watcher<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}
