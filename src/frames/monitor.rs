//! State under a lock, with a wait for it to change.

use std::time::{Duration, Instant};

use super::sync::atomic::{AtomicUsize, Ordering};
use super::sync::{Condvar, Mutex, MutexGuard};
use crate::sys::platform::HAS_COARSE_WAITS;

/// How often something that cannot notify is asked again, once spinning has stopped.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// How long a waiting thread stays awake: about one switch of the GPU from CUDA to GL and back.
pub(crate) const SPIN: Duration = Duration::from_micros(500);

/// How long the end of a writer or a process waits for a frame, whose work may never finish.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// `None` for a time-out too long to represent, which means no limit.
pub(crate) fn deadline(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

pub(crate) fn time_left(deadline: Option<Instant>) -> Duration {
    deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
}

pub(crate) enum Step<R> {
    Done(R),
    /// Only another thread can change the answer, and it will notify.
    Sleep,
    /// The GPU can change the answer.
    Poll,
}

#[derive(Debug)]
pub(crate) struct Monitor<S> {
    state: Mutex<S>,
    changed: Condvar,
    /// Counts the updates. It is raised under the lock, so a waiter that finds it unchanged under
    /// the lock has missed none. The lock orders the state, so relaxed accesses are enough.
    updates: AtomicUsize,
}

impl<S> Monitor<S> {
    pub(crate) fn new(state: S) -> Self {
        Self { state: Mutex::new(state), changed: Condvar::new(), updates: AtomicUsize::new(0) }
    }

    /// For reading, and for changes that no waiter cares about.
    pub(crate) fn lock(&self) -> MutexGuard<'_, S> {
        self.state.lock()
    }

    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut S) -> R) -> R {
        let mut state = self.lock();
        let result = change(&mut state);
        self.updates.fetch_add(1, Ordering::Relaxed);
        drop(state);
        self.changed.notify_all();
        result
    }

    /// Repeats `attempt`, which runs unlocked, until it is done; or returns `None` at the deadline.
    /// For the first `spin` the thread stays awake, because being woken can take longer than a
    /// frame's hand-over.
    pub(crate) fn wait<R>(
        &self,
        deadline: Option<Instant>,
        spin: Duration,
        mut attempt: impl FnMut() -> Step<R>,
    ) -> Option<R> {
        let start = Instant::now();
        loop {
            let seen = self.updates.load(Ordering::Relaxed);
            let must_poll = match attempt() {
                Step::Done(result) => return Some(result),
                Step::Sleep => false,
                Step::Poll => true,
            };
            let left = time_left(deadline);
            let awake = spin.saturating_sub(start.elapsed()).min(left);
            if left.is_zero() {
                return None;
            } else if !awake.is_zero() {
                self.spin(seen, if must_poll { Duration::ZERO } else { awake });
            } else if must_poll && HAS_COARSE_WAITS {
                std::thread::sleep(left.min(POLL_INTERVAL));
            } else {
                self.sleep(seen, if must_poll { left.min(POLL_INTERVAL) } else { left });
            }
        }
    }

    /// Yields once, and then until there is an update after `seen`, for at most `limit`.
    fn spin(&self, seen: usize, limit: Duration) {
        let start = Instant::now();
        std::thread::yield_now();
        while self.updates.load(Ordering::Relaxed) == seen && start.elapsed() < limit {
            std::thread::yield_now();
        }
    }

    /// Sleeps until there is an update after `seen`, for at most `limit`.
    fn sleep(&self, seen: usize, limit: Duration) {
        let mut state = self.lock();
        if self.updates.load(Ordering::Relaxed) == seen {
            self.changed.wait_for(&mut state, limit);
        }
    }
}
