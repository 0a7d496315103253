//! Streams and events.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream};

use super::context::bind;
use super::{Bound, Owned};
use crate::sys::cuda as sys;
use crate::sys::cuda_types::Handle;
use crate::{CudaCode, Error, Result};

pub(crate) type StreamId = (Handle, Option<std::thread::ThreadId>);

/// A live stream, ours or cudarc's.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stream<'a> {
    handle: Handle,
    cuda: &'a CudaContext,
}

impl<'a> From<&'a CudaStream> for Stream<'a> {
    fn from(stream: &'a CudaStream) -> Self {
        Self { handle: stream.cu_stream().into(), cuda: stream.context() }
    }
}

impl<'a> Stream<'a> {
    /// # Safety
    /// `handle` is a stream that lives for `'a`.
    pub(crate) unsafe fn from_handle(handle: Handle, cuda: &'a CudaContext) -> Self {
        Self { handle, cuda }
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
        bind(self.cuda)
    }

    pub(crate) fn synchronize(self) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the stream is alive.
        unsafe { sys::cuStreamSynchronize(self.handle) }
    }

    /// [`synchronize`](Self::synchronize), before memory is freed: it tries a second way.
    pub(crate) fn finish(self) -> Result<()> {
        self.synchronize().or_else(|_| synchronize_context(self.cuda))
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

    /// Tells streams apart: the per-thread stream has one handle for all threads.
    pub(crate) fn id(self) -> StreamId {
        let is_per_thread = self.handle == Handle::PER_THREAD_STREAM;
        (self.handle, is_per_thread.then(|| std::thread::current().id()))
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
        Stream { handle: self.0.get(), cuda: self.0.cuda() }
    }
}

/// Counts as done until it is first recorded.
#[derive(Debug)]
pub(crate) struct Event(Owned<Handle>);

impl Event {
    pub(crate) fn new(cuda: &Arc<CudaContext>) -> Result<Self> {
        const DISABLE_TIMING: u32 = 2;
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
