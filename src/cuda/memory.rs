//! Plain device memory, and pinned host memory.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::{Owned, Stream};
use crate::Result;
use crate::sys::cuda as sys;
use crate::sys::cuda_types::{DevicePointer, Handle};

#[derive(Debug)]
pub(crate) struct DeviceMemory(Owned<DevicePointer>);

impl DeviceMemory {
    pub(crate) fn new(cuda: &Arc<CudaContext>, bytes: usize) -> Result<Self> {
        // SAFETY: the owners wait for the memory's work before they drop it.
        unsafe { Owned::new(cuda, |pointer| sys::cuMemAlloc(pointer, bytes), sys::cuMemFree) }
            .map(Self)
    }

    pub(crate) fn pointer(&self) -> DevicePointer {
        self.0.get()
    }
}

/// Page-locked host memory, which the GPU copies to and from without the host's help.
#[derive(Debug)]
pub(crate) struct PinnedMemory {
    memory: Owned<Handle>,
    bytes: usize,
}

impl PinnedMemory {
    pub(crate) fn new(cuda: &Arc<CudaContext>, bytes: usize) -> Result<Self> {
        // SAFETY: the owners wait for the memory's copies before they drop it.
        let memory = unsafe {
            Owned::new(cuda, |pointer| sys::cuMemHostAlloc(pointer, bytes, 0), sys::cuMemFreeHost)
        }?;
        let pinned = Self { memory, bytes };
        // SAFETY: just allocated, at that size.
        unsafe { pinned.pointer().write_bytes(0, bytes) };
        Ok(pinned)
    }

    pub(crate) fn pointer(&self) -> *mut u8 {
        self.memory.get().0 as *mut u8
    }

    /// # Safety
    /// No queued copy and no other call uses the memory meanwhile.
    pub(crate) unsafe fn with_bytes<R>(&self, action: impl FnOnce(&mut [u8]) -> R) -> R {
        // SAFETY: initialised in `new`, and exclusive by the caller's promise.
        action(unsafe { std::slice::from_raw_parts_mut(self.pointer(), self.bytes) })
    }

    /// # Safety
    /// `target` has this size, and both stay valid until the stream gets there.
    pub(crate) unsafe fn copy_to_device(
        &self,
        target: DevicePointer,
        stream: Stream<'_>,
    ) -> Result<()> {
        let _bound = stream.bind()?;
        // SAFETY: the caller's promise.
        unsafe { sys::cuMemcpyHtoDAsync(target, self.pointer(), self.bytes, stream.handle()) }
    }

    /// # Safety
    /// `source` has this size, and both stay valid until the stream gets there.
    pub(crate) unsafe fn copy_from_device(
        &self,
        source: DevicePointer,
        stream: Stream<'_>,
    ) -> Result<()> {
        let _bound = stream.bind()?;
        // SAFETY: the caller's promise.
        unsafe { sys::cuMemcpyDtoHAsync(self.pointer(), source, self.bytes, stream.handle()) }
    }
}

/// # Safety
/// The range is writable device memory until the stream gets there.
pub(crate) unsafe fn fill(
    pointer: DevicePointer,
    value: u8,
    bytes: usize,
    stream: Stream<'_>,
) -> Result<()> {
    let _bound = stream.bind()?;
    // SAFETY: the caller's promise.
    unsafe { sys::cuMemsetD8Async(pointer, value, bytes, stream.handle()) }
}

/// Zeroes device memory, and waits for it.
///
/// # Safety
/// The range is writable device memory.
pub(crate) unsafe fn zero(pointer: DevicePointer, bytes: usize, stream: Stream<'_>) -> Result<()> {
    // SAFETY: the caller's promise, and waited for below.
    unsafe { fill(pointer, 0, bytes, stream) }?;
    stream.finish()
}

/// # Safety
/// Both ranges are device memory until the stream gets there.
pub(crate) unsafe fn copy(
    source: DevicePointer,
    target: DevicePointer,
    bytes: usize,
    stream: Stream<'_>,
) -> Result<()> {
    let _bound = stream.bind()?;
    // SAFETY: the caller's promise.
    unsafe { sys::cuMemcpyDtoDAsync(target, source, bytes, stream.handle()) }
}

/// Copies device memory to the host, and waits for it.
///
/// # Safety
/// `source` has at least as many bytes as `target`.
pub(crate) unsafe fn read(
    source: DevicePointer,
    target: &mut [u8],
    stream: Stream<'_>,
) -> Result<()> {
    let _bound = stream.bind()?;
    // SAFETY: the caller's promise; a copy to pageable memory is complete when the call returns.
    unsafe { sys::cuMemcpyDtoHAsync(target.as_mut_ptr(), source, target.len(), stream.handle()) }?;
    stream.synchronize()
}
