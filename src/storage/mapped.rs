//! The Mapped route: a GL object is registered once, and then mapped and unmapped.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;

use cudarc::driver::CudaContext;

use crate::cuda::{GraphicsResource, Stream, graphics};
use crate::diagnose::facts::is_memory_low;
use crate::gl::GlObject;
use crate::sys::cuda_types::Handle;
use crate::{Error, Result};

/// Every call needs the object's GL context to be current.
#[derive(Debug)]
pub(crate) struct Registration {
    pub resource: GraphicsResource,
    /// Public, because a batch maps many with one driver call.
    pub is_mapped: Cell<bool>,
}

impl Registration {
    /// Registers a buffer, or with a `target` a texture or renderbuffer.
    pub(crate) fn new(
        cuda: &Arc<CudaContext>,
        object: &GlObject,
        target: Option<u32>,
        flags: u32,
    ) -> Result<Self> {
        match GraphicsResource::register(cuda, object.name(), target, flags) {
            Ok(resource) => Ok(Self { resource, is_mapped: Cell::new(false) }),
            // The driver has several codes for this, and most do not say so.
            Err(Error::Cuda { call, code }) if is_memory_low(cuda) => {
                Err(Error::OutOfMemory { call, code: code.0 })
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn handle(&self) -> Handle {
        self.resource.handle()
    }

    pub(crate) fn map(&self, stream: Stream<'_>) -> Result<()> {
        if !self.is_mapped.get() {
            // SAFETY: it is registered until its storage is dropped.
            unsafe { graphics::map(&[self.handle()], stream) }?;
            self.is_mapped.set(true);
        }
        Ok(())
    }

    /// # Safety
    /// All work on the mapped memory has finished, or comes before this on `stream`.
    pub(crate) unsafe fn unmap(&self, stream: Stream<'_>) -> Result<()> {
        if self.is_mapped.get() {
            // SAFETY: it is mapped, and the caller's promise covers the work.
            unsafe { graphics::unmap(&[self.handle()], stream) }?;
            self.is_mapped.set(false);
        }
        Ok(())
    }
}
