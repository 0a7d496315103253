//! The rules for frames, where only the test driver can arrange the case exactly.

use std::time::Duration;

use cuda_gl_interop::Error;
use cuda_gl_interop::channel::{ChannelOptions, cuda_to_gl, gl_to_cuda};
use cuda_gl_interop::ipc::{ExportOptions, GlExport, IpcExport, IpcImport};

use crate::support::driver::TestDriver;
use crate::support::ipc::{Compute, Place, every, join, shape};
use crate::support::{PATIENCE, cuda, exclusive, on_route};
use crate::{assert_error, fill};

#[test]
fn each_redraw_has_a_new_frame_behind_queued_redraws() {
    for route in ["shared", "mapped", "host-copy"] {
        for queued in [1, 2, 3] {
            on_route(route, |rig| {
                let driver = TestDriver::get();
                let (mut sender, mut receiver) =
                    cuda_to_gl::<u32, ()>(rig, 4, 4, ChannelOptions::new()).unwrap();
                driver.set(c"queued_fences", queued);
                for redraw in 1..=20 {
                    for _ in 0..3 {
                        sender.acquire(&rig.stream, PATIENCE).unwrap().publish(()).unwrap();
                        rig.stream.synchronize().unwrap();
                    }
                    std::thread::sleep(Duration::from_millis(2));
                    assert_eq!(receiver.latest().unwrap().unwrap().sequence(), 3 * redraw);
                }
            });
        }
    }
}

#[test]
fn with_no_fence_for_other_threads_publishing_waits_for_gl() {
    on_route("shared", |rig| {
        TestDriver::get().set(c"no_host_nodes", 1);
        let (mut sender, mut receiver) =
            gl_to_cuda::<u32, ()>(rig, 1, 1, ChannelOptions::new()).unwrap();
        let mut slot = sender.acquire(PATIENCE).unwrap();
        slot.write(0, &[7]).unwrap();
        slot.publish(()).unwrap();
        let frame = receiver.try_recv(&rig.stream).unwrap().unwrap();
        assert_eq!(rig.stream.clone_dtoh(&frame).unwrap(), [7]);

        let place = Place::new();
        let mut export = GlExport::<u32>::new(rig, &*place, every(2)).unwrap();
        let mut import = join(&export, &place);
        let mut slot = export.acquire(shape(1, 1), PATIENCE).unwrap();
        slot.write(0, &[8]).unwrap();
        slot.publish().unwrap();
        let frame = import.try_recv(&rig.stream).unwrap().unwrap();
        assert_eq!(rig.stream.clone_dtoh(&frame).unwrap(), [8]);
    });
}

#[test]
fn a_new_size_does_not_wait_for_another_streams_kernel() {
    let _exclusive = exclusive();
    let compute = Compute::new();
    let busy = cuda().new_stream().unwrap();
    let place = Place::new();
    let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
    let has_waited = TestDriver::get().blocks(&busy, || {
        for side in [8, 1500, 8, 1500] {
            for _ in 0..4 {
                compute.send(&mut export, shape(side, side));
            }
        }
    });
    assert!(!has_waited);
}

#[test]
fn an_export_that_never_waits_does_not_and_loses_no_last_frame() {
    let _exclusive = exclusive();
    let compute = Compute::new();
    let place = Place::new();
    let mut export =
        IpcExport::<u32>::new(&cuda(), &*place, ExportOptions::new().wait(false)).unwrap();
    let mut import = IpcImport::connect(&cuda(), &*place, PATIENCE).unwrap();
    let has_waited = TestDriver::get().blocks(&compute.stream, || {
        for step in 1..=400 {
            let side = if step % 100 == 50 { 1000 } else { 4 };
            let mut slot = export.try_acquire(shape(side, side), &compute.stream).unwrap().unwrap();
            fill!(compute.kernels, compute.stream, slot, step);
            slot.publish().unwrap();
        }
    });
    assert!(!has_waited);
    while compute.next(&mut import).unwrap() != 400 {}
}

#[test]
fn a_frame_that_found_no_memory_comes_again_even_after_its_exporter_has_gone() {
    let _exclusive = exclusive();
    let compute = Compute::new();
    let place = Place::new();
    let mut export = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
    let mut import = join(&export, &place);
    compute.send(&mut export, shape(4, 4));
    drop(export);
    TestDriver::get().fail(c"cuMemImportFromShareableHandle", 0, 3, 2);
    for _ in 0..3 {
        assert_error!(compute.next(&mut import), Error::OutOfMemory { .. });
    }
    assert_eq!(compute.next(&mut import).unwrap(), 1);
}
