//! Asks the driver whether an address from outside is what its sender says.
#![allow(unsafe_code)]

use std::ffi::c_void;

use cudarc::driver::CudaContext;

use super::context::bind;
use crate::layout::element::byte_size;
use crate::sys::cuda as sys;
use crate::sys::cuda_types::DevicePointer;
use crate::{CudaCode, Error, Result};

/// All 0 for an address that the driver does not know.
#[derive(Default)]
struct Attributes {
    memory_type: u32,
    is_managed: u32,
    ordinal: i32,
    start: DevicePointer,
    bytes: usize,
}

fn attributes(pointer: DevicePointer, cuda: &CudaContext) -> Result<Attributes> {
    const MEMORY_TYPE: u32 = 2;
    const IS_MANAGED: u32 = 8;
    const DEVICE_ORDINAL: u32 = 9;
    const RANGE_START: u32 = 11;
    const RANGE_SIZE: u32 = 12;
    let _bound = bind(cuda)?;
    let mut found = Attributes::default();
    let names = [MEMORY_TYPE, IS_MANAGED, DEVICE_ORDINAL, RANGE_START, RANGE_SIZE];
    let values: [*mut c_void; 5] = [
        (&raw mut found.memory_type).cast(),
        (&raw mut found.is_managed).cast(),
        (&raw mut found.ordinal).cast(),
        (&raw mut found.start).cast(),
        (&raw mut found.bytes).cast(),
    ];
    // SAFETY: each value has room for its attribute, and the driver only looks the address up.
    let asked = unsafe {
        sys::cuPointerGetAttributes(names.len() as u32, names.as_ptr(), values.as_ptr(), pointer)
    };
    match asked {
        // CUDA documents both a success and these codes for an address that it does not know.
        Err(Error::Cuda { code: CudaCode::INVALID_VALUE | CudaCode::INVALID_CONTEXT, .. }) => {
            Ok(Attributes::default())
        }
        asked => asked.map(|()| found),
    }
}

/// That `len` elements at `pointer` lie in one allocation on the GPU of `cuda`.
pub(super) fn check<T>(pointer: DevicePointer, len: usize, cuda: &CudaContext) -> Result<()> {
    const HOST_MEMORY: u32 = 1;
    const DEVICE_MEMORY: u32 = 2;
    let bytes = byte_size::<T>(len)? as u64;
    let end = pointer.checked_add(bytes).ok_or(Error::SizeOverflow)?;
    let refuse = |problem: &str| Err(Error::invalid("pointer", format!("{pointer:#x} {problem}")));
    if !pointer.is_multiple_of(align_of::<T>() as u64) {
        return refuse(&format!("is not aligned to {} bytes", align_of::<T>()));
    }
    let found = attributes(pointer, cuda)?;
    // Managed memory moves to whichever GPU uses it, and each GPU reaches page-locked host memory.
    if found.is_managed == 0 && found.memory_type != HOST_MEMORY {
        if found.memory_type != DEVICE_MEMORY {
            return refuse("is not device memory, nor page-locked host memory");
        } else if usize::try_from(found.ordinal) != Ok(cuda.ordinal()) {
            return refuse(&format!(
                "is on GPU {}, but the stream is on GPU {}",
                found.ordinal,
                cuda.ordinal()
            ));
        }
    }
    let limit = found.start.saturating_add(found.bytes as u64);
    if found.bytes != 0 && end > limit {
        let left = limit.saturating_sub(pointer);
        return Err(Error::invalid(
            "len",
            format!("it needs {bytes} bytes, but the allocation ends after {left}"),
        ));
    }
    Ok(())
}
