//! Things to sleep on: any of several others, an alarm, or another thread.
#![allow(unsafe_code)]

use std::fmt::Debug;
use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::path::Path;
use std::ptr::null;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;
use windows_sys::Win32::Foundation::{HANDLE, WAIT_FAILED, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::{
    CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, CREATE_WAITABLE_TIMER_MANUAL_RESET, CancelWaitableTimer,
    CreateEventW, CreateWaitableTimerExW, INFINITE, ResetEvent, SetEvent, SetWaitableTimer,
    TIMER_ALL_ACCESS, WaitForMultipleObjects, WaitForSingleObject,
};

use super::os_error::{io_failed, last_error};
use crate::error::Result;

/// The key of the alarm. The others are below it.
pub(crate) const ALARM: usize = 63;

/// An event or a timer, which stays signalled until it is reset.
#[derive(Debug)]
pub(crate) struct Waitable(OwnedHandle);

impl Waitable {
    /// # Safety
    /// `handle` is null, or is open and has no other owner.
    unsafe fn own(handle: HANDLE) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        let handle = unsafe { HandleOrNull::from_raw_handle(handle) };
        handle.try_into().map(Self).map_err(|_| io::Error::last_os_error())
    }

    pub(super) fn event() -> Result<Self> {
        // SAFETY: the handle is new.
        unsafe { Self::own(CreateEventW(null(), 1, 0, null())) }.map_err(io_failed("CreateEvent"))
    }

    fn timer() -> Result<Self> {
        let create = |resolution| {
            let flags = CREATE_WAITABLE_TIMER_MANUAL_RESET | resolution;
            // SAFETY: the handle is new.
            unsafe { Self::own(CreateWaitableTimerExW(null(), null(), flags, TIMER_ALL_ACCESS)) }
        };
        // Before Windows 10 1803 there are only timers that keep to the tick.
        let timer = create(CREATE_WAITABLE_TIMER_HIGH_RESOLUTION).or_else(|_| create(0));
        timer.map_err(io_failed("CreateWaitableTimerEx"))
    }

    pub(super) fn raw(&self) -> HANDLE {
        self.0.as_raw_handle()
    }

    pub(super) fn set(&self) {
        // SAFETY: the handle is open.
        unsafe { SetEvent(self.raw()) };
    }

    /// Resets a timer, and has it go off after `delay`.
    fn start(&self, delay: Option<Duration>) {
        // A time from now is negative, and in units of 100 ns.
        let units = delay.unwrap_or(Duration::MAX).as_nanos().div_ceil(100);
        let due = -(units.clamp(1, 1 << 60) as i64);
        // SAFETY: the handle is open, and there is no callback.
        unsafe {
            SetWaitableTimer(self.raw(), &due, 0, None, null(), 0);
            if delay.is_none() {
                CancelWaitableTimer(self.raw());
            }
        }
    }

    pub(super) fn is_signalled(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.raw(), 0) == WAIT_OBJECT_0 }
    }

    pub(super) fn wait(&self) {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.raw(), INFINITE) };
    }
}

pub(crate) type Waitables = SmallVec<[Arc<Waitable>; 8]>;

/// The part of a [`Source`] that an [`Events`] refers to.
pub(crate) trait Readiness: Debug + Send + Sync {
    /// Adds objects of which one is signalled if, or as soon as, the source is readable.
    fn gather(&self, into: &mut Waitables);
}

/// Something that can become readable.
pub(crate) trait Source {
    fn readiness(&self) -> Weak<dyn Readiness>;
}

impl<S: Readiness + 'static> Source for Arc<S> {
    fn readiness(&self) -> Weak<dyn Readiness> {
        Arc::<S>::downgrade(self)
    }
}

fn gather(source: &Weak<dyn Readiness>, into: &mut Waitables) {
    if let Some(source) = source.upgrade() {
        source.gather(into);
    }
}

/// Sleeps until something is readable, or for `timeout`. It may return sooner, so look again.
pub(crate) fn wait<const N: usize>(sources: [&dyn Source; N], timeout: Duration) -> Result<()> {
    if timeout.is_zero() {
        return Ok(());
    }
    let mut waitables = Waitables::new();
    for source in sources {
        gather(&source.readiness(), &mut waitables);
    }
    // The wait's own time-out would be rounded up to the timer tick.
    let timer = Waitable::timer()?;
    timer.start(Some(timeout));
    let mut handles = SmallVec::<[HANDLE; 64]>::from_iter(waitables.iter().map(|one| one.raw()));
    handles.push(timer.raw());
    // SAFETY: the handles are kept open until the wait ends. More than 64 are an error.
    match unsafe { WaitForMultipleObjects(handles.len() as u32, handles.as_ptr(), 0, INFINITE) } {
        WAIT_FAILED => Err(last_error("WaitForMultipleObjects")),
        _ => Ok(()),
    }
}

/// Readable when any of its sources is, or when its alarm has gone off.
#[derive(Debug)]
pub(crate) struct Events {
    watched: Mutex<Watched>,
    alarm: Arc<Waitable>,
}

#[derive(Debug)]
struct Watched {
    sources: Vec<(usize, Weak<dyn Readiness>)>,
    /// Wakes the threads that went to sleep on an older list of sources.
    is_outdated: Arc<Waitable>,
}

impl Events {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let watched = Watched { sources: Vec::new(), is_outdated: Arc::new(Waitable::event()?) };
        Ok(Arc::new(Self { watched: Mutex::new(watched), alarm: Arc::new(Waitable::timer()?) }))
    }

    pub(crate) fn watch(&self, source: &impl Source, key: usize) -> Result<()> {
        let next = Arc::new(Waitable::event()?);
        let mut watched = self.watched.lock();
        watched.sources.retain(|(_, source)| source.strong_count() > 0);
        watched.sources.push((key, source.readiness()));
        std::mem::replace(&mut watched.is_outdated, next).set();
        Ok(())
    }

    pub(crate) fn unwatch(&self, source: &impl Source) {
        let source = source.readiness();
        self.watched.lock().sources.retain(|(_, other)| !other.ptr_eq(&source));
    }

    /// Replaces the alarm, even one that has gone off.
    pub(crate) fn set_alarm(&self, delay: Option<Duration>) {
        self.alarm.start(delay);
    }

    /// The keys of the readable sources, a bit each.
    pub(crate) fn ready(&self) -> u64 {
        let mut keys = u64::from(self.alarm.is_signalled()) << ALARM;
        for (key, source) in &self.watched.lock().sources {
            let mut waitables = Waitables::new();
            gather(source, &mut waitables);
            if waitables.iter().any(|one| one.is_signalled()) {
                keys |= 1 << key;
            }
        }
        keys
    }
}

impl Readiness for Events {
    fn gather(&self, into: &mut Waitables) {
        let watched = self.watched.lock();
        into.push(self.alarm.clone());
        into.push(watched.is_outdated.clone());
        for (_, source) in &watched.sources {
            gather(source, into);
        }
    }
}

/// An [`Events`] is no single object here, so there is nothing to give to an event loop.
macro_rules! impl_as_fd {
    ($(#[$doc:meta])* $type:ident, $($field:ident).+) => {};
}
pub(crate) use impl_as_fd;

/// Readable from [`raise`](Self::raise) to [`take`](Self::take).
#[derive(Debug)]
pub(crate) struct Signal(Arc<Waitable>);

impl Signal {
    pub(crate) fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self(Arc::new(Waitable::event()?))))
    }

    pub(crate) fn raise(&self) {
        self.0.set();
    }

    /// Returns whether it was raised. A raise during this call counts as the same one.
    pub(crate) fn take(&self) -> bool {
        let was_raised = self.0.is_signalled();
        if was_raised {
            // SAFETY: the handle is open.
            unsafe { ResetEvent(self.0.raw()) };
        }
        was_raised
    }
}

impl Readiness for Signal {
    fn gather(&self, into: &mut Waitables) {
        into.push(self.0.clone());
    }
}

/// Directories are not watched on Windows, so there is no such value, and callers try again by the clock.
#[derive(Debug)]
pub(crate) enum NewFiles {}

impl NewFiles {
    pub(crate) fn new() -> Option<Self> {
        None
    }

    pub(crate) fn watch(&mut self, _directory: &Path) -> bool {
        match *self {}
    }

    pub(crate) fn unwatch(&mut self) {
        match *self {}
    }

    pub(crate) fn take(&self, _path: &Path) -> bool {
        match *self {}
    }
}

impl Source for NewFiles {
    fn readiness(&self) -> Weak<dyn Readiness> {
        match *self {}
    }
}
