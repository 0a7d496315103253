//! Descriptors to sleep on: for any of several others, an alarm, another thread or a new file.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::socket::failed;
use crate::Result;

/// The key of the alarm. The others are below it.
pub(crate) const ALARM: usize = 63;

/// Readable when any of its sources is, or when its alarm has gone off.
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

/// Lets an event loop sleep on a public type, through the [`Events`] in that field.
macro_rules! impl_as_fd {
    ($(#[$doc:meta])* $type:ident, $($field:ident).+) => {
        $(#[$doc])*
        impl<T> std::os::fd::AsFd for $type<T> {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.$($field).+.as_fd()
            }
        }

        impl<T> std::os::fd::AsRawFd for $type<T> {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                std::os::fd::AsFd::as_fd(self).as_raw_fd()
            }
        }
    };
}
pub(crate) use impl_as_fd;

/// Readable from [`raise`](Self::raise) to [`take`](Self::take).
#[derive(Debug)]
pub(crate) struct Signal(OwnedFd);

impl Signal {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let counter = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        counter.map(Self).map(Arc::new).map_err(failed("eventfd"))
    }

    pub(crate) fn raise(&self) {
        let _it_is_raised_already = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Returns whether it was raised.
    pub(crate) fn take(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; 8]).is_ok()
    }
}

impl AsFd for Signal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Readable when a directory has a new file.
#[derive(Debug)]
pub(crate) struct NewFiles {
    inotify: OwnedFd,
    watch: Option<i32>,
}

impl NewFiles {
    pub(crate) fn new() -> Option<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { inotify, watch: None })
    }

    /// Returns whether it can. This may be repeated, and follows a directory that was made anew.
    pub(crate) fn watch(&mut self, directory: &Path) -> bool {
        let changes = WatchFlags::CREATE | WatchFlags::MOVED_TO;
        let new = inotify::add_watch(&self.inotify, directory, changes).ok();
        // A watch stays with a directory that was moved away, and would report on it for good.
        if let Some(old) = std::mem::replace(&mut self.watch, new).filter(|&old| Some(old) != new) {
            let _the_directory_may_be_gone = inotify::remove_watch(&self.inotify, old);
        }
        new.is_some()
    }

    /// Cheaper than closing it, which waits for the kernel for many milliseconds.
    pub(crate) fn unwatch(&mut self) {
        if let Some(watch) = self.watch.take() {
            let _the_directory_may_be_gone = inotify::remove_watch(&self.inotify, watch);
            self.take(Path::new(""));
        }
    }

    /// Makes it unreadable, and returns whether `path` was among the new files.
    pub(crate) fn take(&self, path: &Path) -> bool {
        let mut space = [MaybeUninit::uninit(); 512];
        let mut events = inotify::Reader::new(&self.inotify, &mut space);
        let mut was_new = false;
        let wanted = path.file_name().map(|name| name.as_encoded_bytes());
        while let Ok(event) = events.next() {
            was_new |= event.file_name().map(|name| name.to_bytes()) == wanted;
        }
        was_new
    }
}

impl AsFd for NewFiles {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}
