//! Finds an exporter and greets it, a step at a time, so that nobody has to wait for it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::IpcError;
use super::events::Events;
use super::identity::Identity;
use super::socket::{self, Socket, failed};
use super::subscription::Subscription;
use super::wire::{Message, Secret};
use crate::error::{Error, Result};

/// How often to look for an exporter that is not there.
const RETRY: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

#[derive(Debug)]
pub(super) struct Dialler {
    path: PathBuf,
    wants: Identity,
    unanswered: Option<Socket>,
    alarm: OwnedFd,
    /// Watches the alarm, the unanswered socket or the subscription, whichever there is.
    events: Arc<Events>,
}

impl Dialler {
    pub(super) fn new(path: PathBuf, wants: Identity) -> Result<Self> {
        let alarm = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)
            .map_err(failed("timerfd_create"))?;
        let dialler =
            Self { path, wants, unanswered: None, alarm, events: Arc::new(Events::new()?) };
        dialler.events.watch(&dialler.alarm, 0)?;
        dialler.set_alarm(true).map(|()| dialler)
    }

    /// Whether to become readable when it is time to dial again.
    pub(super) fn set_alarm(&self, is_on: bool) -> Result<()> {
        let never = Timespec::default();
        let when = Itimerspec { it_interval: never, it_value: if is_on { RETRY } else { never } };
        timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &when)
            .map(drop)
            .map_err(failed("timerfd_settime"))
    }

    /// `None` at the deadline; the next call goes on from there.
    pub(super) fn dial(&mut self, deadline: Option<Instant>) -> Result<Option<Subscription>> {
        loop {
            let step = self.step();
            self.set_alarm(self.unanswered.is_none() && !matches!(step, Ok(Some(_))))?;
            match step {
                // An exporter that died before it answered may be started again.
                Ok(None) | Err(Error::Disconnected { .. }) => {}
                done => return done,
            }
            if !socket::wait([self.as_fd()], deadline, Duration::MAX)? {
                return Ok(None);
            }
        }
    }

    /// Why [`dial`](Self::dial) has not got through.
    pub(super) fn why_not(&self) -> Error {
        match self.unanswered {
            Some(_) => Error::TimedOut,
            None => IpcError::NotFound { path: self.path.clone() }.into(),
        }
    }

    fn step(&mut self) -> Result<Option<Subscription>> {
        let Some(control) = self.unanswered.take() else {
            let Some(control) = Socket::connect(&self.path)? else { return Ok(None) };
            control.send(Message::Hello { wants: self.wants, secret: Secret::default() }, None)?;
            self.events.watch(&control, 0)?;
            self.unanswered = Some(control);
            return Ok(None);
        };
        let Some(answer) = control.recv().transpose() else {
            self.unanswered = Some(control);
            return Ok(None);
        };
        self.events.forget(&control);
        let (answer, frames) = answer?;
        let policy = answer.into_welcome(self.wants)?;
        let frames =
            frames.ok_or(IpcError::Protocol("its welcome has no socket for the frames"))?;
        Subscription::new(control, Socket(frames), policy, self.events.clone()).map(Some)
    }
}

impl AsFd for Dialler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}
