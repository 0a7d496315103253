//! What the CUDA end of a channel does in either direction.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaStream;

use super::delivery::{InProcess, Shared};
use crate::cuda::StreamOrder;
use crate::frames::monitor::deadline;
use crate::frames::{Counts, CudaLoan, Loan, State, Step};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct CudaEnd<V> {
    pub shared: Arc<Shared<V>>,
    pub is_reader: bool,
    /// The job that the worker knows of.
    pub job: Cell<u64>,
}

impl<V> CudaEnd<V> {
    /// Gives [`Error::Cancelled`] if there is a new job, which the worker then knows of.
    pub(super) fn report_new_job(&self, state: &State<InProcess>) -> Result<()> {
        let job = state.description.job;
        if self.job.replace(job) == job { Ok(()) } else { Err(Error::Cancelled) }
    }

    /// Repeats `attempt` within the time-out, and starts work on the slot that it gives.
    pub(super) fn lend(
        &self,
        stream: &Arc<CudaStream>,
        timeout: Duration,
        attempt: impl Fn() -> Result<Option<Loan<InProcess>>>,
    ) -> Result<Option<CudaLoan<InProcess>>> {
        let Shared { pool, rendered, cuda, watcher, .. } = &*self.shared;
        let order = StreamOrder::new(stream, cuda)?;
        let awaits_gpu = || {
            let state = pool.lock();
            state.awaits_gpu() || self.is_reader && state.slots.has_pending()
        };
        let step = || match attempt().transpose() {
            Some(loan) => Step::Done(loan),
            None if awaits_gpu() => Step::Poll,
            None => Step::Sleep,
        };
        let Some(loan) = pool.wait(deadline(timeout), rendered.spin(), step) else {
            return Ok(None);
        };
        let lent = loan.and_then(|loan| CudaLoan::new(loan, order, watcher.as_ref()));
        lent.map(Some).inspect_err(|error| self.pass_on(error))
    }

    /// The pool knows of a broken context by now, but a sleeping GL end does not.
    pub(super) fn pass_on(&self, error: &Error) {
        if error.breaks_context() {
            self.shared.wake();
        }
    }

    pub(super) fn is_cancelled(&self) -> bool {
        let state = self.shared.pool.lock();
        state.description.job != self.job.get()
            || state.delivery.is_cancelled
            || state.check_open().is_err()
    }

    pub(super) fn counts(&self) -> Counts {
        self.shared.pool.lock().slots.counts()
    }
}

impl<V> Drop for CudaEnd<V> {
    fn drop(&mut self) {
        self.shared.pool.update(State::close);
        self.shared.wake();
    }
}
