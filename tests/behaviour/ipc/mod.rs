//! Frames and memory between processes.

#[cfg(unix)]
mod clients;
mod connections;
mod frames;
mod gl_copies;
mod liveness;
mod peer;
mod planes;
mod processes;
mod turns;
#[cfg(unix)]
mod untrusted;

use std::time::Duration;

use cuda_gl_interop::ipc::IpcExport;

pub use self::peer::Peer;
use crate::support::driver::TestDriver;
use crate::support::ipc::{Compute, Place, every, join, shape};
use crate::support::{cuda, exclusive, open_descriptors};

const BRIEF: Duration = Duration::from_millis(5);

/// Runs a test, then checks that it left no descriptor and no driver object.
fn without_gl(test: impl FnOnce(&Compute)) {
    without_gl_killing(0, test);
}

/// On Windows each exporter that is killed may leave one handle, if it had copied that into this
/// process and not yet said so.
fn without_gl_killing(exporters: usize, test: impl FnOnce(&Compute)) {
    let (_exclusive, compute) = (exclusive(), Compute::new());
    warm_up(&compute);
    let held = || (open_descriptors(), TestDriver::loaded().map(|driver| driver.live_objects()));
    let mut before = held();
    if cfg!(windows) {
        before.0 += exporters;
    }
    test(&compute);
    cuda().synchronize().unwrap();
    // The driver's thread may hold on to a closed socket for a moment.
    crate::support::eventually(|| (held() <= before).then_some(()));
    assert_eq!(held().1, before.1);
}

/// A real driver opens descriptors of its own on first use.
fn warm_up(compute: &Compute) {
    let place = Place::new();
    let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
    let mut import = join(&export, &place);
    compute.send(&mut export, shape(8, 8));
    compute.next(&mut import).unwrap();
}
