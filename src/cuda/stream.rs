//! Streams and events.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, CudaStream};

use super::context::{bind, bind_raw, log_failure};
use super::{Bound, Owned, StreamId};
use crate::sys::cuda as sys;
use crate::sys::cuda_types::Handle;
use crate::{CudaCode, Error, Result};

const DISABLE_TIMING: u32 = 2;

/// A live stream, as the calling thread names it. Default streams differ by their context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stream<'a> {
    handle: Handle,
    context: Handle,
    alive: PhantomData<&'a CudaContext>,
}

impl<'a> From<&'a CudaStream> for Stream<'a> {
    fn from(stream: &'a CudaStream) -> Self {
        // SAFETY: the stream is borrowed for `'a`.
        unsafe { Self::from_handle(stream.cu_stream().into(), stream.context()) }
    }
}

impl<'a> Stream<'a> {
    /// # Safety
    /// `handle` is a stream that lives for `'a`.
    pub(crate) unsafe fn from_handle(handle: Handle, cuda: &'a CudaContext) -> Self {
        // SAFETY: the caller vouches for the stream, and `cuda` keeps the context alive.
        unsafe { Self::from_raw(handle, cuda.cu_ctx().into()) }
    }

    /// # Safety
    /// `handle` is a stream of `context`, and both live for `'a`.
    pub(crate) unsafe fn from_raw(handle: Handle, context: Handle) -> Self {
        Self { handle, context, alive: PhantomData }
    }

    /// The stream `id`. No call can name another thread's per-thread stream, so the legacy stream
    /// stands in for it: that waits for its work, even once its thread has ended.
    ///
    /// # Safety
    /// `id` is a stream of `cuda` that lives for `'a`, or a per-thread one.
    pub(crate) unsafe fn from_id(id: StreamId, cuda: &'a CudaContext) -> Self {
        let handle = id.handle_here();
        // SAFETY: the caller vouches for `id`, and the legacy stream lives as long as its context.
        let stream = unsafe { Self::from_handle(handle.unwrap_or(Handle::LEGACY_STREAM), cuda) };
        if handle.is_none() {
            stream.outwait_captures();
        }
        stream
    }

    /// Using the legacy stream spoils a graph capture on any blocking stream, but asking does not.
    /// The wait is bounded, because the capture may be waiting for this thread.
    fn outwait_captures(self) {
        const PATIENCE: Duration = Duration::from_secs(1);
        let (start, Ok(_bound)) = (Instant::now(), self.bind()) else { return };
        // SAFETY: a plain query, of a live stream.
        let ask = || unsafe { sys::cuStreamIsCapturing(self.handle, &mut 0) };
        while let Err(Error::Cuda { code: CudaCode::STREAM_CAPTURE_IMPLICIT, .. }) = ask()
            && start.elapsed() < PATIENCE
        {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    pub(crate) fn is_capturing(self) -> Result<bool> {
        let _bound = self.bind()?;
        let mut status = 0;
        // SAFETY: a plain query, of a live stream.
        unsafe { sys::cuStreamIsCapturing(self.handle, &mut status) }.map(|()| status != 0)
    }

    /// The caller's stream, if it belongs to `cuda`.
    pub(crate) fn within(stream: &'a CudaStream, cuda: &CudaContext) -> Result<Self> {
        if stream.context().cu_ctx() == cuda.cu_ctx() {
            Ok(stream.into())
        } else {
            Err(Error::WrongCudaContext)
        }
    }

    pub(crate) fn handle(self) -> Handle {
        self.handle
    }

    pub(crate) fn bind(self) -> Result<Bound> {
        // SAFETY: the context lives as long as its stream.
        unsafe { bind_raw(self.context) }
    }

    pub(crate) fn synchronize(self) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the stream is alive.
        unsafe { sys::cuStreamSynchronize(self.handle) }
    }

    /// [`synchronize`](Self::synchronize), before memory is freed: it tries a second way.
    pub(crate) fn finish(self) -> Result<()> {
        // SAFETY: the stream's context is current.
        let whole_context = |_bound| unsafe { sys::cuCtxSynchronize() };
        self.synchronize().or_else(|_| self.bind().and_then(whole_context))
    }

    pub(crate) fn wait(self, event: &Event) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { self.wait_raw(event.0.get()) }
    }

    /// # Safety
    /// `event` is alive.
    pub(crate) unsafe fn wait_raw(self, event: Handle) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: both are alive.
        unsafe { sys::cuStreamWaitEvent(self.handle, event, 0) }
    }

    /// Makes this wait for the work so far on `earlier`, which may be of another context. An event
    /// can be recorded only in its own context, but waited for in any.
    pub(crate) fn wait_for_stream(self, earlier: Stream<'_>) -> Result<()> {
        let _bound = earlier.bind()?;
        let mut event = Handle::NULL;
        // SAFETY: a context is current.
        unsafe { sys::cuEventCreate(&mut event, DISABLE_TIMING) }?;
        // SAFETY: the event was just made, in the context of `earlier`.
        let waited = unsafe {
            sys::cuEventRecord(event, earlier.handle).and_then(|()| self.wait_raw(event))
        };
        // SAFETY: an event may be destroyed while a stream waits for it.
        log_failure(unsafe { sys::cuEventDestroy(event) });
        waited
    }

    pub(crate) fn id(self) -> StreamId {
        StreamId::new(self.handle)
    }
}

/// A non-blocking stream of our own. cudarc's first `new_stream` would wait for the whole context.
#[derive(Debug)]
pub(crate) struct PrivateStream(Owned<Handle>);

impl PrivateStream {
    pub(crate) fn new(cuda: &Arc<CudaContext>) -> Result<Arc<Self>> {
        const NON_BLOCKING: u32 = 1;
        // Streams of one priority share a few hardware queues, and would hold each other up.
        const HIGHEST_PRIORITY: i32 = -1000;
        // SAFETY: the driver clamps the priority, and a stream may be destroyed with work queued.
        let stream = unsafe {
            let create =
                |new: &mut _| sys::cuStreamCreateWithPriority(new, NON_BLOCKING, HIGHEST_PRIORITY);
            Owned::new(cuda, create, sys::cuStreamDestroy)
        }?;
        Ok(Arc::new(Self(stream)))
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaContext> {
        self.0.cuda()
    }

    /// For work that takes cudarc's type.
    ///
    /// # Safety
    /// The result is not used after this is dropped.
    pub(crate) unsafe fn lend(&self) -> Arc<CudaStream> {
        // SAFETY: the caller's promise.
        unsafe { self.0.cuda().wrap_borrowed_stream(self.0.get().0 as _) }
    }

    pub(crate) fn get(&self) -> Stream<'_> {
        // SAFETY: the result borrows the stream's owner.
        unsafe { Stream::from_handle(self.0.get(), self.0.cuda()) }
    }
}

/// Counts as done until it is first recorded.
#[derive(Debug)]
pub(crate) struct Event(Owned<Handle>);

impl Event {
    pub(crate) fn new(cuda: &Arc<CudaContext>) -> Result<Self> {
        // SAFETY: an event may be destroyed while it is pending.
        unsafe {
            Owned::new(cuda, |event| sys::cuEventCreate(event, DISABLE_TIMING), sys::cuEventDestroy)
        }
        .map(Self)
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaContext> {
        self.0.cuda()
    }

    pub(crate) fn record(&self, stream: Stream<'_>) -> Result<()> {
        let _bound = stream.bind()?;
        // SAFETY: both are alive.
        unsafe { sys::cuEventRecord(self.0.get(), stream.handle) }
    }

    /// Captures the work of every stream in the context. Needs CUDA 12.5, and spoils any graph capture.
    pub(crate) fn record_context(&self) -> Result<()> {
        let _bound = bind(self.0.cuda())?;
        // SAFETY: both are alive.
        unsafe { sys::cuCtxRecordEvent(self.0.cuda().cu_ctx().into(), self.0.get()) }
    }

    pub(crate) fn is_done(&self) -> Result<bool> {
        let _bound = bind(self.0.cuda())?;
        // SAFETY: the event is alive.
        match unsafe { sys::cuEventQuery(self.0.get()) } {
            Err(Error::Cuda { code: CudaCode::NOT_READY, .. }) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Blocks until the event has passed. Memory may be freed next, so it tries a second way.
    pub(crate) fn finish(&self) -> Result<()> {
        // SAFETY: the event is alive.
        let wait = |_bound| unsafe { sys::cuEventSynchronize(self.0.get()) };
        bind(self.0.cuda()).and_then(wait).or_else(|_| synchronize_context(self.0.cuda()))
    }
}

/// Blocks until every stream of the context is idle. A last resort: it spoils any graph capture.
pub(crate) fn synchronize_context(cuda: &CudaContext) -> Result<()> {
    let _bound = bind(cuda)?;
    // SAFETY: a context is current.
    unsafe { sys::cuCtxSynchronize() }
}
