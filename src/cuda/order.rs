//! Keeps all work on a piece of borrowed memory inside the time that it is borrowed for.
//!
//! A map, an unmap or an event orders one stream only: the *home* stream. Every other stream that
//! reaches the memory is made to wait for the earlier uses, and home waits for them all at the end.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use cudarc::driver::{CudaContext, CudaStream, LaunchArgs, PushKernelArg, SyncOnDrop};
use smallvec::SmallVec;

use super::launch_stream::launch_stream;
use super::stream::synchronize_context;
use super::witness::Witness;
use super::{Event, Stream, StreamId};
use crate::sys::cuda_types::Handle;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct StreamOrder {
    home: Arc<CudaStream>,
    /// Spares the lock while only the home stream is in use.
    left_home: AtomicBool,
    others: Mutex<Others>,
}

#[derive(Debug, Default)]
struct Others {
    event: Option<Event>,
    /// Streams that we keep alive, and so can wait for one by one.
    tracked: SmallVec<[Arc<CudaStream>; 4]>,
    /// For streams that may be gone by now. Each lasts until the borrow ends.
    witnesses: Vec<(StreamId, Witness)>,
    /// A stream with no witness was used, so only the whole context can be waited for.
    untracked: bool,
    /// The first failure in a cudarc callback, which cannot return it.
    failure: Option<Error>,
}

fn check(stream: &CudaStream, cuda: &CudaContext) -> Result<()> {
    if Stream::within(stream, cuda)?.handle() == Handle::PER_THREAD_STREAM {
        let problem = "other threads cannot wait for the per-thread stream; use `new_stream`";
        return Err(Error::invalid("stream", problem));
    }
    Ok(())
}

impl Others {
    fn witness(&mut self, stream: Stream<'_>, home: &Arc<CudaStream>) -> Option<&mut Witness> {
        if !self.witnesses.iter().any(|(id, _)| *id == stream.id()) {
            self.witnesses.push((stream.id(), Witness::new(home)?));
        }
        self.witnesses.iter_mut().find(|(id, _)| *id == stream.id()).map(|(_, witness)| witness)
    }

    fn add_unwitnessed(&mut self, stream: Stream<'_>, home: &Arc<CudaStream>) {
        // The legacy default stream never ends, and it waits for every per-thread stream.
        if stream.handle().0 > Handle::PER_THREAD_STREAM.0 {
            self.untracked = true;
        } else if !self.tracked.iter().any(|other| other.cu_stream().is_null()) {
            self.tracked.push(home.context().default_stream());
        }
    }
}

impl StreamOrder {
    /// Starts a borrow on `stream`, for memory of the context `cuda`. This calls no driver.
    pub(crate) fn new(stream: &Arc<CudaStream>, cuda: &CudaContext) -> Result<Self> {
        check(stream, cuda)?;
        Ok(Self { home: stream.clone(), left_home: false.into(), others: Mutex::default() })
    }

    pub(crate) fn home(&self) -> &Arc<CudaStream> {
        &self.home
    }

    pub(crate) fn stream(&self) -> Stream<'_> {
        Stream::from(&*self.home)
    }

    /// Starts the next borrow on `stream`, after the work of the last, which has [`end`](Self::end)ed.
    /// The driver orders an unmap and a map on another stream only by way of GL commands.
    pub(crate) fn move_home(&mut self, stream: &Arc<CudaStream>) -> Result<()> {
        if !Arc::ptr_eq(&self.home, stream) {
            check(stream, self.home.context())?;
            let mut others = self.others.lock().unwrap_or_else(PoisonError::into_inner);
            self.catch_up(&mut others, Stream::from(&**stream))?;
            self.home = stream.clone();
        }
        Ok(())
    }

    pub(crate) fn track(&self, stream: &Arc<CudaStream>) -> Result<()> {
        check(stream, self.home.context())?;
        let mut others = self.leave_home();
        if *stream != self.home && !others.tracked.contains(stream) {
            others.tracked.push(stream.clone());
        }
        Ok(())
    }

    /// Gives a kernel the memory's address or handle as its next argument.
    pub(crate) fn push_argument<'a>(&'a self, launch: &mut LaunchArgs<'a>, value: &'a u64) {
        let Some(handle) = launch_stream(launch) else {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                log::warn!("cannot tell a launch's stream in this cudarc: each launch will wait for the whole context")
            });
            self.before_unknown_work();
            launch.arg(value);
            return;
        };
        // SAFETY: `launch` borrows its stream.
        let stream = unsafe { Stream::from_handle(handle, self.home.context()) };
        let Some(mut others) = self.before_work(stream) else {
            launch.arg(value);
            return;
        };
        let is_witnessed = match others.witness(stream, &self.home) {
            // SAFETY: the launch borrows a view of the memory, so the borrow cannot end before it.
            Some(witness) => unsafe { witness.push(launch, *value) },
            None => {
                launch.arg(value);
                false
            }
        };
        if !is_witnessed {
            others.add_unwitnessed(stream, &self.home);
        }
    }

    /// Before `stream` gets the memory's address; the result is dropped once the work is queued.
    pub(crate) fn before_access<'a>(&'a self, stream: &'a CudaStream) -> SyncOnDrop<'a> {
        let Ok(ours) = Stream::within(stream, self.home.context()) else {
            // No event of ours can be recorded in another context.
            drop(self.after_uses(stream.into()));
            return SyncOnDrop::sync_stream(stream);
        };
        let Some(mut others) = self.before_work(ours) else { return SyncOnDrop::Sync(None) };
        if stream.context().is_managing_stream_synchronization()
            && let Some(witness) = others.witness(ours, &self.home)
        {
            // SAFETY: the result borrows a view of the memory, so the borrow cannot end before it.
            return SyncOnDrop::Record(Some((unsafe { witness.lend_event() }, stream)));
        }
        others.add_unwitnessed(ours, &self.home);
        SyncOnDrop::Sync(None)
    }

    /// Orders work of ours on the home stream after the uses so far.
    pub(crate) fn before_home_work(&self) {
        self.before_work(self.stream());
    }

    /// Orders `stream` after the uses so far. Returns the lock if the stream is not yet accounted for.
    fn before_work(&self, stream: Stream<'_>) -> Option<MutexGuard<'_, Others>> {
        let is_home = stream.handle() == self.stream().handle();
        // Acquire pairs with `leave_home`, for a view that comes back from another thread.
        if is_home && !self.left_home.load(Ordering::Acquire) {
            return None;
        }
        let others = self.after_uses(stream);
        let is_tracked =
            others.tracked.iter().any(|other| Stream::from(&**other).handle() == stream.handle());
        (!is_home && !is_tracked).then_some(others)
    }

    /// [`catch_up`](Self::catch_up), where a failure cannot be returned.
    fn after_uses(&self, stream: Stream<'_>) -> MutexGuard<'_, Others> {
        let mut others = self.leave_home();
        if let Err(error) = self.catch_up(&mut others, stream) {
            others.failure.get_or_insert(error);
        }
        others
    }

    fn before_unknown_work(&self) {
        let mut others = self.leave_home();
        if let Err(error) = synchronize_context(self.home.context()) {
            others.failure.get_or_insert(error);
        }
        others.untracked = true;
    }

    /// Makes the home stream wait for every use so far.
    pub(crate) fn end(&self) -> Result<()> {
        if !self.left_home.load(Ordering::Acquire) {
            return Ok(());
        }
        let mut others = self.leave_home();
        self.catch_up(&mut others, self.stream())?;
        others.tracked.clear();
        others.witnesses.clear();
        others.untracked = false;
        self.left_home.store(false, Ordering::Release);
        others.failure.take().map_or(Ok(()), Err)
    }

    /// Blocks until every use so far has finished.
    pub(crate) fn finish(&self) -> Result<()> {
        self.end()
            .and_then(|()| self.stream().synchronize())
            .or_else(|_| synchronize_context(self.home.context()))
    }

    /// Makes `stream` wait for the uses so far: on the GPU if the driver can, else on the host.
    fn catch_up(&self, others: &mut Others, stream: Stream<'_>) -> Result<()> {
        let mut on_gpu = || {
            let event = match &mut others.event {
                Some(event) => event,
                none => none.insert(Event::new(self.home.context())?),
            };
            if others.untracked {
                event.record_context()?;
                return stream.wait(event);
            }
            for (_, witness) in &others.witnesses {
                // SAFETY: the witness keeps its event alive.
                unsafe { stream.wait_raw(witness.event()) }?;
            }
            let earlier =
                others.tracked.iter().chain([&self.home]).map(|other| Stream::from(&**other));
            earlier.filter(|other| other.handle() != stream.handle()).try_for_each(|other| {
                event.record(other)?;
                stream.wait(event)
            })
        };
        on_gpu().or_else(|_| synchronize_context(self.home.context()))
    }

    fn leave_home(&self) -> MutexGuard<'_, Others> {
        self.left_home.store(true, Ordering::Release);
        self.others.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
