//! Keeps all work on a piece of borrowed memory inside the time that it is borrowed for.
//!
//! A map, an unmap or an event orders one stream only: the *home* stream. Every other stream that
//! reaches the memory is made to wait for the earlier uses, and home waits for them all at the end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::{CudaContext, CudaStream, LaunchArgs, PushKernelArg, SyncOnDrop};

use super::launch_stream::launch_stream;
use super::stream::{Event, Stream, StreamId, synchronize_context};
use super::witness::Witness;
use crate::error::{Error, Result};
use crate::sys::cuda_types::Handle;

#[derive(Debug)]
pub(crate) struct StreamOrder {
    home: Arc<CudaStream>,
    was_used: bool,
    /// Spares the lock while only the home stream is in use.
    left_home: AtomicBool,
    others: Mutex<Others>,
}

#[derive(Debug)]
struct Others {
    event: Event,
    /// Streams that we keep alive, and so can wait for one by one.
    tracked: Vec<Arc<CudaStream>>,
    /// For streams that may be gone by now. Each lasts until the borrow ends.
    witnesses: Vec<(StreamId, Witness)>,
    /// A stream with no witness was used, so only the whole context can be waited for.
    untracked: bool,
    /// The first failure in a cudarc callback, which cannot return it.
    failure: Option<Error>,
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
    pub(crate) fn new(cuda: &Arc<CudaContext>) -> Result<Self> {
        let others = Others {
            event: Event::new(cuda)?,
            tracked: Vec::new(),
            witnesses: Vec::new(),
            untracked: false,
            failure: None,
        };
        Ok(Self {
            home: cuda.default_stream(),
            was_used: false,
            left_home: AtomicBool::new(false),
            others: Mutex::new(others),
        })
    }

    /// Until then the home stream is the legacy one, whose use could spoil a graph capture.
    #[allow(dead_code, reason = "only `ipc` needs it")]
    pub(crate) fn was_used(&self) -> bool {
        self.was_used
    }

    pub(crate) fn home(&self) -> &Arc<CudaStream> {
        &self.home
    }

    pub(crate) fn stream(&self) -> Stream<'_> {
        Stream::from(&*self.home)
    }

    /// Starts a borrow on `stream`. The one before must have [`end`](Self::end)ed.
    pub(crate) fn begin(&mut self, stream: &Arc<CudaStream>) -> Result<()> {
        if !Arc::ptr_eq(&self.home, stream) {
            self.check(stream)?;
            self.home = stream.clone();
        }
        self.was_used = true;
        Ok(())
    }

    /// [`begin`](Self::begin), after the work of the borrow before. The driver orders an unmap and
    /// the next map on another stream only by way of GL commands, and there may be none.
    pub(crate) fn begin_in_turn(&mut self, stream: &Arc<CudaStream>) -> Result<()> {
        if self.was_used && !Arc::ptr_eq(&self.home, stream) {
            self.check(stream)?;
            let others = self.others.lock().unwrap_or_else(PoisonError::into_inner);
            self.catch_up(&others, Stream::from(&**stream))?;
        }
        self.begin(stream)
    }

    fn check(&self, stream: &CudaStream) -> Result<()> {
        if Stream::within(stream, self.home.context())?.handle() == Handle::PER_THREAD_STREAM {
            let problem = "other threads cannot wait for the per-thread stream; use `new_stream`";
            return Err(Error::invalid("stream", problem));
        }
        Ok(())
    }

    pub(crate) fn track(&self, stream: &Arc<CudaStream>) -> Result<()> {
        self.check(stream)?;
        let mut others = self.leave_home();
        if *stream != self.home && !others.tracked.contains(stream) {
            others.tracked.push(stream.clone());
        }
        Ok(())
    }

    /// Gives a kernel the memory's address or handle as its next argument.
    pub(crate) fn push_argument<'a>(&'a self, launch: &mut LaunchArgs<'a>, value: &'a u64) {
        let Some(handle) = launch_stream(launch) else {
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
            let mut others = self.leave_home();
            if let Err(error) = self.catch_up(&others, stream.into()) {
                others.failure.get_or_insert(error);
            }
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
        let mut others = self.leave_home();
        if let Err(error) = self.catch_up(&others, stream) {
            others.failure.get_or_insert(error);
        }
        let is_tracked =
            others.tracked.iter().any(|other| Stream::from(&**other).handle() == stream.handle());
        (!is_home && !is_tracked).then_some(others)
    }

    fn before_unknown_work(&self) {
        let mut others = self.leave_home();
        if let Err(error) = synchronize_context(self.home.context()) {
            others.failure.get_or_insert(error);
        }
        others.untracked = true;
    }

    /// Makes the home stream wait for every use since [`begin`](Self::begin).
    pub(crate) fn end(&self) -> Result<()> {
        if !self.left_home.load(Ordering::Acquire) {
            return Ok(());
        }
        let mut others = self.leave_home();
        self.catch_up(&others, self.stream())?;
        others.tracked.clear();
        others.witnesses.clear();
        others.untracked = false;
        self.left_home.store(false, Ordering::Release);
        others.failure.take().map_or(Ok(()), Err)
    }

    /// Blocks until every use so far has finished.
    pub(crate) fn finish(&self) -> Result<()> {
        if !self.was_used {
            return Ok(());
        }
        self.end()
            .and_then(|()| self.stream().synchronize())
            .or_else(|_| synchronize_context(self.home.context()))
    }

    /// Makes `stream` wait for the uses so far: on the GPU if the driver can, else on the host.
    fn catch_up(&self, others: &Others, stream: Stream<'_>) -> Result<()> {
        let on_gpu = || {
            if others.untracked {
                others.event.record_context()?;
                return stream.wait(&others.event);
            }
            for (_, witness) in &others.witnesses {
                // SAFETY: the witness keeps its event alive.
                unsafe { stream.wait_raw(witness.event()) }?;
            }
            let earlier =
                others.tracked.iter().chain([&self.home]).map(|other| Stream::from(&**other));
            earlier.filter(|other| other.handle() != stream.handle()).try_for_each(|other| {
                others.event.record(other)?;
                stream.wait(&others.event)
            })
        };
        on_gpu().or_else(|_| synchronize_context(self.home.context()))
    }

    fn leave_home(&self) -> MutexGuard<'_, Others> {
        self.left_home.store(true, Ordering::Release);
        self.others.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
