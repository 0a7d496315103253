//! A listening socket, and the peers that have connected but not yet said who they are.

use std::collections::VecDeque;
use std::fs::{self, File, Permissions};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use rustix::net;

use super::events::Events;
use super::identity::Identity;
use super::socket::{self, Socket, failed, io_failed};
use super::wire::{Message, Secret, Status};
use super::{Address, IpcError, Policy};
use crate::error::{Error, Result};

const BACKLOG: usize = 128;
/// Beyond this many silent peers, or this long a silence, the oldest is dropped.
const MAX_SILENT: usize = 16;
const MAX_SILENCE: Duration = Duration::from_secs(2);
/// How long to sleep at most, so that silent peers are dropped in time.
pub(super) const NAP: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Door {
    listener: OwnedFd,
    path: PathBuf,
    /// Tells our socket file from a successor's.
    inode: u64,
    users: Vec<u32>,
    identity: Identity,
    secret: Secret,
    silent: VecDeque<(Socket, Instant)>,
    /// Connections may be left in the listener's queue.
    has_backlog: bool,
    /// Readable when [`next_guest`](Self::next_guest) has new work.
    events: Events,
}

/// Keeps two processes from both taking over a stale socket. Whoever can read the directory can
/// hold this lock, so it is not waited for long.
fn lock_directory(socket: &Path) -> Option<File> {
    let directory = File::open(socket.parent()?).ok()?;
    for _ in 0..1000 {
        match flock(&directory, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_millis(1)),
            locked => return locked.ok().map(|()| directory),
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

impl Door {
    pub(super) fn open(address: &Address, identity: Identity, secret: Secret) -> Result<Self> {
        let (path, listener, events) = (address.resolve()?, socket::unconnected()?, Events::new()?);
        let _lock = lock_directory(&path);
        remove_if_stale(&path)?;
        net::bind(&listener, &socket::address(&path)?).map_err(|errno| match errno {
            Errno::ADDRINUSE => IpcError::NameInUse { path: path.clone() }.into(),
            errno => failed("bind")(errno),
        })?;
        let inode = fs::symlink_metadata(&path).map_err(io_failed("lstat"))?.ino();
        let mut users = address.other_users.clone();
        let mode = if users.is_empty() { 0o600 } else { 0o666 };
        users.push(rustix::process::geteuid().as_raw());
        let door = Self {
            listener,
            path,
            inode,
            users,
            identity,
            secret,
            silent: VecDeque::new(),
            has_backlog: false,
            events,
        };
        fs::set_permissions(&door.path, Permissions::from_mode(mode))
            .map_err(io_failed("chmod"))?;
        net::listen(&door.listener, BACKLOG as i32).map_err(failed("listen"))?;
        // Else a connection that we have no descriptor for would keep every wait awake.
        door.events.watch_arrivals(&door.listener).map(|()| door)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether to call [`next_guest`](Self::next_guest) though nothing is readable.
    pub(super) fn has_unfinished_work(&self) -> bool {
        self.has_backlog || !self.silent.is_empty()
    }

    /// A peer that may come in, and awaits its [`answer`](Self::answer). All others are dealt with here.
    pub(super) fn next_guest(&mut self) -> Option<Socket> {
        self.events.ready();
        self.has_backlog = true;
        for _ in 0..self.silent.len() {
            let (peer, since) = self.silent.pop_front()?;
            self.events.forget(&peer);
            if let Some(guest) = self.greet(peer, since) {
                return Some(guest);
            }
        }
        // Bounded, so that a flood of connections cannot keep the caller here.
        for _ in 0..BACKLOG {
            let accepted = net::accept_with(&self.listener, socket::FLAGS);
            self.has_backlog = !matches!(accepted, Err(Errno::AGAIN));
            let peer = Socket(accepted.ok()?);
            if let Some(guest) = self.greet(peer, Instant::now()) {
                return Some(guest);
            }
        }
        None
    }

    fn greet(&mut self, peer: Socket, since: Instant) -> Option<Socket> {
        let is_allowed = || peer.peer_uid().is_some_and(|uid| self.users.contains(&uid));
        let refusal = match peer.recv_plain() {
            Ok(None) => {
                if since.elapsed() < MAX_SILENCE && self.events.watch(&peer, 0).is_ok() {
                    self.silent.push_back((peer, since));
                    self.silent.drain(..self.silent.len().saturating_sub(MAX_SILENT));
                }
                return None;
            }
            Ok(Some(Message::Hello { secret, .. })) if secret != self.secret || !is_allowed() => {
                Status::Denied
            }
            Ok(Some(Message::Hello { wants, .. })) => match wants.accept(self.identity) {
                Ok(()) => return Some(peer),
                Err(_) => Status::Mismatch,
            },
            Err(Error::Ipc(IpcError::WrongVersion { .. })) => Status::WrongVersion,
            Ok(Some(_)) | Err(_) => return None,
        };
        let _it_may_have_left = self.answer(&peer, refusal, Policy::default(), None);
        None
    }

    pub(super) fn answer(
        &self,
        peer: &Socket,
        status: Status,
        policy: Policy,
        frames: Option<BorrowedFd<'_>>,
    ) -> Result<()> {
        let is_told = matches!(status, Status::Accepted | Status::Mismatch);
        let has = if is_told { self.identity } else { Identity::default() };
        peer.send(Message::Welcome { status, has, policy }, frames)
    }
}

impl AsFd for Door {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        // Before the listener closes: until then nobody takes the socket for stale.
        if fs::symlink_metadata(&self.path).is_ok_and(|found| found.ino() == self.inode) {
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
        let (wants, secret) = (Identity::default(), Secret::default());
        let mut door = Door::open(&Address::path(scratch.path().join("s")), wants, secret).unwrap();
        let knock = |door: &Door| {
            let peer = Socket::connect(door.path()).unwrap().unwrap();
            peer.send(Message::Hello { wants, secret }, None).map(|()| peer).unwrap()
        };
        let _allowed = knock(&door);
        assert!(door.next_guest().is_some());

        door.users[0] += 1;
        let refused = knock(&door);
        assert!(door.next_guest().is_none());
        assert_eq!(
            refused.recv_plain().unwrap().unwrap().into_welcome(wants),
            Err(IpcError::Denied)
        );
    }
}
