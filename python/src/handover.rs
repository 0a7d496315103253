//! One hand-over of some objects to CUDA, and the reads and writes during it.

use std::rc::Rc;
use std::sync::Arc;

use cuda_gl_interop::convert::{Converter, Layout, PixelSource};
use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::{
    Access, ForeignSlice, ForeignSliceMut, ImageView, Interop, OwnedGuard, Untyped, Usage, View,
};

use crate::device::Device;
use crate::error::{Result, usage};
use crate::objects::{CAPTURE_ORDER, Object, Part, Shared};
use crate::plan::{Plan, Step};
use crate::source::{Source, Streams};

#[derive(Clone, Copy)]
enum Kind {
    Memory,
    Image { has_layers: bool },
    Target,
}

pub struct HandOver {
    guard: OwnedGuard,
    /// For each object as it was given, its index in the guard and what it is.
    members: Vec<(usize, Kind)>,
    device: &'static Device,
    /// The stream that they are mapped on.
    pub stream: Arc<CudaStream>,
}

fn at_level<'a, A: Access>(
    image: &'a ImageView<'_, Untyped, A>,
    level: u32,
    has_layers: bool,
) -> Result<ImageView<'a, Untyped, A>> {
    Ok(if has_layers { image.level(level)? } else { image.at(level, 0)? })
}

impl HandOver {
    /// An object may be given more than once. Its first use decides, and captures are packed already.
    pub fn begin(
        interop: &Interop,
        device: &'static Device,
        objects: &[(Shared, Usage)],
        stream: &Arc<CudaStream>,
    ) -> Result<Self> {
        let mut distinct: Vec<&(Shared, Usage)> = Vec::with_capacity(objects.len());
        let mut members = Vec::with_capacity(objects.len());
        for given in objects {
            let known = distinct.iter().position(|other| Rc::ptr_eq(&other.0, &given.0));
            let index = known.unwrap_or(distinct.len());
            if known.is_none() {
                distinct.push(given);
            }
            let kind = match &*given.0.borrow() {
                Object::Buffer(_) | Object::Capture(_) => Kind::Memory,
                Object::Image(image) => Kind::Image { has_layers: image.shape().layers > 1 },
                Object::Target(..) => Kind::Target,
            };
            members.push((index, kind));
        }
        let mut borrows: Vec<_> =
            distinct.iter().map(|(object, usage)| (object.borrow_mut(), *usage)).collect();
        let lent = borrows.iter_mut().map(|(object, usage)| (object.lendable(), *usage));
        let guard = interop.map_owned(lent, stream)?;
        Ok(Self { guard, members, device, stream: stream.clone() })
    }

    /// Gives the objects back to GL, after work that had this outcome.
    pub fn end<R>(self, outcome: Result<R>) -> Result<R> {
        match outcome {
            Ok(_) => self.guard.unmap()?,
            // The first failure is the one to report, and a failed unmap is repeated later.
            Err(_) => _ = self.guard.abandon(),
        }
        outcome
    }

    pub fn memory(&self, member: usize) -> Result<View<'_, u8>> {
        Ok(self.guard.memory(self.members[member].0)?)
    }

    pub fn read(&self, member: usize, plan: &Plan, tensor: &mut ForeignSliceMut<u8>) -> Result<()> {
        let (index, kind) = self.members[member];
        match (kind, plan.step) {
            (_, Step::Copy(_)) => {
                let buffer = self.guard.memory(index)?;
                Ok(self.stream.memcpy_dtod(&buffer.slice(..plan.tensor.byte_len())?, tensor)?)
            }
            (Kind::Memory, _) => {
                let Some(it) = plan.picture else { return usage("it is no capture") };
                let pixels =
                    (&self.guard.memory(index)?, it.format, (it.width, it.height), CAPTURE_ORDER);
                self.convert(pixels, plan, tensor)
            }
            (Kind::Image { has_layers }, _) => {
                let image = self.guard.image(index)?;
                self.convert(&at_level(&image, plan.level, has_layers)?, plan, tensor)
            }
            (Kind::Target, _) => {
                let image = match plan.part {
                    Part::Color => self.guard.image(index)?,
                    Part::Depth => self.guard.depth(index)?,
                    Part::Ids => self.guard.ids(index)?,
                };
                self.convert(&image, plan, tensor)
            }
        }
    }

    fn convert(
        &self,
        picture: impl PixelSource,
        plan: &Plan,
        tensor: &mut ForeignSliceMut<u8>,
    ) -> Result<()> {
        let converter = self.device.converter()?;
        match &plan.step {
            Step::Convert(conversion) => {
                Ok(converter.to_tensor(picture, tensor, &plan.tensor, conversion, &self.stream)?)
            }
            Step::Video(frame) => Ok(converter.from_rgba(picture, tensor, frame, &self.stream)?),
            Step::Copy(_) => usage("it is no buffer"),
        }
    }

    /// `tensors` is one tensor's bytes, or those of each plane of a video frame.
    pub fn write(
        &mut self,
        member: usize,
        plan: &Plan,
        tensors: &[&ForeignSlice<u8>],
    ) -> Result<()> {
        let (index, kind) = self.members[member];
        let stream = &self.stream;
        if let (Step::Copy(offset), [tensor]) = (plan.step, tensors) {
            let mut buffer = self.guard.memory_mut(index)?;
            return Ok(stream.memcpy_dtod(*tensor, &mut buffer.slice_mut(offset..)?)?);
        }
        let converter = self.device.converter()?;
        let has_layers = matches!(kind, Kind::Image { has_layers: true });
        let image = self.guard.image_mut(index)?;
        let image = at_level(&image, plan.level, has_layers)?;
        match (&plan.step, tensors) {
            (Step::Convert(conversion), [tensor]) => {
                Ok(converter.from_tensor(*tensor, &plan.tensor, &image, conversion, stream)?)
            }
            (Step::Video(frame), planes) => write_video(converter, planes, frame, &image, stream),
            _ => usage("only video comes as several tensors"),
        }
    }
}

fn write_video(
    converter: &Converter,
    planes: &[&ForeignSlice<u8>],
    frame: &Layout,
    image: &ImageView<'_, Untyped>,
    stream: &CudaStream,
) -> Result<()> {
    match *planes {
        [whole] => converter.to_rgba(whole, frame, image, stream)?,
        [luma, chroma] => converter.planes_to_rgba((luma, chroma), frame, image, stream)?,
        [luma, cb, cr] => converter.three_planes_to_rgba([luma, cb, cr], frame, image, stream)?,
        _ => return usage("video has up to three planes"),
    }
    Ok(())
}

/// Runs `work` on the bytes of all of `sources`, after those in `lent`.
pub fn lend_all(
    sources: &[&Source],
    lent: &[&ForeignSlice<u8>],
    (device, streams): (&'static Device, Streams<'_>),
    work: &mut dyn FnMut(&[&ForeignSlice<u8>]) -> Result<()>,
) -> Result<()> {
    let Some((first, rest)) = sources.split_first() else { return work(lent) };
    first.lend(device, streams, |bytes| {
        lend_all(rest, &[lent, &[bytes]].concat(), (device, streams), work)
    })
}
