//! Buffer storage, on each route.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::host_copy::Mirror;
use super::memory::Allocation;
use super::object::Object;
use super::{Memory, RegisterFlags, Registration, Route, Storage, StorageHandle, shared};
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
            let object = buffer::create(gl, bytes)?;
            return Self::register(object, route, bytes, RegisterFlags::NONE, stream);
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
        Ok(Self { imported: Some(imported), ..storage }.into_handle())
    }

    /// Puts an existing buffer on the Mapped or the host-copy route.
    pub(crate) fn register(
        object: GlObject,
        route: Route,
        bytes: usize,
        flags: RegisterFlags,
        stream: &Arc<PrivateStream>,
    ) -> Result<StorageHandle> {
        let cuda = stream.cuda();
        let allocation = match route {
            Route::HostCopy => Allocation::HostCopy(Mirror::new(cuda, bytes, stream.get())?),
            _ => Allocation::Mapped,
        };
        let memory = Memory::new(cuda, allocation, bytes)?;
        let mut storage = Self::new(Object::Buffer(object), memory, bytes, stream)?;
        if route != Route::HostCopy {
            let registration = Registration::new(cuda, &storage.object, None, flags.bits())?;
            storage.registration = Some(registration);
        }
        Ok(storage.into_handle())
    }
}
