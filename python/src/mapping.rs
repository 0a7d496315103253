//! Objects that are CUDA's for a while, after one hand-over.
//!
//! They are mapped on a stream of our own, since an object remembers its stream until the next map
//! and the caller's may be gone by then. Each read and write is ordered with the caller's.

use std::cell::RefMut;
use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::{CudaEvent, CudaStream, DevicePtr};
use cuda_gl_interop::{Interop, MappedBatch, ViewMut};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::conversion::{Conversion, Job, Way};
use crate::device::Device;
use crate::dtype;
use crate::error::{Result, usage};
use crate::formats::Batch;
use crate::objects::{Member, Object, Shared, is_mapped};
use crate::owner::Owner;
use crate::source::Source;
use crate::tensor::{Backing, Tensor};

/// Each field borrows from the later ones, and so is dropped before them.
struct Mapped {
    batch: MappedBatch<Batch<'static>>,
    members: Vec<Member<'static>>,
    /// For the tensors that point into a buffer.
    lent: Vec<Arc<Owner<CudaEvent>>>,
    ours: Arc<CudaStream>,
    _borrows: Vec<RefMut<'static, dyn Object>>,
    _objects: Vec<Shared>,
}

impl Mapped {
    fn buffer(&mut self, index: usize) -> Result<ViewMut<'_, u8>> {
        match self.members.get(index) {
            Some(&Member::Buffer(index)) => Ok(self.batch.views().0.swap_remove(index)),
            _ => usage("it is no buffer"),
        }
    }

    fn convert(
        &mut self,
        (index, part): (usize, &str),
        stream: &Arc<CudaStream>,
        job: Job<'_>,
    ) -> Result<()> {
        match self.members.get_mut(index) {
            Some(Member::Picture(convert)) => convert(self.batch.views(), job),
            Some(Member::Target(target)) => target.convert(part, stream, job),
            _ => usage("it is no picture"),
        }
    }
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct Mapping(Owner<Mapped>);

impl Mapping {
    pub fn new(
        device: &'static Device,
        interop: &Interop,
        ours: Arc<CudaStream>,
        objects: Vec<Shared>,
    ) -> Result<Self> {
        let mut borrows = Vec::new();
        let (mut members, mut batch) = (Vec::new(), Batch::default());
        for object in &objects {
            // SAFETY: `Mapped` keeps the `Rc`, and drops the borrow first. So does an early return here.
            let cell = unsafe { &*Shared::as_ptr(object) };
            let mut borrow = cell.try_borrow_mut().map_err(|_| is_mapped())?;
            let object = &raw mut *borrow;
            borrows.push(borrow);
            // SAFETY: the borrow is exclusive, is not used again, and outlives the members and the batch.
            members.push(unsafe { &mut *object }.join(&mut batch)?);
        }
        let mapped = Mapped {
            batch: interop.map_all(batch, &ours)?,
            lent: Vec::new(),
            ours,
            members,
            _borrows: borrows,
            _objects: objects,
        };
        Ok(Self(Owner::of_this_thread(device, mapped)))
    }

    fn with<R>(
        &self,
        py: Python<'_>,
        stream: usize,
        call: impl FnOnce(
            &mut Mapped,
            &'static Device,
            (&Arc<CudaStream>, &Arc<CudaStream>),
        ) -> Result<R>,
    ) -> Result<R> {
        let device = self.0.device;
        self.0.with(py, |mapped| {
            let ours = mapped.ours.clone();
            call(mapped, device, (&device.stream(stream), &ours))
        })
    }
}

#[pymethods]
impl Mapping {
    fn read_buffer(
        &self,
        py: Python<'_>,
        index: usize,
        dtype: &str,
        shape: Vec<usize>,
        copy: bool,
        stream: usize,
    ) -> Result<Tensor> {
        let layout = dtype::contiguous(dtype, &shape)?;
        self.with(py, stream, |mapped, device, streams| {
            let buffer = mapped.buffer(index)?;
            let bytes = buffer.slice(..layout.byte_len())?;
            if copy {
                return Tensor::copy_of(device, layout, streams, &bytes);
            }
            let pointer = bytes.device_ptr(streams.1).0;
            let ready = Arc::new(Owner::of_any_thread(device, streams.1.record_event(None)?));
            mapped.lent.push(ready.clone());
            Ok(Tensor::borrowing(device, pointer, layout, Arc::new(Backing::Mapped(ready))))
        })
    }

    fn write_buffer(
        &self,
        py: Python<'_>,
        index: usize,
        source: &Source,
        offset: usize,
        stream: usize,
    ) -> Result<()> {
        self.with(py, stream, |mapped, device, streams| {
            source.copy_to(device, streams, mapped.buffer(index)?.slice_mut(offset..)?)
        })
    }

    fn read_picture(
        &self,
        py: Python<'_>,
        picture: (usize, String),
        dtype: &str,
        shape: Vec<usize>,
        conversion: &Conversion,
        stream: usize,
    ) -> Result<Tensor> {
        let layout = conversion.ordered(dtype::contiguous(dtype, &shape)?);
        self.with(py, stream, |mapped, device, streams @ (_, stream)| {
            let converter = device.converter()?;
            Tensor::filled(device, layout, streams, |tensor| {
                let job = Job { way: Way::ToTensor(tensor), layout, conversion, converter, stream };
                mapped.convert((picture.0, &picture.1), stream, job)
            })
        })
    }

    fn write_picture(
        &self,
        py: Python<'_>,
        index: usize,
        source: &Source,
        conversion: &Conversion,
        stream: usize,
    ) -> Result<()> {
        let layout = conversion.ordered(source.layout);
        self.with(py, stream, |mapped, device, streams @ (_, stream)| {
            let converter = device.converter()?;
            source.lend(device, streams, |tensor| {
                let job =
                    Job { way: Way::FromTensor(tensor), layout, conversion, converter, stream };
                mapped.convert((index, "color"), stream, job)
            })
        })
    }

    /// Puts the unmap after the work so far on `stream`, which may use the objects' own memory.
    fn follow(&self, py: Python<'_>, stream: usize) -> Result<()> {
        self.with(py, stream, |_, _, (theirs, ours)| Ok(ours.join(theirs)?))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// Gives the objects back to GL. Ctrl-C could interrupt Python code before it got that far.
    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> Result<()> {
        let mut lent = Vec::new();
        let unmapped = self.0.take(py, |mut mapped| {
            lent = std::mem::take(&mut mapped.lent);
            mapped.batch.unmap()?;
            // A wrapper keeps the framebuffer's name, and draws the next frame without telling us.
            mapped.members.iter_mut().try_for_each(|member| match member {
                Member::Target(target) => target.texture_name().map(drop),
                _ => Ok(()),
            })
        });
        lent.iter().try_for_each(|ready| ready.close(py)).and(unmapped)
    }
}
