//! Storage as CUDA sees it, from any thread.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::CudaContext;

use super::Arrays;
use super::Contents;
use super::host_copy::Mirror;
use crate::cuda::RowKernels;
use crate::cuda::context::log_failure;
use crate::cuda::stream::synchronize_context;
use crate::cuda::{DeviceMemory, Event, ExportableMemory, Span, Stream, StreamOrder, memory};
use crate::sys::cuda_types::DevicePointer;
use crate::{Error, PictureLayout, Result};

#[derive(Debug)]
pub(super) enum Allocation {
    /// GL or another process has it too.
    Exportable(ExportableMemory),
    /// It is a GL buffer's, while that is mapped.
    Mapped,
    HostCopy(Mirror),
    /// Only CUDA has it.
    Plain(DeviceMemory),
    Image(Box<Arrays>),
}

/// Dropping it waits for the work on it.
#[derive(Debug)]
pub(crate) struct Memory {
    /// No other memory of this process has this number, and none has 0.
    pub id: u64,
    pub bytes: usize,
    /// Recorded after the last CUDA work on the memory.
    pub done: Event,
    /// Changes at each map. Whatever hands the memory to another thread also orders this.
    pub(super) pointer: AtomicU64,
    pub(super) allocation: Allocation,
    flips: Mutex<Vec<Flip>>,
}

/// Rows that GL has left bottom first, for CUDA to turn over before anything reads them.
#[derive(Debug, Clone)]
pub(crate) struct Flip {
    pub kernels: Arc<RowKernels>,
    /// Where in the memory they start.
    pub offset: usize,
    /// The bytes in a row, and the number of rows.
    pub size: [u32; 2],
}

impl Memory {
    pub(super) fn new(
        cuda: &Arc<CudaContext>,
        allocation: Allocation,
        bytes: usize,
    ) -> Result<Arc<Self>> {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let pointer = AtomicU64::new(match &allocation {
            Allocation::Exportable(memory) => memory.pointer(),
            Allocation::Mapped | Allocation::Image(_) => 0,
            Allocation::HostCopy(Mirror { device, .. }) | Allocation::Plain(device) => {
                device.pointer()
            }
        });
        let (id, done) = (IDS.fetch_add(1, Ordering::Relaxed), Event::new(cuda)?);
        Ok(Arc::new(Self { id, bytes, done, pointer, allocation, flips: Mutex::default() }))
    }

    pub(crate) fn exportable(memory: ExportableMemory) -> Result<Arc<Self>> {
        let (cuda, bytes) = (memory.cuda().clone(), memory.bytes());
        Self::new(&cuda, Allocation::Exportable(memory), bytes)
    }

    /// With undefined contents.
    pub(crate) fn plain(cuda: &Arc<CudaContext>, bytes: usize) -> Result<Arc<Self>> {
        Self::new(cuda, Allocation::Plain(DeviceMemory::new(cuda, bytes)?), bytes)
    }

    /// Memory with the same contents that needs no GL object: this, or else a copy of it.
    pub(crate) fn without_gl(self: &Arc<Self>, stream: Stream<'_>) -> Result<Arc<Self>> {
        let cuda = self.done.cuda();
        stream.wait(&self.done)?;
        let copy = match &self.allocation {
            Allocation::Mapped => Self::plain(cuda, self.bytes)?,
            Allocation::Image(arrays) if arrays.backing.is_mapped() => {
                let copy = Box::new(arrays.duplicate(stream)?);
                return Self::new(cuda, Allocation::Image(copy), self.bytes);
            }
            _ => return Ok(self.clone()),
        };
        *copy.flips() = self.flips().clone();
        // SAFETY: both have that size, and the copy is waited for.
        unsafe { memory::copy(self.pointer(), copy.pointer(), self.bytes, stream) }?;
        stream.finish().map(|()| copy)
    }

    pub(crate) fn as_exportable(&self) -> Result<&ExportableMemory> {
        match &self.allocation {
            Allocation::Exportable(memory) => Ok(memory),
            _ => Err(Error::Internal("memory that cannot be exported was about to be")),
        }
    }

    pub(crate) fn pointer(&self) -> DevicePointer {
        self.pointer.load(Ordering::Relaxed)
    }

    /// CUDA's part of a hand-over from GL.
    pub(crate) fn load(&self, stream: Stream<'_>, contents: Contents) -> Result<()> {
        match (&self.allocation, contents) {
            (Allocation::HostCopy(mirror), Contents::Keep) => mirror.host_to_device(stream),
            (Allocation::Image(arrays), _) => arrays.load(stream, contents),
            _ => self.turn_over(stream),
        }
    }

    /// Only the holder of the memory touches this. Host copies are never flipped.
    pub(crate) fn flips(&self) -> MutexGuard<'_, Vec<Flip>> {
        self.flips.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does each [`Flip`] outside any [`Access`], after the memory's work has finished.
    pub(crate) fn flip_on(&self, stream: Stream<'_>) -> Result<()> {
        self.turn_over(stream).and(self.mark(stream))
    }

    fn turn_over(&self, stream: Stream<'_>) -> Result<()> {
        let mut flips = self.flips();
        while let Some(Flip { kernels, offset, size }) = flips.last() {
            // SAFETY: a capture of that size was packed there, and `done` will cover this.
            unsafe { kernels.turn_over(self.pointer() + *offset as u64, *size, stream) }?;
            flips.pop();
        }
        Ok(())
    }

    /// CUDA's part of a hand-over to GL.
    pub(crate) fn store(&self, stream: Stream<'_>, contents: Contents) -> Result<()> {
        match (&self.allocation, contents) {
            (Allocation::HostCopy(mirror), Contents::Keep) => mirror.device_to_host(stream),
            (Allocation::Image(arrays), _) => arrays.store(stream, contents),
            _ => Ok(()),
        }
    }

    /// Makes [`done`](Self::done) cover the work that is queued on `stream`.
    pub(super) fn mark(&self, stream: Stream<'_>) -> Result<()> {
        self.done.record(stream).or_else(|_| synchronize_context(self.done.cuda()))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        log_failure(self.done.finish());
    }
}

/// A stretch of CUDA work on a [`Memory`]. It starts after the one before, and once it has ended
/// the memory's `done` covers it, on whichever streams it ran.
#[derive(Debug)]
pub(crate) struct Access {
    pub pointer: DevicePointer,
    pub len: usize,
    pub order: StreamOrder,
    /// What the first `len` elements are, if they are one whole picture.
    pub picture: Option<PictureLayout>,
    memory: Arc<Memory>,
    has_ended: bool,
}

impl Access {
    /// To the first `len` elements, which the memory holds. An error leaves no work of its own queued.
    pub(crate) fn begin(
        memory: &Arc<Memory>,
        len: usize,
        order: StreamOrder,
        contents: Contents,
    ) -> Result<Self> {
        order.stream().wait(&memory.done)?;
        let pointer = memory.pointer();
        let access =
            Self { pointer, len, order, picture: None, memory: memory.clone(), has_ended: false };
        if let Err(error) = memory.load(access.order.stream(), contents) {
            // Part of the load may be queued, and with no access the memory can go straight to GL.
            drop(access);
            log_failure(memory.done.finish());
            return Err(error);
        }
        Ok(access)
    }

    pub(crate) fn arrays(&self) -> Result<&Arrays> {
        match &self.memory.allocation {
            Allocation::Image(arrays) => Ok(arrays),
            _ => Err(Error::Internal("a buffer was taken for an image")),
        }
    }

    pub(crate) fn span(&self) -> Span<'_> {
        Span { pointer: self.pointer, len: self.len, order: &self.order, picture: self.picture }
    }

    /// `len` elements from byte `offset` on, anywhere in the memory.
    pub(crate) fn span_at<T>(&self, offset: usize, len: usize) -> Result<Span<'_>> {
        let pointer = self.pointer + offset as u64;
        if offset + len * size_of::<T>() > self.memory.bytes {
            Err(Error::Internal("a plane lies outside its frame"))
        } else if !pointer.is_multiple_of(align_of::<T>() as u64) {
            Err(Error::invalid("name", "the plane is not aligned for that type"))
        } else {
            Ok(Span { pointer, len, order: &self.order, picture: None })
        }
    }

    /// After an error `done` covers the work all the same, and this can be repeated.
    pub(crate) fn end(&mut self, contents: Contents) -> Result<()> {
        self.has_ended = true;
        let stream = self.order.stream();
        self.order.end().and(self.memory.store(stream, contents)).and(self.memory.mark(stream))
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        if !self.has_ended {
            log_failure(self.end(Contents::Discard));
        }
    }
}
