//! A tensor of the caller's, on any GPU or on the host, to read or to fill.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::{CudaStream, result};
use cuda_gl_interop::{Error, ForeignSlice, ForeignSliceMut, RowOrder, TensorLayout, ViewMut};
use dlpark::DlpackFlags;
use dlpark::ffi::DLDeviceType;
use dlpark::python::{ImportedDlpack, from_dlpack};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::device::Device;
use crate::driver::{Place, locate};
use crate::dtype;
use crate::error::{Failure, Result, usage};

/// The caller's stream, and the one that our work is queued on. They may be the same.
pub type Streams<'a> = (&'a Arc<CudaStream>, &'a Arc<CudaStream>);

#[allow(dead_code)]
enum Keeper {
    Dlpack(ImportedDlpack),
    Object(Py<PyAny>),
}

/// Python keeps it until the work that uses it is done with it.
#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct Source {
    /// The address of its lowest scalar.
    start: u64,
    pub layout: TensorLayout,
    #[pyo3(get)]
    is_on_host: bool,
    #[pyo3(get)]
    is_read_only: bool,
    _keeper: Keeper,
}

fn malformed(error: impl std::fmt::Display) -> Failure {
    Failure::Usage(format!("the tensor's DLPack capsule cannot be read: {error}"))
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn from_capsule(capsule: &Bound<'_, PyAny>) -> Result<Self> {
        let imported = from_dlpack(capsule.as_borrowed(), None, None).map_err(malformed)?;
        let tensor = imported.validate().map_err(malformed)?;
        let shape: Vec<_> = tensor.shape().iter().map(|&size| size as usize).collect();
        check_not_empty(&shape)?;
        let strides = tensor.strides_or_compact().map_err(malformed)?;
        let strides: Vec<_> = strides.iter().map(|&stride| stride as isize).collect();
        let layout = TensorLayout::strided(dtype::from_dlpack(tensor.dtype())?, &shape, &strides)?;
        let is_on_host = match tensor.device().device_type {
            DLDeviceType::CPU | DLDeviceType::CUDAHOST => true,
            DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => false,
            _ => {
                return usage("the tensor is neither on a CUDA GPU nor on the host; move it there");
            }
        };
        let first = (tensor.data_ptr() as u64).wrapping_add(tensor.byte_offset());
        let is_read_only = match &imported {
            ImportedDlpack::Versioned(tensor) => tensor.flags().contains(DlpackFlags::READ_ONLY),
            ImportedDlpack::Legacy(_) => false,
        };
        Self::new(first, layout, is_on_host, is_read_only, Keeper::Dlpack(imported))
    }

    /// `data` is the address and whether it is read-only. `strides` are in bytes, or `None` if tight.
    #[staticmethod]
    fn from_address(
        data: (u64, bool),
        dtype: &str,
        shape: Vec<usize>,
        strides: Option<Vec<isize>>,
        is_on_host: bool,
        owner: Py<PyAny>,
    ) -> Result<Self> {
        check_not_empty(&shape)?;
        let mut layout = dtype::contiguous(dtype, &shape)?;
        if let Some(strides) = strides {
            let size = layout.scalar().size() as isize;
            if strides.iter().any(|stride| stride % size != 0) {
                return usage("the array's strides are no whole elements; make it contiguous");
            }
            let strides: Vec<_> = strides.iter().map(|stride| stride / size).collect();
            layout = TensorLayout::strided(layout.scalar(), &shape, &strides)?;
        }
        Self::new(data.0, layout, is_on_host, data.1, Keeper::Object(owner))
    }

    #[staticmethod]
    fn from_bytes(bytes: Bound<'_, PyBytes>, dtype: &str, shape: Vec<usize>) -> Result<Self> {
        check_not_empty(&shape)?;
        let layout = dtype::contiguous(dtype, &shape)?;
        if layout.byte_len() != bytes.as_bytes().len() {
            return usage(format!("these bytes are no {dtype} {shape:?}"));
        }
        let first = bytes.as_bytes().as_ptr() as u64;
        Self::new(first, layout, true, true, Keeper::Object(bytes.into_any().unbind()))
    }

    /// The same memory, as a picture whose bottom row is first.
    fn turned_over(this: Bound<'_, Self>) -> Self {
        let Self { start, layout, is_on_host, is_read_only, .. } = *this.get();
        let layout = layout.with_row_order(RowOrder::BottomFirst);
        let keeper = Keeper::Object(this.into_any().unbind());
        Self { start, layout, is_on_host, is_read_only, _keeper: keeper }
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout.shape())
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        dtype::name(self.layout.scalar())
    }

    #[getter]
    fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// The size of its scalars.
    #[getter]
    fn nbytes(&self) -> usize {
        self.layout.shape().iter().product::<usize>() * self.layout.scalar().size()
    }

    /// The bytes from its lowest scalar to past its highest.
    #[getter]
    fn span(&self) -> usize {
        self.layout.byte_len()
    }

    /// The GPU whose memory it is in. It is `device` for memory that every GPU can reach.
    fn find_gpu(&self, py: Python<'_>, device: usize) -> Result<usize> {
        let location = py.detach(|| Device::get(device)?.enter(|| locate(self.start)))?;
        let bytes = self.layout.byte_len() as u64;
        if let Some(room) = location.room.filter(|&room| room < bytes) {
            return usage(format!(
                "the tensor spans {bytes} bytes, but its memory ends after {room}"
            ));
        }
        match location.place {
            Place::Gpu(ordinal) => Ok(ordinal),
            Place::Unified => Ok(device),
            Place::Unknown => self.refuse_address(),
        }
    }

    /// For a tensor on the host: waits for `stream` if that may still be writing it.
    ///
    /// A copy into ordinary memory has ended when its call returns, but not one into page-locked.
    fn settle(&self, py: Python<'_>, device: usize, stream: usize) -> Result<()> {
        py.detach(|| {
            let device = Device::get(device)?;
            device.enter(|| match locate(self.start)?.place {
                Place::Unknown => Ok(()),
                Place::Unified => Ok(device.stream(stream).synchronize()?),
                Place::Gpu(_) => usage("the array says that it is on the host, but is on a GPU"),
            })
        })
    }
}

fn check_not_empty(shape: &[usize]) -> Result<()> {
    if shape.contains(&0) {
        let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
        let sizes = sizes.join(", ");
        return usage(format!("a tensor of ({sizes}) is empty; leave it out, or pad it"));
    }
    Ok(())
}

impl Source {
    fn new(
        first: u64,
        layout: TensorLayout,
        is_on_host: bool,
        is_read_only: bool,
        keeper: Keeper,
    ) -> Result<Self> {
        match first.checked_sub(layout.byte_offset() as u64) {
            None | Some(0) => usage("the tensor has no memory, so it has no values to take"),
            Some(start) => Ok(Self { start, layout, is_on_host, is_read_only, _keeper: keeper }),
        }
    }

    fn refuse_address<T>(&self) -> Result<T> {
        usage(format!(
            "the tensor's address {:#x} is neither GPU memory nor page-locked host memory; \
             give ordinary host memory as a NumPy array",
            self.start
        ))
    }

    /// After the crate has refused its address: passes if a copy can still reach it, as on another GPU.
    fn check_reachable(&self, device: &Device, refusal: Error) -> Result<()> {
        if !matches!(refusal, Error::InvalidArgument { .. }) {
            return Err(refusal.into());
        }
        let location = locate(self.start)?;
        let fits = location.room.is_none_or(|room| room >= self.layout.byte_len() as u64);
        match location.place {
            Place::Unknown => self.refuse_address(),
            place if place == Place::Gpu(device.cuda.ordinal()) || !fits => Err(refusal.into()),
            _ => Ok(()),
        }
    }

    /// Its bytes, if they are tight and on the host. Python has waited for what may still write them.
    pub fn host_bytes(&self) -> Option<&[u8]> {
        // SAFETY: the keeper holds that many bytes.
        let bytes = || unsafe {
            std::slice::from_raw_parts(self.start as *const u8, self.layout.byte_len())
        };
        (self.is_on_host && self.layout.is_contiguous()).then(bytes)
    }

    /// Lends its bytes for work on `ours`, which follows what is queued on `theirs` and precedes the rest.
    pub fn lend(
        &self,
        device: &'static Device,
        (theirs, ours): Streams<'_>,
        work: impl FnOnce(&ForeignSlice<u8>) -> Result<()>,
    ) -> Result<()> {
        let bytes = self.layout.byte_len();
        // SAFETY: the keeper or the pool holds the memory, and `theirs` orders its other uses.
        let borrow = |start| unsafe { ForeignSlice::new(start, bytes, theirs, ours) };
        let run = |borrowed: ForeignSlice<u8>| {
            work(&borrowed)?;
            Ok(borrowed.release()?)
        };
        if !self.is_on_host {
            match borrow(self.start) {
                Ok(borrowed) => return run(borrowed),
                Err(refusal) => self.check_reachable(device, refusal)?,
            }
        }
        let stage = device.pool.take(bytes)?;
        stage.work_on(theirs, || {
            self.copy_into(stage.pointer, device, theirs)?;
            run(borrow(stage.pointer)?)
        })
    }

    /// The host's memory is read before this returns, since the caller may then change it.
    fn copy_into(&self, target: u64, device: &Device, theirs: &CudaStream) -> Result<()> {
        let bytes = self.layout.byte_len();
        if !self.is_on_host {
            // SAFETY: both hold that many bytes, and a copy can reach any GPU's memory.
            unsafe { result::memcpy_dtod_async(target, self.start, bytes, theirs.cu_stream()) }?;
            return Ok(());
        }
        // SAFETY: the keeper holds that many bytes, and the copy is waited for.
        unsafe {
            let source = std::slice::from_raw_parts(self.start as *const u8, bytes);
            result::memcpy_htod_async(target, source, device.uploads.cu_stream())?;
        }
        Ok(device.uploads.synchronize()?)
    }

    /// As [`lend`](Self::lend), for work that writes each of its scalars.
    pub fn fill(
        &self,
        device: &'static Device,
        (theirs, ours): Streams<'_>,
        work: impl FnOnce(&mut ForeignSliceMut<u8>) -> Result<()>,
    ) -> Result<()> {
        let bytes = self.layout.byte_len();
        // SAFETY: as in `lend`, and Python has checked that the tensor may be written.
        let borrow = |start| unsafe { ForeignSliceMut::new(start, bytes, theirs, ours) };
        let run = |mut borrowed: ForeignSliceMut<u8>| {
            work(&mut borrowed)?;
            Ok(borrowed.release()?)
        };
        if !self.is_on_host {
            match borrow(self.start) {
                Ok(borrowed) => return run(borrowed),
                Err(refusal) => self.check_reachable(device, refusal)?,
            }
        }
        if !self.layout.is_contiguous() {
            return usage("`out` must be contiguous, unless it is on this GPU");
        }
        let stage = device.pool.take(bytes)?;
        stage.work_on(theirs, || {
            run(borrow(stage.pointer)?)?;
            self.copy_from(stage.pointer, theirs)
        })
    }

    fn copy_from(&self, source: u64, theirs: &CudaStream) -> Result<()> {
        let bytes = self.layout.byte_len();
        if !self.is_on_host {
            // SAFETY: both hold that many bytes, and a copy can reach any GPU's memory.
            unsafe { result::memcpy_dtod_async(self.start, source, bytes, theirs.cu_stream()) }?;
            return Ok(());
        }
        // SAFETY: the keeper holds that many writable bytes, and the copy is waited for.
        unsafe {
            let target = std::slice::from_raw_parts_mut(self.start as *mut u8, bytes);
            result::memcpy_dtoh_async(target, source, theirs.cu_stream())?;
        }
        Ok(theirs.synchronize()?)
    }

    /// Copies it, bit for bit, to the start of `target`.
    pub fn copy_to(
        &self,
        device: &'static Device,
        streams: Streams<'_>,
        mut target: ViewMut<'_, u8>,
    ) -> Result<()> {
        let bytes = self.layout.byte_len();
        if !self.layout.is_contiguous() {
            return usage("the tensor is not contiguous");
        } else if bytes > target.len() {
            let room = target.len();
            return usage(format!("the tensor has {bytes} bytes, but there is room for {room}"));
        }
        self.lend(device, streams, |source| Ok(streams.1.memcpy_dtod(source, &mut target)?))
    }
}
