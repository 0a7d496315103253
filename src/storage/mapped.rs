//! The Mapped route: a GL object is registered once, and then mapped and unmapped.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;

use cudarc::driver::CudaContext;
use smallvec::SmallVec;

use crate::cuda::{GraphicsResource, Stream, graphics};
use crate::diagnose::facts::is_memory_low;
use crate::gl::{GlObject, Image};
use crate::sys::cuda_types::Handle;
use crate::{CudaCode, Error, Result};

/// Every call needs the object's GL context to be current.
#[derive(Debug)]
pub(super) struct Registration {
    pub resource: GraphicsResource,
    is_mapped: Cell<bool>,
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

    /// With surface access.
    pub(crate) fn of_image(cuda: &Arc<CudaContext>, image: &Image, flags: u32) -> Result<Self> {
        const SURFACE_LOAD_STORE: u32 = 0x4;
        let target = Some(image.shape.target.gl_enum());
        Self::new(cuda, &image.object, target, flags | SURFACE_LOAD_STORE).map_err(|error| match error {
            Error::Cuda { call, code: code @ CudaCode::INVALID_VALUE } => image.format.refuse(format!(
                "{call} failed with {code} for a {}. Use a 2D texture of RGBA8 or RGBA32F, or a `Capture`.",
                image.shape
            )),
            error => error,
        })
    }

    pub(crate) fn is_mapped(&self) -> bool {
        self.is_mapped.get()
    }

    pub(crate) fn map(&self, stream: Stream<'_>) -> Result<()> {
        map_all([self].into_iter(), stream)
    }

    /// # Safety
    /// All work on the mapped memory has finished, or comes before this on `stream`.
    pub(crate) unsafe fn unmap(&self, stream: Stream<'_>) -> Result<()> {
        // SAFETY: the caller makes the same promise.
        unsafe { unmap_all([self].into_iter(), stream) }
    }
}

fn handles<'a>(
    all: impl Iterator<Item = &'a Registration>,
    is_mapped: bool,
) -> SmallVec<[Handle; 8]> {
    all.filter(|it| it.is_mapped.get() == is_mapped).map(|it| it.resource.handle()).collect()
}

/// Maps those that are not yet mapped, with one driver call.
pub(super) fn map_all<'a>(
    all: impl Iterator<Item = &'a Registration> + Clone,
    stream: Stream<'_>,
) -> Result<()> {
    // SAFETY: each is registered until its storage is dropped.
    unsafe { graphics::map(&handles(all.clone(), false), stream) }?;
    all.for_each(|it| it.is_mapped.set(true));
    Ok(())
}

/// # Safety
/// As for [`Registration::unmap`].
pub(super) unsafe fn unmap_all<'a>(
    all: impl Iterator<Item = &'a Registration> + Clone,
    stream: Stream<'_>,
) -> Result<()> {
    // SAFETY: they are mapped, and the caller's promise covers the work.
    unsafe { graphics::unmap(&handles(all.clone(), true), stream) }?;
    all.for_each(|it| it.is_mapped.set(false));
    Ok(())
}
