//! Storage as CUDA sees it, from any thread.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::CudaContext;

use super::backing::Backing;
use super::host_copy::Mirror;
use super::{Arrays, Contents, Route};
use crate::cuda::context::log_failure;
use crate::cuda::stream::synchronize_context;
use crate::cuda::{DeviceMemory, Event, ExportableMemory, RowKernels, Stream, memory};
use crate::gl::{Image, Part};
use crate::sys::cuda_types::DevicePointer;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) enum Allocation {
    /// GL or another process has it too.
    Exportable(ExportableMemory),
    /// It is a GL buffer's, while that is mapped.
    Mapped,
    HostCopy(Mirror),
    /// Only CUDA has it.
    Plain(DeviceMemory),
    Image(Arc<Arrays>),
}

impl Allocation {
    pub(super) fn arrays(&self) -> Option<&Arc<Arrays>> {
        match self {
            Self::Image(arrays) => Some(arrays),
            _ => None,
        }
    }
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
        let id = IDS.fetch_add(1, Ordering::Relaxed);
        let done = Event::new(cuda)?;
        Ok(Arc::new(Self { id, bytes, done, pointer, allocation }))
    }

    pub(crate) fn exportable(memory: ExportableMemory) -> Result<Arc<Self>> {
        let cuda = memory.cuda().clone();
        let bytes = memory.bytes();
        Self::new(&cuda, Allocation::Exportable(memory), bytes)
    }

    /// With undefined contents.
    pub(crate) fn plain(cuda: &Arc<CudaContext>, bytes: usize) -> Result<Arc<Self>> {
        Self::new(cuda, Allocation::Plain(DeviceMemory::new(cuda, bytes)?), bytes)
    }

    pub(super) fn of_arrays(arrays: Arrays) -> Result<Arc<Self>> {
        let cuda = arrays.kernels.cuda().clone();
        let bytes = arrays.bytes;
        Self::new(&cuda, Allocation::Image(Arc::new(arrays)), bytes)
    }

    /// For one part of a GL image, or with `None` all of it, on the Mapped or the host-copy route.
    pub(super) fn of_image(
        image: &Image,
        part: Option<Part>,
        route: Route,
        array_flags: u32,
        kernels: &Arc<RowKernels>,
    ) -> Result<Arc<Self>> {
        let shape = part.map_or(image.shape, |part| image.shape.of_part(part.level));
        let backing = match route {
            Route::HostCopy => {
                Backing::host_copy(kernels.cuda(), shape, image.format, array_flags)?
            }
            _ => Backing::mapped(kernels.cuda(), shape, image.format)?,
        };
        let first = part.unwrap_or_default();
        Self::of_arrays(Arrays::new(first, shape, image.format, backing, kernels)?)
    }

    /// Memory with the same contents that needs no GL object: this, or else a copy of it.
    pub(crate) fn without_gl(self: &Arc<Self>, stream: Stream<'_>) -> Result<Arc<Self>> {
        let cuda = self.done.cuda();
        stream.wait(&self.done)?;
        let copy = match &self.allocation {
            Allocation::Mapped => Self::plain(cuda, self.bytes)?,
            Allocation::Image(arrays) if arrays.backing.needs_gl() => {
                return Self::of_arrays(arrays.duplicate(stream)?);
            }
            _ => return Ok(self.clone()),
        };
        // SAFETY: both have that size, and the copy is waited for.
        unsafe { memory::copy(self.pointer(), copy.pointer(), self.bytes, stream) }?;
        stream.finish()?;
        Ok(copy)
    }

    pub(crate) fn as_exportable(&self) -> Result<&ExportableMemory> {
        match &self.allocation {
            Allocation::Exportable(memory) => Ok(memory),
            _ => Err(Error::Internal("memory that cannot be exported was about to be")),
        }
    }

    pub(crate) fn arrays(&self) -> Result<&Arc<Arrays>> {
        self.allocation.arrays().ok_or(Error::Internal("a buffer was taken for an image"))
    }

    /// Whether queued work may use something that dropping this would free.
    pub(super) fn has_own_objects(&self) -> bool {
        match &self.allocation {
            Allocation::Mapped => false,
            Allocation::Image(arrays) => arrays.has_own_objects(),
            _ => true,
        }
    }

    pub(super) fn destroy_objects(&self) {
        if let Some(arrays) = self.allocation.arrays() {
            arrays.destroy_objects();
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
            _ => Ok(()),
        }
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
