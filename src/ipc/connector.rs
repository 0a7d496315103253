//! Finds an exporter and greets it, a step at a time, so that nobody has to wait for it.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::address::naming;
use super::identity::Identity;
use super::protocol::violation;
use super::serving_thread::ServingThread;
use super::subscription::Subscription;
use super::wire::{FRAMES_VERSION, Message, Secret};
use crate::cuda::PrivateStream;
use crate::error::ipc::IpcError;
use crate::frames::monitor::time_left;
use crate::sys::events::{Events, NewFiles};
use crate::sys::socket::{self, Socket};
use crate::{Error, Result};

/// A socket that refuses us is tried again after this long, and then twice as long each time. It may
/// be stale, or not listening yet.
const FIRST_RETRY: Duration = Duration::from_millis(1);
/// The longest wait where the socket's directory is watched. Some shared volumes report nothing.
const WATCHED_RETRY: Duration = Duration::from_secs(4);
/// The same where it is not: it is missing, the user is out of inotify instances, or this is Windows.
const UNWATCHED_RETRY: Duration = Duration::from_millis(250);
/// An exporter sets its socket's mode just after making it. Until then it shuts other users out.
const TIME_TO_SET_MODE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Connector {
    /// Looks for the exporter until the first [`connect`](Self::connect).
    thread: Option<ServingThread>,
    search: Arc<Mutex<Search>>,
    /// Watches the unanswered socket or the subscription. With neither, its alarm is set.
    pub events: Arc<Events>,
    /// Carries the subscription's callbacks.
    pub stream: Arc<PrivateStream>,
}

impl Connector {
    /// The exporter keeps frames for a reader from its greeting on, so that is sent as early as can be.
    pub(super) fn new(path: PathBuf, wants: Identity, stream: Arc<PrivateStream>) -> Result<Self> {
        let events = Events::new()?;
        let mut search = Search {
            events: events.clone(),
            path,
            wants,
            unanswered: None,
            new_files: None,
            appeared: None,
            retry: FIRST_RETRY,
        };
        let goes_on = search.look().is_continue();
        let search = Arc::new(Mutex::new(search));
        let theirs = search.clone();
        let look = move || theirs.lock().look();
        let start = || ServingThread::start("cuda-gl-import", events.clone(), look);
        Ok(Self { thread: goes_on.then(start).transpose()?, search, events, stream })
    }

    pub(super) fn retry_soon(&self) {
        self.search.lock().retry_soon();
    }

    /// `None` at the deadline; the next call goes on from there.
    pub(super) fn connect(&mut self, deadline: Option<Instant>) -> Result<Option<Subscription>> {
        self.thread = None;
        let mut search = self.search.lock();
        loop {
            search.note_new_socket();
            let step = search.step(&self.stream);
            let left = time_left(deadline);
            if search.unanswered.is_some() || matches!(step, Ok(Some(_))) {
                search.stop_awaiting();
            } else {
                search.await_exporter();
            }
            match step {
                // An exporter that died before it answered may be started again.
                Ok(None) | Err(Error::Disconnected { .. }) if left.is_zero() => return Ok(None),
                Ok(None) | Err(Error::Disconnected { .. }) => socket::wait([&self.events], left)?,
                done => return done,
            }
        }
    }

    /// Why [`connect`](Self::connect) has not got through.
    pub(super) fn why_not(&self) -> Error {
        let search = self.search.lock();
        match search.unanswered {
            Some(_) => Error::TimedOut,
            None => IpcError::NotFound { path: search.path.clone() }.into(),
        }
    }
}

#[derive(Debug)]
struct Search {
    events: Arc<Events>,
    path: PathBuf,
    wants: Identity,
    unanswered: Option<Socket>,
    /// Made when the exporter is first missed.
    new_files: Option<NewFiles>,
    /// When the socket was last seen to be made.
    appeared: Option<Instant>,
    retry: Duration,
}

impl Search {
    /// Tries to greet the exporter, and says whether to try again when `events` is readable.
    fn look(&mut self) -> ControlFlow<()> {
        self.note_new_socket();
        match self.greet() {
            Ok(()) if self.unanswered.is_some() => self.stop_awaiting(),
            Ok(()) | Err(Error::Disconnected { .. }) => {
                self.await_exporter();
                return ControlFlow::Continue(());
            }
            // The import's owner gets the same failure at its next call.
            Err(_) => self.retry_soon(),
        }
        ControlFlow::Break(())
    }

    fn retry_soon(&mut self) {
        self.retry = FIRST_RETRY;
        self.events.set_alarm(Some(FIRST_RETRY));
    }

    fn note_new_socket(&mut self) {
        if self.new_files.as_ref().is_some_and(|files| files.take(&self.path)) {
            self.appeared = Some(Instant::now());
            self.retry = FIRST_RETRY;
        }
    }

    fn stop_awaiting(&mut self) {
        self.events.set_alarm(None);
        self.new_files.iter_mut().for_each(NewFiles::unwatch);
    }

    /// Makes `events` readable when another try is worth it.
    fn await_exporter(&mut self) {
        if self.new_files.is_none() {
            self.new_files = NewFiles::new().filter(|files| self.events.watch(files, 1).is_ok());
        }
        let directory = self.new_files.as_mut().zip(self.path.parent());
        let is_watched = directory.is_some_and(|(files, directory)| files.watch(directory));
        let longest = if is_watched { WATCHED_RETRY } else { UNWATCHED_RETRY };
        // After the watch has begun, so that a socket that comes in between is not missed.
        let delay = if self.path.exists() { self.retry.min(longest) } else { longest };
        self.retry = self.retry.saturating_mul(2).min(delay * 2);
        self.events.set_alarm(Some(delay));
    }

    /// Greets the exporter, if it is there.
    fn greet(&mut self) -> Result<()> {
        let is_new = self.appeared.is_some_and(|time| time.elapsed() < TIME_TO_SET_MODE);
        let control = match Socket::connect(&self.path) {
            Err(Error::Ipc(IpcError::Denied)) if is_new => None,
            connected => connected.map_err(|error| naming(&self.path, error))?,
        };
        let Some(control) = control else { return Ok(()) };
        let hello = Message::Hello {
            wants: self.wants,
            secret: Secret::default(),
            newest_version: FRAMES_VERSION,
        };
        control.send(hello, None)?;
        self.events.watch(&control, 0)?;
        self.unanswered = Some(control);
        Ok(())
    }

    fn step(&mut self, stream: &Arc<PrivateStream>) -> Result<Option<Subscription>> {
        let Some(control) = self.unanswered.take() else {
            self.greet()?;
            return Ok(None);
        };
        let Some(answer) = control.recv_with_descriptor().transpose() else {
            self.unanswered = Some(control);
            return Ok(None);
        };
        self.events.unwatch(&control);
        let (answer, frames) = answer?;
        let (element, terms) = answer.into_welcome(self.wants, FRAMES_VERSION)?;
        let frames = frames.ok_or_else(|| violation("its welcome has no socket for the frames"))?;
        let sockets = [control, Socket::adopt(frames)?];
        Subscription::new(sockets, element, terms, &self.events, stream).map(Some)
    }
}
