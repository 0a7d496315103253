//! Virtual memory, which GL and other processes can import through a file descriptor or a handle.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::context::bind;
use super::host_pages::HostPages;
use super::memory::zero;
use super::{Owned, PrivateStream};
use crate::sys::cuda as sys;
use crate::sys::cuda_types::{AccessDescriptor, AllocationProperties, DevicePointer, Location};
use crate::sys::platform::SharedPages;
use crate::sys::platform::descriptor::{self, Descriptor, HANDLE_TYPE};
use crate::{Cause, CudaCode, Diagnosis, Error, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Protection {
    Read = 1,
    ReadWrite = 3,
}

/// That of device memory, so that the same sizes suit a slot.
const HOST_GRANULARITY: usize = 2 << 20;

type Range = (DevicePointer, usize);

#[derive(Debug)]
enum Backing {
    // Dropped in this order.
    Virtual { _mapping: Owned<Range>, _addresses: Owned<Range>, allocation: Owned<u64> },
    Host(HostPages),
}

/// The driver counts references to the allocation, so it lives until every process lets go.
#[derive(Debug)]
pub(crate) struct ExportableMemory {
    backing: Backing,
    pointer: DevicePointer,
    bytes: usize,
    /// Kept for peers, since the driver's thread sends it and may not call CUDA.
    pub descriptor: Option<Descriptor>,
}

fn on_device(cuda: &CudaContext) -> Location {
    Location { kind: 1, id: cuda.cu_device() }
}

/// The host's NUMA node that is nearest to the GPU.
fn on_nearest_node(cuda: &CudaContext) -> Result<Location> {
    const HOST_NUMA_ID: u32 = 134;
    let mut node = 0;
    // SAFETY: a plain query.
    unsafe { sys::cuDeviceGetAttribute(&mut node, HOST_NUMA_ID, cuda.cu_device()) }?;
    // A host that has no nodes says -1.
    Ok(Location { kind: 3, id: node.max(0) })
}

/// Whether memory can be exported depends on the GPU, the driver and its mode, and a refusal's
/// code does not say that.
fn name_refusal(error: Error) -> Error {
    let Error::Cuda { call, code: code @ CudaCode(1 | 800 | 801) } = error else { return error };
    let refusal = Diagnosis::new(Cause::NoShareableMemory, Vec::new());
    Diagnosis { call: Some(call), code: Some(code), ..refusal }.into()
}

impl ExportableMemory {
    /// At least `bytes` bytes. All are zero on return, so that no importer sees old data.
    pub(crate) fn new(bytes: usize, stream: &PrivateStream) -> Result<Self> {
        let memory = Self::allocate(stream.cuda(), on_device(stream.cuda()), bytes)?;
        memory.zero(stream)?;
        Ok(memory)
    }

    /// At least `bytes` undefined bytes of the host's memory, which GL can import. The pointer is the
    /// host's, and not for kernels. This needs CUDA 12.2.
    pub(crate) fn for_host(cuda: &Arc<CudaContext>, bytes: usize) -> Result<Self> {
        Self::allocate(cuda, on_nearest_node(cuda)?, bytes)
    }

    /// For memory that was just allocated. It waits until that is done.
    pub(crate) fn zero(&self, stream: &PrivateStream) -> Result<()> {
        // SAFETY: the range is mapped.
        unsafe { zero(self.pointer(), self.bytes(), stream.get()) }
    }

    fn allocate(cuda: &Arc<CudaContext>, location: Location, bytes: usize) -> Result<Self> {
        let _bound = bind(cuda)?;
        let properties = AllocationProperties {
            kind: 1,
            handle_types: HANDLE_TYPE,
            location,
            win32_metadata: descriptor::security_attributes()?,
            ..Default::default()
        };
        let mut granularity = 0;
        // SAFETY: a plain query.
        unsafe { sys::cuMemGetAllocationGranularity(&mut granularity, &properties, 0) }?;
        let bytes = bytes.checked_next_multiple_of(granularity).ok_or(Error::SizeOverflow)?;
        // SAFETY: releasing only drops our reference.
        let allocation = unsafe {
            Owned::new(cuda, |new| sys::cuMemCreate(new, bytes, &properties, 0), sys::cuMemRelease)
        }?;
        Self::map(allocation, bytes, location, Protection::ReadWrite)
    }

    /// At least `bytes` bytes, with a [`descriptor`](Self::descriptor). Zero them before sending it.
    pub(crate) fn for_peers(cuda: &Arc<CudaContext>, bytes: usize) -> Result<Self> {
        let memory = Self::allocate(cuda, on_device(cuda), bytes).map_err(name_refusal)?;
        let descriptor = memory.export().map_err(name_refusal)?;
        Ok(Self { descriptor: Some(descriptor), ..memory })
    }

    /// [`for_peers`](Self::for_peers), in host memory if the driver refuses and the platform has that.
    pub(crate) fn for_peers_anywhere(cuda: &Arc<CudaContext>, bytes: usize) -> Result<Self> {
        let refusal = match Self::for_peers(cuda, bytes) {
            Err(error) if error.cause() == Some(Cause::NoShareableMemory) => error,
            allocated => return allocated,
        };
        let bytes = bytes.checked_next_multiple_of(HOST_GRANULARITY).ok_or(Error::SizeOverflow)?;
        let Some(descriptor) = SharedPages::create(bytes) else { return Err(refusal) };
        let memory =
            Self::on_host(cuda, SharedPages::map(&descriptor, bytes).ok_or(refusal)?, bytes)?;
        Ok(Self { descriptor: Some(descriptor), ..memory })
    }

    fn on_host(cuda: &Arc<CudaContext>, pages: SharedPages, bytes: usize) -> Result<Self> {
        let pages = HostPages::new(cuda, pages, bytes)?;
        Ok(Self { pointer: pages.pointer, bytes, backing: Backing::Host(pages), descriptor: None })
    }

    /// Maps another process's allocation of `bytes` bytes. Neither argument needs to be trusted.
    pub(crate) fn import(
        cuda: &Arc<CudaContext>,
        descriptor: &Descriptor,
        bytes: usize,
        protection: Protection,
    ) -> Result<Self> {
        let raw = descriptor::raw(descriptor) as usize;
        // SAFETY: the driver checks the descriptor; releasing only drops our reference.
        let allocation = unsafe {
            let import = |new: &mut u64| sys::cuMemImportFromShareableHandle(new, raw, HANDLE_TYPE);
            Owned::new(cuda, import, sys::cuMemRelease)
        };
        match allocation {
            Ok(allocation) => Self::map(allocation, bytes, on_device(cuda), protection),
            Err(error) => {
                Self::on_host(cuda, SharedPages::map(descriptor, bytes).ok_or(error)?, bytes)
            }
        }
    }

    fn map(
        allocation: Owned<u64>,
        bytes: usize,
        location: Location,
        protection: Protection,
    ) -> Result<Self> {
        let cuda = allocation.cuda();
        let _bound = bind(cuda)?;
        // SAFETY: each step is undone once, in reverse order. The owners wait for the memory's work
        // before they drop it. The driver refuses a size that the allocation does not have.
        unsafe {
            let reserve = |range: &mut Range| {
                range.1 = bytes;
                sys::cuMemAddressReserve(&mut range.0, bytes, 0, 0, 0)
            };
            let addresses = Owned::new(cuda, reserve, |(pointer, bytes)| {
                sys::cuMemAddressFree(pointer, bytes)
            })?;
            let map = |range: &mut Range| {
                *range = addresses.get();
                sys::cuMemMap(range.0, bytes, 0, allocation.get(), 0)
            };
            let mapping =
                Owned::new(cuda, map, |(pointer, bytes)| sys::cuMemUnmap(pointer, bytes))?;
            let pointer = mapping.get().0;
            let backing = Backing::Virtual { _mapping: mapping, _addresses: addresses, allocation };
            let memory = Self { backing, pointer, bytes, descriptor: None };
            let access = AccessDescriptor { location, flags: protection as u32 };
            sys::cuMemSetAccess(memory.pointer(), bytes, &access, 1)?;
            Ok(memory)
        }
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaContext> {
        match &self.backing {
            Backing::Virtual { allocation, .. } => allocation.cuda(),
            Backing::Host(pages) => pages.cuda(),
        }
    }

    pub(crate) fn pointer(&self) -> DevicePointer {
        self.pointer
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn export(&self) -> Result<Descriptor> {
        let Backing::Virtual { allocation, .. } = &self.backing else {
            return Err(Error::Internal("host memory cannot be exported again"));
        };
        let _bound = bind(allocation.cuda())?;
        let mut raw = -1;
        // SAFETY: on success the driver gives us a new descriptor.
        unsafe {
            sys::cuMemExportToShareableHandle(&mut raw, allocation.get(), HANDLE_TYPE, 0)?;
            descriptor::own(raw)
        }
    }
}
