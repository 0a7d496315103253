//! The driver calls that cudarc does not wrap.

use std::ffi::c_void;
use std::sync::{Arc, LazyLock};

use cuda_gl_interop::cudarc::driver::sys::{
    self, CUcontext, CUevent, CUpointer_attribute as Attribute, CUresult, CUstreamCaptureMode,
};
use cuda_gl_interop::cudarc::driver::{CudaContext, CudaEvent, result};

use crate::error::Result;

/// Makes a context current, and puts back the thread's own when it is dropped.
pub struct Current {
    previous: CUcontext,
    capture_mode: CUstreamCaptureMode,
}

impl Current {
    /// In relaxed mode, allocating and asking spoil no graph that another thread is capturing.
    pub fn new(cuda: &CudaContext) -> Result<Self> {
        let previous = result::ctx::get_current()?.unwrap_or_default();
        let mut capture_mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: it changes a setting of this thread, which the drop puts back.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut capture_mode) }.result()?;
        let current = Self { previous, capture_mode };
        cuda.bind_to_thread()?;
        Ok(current)
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: both are what this thread had a moment ago. They fail only as the driver ends.
        unsafe {
            _ = sys::cuThreadExchangeStreamCaptureMode(&mut self.capture_mode);
            _ = sys::cuCtxSetCurrent(self.previous);
        }
    }
}

/// An event after the work so far on every stream, even one that has been destroyed.
///
/// A driver before CUDA 12.5 has no such event. There this waits for that work.
pub fn record_context(cuda: &Arc<CudaContext>) -> Result<CudaEvent> {
    type Record = unsafe extern "C" fn(CUcontext, CUevent) -> CUresult;
    // cudarc's own wrapper panics where the driver lacks the call.
    static RECORD: LazyLock<Option<Record>> = LazyLock::new(|| {
        // SAFETY: a context exists, so the driver is loaded. This is the function's signature.
        unsafe { sys::culib().get::<Record>(b"cuCtxRecordEvent").ok().map(|symbol| *symbol) }
    });
    let event = cuda.new_event(None)?;
    match *RECORD {
        // SAFETY: both are alive, and the event is of that context.
        Some(record) => unsafe { record(cuda.cu_ctx(), event.cu_event()) }.result()?,
        None => cuda.synchronize()?,
    }
    Ok(event)
}

/// What kind of memory an address is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// Ordinary host memory, or none at all.
    Unknown,
    /// Page-locked or managed memory, which the host and every GPU can reach.
    Unified,
    Gpu(usize),
}

pub struct Location {
    pub place: Place,
    /// The bytes from the address to the end of its allocation, if the driver says.
    pub room: Option<u64>,
}

/// A context must be current.
pub fn locate(address: u64) -> Result<Location> {
    const HOST: u32 = 1;
    const DEVICE: u32 = 2;
    let mut memory_type = 0u32;
    let mut is_managed = 0u32;
    let mut ordinal = 0i32;
    let mut start = 0u64;
    let mut bytes = 0usize;
    let mut names = [
        Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        Attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
        Attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ];
    let mut values: [*mut c_void; 5] = [
        (&raw mut memory_type).cast(),
        (&raw mut is_managed).cast(),
        (&raw mut ordinal).cast(),
        (&raw mut start).cast(),
        (&raw mut bytes).cast(),
    ];
    // SAFETY: each value has room for its attribute, and the driver only looks the address up.
    let asked =
        unsafe { sys::cuPointerGetAttributes(5, names.as_mut_ptr(), values.as_mut_ptr(), address) };
    // CUDA documents both a success and this code for an address that it does not know.
    if asked != CUresult::CUDA_ERROR_INVALID_VALUE {
        asked.result()?;
    }
    let place = match memory_type {
        _ if is_managed != 0 => Place::Unified,
        HOST => Place::Unified,
        DEVICE => Place::Gpu(ordinal as usize),
        _ => Place::Unknown,
    };
    let is_sized = place != Place::Unknown && bytes != 0;
    let room = is_sized.then(|| (start + bytes as u64).saturating_sub(address));
    Ok(Location { place, room })
}
