//! Keeps all work on a piece of borrowed memory inside the time that it is borrowed for.
//!
//! A map, an unmap or an event orders one stream only: the *home* stream. Every other stream that
//! reaches the memory is made to wait for the earlier uses, and home waits for them all at the end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::{CudaContext, CudaStream, LaunchArgs, SyncOnDrop};

use super::launch_stream::launch_stream;
use super::stream::{Event, Stream, synchronize_context};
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
    /// Another stream was used. It may be gone by now, so only the whole context can be waited for.
    untracked: bool,
    /// The first failure in a cudarc callback, which cannot return it.
    failure: Option<Error>,
}

impl StreamOrder {
    pub(crate) fn new(cuda: &Arc<CudaContext>) -> Result<Self> {
        let others = Others {
            event: Event::new(cuda)?,
            tracked: Vec::new(),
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
        self.begin(stream).map(|()| self.was_used = true)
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

    /// Before a kernel gets the memory as an argument.
    pub(crate) fn before_launch(&self, launch: &LaunchArgs<'_>) {
        match launch_stream(launch) {
            Some(handle) => {
                // SAFETY: `launch` borrows its stream.
                self.before_work(unsafe { Stream::from_handle(handle, self.home.context()) })
            }
            None => self.before_unknown_work(),
        }
    }

    /// Before `stream` gets the memory's address; the result is dropped once the work is queued.
    pub(crate) fn before_access<'a>(&self, stream: &'a CudaStream) -> SyncOnDrop<'a> {
        if let Ok(stream) = Stream::within(stream, self.home.context()) {
            self.before_work(stream);
            SyncOnDrop::Sync(None)
        } else {
            // No event of ours can be recorded in another context.
            self.before_unknown_work();
            SyncOnDrop::sync_stream(stream)
        }
    }

    pub(crate) fn before_work(&self, stream: Stream<'_>) {
        let is_home = stream.handle() == self.stream().handle();
        // Acquire pairs with `leave_home`, for a view that comes back from another thread.
        if is_home && !self.left_home.load(Ordering::Acquire) {
            return;
        }
        let mut others = self.leave_home();
        if let Err(error) = self.catch_up(&others, stream) {
            others.failure.get_or_insert(error);
        }
        let is_tracked =
            others.tracked.iter().any(|other| Stream::from(&**other).handle() == stream.handle());
        others.untracked |= !is_home && !is_tracked;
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
    fn catch_up(&self, others: &Others, stream: Stream<'_>) -> Result<()> {
        let on_gpu = || {
            if others.untracked {
                others.event.record_context()?;
                return stream.wait(&others.event);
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
