//! A thread that attends to the sockets of an export or an import while its owner is busy or idle.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crate::Result;
use crate::sys::events::{Events, Signal};
use crate::sys::socket::{self, io_failed};

/// Dropping this ends the thread.
#[derive(Debug)]
pub(super) struct ServingThread {
    thread: Option<JoinHandle<()>>,
    stop: Arc<Signal>,
    process: u32,
}

impl ServingThread {
    /// Calls `serve` now, and then whenever `events` is readable, until it breaks off.
    pub(super) fn start(
        name: &str,
        events: Arc<Events>,
        serve: impl Fn() -> ControlFlow<()> + Send + 'static,
    ) -> Result<Self> {
        let stop = Signal::new()?;
        let stopped = stop.clone();
        let run = move || {
            while !stopped.take() && serve().is_continue() {
                if let Err(error) = socket::wait([&events, &stopped], Duration::MAX) {
                    log::warn!("{error}");
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        };
        let thread = std::thread::Builder::new().name(name.into()).spawn(run);
        let thread = thread.map_err(io_failed("starting a thread"))?;
        Ok(Self { thread: Some(thread), stop, process: std::process::id() })
    }
}

impl Drop for ServingThread {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        // A forked child has no such thread, and its signal would stop the parent's.
        if self.process != std::process::id() {
            return std::mem::forget(thread);
        }
        self.stop.raise();
        let _the_panic_hook_has_reported_it = thread.join();
    }
}
