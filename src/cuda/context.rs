//! Devices and contexts.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::Arc;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUcontext;
use parking_lot::Mutex;

use crate::sys::cuda as sys;
use crate::sys::cuda_types::Handle;
use crate::{CudaCode, Error, Result};

/// The primary CUDA context of a device, with no GL involved.
///
/// Unlike [`CudaContext::new`], this returns an error instead of panicking where there is no
/// driver. Use it in a program that runs with or without a display.
pub fn cuda_context(ordinal: usize) -> Result<Arc<CudaContext>> {
    let count = devices()?.len();
    if ordinal >= count {
        let problem = format!("{ordinal}, but CUDA shows {count} device(s)");
        return Err(Error::invalid("ordinal", problem));
    }
    let _restore = Bound::remember()?;
    CudaContext::new(ordinal)
        .map_err(|error| Error::cuda("CudaContext::new", CudaCode(error.0 as u32)))
}

/// Another library's CUDA context as cudarc's type. Dropping it does not destroy the context.
///
/// The result serves wherever a context is taken: by [`InteropBuilder::cuda`](crate::InteropBuilder::cuda),
/// exports, imports and cudarc itself. Borrowing a context again gives the same value.
///
/// # Safety
/// `context` is a live `CUcontext`. Its owner destroys it only after the result, its clones and
/// everything that was made from them have been dropped.
pub unsafe fn borrow_cuda_context(context: CUcontext) -> Result<Arc<CudaContext>> {
    // cudarc destroys the context with the last reference, so one is kept here for good.
    static BORROWED: Mutex<Vec<Arc<CudaContext>>> = Mutex::new(Vec::new());
    if context.is_null() {
        return Err(Error::invalid("context", "it is null"));
    }
    let devices = devices()?;
    let mut device = 0;
    // SAFETY: the caller promises that the context is alive.
    let _bound = unsafe { bind_raw(context.into()) }?;
    // SAFETY: a plain query.
    unsafe { sys::cuCtxGetDevice(&mut device) }?;
    let ordinal = devices.iter().position(|&visible| visible == device);
    let ordinal = ordinal.ok_or(Error::cuda("cuCtxGetDevice", CudaCode::INVALID_DEVICE))?;

    let mut borrowed = BORROWED.lock();
    let is_same =
        |known: &&Arc<CudaContext>| (known.cu_ctx(), known.ordinal()) == (context, ordinal);
    if let Some(known) = borrowed.iter().find(is_same) {
        if Arc::strong_count(known) == 1 {
            // The handle may be a new context's by now, which must inherit nothing.
            let _stale = known.check_err();
            // SAFETY: no slice of this value exists that could lack its events.
            unsafe { known.enable_event_tracking() };
        }
        return Ok(known.clone());
    }
    // SAFETY: the context is alive and on that device. It is current already, so cudarc has no
    // failure to bind it, after which it would drop the value.
    let cuda = unsafe { CudaContext::from_raw_context(ordinal, device, context) }?;
    borrowed.push(cuda.clone());
    Ok(cuda)
}

/// The handles of the visible devices, by ordinal. There is at least one.
pub(crate) fn devices() -> Result<Vec<i32>> {
    let mut count = 0;
    // SAFETY: plain queries.
    unsafe {
        sys::cuInit(0)?;
        sys::cuDeviceGetCount(&mut count)?;
    }
    if count == 0 {
        return Err(Error::cuda("cuDeviceGetCount", CudaCode::NO_DEVICE));
    }
    let get = |ordinal| {
        let mut device = 0;
        // SAFETY: a plain query.
        unsafe { sys::cuDeviceGet(&mut device, ordinal) }.map(|()| device)
    };
    (0..count).map(get).collect()
}

pub(crate) fn device_name(device: i32) -> Result<String> {
    let mut name = [0u8; 256];
    // SAFETY: the capacity leaves the last byte 0.
    unsafe { sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device) }?;
    Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
}

/// Of a MIG instance, its own and not its card's.
pub(crate) fn device_uuid(device: i32) -> Result<[u8; 16]> {
    let mut uuid = [0; 16];
    // SAFETY: a plain query.
    unsafe { sys::cuDeviceGetUuid_v2(&mut uuid, device) }.map(|()| uuid)
}

/// The same for all MIG instances of one card.
pub(crate) fn card_uuid(device: i32) -> Result<[u8; 16]> {
    let mut uuid = [0; 16];
    // SAFETY: a plain query.
    unsafe { sys::cuDeviceGetUuid(&mut uuid, device) }.map(|()| uuid)
}

/// The newest CUDA version that the driver supports, as `1000 * major + 10 * minor`.
pub(crate) fn driver_version() -> Result<i32> {
    let mut version = 0;
    // SAFETY: a plain query.
    unsafe { sys::cuDriverGetVersion(&mut version) }.map(|()| version)
}

pub(crate) fn free_memory(cuda: &CudaContext) -> Result<usize> {
    let _bound = bind(cuda)?;
    let mut free = 0;
    let mut total = 0;
    // SAFETY: a plain query.
    unsafe { sys::cuMemGetInfo(&mut free, &mut total) }.map(|()| free)
}

/// A scope for driver calls. Dropping it puts back the thread's CUDA context and capture mode.
#[must_use]
pub(crate) struct Bound {
    context: Option<Handle>,
    capture_mode: u32,
}

const RELAXED: u32 = 2;

impl Bound {
    /// While any thread captures a graph, CUDA fails such calls as an event query on every thread,
    /// and spoils the capture. In relaxed mode it lets them through.
    pub(crate) fn remember() -> Result<Self> {
        let mut current = Handle::NULL;
        let mut capture_mode = RELAXED;
        // SAFETY: a plain query.
        unsafe { sys::cuCtxGetCurrent(&mut current) }?;
        // SAFETY: it changes a setting of this thread, which the drop puts back.
        log_failure(unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut capture_mode) });
        Ok(Self { context: Some(current), capture_mode })
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        if self.capture_mode != RELAXED {
            // SAFETY: the mode is one that the driver gave.
            log_failure(unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.capture_mode) });
        }
        if let Some(previous) = self.context {
            // SAFETY: it was current on this thread a moment ago.
            log_failure(unsafe { sys::cuCtxSetCurrent(previous) });
        }
    }
}

/// Makes `cuda` current for a scope.
pub(crate) fn bind(cuda: &CudaContext) -> Result<Bound> {
    // SAFETY: `cuda` keeps the context alive.
    unsafe { bind_raw(cuda.cu_ctx().into()) }
}

/// # Safety
/// The context `wanted` is alive.
pub(crate) unsafe fn bind_raw(wanted: Handle) -> Result<Bound> {
    let mut bound = Bound::remember()?;
    if bound.context.take_if(|current| *current == wanted).is_none() {
        // SAFETY: the caller promises that the context is alive.
        unsafe { sys::cuCtxSetCurrent(wanted) }?;
    }
    Ok(bound)
}

/// For failures that have no caller to go to.
pub(crate) fn log_failure(result: Result<()>) {
    if let Err(error) = result {
        log::warn!("{error}");
    }
}

/// A driver handle that is destroyed, in its context, when dropped.
#[derive(Debug)]
pub(crate) struct Owned<H: Copy> {
    handle: H,
    destroy: unsafe fn(H) -> Result<()>,
    cuda: Arc<CudaContext>,
}

impl<H: Copy + Default> Owned<H> {
    /// # Safety
    /// `destroy` may be called once on what `create` gives, and nothing uses the handle after the drop.
    pub(crate) unsafe fn new(
        cuda: &Arc<CudaContext>,
        create: impl FnOnce(&mut H) -> Result<()>,
        destroy: unsafe fn(H) -> Result<()>,
    ) -> Result<Self> {
        let _bound = bind(cuda)?;
        let mut handle = H::default();
        create(&mut handle)?;
        Ok(Self { handle, destroy, cuda: cuda.clone() })
    }

    pub(crate) fn get(&self) -> H {
        self.handle
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaContext> {
        &self.cuda
    }
}

impl<H: Copy> Drop for Owned<H> {
    fn drop(&mut self) {
        // SAFETY: the contract of `new`.
        log_failure(bind(&self.cuda).and_then(|_bound| unsafe { (self.destroy)(self.handle) }));
    }
}
