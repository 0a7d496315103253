//! The viewer.

use std::ffi::OsString;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(view, module)?)
}

/// Runs `cuda-gl-view`, and returns its exit status.
#[pyfunction]
fn view(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cuda_gl_view::run(arguments))
}
