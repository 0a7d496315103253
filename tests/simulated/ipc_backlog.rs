//! Exports and imports while the GPU is behind, which only the test driver can arrange exactly.

use std::ffi::c_void;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use cuda_gl_interop::cudarc::driver::DevicePtr;
use cuda_gl_interop::ipc::{ExportOptions, GlExport, IpcExport};

use crate::fill;
use crate::support::driver::TestDriver;
use crate::support::ipc::{Compute, Place, every, is_readable, join, shape};
use crate::support::raw::symbol;
use crate::support::{PATIENCE, cuda, exclusive, on_route, pattern};

/// How many gates are shut, and how many the driver's thread has yet to pass.
static GATES: (Mutex<(u32, u32)>, Condvar) = (Mutex::new((0, 0)), Condvar::new());

/// No event is done, and the driver's thread stops at each gate until it is opened.
struct Behind;

impl Behind {
    fn new() -> Self {
        TestDriver::get().fail_always(c"cuEventQuery", 600);
        Self
    }

    fn add_gate(&self) {
        extern "C" fn pass(_: *mut c_void) {
            GATES
                .1
                .wait_while(GATES.0.lock().unwrap(), |(shut, ahead)| ahead <= shut)
                .unwrap()
                .1 -= 1;
            GATES.1.notify_all();
        }
        let mut gates = GATES.0.lock().unwrap();
        *gates = (gates.0 + 1, gates.1 + 1);
        cuda().bind_to_thread().unwrap();
        let launch = symbol::<extern "C" fn(usize, extern "C" fn(*mut c_void), usize) -> i32>(
            "cuLaunchHostFunc",
        );
        assert_eq!(launch.unwrap()(0, pass, 0), 0);
    }

    fn open_gate(&self) {
        GATES.0.lock().unwrap().0 -= 1;
        GATES.1.notify_all();
    }

    fn send_three(&self, compute: &Compute, export: &mut IpcExport<u32>) {
        for _ in 0..3 {
            self.add_gate();
            compute.send(export, shape(8, 8));
        }
    }
}

/// Returns once the driver's thread has caught up.
impl Drop for Behind {
    fn drop(&mut self) {
        TestDriver::get().heal();
        self.add_gate();
        let mut gates = GATES.0.lock().unwrap();
        gates.0 = 0;
        GATES.1.notify_all();
        drop(GATES.1.wait_while(gates, |(_, ahead)| *ahead > 0));
    }
}

#[test]
fn a_ring_that_shrinks_and_grows_again_keeps_its_readers() {
    let (_exclusive, compute, place) = (exclusive(), Compute::new(), Place::new());
    let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
    let mut first = join(&export, &place);
    (0..2).for_each(|_| Behind::new().send_three(&compute, &mut export));
    assert_eq!(compute.next(&mut first).unwrap(), 6);

    let behind = Behind::new();
    behind.send_three(&compute, &mut export);
    drop(first);
    assert!(export.try_acquire(shape(8, 8), &compute.stream).unwrap().is_none());
    let mut second = join(&export, &place);
    behind.open_gate();
    let held = second.recv(&compute.stream, PATIENCE).unwrap();
    compute.send(&mut export, shape(8, 8));
    drop(behind);
    (0..6).for_each(|_| _ = compute.send(&mut export, shape(8, 8)));
    assert!(export.flush(PATIENCE).unwrap() && export.readers() == 1);
    assert_eq!(compute.stream.clone_dtoh(&held).unwrap(), pattern(64, held.sequence() as u32));
}

#[test]
fn an_import_is_readable_only_when_it_can_take_the_frame() {
    let (_exclusive, compute, place) = (exclusive(), Compute::new(), Place::new());
    let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
    let mut import = join(&export, &place);
    let behind = Behind::new();
    behind.add_gate();
    for sequence in 1..=3 {
        compute.send(&mut export, shape(8, 8));
        TestDriver::get().fail(c"cuEventQuery", 0, 0, 0);
        // No callback gets past the gate to end a longer wait.
        assert!((0..1000).any(|_| export.flush(Duration::from_millis(1)).unwrap()));
        TestDriver::get().fail_always(c"cuEventQuery", 600);
        assert_eq!(is_readable(&import, Duration::ZERO), sequence < 3);
        assert_eq!(import.try_recv(&compute.stream).unwrap().is_some(), sequence < 3);
    }
    drop(behind);
    assert!(is_readable(&import, PATIENCE));
    assert_eq!(compute.next(&mut import).unwrap(), 3);
}

#[test]
fn allocating_a_slot_does_not_wait_for_earlier_frames() {
    let (_exclusive, compute, place) = (exclusive(), Compute::new(), Place::new());
    let mut export = IpcExport::<u32>::new(&cuda(), &*place, ExportOptions::new()).unwrap();
    let behind = Behind::new();
    behind.add_gate();
    let mut slot = export.acquire(shape(8, 8), &compute.stream, PATIENCE).unwrap();
    fill!(compute.kernels, compute.stream, slot, 77);
    let first_word = slot.device_ptr(&compute.stream).0 as *const u32;
    slot.publish().unwrap();
    assert!(export.try_acquire(shape(8, 8), &compute.stream).unwrap().is_some());
    assert!(!export.flush(Duration::ZERO).unwrap());
    // The test driver's memory is the host's, and it runs a kernel only when something waits for it.
    assert_ne!(unsafe { first_word.read_volatile() }, 77);
}

#[test]
fn a_flushed_gl_export_has_delivered_its_copy() {
    on_route("mapped", |rig| {
        let place = Place::new();
        let mut export = GlExport::<u32>::new(rig, &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        let behind = Behind::new();
        behind.add_gate();
        export.acquire(shape(8, 8), PATIENCE).unwrap().publish().unwrap();
        assert!(!export.flush(Duration::ZERO).unwrap());
        drop(behind);
        assert!(export.flush(PATIENCE).unwrap() && import.try_recv(&rig.stream).unwrap().is_some());
    });
}
