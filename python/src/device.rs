//! A GPU's primary context, which the tensor libraries use too, and the gate that calls pass.

use std::sync::{Arc, OnceLock};

use cuda_gl_interop::convert::Converter;
use cuda_gl_interop::cuda_context;
use cuda_gl_interop::cudarc::driver::{CudaContext, CudaStream};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::driver::Current;
use crate::error::Result;
use crate::pool::Pool;
use crate::process::{check_process, claim_process};

/// The handle of the legacy default stream, as DLPack gives it.
pub const LEGACY_STREAM: usize = 1;

static DEVICES: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());

/// It is never freed, since a tensor can outlive the interpreter.
pub struct Device {
    pub cuda: Arc<CudaContext>,
    pub pool: Pool,
    /// For copies from the host, which must not wait behind the caller's kernels.
    pub uploads: Arc<CudaStream>,
    legacy: Arc<CudaStream>,
    converter: OnceLock<Converter>,
}

impl Device {
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        claim_process()?;
        let mut devices = DEVICES.lock();
        if let Some(known) = devices.iter().find(|device| device.cuda.ordinal() == ordinal) {
            return Ok(known);
        }
        let cuda = cuda_context(ordinal)?;
        // SAFETY: no cudarc slice is ever made of it. With tracking, a new stream would wait for the whole context.
        unsafe { cuda.disable_event_tracking() };
        let _current = Current::new(&cuda)?;
        let device = Box::leak(Box::new(Self {
            pool: Pool::new(&cuda)?,
            uploads: cuda.new_stream()?,
            // SAFETY: a default stream is always alive.
            legacy: unsafe { cuda.wrap_borrowed_stream(LEGACY_STREAM as _) },
            converter: OnceLock::new(),
            cuda,
        }));
        devices.push(device);
        Ok(device)
    }

    /// Runs `call` with the context current, and then puts back the thread's own.
    pub fn enter<R>(&self, call: impl FnOnce() -> Result<R>) -> Result<R> {
        check_process()?;
        let _current = Current::new(&self.cuda)?;
        call()
    }

    /// The stream that a call acts on. Python keeps it alive for as long as the result is used.
    pub fn stream(&self, handle: usize) -> Arc<CudaStream> {
        if handle == LEGACY_STREAM {
            return self.legacy.clone();
        }
        // SAFETY: the handle is a live stream of the primary context, or a default stream.
        unsafe { self.cuda.wrap_borrowed_stream(handle as _) }
    }

    pub fn converter(&self) -> Result<&Converter> {
        if let Some(converter) = self.converter.get() {
            return Ok(converter);
        }
        let converter = Converter::new(&self.cuda)?;
        Ok(self.converter.get_or_init(|| converter))
    }
}

/// Frees the memory of tensors that are gone, which is otherwise kept for the next ones.
///
/// To know when other libraries are done with that memory, every 64 tensors or 128 MiB the package
/// records an event on the whole CUDA context. CUDA allows none while another thread captures a
/// graph, so use `read(out=)` then. A driver before CUDA 12.5 has no such event, and waits for the
/// context instead.
#[pyfunction]
pub fn empty_cache(py: Python<'_>) -> Result<()> {
    check_process()?;
    py.detach(|| {
        let devices = DEVICES.lock().clone();
        devices.iter().try_for_each(|device| device.enter(|| device.pool.empty()))
    })
}
