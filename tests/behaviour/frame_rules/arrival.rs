//! A published frame arrives with no further call, and under `Every` each one does.

use std::time::Duration;

use cuda_gl_interop::channel::Policy;
use cuda_gl_interop::glow::HasContext;
use cuda_gl_interop::ipc::{ExportOptions, GlExport, IpcExport, IpcImport};
use cuda_gl_interop::{Attachment, Error, FrameLayout, RowOrder, Scalar, TensorLayout};

use super::transports::{Filling, each_transport};
use crate::support::ipc::{Compute, Place, every, shape, unthreaded};
use crate::support::planes::{NAMES, camera, scene};
use crate::support::{PATIENCE, cuda, each_channel_route, exclusive, on_a_thread};
use crate::{assert_error, fill};

fn one_byte() -> FrameLayout {
    FrameLayout::new([("step", TensorLayout::new(Scalar::U8, &[1]).unwrap())]).unwrap()
}

#[test]
fn a_rendering_arrives_while_the_gl_thread_idles() {
    let (width, height) = scene::SIZE;
    let layout = camera(width, height, RowOrder::TopFirst);
    for policy in [Policy::Newest, Policy::Every] {
        each_transport(&layout, policy, |rig, mut writer, mut reader| {
            let target = scene::create(rig.gl());
            let sources = [
                Attachment::color(target, 0),
                Attachment::depth(target),
                Attachment::color(target, 1),
            ];
            let planes: Vec<_> = NAMES.into_iter().zip(sources.map(Filling::Attachment)).collect();
            for stamp in 1..=5 {
                scene::draw(rig.gl(), stamp);
                writer.publish(&planes).unwrap();
                let received = on_a_thread(|| reader.recv(NAMES));
                assert_eq!(received, scene::expected(stamp, RowOrder::TopFirst));
            }
            unsafe { rig.gl().delete_framebuffer(target) };
        });
    }
}

#[test]
fn so_does_that_of_an_export_with_no_thread() {
    each_channel_route(|rig| {
        let place = Place::new();
        let mut export = GlExport::<u32>::new(rig, &*place, unthreaded(every(2))).unwrap();
        let mut import = IpcImport::<u32>::new(&cuda(), &*place).unwrap();
        let mut slot = export.acquire(shape(2, 1), PATIENCE).unwrap();
        slot.write(0, &[4, 5]).unwrap();
        slot.publish().unwrap();
        let frame = import.recv(&rig.stream, PATIENCE).unwrap();
        assert_eq!(rig.stream.clone_dtoh(&frame).unwrap(), [4, 5]);
    });
}

#[test]
fn every_frame_reaches_a_reader_that_is_slow_to_start() {
    each_transport(&one_byte(), Policy::Every, |_, mut writer, mut reader| {
        let steps = std::thread::scope(|scope| {
            let worker = scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(50));
                [(); 9].map(|()| reader.recv(["step"])[0][0])
            });
            for step in 1..=9 {
                writer.publish(&[("step", Filling::Host(&[step]))]).unwrap();
            }
            worker.join().unwrap()
        });
        assert_eq!(steps, [1, 2, 3, 4, 5, 6, 7, 8, 9]);
    });
}

#[test]
fn the_last_frame_is_never_the_one_that_is_left_out() {
    each_transport(&one_byte(), Policy::Newest, |_, mut writer, mut reader| {
        for step in 1..=100 {
            writer.publish(&[("step", Filling::Host(&[step]))]).unwrap();
        }
        while reader.recv(["step"]) != [[100]] {}
    });
}

#[test]
fn frames_before_the_first_recv_arrive_whoever_starts_first() {
    let _exclusive = exclusive();
    let compute = Compute::new();
    for opened_at in 0..3 {
        let place = Place::new();
        let open = |step| (step == opened_at).then(|| IpcImport::new(&cuda(), &*place).unwrap());
        let before_the_export = open(0);
        let mut export = IpcExport::new(&cuda(), &*place, every(3)).unwrap();
        let before_the_frames = open(1);
        for _ in 0..3 {
            compute.send(&mut export, shape(4, 4));
        }
        let mut import = before_the_export.or(before_the_frames).or(open(2)).unwrap();
        // An import that has found its exporter gets the frames even if that ends first.
        let _export = (opened_at == 0).then_some(export);
        assert_eq!([(); 3].map(|()| compute.next(&mut import).unwrap()), [1, 2, 3]);
    }
}

#[test]
fn an_import_that_starts_first_is_a_reader_with_no_call() {
    let (_exclusive, compute, place) = (exclusive(), Compute::new(), Place::new());
    let mut import = IpcImport::new(&cuda(), &*place).unwrap();
    let mut export = IpcExport::new(&cuda(), &*place, every(3)).unwrap();
    export.wait_for_readers(1, PATIENCE).unwrap();
    #[cfg(unix)]
    assert!(crate::support::ipc::is_readable(&import, PATIENCE));
    for _ in 0..3 {
        compute.send(&mut export, shape(4, 4));
    }
    drop(export);
    assert_eq!([(); 3].map(|()| compute.next(&mut import).unwrap()), [1, 2, 3]);
}

#[test]
fn an_export_that_never_waits_ends_on_its_last_frame() {
    let _exclusive = exclusive();
    let Compute { stream, kernels } = &Compute::new();
    let place = Place::new();
    let refused = IpcExport::<u32>::new(&cuda(), &*place, every(3).wait(false));
    assert_error!(refused, Error::InvalidArgument { argument: "wait", .. });
    let mut export =
        IpcExport::<u32>::new(&cuda(), &*place, ExportOptions::new().wait(false)).unwrap();
    let mut import = IpcImport::<u32>::connect(&cuda(), &*place, PATIENCE).unwrap();
    for step in 1..=100 {
        let mut slot = export.try_acquire(shape(step, 4), stream).unwrap().expect("it would wait");
        fill!(kernels, stream, slot, step, 2000);
        slot.publish().unwrap();
    }
    let compute = Compute::new();
    while compute.next(&mut import).unwrap() != 100 {}
}
