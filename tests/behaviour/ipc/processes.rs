//! Real processes, killed and stopped at random moments.

pub mod planes;

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use cuda_gl_interop::Error;
use cuda_gl_interop::ipc::{ExportOptions, IpcExport, IpcImport};
#[cfg(unix)]
use rustix::process::Signal;

use super::{Compute, Peer, without_gl, without_gl_killing};
use crate::support::driver::TestDriver;
use crate::support::ipc::{Place, every, shape};
use crate::support::{PATIENCE, cuda, eventually, free_memory, open_descriptors, pattern};

/// For each side. A real driver takes half a second to start a process, and Wine longer.
fn rounds() -> u32 {
    match TestDriver::loaded() {
        Some(_) if cfg!(windows) => 8,
        Some(_) => 100,
        None => 25,
    }
}

/// Also checks that device memory ends where it began; a dead process's is freed a little later.
fn with_flat_memory(killed_exporters: u32, test: impl FnOnce(&Compute)) {
    without_gl_killing(killed_exporters as usize, |compute| {
        let before = free_memory();
        test(compute);
        eventually(|| (free_memory() >= before).then_some(()));
        println!("free memory: {before} bytes before, {} after", free_memory());
    });
}

#[test]
fn a_reader_survives_its_exporters_being_killed() {
    with_flat_memory(rounds(), |compute| {
        let (place, mut random) = (Place::new(), fastrand::Rng::with_seed(1));
        let import = &mut IpcImport::new(&cuda(), &*place).unwrap();
        for round in 0..rounds() {
            // Each one finds the socket that the last left behind.
            let peer = Peer::start(["write newest", "write every"][round as usize % 2], &place);
            let mut last =
                (0..random.u32(..12)).map(|_| compute.next(import).unwrap()).last().unwrap_or(0);
            let held = import.recv(&compute.stream, PATIENCE).unwrap();
            std::thread::sleep(Duration::from_micros(random.u64(..3000)));
            drop(peer);
            assert!(held.sequence() > last);
            assert!(
                compute.stream.clone_dtoh(&held).unwrap()
                    == pattern(held.len(), held.sequence() as u32)
            );
            last = held.sequence();
            drop(held);
            loop {
                match compute.next(import) {
                    Ok(sequence) => assert!(sequence > std::mem::replace(&mut last, sequence)),
                    Err(error) => {
                        break assert!(matches!(error, Error::Disconnected { .. }), "{error}");
                    }
                }
            }
            // Windows removes the file of a process that was killed.
            assert_eq!(place.exists(), cfg!(unix));
        }
    });
}

/// Each unread frame is swapped for a newer one, and many of them come with new memory.
#[test]
fn a_reader_that_rests_collects_no_descriptors() {
    with_flat_memory(1, |compute| {
        let place = Place::new();
        let _exporter = Peer::start("write newest", &place);
        let mut import = IpcImport::connect(&cuda(), &*place, PATIENCE).unwrap();
        let first = compute.next(&mut import).unwrap();
        let before = open_descriptors();
        eventually(|| {
            std::thread::sleep(Duration::from_millis(100));
            (compute.next(&mut import).unwrap() > first + 200).then_some(())
        });
        // The test driver keeps one for each slot that is mapped.
        assert!(open_descriptors() < before + 16);
    });
}

#[test]
fn an_exporter_survives_its_readers_being_killed() {
    with_flat_memory(0, |compute| {
        let mut random = fastrand::Rng::with_seed(2);
        for (options, rounds) in
            [(ExportOptions::new(), rounds() / 2), (every(3), rounds().div_ceil(2))]
        {
            let place = Place::new();
            let mut export = IpcExport::new(&cuda(), &*place, options).unwrap();
            let mut steady = crate::support::ipc::join(&export, &place);
            for _ in 0..rounds {
                let peer = Peer::start("read", &place);
                export.wait_for_readers(2, PATIENCE).unwrap();
                let delay = Duration::from_micros(random.u64(..20_000));
                let killer = std::thread::spawn(move || (std::thread::sleep(delay), drop(peer)));
                while export.readers() == 2 {
                    let sent = compute.send(&mut export, shape(random.u32(1..900), 30));
                    assert_eq!(compute.next(&mut steady).unwrap(), sent);
                }
                killer.join().unwrap();
            }
        }
    });
}

#[cfg(unix)]
#[test]
fn a_stopped_reader_leaves_the_other_seven_receiving() {
    with_flat_memory(0, |compute| {
        let place = Place::new();
        let mut export = IpcExport::new(&cuda(), &*place, ExportOptions::new()).unwrap();
        let mut peers = [(); 8].map(|()| Peer::start("read", &place));
        export.wait_for_readers(8, PATIENCE).unwrap();
        let mut publish_until = |done: &mut (dyn FnMut() + Send)| {
            std::thread::scope(|scope| {
                let (listener, start) = (scope.spawn(done), Instant::now());
                while !listener.is_finished() {
                    assert!(start.elapsed() < PATIENCE);
                    compute.send(&mut export, shape(40, 40));
                    std::thread::sleep(Duration::from_micros(200));
                }
            })
        };
        let [stopped, others @ ..] = &mut peers;
        publish_until(&mut || {
            assert_eq!(stopped.hear(), "1 frames, 0 wrong");
            stopped.signal(Signal::STOP);
            for peer in others.iter_mut() {
                assert_eq!(
                    [peer.hear(), peer.hear()],
                    ["1 frames, 0 wrong", "100 frames, 0 wrong"]
                );
            }
            stopped.signal(Signal::CONT);
            assert_eq!(stopped.hear(), "100 frames, 0 wrong");
        });
        assert_eq!(export.readers(), 8);
        drop(export);
        assert!(peers.iter_mut().all(|peer| peer.hear().ends_with("frames, 0 wrong")));
    });
}

#[cfg(unix)]
#[test]
fn unprivileged_siblings_need_no_right_to_trace_each_other() {
    without_gl(|_| {
        let place = Place::new();
        std::fs::set_permissions(place.directory.path(), std::fs::Permissions::from_mode(0o777))
            .unwrap();
        let mut reader = Peer::start("unprivileged read", &place);
        let writer = Peer::start("unprivileged write every", &place);
        assert_eq!([reader.hear(), reader.hear()], ["1 frames, 0 wrong", "100 frames, 0 wrong"]);
        drop(writer);
        assert!(reader.hear().ends_with("frames, 0 wrong"));
    });
}
