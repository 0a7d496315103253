//! Frames that GL has published on the Shared route, until it has finished them.
//!
//! Their fences can be asked from any thread. So whoever wants such a frame finds it, even if the
//! GL thread never makes another call.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Delivery, Loan, Pool, Step};
use crate::Result;
use crate::gl::SharedFence;

#[derive(Debug)]
pub(crate) struct Rendered<D: Delivery> {
    /// Oldest first. The driver's thread never takes this lock. With no fence, GL has finished.
    frames: Mutex<VecDeque<(Loan<D>, Option<SharedFence>)>>,
}

impl<D: Delivery> Rendered<D> {
    /// How long a wait for a fence stays awake. GL's own waits do not sleep either.
    pub(crate) const SPIN: Duration = Duration::from_millis(5);

    pub(crate) fn new(slots: usize) -> Self {
        Self { frames: Mutex::new(VecDeque::with_capacity(slots)) }
    }

    /// Publishes the frame, which is finished once `fence` has passed.
    pub(super) fn publish(&self, mut loan: Loan<D>, fence: Option<SharedFence>) -> Result<u64> {
        // Locked first, so that a reader that hears of the frame also finds it here.
        let mut frames = self.frames.lock();
        let sequence = loan.publish()?;
        frames.push_back((loan, fence));
        Ok(sequence)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.frames.lock().is_empty()
    }

    /// Moves on each frame that GL has finished.
    pub(crate) fn poll(&self) -> Result<()> {
        let mut frames = self.frames.lock();
        while let Some((_, fence)) = frames.front() {
            match fence.as_ref().map_or(Ok(true), SharedFence::has_passed) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    // The display is gone, so nobody can tell whether the frames were finished.
                    frames.clear();
                    return Err(error);
                }
            }
            if let Some((loan, _)) = frames.pop_front() {
                loan.finish();
            }
        }
        Ok(())
    }

    /// For a writer's drop: waits for GL to finish every frame. Those that cannot be finished are
    /// withdrawn, so that nobody waits for them.
    pub(crate) fn flush_or_withdraw(&self, pool: &Pool<D>) -> Result<()> {
        let attempt = || match self.poll() {
            Ok(()) if !self.is_empty() => Step::Poll,
            result => Step::Done(result),
        };
        let flushed = pool.wait(None, Self::SPIN, attempt).transpose();
        self.frames.lock().clear();
        flushed.map(drop)
    }
}
