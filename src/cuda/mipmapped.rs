//! Mipmapped arrays: the form in which CUDA sees a whole image, with all its levels and layers.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::context::bind;
use super::{ExportableMemory, Owned, PrivateStream};
use crate::Result;
use crate::sys::cuda as sys;
use crate::sys::cuda_types::{
    ArrayDescriptor, ExternalArray, ExternalMemory, Handle, MemoryRequirements,
};
use crate::sys::platform::descriptor;

/// With undefined contents.
pub(crate) fn create(
    cuda: &Arc<CudaContext>,
    array: &ArrayDescriptor,
    levels: u32,
) -> Result<Owned<Handle>> {
    // SAFETY: the owner waits for the array's work before it drops it.
    unsafe {
        let create = |new: &mut _| sys::cuMipmappedArrayCreate(new, array, levels);
        Owned::new(cuda, create, sys::cuMipmappedArrayDestroy)
    }
}

/// # Safety
/// `chain` is a live mipmapped array.
pub(crate) unsafe fn level(cuda: &CudaContext, chain: Handle, level: u32) -> Result<Handle> {
    let _bound = bind(cuda)?;
    let mut array = Handle::NULL;
    // SAFETY: the caller's promise.
    unsafe { sys::cuMipmappedArrayGetLevel(&mut array, chain, level) }.map(|()| array)
}

/// A zeroed mipmapped array in memory that GL can import.
#[derive(Debug)]
pub(crate) struct ExportableArray {
    // Dropped in this order.
    pub chain: Owned<Handle>,
    _import: Owned<Handle>,
    pub memory: ExportableMemory,
}

impl ExportableArray {
    /// CUDA cannot export an array, so it imports its own allocation as if another API had made it.
    pub(crate) fn new(array: ArrayDescriptor, levels: u32, stream: &PrivateStream) -> Result<Self> {
        const DEFERRED_MAPPING: u32 = 0x80;
        const OPAQUE_DESCRIPTOR: u32 = 1;
        const DEDICATED: u32 = 1;
        let cuda = stream.cuda();
        let mut needs = MemoryRequirements::default();
        let _bound = bind(cuda)?;
        let unbacked = ArrayDescriptor { flags: array.flags | DEFERRED_MAPPING, ..array };
        let unbacked = create(cuda, &unbacked, levels)?;
        // SAFETY: a query on a live array.
        unsafe {
            sys::cuMipmappedArrayGetMemoryRequirements(&mut needs, unbacked.get(), cuda.cu_device())
        }?;
        let memory = ExportableMemory::new(needs.bytes, stream)?;
        let exported = memory.export()?;
        let external = ExternalMemory {
            kind: OPAQUE_DESCRIPTOR,
            descriptor: descriptor::raw(&exported),
            bytes: memory.bytes() as u64,
            flags: DEDICATED,
            ..Default::default()
        };
        // SAFETY: the size is the allocation's own, and the import outlives its array.
        let import = unsafe {
            let import = |new: &mut _| sys::cuImportExternalMemory(new, &external);
            Owned::new(cuda, import, sys::cuDestroyExternalMemory)
        }?;
        // A successful import has taken it over.
        descriptor::give_away(exported);
        let layout = ExternalArray { array, levels, ..Default::default() };
        // SAFETY: the memory has the size that this array asked for.
        let chain = unsafe {
            let map = |new: &mut _| {
                sys::cuExternalMemoryGetMappedMipmappedArray(new, import.get(), &layout)
            };
            Owned::new(cuda, map, sys::cuMipmappedArrayDestroy)
        }?;
        Ok(Self { chain, _import: import, memory })
    }
}
