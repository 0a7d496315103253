//! The thread that keeps an export's newest frame. A hidden or busy window so holds up no exporter.

use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::cudarc::driver::result::device;
use cuda_gl_interop::ipc::{Address, IpcError, IpcFrame, IpcImport};
use cuda_gl_interop::{Cause, Error, Uuid, cuda_context};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::rate::Rate;
use crate::report::{Failure, Result, report};

/// No screen shows frames faster than this, and receiving them all would take GPU time from the exporter.
const REST: Duration = Duration::from_millis(4);
/// Under `Every` the ring is emptied between rests, and it has at most this many slots.
const MOST_AT_ONCE: usize = 32;
const REST_AFTER_ERROR: Duration = Duration::from_millis(250);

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

fn lock(latest: &Mutex<Latest>) -> MutexGuard<'_, Latest> {
    latest.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Receiver {
    latest: Arc<Mutex<Latest>>,
    /// Closing the socket ends the thread.
    running: Option<(UnixStream, JoinHandle<()>)>,
}

impl Receiver {
    /// With no `device` it follows the exporter to its GPU. `wake` is called when there is news.
    pub(crate) fn start(
        address: Address,
        device: Option<usize>,
        wake: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        let (ours, stop) = UnixStream::pair()?;
        let latest = Arc::<Mutex<Latest>>::default();
        let (import, stream) = open(&address, device.unwrap_or(0))?;
        let worker = Worker {
            import,
            stream,
            address,
            follows_exporter: device.is_none(),
            latest: latest.clone(),
            wake: Box::new(wake),
        };
        let thread = std::thread::Builder::new().name("receiver".into());
        let thread = thread.spawn(move || worker.run(&stop))?;
        Ok(Self { latest, running: Some((ours, thread)) })
    }

    /// The frame is not replaced while this is held.
    pub(crate) fn latest(&self) -> MutexGuard<'_, Latest> {
        lock(&self.latest)
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if let Some((socket, thread)) = self.running.take() {
            drop(socket);
            let _a_panic_was_printed = thread.join();
        }
    }
}

fn open(address: &Address, device: usize) -> Result<(IpcImport, Arc<CudaStream>)> {
    let cuda = cuda_context(device)?;
    Ok((IpcImport::new(&cuda, address.clone())?, cuda.new_stream()?))
}

/// Asks without making a context, which would take memory on each GPU.
fn find_device(uuid: &str) -> Result<usize> {
    for ordinal in 0..device::get_count()? {
        let bytes = device::get_uuid(device::get(ordinal)?)?.bytes;
        if Uuid(bytemuck::cast(bytes)).to_string() == uuid {
            return Ok(ordinal as usize);
        }
    }
    Err(format!("the exporter is on {uuid}, which CUDA does not show. Check CUDA_VISIBLE_DEVICES.")
        .into())
}

struct Worker {
    import: IpcImport,
    stream: Arc<CudaStream>,
    address: Address,
    follows_exporter: bool,
    latest: Arc<Mutex<Latest>>,
    wake: Box<dyn Fn() + Send>,
}

impl Worker {
    fn run(mut self, stop: &UnixStream) {
        if let Err(failure) = self.receive_until(stop) {
            self.announce(|latest| latest.failure = Some(failure));
        }
    }

    fn receive_until(&mut self, stop: &UnixStream) -> Result {
        loop {
            match self.drain() {
                Ok(()) => std::thread::sleep(REST),
                Err(error) => self.recover(error)?,
            }
            let mut watched =
                [PollFd::new(stop, PollFlags::IN), PollFd::new(&self.import, PollFlags::IN)];
            match poll(&mut watched, None) {
                Ok(_) if !watched[0].revents().is_empty() => return Ok(()),
                Ok(_) | Err(Errno::INTR) => {}
                Err(errno) => return Err(format!("poll failed: {errno}").into()),
            }
        }
    }

    fn drain(&mut self) -> cuda_gl_interop::Result<()> {
        for _ in 0..MOST_AT_ONCE {
            let Some(frame) = self.import.try_recv(&self.stream)?.map(IpcFrame::keep) else {
                break;
            };
            self.announce(|latest| {
                let serial = latest.received.as_ref().map_or(0, |last| last.serial + 1);
                latest.rate.count(frame.sequence(), frame.time());
                latest.received = Some(Received { frame, stream: self.stream.clone(), serial });
                latest.notice = None;
            });
        }
        Ok(())
    }

    fn recover(&mut self, error: Error) -> Result {
        match error {
            Error::Disconnected { .. } => self.announce(|latest| {
                (latest.notice, latest.rate) =
                    (Some("the exporter has left".into()), Rate::default());
            }),
            Error::Ipc(IpcError::WrongGpu { theirs, .. }) => {
                let device = find_device(&theirs)?;
                if !self.follows_exporter {
                    return Err(
                        format!("the exporter is on device {device}. Leave out --device.").into()
                    );
                }
                (self.import, self.stream) = open(&self.address, device)?;
            }
            error if error.cause() == Some(Cause::BrokenContext) => return Err(error.into()),
            // The next exporter, or the next try, may do better.
            error => {
                let notice = Some(error.to_string());
                if lock(&self.latest).notice != notice {
                    report(error);
                    self.announce(|latest| latest.notice = notice);
                }
                std::thread::sleep(REST_AFTER_ERROR);
            }
        }
        Ok(())
    }

    fn announce(&self, change: impl FnOnce(&mut Latest)) {
        let mut latest = lock(&self.latest);
        change(&mut latest);
        if !std::mem::replace(&mut latest.is_announced, true) {
            (self.wake)();
        }
    }
}
