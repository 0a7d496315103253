//! Frames of named tensors between a worker and the GL thread. A frame's value is its metadata.

use std::time::Duration;

use cuda_gl_interop::channel::{self, ChannelOptions, CudaFrame, GlFrame};
use cuda_gl_interop::{Error, FrameLayout, Planes, RowOrder};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::dtype;
use crate::error::{Result, in_time, usage};
use crate::frames::{self, Received, SharedEnd, copy_planes, deliver};
use crate::interop::Interop;
use crate::objects::Aspect;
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

/// A frame has all of its planes, and no others.
fn check_names<T>(layout: &FrameLayout, given: &[(String, T)]) -> Result<()> {
    for (name, _) in given {
        layout.plane(name)?;
    }
    match layout.planes().iter().find(|plane| given.iter().all(|(name, _)| name != plane.name())) {
        Some(missing) => usage(format!("the plane `{}` is missing", missing.name())),
        None => Ok(()),
    }
}

fn check_tensors(layout: &FrameLayout, tensors: &[(String, Py<Source>)]) -> Result<()> {
    check_names(layout, tensors)?;
    for (name, source) in tensors {
        let given = source.get().layout;
        let plane = layout.plane(name)?;
        if given.scalar() != plane.layout().scalar() || given.shape() != plane.layout().shape() {
            let dtype = dtype::name(given.scalar());
            return usage(format!(
                "`{name}` is {plane}, but the tensor is {dtype} {:?}",
                given.shape()
            ));
        }
    }
    Ok(())
}

/// Gives `Cancelled` once for each restart.
fn report_restart(sender: &mut channel::CudaSender<Planes, Metadata>) -> Result<()> {
    match sender.wait_for_restart(Duration::ZERO) {
        Ok(_job) => Err(Error::Cancelled.into()),
        Err(_) => Ok(()),
    }
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct CudaSender(SharedEnd<channel::CudaSender<Planes, Metadata>>);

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
        let device = self.0.owner.device;
        let stream = &device.stream(stream);
        self.0.wait(py, timeout, |sender, timeout| {
            // Tensors of the old job's planes are no mistake: the worker is about to hear of the new.
            if !sender.is_cancelled() {
                check_tensors(&sender.layout(), &planes)?;
            }
            let Some(mut slot) = in_time(sender.acquire_despite_restart(stream, timeout))? else {
                return Ok(None);
            };
            // The GL end may have set other planes meanwhile.
            if let Err(refusal) = check_tensors(slot.layout(), &planes) {
                drop(slot);
                report_restart(sender)?;
                return Err(refusal);
            }
            for (name, source) in &planes {
                source.get().copy_to(device, (stream, stream), slot.plane_mut(name)?)?;
            }
            let sequence = slot.publish(metadata)?;
            report_restart(sender)?;
            Ok(Some(sequence))
        })
    }

    fn wait_for_restart(&self, py: Python<'_>, timeout: Duration) -> Result<Option<u64>> {
        self.0.wait(py, timeout, |sender, timeout| in_time(sender.wait_for_restart(timeout)))
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.owner.close(py)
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

/// A frame, as Python's `GlFrame` takes it.
#[derive(IntoPyObject)]
struct Shown {
    sequence: u64,
    job: u64,
    metadata: Metadata,
    is_new: bool,
    gl_name: u32,
    /// Each plane's name, start and end.
    ranges: Vec<(String, usize, usize)>,
}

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
        let layout = layout(planes)?;
        let options = options(policy, slots)?;
        let device = interop.interop.device;
        let (sender, receiver) =
            interop.interop.with(py, |it| Ok(channel::cuda_to_gl_planes(it, &layout, options)?))?;
        Ok((
            CudaSender(SharedEnd::new(device, sender)),
            Self(Owner::of_this_thread(device, receiver)),
        ))
    }

    /// Adds the frame to draw to `unread`, if there is one.
    fn latest(&self, unread: &Bound<'_, PyList>) -> PyResult<()> {
        let shown = self.0.with(unread.py(), |receiver| {
            let Some(frame) = receiver.latest()? else { return Ok(None) };
            let planes = frame.layout().planes().iter();
            Ok(Some(Shown {
                sequence: frame.sequence(),
                job: frame.job(),
                metadata: frame.value().clone(),
                is_new: frame.is_new(),
                gl_name: frame.gl_name(),
                ranges: planes
                    .map(|it| (it.name().into(), it.range().start, it.range().end))
                    .collect(),
            }))
        })?;
        deliver(shown, unread)
    }

    fn texture(
        &self,
        py: Python<'_>,
        sequence: u64,
        name: &str,
        format: Option<&str>,
        top_first: bool,
    ) -> Result<u32> {
        let format = format.map(str::parse).transpose()?;
        let order = if top_first { RowOrder::TopFirst } else { RowOrder::BottomFirst };
        self.0.with(py, |receiver| {
            Ok(still_shown(receiver, sequence)?.plane_texture_as(name, format, order)?.0.get())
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

    fn cancel(&self, py: Python<'_>) -> Result<()> {
        self.0.with(py, |receiver| {
            receiver.cancel();
            Ok(())
        })
    }

    fn job(&self, py: Python<'_>) -> Result<u64> {
        self.0.with(py, |receiver| Ok(receiver.job()))
    }

    fn is_finished(&self, py: Python<'_>) -> Result<bool> {
        self.0.with(py, |receiver| Ok(receiver.is_finished()))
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
        let layout = layout(planes)?;
        let options = options(policy, slots)?;
        let device = interop.interop.device;
        let (sender, receiver) =
            interop.interop.with(py, |it| Ok(channel::gl_to_cuda_planes(it, &layout, options)?))?;
        Ok((
            Self(Owner::of_this_thread(device, sender)),
            CudaReceiver(SharedEnd::new(device, Reader { held: None, receiver })),
        ))
    }

    fn publish(
        &self,
        py: Python<'_>,
        framebuffer: u32,
        planes: Vec<(String, Filling)>,
        metadata: Metadata,
        timeout: Duration,
    ) -> Result<Option<u64>> {
        self.0.with(py, |sender| {
            check_names(&sender.layout(), &planes)?;
            let Some(mut slot) = in_time(sender.acquire(timeout))? else { return Ok(None) };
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

struct Reader {
    /// A frame that could not be copied, and the Python object of its stream. It is the next call's.
    held: Option<(CudaFrame<'static, Planes, Metadata>, Py<PyAny>)>,
    receiver: channel::CudaReceiver<Planes, Metadata>,
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct CudaReceiver(SharedEnd<Reader>);

#[pymethods]
impl CudaReceiver {
    /// Adds the next frame to `unread`, if there is one in time.
    fn recv(
        &self,
        unread: &Bound<'_, PyList>,
        stream: usize,
        stream_owner: Py<PyAny>,
        timeout: Duration,
    ) -> PyResult<()> {
        let device = self.0.owner.device;
        let stream = &device.stream(stream);
        let received = self.0.wait(unread.py(), timeout, |reader, timeout| {
            let (frame, _) = match &mut reader.held {
                Some(held) => held,
                none => match in_time(reader.receiver.recv(stream, timeout))? {
                    Some(frame) => none.insert((frame.keep(), stream_owner)),
                    None => return Ok(None),
                },
            };
            let received = Received {
                sequence: frame.sequence(),
                metadata: frame.value().clone(),
                planes: copy_planes(device, frame.layout(), stream, |name| frame.plane(name))?,
                time: None,
                is_copy: true,
            };
            reader.held = None;
            Ok(Some(received))
        })?;
        deliver(received, unread)
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.owner.close(py)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<CudaReceiver>()?;
    module.add_class::<CudaSender>()?;
    module.add_class::<GlReceiver>()?;
    module.add_class::<GlSender>()
}
