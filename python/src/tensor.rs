//! A tensor that goes out, through DLPack.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::{CudaEvent, CudaStream, DevicePtr, result};
use cuda_gl_interop::ipc::IpcFrame;
use cuda_gl_interop::{ForeignSliceMut, RowOrder, TensorLayout};
use dlpark::ffi::{DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use dlpark::metadata::Dynamic;
use dlpark::python::{CudaStreamRequest, DlpackExporter, ExportRequest, export_dlpack};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyTuple};

use crate::device::Device;
use crate::dtype;
use crate::error::Result;
use crate::owner::{Owner, without_gil};
use crate::pool::{Memory, Reuse};

/// What holds a tensor's memory.
pub enum Backing {
    Own(Memory),
    /// Another process's frame, and the Python object of the stream that it was received on.
    Frame(Owner<Box<IpcFrame<'static>>>, #[allow(dead_code)] Py<PyAny>),
    /// A GL buffer, from this event until the unmap closes it.
    Mapped(Arc<Owner<CudaEvent>>),
}

/// A contiguous tensor on the GPU, for `torch.from_dlpack` and its like. `numpy.asarray` copies it to the host.
#[pyclass(frozen, module = "cuda_gl_interop")]
pub struct Tensor {
    pointer: u64,
    layout: TensorLayout,
    backing: Arc<Backing>,
    device: &'static Device,
}

impl Tensor {
    pub fn borrowing(
        device: &'static Device,
        pointer: u64,
        layout: TensorLayout,
        backing: Arc<Backing>,
    ) -> Self {
        Self { pointer, layout, backing, device }
    }

    /// One with memory of its own, which `fill` writes on `ours`, in the order of `theirs`.
    pub fn filled(
        device: &'static Device,
        layout: TensorLayout,
        (theirs, ours): (&Arc<CudaStream>, &Arc<CudaStream>),
        fill: impl FnOnce(&mut ForeignSliceMut<u8>) -> Result<()>,
    ) -> Result<Self> {
        let memory = Memory::new(device, layout.byte_len(), (theirs, Reuse::InOrder), |pointer| {
            // SAFETY: the pool lends that much, for work in the order of `theirs`.
            let mut bytes =
                unsafe { ForeignSliceMut::new(pointer, layout.byte_len(), theirs, ours) }?;
            fill(&mut bytes).and(bytes.release().map_err(Into::into))
        })?;
        Ok(Self::borrowing(device, memory.pointer, layout, Arc::new(Backing::Own(memory))))
    }

    /// `source` has exactly the layout's bytes.
    pub fn copy_of(
        device: &'static Device,
        layout: TensorLayout,
        streams: (&Arc<CudaStream>, &Arc<CudaStream>),
        source: &impl DevicePtr<u8>,
    ) -> Result<Self> {
        Self::filled(device, layout, streams, |target| Ok(streams.1.memcpy_dtod(source, target)?))
    }

    /// Orders a library's stream after the tensor's making, and the memory's next use after that stream.
    fn lend(&self, py: Python<'_>, stream: Option<usize>) -> Result<()> {
        let stream = stream.map(|handle| self.device.stream(handle));
        match (&*self.backing, &stream) {
            (Backing::Own(memory), _) => {
                without_gil(py, || self.device.enter(|| memory.lend(stream.as_deref())))
            }
            (Backing::Frame(frame, _), Some(stream)) => {
                frame.with(py, |frame| Ok(frame.track_stream(stream)?))
            }
            (Backing::Mapped(mapped), Some(stream)) => {
                mapped.with(py, |event| Ok(stream.wait(event)?))
            }
            (_, None) => Ok(()),
        }
    }

    fn export<M: ManagedTensorBase>(
        &self,
    ) -> PyResult<dlpark::allocation::dynamic::Initialized<M>> {
        let shape: Vec<_> = self.layout.shape().iter().map(|&size| size as i64).collect();
        let strides: Vec<_> = self.layout.strides().iter().map(|&stride| stride as i64).collect();
        let prepared = Dynamic::new(&shape[..], &strides[..]).prepare_as::<M>();
        let prepared = prepared.map_err(|error| PyBufferError::new_err(error.to_string()))?;
        let mut tensor = prepared.initialize(self.backing.clone());
        tensor.set_data(self.pointer as _).set_device(DlpackExporter::device(self));
        tensor.set_dtype(dtype::to_dlpack(self.layout.scalar())?);
        Ok(tensor)
    }
}

/// The name of the Python module whose code made this call.
fn caller(py: Python<'_>) -> PyResult<String> {
    let frame = py.import(intern!(py, "sys"))?.call_method0(intern!(py, "_getframe"))?;
    frame.getattr(intern!(py, "f_globals"))?.get_item(intern!(py, "__name__"))?.extract()
}

impl DlpackExporter for Tensor {
    fn device(&self) -> DLDevice {
        DLDevice::cuda(self.device.cuda.ordinal() as i32)
    }

    fn flags(&self) -> DlpackFlags {
        if matches!(*self.backing, Backing::Frame(..)) {
            DlpackFlags::READ_ONLY
        } else {
            DlpackFlags::empty()
        }
    }

    fn prepare_export(&self, py: Python<'_>, request: &ExportRequest<'_>) -> PyResult<()> {
        // Some libraries say 0 for the legacy stream, although DLPack does not allow it.
        let is_zero =
            request.stream().is_some_and(|stream| stream.extract::<isize>().ok() == Some(0));
        let stream =
            match if is_zero { CudaStreamRequest::LegacyDefault } else { request.cuda_stream()? } {
                CudaStreamRequest::NoSync => None,
                CudaStreamRequest::Omitted | CudaStreamRequest::LegacyDefault => Some(1),
                CudaStreamRequest::PerThreadDefault => Some(2),
                CudaStreamRequest::Pointer(handle) => Some(handle),
            };
        self.lend(py, stream)?;
        // JAX works on other streams than the one it names, and lets go with that work still queued.
        if caller(py).is_ok_and(|module| module.starts_with("jax.")) {
            self.lend(py, None)?;
        }
        Ok(())
    }

    fn export_legacy(&self, _: Python<'_>) -> PyResult<Managed<DLManagedTensor>> {
        // SAFETY: it describes the memory that its backing holds.
        Ok(unsafe { self.export()?.finish() })
    }

    fn export_versioned(&self, _: Python<'_>) -> PyResult<Managed<DLManagedTensorVersioned>> {
        let mut tensor = self.export()?;
        // SAFETY: it describes the memory that its backing holds, and the flags claim no copy.
        unsafe {
            tensor.set_flags_unchecked(self.flags());
            Ok(tensor.finish())
        }
    }
}

#[pymethods]
impl Tensor {
    /// The size of each dimension.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout.shape())
    }

    /// The scalar type, as NumPy names it.
    #[getter]
    fn dtype(&self) -> &'static str {
        dtype::name(self.layout.scalar())
    }

    /// Whether it is a picture whose bottom row comes first.
    #[getter]
    fn bottom_first(&self) -> bool {
        self.layout.row_order() == Some(RowOrder::BottomFirst)
    }

    fn __dlpack_device__(&self) -> (u32, usize) {
        (DlpackExporter::device(self).device_type.0, self.device.cuda.ordinal())
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__(
        &self,
        py: Python<'_>,
        stream: Option<&Bound<'_, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        export_dlpack(self, py, ExportRequest::parse(stream, max_version, dl_device, copy)?)
    }

    /// Its bytes on the host, after the work on the current stream.
    fn tobytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyByteArray>> {
        let streams = py.import(intern!(py, "cuda_gl_interop._streams"))?;
        let current =
            streams.call_method1(intern!(py, "current"), (self.device.cuda.ordinal(),))?;
        let handle = current.getattr(intern!(py, "handle"))?.extract()?;
        self.lend(py, Some(handle))?;
        PyByteArray::new_with(py, self.layout.byte_len(), |bytes| {
            let stream = self.device.stream(handle);
            let read = || {
                // SAFETY: the backing holds that many bytes, and the copy is waited for.
                unsafe { result::memcpy_dtoh_async(bytes, self.pointer, stream.cu_stream()) }?;
                Ok(stream.synchronize()?)
            };
            Ok(without_gil(py, || self.device.enter(read))?)
        })
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(pyo3::exceptions::PyValueError::new_err(
                "a GPU tensor reaches the host only as a copy",
            ));
        }
        let flat =
            py.import("numpy")?.call_method1("frombuffer", (self.tobytes(py)?, self.dtype()))?;
        let array = flat.call_method1("reshape", (self.shape(py)?,))?;
        let array = dtype.map_or(Ok(array.clone()), |to| array.call_method1("astype", (to,)))?;
        // Whoever asked for no copy could take a write to it for one to the tensor.
        array.getattr("flags")?.setattr("writeable", copy == Some(true))?;
        Ok(array)
    }

    fn __repr__(&self) -> String {
        format!(
            "Tensor({:?}, {}, cuda:{})",
            self.layout.shape(),
            self.dtype(),
            self.device.cuda.ordinal()
        )
    }
}
