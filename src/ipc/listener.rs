//! A listening socket, and the peers that have connected but not yet said who they are.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::address::{Address, naming};
use super::identity::Identity;
use super::wire::{MAX_READERS, Message, Secret, Status, Terms};
use crate::error::ipc::IpcError;
use crate::sys::endpoint::{BACKLOG, Endpoint};
use crate::sys::events::Events;
use crate::sys::platform::descriptor::Descriptor;
use crate::sys::socket::Socket;
use crate::{Error, Result};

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
    endpoint: Endpoint,
    admission: Admission,
    silent: VecDeque<(Socket, Instant)>,
    backlog: Backlog,
}

impl Listener {
    pub(super) fn open(address: &Address, admission: Admission) -> Result<Self> {
        let path = address.resolve()?;
        let events = Events::new()?;
        let endpoint = Endpoint::open(&path, &address.other_users);
        let endpoint = endpoint.map_err(|error| naming(&path, error))?;
        endpoint.watch(&events, KEY)?;
        let silent = VecDeque::new();
        Ok(Self { events, path, endpoint, admission, silent, backlog: Backlog::Empty })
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
            let accepted = self.endpoint.accept();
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
        let is_allowed = self.endpoint.admits(&socket);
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
        frames: Option<&Descriptor>,
    ) -> Result<()> {
        let Admission { version, identity, terms, .. } = self.admission;
        let has = match status {
            Status::Accepted | Status::Mismatch => identity,
            _ => Identity::default(),
        };
        peer.send(Message::Welcome { version, status, has, terms }, frames)
    }
}

#[cfg(all(test, unix))]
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

        listener.endpoint.users[0] += 1;
        let refused = connect(&listener);
        assert!(listener.next_peer().is_none());
        assert_eq!(refused.recv().unwrap().unwrap().into_welcome(wants, 2), Err(IpcError::Denied));
    }
}
