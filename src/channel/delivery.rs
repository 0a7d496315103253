//! What the two ends of a channel share: the pool, the frames' values and the wake-up.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::CudaContext;
use parking_lot::Mutex;

use crate::frames::{Delivery, Loan, Pool, Rendered, State, Watcher};
use crate::{Error, Result};

/// The reader takes its frames from the pool itself, so there is nothing to send.
#[derive(Debug)]
pub(super) struct InProcess {
    /// No slot is lent until the next restart.
    pub is_cancelled: bool,
    /// The writer found no free slot, so the GL end must be called until GL has finished with one.
    pub writer_waits: bool,
    /// The most frames that the application may hold at once.
    pub keep_limit: usize,
}

impl Delivery for InProcess {}

/// Asks the application to call the GL end. At most one such request is pending.
pub(super) struct Wake {
    callback: Arc<dyn Fn() + Send + Sync>,
    /// `SeqCst`, so that either the GL end sees a change, or the changer sees this cleared.
    is_pending: AtomicBool,
}

impl std::fmt::Debug for Wake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Wake").field("is_pending", &self.is_pending).finish_non_exhaustive()
    }
}

impl Wake {
    pub(super) fn new(callback: Arc<dyn Fn() + Send + Sync>) -> Arc<Self> {
        Arc::new(Self { callback, is_pending: AtomicBool::new(false) })
    }

    /// Never with the pool locked.
    pub(super) fn send(&self) {
        // Drops call this, and must not unwind. The panic hook has reported it.
        if !self.is_pending.swap(true, Ordering::SeqCst)
            && catch_unwind(AssertUnwindSafe(&*self.callback)).is_err()
        {
            self.clear();
        }
    }

    pub(super) fn clear(&self) {
        self.is_pending.store(false, Ordering::SeqCst);
    }
}

pub(super) struct Shared<V> {
    pub pool: Arc<Pool<InProcess>>,
    pub rendered: Rendered<InProcess>,
    pub cuda: Arc<CudaContext>,
    /// `None` where the application polls, and so are the `watcher`'s callbacks not needed.
    pub wake: Option<Arc<Wake>>,
    pub watcher: Option<Arc<Watcher<InProcess>>>,
    /// By slot. Only the holder of a slot's loan touches its value.
    pub values: Mutex<Vec<Option<V>>>,
}

impl<V> Shared<V> {
    /// A slot to write, if one is free. The driver is asked only where none is known to be.
    pub(super) fn acquire(
        &self,
        check: impl Fn(&State<InProcess>) -> Result<()>,
    ) -> Result<Option<Loan<InProcess>>> {
        let mut has_polled = false;
        loop {
            let mut state = self.pool.lock();
            check(&state)?;
            let loan = if state.delivery.is_cancelled {
                state.check_open()?;
                None
            } else if has_polled || !state.awaits_gpu() {
                Loan::acquire_or_overwrite(&self.pool, &mut state)?
            } else {
                Loan::acquire(&self.pool, &mut state)?
            };
            if loan.is_some() {
                state.delivery.writer_waits = false;
            }
            if loan.is_some() || has_polled || !state.awaits_gpu() {
                return Ok(loan);
            }
            drop(state);
            self.poll()?;
            has_polled = true;
        }
    }

    /// Moves on each slot that CUDA or GL has finished with, as far as any thread can see that.
    pub(super) fn poll(&self) -> Result<()> {
        self.rendered.poll();
        self.pool.poll_cuda()?;
        Ok(())
    }

    pub(super) fn wake(&self) {
        self.wake.iter().for_each(|wake| wake.send());
    }

    /// Returns the value that was there, to be dropped outside the lock.
    pub(super) fn swap_value(&self, slot: usize, value: Option<V>) -> Option<V> {
        std::mem::replace(&mut self.values.lock()[slot], value)
    }

    pub(super) fn take_value(&self, slot: usize) -> Result<V> {
        self.swap_value(slot, None).ok_or(Error::Internal("a frame has no value"))
    }
}

impl<V> std::fmt::Debug for Shared<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shared").field("pool", &self.pool).finish_non_exhaustive()
    }
}
