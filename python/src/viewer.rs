//! The viewer.

use std::ffi::OsString;
use std::time::Duration;

use cuda_gl_interop::ipc::Address;
use pyo3::prelude::*;

use crate::process::check_process;

/// The frame has been made by then, so only a fault can use this up.
const TIMEOUT: Duration = Duration::from_secs(30);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(png, module)?)?;
    module.add_function(wrap_pyfunction!(view, module)?)
}

/// Runs `cuda-gl-view`, and returns its exit status.
#[pyfunction]
fn view(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cuda_gl_view::run(arguments))
}

/// The picture of the export's frame `sequence`, or of a later one.
#[pyfunction]
fn png(
    py: Python<'_>,
    name: String,
    device: usize,
    sequence: u64,
    plane: Option<String>,
) -> PyResult<Vec<u8>> {
    check_process()?;
    let draw = move || cuda_gl_view::png(Address::name(name), device, sequence, plane, TIMEOUT);
    // On a thread of its own, it leaves the caller's current CUDA context alone.
    let thread = std::thread::Builder::new().spawn(draw)?;
    let problem = match py.detach(|| thread.join()) {
        Ok(Ok(bytes)) => return Ok(bytes),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the viewer has panicked".into(),
    };
    Err(PyErr::from_value(py.import("cuda_gl_interop._errors")?.call_method1("Error", (problem,))?))
}
