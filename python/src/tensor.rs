//! A tensor that goes out, through DLPack or the CUDA array interface.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::{CudaEvent, DevicePtr, result};
use cuda_gl_interop::ipc::IpcFrame;
use cuda_gl_interop::{ForeignSlice, ForeignSliceMut, RowOrder, Scalar, TensorLayout};
use dlpark::DlpackFlags;
use dlpark::ffi::{DLDevice, DLDeviceType};
use parking_lot::Mutex;
use pyo3::exceptions::PyAttributeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyByteArray, PyBytes, PyDict, PyString, PyTuple};

use crate::device::Device;
use crate::dlpack::{Capsule, consumer_stream};
use crate::dtype::{self, Dtype};
use crate::error::{Failure, Result, usage};
use crate::owner::{Owner, without_gil};
use crate::pool::Memory;
use crate::source::Streams;

const STREAMS: &str = "cuda_gl_interop._streams";

/// What holds a tensor's memory.
pub enum Backing {
    Own(Memory),
    /// Another process's frame, and the Python object of the stream that it was received on.
    Frame(Owner<Box<IpcFrame<'static>>>, #[allow(dead_code)] Py<PyAny>),
    /// A GL buffer, from this event until the unmap closes it.
    Mapped(Arc<Owner<CudaEvent>>),
}

impl Drop for Backing {
    /// A library may let go of it on a thread that must not wait for the GIL.
    fn drop(&mut self) {
        if let Self::Frame(frame, _) = self {
            frame.free();
        }
    }
}

/// A contiguous tensor on the GPU, for `torch.from_dlpack` and its like. `numpy.asarray` copies it to the host.
#[pyclass(frozen, module = "cuda_gl_interop")]
pub struct Tensor {
    pointer: u64,
    layout: TensorLayout,
    backing: Arc<Backing>,
    device: &'static Device,
    /// It is told each stream that the tensor is lent to.
    watcher: Mutex<Option<Py<PyAny>>>,
    /// The streams that the array interface has named, which must live as long as the tensor.
    named_streams: Mutex<Vec<(usize, Py<PyAny>)>>,
}

impl Tensor {
    pub fn borrowing(
        device: &'static Device,
        pointer: u64,
        layout: TensorLayout,
        backing: Arc<Backing>,
    ) -> Self {
        let watcher = Mutex::default();
        Self { pointer, layout, backing, device, watcher, named_streams: Mutex::default() }
    }

    /// One with memory of its own, which `fill` writes on `ours`, in the order of `theirs`.
    pub fn filled(
        device: &'static Device,
        layout: TensorLayout,
        (theirs, ours): Streams<'_>,
        fill: impl FnOnce(&mut ForeignSliceMut<u8>) -> Result<()>,
    ) -> Result<Self> {
        let memory = device.pool.take(layout.byte_len())?;
        memory.work_on(theirs, || {
            // SAFETY: the pool lends that much, with no work queued on it.
            let mut bytes =
                unsafe { ForeignSliceMut::new(memory.pointer, layout.byte_len(), theirs, ours) }?;
            fill(&mut bytes)?;
            Ok(bytes.release()?)
        })?;
        Ok(Self::borrowing(device, memory.pointer, layout, Arc::new(Backing::Own(memory))))
    }

    /// `source` has exactly the layout's bytes.
    pub fn copy_of(
        device: &'static Device,
        layout: TensorLayout,
        streams: Streams<'_>,
        source: &impl DevicePtr<u8>,
    ) -> Result<Self> {
        Self::filled(device, layout, streams, |target| Ok(streams.1.memcpy_dtod(source, target)?))
    }

    /// Lends the bytes of a tensor that owns them, for work on `ours` in the order of `theirs`.
    pub fn with_bytes(
        &self,
        (theirs, ours): Streams<'_>,
        work: impl FnOnce(&ForeignSlice<u8>) -> Result<()>,
    ) -> Result<()> {
        let Backing::Own(memory) = &*self.backing else { return usage("it is not a copy") };
        memory.hold_up(theirs)?;
        memory.work_on(theirs, || {
            // SAFETY: the memory holds that much, and `theirs` follows its other work.
            let bytes = unsafe { ForeignSlice::new(self.pointer, self.nbytes(), theirs, ours) }?;
            work(&bytes)?;
            Ok(bytes.release()?)
        })
    }

    /// Orders a stream after the tensor's making.
    fn hold_up(&self, py: Python<'_>, stream: usize) -> Result<()> {
        let stream = self.device.stream(stream);
        match &*self.backing {
            Backing::Own(memory) => self.device.enter(|| memory.hold_up(&stream)),
            Backing::Frame(frame, _) => frame.with(py, |frame| Ok(frame.track_stream(&stream)?)),
            Backing::Mapped(mapped) => mapped.with(py, |event| Ok(stream.wait(event)?)),
        }
    }

    /// For before a library gets the address. `None` is a stream that the library keeps to itself.
    fn lend(&self, py: Python<'_>, stream: Option<usize>) -> PyResult<()> {
        match &*self.backing {
            Backing::Own(memory) => memory.mark_lent(),
            Backing::Mapped(mapped) => mapped.peek(|_| ())?,
            Backing::Frame(..) => {}
        }
        let watcher = self.watcher.lock().as_ref().map(|watcher| watcher.clone_ref(py));
        if let Some(watcher) = watcher {
            watcher.call1(py, (stream,))?;
        }
        Ok(())
    }

    /// The handle of the current stream, and what keeps it alive.
    fn current_stream<'py>(&self, py: Python<'py>) -> PyResult<(usize, Bound<'py, PyAny>)> {
        static CURRENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        CURRENT.import(py, STREAMS, "current")?.call1((self.device.cuda.ordinal(),))?.extract()
    }

    /// Copies it to the host, after the work on the current stream.
    fn download(&self, py: Python<'_>, target: &mut [u8]) -> PyResult<()> {
        let (handle, _owner) = self.current_stream(py)?;
        self.hold_up(py, handle)?;
        let stream = self.device.stream(handle);
        let target = &mut target[..self.layout.byte_len()];
        let read = || {
            // SAFETY: the backing holds that many bytes, and the copy is waited for.
            unsafe { result::memcpy_dtoh_async(target, self.pointer, stream.cu_stream()) }?;
            Ok(stream.synchronize()?)
        };
        Ok(without_gil(py, || self.device.enter(read))?)
    }

    fn copy_on(&self, py: Python<'_>, stream: usize) -> Result<Self> {
        self.hold_up(py, stream)?;
        let stream = self.device.stream(stream);
        let bytes = self.layout.byte_len();
        let copy = || {
            let memory = self.device.pool.take(bytes)?;
            memory.work_on(&stream, || {
                let target = memory.pointer;
                // SAFETY: both hold that many bytes, and the stream follows their other work.
                unsafe {
                    result::memcpy_dtod_async(target, self.pointer, bytes, stream.cu_stream())
                }?;
                Ok(())
            })?;
            Ok(memory)
        };
        let memory = without_gil(py, || self.device.enter(copy))?;
        Ok(Self::borrowing(
            self.device,
            memory.pointer,
            self.layout,
            Arc::new(Backing::Own(memory)),
        ))
    }

    fn gpu(&self) -> DLDevice {
        DLDevice::cuda(self.device.cuda.ordinal() as i32)
    }

    fn is_read_only(&self) -> bool {
        matches!(*self.backing, Backing::Frame(..))
    }

    fn capsule(&self, flags: DlpackFlags) -> Capsule<'_, Backing> {
        let keeper = self.backing.clone();
        Capsule { pointer: self.pointer, layout: &self.layout, device: self.gpu(), flags, keeper }
    }

    fn host_capsule(&self, py: Python<'_>) -> PyResult<Capsule<'_, Vec<u64>>> {
        // Words, so that every scalar is aligned.
        let mut words = vec![0u64; self.layout.byte_len().div_ceil(8)];
        self.download(py, cuda_gl_interop::bytemuck::cast_slice_mut(&mut words))?;
        Ok(Capsule {
            pointer: words.as_mut_ptr() as u64,
            layout: &self.layout,
            device: DLDevice::CPU,
            flags: DlpackFlags::IS_COPIED,
            keeper: Arc::new(words),
        })
    }
}

#[pymethods]
impl Tensor {
    /// The size of each dimension.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout.shape())
    }

    /// The number of dimensions.
    #[getter]
    fn ndim(&self) -> usize {
        self.layout.shape().len()
    }

    /// The number of scalars.
    #[getter]
    fn size(&self) -> usize {
        self.layout.shape().iter().product()
    }

    /// The size of all its scalars.
    #[getter]
    fn nbytes(&self) -> usize {
        self.layout.byte_len()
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

    fn __len__(&self) -> Result<usize> {
        match self.layout.shape().first() {
            Some(&len) => Ok(len),
            None => Err(Failure::Type("a tensor with no dimensions has no length".into())),
        }
    }

    fn _watch(&self, watcher: Option<Py<PyAny>>) {
        let _dropped_after_the_lock = std::mem::replace(&mut *self.watcher.lock(), watcher);
    }

    fn __dlpack_device__<'py>(&self, py: Python<'py>) -> PyResult<(&Bound<'py, PyAny>, usize)> {
        static CUDA: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        Ok((CUDA.import(py, STREAMS, "DLPACK_CUDA")?, self.device.cuda.ordinal()))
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
        let wanted = dl_device.map_or(self.gpu(), |(kind, device_id)| DLDevice {
            device_type: DLDeviceType(kind),
            device_id,
        });
        if wanted == DLDevice::CPU && copy != Some(false) {
            return self.host_capsule(py)?.make(py, max_version);
        } else if wanted != self.gpu() {
            let problem = "the tensor can be taken on its own GPU, or copied to the host";
            return Err(Failure::Export(problem.into()).into());
        }
        let stream = consumer_stream(stream)?;
        if copy == Some(true) {
            let (current, _owner) = self.current_stream(py)?;
            self.lend(py, Some(current))?;
            let copied = self.copy_on(py, current)?;
            stream.map(|stream| copied.hold_up(py, stream)).transpose()?;
            copied.lend(py, stream)?;
            return copied.capsule(DlpackFlags::IS_COPIED).make(py, max_version);
        }
        stream.map(|stream| self.hold_up(py, stream)).transpose()?;
        self.lend(py, stream)?;
        let flags = if self.is_read_only() { DlpackFlags::READ_ONLY } else { DlpackFlags::empty() };
        self.capsule(flags).make(py, max_version)
    }

    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let Some(typestr) = Dtype::of(self.layout.scalar())?.typestr else {
            let problem = "the CUDA array interface has no bfloat16; use `from_dlpack`";
            return Err(PyAttributeError::new_err(problem));
        };
        // PyTorch ignores the interface's stream, so that has to be the current one.
        let (stream, owner) = self.current_stream(py)?;
        self.hold_up(py, stream)?;
        self.lend(py, None)?;
        let mut named = self.named_streams.lock();
        if named.iter().all(|(handle, _)| *handle != stream) {
            named.push((stream, owner.unbind()));
        }
        drop(named);
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("shape", self.shape(py)?)?;
        interface.set_item("typestr", typestr)?;
        interface.set_item("data", (self.pointer, self.is_read_only()))?;
        interface.set_item("strides", py.None())?;
        interface.set_item("stream", stream)?;
        Ok(interface)
    }

    /// Its bytes on the host, after the work on the current stream.
    fn tobytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyByteArray>> {
        PyByteArray::new_with(py, self.layout.byte_len(), |bytes| self.download(py, bytes))
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Ok(usage("a GPU tensor reaches the host only as a copy")?);
        }
        let numpy = py.import(intern!(py, "numpy"))?;
        let Ok(own_dtype) = numpy.call_method1(intern!(py, "dtype"), (self.dtype(),)) else {
            return Ok(usage("NumPy has no bfloat16; import ml_dtypes, or use `from_dlpack`")?);
        };
        let mut array = numpy.call_method1(intern!(py, "empty"), (self.shape(py)?, own_dtype))?;
        let interface = array.getattr(intern!(py, "__array_interface__"))?;
        let (address, _): (usize, bool) = interface.get_item(intern!(py, "data"))?.extract()?;
        // SAFETY: the new array has that many bytes, and nothing else has it yet.
        let bytes = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, self.nbytes()) };
        self.download(py, bytes)?;
        if let Some(dtype) = dtype {
            array = array.call_method1(intern!(py, "astype"), (dtype,))?;
        }
        // Whoever asked for no copy could take a write to it for one to the tensor.
        array.getattr(intern!(py, "flags"))?.setattr("writeable", copy == Some(true))?;
        Ok(array)
    }

    /// The value of a tensor with one scalar. This waits for the current stream.
    fn item<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.size() != 1 {
            return Ok(usage(format!(
                "{} has no single value; give it to `numpy.asarray` or a library's `from_dlpack`",
                self.__repr__()
            ))?);
        }
        let scalar = self.layout.scalar();
        let padding = if scalar == Scalar::BF16 { 2 } else { 0 };
        let mut bytes = vec![0; padding + scalar.size()];
        self.download(py, &mut bytes[padding..])?;
        let arguments = (Dtype::of(scalar)?.format, PyBytes::new(py, &bytes));
        py.import("struct")?.call_method1("unpack", arguments)?.get_item(0)
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        self.item(py)?.is_truthy()
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.item(py)?.call_method0("__int__")
    }

    fn __float__(&self, py: Python<'_>) -> PyResult<f64> {
        self.item(py)?.extract()
    }

    fn __richcmp__<'py>(
        &self,
        other: &Bound<'py, PyAny>,
        operation: CompareOp,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = other.py();
        if other.is_none() || other.is_instance_of::<PyString>() {
            return Ok(py.NotImplemented().into_bound(py));
        }
        self.item(py)?.rich_compare(other, operation)
    }

    /// By identity, as PyTorch's tensors are hashed.
    fn __hash__(this: &Bound<'_, Self>) -> usize {
        this.as_ptr() as usize >> 4
    }

    fn __repr__(&self) -> String {
        let ordinal = self.device.cuda.ordinal();
        format!("Tensor({:?}, {}, cuda:{ordinal})", self.layout.shape(), self.dtype())
    }
}
