//! Objects that are CUDA's for a `with` block, and are lent as tensors meanwhile.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::{CudaEvent, CudaStream, DevicePtr};
use cuda_gl_interop::{Interop, Usage};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::device::Device;
use crate::error::Result;
use crate::handover::HandOver;
use crate::owner::Owner;
use crate::plan::{Plan, Port};
use crate::tensor::{Backing, Tensor};

struct Mapped {
    hand_over: HandOver,
    plans: Vec<Plan>,
    /// For the tensors that point into a buffer, which are closed at the end.
    ready: Option<Arc<Owner<CudaEvent>>>,
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct Mapping(Owner<Mapped>);

impl Mapping {
    pub fn new(
        interop: &Interop,
        device: &'static Device,
        ports: &[&Port],
        copy: bool,
        ours: &Arc<CudaStream>,
    ) -> Result<Self> {
        let mut objects = Vec::new();
        let mut plans = Vec::new();
        for port in ports {
            let object = port.object.get().shared()?;
            let plan = port.plan_loan(&object.borrow(), copy)?;
            objects.push((object, Usage::Write));
            plans.push(plan);
        }
        let hand_over = HandOver::begin(interop, device, &objects, ours)?;
        let ready = if copy { None } else { Some(ours.record_event(None)?) };
        let ready = ready.map(|event| Arc::new(Owner::of_any_thread(device, event)));
        Ok(Self(Owner::of_this_thread(device, Mapped { hand_over, plans, ready })))
    }
}

#[pymethods]
impl Mapping {
    /// One for each object.
    fn tensors(&self, py: Python<'_>, stream: usize) -> Result<Vec<Tensor>> {
        let device = self.0.device;
        self.0.with(py, |Mapped { hand_over, plans, ready }| {
            let streams = (&device.stream(stream), &hand_over.stream);
            let lend = |(member, plan): (usize, &Plan)| match ready {
                Some(ready) => {
                    let pointer = hand_over.memory(member)?.device_ptr(streams.1).0;
                    let backing = Arc::new(Backing::Mapped(ready.clone()));
                    Ok(Tensor::borrowing(device, pointer, plan.tensor, backing))
                }
                None => Tensor::filled(device, plan.tensor, streams, |bytes| {
                    hand_over.read(member, plan, bytes)
                }),
            };
            plans.iter().enumerate().map(lend).collect()
        })
    }

    /// Writes the copies from [`tensors`](Self::tensors) back, after the work so far on `stream`.
    fn write_back(&self, py: Python<'_>, tensors: Vec<Py<Tensor>>, stream: usize) -> Result<()> {
        let theirs = self.0.device.stream(stream);
        self.0.with(py, |Mapped { hand_over, plans, .. }| {
            let ours = hand_over.stream.clone();
            for (member, (tensor, plan)) in tensors.iter().zip(plans).enumerate() {
                let write = |bytes: &_| hand_over.write(member, plan, &[bytes]);
                tensor.get().with_bytes((&theirs, &ours), write)?;
            }
            Ok(())
        })
    }

    /// Puts the unmap after the work so far on `stream`, which may use the objects' own memory.
    fn follow(&self, py: Python<'_>, stream: usize) -> Result<()> {
        let theirs = self.0.device.stream(stream);
        self.0.with(py, |mapped| Ok(mapped.hand_over.stream.join(&theirs)?))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// Gives the objects back to GL. Ctrl-C could interrupt Python code before it got that far.
    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> Result<()> {
        self.0.take(py, |mapped| {
            if let Some(ready) = &mapped.ready {
                ready.free();
            }
            mapped.hand_over.end(Ok(()))
        })
    }
}
