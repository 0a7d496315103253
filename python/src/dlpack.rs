//! Makes DLPack capsules.

use std::sync::Arc;

use cuda_gl_interop::TensorLayout;
use dlpark::allocation::dynamic::Initialized;
use dlpark::ffi::{DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use dlpark::metadata::Dynamic;
use dlpark::{DlpackFlags, ManagedTensorBase};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::dtype::Dtype;
use crate::error::{Failure, Result};

/// Memory, and what keeps it alive.
pub struct Capsule<'a, K> {
    pub pointer: u64,
    pub layout: &'a TensorLayout,
    pub device: DLDevice,
    /// The unversioned form cannot carry them.
    pub flags: DlpackFlags,
    pub keeper: Arc<K>,
}

impl<K: Send + Sync + 'static> Capsule<'_, K> {
    fn describe<M: ManagedTensorBase>(&self) -> Result<Initialized<M>> {
        let shape: Vec<_> = self.layout.shape().iter().map(|&size| size as i64).collect();
        let strides: Vec<_> = self.layout.strides().iter().map(|&stride| stride as i64).collect();
        let prepared = Dynamic::new(&shape[..], &strides[..]).prepare_as::<M>();
        let prepared = prepared.map_err(|error| Failure::Export(error.to_string()))?;
        let mut tensor = prepared.initialize(self.keeper.clone());
        tensor.set_data(self.pointer as _).set_device(self.device);
        tensor.set_dtype(Dtype::of(self.layout.scalar())?.dlpack());
        Ok(tensor)
    }

    /// In the newest form that the consumer knows.
    pub fn make(&self, py: Python<'_>, max_version: Option<(u32, u32)>) -> PyResult<Py<PyAny>> {
        if max_version.is_none_or(|(major, _)| major < 1) {
            // SAFETY: it describes the memory that its keeper holds.
            return unsafe { self.describe::<DLManagedTensor>()?.finish() }.into_py_any(py);
        }
        let mut tensor = self.describe::<DLManagedTensorVersioned>()?;
        // SAFETY: it describes the memory that its keeper holds, and the flags are true of that.
        unsafe {
            tensor.set_flags_unchecked(self.flags);
            tensor.finish().into_py_any(py)
        }
    }
}

/// The handle of the stream that `__dlpack__` was given, or `None` if no ordering is wanted.
pub fn consumer_stream(stream: Option<&Bound<'_, PyAny>>) -> Result<Option<usize>> {
    const NO_HANDLES: std::ops::Range<isize> = 3..4096;
    let Some(stream) = stream else { return Ok(Some(1)) };
    match stream.extract::<isize>() {
        Ok(-1) => Ok(None),
        // Some libraries say 0 for the legacy stream, although DLPack does not allow it.
        Ok(0) => Ok(Some(1)),
        Ok(handle) if handle > 0 && !NO_HANDLES.contains(&handle) => Ok(Some(handle as usize)),
        _ => Err(Failure::Export(format!("{stream} is no CUDA stream's handle, nor -1, 1 or 2"))),
    }
}
