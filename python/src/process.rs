//! Whether this process may call CUDA.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::error::{Failure, Result};

/// The process that first used CUDA through this module, or 0.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// A forked child must not call CUDA, nor take a lock, which a thread that it lacks may hold.
pub fn check_process() -> Result<()> {
    let first = PROCESS.load(Ordering::Relaxed);
    if first == 0 || first == std::process::id() {
        return Ok(());
    }
    Err(Failure::WrongThread(
        "CUDA cannot be used in a forked child. Start the process with the method \"spawn\".",
    ))
}

/// For before a call that may start CUDA. From then on, forked children are refused.
pub fn claim_process() -> Result<()> {
    check_process()?;
    PROCESS.store(std::process::id(), Ordering::Relaxed);
    Ok(())
}
