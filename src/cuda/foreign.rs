//! Device memory of another library, borrowed by its address.
//!
//! The borrow is a hand-over like a map: its stream waits for the owner at the start, and the owner
//! for its stream at the end. In between it is an ordinary view in that stream's context.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::sys::{CUcontext, CUevent, CUstream};
use cudarc::driver::{CudaEvent, CudaStream};

use super::context::log_failure;
use super::stream::synchronize_context;
use super::view::{readable_memory, writable_memory};
use super::{Event, Span, Stream, StreamId, StreamOrder, pointer};
use crate::sys::cuda_types::{DevicePointer, Handle};
use crate::{Element, Error, Result};

/// What orders the owner's work on a [`ForeignSlice`]. It may be of any CUDA context.
///
/// A reference to one of cudarc's streams or events converts into this.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OrderedBy {
    /// The borrow's work follows what is queued on this stream, and what is queued there after the
    /// borrow follows that work. The host does not wait, unless the stream is the per-thread one
    /// and the borrow ends on another thread.
    Stream {
        /// The stream's context.
        context: CUcontext,
        /// A `CUstream` or `cudaStream_t`. 0 and 1 are the context's legacy default stream, and 2
        /// is the calling thread's per-thread stream in it.
        stream: CUstream,
    },
    /// The borrow's work follows this event, and the borrow's end blocks until that work has finished.
    Event(CUevent),
}

impl From<&CudaStream> for OrderedBy {
    fn from(stream: &CudaStream) -> Self {
        Self::Stream { context: stream.context().cu_ctx(), stream: stream.cu_stream() }
    }
}

impl From<&Arc<CudaStream>> for OrderedBy {
    fn from(stream: &Arc<CudaStream>) -> Self {
        Self::from(&**stream)
    }
}

impl From<&CudaEvent> for OrderedBy {
    fn from(event: &CudaEvent) -> Self {
        Self::Event(event.cu_event())
    }
}

/// Who must wait for the borrow's work.
#[derive(Debug, Clone, Copy)]
enum Waiter {
    Stream { context: Handle, stream: StreamId },
    Host,
}

#[derive(Debug)]
struct Borrow {
    pointer: DevicePointer,
    len: usize,
    order: StreamOrder,
    /// Another library does not say what its memory holds.
    picture: Option<crate::layout::PictureLayout>,
    /// `None` once the borrow has ended.
    waiter: Option<Waiter>,
}

impl Borrow {
    /// # Safety
    /// As for [`ForeignSlice::new`].
    unsafe fn begin<T>(
        pointer: DevicePointer,
        len: usize,
        owner: OrderedBy,
        stream: &Arc<CudaStream>,
    ) -> Result<Self> {
        let order = StreamOrder::new(stream, stream.context())?;
        let home = order.stream();
        let _bound = order.stream().bind()?;
        pointer::check::<T>(pointer, len, stream.context())?;
        let waiter = match owner {
            OrderedBy::Stream { context, stream } if !context.is_null() => {
                // SAFETY: the caller promises that both are alive.
                let theirs = unsafe { Stream::from_raw(stream.into(), context.into()) };
                if theirs != home {
                    home.wait_for_stream(theirs)?;
                }
                Waiter::Stream { context: context.into(), stream: theirs.id() }
            }
            OrderedBy::Event(event) if !event.is_null() => {
                // SAFETY: the caller promises that the event is alive.
                unsafe { home.wait_raw(event.into()) }?;
                Waiter::Host
            }
            _ => return Err(Error::invalid("owner", "its context or event is null")),
        };
        Ok(Self { pointer, len, order, picture: None, waiter: Some(waiter) })
    }

    fn span(&self) -> Span<'_> {
        Span { pointer: self.pointer, len: self.len, order: &self.order, picture: self.picture }
    }

    fn end(&mut self) -> Result<()> {
        let Some(waiter) = self.waiter.take() else { return Ok(()) };
        let ended = self.order.end();
        // The owner may free the memory next, so a failure to order it falls back to waiting.
        let handed_back =
            self.hand_back(waiter).or_else(|_| synchronize_context(self.order.home().context()));
        ended.and(handed_back)
    }

    /// Makes `waiter` wait for the home stream.
    fn hand_back(&self, waiter: Waiter) -> Result<()> {
        let home = self.order.stream();
        if let Waiter::Stream { context, stream } = waiter
            && let Some(handle) = stream.handle_here()
        {
            // SAFETY: `begin`'s caller promised that both outlive the borrow.
            let theirs = unsafe { Stream::from_raw(handle, context) };
            return if theirs == home { Ok(()) } else { theirs.wait_for_stream(home) };
        }
        let done = Event::new(self.order.home().context())?;
        done.record(home).and_then(|()| done.finish())
    }
}

impl Drop for Borrow {
    fn drop(&mut self) {
        log_failure(self.end());
    }
}

/// Another library's device memory, borrowed for reading: a decoder's frame, or a tensor.
///
/// It is taken wherever a cudarc slice is, by this crate and by cudarc's launches and copies. The
/// memory may belong to another CUDA context on the same GPU. Nothing is copied or allocated.
///
/// Borrow anew for each frame. That costs one pointer query and one event each way, or no event on
/// the owner's own stream. Memory of another context relies on kernels reaching all of their
/// process's memory on their GPU, which CUDA documents for copies only.
///
/// ```no_run
/// # use std::sync::Arc;
/// # use cuda_gl_interop::cudarc::driver::CudaStream;
/// # use cuda_gl_interop::cudarc::driver::sys::{CUcontext, CUstream};
/// # use cuda_gl_interop::{ForeignSlice, OrderedBy, RegisteredImage, Result, RowOrder, format::Rgba8};
/// # fn show(pointer: u64, context: CUcontext, theirs: CUstream, image: &mut RegisteredImage<Rgba8>, stream: &Arc<CudaStream>) -> Result<()> {
/// let decoder = OrderedBy::Stream { context, stream: theirs };
/// let frame = unsafe { ForeignSlice::<[u8; 4]>::new(pointer, 1920 * 1080, decoder, stream) }?;
/// image.map(stream)?.copy_from(&frame, RowOrder::TopFirst)?;
/// frame.release()?; // The decoder can queue its next frame into the same memory.
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct ForeignSlice<T> {
    memory: Borrow,
    element: PhantomData<T>,
}

impl<T: Element> ForeignSlice<T> {
    /// Borrows `len` elements at `pointer`, for work on `stream` or any other stream of its context.
    ///
    /// Page-locked host memory is taken too. A misaligned address, other host memory, another GPU's
    /// memory and a length past the end of the driver's allocation give [`Error::InvalidArgument`].
    /// The driver cannot see how a library's own allocator divides an allocation.
    ///
    /// # Safety
    /// - The `len` elements stay allocated, and nothing else writes them, until this is released or
    ///   dropped. With [`OrderedBy::Stream`], they are then written or freed only in that stream's
    ///   order, or after it has been synchronized.
    /// - `owner` covers every earlier write that has not finished.
    /// - `owner`'s stream and context outlive the borrow, and the stream is not being captured into
    ///   a graph. An event need only outlive this call.
    pub unsafe fn new(
        pointer: u64,
        len: usize,
        owner: impl Into<OrderedBy>,
        stream: &Arc<CudaStream>,
    ) -> Result<Self> {
        // SAFETY: the caller makes the same promise.
        let memory = unsafe { Borrow::begin::<T>(pointer, len, owner.into(), stream) }?;
        Ok(Self { memory, element: PhantomData })
    }

    /// Ends the borrow as a drop does, but reports a failure.
    pub fn release(mut self) -> Result<()> {
        self.memory.end()
    }
}

/// A [`ForeignSlice`] that can be written: an encoder's input, or a tensor to fill.
#[derive(Debug)]
pub struct ForeignSliceMut<T> {
    memory: Borrow,
    element: PhantomData<T>,
}

impl<T: Element> ForeignSliceMut<T> {
    /// As [`ForeignSlice::new`].
    ///
    /// # Safety
    /// As for [`ForeignSlice::new`], and what that says of other writes holds for other reads too.
    /// The memory is writable.
    pub unsafe fn new(
        pointer: u64,
        len: usize,
        owner: impl Into<OrderedBy>,
        stream: &Arc<CudaStream>,
    ) -> Result<Self> {
        // SAFETY: the caller makes a stronger promise.
        let memory = unsafe { Borrow::begin::<T>(pointer, len, owner.into(), stream) }?;
        Ok(Self { memory, element: PhantomData })
    }

    /// Ends the borrow as a drop does, but reports a failure.
    pub fn release(mut self) -> Result<()> {
        self.memory.end()
    }
}

readable_memory!([T: Element] ForeignSlice<T>, T);
readable_memory!([T: Element] ForeignSliceMut<T>, T);
writable_memory!([T: Element] ForeignSliceMut<T>, T);
