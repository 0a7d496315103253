//! One descriptor that is readable when any of several is, or when an alarm has gone off.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::socket::failed;
use crate::Result;

/// The key of the alarm. The others are below it.
pub(crate) const ALARM: usize = 63;

#[derive(Debug)]
pub(crate) struct Events {
    epoll: OwnedFd,
    alarm: OwnedFd,
}

impl Events {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(failed("epoll_create"))?;
        let alarm = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC);
        let events = Self { epoll, alarm: alarm.map_err(failed("timerfd_create"))? };
        events.watch(&events.alarm, ALARM).map(|()| Arc::new(events))
    }

    pub(crate) fn watch(&self, source: impl AsFd, key: usize) -> Result<()> {
        self.add(source, key, EventFlags::IN)
    }

    /// Readable only from each new arrival to the next [`ready`](Self::ready).
    pub(crate) fn watch_arrivals(&self, source: impl AsFd, key: usize) -> Result<()> {
        self.add(source, key, EventFlags::IN | EventFlags::ET)
    }

    fn add(&self, source: impl AsFd, key: usize, flags: EventFlags) -> Result<()> {
        epoll::add(&self.epoll, source, EventData::new_u64(key as u64), flags)
            .map_err(failed("epoll_ctl"))
    }

    /// Closing is not enough while another process has a copy of the descriptor.
    pub(crate) fn unwatch(&self, source: impl AsFd) {
        let _not_watched = epoll::delete(&self.epoll, source);
    }

    /// Replaces the alarm, even one that has gone off.
    pub(crate) fn set_alarm(&self, delay: Option<Duration>) {
        // To the kernel a time of zero means never.
        let time = delay.map(|delay| delay.max(Duration::from_nanos(1)));
        let it_value = time.and_then(|time| time.try_into().ok()).unwrap_or_default();
        let when = Itimerspec { it_interval: Timespec::default(), it_value };
        let _valid_arguments_cannot_fail =
            timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &when);
    }

    /// The keys of the readable sources, a bit each.
    pub(crate) fn ready(&self) -> u64 {
        let mut space = [MaybeUninit::uninit(); 64];
        let events = epoll::wait(&self.epoll, &mut space, Some(&Timespec::default()));
        let keys =
            events.iter().flat_map(|(events, _)| events.iter()).map(|event| event.data.u64());
        keys.fold(0, |set, key| set | 1 << key)
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}
