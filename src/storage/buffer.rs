//! A GL buffer and its CUDA memory, and the GL thread's part of each hand-over.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::host_copy::Mirror;
use super::memory::Allocation;
use super::{Contents, Memory, Owner, Registration, Route, Storage, shared};
use crate::Result;
use crate::cuda::{ExportableMemory, PrivateStream, Stream};
use crate::gl::{Gl, GlObject, ImportedMemory, Progress, buffer};

/// It starts on GL's side.
#[derive(Debug)]
pub(crate) struct BufferStorage {
    // The GL objects are deleted in this order.
    pub(super) buffer_textures: RefCell<Vec<(u32, GlObject)>>,
    pub object: GlObject,
    imported: Option<ImportedMemory>,
    pub registration: Option<Registration>,
    pub memory: Arc<Memory>,
    pub bytes: usize,
    /// Idle, so that a hand-over never queues behind a worker's kernels.
    stream: Arc<PrivateStream>,
}

pub(crate) type BufferHandle = Rc<Owner<BufferStorage>>;

impl BufferStorage {
    /// A new, zeroed buffer.
    pub(crate) fn create(
        gl: Gl<'_>,
        route: Route,
        bytes: usize,
        stream: &Arc<PrivateStream>,
    ) -> Result<BufferHandle> {
        if route != Route::Shared {
            let storage = Self::register(buffer::create(gl, bytes)?, route, bytes, 0, stream)?;
            return Ok(Rc::new(Owner::new(storage)));
        }
        let memory = Memory::exportable(ExportableMemory::new(bytes, stream)?)?;
        // SAFETY: the memory was just allocated.
        unsafe { Self::import(gl, &memory, bytes, stream) }
    }

    /// A buffer on the Shared route, over the first `bytes` of `memory`.
    ///
    /// # Safety
    /// Nothing else uses the memory during this call.
    pub(crate) unsafe fn import(
        gl: Gl<'_>,
        memory: &Arc<Memory>,
        bytes: usize,
        stream: &Arc<PrivateStream>,
    ) -> Result<BufferHandle> {
        // SAFETY: the caller makes the same promise.
        let (object, imported) =
            unsafe { shared::import(gl, memory.as_exportable()?, bytes, stream.get()) }?;
        let storage = Self::new(object, memory.clone(), bytes, stream)?;
        Ok(Rc::new(Owner::new(Self { imported: Some(imported), ..storage })))
    }

    /// Puts an existing buffer on the Mapped or the host-copy route. Give the result to an [`Owner`].
    pub(crate) fn register(
        object: GlObject,
        route: Route,
        bytes: usize,
        flags: u32,
        stream: &Arc<PrivateStream>,
    ) -> Result<Self> {
        let allocation = match route {
            Route::HostCopy => {
                Allocation::HostCopy(Mirror::new(stream.cuda(), bytes, stream.get())?)
            }
            _ => Allocation::Mapped,
        };
        let mut storage =
            Self::new(object, Memory::new(stream.cuda(), allocation, bytes)?, bytes, stream)?;
        if route != Route::HostCopy {
            storage.registration =
                Some(Registration::new(stream.cuda(), &storage.object, None, flags)?);
        }
        Ok(storage)
    }

    fn new(
        mut object: GlObject,
        memory: Arc<Memory>,
        bytes: usize,
        stream: &Arc<PrivateStream>,
    ) -> Result<Self> {
        object.claim()?;
        let (buffer_textures, stream) = (RefCell::default(), stream.clone());
        Ok(Self {
            buffer_textures,
            object,
            imported: None,
            registration: None,
            memory,
            bytes,
            stream,
        })
    }

    /// Hands it to CUDA, for an [`Access`](super::memory::Access) on any thread.
    ///
    /// # Safety
    /// As for [`to_cuda_on`](Self::to_cuda_on).
    pub(crate) unsafe fn to_cuda(&self, gl: Gl<'_>, contents: Contents) -> Result<()> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.to_cuda_on(gl, self.stream.get(), contents) }?;
        // Only a map leaves work on the stream.
        self.registration.as_ref().map_or(Ok(()), |_| self.memory.mark(self.stream.get()))
    }

    /// # Safety
    /// No CUDA work on the memory is queued, or is started during this call. On the Shared route,
    /// GL has finished with the buffer.
    pub(crate) unsafe fn to_cuda_on(
        &self,
        gl: Gl<'_>,
        stream: Stream<'_>,
        contents: Contents,
    ) -> Result<()> {
        if let Some(registration) = &self.registration {
            registration.map(stream)?;
            let pointer = registration.resource.pointer(self.object.name(), self.bytes)?;
            self.memory.pointer.store(pointer, Ordering::Relaxed);
        } else if let (Allocation::HostCopy(mirror), Contents::Keep) =
            (&self.memory.allocation, contents)
        {
            // SAFETY: the caller promises that no copy is queued.
            unsafe { mirror.gl_to_host(gl, &self.object) }?;
        }
        Ok(())
    }

    /// Hands it to GL. This can be repeated.
    ///
    /// # Safety
    /// The memory's `done` has passed, and no CUDA work is started until it is handed back.
    pub(crate) unsafe fn to_gl(&self, gl: Gl<'_>, contents: Contents) -> Result<()> {
        // SAFETY: all work has finished.
        unsafe { self.to_gl_on(gl, self.stream.get(), contents) }
    }

    /// # Safety
    /// All CUDA work on the memory has finished. On the Mapped route it may instead be on `stream`.
    pub(crate) unsafe fn to_gl_on(
        &self,
        gl: Gl<'_>,
        stream: Stream<'_>,
        contents: Contents,
    ) -> Result<()> {
        match (&self.registration, &self.memory.allocation, contents) {
            // SAFETY: the caller's promise covers the work on the mapping.
            (Some(registration), ..) => unsafe { registration.unmap(stream) },
            (None, _, Contents::Discard) => Ok(()),
            // SAFETY: the caller promises that the copies have finished.
            (None, Allocation::HostCopy(mirror), _) => unsafe {
                mirror.host_to_gl(gl, &self.object)
            },
            (None, ..) => {
                self.imported
                    .iter()
                    .for_each(|memory| memory.invalidate_host_copy(gl, &self.object));
                Ok(())
            }
        }
    }

    /// Whether no slot, loan or access has the memory any more.
    pub(crate) fn is_unused(&self) -> bool {
        Arc::strong_count(&self.memory) == 1
    }
}

impl Storage for BufferStorage {
    fn object(&self) -> &GlObject {
        &self.object
    }

    fn unregister(&self, _: Gl<'_>) -> Result<Progress> {
        let Some(registration) = &self.registration else { return Ok(Progress::Done) };
        // Mapped memory is GL's, so it must stay mapped while another thread can reach it.
        if !self.is_unused() {
            return Ok(Progress::Later);
        }
        // Pairs with the other thread's drop of its `Arc`, which came after it recorded `done`.
        std::sync::atomic::fence(Ordering::Acquire);
        self.memory.done.finish()?;
        // SAFETY: all work on the memory has just been waited for.
        unsafe { registration.unmap(self.stream.get()) }?;
        registration.resource.unregister().map(|()| Progress::Done)
    }
}
