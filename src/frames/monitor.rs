//! State under a lock, with a wait for it to change.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use super::sync::atomic::{AtomicUsize, Ordering};
use super::sync::{Condvar, Mutex, MutexGuard};

/// How often something that cannot notify is asked again, once spinning has stopped.
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// How long a waiting thread stays awake: about one switch of the GPU from CUDA to GL and back.
pub(crate) const SPIN: Duration = Duration::from_micros(500);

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
    /// Lets a waiter spin without the lock. It orders nothing: the state is read under the lock.
    changes: AtomicUsize,
}

impl<S> Monitor<S> {
    pub(crate) fn new(state: S) -> Self {
        Self { state: Mutex::new(state), changed: Condvar::new(), changes: AtomicUsize::new(0) }
    }

    /// For reading, and for changes that no waiter cares about.
    pub(crate) fn lock(&self) -> MutexGuard<'_, S> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut S) -> R) -> R {
        let result = change(&mut self.lock());
        self.notify();
        result
    }

    pub(crate) fn notify(&self) {
        self.changes.fetch_add(1, Ordering::Relaxed);
        self.changed.notify_all();
    }

    /// Repeats `attempt` until it is done, or returns `None` at the deadline. For the first `spin`
    /// the thread stays awake, because being woken can take longer than a frame's hand-over.
    pub(crate) fn wait<R>(
        &self,
        deadline: Option<Instant>,
        spin: Duration,
        mut attempt: impl FnMut(&mut S) -> Step<R>,
    ) -> Option<R> {
        let start = Instant::now();
        let mut state = self.lock();
        loop {
            let interval = match attempt(&mut state) {
                Step::Done(result) => return Some(result),
                Step::Sleep => None,
                Step::Poll => Some(POLL_INTERVAL),
            };
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return None;
            }
            state = if start.elapsed() < spin {
                let seen = self.changes.load(Ordering::Relaxed);
                drop(state);
                std::thread::yield_now();
                let until = spin.min(start.elapsed().saturating_add(left.unwrap_or(spin)));
                while interval.is_none()
                    && self.changes.load(Ordering::Relaxed) == seen
                    && start.elapsed() < until
                {
                    std::thread::yield_now();
                }
                self.lock()
            } else if let Some(limit) = left.into_iter().chain(interval).min() {
                self.changed.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0
            } else {
                self.changed.wait(state).unwrap_or_else(PoisonError::into_inner)
            };
        }
    }
}
