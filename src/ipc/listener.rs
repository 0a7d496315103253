//! A listening socket, and the peers that have connected but not yet said who they are.

use std::collections::VecDeque;
use std::fs::{self, File, Permissions};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use super::address::{Address, naming};
use super::identity::Identity;
use super::wire::{MAX_READERS, Message, Secret, Status, Terms};
use crate::error::ipc::IpcError;
use crate::sys::events::Events;
use crate::sys::fork::CloseOnFork;
use crate::sys::socket::{self, Socket, io_failed};
use crate::{Error, Result};

const BACKLOG: usize = 128;
/// Beyond this many silent peers, or this long a silence, the oldest is dropped.
const MAX_SILENT: usize = 16;
const MAX_SILENCE: Duration = Duration::from_secs(2);
/// The key of the listener's sockets in its `events`. It follows the readers' numbers.
pub(super) const KEY: usize = MAX_READERS;

/// What may be left in the kernel's queue of connections.
#[derive(Debug, Clone, Copy)]
enum Backlog {
    Empty,
    Waiting,
    /// We have no descriptor to accept one with.
    Stuck,
}

/// What a peer must agree with to get in.
#[derive(Debug, Clone, Copy)]
pub(super) struct Admission {
    pub version: u32,
    pub identity: Identity,
    pub secret: Secret,
    pub terms: Terms,
}

#[derive(Debug)]
pub(super) struct Listener {
    /// Readable when a peer connects or speaks.
    pub events: Arc<Events>,
    pub path: PathBuf,
    socket: Socket,
    /// These tell our socket file from a successor's, and us from a forked child.
    inode: u64,
    process: u32,
    users: Vec<u32>,
    admission: Admission,
    silent: VecDeque<(Socket, Instant)>,
    backlog: Backlog,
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
    if is_socket && !socket::is_served(path)? {
        let _bind_will_report = fs::remove_file(path);
    }
    Ok(())
}

pub(super) fn sweep(path: &Path) -> Result<()> {
    let _lock = lock_directory(path);
    remove_if_stale(path)
}

impl Listener {
    pub(super) fn open(address: &Address, admission: Admission) -> Result<Self> {
        let path = address.resolve()?;
        let events = Events::new()?;
        let _lock = lock_directory(&path);
        remove_if_stale(&path)?;
        let socket = Socket::bind(&path).map_err(|error| naming(&path, error))?;
        let inode = fs::symlink_metadata(&path).map_err(io_failed("lstat"))?.ino();
        let mut users = address.other_users.clone();
        let mode = Permissions::from_mode(if users.is_empty() { 0o600 } else { 0o666 });
        users.push(rustix::process::geteuid().as_raw());
        let listener = Self {
            events,
            path,
            socket,
            inode,
            process: std::process::id(),
            users,
            admission,
            silent: VecDeque::new(),
            backlog: Backlog::Empty,
        };
        fs::set_permissions(&listener.path, mode).map_err(io_failed("chmod"))?;
        listener.socket.listen(BACKLOG)?;
        // Else a connection that we have no descriptor for would keep every wait awake.
        listener.events.watch_arrivals(&listener.socket, KEY)?;
        Ok(listener)
    }

    /// When to call [`next_peer`](Self::next_peer) again, even if nothing is readable.
    pub(super) fn retry_in(&self) -> Option<Duration> {
        match self.backlog {
            Backlog::Waiting => Some(Duration::ZERO),
            Backlog::Empty if self.silent.is_empty() => None,
            Backlog::Empty | Backlog::Stuck => Some(Duration::from_millis(100)),
        }
    }

    /// A peer that may come in, and awaits its [`answer`](Self::answer). All others are dealt with here.
    pub(super) fn next_peer(&mut self) -> Option<Socket> {
        self.backlog = Backlog::Waiting;
        for _ in 0..self.silent.len() {
            let (peer, since) = self.silent.pop_front()?;
            self.events.unwatch(&peer);
            if let Some(peer) = self.greet(peer, since) {
                return Some(peer);
            }
        }
        // Bounded, so that a flood of connections cannot keep the caller here.
        for _ in 0..BACKLOG {
            let accepted = self.socket.accept();
            self.backlog = match accepted {
                Ok(Some(_)) => Backlog::Waiting,
                Ok(None) => Backlog::Empty,
                Err(_) => Backlog::Stuck,
            };
            if let Some(peer) = self.greet(accepted.ok()??, Instant::now()) {
                return Some(peer);
            }
        }
        None
    }

    fn greet(&mut self, socket: Socket, since: Instant) -> Option<Socket> {
        let (wants, secret, newest_version) = match socket.recv() {
            Ok(None) => {
                if since.elapsed() < MAX_SILENCE && self.events.watch(&socket, KEY).is_ok() {
                    self.silent.push_back((socket, since));
                    self.silent.drain(..self.silent.len().saturating_sub(MAX_SILENT));
                }
                return None;
            }
            Ok(Some(Message::Hello { wants, secret, newest_version })) => {
                (wants, secret, newest_version)
            }
            Err(Error::Ipc(IpcError::WrongVersion { .. })) => {
                self.refuse(socket, Status::WrongVersion);
                return None;
            }
            Ok(Some(_)) | Err(_) => return None,
        };
        let is_allowed = socket.peer_uid().is_some_and(|uid| self.users.contains(&uid));
        let refusal = if secret != self.admission.secret || !is_allowed {
            Status::Denied
        } else if newest_version < self.admission.version {
            Status::WrongVersion
        } else if wants.accept(self.admission.identity).is_err() {
            Status::Mismatch
        } else {
            return Some(socket);
        };
        self.refuse(socket, refusal);
        None
    }

    pub(super) fn refuse(&self, peer: Socket, status: Status) {
        let _it_may_have_left = self.answer(&peer, status, None);
    }

    pub(super) fn answer(
        &self,
        peer: &Socket,
        status: Status,
        frames: Option<BorrowedFd<'_>>,
    ) -> Result<()> {
        let Admission { version, identity, terms, .. } = self.admission;
        let has = match status {
            Status::Accepted | Status::Mismatch => identity,
            _ => Identity::default(),
        };
        peer.send(Message::Welcome { version, status, has, terms }, frames)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Before the listener closes: until then nobody takes the socket for stale.
        let is_ours = fs::symlink_metadata(&self.path).is_ok_and(|found| found.ino() == self.inode);
        if is_ours && self.process == std::process::id() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_users_get_in() {
        let scratch = tempfile::tempdir().unwrap();
        let wants = Identity::default();
        let secret = Secret::default();
        let admission = Admission { version: 2, identity: wants, secret, terms: Terms::default() };
        let address = Address::path(scratch.path().join("s"));
        let mut listener = Listener::open(&address, admission).unwrap();
        let connect = |listener: &Listener| {
            let peer = Socket::connect(&listener.path).unwrap().unwrap();
            peer.send(Message::Hello { wants, secret, newest_version: 2 }, None).unwrap();
            peer
        };
        let _allowed = connect(&listener);
        assert!(listener.next_peer().is_some());

        listener.users[0] += 1;
        let refused = connect(&listener);
        assert!(listener.next_peer().is_none());
        assert_eq!(refused.recv().unwrap().unwrap().into_welcome(wants, 2), Err(IpcError::Denied));
    }
}
