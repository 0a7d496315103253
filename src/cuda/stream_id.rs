//! Tells the streams of a context apart. The per-thread stream has one handle for all threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::sys::cuda_types::Handle;

/// Unlike a handle, it means the same stream on every thread. Like one, it passes to a new stream
/// as soon as its own is destroyed, even with work still queued.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct StreamId {
    handle: Handle,
    /// Set for a per-thread stream.
    thread: Option<u64>,
}

impl StreamId {
    /// What `handle` means on the calling thread.
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle, thread: (handle == Handle::PER_THREAD_STREAM).then(this_thread) }
    }

    /// The stream's handle, unless it is another thread's per-thread stream.
    pub(crate) fn handle_here(self) -> Option<Handle> {
        self.thread.is_none_or(|thread| thread == this_thread()).then_some(self.handle)
    }

    /// Whether it is a legacy or per-thread stream, which nobody can destroy.
    pub(crate) fn is_default(self) -> bool {
        self.handle.0 <= Handle::PER_THREAD_STREAM.0
    }
}

/// A number that is never reused. `std::thread::current` can panic while a thread is ending.
fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        // Relaxed is enough, because the numbers only have to differ.
        NUMBER.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    NUMBER.get()
}
