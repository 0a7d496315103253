//! A GL object's registration with CUDA.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::Stream;
use super::context::bind;
use crate::sys::cuda as sys;
use crate::sys::cuda_types::{DevicePointer, Handle};
use crate::{Error, Result};

/// Every call needs the object's GL context to be current, which the callers check.
/// For that reason dropping does nothing: the owner calls [`unregister`](Self::unregister).
#[derive(Debug)]
pub(crate) struct GraphicsResource {
    handle: Cell<Handle>,
    cuda: Arc<CudaContext>,
}

impl GraphicsResource {
    /// Registers a buffer, or with a `target` a texture or renderbuffer.
    pub(crate) fn register(
        cuda: &Arc<CudaContext>,
        name: u32,
        target: Option<u32>,
        flags: u32,
    ) -> Result<Self> {
        let _bound = bind(cuda)?;
        let mut handle = Handle::NULL;
        // SAFETY: the driver validates the name.
        unsafe {
            match target {
                None => sys::cuGraphicsGLRegisterBuffer(&mut handle, name, flags),
                Some(target) => sys::cuGraphicsGLRegisterImage(&mut handle, name, target, flags),
            }
        }?;
        Ok(Self { handle: Cell::new(handle), cuda: cuda.clone() })
    }

    /// Reaches the driver at most once, because a failed call may have freed the handle all the same.
    pub(crate) fn unregister(&self) -> Result<()> {
        if self.handle.get() != Handle::NULL {
            let _bound = bind(&self.cuda)?;
            // SAFETY: still registered.
            unsafe { sys::cuGraphicsUnregisterResource(self.handle.take()) }?;
        }
        Ok(())
    }

    pub(crate) fn handle(&self) -> Handle {
        self.handle.get()
    }

    /// The address of a mapped buffer that was `bytes` long when it was registered.
    pub(crate) fn pointer(&self, name: u32, bytes: usize) -> Result<DevicePointer> {
        let _bound = bind(&self.cuda)?;
        let mut pointer = 0;
        let mut mapped = 0;
        // SAFETY: a query on a live resource.
        unsafe {
            sys::cuGraphicsResourceGetMappedPointer(&mut pointer, &mut mapped, self.handle())
        }?;
        if !covers(mapped, bytes) {
            return Err(Error::StorageChanged {
                name,
                registered: format!("{bytes} bytes"),
                found: format!("{mapped} bytes"),
            });
        }
        Ok(pointer)
    }

    pub(crate) fn mipmapped_array(&self) -> Result<Handle> {
        let _bound = bind(&self.cuda)?;
        let mut chain = Handle::NULL;
        // SAFETY: a query on a live resource.
        unsafe { sys::cuGraphicsResourceGetMappedMipmappedArray(&mut chain, self.handle()) }
            .map(|()| chain)
    }

    pub(crate) fn array(&self, level: u32, layer: u32) -> Result<Handle> {
        let _bound = bind(&self.cuda)?;
        let mut array = Handle::NULL;
        // SAFETY: a query on a live resource.
        unsafe { sys::cuGraphicsSubResourceGetMappedArray(&mut array, self.handle(), layer, level) }
            .map(|()| array)
    }
}

/// NVIDIA's driver maps all of a buffer of 4 GiB or more, but reports its size modulo 2³².
fn covers(reported: usize, bytes: usize) -> bool {
    reported >= bytes || reported == bytes as u32 as usize
}

/// Maps all with one driver call.
///
/// # Safety
/// The handles are registered.
pub(crate) unsafe fn map(resources: &[Handle], stream: Stream<'_>) -> Result<()> {
    // SAFETY: the caller's promise, and the count is the slice's.
    for_all(resources, stream, |count| unsafe {
        sys::cuGraphicsMapResources(count, resources.as_ptr(), stream.handle())
    })
}

/// # Safety
/// The handles are registered, and `stream` waits for all work on their memory.
pub(crate) unsafe fn unmap(resources: &[Handle], stream: Stream<'_>) -> Result<()> {
    // SAFETY: the caller's promise, and the count is the slice's.
    for_all(resources, stream, |count| unsafe {
        sys::cuGraphicsUnmapResources(count, resources.as_ptr(), stream.handle())
    })
}

fn for_all(all: &[Handle], stream: Stream<'_>, call: impl Fn(u32) -> Result<()>) -> Result<()> {
    match u32::try_from(all.len()).map_err(|_| Error::SizeOverflow)? {
        0 => Ok(()),
        count => stream.bind().and_then(|_bound| call(count)),
    }
}

/// The CUDA devices that drive the current GL context.
pub(crate) fn gl_devices() -> Result<Vec<i32>> {
    const ALL: u32 = 1;
    let mut count = 0;
    let mut devices = vec![0; 16];
    // SAFETY: the capacity is the vector's.
    unsafe { sys::cuGLGetDevices(&mut count, devices.as_mut_ptr(), 16, ALL) }?;
    devices.truncate(count as usize);
    Ok(devices)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mapped_size_may_have_wrapped() {
        assert!(super::covers(1 << 29, 9 << 29) && super::covers(0, 1 << 32));
        assert!(!super::covers(4, 8) && !super::covers(4, 9 << 29));
    }
}
