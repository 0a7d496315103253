//! Sends the last frames of exports that a process never drops.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::server::Server;
use crate::frames::monitor::{PATIENCE, deadline};
use crate::frames::{Pool, State, Step};
use crate::sys::exit::at_exit;

static EXPORTS: Mutex<Vec<Weak<Pool<Server>>>> = Mutex::new(Vec::new());
/// The process that has the exports, or 0. A forked child must not take their locks.
static PROCESS: AtomicU32 = AtomicU32::new(0);

pub(super) fn finish_at_exit(pool: &Arc<Pool<Server>>) {
    extern "C" fn handler() {
        finish_exports();
    }

    // The number orders nothing: it is only compared with the process's own.
    if PROCESS.swap(std::process::id(), Ordering::Relaxed) == 0 {
        at_exit(handler);
    }
    let mut exports = EXPORTS.lock();
    exports.retain(|export| export.strong_count() > 0);
    exports.push(Arc::downgrade(pool));
}

/// Waits until each frame that this process has published is with its readers, for up to 30 seconds.
///
/// Dropping an export does that for its own frames, and a normal exit does it for all. Call this only
/// before an exit that runs no handlers, such as `_exit`. On Windows that includes
/// [`std::process::exit`], and any exit if this crate is in a DLL.
pub fn finish_exports() {
    if PROCESS.load(Ordering::Relaxed) != std::process::id() {
        return;
    }
    let deadline = deadline(PATIENCE);
    let pools: Vec<_> = EXPORTS.lock().iter().filter_map(Weak::upgrade).collect();
    for pool in pools {
        // The driver's thread and the serving thread finish the frames.
        pool.wait(deadline, Duration::ZERO, || {
            let state = &mut *pool.lock();
            let State { delivery, slots, .. } = state;
            delivery.serve(slots);
            let is_awaited = delivery.readers() > 0 && slots.has_pending();
            if is_awaited && state.check_open().is_ok() { Step::Sleep } else { Step::Done(()) }
        });
    }
}
