//! Orders one stream after another, on the same GPU or across two.

use cuda_gl_interop::cudarc::driver::sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
use cuda_gl_interop::cudarc::driver::{CudaEvent, result};
use pyo3::prelude::*;

use crate::device::Device;
use crate::driver::record_context;
use crate::error::Result;
use crate::owner::Owner;

/// The work so far on a stream, or with `None` on every stream of the GPU.
#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct Event(Owner<CudaEvent>);

impl Drop for Event {
    /// This never waits, so it need not release the GIL.
    fn drop(&mut self) {
        self.0.free();
    }
}

#[pymethods]
impl Event {
    #[new]
    fn new(py: Python<'_>, device: usize, stream: Option<usize>) -> Result<Self> {
        py.detach(|| {
            let device = Device::get(device)?;
            let event = device.enter(|| match stream {
                Some(stream) => Ok(device.stream(stream).record_event(None)?),
                None => record_context(&device.cuda),
            })?;
            Ok(Self(Owner::of_any_thread(device, event)))
        })
    }

    /// Makes a stream wait for it.
    fn hold_up(&self, py: Python<'_>, device: usize, stream: usize) -> Result<()> {
        self.0.with(py, |event| {
            Device::get(device)?.enter(|| {
                // SAFETY: Python keeps the stream alive. It may wait for another context's event.
                unsafe {
                    result::stream::wait_event(stream as _, event.cu_event(), CU_EVENT_WAIT_DEFAULT)
                }?;
                Ok(())
            })
        })
    }

    fn has_passed(&self, py: Python<'_>) -> Result<bool> {
        self.0.with(py, |event| Ok(event.is_complete()))
    }
}
