//! Frames of named tensors between processes.

use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cuda_gl_interop::cudarc::driver::DevicePtr;
use cuda_gl_interop::ipc::{self, Address, ExportOptions, IpcExport, IpcImport};
use cuda_gl_interop::{FrameLayout, RowOrder};
use pyo3::prelude::*;

use crate::device::Device;
use crate::error::{Result, in_time};
use crate::frames::{self, Received, copy_planes};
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

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct Export(Owner<IpcExport>);

#[pymethods]
impl Export {
    #[new]
    fn new(
        py: Python<'_>,
        place: Place,
        device: usize,
        policy: &str,
        slots: usize,
        serving_thread: bool,
    ) -> Result<Self> {
        let options = ExportOptions::new()
            .policy(frames::policy(policy)?)
            .slots(slots)
            .serving_thread(serving_thread);
        py.detach(|| {
            let device = Device::get(device)?;
            Ok(Self(Owner::of_any_thread(
                device,
                IpcExport::new(&device.cuda, address(place), options)?,
            )))
        })
    }

    /// Each plane comes with whether its bottom row is first.
    fn publish(
        &self,
        py: Python<'_>,
        planes: Vec<(String, Py<Source>, bool)>,
        metadata: &[u8],
        stream: usize,
        timeout: Duration,
    ) -> Result<Option<u64>> {
        let (device, stream) = (self.0.device, &self.0.device.stream(stream));
        self.0.with(py, |export| {
            let layout = FrameLayout::new(planes.iter().map(|(name, source, bottom_first)| {
                match source.get().layout {
                    layout if *bottom_first && layout.shape().len() > 1 => {
                        (name, layout.with_row_order(RowOrder::BottomFirst))
                    }
                    layout => (name, layout),
                }
            }))?;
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
        self.0.with(py, |export| Ok(export.flush(timeout)?))
    }

    fn wait_for_readers(&self, py: Python<'_>, count: usize, timeout: Duration) -> Result<bool> {
        self.0.with(py, |export| Ok(in_time(export.wait_for_readers(count, timeout))?.is_some()))
    }

    fn readers(&self, py: Python<'_>) -> Result<usize> {
        self.0.with(py, |export| Ok(export.readers()))
    }

    fn fileno(&self, py: Python<'_>) -> Result<i32> {
        self.0.with(py, |export| Ok(export.as_raw_fd()))
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.close(py)
    }
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct Import(Owner<IpcImport>);

#[pymethods]
impl Import {
    #[new]
    fn new(py: Python<'_>, place: Place, device: usize) -> Result<Self> {
        py.detach(|| {
            let device = Device::get(device)?;
            Ok(Self(Owner::of_any_thread(device, IpcImport::new(&device.cuda, address(place))?)))
        })
    }

    /// The frame, and when it was published. Without `copy`, its tensors keep `stream_owner`.
    fn recv(
        &self,
        py: Python<'_>,
        copy: bool,
        stream: usize,
        stream_owner: Py<PyAny>,
        timeout: Duration,
    ) -> Result<Option<(Received, f64)>> {
        let (device, stream) = (self.0.device, &self.0.device.stream(stream));
        let mut stream_owner = Some(stream_owner);
        self.0.with(py, |import| {
            let Some(frame) = in_time(import.recv(stream, timeout))? else { return Ok(None) };
            let (sequence, metadata, time) =
                (frame.sequence(), frame.metadata().to_vec(), frame.time());
            let planes = match stream_owner.take_if(|_| !copy) {
                None => copy_planes(device, frame.layout(), stream, |name| frame.plane(name))?,
                Some(stream_owner) => {
                    let (layout, start) = (frame.layout().clone(), frame.device_ptr(stream).0);
                    let backing = Arc::new(Backing::Frame(
                        Owner::of_any_thread(device, Box::new(frame.keep())),
                        stream_owner,
                    ));
                    let borrow = |plane: &cuda_gl_interop::Plane| {
                        let pointer = start + plane.range().start as u64;
                        (
                            plane.name().into(),
                            Tensor::borrowing(device, pointer, *plane.layout(), backing.clone()),
                        )
                    };
                    layout.planes().iter().map(borrow).collect()
                }
            };
            Ok(Some(((sequence, metadata, planes), time.as_secs_f64())))
        })
    }

    fn fileno(&self, py: Python<'_>) -> Result<i32> {
        self.0.with(py, |import| Ok(import.as_raw_fd()))
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.close(py)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Export>()?;
    module.add_class::<Import>()?;
    module.add_function(wrap_pyfunction!(names, module)?)
}
