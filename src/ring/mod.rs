//! Who holds which frame slot. There is no GPU in here; channels and IPC both follow it.

pub(crate) mod monitor;
mod slots;

pub use slots::{Counts, Policy};
pub(crate) use slots::{MAX_SLOTS, Ring};

use std::sync;
use std::time::{Duration, Instant};

/// `None` for a time-out too long to represent, which means no limit.
pub(crate) fn deadline(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}
