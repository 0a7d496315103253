//! Who holds which frame slot. There is no GPU in here; channels and IPC both follow it.

pub(crate) mod monitor;
mod slots;

pub(crate) use slots::Ring;
pub use slots::{Counts, Policy};

use std::sync;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// How long a waiting thread stays awake: about one switch of the GPU from CUDA to GL and back.
pub(crate) const SPIN: Duration = Duration::from_micros(500);

impl Policy {
    pub(crate) fn check_slots(self, slots: usize, most: usize) -> Result<()> {
        if slots < self.least_slots() {
            let problem = format!("{self:?} needs at least {}", self.least_slots());
            return Err(Error::invalid("slots", problem));
        }
        Error::check_limit("the number of slots", slots as u64, most as u64)
    }
}

#[cfg(all(feature = "ipc", target_os = "linux"))]
pub(crate) fn time_left(deadline: Option<Instant>) -> Duration {
    deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
}

/// `None` for a time-out too long to represent, which means no limit.
pub(crate) fn deadline(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}
