//! Frames of named tensors between processes.

#[cfg(unix)]
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cuda_gl_interop::cudarc::driver::{CudaStream, DevicePtr};
use cuda_gl_interop::ipc::{self, Address, ExportOptions, IpcExport, IpcFrame, IpcImport};
use cuda_gl_interop::{FrameLayout, Plane, RowOrder, TensorLayout};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::device::Device;
use crate::error::{Result, in_time, usage};
use crate::frames::{self, Received, SharedEnd, copy_planes, deliver};
use crate::owner::Owner;
use crate::source::Source;
use crate::tensor::{Backing, Tensor};

/// An address, and whether it is a path.
type Place = (PathBuf, bool);

fn address((text, is_path): Place) -> Address {
    if is_path { Address::path(text) } else { Address::name(text.to_string_lossy()) }
}

/// The names of this user's live exports.
#[pyfunction]
pub fn names() -> Result<Vec<String>> {
    Ok(ipc::names()?)
}

/// Waits until every published frame is with its readers, for an exit that runs no handlers.
#[pyfunction]
pub fn finish_exports(py: Python<'_>) {
    py.detach(ipc::finish_exports);
}

/// A name, a tensor, and whether its bottom row is first.
type GivenPlane = (String, Py<Source>, bool);

/// The layout of a frame of these, unless it must be refused.
fn layout(planes: &[GivenPlane], metadata: &[u8]) -> Result<FrameLayout> {
    if metadata.len() > ipc::MAX_METADATA {
        let limit = ipc::MAX_METADATA;
        return usage(format!(
            "the metadata has {} bytes, above the limit of {limit}",
            metadata.len()
        ));
    }
    let mut layouts = Vec::new();
    for (name, source, bottom_first) in planes {
        let given = source.get().layout;
        let mut layout = TensorLayout::new(given.scalar(), given.shape())?;
        if *bottom_first && given.shape().len() > 1 {
            layout = layout.with_row_order(RowOrder::BottomFirst);
        }
        layouts.push((name, layout));
    }
    Ok(FrameLayout::new(layouts)?)
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct Export(SharedEnd<IpcExport>);

#[pymethods]
impl Export {
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        place: Place,
        device: usize,
        policy: &str,
        slots: usize,
        serving_thread: bool,
        wait: bool,
        allow_host_memory: bool,
    ) -> Result<Self> {
        let options = ExportOptions::new()
            .policy(frames::policy(policy)?)
            .slots(slots)
            .serving_thread(serving_thread)
            .wait(wait)
            .allow_host_memory(allow_host_memory);
        py.detach(|| {
            let device = Device::get(device)?;
            let export = IpcExport::new(&device.cuda, address(place), options)?;
            Ok(Self(SharedEnd::new(device, export)))
        })
    }

    /// Refuses what `publish` would, before anything is ordered or copied for it.
    #[staticmethod]
    fn check(planes: Vec<GivenPlane>, metadata: &[u8]) -> Result<()> {
        layout(&planes, metadata).map(drop)
    }

    fn publish(
        &self,
        py: Python<'_>,
        planes: Vec<GivenPlane>,
        metadata: &[u8],
        stream: usize,
        timeout: Duration,
    ) -> Result<Option<u64>> {
        let layout = layout(&planes, metadata)?;
        let device = self.0.owner.device;
        let stream = &device.stream(stream);
        self.0.wait(py, timeout, |export, timeout| {
            let Some(mut slot) = in_time(export.acquire_planes(&layout, stream, timeout))? else {
                return Ok(None);
            };
            slot.set_metadata(metadata)?;
            for (name, source, _) in &planes {
                source.get().copy_to(device, (stream, stream), slot.plane_mut(name)?)?;
            }
            Ok(Some(slot.publish()?))
        })
    }

    fn flush(&self, py: Python<'_>, timeout: Duration) -> Result<bool> {
        self.0.owner.with(py, |export| Ok(export.flush(timeout)?))
    }

    fn readers(&self, py: Python<'_>) -> Result<usize> {
        self.0.owner.with(py, |export| Ok(export.readers()))
    }

    #[cfg(unix)]
    fn fileno(&self, py: Python<'_>) -> Result<i32> {
        self.0.owner.with(py, |export| Ok(export.as_raw_fd()))
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.owner.close(py)
    }
}

/// A frame, and the Python object of the stream that it was received on.
type Held = (IpcFrame<'static>, Py<PyAny>);

struct Reader {
    /// A frame that could not be copied. It is the next call's.
    held: Option<Held>,
    import: IpcImport,
}

/// Tensors that are the frame's own memory, and keep it.
fn borrow_planes(
    device: &'static Device,
    (frame, stream_owner): Held,
    stream: &CudaStream,
) -> Vec<(String, Tensor)> {
    let layout = frame.layout().clone();
    let start = frame.device_ptr(stream).0;
    let owner = Owner::of_any_thread(device, Box::new(frame));
    let backing = Arc::new(Backing::Frame(owner, stream_owner));
    let borrow = |plane: &Plane| {
        let pointer = start + plane.range().start as u64;
        (plane.name().into(), Tensor::borrowing(device, pointer, *plane.layout(), backing.clone()))
    };
    layout.planes().iter().map(borrow).collect()
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct Import(SharedEnd<Reader>);

#[pymethods]
impl Import {
    #[new]
    fn new(py: Python<'_>, place: Place, device: usize) -> Result<Self> {
        py.detach(|| {
            let device = Device::get(device)?;
            let import = IpcImport::new(&device.cuda, address(place))?;
            Ok(Self(SharedEnd::new(device, Reader { held: None, import })))
        })
    }

    /// Adds the next frame to `unread`, if there is one in time.
    fn recv(
        &self,
        unread: &Bound<'_, PyList>,
        copy: bool,
        stream: usize,
        stream_owner: Py<PyAny>,
        timeout: Duration,
    ) -> PyResult<()> {
        let device = self.0.owner.device;
        let stream = &device.stream(stream);
        let received = self.0.wait(unread.py(), timeout, |reader, timeout| {
            let held = match reader.held.take() {
                Some(held) => held,
                None => match in_time(reader.import.recv(stream, timeout))? {
                    Some(frame) => (frame.keep(), stream_owner),
                    None => return Ok(None),
                },
            };
            let mut received = Received {
                sequence: held.0.sequence(),
                metadata: held.0.metadata().to_vec(),
                planes: Vec::new(),
                time: Some(held.0.time().as_secs_f64()),
                is_copy: copy,
            };
            if copy {
                let (frame, _) = reader.held.insert(held);
                received.planes =
                    copy_planes(device, frame.layout(), stream, |name| frame.plane(name))?;
                reader.held = None;
            } else {
                received.planes = borrow_planes(device, held, stream);
            }
            Ok(Some(received))
        })?;
        deliver(received, unread)
    }

    #[cfg(unix)]
    fn fileno(&self, py: Python<'_>) -> Result<i32> {
        self.0.owner.with(py, |reader| Ok(reader.import.as_raw_fd()))
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.owner.close(py)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Export>()?;
    module.add_class::<Import>()?;
    module.add_function(wrap_pyfunction!(finish_exports, module)?)?;
    module.add_function(wrap_pyfunction!(names, module)?)
}
