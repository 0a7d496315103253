//! Storage that passes back and forth between CUDA and GL, on any route. Its CUDA half can be used
//! from any thread; its GL half does the hand-overs.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::CudaContext;

use super::Route;
use super::gl_buffer::GlStorage;
use super::registration::register;
use crate::cuda::context::log_failure;
use crate::cuda::exportable::ExportableMemory;
use crate::cuda::graphics::{GraphicsResource, set_mapped};
use crate::cuda::memory::{Mirror, zero};
use crate::cuda::order::StreamOrder;
use crate::cuda::stream::{Event, PrivateStream, Stream, synchronize_context};
use crate::error::Result;
use crate::gl::buffer;
use crate::gl::context::{Gl, Progress};
use crate::gl::object::GlObject;
use crate::sys::cuda_types::DevicePointer;

#[derive(Debug)]
enum Memory {
    Shared(ExportableMemory),
    Mapped,
    HostCopy(Mirror),
}

#[derive(Debug)]
pub(crate) struct CudaHalf {
    /// Recorded after the last CUDA work on the memory.
    done: Event,
    /// Changes at each map. Whatever hands the storage to another thread also orders this.
    pointer: AtomicU64,
    memory: Memory,
    cuda: Arc<CudaContext>,
}

#[cfg_attr(not(all(feature = "ipc", target_os = "linux")), allow(dead_code))]
impl CudaHalf {
    /// For memory whose other half is in another process.
    pub(crate) fn shared(cuda: &Arc<CudaContext>, memory: ExportableMemory) -> Result<Self> {
        let (done, pointer) = (Event::new(cuda)?, AtomicU64::new(memory.pointer()));
        Ok(Self { done, pointer, memory: Memory::Shared(memory), cuda: cuda.clone() })
    }

    pub(crate) fn exportable(&self) -> Result<&ExportableMemory> {
        match &self.memory {
            Memory::Shared(memory) => Ok(memory),
            _ => Err(crate::gl::memory::no_memory_objects()),
        }
    }
}

impl CudaHalf {
    pub(crate) fn pointer(&self) -> DevicePointer {
        self.pointer.load(Ordering::Relaxed)
    }

    /// Before CUDA uses it; with `load`, to read what GL wrote.
    pub(crate) fn begin(&self, stream: Stream<'_>, load: bool) -> Result<()> {
        stream.wait(&self.done)?;
        match &self.memory {
            Memory::HostCopy(mirror) if load => mirror.copy_to_device(stream),
            _ => Ok(()),
        }
    }

    /// After CUDA has used it; with `store`, for GL to read. Even after an error, [`wait`](Self::wait) covers the work.
    pub(crate) fn end(&self, stream: Stream<'_>, store: bool) -> Result<()> {
        let stored = match &self.memory {
            Memory::HostCopy(mirror) if store => mirror.copy_to_host(stream),
            _ => Ok(()),
        };
        self.done.record(stream).or_else(|_| synchronize_context(&self.cuda)).and(stored)
    }

    /// [`end`](Self::end), for work on all the streams of `order`.
    pub(crate) fn end_all(&self, order: &StreamOrder, store: bool) -> Result<()> {
        order.end().and(self.end(order.stream(), store))
    }

    pub(crate) fn done(&self) -> &Event {
        &self.done
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.done.finish()
    }
}

impl Drop for CudaHalf {
    fn drop(&mut self) {
        log_failure(self.wait());
    }
}

#[derive(Debug)]
struct Parts {
    storage: Rc<GlStorage>,
    cuda: Arc<CudaHalf>,
    resource: Option<GraphicsResource>,
    is_mapped: Cell<bool>,
    /// Idle, so that maps and unmaps never queue behind a worker's kernels.
    stream: Rc<PrivateStream>,
}

impl Parts {
    fn set_mapped(&self, mapped: bool) -> Result<()> {
        if let Some(resource) = self.resource.as_ref().filter(|_| self.is_mapped.get() != mapped) {
            // SAFETY: registered; before an unmap the callers have seen `done` pass.
            unsafe { set_mapped(mapped, &[resource.handle()], self.stream.get()) }?;
            self.is_mapped.set(mapped);
        }
        Ok(())
    }

    fn release(&mut self) -> Result<Progress> {
        let Some(_) = self.resource else { return Ok(Progress::Done) };
        // Mapped memory is GL's, so it must stay mapped while another thread can reach it.
        if Arc::get_mut(&mut self.cuda).is_none() {
            return Ok(Progress::Later);
        }
        self.cuda.wait()?;
        self.set_mapped(false)?;
        self.resource.as_ref().map_or(Ok(()), GraphicsResource::unregister).map(|()| Progress::Done)
    }
}

/// Starts on GL's side, zeroed.
#[derive(Debug)]
pub(crate) struct GlHalf(ManuallyDrop<Parts>);

impl GlHalf {
    pub(crate) fn new(
        gl: Gl<'_>,
        cuda: &Arc<CudaContext>,
        route: Route,
        bytes: usize,
        stream: &Rc<PrivateStream>,
    ) -> Result<Self> {
        let done = Event::new(cuda)?;
        let (storage, pointer, memory) = match route {
            Route::Shared => {
                let memory = ExportableMemory::new(cuda, bytes, stream.get())?;
                // SAFETY: just allocated.
                let storage = unsafe { GlStorage::import(gl, &memory, bytes, stream.get()) }?;
                (storage, memory.pointer(), Memory::Shared(memory))
            }
            Route::Mapped => (GlStorage::create(gl, bytes)?, 0, Memory::Mapped),
            Route::HostCopy => {
                let mirror = Mirror::new(cuda, bytes)?;
                // SAFETY: just allocated, at that size.
                unsafe { zero(mirror.device.pointer(), bytes, stream.get()) }?;
                (GlStorage::create(gl, bytes)?, mirror.device.pointer(), Memory::HostCopy(mirror))
            }
        };
        let resource = (route == Route::Mapped)
            .then(|| register(cuda, storage.buffer.name(), None, 0))
            .transpose()?;
        let cuda = Arc::new(CudaHalf {
            done,
            pointer: AtomicU64::new(pointer),
            memory,
            cuda: cuda.clone(),
        });
        Ok(Self(ManuallyDrop::new(Parts {
            storage,
            cuda,
            resource,
            is_mapped: Cell::new(false),
            stream: stream.clone(),
        })))
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaHalf> {
        &self.0.cuda
    }

    pub(crate) fn storage(&self) -> &Rc<GlStorage> {
        &self.0.storage
    }

    pub(crate) fn object(&self) -> &GlObject {
        &self.0.storage.buffer
    }

    /// Hands it to GL; with `load`, to read what CUDA stored. Does nothing more if repeated.
    ///
    /// # Safety
    /// The CUDA half is out of use, and its `done` has passed.
    pub(crate) unsafe fn to_gl(&self, gl: Gl<'_>, load: bool) -> Result<()> {
        match &self.0.cuda.memory {
            // SAFETY: the caller's promise.
            Memory::HostCopy(mirror) if load => unsafe {
                mirror.host.with_bytes(|bytes| buffer::write(gl, self.object(), 0, bytes))
            },
            Memory::Shared(_) if load => {
                let imported = self.0.storage.imported.iter();
                imported.for_each(|memory| memory.invalidate_host_copy(gl, self.object()));
                Ok(())
            }
            _ => self.0.set_mapped(false),
        }
    }

    /// Hands it to CUDA, once GL has finished with it; with `store`, for CUDA to read.
    ///
    /// # Safety
    /// The CUDA half is out of use, and with `store` its `done` has passed.
    pub(crate) unsafe fn to_cuda(&self, gl: Gl<'_>, store: bool) -> Result<()> {
        let Parts { cuda, resource, storage, stream, .. } = &*self.0;
        match (&cuda.memory, resource) {
            // SAFETY: the caller's promise.
            (Memory::HostCopy(mirror), _) if store => unsafe {
                mirror.host.with_bytes(|bytes| buffer::read(gl, self.object(), bytes))
            },
            (_, Some(resource)) => {
                self.0.set_mapped(true)?;
                cuda.pointer.store(
                    resource.pointer(storage.buffer.name(), storage.bytes)?,
                    Ordering::Relaxed,
                );
                cuda.end(stream.get(), false)
            }
            _ => Ok(()),
        }
    }
}

impl Drop for GlHalf {
    fn drop(&mut self) {
        // SAFETY: not used again.
        let mut parts = unsafe { ManuallyDrop::take(&mut self.0) };
        parts.storage.buffer.context().clone().release(move |_| parts.release());
    }
}
