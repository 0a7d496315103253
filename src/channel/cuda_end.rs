//! What the CUDA end of a channel does in either direction.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaContext;

use super::state::{Shared, State, Storage};
use crate::cuda::context::log_failure;
use crate::cuda::order::StreamOrder;
use crate::cuda::stream::PrivateStream;
use crate::cuda::view::Span;
use crate::error::{Error, Result};
use crate::ring::monitor::Step;
use crate::ring::{SPIN, deadline};

#[derive(Debug)]
pub(super) struct CudaEnd<V> {
    pub shared: Arc<Shared<V>>,
    pub order: StreamOrder,
    /// The job that the worker knows of.
    pub job: u64,
    /// Carries the wake-ups, so that they do not hold up the worker's stream.
    wake_stream: Option<PrivateStream>,
}

impl<V> CudaEnd<V> {
    pub(super) fn new(cuda: &Arc<CudaContext>, shared: &Arc<Shared<V>>) -> Result<Self> {
        let wake_stream =
            shared.options.wake.is_some().then(|| PrivateStream::new(cuda)).transpose()?;
        Ok(Self { shared: shared.clone(), order: StreamOrder::new(cuda)?, job: 0, wake_stream })
    }

    /// Repeats `attempt` within the time-out. A cancel ends the wait, and is reported once.
    pub(super) fn wait<R>(
        &mut self,
        timeout: Duration,
        mut attempt: impl FnMut(&mut State<V>) -> Result<Step<R>>,
    ) -> Result<Option<R>> {
        let step = |state: &mut State<V>| {
            if std::mem::replace(&mut self.job, state.job) != state.job {
                return Step::Done(Err(Error::Cancelled));
            }
            match if state.is_cancelled {
                state.check_open().map(|()| Step::Sleep)
            } else {
                attempt(state)
            } {
                Ok(Step::Done(result)) => Step::Done(Ok(result)),
                Ok(Step::Sleep) => Step::Sleep,
                Ok(Step::Poll) => Step::Poll,
                Err(error) => Step::Done(Err(error)),
            }
        };
        self.shared.state.wait(deadline(timeout), SPIN, step).transpose()
    }

    pub(super) fn is_cancelled(&self) -> bool {
        let state = self.shared.state.lock();
        state.job != self.job || state.is_cancelled || state.closed.is_some()
    }

    pub(super) fn span(&self, storage: &Storage) -> Span<'_> {
        Span { pointer: storage.memory.pointer(), len: storage.len(), order: &self.order }
    }

    /// Wakes the GL end once the work on `storage` has finished.
    pub(super) fn wake_after(&self, storage: &Storage) {
        let Some((stream, wake)) = self.wake_stream.as_ref().zip(self.shared.options.wake.clone())
        else {
            return;
        };
        if stream.after(storage.memory.done(), move || wake()).is_err() {
            log_failure(storage.memory.wait());
            self.shared.wake();
        }
    }
}

impl<V> Drop for CudaEnd<V> {
    fn drop(&mut self) {
        self.shared.state.update(State::close);
        self.shared.wake();
    }
}
