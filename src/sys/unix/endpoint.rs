//! Where peers find a listener: a socket in the file system.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use super::events::Events;
use super::fork::CloseOnFork;
pub(crate) use super::socket::is_served;
use super::socket::{Socket, io_failed};
use crate::error::Result;
use crate::error::ipc::IpcError;

/// What `sockaddr_un` holds.
pub(crate) const MAX_PATH: usize = 107;
/// How many connections may wait to be accepted.
pub(crate) const BACKLOG: usize = 128;

pub(crate) fn is_reserved_in_file_names(letter: char) -> bool {
    letter == '/'
}

pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Not under `XDG_RUNTIME_DIR`, which a service and a login of one user do not agree on.
pub(crate) fn private_directory() -> Result<PathBuf> {
    let uid = rustix::process::geteuid().as_raw();
    make_private(format!("/tmp/cuda-gl-interop-{uid}").into(), uid)
}

fn make_private(path: PathBuf, uid: u32) -> Result<PathBuf> {
    match DirBuilder::new().mode(0o700).create(&path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(io_failed("mkdir")(error)),
        _ => match fs::symlink_metadata(&path).map_err(io_failed("lstat"))? {
            found if found.is_dir() && found.uid() == uid && found.mode() & 0o077 == 0 => Ok(path),
            _ => Err(IpcError::UnsafeDirectory { path }.into()),
        },
    }
}

/// Keeps two processes from both taking over a stale socket. Whoever can read the directory can
/// hold this lock, so it is not waited for long.
fn lock_directory(socket: &Path) -> Option<CloseOnFork> {
    let parent = socket.parent()?;
    let directory = CloseOnFork::open_one(|| File::open(parent).map(Into::into)).ok()?;
    for _ in 0..1000 {
        match flock(&directory, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_millis(1)),
            Ok(()) => return Some(directory),
            Err(_) => return None,
        }
    }
    None
}

/// Removes a socket that a crash left, and nothing else.
fn remove_if_stale(path: &Path) -> Result<()> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    if is_socket && !is_served(path)? {
        let _bind_will_report = fs::remove_file(path);
    }
    Ok(())
}

pub(crate) fn sweep(path: &Path) -> Result<()> {
    let _lock = lock_directory(path);
    remove_if_stale(path)
}

#[derive(Debug)]
pub(crate) struct Endpoint {
    socket: Socket,
    path: PathBuf,
    /// These tell our socket file from a successor's, and us from a forked child.
    inode: u64,
    process: u32,
    pub users: Vec<u32>,
}

impl Endpoint {
    /// Listens at `path`, for this user and the others.
    pub(crate) fn open(path: &Path, other_users: &[u32]) -> Result<Self> {
        let _lock = lock_directory(path);
        remove_if_stale(path)?;
        let endpoint = Self {
            socket: Socket::bind(path)?,
            path: path.into(),
            inode: fs::symlink_metadata(path).map_err(io_failed("lstat"))?.ino(),
            process: std::process::id(),
            users: [other_users, &[rustix::process::geteuid().as_raw()]].concat(),
        };
        let mode = Permissions::from_mode(if other_users.is_empty() { 0o600 } else { 0o666 });
        fs::set_permissions(path, mode).map_err(io_failed("chmod"))?;
        endpoint.socket.listen(BACKLOG)?;
        Ok(endpoint)
    }

    /// Makes `events` readable when a peer connects.
    pub(crate) fn watch(&self, events: &Events, key: usize) -> Result<()> {
        // Only arrivals, or a connection that we have no descriptor for would keep every wait awake.
        events.watch_arrivals(&self.socket, key)
    }

    /// The next connection, if one is waiting.
    pub(crate) fn accept(&self) -> Result<Option<Socket>> {
        self.socket.accept()
    }

    pub(crate) fn admits(&self, peer: &Socket) -> bool {
        peer.peer_uid().is_some_and(|uid| self.users.contains(&uid))
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // Before the socket closes: until then nobody takes it for stale.
        let is_ours = fs::symlink_metadata(&self.path).is_ok_and(|found| found.ino() == self.inode);
        if is_ours && self.process == std::process::id() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::error::Error;

    #[test]
    fn a_directory_that_others_can_reach_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let uid = rustix::process::geteuid().as_raw();
        let [private, link] = ["private", "link"].map(|name| scratch.path().join(name));
        let is_refused = |path: &Path, uid| {
            let made = make_private(path.into(), uid);
            matches!(made, Err(Error::Ipc(IpcError::UnsafeDirectory { .. })))
        };
        assert_eq!(make_private(private.clone(), uid).unwrap(), private);
        assert!(is_refused(&private, uid + 1));
        symlink(&private, &link).unwrap();
        assert!(is_refused(&link, uid));
        fs::set_permissions(&private, fs::Permissions::from_mode(0o750)).unwrap();
        assert!(is_refused(&private, uid));
    }
}
