//! Nobody waits for ever: beside forks, abandoned connections, early deaths and descriptor limits.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use cuda_gl_interop::Error;
use cuda_gl_interop::ipc::{ExportOptions, GlExport, IpcBuffer, IpcExport, IpcImport};

use super::{Peer, without_gl};
use crate::assert_error;
#[cfg(unix)]
use crate::support::ipc::is_readable;
use crate::support::ipc::{Place, every, join, shape, unthreaded};
#[cfg(unix)]
use crate::support::with_spare_descriptors;
use crate::support::{PATIENCE, cuda, each_channel_route, eventually};

#[test]
fn a_process_that_exits_without_dropping_its_export_delivers_every_frame() {
    without_gl(|compute| {
        let place = Place::new();
        let _exporter = Peer::start("write five and exit", &place);
        let mut import = IpcImport::<u32>::connect(&cuda(), &*place, PATIENCE).unwrap();
        assert_eq!([(); 5].map(|()| compute.next(&mut import).unwrap()), [1, 2, 3, 4, 5]);
        assert_error!(compute.next(&mut import), Error::Disconnected { .. });
    });
}

#[test]
fn a_gl_export_leaves_the_threads_cuda_context_alone() {
    use cuda_gl_interop::cudarc::driver::result::ctx;
    each_channel_route(|rig| {
        let place = Place::new();
        unsafe { ctx::set_current(std::ptr::null_mut()) }.unwrap();
        let mut export = GlExport::<u32>::new(rig, &*place, every(2)).unwrap();
        export.acquire(shape(8, 8), PATIENCE).unwrap().publish().unwrap();
        drop(export);
        assert_eq!(ctx::get_current().unwrap(), None);
    });
}

#[test]
fn an_opener_that_dies_before_the_first_pass_ends_the_wait() {
    without_gl(|_| {
        let mut buffer = IpcBuffer::<u8>::create(&cuda(), 1).unwrap();
        drop(IpcBuffer::<u8>::open(&cuda(), buffer.ticket()).unwrap());
        assert_error!(buffer.pass(PATIENCE), Error::Disconnected { .. });
    });
}

#[cfg(unix)]
#[test]
fn creating_a_buffer_does_not_look_at_the_others() {
    without_gl(|_| {
        let first = IpcBuffer::<u8>::create(&cuda(), 1).unwrap();
        // Looking at a socket that nobody serves would remove it.
        let uid = rustix::process::geteuid().as_raw();
        let stale = format!("/tmp/cuda-gl-interop-{uid}/.ticket-test-{}", std::process::id());
        drop(std::os::unix::net::UnixListener::bind(&stale).unwrap());
        drop((first, IpcBuffer::<u8>::create(&cuda(), 1).unwrap()));
        std::fs::remove_file(stale).expect("it was looked at");
    });
}

#[cfg(unix)]
#[test]
fn a_forked_child_keeps_neither_an_exporter_nor_a_reader_alive() {
    without_gl(|compute| {
        let place = Place::new();
        let mut exporter = Peer::start("write and fork", &place);
        let mut import = IpcImport::<u32>::connect(&cuda(), &*place, PATIENCE).unwrap();
        assert_eq!((exporter.hear(), compute.next(&mut import).unwrap()), ("forked".into(), 1));
        exporter.kill();
        assert_error!(compute.next(&mut import), Error::Disconnected { .. });
        drop(import);

        let export = IpcExport::<u32>::new(&cuda(), &*place, every(2)).unwrap();
        let mut reader = Peer::start("read and fork", &place);
        export.wait_for_readers(1, PATIENCE).unwrap();
        assert_eq!(reader.hear(), "forked");
        reader.kill();
        eventually(|| (export.readers() == 0).then_some(()));
    });
}

/// How many sockets and directories a child that is forked now has open.
#[cfg(unix)]
fn inherited_by_a_child() -> i32 {
    let is_counted = |&descriptor: &i32| {
        let mut found: libc::stat = unsafe { std::mem::zeroed() };
        let is_open = unsafe { libc::fstat(descriptor, &mut found) } == 0;
        is_open && matches!(found.st_mode & libc::S_IFMT, libc::S_IFSOCK | libc::S_IFDIR)
    };
    let (child, mut status) = (unsafe { libc::fork() }, 0);
    if child == 0 {
        unsafe { libc::_exit((0..256).filter(is_counted).count() as i32) };
    }
    assert!(unsafe { libc::waitpid(child, &mut status, 0) } == child && libc::WIFEXITED(status));
    libc::WEXITSTATUS(status)
}

#[cfg(unix)]
#[test]
fn a_child_forked_with_no_descriptor_to_spare_keeps_no_socket() {
    without_gl(|_| {
        let (place, before) = (Place::new(), inherited_by_a_child());
        let export = IpcExport::<u32>::new(&cuda(), &*place, every(2)).unwrap();
        let _import = join(&export, &place);
        assert_eq!(with_spare_descriptors(0, inherited_by_a_child), before);
    });
}

#[cfg(unix)]
#[test]
fn a_child_forked_while_an_export_opens_or_closes_keeps_neither_socket_nor_lock() {
    without_gl(|_| {
        let (place, before) = (Place::new(), inherited_by_a_child());
        std::thread::scope(|scope| {
            let forks = scope.spawn(|| (0..200).map(|_| inherited_by_a_child()).max());
            while !forks.is_finished() {
                drop(IpcExport::<u32>::new(&cuda(), &*place, every(2)).unwrap());
            }
            assert_eq!(forks.join().unwrap(), Some(before));
        });
    });
}

#[cfg(unix)]
#[test]
fn an_event_loop_admits_a_reader_behind_many_abandoned_connections() {
    without_gl(|compute| {
        let place = Place::new();
        let export = IpcExport::<u32>::new(&cuda(), &*place, unthreaded(every(2))).unwrap();
        let knock = || {
            let mut import = IpcImport::<u32>::new(&cuda(), &*place).unwrap();
            assert!(import.try_recv(&compute.stream).unwrap().is_none());
            import
        };
        (0..70).for_each(|_| drop(knock()));
        let import = knock();
        while !is_readable(&import, Duration::ZERO) {
            assert!(is_readable(&export, PATIENCE), "the export never asked to be served");
            export.serve(Duration::ZERO).unwrap();
        }
        assert_eq!(export.readers(), 1);
    });
}

#[test]
fn a_new_reader_starts_with_the_last_frame_after_slow_readers_left() {
    without_gl(|compute| {
        for extra_frames in 0..6 {
            let place = Place::new();
            let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
            let mut slow = [(); 3].map(|()| join(&export, &place));
            let mut send =
                || (compute.send(&mut export, shape(4, 4)), export.flush(PATIENCE).unwrap()).0;
            for import in &mut slow {
                send();
                std::mem::forget(import.recv(&compute.stream, PATIENCE).unwrap());
            }
            let last = (0..=extra_frames).map(|_| send()).last().unwrap();
            drop(slow);
            // Acquiring is what shrinks the ring.
            drop(export.acquire(shape(4, 4), &compute.stream, PATIENCE).unwrap());
            assert_eq!(compute.next(&mut join(&export, &place)).unwrap(), last);
        }
    });
}

/// The kernel counts descriptors in flight against the sender's limit, unless it is privileged.
#[cfg(unix)]
#[test]
fn slow_readers_are_kept_when_the_kernel_has_no_room_for_descriptors() {
    without_gl(|compute| {
        let place = Place::new();
        let everyone = std::fs::Permissions::from_mode(0o777);
        std::fs::set_permissions(place.directory.path(), everyone).unwrap();
        let mut exporter = Peer::start("unprivileged fill a long ring", &place);
        let mut imports = [(); 9].map(|()| IpcImport::connect(&cuda(), &*place, PATIENCE).unwrap());
        assert_eq!(exporter.hear(), "32 frames, 9 readers");
        for sequence in 1..=32 {
            assert!(imports.iter_mut().all(|import| compute.next(import).unwrap() == sequence));
        }
    });
}
