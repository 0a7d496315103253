//! Frames that GL has published on the Shared route, until it has finished them.
//!
//! GL marks each with a word that any thread can read. So whoever wants such a frame finds it, even
//! if the GL thread never makes another call.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;

use super::monitor::{PATIENCE, SPIN, deadline};
use super::{Delivery, Loan, Pool, Step};
use crate::storage::Word;
use crate::{Error, Result};

/// How long a wait for GL stays awake. GL's own waits do not sleep either.
const GL_SPIN: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(crate) struct Rendered<D: Delivery> {
    /// Oldest first. The driver's thread never takes this lock. With no fence, GL has finished.
    frames: Mutex<VecDeque<(Loan<D>, Option<Word>)>>,
    /// Keeps the words' memory, since freeing that would hold a poll up behind running kernels.
    last_fence: Mutex<Option<Word>>,
}

impl<D: Delivery> Rendered<D> {
    pub(crate) fn new(slots: usize) -> Self {
        Self { frames: Mutex::new(VecDeque::with_capacity(slots)), last_fence: Mutex::default() }
    }

    /// Publishes the frame, which is finished once `fence` is written.
    pub(crate) fn publish(&self, mut loan: Loan<D>, fence: Option<Word>) -> Result<u64> {
        if fence.is_some() {
            self.last_fence.lock().clone_from(&fence);
        }
        // Locked first, so that a reader that hears of the frame also finds it here.
        let mut frames = self.frames.lock();
        let sequence = loan.publish()?;
        frames.push_back((loan, fence));
        Ok(sequence)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.frames.lock().is_empty()
    }

    /// How long a wait for a frame that begins now should stay awake.
    pub(crate) fn spin(&self) -> Duration {
        if self.is_empty() { SPIN } else { GL_SPIN }
    }

    /// Moves on each frame that GL has finished.
    pub(crate) fn poll(&self) {
        let mut frames = self.frames.lock();
        let is_finished =
            |(_, fence): &(_, Option<Word>)| fence.as_ref().is_none_or(Word::is_written);
        while frames.front().is_some_and(is_finished)
            && let Some((loan, _)) = frames.pop_front()
        {
            loan.finish();
        }
    }

    /// For a writer's drop: waits for GL to finish every frame. A GPU that was reset never does, so
    /// in the end they are withdrawn, and nobody waits for them.
    pub(crate) fn flush_or_withdraw(&self, pool: &Pool<D>) -> Result<()> {
        let attempt = || {
            self.poll();
            if self.is_empty() { Step::Done(()) } else { Step::Poll }
        };
        let flushed = pool.wait(deadline(PATIENCE), GL_SPIN, attempt);
        self.frames.lock().clear();
        flushed.ok_or(Error::TimedOut)
    }
}
