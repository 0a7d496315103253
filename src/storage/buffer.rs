//! Buffer storage, on each route.
#![allow(unsafe_code)]

use std::rc::Rc;
use std::sync::Arc;

use super::handover::Object;
use super::host_copy::Mirror;
use super::memory::Allocation;
use super::{Memory, Owner, Registration, Route, Storage, StorageHandle, shared};
use crate::Result;
use crate::cuda::{ExportableMemory, PrivateStream};
use crate::gl::{Gl, GlObject, buffer};

impl Storage {
    /// A new, zeroed buffer.
    pub(crate) fn create(
        gl: Gl<'_>,
        route: Route,
        bytes: usize,
        stream: &Arc<PrivateStream>,
    ) -> Result<StorageHandle> {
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
    ) -> Result<StorageHandle> {
        // SAFETY: the caller makes the same promise.
        let (object, imported) =
            unsafe { shared::buffer(gl, memory.as_exportable()?, bytes, stream.get()) }?;
        let storage = Self::new(Object::Buffer(object), memory.clone(), bytes, stream)?;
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
        let mut storage = Self::new(
            Object::Buffer(object),
            Memory::new(stream.cuda(), allocation, bytes)?,
            bytes,
            stream,
        )?;
        if route != Route::HostCopy {
            storage.registration =
                Some(Registration::new(stream.cuda(), &storage.object, None, flags)?);
        }
        Ok(storage)
    }
}
