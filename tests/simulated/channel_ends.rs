//! Channels beside a faulting kernel, a busy GPU, a slow wake-up, and ends that leave.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use cuda_gl_interop::channel::{ChannelOptions, cuda_to_gl, gl_to_cuda};
use cuda_gl_interop::ipc::{ExportOptions, IpcExport};
use cuda_gl_interop::{Cause, Error};

use crate::support::channel::every;
use crate::support::driver::TestDriver;
#[cfg(unix)]
use crate::support::ipc::is_readable;
use crate::support::ipc::{Compute, Place, join, shape};
use crate::support::{PATIENCE, Rig, cuda, eventually, exclusive, on_route};
use crate::{assert_error, support};

const ROUTES: [&str; 3] = ["shared", "mapped", "host-copy"];

fn is_broken(error: &Error) -> bool {
    error.cause() == Some(Cause::BrokenContext)
}

/// A broken context leaks by design, so this checks for no leaks.
fn until_a_fault(test: impl Fn(&Rig, TestDriver)) {
    for route in ROUTES {
        let _exclusive = exclusive();
        test(&Rig::new(route), TestDriver::get());
        TestDriver::get().reset();
        let _stored_by_a_drop = cuda().check_err();
    }
}

#[test]
fn a_writers_fault_reaches_both_ends() {
    until_a_fault(|rig, driver| {
        let (wake, woken) = mpsc::channel();
        let options = every(2).wake(move || _ = wake.send(()));
        let (mut sender, mut receiver) = cuda_to_gl::<u32, ()>(rig, 4, 4, options).unwrap();
        driver.hold(&rig.stream);
        driver.fault(&rig.stream);
        (0..2)
            .for_each(|_| _ = sender.acquire(&rig.stream, PATIENCE).unwrap().publish(()).unwrap());
        let stream = rig.stream.clone();
        let worker = std::thread::spawn(move || sender.acquire(&stream, PATIENCE).map(drop));
        woken.recv_timeout(PATIENCE).expect("the waiting worker sent no wake-up");
        assert!(receiver.latest().unwrap().is_none());
        driver.release();
        woken.recv_timeout(PATIENCE).expect("the fault sent no wake-up");
        assert_error!(worker.join().unwrap(), error if is_broken(error));
        assert_error!(receiver.latest(), error if is_broken(error));
    });
}

#[test]
fn a_readers_fault_reaches_both_ends() {
    until_a_fault(|rig, driver| {
        let (wake, woken) = mpsc::channel();
        let options = every(2).wake(move || _ = wake.send(()));
        let (mut sender, mut receiver) = gl_to_cuda::<u32, ()>(rig, 4, 4, options).unwrap();
        sender.try_acquire().unwrap().unwrap().publish(()).unwrap();
        assert!(sender.flush(PATIENCE).unwrap());
        let frame = receiver.recv(&rig.stream, PATIENCE).unwrap();
        driver.hold(&rig.stream);
        driver.fault(&rig.stream);
        drop(frame);
        let stream = rig.stream.clone();
        let worker = std::thread::spawn(move || receiver.recv(&stream, PATIENCE).map(drop));
        driver.release();
        // The frame's own hand-over may wake first, and each wake-up needs a call before the next.
        loop {
            woken.recv_timeout(PATIENCE).expect("the fault sent no wake-up");
            if sender.try_acquire().is_err() {
                break;
            }
        }
        assert_error!(worker.join().unwrap(), error if is_broken(error));
        assert_error!(sender.try_acquire(), error if is_broken(error));
    });
}

#[cfg(unix)]
#[test]
fn a_fault_ends_an_exporters_wait_and_wakes_an_importers_event_loop() {
    until_a_fault(|rig, driver| {
        let (compute, place) = (Compute::new(), Place::new());
        let mut export = IpcExport::<u32>::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        let mut import = join(&export, &place);
        driver.hold(&rig.stream);
        driver.fault(&rig.stream);
        for sequence in 1..=3 {
            export.acquire(shape(4, 4), &compute.stream, PATIENCE).unwrap().publish().unwrap();
            assert!(export.flush(PATIENCE).unwrap());
            assert_eq!(import.try_recv(&rig.stream).unwrap().is_some(), sequence < 3);
        }
        assert!(!is_readable(&import, Duration::ZERO));
        export.acquire(shape(4, 4), &rig.stream, PATIENCE).unwrap().publish().unwrap();
        driver.release();
        assert_error!(export.flush(PATIENCE), error if is_broken(error));
        assert!(is_readable(&import, PATIENCE));
        assert_error!(import.try_recv(&rig.stream), error if is_broken(error));
    });
}

#[cfg(unix)]
#[test]
fn a_fault_wakes_an_importer_whose_exporter_is_idle() {
    until_a_fault(|rig, driver| {
        let (compute, place) = (Compute::new(), Place::new());
        let mut export = IpcExport::<u32>::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        let mut import = join(&export, &place);
        export.acquire(shape(4, 4), &compute.stream, PATIENCE).unwrap().publish().unwrap();
        let frame = import.recv(&rig.stream, PATIENCE).unwrap();
        driver.hold(&rig.stream);
        driver.fault(&rig.stream);
        drop(frame);
        driver.release();
        assert!(is_readable(&import, PATIENCE));
        assert_error!(import.try_recv(&rig.stream), error if is_broken(error));
    });
}

#[test]
fn at_most_one_wake_up_is_pending() {
    for route in ROUTES {
        on_route(route, |rig| {
            let (driver, wakes) = (TestDriver::get(), Arc::new(AtomicU32::new(0)));
            let counter = wakes.clone();
            let options = ChannelOptions::new().wake(move || _ = counter.fetch_add(1, SeqCst));
            let (mut sender, mut receiver) = cuda_to_gl::<u32, ()>(rig, 4, 4, options).unwrap();
            let mut publish =
                || sender.acquire(&rig.stream, PATIENCE).unwrap().publish(()).unwrap();
            driver.hold(&rig.stream);
            let callbacks =
                driver.count(["cuStreamAddCallback"], || (0..4).for_each(|_| _ = publish()));
            driver.release();
            assert_eq!(callbacks, [1]);
            (0..500).for_each(|_| _ = publish());
            rig.stream.synchronize().unwrap();
            eventually(|| (wakes.load(SeqCst) > 0).then_some(()));
            assert_eq!(wakes.load(SeqCst), 1);

            assert_eq!(receiver.latest().unwrap().unwrap().sequence(), 504);
            publish();
            eventually(|| (wakes.load(SeqCst) == 2).then_some(()));
        });
    }
}

#[test]
fn after_a_resize_the_gl_end_does_not_wait_for_running_kernels() {
    for route in ROUTES {
        on_route(route, |rig| {
            let (driver, busy) = (TestDriver::get(), cuda().new_stream().unwrap());
            let (mut sender, mut receiver) = cuda_to_gl::<u32, ()>(rig, 4, 4, every(2)).unwrap();
            let (mut gl_sender, mut cuda_receiver) =
                gl_to_cuda::<u32, ()>(rig, 4, 4, every(2)).unwrap();
            sender.acquire(&rig.stream, PATIENCE).unwrap().publish(()).unwrap();
            gl_sender.try_acquire().unwrap().unwrap().publish(()).unwrap();
            receiver.resize(9, 9).and(gl_sender.resize(9, 9)).unwrap();
            let has_waited = driver.blocks(&busy, || {
                for _ in 0..5 {
                    eventually(|| receiver.try_recv().unwrap().map(drop));
                    eventually(|| {
                        assert!(receiver.try_recv().unwrap().is_none());
                        sender
                            .try_acquire(&rig.stream)
                            .unwrap()
                            .map(|slot| slot.publish(()).unwrap())
                    });
                    assert!(gl_sender.flush(PATIENCE).unwrap());
                    drop(cuda_receiver.recv(&rig.stream, PATIENCE).unwrap());
                    eventually(|| {
                        gl_sender.try_acquire().unwrap().map(|slot| slot.publish(()).unwrap())
                    });
                }
            });
            assert!(!has_waited);
        });
    }
}

#[test]
fn an_idle_cuda_end_that_outlives_the_interop_leaks_nothing() {
    for route in ROUTES {
        let (_exclusive, driver) = (exclusive(), TestDriver::get());
        let (before, rig) = (driver.live_objects(), Rig::new(route));
        let (mut sender, receiver) = cuda_to_gl::<u32, ()>(&rig, 4, 4, every(4)).unwrap();
        sender.acquire(&rig.stream, PATIENCE).unwrap().publish(()).unwrap();
        let (mut gl_sender, mut cuda_receiver) =
            gl_to_cuda::<u32, ()>(&rig, 2, 1, every(4)).unwrap();
        let mut slot = gl_sender.try_acquire().unwrap().unwrap();
        slot.write(0, &support::pattern(2, 5)).unwrap();
        slot.publish(()).unwrap();
        let stream = rig.stream.clone();
        drop((receiver, gl_sender, rig));

        let frame = cuda_receiver.recv(&stream, PATIENCE).unwrap();
        assert_eq!(stream.clone_dtoh(&frame).unwrap(), support::pattern(2, 5));
        drop(frame);
        drop((sender, cuda_receiver, stream));
        assert_eq!(driver.live_objects(), before, "on {route}");
    }
}

#[test]
fn no_stream_of_the_callers_is_kept_past_a_frame() {
    on_route("shared", |rig| {
        let (stream, place) = (cuda().new_stream().unwrap(), Place::new());
        let (mut sender, _receiver) = cuda_to_gl::<u32, ()>(rig, 4, 4, every(2)).unwrap();
        sender.acquire(&stream, PATIENCE).unwrap().publish(()).unwrap();
        let mut export = IpcExport::<u32>::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        let mut import = join(&export, &place);
        export.acquire(shape(4, 4), &stream, PATIENCE).unwrap().publish().unwrap();
        drop(import.recv(&stream, PATIENCE).unwrap());
        assert_eq!(Arc::strong_count(&stream), 1);
    });
}

#[test]
fn a_value_whose_drop_panics_leaves_the_worker_no_unmapped_slot() {
    struct Panics(bool);
    impl Drop for Panics {
        fn drop(&mut self) {
            assert!(!self.0, "as the test wants");
        }
    }
    on_route("mapped", |rig| {
        let (mut sender, mut receiver) = cuda_to_gl::<u32, _>(rig, 4, 4, every(2)).unwrap();
        for panics in [true, false] {
            sender.acquire(&rig.stream, PATIENCE).unwrap().publish(Panics(panics)).unwrap();
        }
        rig.stream.synchronize().unwrap();
        eventually(|| receiver.latest().unwrap().map(drop));
        let advance = || eventually(|| receiver.latest().unwrap().unwrap().is_new().then_some(()));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(advance)).is_err());
        eventually(|| {
            let written = sender.try_acquire(&rig.stream).unwrap().map(|mut slot| {
                rig.stream.memcpy_htod(&support::pattern(16, 1), &mut slot).unwrap();
                rig.stream.synchronize().unwrap();
            });
            receiver.latest().map(|_| written).unwrap()
        });
    });
}
