//! A GL object and its CUDA memory, and the GL thread's part of each hand-over.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::memory::Allocation;
use super::{Contents, Memory, Owner, Registration, Route, Unregister};
use crate::cuda::{PrivateStream, Stream};
use crate::gl::{Gl, GlObject, Image, ImportedMemory, Progress};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) enum Object {
    Buffer(GlObject),
    Image(Image),
}

impl Deref for Object {
    type Target = GlObject;

    fn deref(&self) -> &GlObject {
        let (Self::Buffer(object) | Self::Image(Image { object, .. })) = self;
        object
    }
}

/// It starts on GL's side.
#[derive(Debug)]
pub(crate) struct Storage {
    // The GL objects are deleted in this order.
    pub(super) buffer_textures: RefCell<Vec<(u32, GlObject)>>,
    pub object: Object,
    pub(super) imported: Option<ImportedMemory>,
    pub registration: Option<Registration>,
    pub memory: Arc<Memory>,
    pub bytes: usize,
    /// Idle, so that a hand-over never queues behind a worker's kernels.
    pub(super) stream: Arc<PrivateStream>,
}

pub(crate) type StorageHandle = Rc<Owner<Storage>>;

impl Storage {
    pub(super) fn new(
        mut object: Object,
        memory: Arc<Memory>,
        bytes: usize,
        stream: &Arc<PrivateStream>,
    ) -> Result<Self> {
        let (Object::Buffer(named) | Object::Image(Image { object: named, .. })) = &mut object;
        named.claim()?;
        let (buffer_textures, imported, registration) = Default::default();
        Ok(Self {
            buffer_textures,
            object,
            imported,
            registration,
            memory,
            bytes,
            stream: stream.clone(),
        })
    }

    pub(crate) fn image(&self) -> Result<&Image> {
        match &self.object {
            Object::Image(image) => Ok(image),
            Object::Buffer(_) => Err(Error::Internal("a buffer was taken for an image")),
        }
    }

    pub(crate) fn route(&self) -> Route {
        match (&self.imported, &self.registration) {
            (Some(_), _) => Route::Shared,
            (_, Some(_)) => Route::Mapped,
            _ => Route::HostCopy,
        }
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
    /// GL has finished with the object.
    pub(crate) unsafe fn to_cuda_on(
        &self,
        gl: Gl<'_>,
        stream: Stream<'_>,
        contents: Contents,
    ) -> Result<()> {
        if let Some(registration) = &self.registration {
            registration.map(stream)?;
            if let Allocation::Image(arrays) = &self.memory.allocation {
                return arrays.note_mapping(registration, self.object.name());
            }
            let pointer = registration.resource.pointer(self.object.name(), self.bytes)?;
            self.memory.pointer.store(pointer, Ordering::Relaxed);
            return Ok(());
        }
        // SAFETY: the caller promises that no copy is queued.
        unsafe {
            match (&self.memory.allocation, contents) {
                (Allocation::HostCopy(mirror), Contents::Keep) => {
                    mirror.gl_to_host(gl, &self.object)
                }
                (Allocation::Image(arrays), Contents::Keep) => arrays.gl_to_host(gl, self.image()?),
                _ => Ok(()),
            }
        }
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
        if let Some(registration) = &self.registration {
            // SAFETY: the caller's promise covers the work on the mapping.
            return unsafe { registration.unmap(stream) };
        } else if contents == Contents::Discard {
            return Ok(());
        }
        self.refresh(gl);
        // SAFETY: the caller promises that the copies have finished.
        unsafe {
            match &self.memory.allocation {
                Allocation::HostCopy(mirror) => mirror.host_to_gl(gl, &self.object),
                Allocation::Image(arrays) => arrays.host_to_gl(gl, self.image()?),
                _ => Ok(()),
            }
        }
    }

    /// Makes GL see what CUDA has written, on the Shared route.
    pub(crate) fn refresh(&self, gl: Gl<'_>) {
        self.imported.iter().for_each(|memory| memory.refresh(gl, &self.object));
    }

    /// Whether no slot, loan or access has the memory any more.
    pub(crate) fn is_unused(&self) -> bool {
        Arc::strong_count(&self.memory) == 1
    }
}

impl Unregister for Storage {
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
