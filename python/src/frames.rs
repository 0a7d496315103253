//! What exports, imports and channels have in common.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cuda_gl_interop::channel::Policy;
use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::{FrameLayout, View};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::device::Device;
use crate::error::{Result, usage};
use crate::owner::{Owner, without_gil};
use crate::process::check_process;
use crate::tensor::Tensor;

/// A call that may not wait still gives another thread's call this long to end.
const GRACE: Duration = Duration::from_millis(2);

/// A frame, as Python's `Frame` takes it.
#[derive(IntoPyObject)]
pub struct Received {
    pub sequence: u64,
    pub metadata: Vec<u8>,
    pub planes: Vec<(String, Tensor)>,
    pub time: Option<f64>,
    pub is_copy: bool,
}

/// Adds a frame to Python's list of unread ones. As a result it would be lost to a Ctrl-C, which
/// Python raises just after the call.
pub fn deliver<'py>(
    frame: Option<impl IntoPyObject<'py>>,
    unread: &Bound<'py, PyList>,
) -> PyResult<()> {
    frame.map_or(Ok(()), |frame| unread.append(frame))
}

/// An end on which any thread can wait.
pub struct SharedEnd<T: 'static> {
    pub owner: Owner<T>,
    /// Only its holder waits inside the owner. The others wait here, each for its own time-out.
    turn: Mutex<()>,
}

impl<T: Send> SharedEnd<T> {
    pub fn new(device: &'static Device, end: T) -> Self {
        Self { owner: Owner::of_any_thread(device, end), turn: Mutex::new(()) }
    }

    /// Runs `call` with what is left of the time-out, or gives `None` if its turn does not come.
    pub fn wait<R>(
        &self,
        py: Python<'_>,
        timeout: Duration,
        call: impl FnOnce(&mut T, Duration) -> Result<Option<R>>,
    ) -> Result<Option<R>> {
        check_process()?;
        let start = Instant::now();
        let wait_for_turn = || without_gil(py, || self.turn.try_lock_for(timeout.max(GRACE)));
        let Some(_turn) = self.turn.try_lock().or_else(wait_for_turn) else { return Ok(None) };
        self.owner.with(py, |end| call(end, timeout.saturating_sub(start.elapsed())))
    }
}

pub fn policy(name: &str) -> Result<Policy> {
    match name {
        "newest" => Ok(Policy::Newest),
        "every" => Ok(Policy::Every),
        _ => usage(format!("the policy {name:?} is neither \"newest\" nor \"every\"")),
    }
}

/// A tensor of its own for each plane.
pub fn copy_planes<'a>(
    device: &'static Device,
    layout: &FrameLayout,
    stream: &Arc<CudaStream>,
    bytes: impl Fn(&str) -> cuda_gl_interop::Result<View<'a, u8>>,
) -> Result<Vec<(String, Tensor)>> {
    let copy = |plane: &cuda_gl_interop::Plane| {
        let tensor =
            Tensor::copy_of(device, *plane.layout(), (stream, stream), &bytes(plane.name())?)?;
        Ok((plane.name().into(), tensor))
    };
    layout.planes().iter().map(copy).collect()
}
