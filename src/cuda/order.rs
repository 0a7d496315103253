//! Keeps all work on a piece of borrowed memory inside the time that it is borrowed for.
//!
//! A map, an unmap or an event orders one stream only: the *home* stream. Every other stream that
//! reaches the memory is made to wait for the earlier uses, and home waits for them all at the end.
//! Streams are remembered by [`StreamId`], because the borrow can move between threads.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use cudarc::driver::{CudaContext, CudaStream, LaunchArgs, PushKernelArg, SyncOnDrop};
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::launch_text::launch_stream;
use super::stream::synchronize_context;
use super::witness::Witness;
use super::{Event, Stream, StreamId};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct StreamOrder {
    home: Arc<CudaStream>,
    /// What `home` meant on the thread that began the borrow.
    home_id: StreamId,
    /// Spares the lock while only the home stream is in use.
    left_home: AtomicBool,
    others: Mutex<Others>,
}

#[derive(Debug, Default)]
struct Others {
    event: Option<Event>,
    /// Streams that we can wait for one by one: default streams, and those that we keep alive.
    tracked: SmallVec<[(StreamId, Option<Arc<CudaStream>>); 4]>,
    /// For streams that may be gone by now. Each lasts until the borrow ends.
    witnesses: Vec<(StreamId, Witness)>,
    /// A stream with no sure witness was used, so only the whole context can be waited for.
    untracked: bool,
    /// The first failure in a cudarc callback, which cannot return it.
    failure: Option<Error>,
}

impl Others {
    fn witness(&mut self, stream: Stream<'_>, home: &Arc<CudaStream>) -> Option<&mut Witness> {
        if self.failure.is_some() {
            // The context may be broken, and then cudarc would panic for want of an event.
            return None;
        } else if !self.witnesses.iter().any(|(id, _)| *id == stream.id()) {
            self.witnesses.push((stream.id(), Witness::new(home)?));
        }
        self.witnesses.iter_mut().find(|(id, _)| *id == stream.id()).map(|(_, witness)| witness)
    }

    fn is_tracked(&self, stream: StreamId) -> bool {
        self.tracked.iter().any(|(id, _)| *id == stream)
    }

    /// For a stream that is not tracked yet.
    fn add_unwitnessed(&mut self, stream: StreamId) {
        if stream.is_default() {
            self.tracked.push((stream, None));
        } else {
            self.untracked = true;
        }
    }
}

impl StreamOrder {
    /// Starts a borrow on `stream`, for memory of the context `cuda`. This calls no driver.
    pub(crate) fn new(stream: &Arc<CudaStream>, cuda: &CudaContext) -> Result<Self> {
        let home_id = Stream::within(stream, cuda)?.id();
        Ok(Self {
            home: stream.clone(),
            home_id,
            left_home: false.into(),
            others: Mutex::default(),
        })
    }

    /// The stream that the caller gave. If it is the per-thread one, then on another thread it is
    /// not home, so work on it needs [`before_home_work`](Self::before_home_work).
    pub(crate) fn home(&self) -> &Arc<CudaStream> {
        &self.home
    }

    /// The home stream, for the hand-overs at both ends of the borrow. Do not keep it across threads.
    pub(crate) fn stream(&self) -> Stream<'_> {
        // SAFETY: `home` keeps the stream alive.
        unsafe { Stream::from_id(self.home_id, self.home.context()) }
    }

    /// Starts the next borrow on `stream`, after the work of the last, which has [`end`](Self::end)ed.
    /// The driver orders an unmap and a map on another stream only by way of GL commands.
    pub(crate) fn move_home(&mut self, stream: &Arc<CudaStream>) -> Result<()> {
        let next = Stream::within(stream, self.home.context())?;
        if !Arc::ptr_eq(&self.home, stream) || next.id() != self.home_id {
            let mut others = self.others.lock();
            self.catch_up(&mut others, next)?;
            (self.home, self.home_id) = (stream.clone(), next.id());
        }
        Ok(())
    }

    pub(crate) fn track(&self, stream: &Arc<CudaStream>) -> Result<()> {
        let id = Stream::within(stream, self.home.context())?.id();
        let mut others = self.leave_home();
        if id != self.home_id && !others.is_tracked(id) {
            others.tracked.push((id, Some(stream.clone())));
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
            others.add_unwitnessed(stream.id());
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
            return unsafe { witness.lend(stream) };
        }
        others.add_unwitnessed(ours.id());
        SyncOnDrop::Sync(None)
    }

    /// Orders work on [`home`](Self::home) after the uses so far, and returns that stream.
    pub(crate) fn before_home_work(&self) -> Stream<'_> {
        let stream = Stream::from(&*self.home);
        if let Some(mut others) = self.before_work(stream) {
            others.add_unwitnessed(stream.id());
        }
        stream
    }

    /// Orders `stream` after the uses so far. Returns the lock if the stream is not yet accounted for.
    fn before_work(&self, stream: Stream<'_>) -> Option<MutexGuard<'_, Others>> {
        let is_home = stream.id() == self.home_id;
        // Acquire pairs with `leave_home`, for a view that comes back from another thread.
        if is_home && !self.left_home.load(Ordering::Acquire) {
            return None;
        }
        let others = self.after_uses(stream);
        (!is_home && !others.is_tracked(stream.id())).then_some(others)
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
        others.untracked |= others.witnesses.iter().any(|(_, witness)| witness.is_in_doubt());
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
            let ids = others.tracked.iter().map(|(id, _)| *id).chain([self.home_id]);
            // SAFETY: each is a default stream, or is kept alive beside its id.
            let earlier = ids.map(|id| unsafe { Stream::from_id(id, self.home.context()) });
            earlier.filter(|other| *other != stream).try_for_each(|other| {
                event.record(other)?;
                stream.wait(event)
            })
        };
        on_gpu().or_else(|_| synchronize_context(self.home.context()))
    }

    fn leave_home(&self) -> MutexGuard<'_, Others> {
        self.left_home.store(true, Ordering::Release);
        self.others.lock()
    }
}
