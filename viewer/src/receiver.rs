//! The thread that keeps an export's newest frame, so that a hidden or busy window holds up no exporter.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::ipc::{IpcError, IpcFrame};
use cuda_gl_interop::{Cause, Error};
use parking_lot::{Mutex, MutexGuard};

use crate::rate::Rate;
use crate::report::{Failure, Result, report};
use crate::source::Source;

/// No screen shows frames faster than this, and receiving them all would take GPU time from the exporter.
const REST: Duration = Duration::from_millis(4);
/// Under `Every` the ring is emptied between rests, and it has at most this many slots.
const MOST_AT_ONCE: usize = 32;
const REST_AFTER_ERROR: Duration = Duration::from_millis(250);
/// After this long with no frame, the thread looks whether it should end.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Received {
    pub frame: IpcFrame<'static>,
    pub stream: Arc<CudaStream>,
    /// Unlike the frame's sequence number, this does not start again with each exporter.
    pub serial: u64,
}

#[derive(Default)]
pub(crate) struct Latest {
    pub received: Option<Received>,
    pub rate: Rate,
    /// Why no frames are coming, if that is known.
    pub notice: Option<String>,
    /// What ended the thread.
    pub failure: Option<Failure>,
    /// Whether the window has been woken and has not looked yet.
    pub is_announced: bool,
}

#[derive(Default)]
struct Shared {
    latest: Mutex<Latest>,
    /// It publishes no other data, so relaxed accesses are enough.
    should_end: AtomicBool,
}

pub(crate) struct Receiver {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Receiver {
    /// `wake` is called when there is news.
    pub(crate) fn start(source: Source, wake: impl Fn() + Send + 'static) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let worker = Worker { source, shared: shared.clone(), wake: Box::new(wake) };
        let thread = std::thread::Builder::new().name("receiver".into()).spawn(|| worker.run())?;
        Ok(Self { shared, thread: Some(thread) })
    }

    /// The frame is not replaced while this is held.
    pub(crate) fn latest(&self) -> MutexGuard<'_, Latest> {
        self.shared.latest.lock()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.shared.should_end.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            let _a_panic_was_printed = thread.join();
        }
    }
}

struct Worker {
    source: Source,
    shared: Arc<Shared>,
    wake: Box<dyn Fn() + Send>,
}

impl Worker {
    fn run(mut self) {
        while !self.shared.should_end.load(Ordering::Relaxed) {
            if let Err(error) = self.drain()
                && let Err(failure) = self.recover(error)
            {
                self.announce(|latest| latest.failure = Some(failure));
                return;
            }
        }
    }

    /// Waits for a frame, takes those that are ready after it, and rests.
    fn drain(&mut self) -> cuda_gl_interop::Result<()> {
        for taken in 0..MOST_AT_ONCE {
            let timeout = if taken == 0 { LONGEST_WAIT } else { Duration::ZERO };
            match self.source.recv(timeout) {
                Ok(frame) => self.keep(frame),
                Err(Error::TimedOut) => break,
                Err(error) => return Err(error),
            }
        }
        std::thread::sleep(REST);
        Ok(())
    }

    fn keep(&self, frame: IpcFrame<'static>) {
        self.announce(|latest| {
            let serial = latest.received.as_ref().map_or(0, |last| last.serial + 1);
            latest.rate.count(frame.sequence(), frame.time());
            latest.received =
                Some(Received { frame, stream: self.source.stream().clone(), serial });
            latest.notice = None;
        });
    }

    fn recover(&mut self, error: Error) -> Result {
        match error {
            Error::Disconnected { .. } => self.announce(|latest| {
                latest.notice = Some("the exporter has left".into());
                latest.rate = Rate::default();
            }),
            Error::Ipc(IpcError::WrongGpu { theirs, .. }) => self.source.move_to_gpu(&theirs)?,
            error if error.cause() == Some(Cause::BrokenContext) => return Err(error.into()),
            // The next exporter, or the next try, may do better.
            error => {
                let notice = Some(error.to_string());
                if self.shared.latest.lock().notice != notice {
                    report(error);
                    self.announce(|latest| latest.notice = notice);
                }
                std::thread::sleep(REST_AFTER_ERROR);
            }
        }
        Ok(())
    }

    fn announce(&self, change: impl FnOnce(&mut Latest)) {
        let mut latest = self.shared.latest.lock();
        change(&mut latest);
        if !latest.is_announced {
            latest.is_announced = true;
            (self.wake)();
        }
    }
}
