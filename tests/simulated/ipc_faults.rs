//! The sweep of failures, over the paths between processes.

use std::fs::{Permissions, set_permissions};
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;

use cuda_gl_interop::cudarc::driver::DevicePtrMut;
use cuda_gl_interop::format::{R8, R32F};
use cuda_gl_interop::ipc::{
    FrameShape, GlExport, IpcBuffer, IpcError, IpcExport, IpcImport, LegacyExport,
};
use cuda_gl_interop::{Attachment, Error, ImageShape, RegisterFlags as Flags, RowOrder};

use crate::assert_error;
use crate::support::driver::TestDriver;
use crate::support::ipc::{Compute, Place, every, shape, try_join};
use crate::support::{PATIENCE, Rig, cuda, eventually, exclusive};
use crate::sweep::{column, persist, sweep, upload};

fn expect(rig: &Rig, import: &mut IpcImport<u8>, stamp: u8) {
    persist(|| {
        let frame = import.recv(&rig.stream, PATIENCE)?;
        let bytes = persist(|| rig.stream.clone_dtoh(&frame.slice(..1)?).map_err(Error::from));
        assert_eq!((frame.sequence(), bytes[0]), (stamp.into(), stamp));
        Ok(())
    });
}

#[test]
fn an_export_loses_no_frame() {
    sweep(|rig| {
        let (place, stream) = (Place::new(), &rig.stream);
        let mut export = persist(|| IpcExport::new(&cuda(), &*place, every(2)));
        let mut import = persist(|| try_join(&export, &place));
        let mut buffer = persist(|| rig.create_buffer_from(&[1u8], Flags::NONE));
        let mut image =
            persist(|| rig.create_image::<R8>(ImageShape::texture_2d(1, 1), Flags::NONE));
        persist(|| image.write(0, 0, &[2], RowOrder::TopFirst));
        persist(|| export.publish_buffer(&mut buffer, shape(1, 1), stream, PATIENCE));
        persist(|| export.publish_image(&mut image, RowOrder::TopFirst, stream, PATIENCE));
        (1..=2).for_each(|stamp| expect(rig, &mut import, stamp));
        persist(|| {
            let mut slot = export.acquire(shape(1 << 17, 1), stream, PATIENCE)?;
            upload(rig, &mut slot, 3)?;
            slot.publish()
        });
        expect(rig, &mut import, 3);
    });
}

#[test]
fn a_gl_export_loses_no_frame() {
    sweep(|rig| {
        let place = Place::new();
        let mut export = persist(|| GlExport::new(rig, &*place, every(2)));
        let mut import = persist(|| try_join(&export, &place));
        for stamp in 1..=3 {
            persist(|| {
                let mut slot = export.acquire(shape(stamp.into(), 1), PATIENCE)?;
                slot.write(0, &[stamp])?;
                slot.publish()
            });
            expect(rig, &mut import, stamp);
        }
    });
}

#[test]
fn an_exported_capture_is_turned_over_once() {
    sweep(|rig| {
        let (place, color) = (Place::new(), Attachment::color(column(rig), 0));
        // Its kernels keep an event for each of the last streams, which would count as a leak.
        let interop = persist(|| rig.builder.clone().build_on(&rig.context));
        let mut export = persist(|| GlExport::new(&interop, &*place, every(2)));
        let mut import: IpcImport<f32> = persist(|| try_join(&export, &place));
        for _ in 0..3 {
            persist(|| {
                let mut slot =
                    export.acquire(FrameShape::new(1, 2, RowOrder::TopFirst), PATIENCE)?;
                slot.capture::<R32F>(color)?;
                slot.publish()
            });
            assert!(persist(|| export.flush(PATIENCE)));
            persist(|| {
                let frame = import.recv(&rig.stream, PATIENCE)?;
                assert_eq!(persist(|| Ok(rig.stream.clone_dtoh(&frame)?)), [0.5, 0.25]);
                Ok(())
            });
        }
    });
}

#[test]
fn a_turn_is_never_lost_and_a_legacy_export_recovers() {
    sweep(|rig| {
        let mut first = persist(|| IpcBuffer::<u8>::create(&cuda(), 1));
        let mut second = persist(|| IpcBuffer::<u8>::open(&cuda(), first.ticket()));
        persist(|| upload(rig, &mut first.turn(&rig.stream, PATIENCE)?, 7));
        persist(|| first.pass(PATIENCE));
        assert_eq!(
            persist(|| Ok(rig.stream.clone_dtoh(&second.turn(&rig.stream, PATIENCE)?)?)),
            [7]
        );
        let mut legacy = persist(|| LegacyExport::new(&cuda(), 1));
        persist(|| legacy.stage_slice(&second.turn(&rig.stream, PATIENCE)?, &rig.stream));
    });
}

#[test]
fn an_import_that_cannot_map_a_frame_moves_on_to_the_exporters_successor() {
    let (_exclusive, compute, place) = (exclusive(), Compute::new(), Place::new());
    let mut first = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
    let mut import = try_join(&first, &place).unwrap();
    compute.send(&mut first, shape(4, 4));
    TestDriver::get().fail_always(c"cuMemImportFromShareableHandle", 999);
    (0..3).for_each(|_| assert_eq!(compute.next(&mut import).unwrap_err().code(), Some(999)));
    drop(first);
    assert!(matches!(compute.next(&mut import), Err(Error::Disconnected { .. })));

    TestDriver::get().heal();
    let mut second = IpcExport::new(&cuda(), &*place, every(2)).unwrap();
    eventually(|| {
        assert!(import.try_recv(&compute.stream).unwrap().is_none());
        (second.readers() == 1).then_some(())
    });
    assert_eq!(compute.send(&mut second, shape(4, 4)), compute.next(&mut import).unwrap());
}

#[test]
fn a_dropped_export_does_not_deliver_a_frame_whose_work_failed() {
    let (_exclusive, compute, place) = (exclusive(), Compute::new(), Place::new());
    let mut export = IpcExport::<u32>::new(&cuda(), &*place, every(2)).unwrap();
    let (mut import, driver) = (try_join(&export, &place).unwrap(), TestDriver::get());
    // No zeroing may be queued below: a real fault ends the queued work, and this one does not.
    for _ in 0..2 {
        assert_eq!(compute.send(&mut export, shape(4, 4)), compute.next(&mut import).unwrap());
    }
    driver.blocks(&compute.stream, || {
        let mut slot = export.acquire(shape(4, 4), &compute.stream, PATIENCE).unwrap();
        drop(DevicePtrMut::device_ptr_mut(&mut slot, &compute.stream));
        slot.publish().unwrap();
        // Unlike a real fault, this leaves the reader a working context.
        driver.fail_always(c"", 700);
        drop(export);
    });
    driver.heal();
    assert_error!(import.recv(&compute.stream, PATIENCE), Error::Disconnected { .. });
}

#[test]
fn a_frame_that_outlives_its_import_keeps_no_other_slot_mapped() {
    let (_exclusive, compute, place) = (exclusive(), Compute::new(), Place::new());
    let mut export = IpcExport::<u32>::new(&cuda(), &*place, every(4)).unwrap();
    let mut import: IpcImport = try_join(&export, &place).unwrap();
    (0..4).for_each(|_| _ = compute.send(&mut export, shape(4, 4)));
    let mut kept: Vec<_> =
        (0..4).map(|_| import.recv(&compute.stream, PATIENCE).unwrap().keep()).collect();
    kept.truncate(1);
    cuda().synchronize().unwrap();
    assert_eq!(TestDriver::get().count(["cuMemUnmap"], || drop(import)), [3]);
}

/// An exporter sets the mode after it has bound the socket, and the import wakes in between.
#[cfg(unix)]
#[test]
fn a_new_socket_is_given_time_to_let_other_users_in() {
    const NOBODY: u32 = 65534;
    let (_exclusive, compute, place) = (exclusive(), Compute::new(), Place::new());
    let mut import = IpcImport::<u32>::new(&cuda(), &*place).unwrap();
    assert!(import.try_recv(&compute.stream).unwrap().is_none());
    let _bound = std::os::unix::net::UnixListener::bind(&*place).unwrap();
    set_permissions(&*place, Permissions::from_mode(0o000)).unwrap();
    std::thread::spawn(move || {
        // Modes do not stop root. This changes the one thread, and does nothing for other users.
        unsafe { libc::setfsuid(NOBODY) };
        assert!(import.try_recv(&compute.stream).unwrap().is_none());
        assert_error!(import.recv(&compute.stream, PATIENCE), Error::Ipc(IpcError::Denied));
    })
    .join()
    .unwrap();
}
