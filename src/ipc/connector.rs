//! Finds an exporter and greets it, a step at a time, so that nobody has to wait for it.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::identity::Identity;
use super::protocol::violation;
use super::subscription::Subscription;
use super::wire::{Message, Secret};
use crate::cuda::PrivateStream;
use crate::error::ipc::IpcError;
use crate::frames::monitor::time_left;
use crate::sys::events::Events;
use crate::sys::socket::{self, Socket};
use crate::{Error, Result};

/// How often to look for an exporter that is not there.
const RETRY: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(super) struct Connector {
    /// Watches the unanswered socket or the subscription. With neither, its alarm is set.
    pub events: Arc<Events>,
    /// Carries the subscription's callbacks.
    pub stream: Arc<PrivateStream>,
    path: PathBuf,
    wants: Identity,
    unanswered: Option<Socket>,
}

impl Connector {
    pub(super) fn new(path: PathBuf, wants: Identity, stream: Arc<PrivateStream>) -> Result<Self> {
        let connector = Self { events: Events::new()?, stream, path, wants, unanswered: None };
        connector.retry_later();
        Ok(connector)
    }

    pub(super) fn retry_later(&self) {
        self.events.set_alarm(Some(RETRY));
    }

    /// `None` at the deadline; the next call goes on from there.
    pub(super) fn connect(&mut self, deadline: Option<Instant>) -> Result<Option<Subscription>> {
        loop {
            let (step, left) = (self.step(), time_left(deadline));
            let has_socket = self.unanswered.is_some() || matches!(step, Ok(Some(_)));
            self.events.set_alarm((!has_socket).then_some(RETRY));
            match step {
                // An exporter that died before it answered may be started again.
                Ok(None) | Err(Error::Disconnected { .. }) if left.is_zero() => return Ok(None),
                Ok(None) | Err(Error::Disconnected { .. }) => {
                    socket::wait([self.events.as_fd()], left)?
                }
                done => return done,
            }
        }
    }

    /// Why [`connect`](Self::connect) has not got through.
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
        let Some(answer) = control.recv_with_descriptor().transpose() else {
            self.unanswered = Some(control);
            return Ok(None);
        };
        self.events.unwatch(&control);
        let (answer, frames) = answer?;
        let policy = answer.into_welcome(self.wants)?;
        let frames = frames.ok_or_else(|| violation("its welcome has no socket for the frames"))?;
        let sockets = [control, Socket::adopt(frames)?];
        Subscription::new(sockets, policy, &self.events, &self.stream).map(Some)
    }
}
