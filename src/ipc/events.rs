//! One descriptor that is readable when any of several is.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};

use super::socket::failed;
use crate::error::Result;

#[derive(Debug)]
pub(super) struct Events(OwnedFd);

impl Events {
    pub(super) fn new() -> Result<Self> {
        epoll::create(epoll::CreateFlags::CLOEXEC).map(Self).map_err(failed("epoll_create"))
    }

    /// `key` is below 64.
    pub(super) fn watch(&self, source: impl AsFd, key: usize) -> Result<()> {
        self.add(source, key, EventFlags::IN)
    }

    /// Readable only from each new arrival to the next [`ready`](Self::ready).
    pub(super) fn watch_arrivals(&self, source: impl AsFd) -> Result<()> {
        self.add(source, 0, EventFlags::IN | EventFlags::ET)
    }

    fn add(&self, source: impl AsFd, key: usize, flags: EventFlags) -> Result<()> {
        epoll::add(&self.0, source, EventData::new_u64(key as u64), flags)
            .map_err(failed("epoll_ctl"))
    }

    /// Closing is not enough while another process has a copy of the descriptor.
    pub(super) fn forget(&self, source: impl AsFd) {
        let _not_watched = epoll::delete(&self.0, source);
    }

    /// The keys of the readable sources, a bit each.
    pub(super) fn ready(&self) -> u64 {
        let mut space = [MaybeUninit::uninit(); 64];
        let events = epoll::wait(&self.0, &mut space, Some(&Timespec::default()));
        let keys =
            events.iter().flat_map(|(events, _)| events.iter()).map(|event| event.data.u64());
        keys.fold(0, |set, key| set | 1 << key)
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
