//! Both ends of an export in one process.

use std::ops::Deref;
#[cfg(unix)]
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::ipc::{ExportOptions, FrameShape, IpcExport, IpcImport, Policy};
use cuda_gl_interop::{Element, Result, RowOrder};

#[cfg(unix)]
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Kernels, PATIENCE, cuda, pattern};
use crate::fill;

/// A socket's path in a directory of its own.
pub struct Place {
    path: PathBuf,
    pub directory: tempfile::TempDir,
}

impl Place {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { path: directory.path().join("socket"), directory }
    }
}

impl Deref for Place {
    type Target = PathBuf;

    fn deref(&self) -> &PathBuf {
        &self.path
    }
}

pub fn shape(width: u32, height: u32) -> FrameShape {
    FrameShape::new(width, height, RowOrder::TopFirst)
}

pub fn every(slots: usize) -> ExportOptions {
    ExportOptions::new().policy(Policy::Every).slots(slots)
}

/// For a test of what the export's own calls do.
pub fn unthreaded(options: ExportOptions) -> ExportOptions {
    options.serving_thread(false)
}

/// Runs `action` on another thread, and serves the export until it is done.
pub fn while_serving<T: Element, R: Send>(
    export: &IpcExport<T>,
    action: impl FnOnce() -> R + Send,
) -> R {
    std::thread::scope(|scope| {
        let other = scope.spawn(action);
        while !other.is_finished() {
            export.serve(Duration::from_micros(200)).unwrap();
        }
        other.join().unwrap()
    })
}

pub fn try_join<T: Element, U: Element>(
    export: &IpcExport<T>,
    place: &Place,
) -> Result<IpcImport<U>> {
    while_serving(export, || IpcImport::connect(&cuda(), &**place, PATIENCE))
}

pub fn join<T: Element>(export: &IpcExport<T>, place: &Place) -> IpcImport<T> {
    try_join(export, place).unwrap()
}

#[cfg(unix)]
pub fn is_readable(source: impl AsFd, timeout: Duration) -> bool {
    let timeout = Timespec::try_from(timeout).unwrap();
    poll(&mut [PollFd::new(&source, PollFlags::IN)], Some(&timeout)).unwrap() == 1
}

/// All that a process with no GL has.
pub struct Compute {
    pub stream: Arc<CudaStream>,
    pub kernels: Kernels,
}

impl Compute {
    pub fn new() -> Self {
        Self { stream: cuda().new_stream().unwrap(), kernels: Kernels::load(&cuda()) }
    }

    /// Publishes a frame that a late kernel stamps with its sequence number.
    pub fn send(&self, export: &mut IpcExport<u32>, shape: FrameShape) -> u64 {
        let stamp = export.counts().published as u32 + 1;
        let mut slot = export.acquire(shape, &self.stream, PATIENCE).unwrap();
        fill!(
            self.kernels,
            self.stream,
            slot,
            stamp,
            if stamp.is_multiple_of(4) { 300 } else { 0 }
        );
        slot.publish().unwrap()
    }

    /// The next frame's sequence number, with every word checked.
    pub fn next(&self, import: &mut IpcImport<u32>) -> Result<u64> {
        let frame = import.recv(&self.stream, PATIENCE)?;
        let words = self.stream.clone_dtoh(&frame).unwrap();
        assert!(
            words == pattern(frame.len(), frame.sequence() as u32),
            "{} is torn",
            frame.sequence()
        );
        Ok(frame.sequence())
    }
}
