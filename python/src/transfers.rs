//! Whole reads and writes: check all, hand over once, convert, and hand back.

use std::rc::Rc;

use cuda_gl_interop::{Interop, TensorLayout, Usage};

use crate::device::Device;
use crate::error::Result;
use crate::handover::{HandOver, lend_all};
use crate::objects::{Object, Shared};
use crate::plan::{Plan, Port, Step};
use crate::source::{Source, Streams};
use crate::tensor::Tensor;

/// Up to this size, GL takes the host's bytes in less time than a hand-over to CUDA.
const MOST_THROUGH_GL: usize = 1 << 20;

pub struct Read<'a> {
    pub port: &'a Port,
    pub out: Option<&'a Source>,
}

impl Read<'_> {
    pub fn plan(&self) -> Result<Plan> {
        let shared = self.port.object.get().shared()?;
        let out = self.out.map(|out| out.layout);
        let mut object = shared.borrow_mut();
        match self.port.plan_read(&object, out) {
            // The framebuffer may have changed since its last capture.
            Err(_) if object.forget_picture() => self.port.plan_read(&object, out),
            plan => plan,
        }
    }
}

pub struct Write<'a> {
    pub port: &'a Port,
    /// One, or for video perhaps one for each plane.
    pub sources: Vec<&'a Source>,
}

impl Write<'_> {
    pub fn plan(&self) -> Result<(Shared, Plan)> {
        let shared = self.port.object.get().shared()?;
        let tensors: Vec<TensorLayout> = self.sources.iter().map(|source| source.layout).collect();
        let plan = self.port.plan_write(&shared.borrow(), &tensors)?;
        Ok((shared, plan))
    }
}

/// Gives a new tensor for each read that has no `out`.
pub fn read(
    interop: &Interop,
    device: &'static Device,
    reads: &[Read<'_>],
    streams: Streams<'_>,
) -> Result<Vec<Tensor>> {
    let mut objects: Vec<(Shared, Usage)> = Vec::with_capacity(reads.len());
    // Captures come first, so that the GPU works on them while the plans are made.
    for read in reads {
        let shared = read.port.object.get().shared()?;
        let is_first = !objects.iter().any(|(other, _)| Rc::ptr_eq(other, &shared));
        if is_first && let Object::Capture(capture) = &mut *shared.borrow_mut() {
            capture.pack()?;
        }
        objects.push((shared, Usage::Read));
    }
    let plans = reads.iter().map(Read::plan).collect::<Result<Vec<_>>>()?;

    let hand_over = HandOver::begin(interop, device, &objects, streams.1)?;
    let read_all = || {
        let mut tensors = Vec::with_capacity(reads.len());
        for (member, (read, plan)) in reads.iter().zip(&plans).enumerate() {
            let fill = |bytes: &mut _| hand_over.read(member, plan, bytes);
            match read.out {
                Some(out) => out.fill(device, streams, fill)?,
                None => tensors.push(Tensor::filled(device, plan.tensor, streams, fill)?),
            }
        }
        Ok(tensors)
    };
    let tensors = read_all();
    hand_over.end(tensors)
}

pub fn write(
    interop: &Interop,
    device: &'static Device,
    writes: &[Write<'_>],
    streams: Streams<'_>,
) -> Result<()> {
    let mut objects = Vec::with_capacity(writes.len());
    let mut plans = Vec::with_capacity(writes.len());
    for write in writes {
        let (object, plan) = write.plan()?;
        objects.push((object, if plan.is_whole { Usage::Overwrite } else { Usage::Write }));
        plans.push(plan);
    }

    if let ([write], [(object, _)], [plan]) = (writes, &*objects, &*plans)
        && let (Object::Buffer(buffer), Step::Copy(offset)) = (&mut *object.borrow_mut(), plan.step)
        && let Some(bytes) = write.sources[0].host_bytes().filter(|it| it.len() <= MOST_THROUGH_GL)
    {
        return Ok(buffer.write(offset, bytes)?);
    }

    let mut hand_over = HandOver::begin(interop, device, &objects, streams.1)?;
    let written = writes.iter().zip(&plans).enumerate().try_for_each(|(member, (write, plan))| {
        let mut work = |tensors: &[&_]| hand_over.write(member, plan, tensors);
        lend_all(&write.sources, &[], (device, streams), &mut work)
    });
    hand_over.end(written)
}
