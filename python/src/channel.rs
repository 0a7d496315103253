//! Frames of named tensors between a worker and the GL thread. A frame's value is its metadata.

use std::time::Duration;

use cuda_gl_interop::channel::{self, ChannelOptions, GlFrame};
use cuda_gl_interop::{FrameLayout, Planes, RowOrder};
use pyo3::prelude::*;

use crate::dtype;
use crate::error::{Result, in_time, usage};
use crate::frames::{self, Received, copy_planes};
use crate::interop::{Aspect, Interop};
use crate::owner::Owner;
use crate::source::Source;

type Metadata = Vec<u8>;
/// The name, shape and dtype of each.
type PlaneList = Vec<(String, Vec<usize>, String)>;

fn layout(planes: PlaneList) -> Result<FrameLayout> {
    let plane = |(name, shape, dtype): (String, Vec<usize>, String)| {
        Ok((name, dtype::contiguous(&dtype, &shape)?.with_row_order(RowOrder::TopFirst)))
    };
    Ok(FrameLayout::new(planes.into_iter().map(plane).collect::<Result<Vec<_>>>()?)?)
}

fn options(policy: &str, slots: usize) -> Result<ChannelOptions> {
    Ok(ChannelOptions::new().policy(frames::policy(policy)?).slots(slots))
}

/// A slot holds an old frame, so a plane that is left out would show that.
fn check_all_given<T>(layout: &FrameLayout, given: &[(String, T)]) -> Result<()> {
    match layout.planes().iter().find(|plane| given.iter().all(|(name, _)| name != plane.name())) {
        Some(missing) => usage(format!("the plane `{}` is missing", missing.name())),
        None => Ok(()),
    }
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct CudaSender(Owner<channel::CudaSender<Planes, Metadata>>);

#[pymethods]
impl CudaSender {
    fn publish(
        &self,
        py: Python<'_>,
        planes: Vec<(String, Py<Source>)>,
        metadata: Metadata,
        stream: usize,
        timeout: Duration,
    ) -> Result<Option<u64>> {
        let (device, stream) = (self.0.device, &self.0.device.stream(stream));
        self.0.with(py, |sender| {
            let Some(mut slot) = in_time(sender.acquire(stream, timeout))? else { return Ok(None) };
            check_all_given(slot.layout(), &planes)?;
            for (name, source) in &planes {
                let (given, plane) = (source.get().layout, slot.layout().plane(name)?);
                if (given.scalar(), given.shape())
                    != (plane.layout().scalar(), plane.layout().shape())
                {
                    let dtype = dtype::name(given.scalar());
                    return usage(format!(
                        "`{name}` is {plane}, but the tensor is {dtype} {:?}",
                        given.shape()
                    ));
                }
                source.get().copy_to(device, (stream, stream), slot.plane_mut(name)?)?;
            }
            Ok(Some(slot.publish(metadata)?))
        })
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.close(py)
    }
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct GlReceiver(Owner<channel::GlReceiver<Planes, Metadata>>);

fn still_shown(
    receiver: &mut channel::GlReceiver<Planes, Metadata>,
    sequence: u64,
) -> Result<GlFrame<'_, Planes, Metadata>> {
    let frame = receiver.current().filter(|frame| frame.sequence() == sequence);
    frame.map_or_else(|| usage("the receiver has moved on to a later frame"), Ok)
}

/// The sequence number, the metadata, whether it is new, the buffer's name, and each plane's range.
type Shown = (u64, Metadata, bool, u32, Vec<(String, usize, usize)>);

#[pymethods]
impl GlReceiver {
    #[staticmethod]
    fn open(
        py: Python<'_>,
        interop: &Interop,
        planes: PlaneList,
        policy: &str,
        slots: usize,
    ) -> Result<(CudaSender, Self)> {
        let (layout, options, device) =
            (layout(planes)?, options(policy, slots)?, interop.interop.device);
        let (sender, receiver) =
            interop.interop.with(py, |it| Ok(channel::cuda_to_gl_planes(it, &layout, options)?))?;
        Ok((
            CudaSender(Owner::of_any_thread(device, sender)),
            Self(Owner::of_this_thread(device, receiver)),
        ))
    }

    fn latest(&self, py: Python<'_>) -> Result<Option<Shown>> {
        self.0.with(py, |receiver| {
            Ok(receiver.latest()?.map(|frame| {
                let ranges = frame
                    .layout()
                    .planes()
                    .iter()
                    .map(|it| (it.name().into(), it.range().start, it.range().end));
                (
                    frame.sequence(),
                    frame.value().clone(),
                    frame.is_new(),
                    frame.gl_name(),
                    ranges.collect(),
                )
            }))
        })
    }

    fn texture(
        &self,
        py: Python<'_>,
        sequence: u64,
        name: &str,
        format: Option<&str>,
    ) -> Result<u32> {
        self.0.with(py, |receiver| {
            let mut frame = still_shown(receiver, sequence)?;
            let format = format.map(str::parse).transpose()?;
            Ok(frame.plane_texture_as(name, format)?.0.get())
        })
    }

    fn read(&self, py: Python<'_>, sequence: u64, name: &str) -> Result<Vec<u8>> {
        self.0.with(py, |receiver| Ok(still_shown(receiver, sequence)?.read_plane(name)?))
    }

    fn set_planes(&self, py: Python<'_>, planes: PlaneList) -> Result<()> {
        self.0.with(py, |receiver| Ok(receiver.set_layout(&layout(planes)?)?))
    }

    fn restart(&self, py: Python<'_>) -> Result<()> {
        self.0.with(py, |receiver| {
            receiver.restart();
            Ok(())
        })
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.close(py)
    }
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct GlSender(Owner<channel::GlSender<Planes, Metadata>>);

/// What GL fills a plane from.
#[derive(FromPyObject)]
enum Filling {
    Host(pyo3::pybacked::PyBackedBytes),
    Attachment(Aspect),
}

#[pymethods]
impl GlSender {
    #[staticmethod]
    fn open(
        py: Python<'_>,
        interop: &Interop,
        planes: PlaneList,
        policy: &str,
        slots: usize,
    ) -> Result<(Self, CudaReceiver)> {
        let (layout, options, device) =
            (layout(planes)?, options(policy, slots)?, interop.interop.device);
        let (sender, receiver) =
            interop.interop.with(py, |it| Ok(channel::gl_to_cuda_planes(it, &layout, options)?))?;
        Ok((
            Self(Owner::of_this_thread(device, sender)),
            CudaReceiver(Owner::of_any_thread(device, receiver)),
        ))
    }

    fn publish(
        &self,
        py: Python<'_>,
        framebuffer: u32,
        planes: Vec<(String, Filling)>,
        metadata: Metadata,
    ) -> Result<Option<u64>> {
        self.0.with(py, |sender| {
            let Some(mut slot) = sender.try_acquire()? else { return Ok(None) };
            check_all_given(slot.layout(), &planes)?;
            for (name, filling) in &planes {
                match filling {
                    Filling::Host(bytes) => slot.write_plane::<u8>(name, bytes)?,
                    Filling::Attachment(aspect) => {
                        slot.capture_into(name, aspect.of(framebuffer)?)?;
                    }
                }
            }
            Ok(Some(slot.publish(metadata)?))
        })
    }

    fn flush(&self, py: Python<'_>, timeout: Duration) -> Result<bool> {
        self.0.with(py, |sender| Ok(sender.flush(timeout)?))
    }

    fn set_planes(&self, py: Python<'_>, planes: PlaneList) -> Result<()> {
        self.0.with(py, |sender| Ok(sender.set_layout(&layout(planes)?)?))
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.close(py)
    }
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct CudaReceiver(Owner<channel::CudaReceiver<Planes, Metadata>>);

#[pymethods]
impl CudaReceiver {
    fn recv(&self, py: Python<'_>, stream: usize, timeout: Duration) -> Result<Option<Received>> {
        let (device, stream) = (self.0.device, &self.0.device.stream(stream));
        self.0.with(py, |receiver| {
            let Some(frame) = in_time(receiver.recv(stream, timeout))? else { return Ok(None) };
            let planes = copy_planes(device, frame.layout(), stream, |name| frame.plane(name))?;
            Ok(Some((frame.sequence(), frame.value().clone(), planes)))
        })
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.close(py)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<CudaReceiver>()?;
    module.add_class::<CudaSender>()?;
    module.add_class::<GlReceiver>()?;
    module.add_class::<GlSender>()
}
