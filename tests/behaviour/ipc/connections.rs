//! Names, starting order, reconnecting and limits.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::MAIN_SEPARATOR;
use std::time::Duration;

use cuda_gl_interop::Error;
use cuda_gl_interop::ipc::{Address, ExportOptions, IpcError, IpcExport, IpcImport, names};

use super::{BRIEF, without_gl};
use crate::assert_error;
#[cfg(unix)]
use crate::support::ipc::is_readable;
use crate::support::ipc::{Place, every, join, shape, try_join, unthreaded, while_serving};
use crate::support::{PATIENCE, cuda};

fn export(address: impl Into<Address>) -> cuda_gl_interop::Result<IpcExport<u32>> {
    IpcExport::new(&cuda(), address, unthreaded(every(2)))
}

#[test]
fn a_name_is_listed_and_taken_while_its_exporter_lives() {
    without_gl(|compute| {
        let name = format!("test-{}.a_b", std::process::id());
        assert_error!(
            IpcImport::<u32>::connect(&cuda(), &name, BRIEF),
            Error::Ipc(IpcError::NotFound { .. })
        );
        let mut first = export(&name).unwrap();
        // More often than its queue of connections is long.
        assert!((0..200).all(|_| names().unwrap().contains(&name)));
        assert_error!(export(&name), Error::Ipc(IpcError::NameInUse { .. }));
        assert_error!(IpcImport::<u32>::connect(&cuda(), &name, BRIEF), Error::TimedOut);
        let mut import =
            while_serving(&first, || IpcImport::connect(&cuda(), &name, PATIENCE)).unwrap();
        assert_eq!(first.readers(), 1);
        assert_eq!(compute.send(&mut first, shape(1, 1)), compute.next(&mut import).unwrap());
        drop(first);
        assert!(!names().unwrap().contains(&name));
    });
}

#[test]
fn a_name_is_any_text() {
    without_gl(|compute| {
        for start in ["train/pred", "-x", "vue d'été", "../up", ".hidden", "50%", "a\0", "<A:b?>"]
        {
            let name = format!("{start} {}", std::process::id());
            let mut export = export(&name).unwrap();
            assert!(names().unwrap().contains(&name), "{name}");
            let connect = || IpcImport::connect(&cuda(), &name, PATIENCE);
            let mut import = while_serving(&export, connect).unwrap();
            assert_eq!(compute.send(&mut export, shape(1, 1)), compute.next(&mut import).unwrap());
        }
        let long = format!("{} {}", "é".repeat(200), std::process::id());
        let _first = export(&long).unwrap();
        let _second = export(&format!("{long}!")).unwrap();
        assert_error!(export(&long), Error::Ipc(IpcError::NameInUse { .. }));
    });
    assert_eq!(Address::parse("train/pred"), Address::name("train/pred"));
    assert_eq!(Address::parse("./x"), Address::path("./x"));
}

#[test]
fn bad_addresses_and_options_are_refused() {
    without_gl(|_| {
        assert_error!(export(""), Error::InvalidArgument { argument: "name", .. });
        assert_error!(export(Address::name("a").allow_user(1)), Error::InvalidArgument { .. });
        assert_error!(export(Address::path("")), Error::InvalidArgument { .. });

        let place = Place::new();
        let too_long = place.join("p".repeat(if cfg!(windows) { 1 << 15 } else { 108 }));
        let text = assert_error!(export(&too_long), Error::InvalidArgument { .. });
        assert!(text.contains(&format!("socket{MAIN_SEPARATOR}ppp")), "{text}");
        let text =
            assert_error!(export(&place.join("missing")), Error::Ipc(IpcError::BadPath { .. }));
        assert!(text.contains(&format!("socket{MAIN_SEPARATOR}missing")), "{text}");
        assert_error!(IpcExport::<u32>::new(&cuda(), &*place, every(33)), Error::TooLarge { .. });
        assert_error!(
            IpcExport::<u32>::new(&cuda(), &*place, ExportOptions::new().slots(2)),
            Error::InvalidArgument { .. }
        );
        std::fs::write(&*place, "the user's").unwrap();
        assert_error!(export(&*place), Error::Ipc(IpcError::NameInUse { .. }));
        assert_eq!(std::fs::read(&*place).unwrap(), b"the user's");
    });
}

#[cfg(unix)]
#[test]
fn the_socket_is_the_users_own_unless_another_is_allowed() {
    without_gl(|_| {
        let place = Place::new();
        for (address, mode) in
            [(Address::path(&*place), 0o600), (Address::path(&*place).allow_user(7), 0o666)]
        {
            let _export = export(address).unwrap();
            assert_eq!(std::fs::metadata(&*place).unwrap().permissions().mode() & 0o777, mode);
        }
        assert!(!place.exists());
    });
}

#[test]
fn a_reader_of_another_type_or_one_too_many_is_told_so() {
    without_gl(|compute| {
        let place = Place::new();
        let mut export = export(&*place).unwrap();
        let text = assert_error!(
            try_join::<_, f32>(&export, &place),
            Error::Ipc(IpcError::WrongElement { .. })
        );
        assert!(text.contains("are u32, not f32"), "{text}");
        assert_error!(
            try_join::<_, [u32; 2]>(&export, &place),
            Error::Ipc(IpcError::WrongElement { .. })
        );

        let mut imports: Vec<_> = (0..32).map(|_| join(&export, &place)).collect();
        assert_error!(try_join::<_, u32>(&export, &place), Error::Ipc(IpcError::TooManyReaders));
        imports.pop();
        imports.push(join(&export, &place));
        compute.send(&mut export, shape(2, 2));
        assert!(imports.iter_mut().all(|import| compute.next(import).unwrap() == 1));
    });
}

#[cfg(unix)]
#[test]
fn a_reader_may_start_first_and_an_event_loop_follows_a_restart() {
    without_gl(|compute| {
        let place = Place::new();
        let (mut first, mut import) = std::thread::scope(|scope| {
            let reader =
                scope.spawn(|| IpcImport::connect(&cuda(), &*place, Duration::MAX).unwrap());
            std::thread::sleep(BRIEF);
            let export = export(&*place).unwrap();
            assert!(is_readable(&export, PATIENCE));
            export.wait_for_readers(1, PATIENCE).unwrap();
            (export, reader.join().unwrap())
        });
        assert_error!(first.wait_for_readers(2, BRIEF), Error::TimedOut);
        assert!(!is_readable(&import, BRIEF) && !is_readable(&first, BRIEF));
        compute.send(&mut first, shape(3, 3));
        assert!(is_readable(&import, PATIENCE));
        assert_eq!(import.try_recv(&compute.stream).unwrap().unwrap().sequence(), 1);

        drop(first);
        assert!(is_readable(&import, PATIENCE));
        assert_error!(import.try_recv(&compute.stream), Error::Disconnected { .. });
        assert_error!(import.recv(&compute.stream, BRIEF), Error::TimedOut);

        let mut imports = [import, IpcImport::new(&cuda(), &*place).unwrap()];
        // From its first call on, an import connects only in its calls.
        assert!(imports[1].try_recv(&compute.stream).unwrap().is_none());
        let mut second = export(&*place).unwrap();
        for import in &mut imports {
            // To connect, and to read the answer.
            for _ in 0..2 {
                assert!(is_readable(&*import, PATIENCE));
                assert!(import.try_recv(&compute.stream).unwrap().is_none());
                second.serve(Duration::ZERO).unwrap();
            }
            assert!(!is_readable(&*import, 10 * BRIEF));
        }
        compute.send(&mut second, shape(5, 5));
        assert!(imports.iter_mut().all(|import| compute.next(import).unwrap() == 1));
    });
}

#[cfg(unix)]
#[test]
fn an_import_sleeps_until_its_exporter_appears() {
    without_gl(|compute| {
        let place = Place::new();
        let mut import = IpcImport::<u32>::new(&cuda(), &*place).unwrap();
        let wake_ups = |import: &mut IpcImport<u32>| {
            let (end, mut count) = (std::time::Instant::now() + 100 * BRIEF, 0);
            while is_readable(&*import, end.saturating_duration_since(std::time::Instant::now())) {
                assert!(import.try_recv(&compute.stream).unwrap().is_none());
                count += 1;
            }
            count
        };
        assert_eq!(wake_ups(&mut import), 0);
        assert!(import.try_recv(&compute.stream).unwrap().is_none());
        // A socket that a crash left is tried less and less often.
        drop(std::os::unix::net::UnixListener::bind(&*place).unwrap());
        assert!((1..=10).contains(&wake_ups(&mut import)));
        std::fs::remove_file(&*place).unwrap();
        assert!(wake_ups(&mut import) <= 1);

        let mut export = export(&*place).unwrap();
        assert!(is_readable(&import, Duration::ZERO));
        assert!(import.try_recv(&compute.stream).unwrap().is_none());
        export.wait_for_readers(1, PATIENCE).unwrap();
        assert_eq!(compute.send(&mut export, shape(2, 2)), compute.next(&mut import).unwrap());
    });
}

#[cfg(unix)]
#[test]
fn an_import_finds_an_exporter_in_a_directory_that_is_made_later() {
    without_gl(|compute| {
        let place = Place::new();
        let mut import = IpcImport::<u32>::new(&cuda(), &place.join("socket")).unwrap();
        assert!(import.try_recv(&compute.stream).unwrap().is_none());
        std::fs::create_dir(&*place).unwrap();
        let export = export(&place.join("socket")).unwrap();
        assert!(is_readable(&import, PATIENCE));
        assert!(import.try_recv(&compute.stream).unwrap().is_none());
        export.wait_for_readers(1, PATIENCE).unwrap();
    });
}

#[cfg(unix)]
#[test]
fn a_directory_that_was_moved_away_does_not_wake_a_connected_import() {
    without_gl(|compute| {
        let place = Place::new();
        let (path, moved) = (place.join("socket"), place.with_file_name("moved"));
        std::fs::create_dir(&*place).unwrap();
        let mut import = IpcImport::<u32>::new(&cuda(), &path).unwrap();
        assert!(import.try_recv(&compute.stream).unwrap().is_none());
        std::fs::rename(&*place, &moved).and_then(|()| std::fs::create_dir(&*place)).unwrap();
        assert!(import.try_recv(&compute.stream).unwrap().is_none());

        let mut export = export(&path).unwrap();
        assert!(import.try_recv(&compute.stream).unwrap().is_none());
        export.wait_for_readers(1, PATIENCE).unwrap();
        assert_eq!(compute.send(&mut export, shape(2, 2)), compute.next(&mut import).unwrap());
        std::fs::remove_dir(&moved).unwrap();
        assert!(!is_readable(&import, BRIEF));
    });
}
