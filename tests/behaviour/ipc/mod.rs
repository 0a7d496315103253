//! Frames and memory between processes.

mod clients;
mod connections;
mod frames;
mod peer;
mod processes;
mod turns;
mod untrusted;

use std::sync::Arc;
use std::time::Duration;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::ipc::{FrameShape, IpcExport, IpcImport};

pub use self::peer::Peer;
use crate::fill;
use crate::support::driver::TestDriver;
use crate::support::{Kernels, PATIENCE, cuda, exclusive, open_descriptors, pattern};

const BRIEF: Duration = Duration::from_millis(5);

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
    pub fn next(&self, import: &mut IpcImport<u32>) -> cuda_gl_interop::Result<u64> {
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

/// Runs a test, then checks that it left no descriptor and no driver object.
fn without_gl(test: impl FnOnce(&Compute)) {
    let (_exclusive, compute) = (exclusive(), Compute::new());
    warm_up(&compute);
    let held = || (open_descriptors(), TestDriver::loaded().map(|driver| driver.live_objects()));
    let before = held();
    test(&compute);
    cuda().synchronize().unwrap();
    // The driver's thread may hold on to a closed socket for a moment.
    crate::support::eventually(|| (held() <= before).then_some(()));
    assert_eq!(held().1, before.1);
}

/// A real driver opens descriptors of its own on first use.
fn warm_up(compute: &Compute) {
    use crate::support::ipc::{Place, every, join, shape};
    let place = Place::new();
    let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
    let mut import = join(&export, &place);
    compute.send(&mut export, shape(8, 8));
    compute.next(&mut import).unwrap();
}
