//! Both ends of an export in one process.

use std::ops::Deref;
use std::path::PathBuf;

use cuda_gl_interop::ipc::{ExportOptions, FrameShape, IpcExport, IpcImport, Policy};
use cuda_gl_interop::{Element, Result, RowOrder};

use super::{PATIENCE, cuda};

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

/// Runs `action` on another thread, and serves the export until it is done.
pub fn while_serving<T: Element, R: Send>(
    export: &IpcExport<T>,
    action: impl FnOnce() -> R + Send,
) -> R {
    std::thread::scope(|scope| {
        let other = scope.spawn(action);
        while !other.is_finished() {
            export.serve(std::time::Duration::from_micros(200)).unwrap();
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
