//! The private module `cuda_gl_interop._native`. The Python package checks and converts arguments,
//! and this calls the crate's public API.
//!
//! Every call passes a `device`'s gate, and each object is in an `owner`, which decides who may use
//! and free it. A `source` is a tensor that comes in, and a `tensor` one that goes out, in memory from
//! the `pool`. `interop` makes the `objects`. Each of the `transfers` first makes a `plan` from its
//! `options`, and then runs in a `handover`; a `mapping` keeps one open. `ipc` and `channel` carry `frames`.

mod channel;
mod device;
mod dlpack;
mod driver;
mod dtype;
mod error;
mod event;
mod frames;
mod handover;
mod interop;
mod ipc;
mod mapping;
mod objects;
mod options;
mod owner;
mod pack;
mod plan;
mod pool;
mod process;
mod source;
mod tensor;
mod transfers;
mod video;
mod viewer;

#[pyo3::pymodule]
mod _native {
    use cuda_gl_interop::Report;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::device::empty_cache;
    #[pymodule_export]
    use crate::dtype::item_size;
    #[pymodule_export]
    use crate::event::Event;
    #[pymodule_export]
    use crate::interop::Interop;
    #[pymodule_export]
    use crate::mapping::Mapping;
    #[pymodule_export]
    use crate::objects::GlObject;
    #[pymodule_export]
    use crate::options::Options;
    #[pymodule_export]
    use crate::pack::pack;
    #[pymodule_export]
    use crate::plan::Port;
    #[pymodule_export]
    use crate::source::Source;
    #[pymodule_export]
    use crate::tensor::Tensor;
    #[pymodule_export]
    use crate::video::Video;

    /// The report on this machine, and whether interop works.
    #[pyfunction]
    fn doctor(py: Python<'_>, as_json: bool) -> (String, bool) {
        py.detach(|| {
            let report = Report::headless();
            let json = as_json.then(|| serde_json::to_string_pretty(&report).ok()).flatten();
            (json.unwrap_or_else(|| report.to_string()), report.works())
        })
    }

    #[pymodule_init]
    fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let before_exit = wrap_pyfunction!(crate::owner::before_exit, module)?;
        module.py().import("atexit")?.call_method1("register", (before_exit,))?;
        crate::channel::register(module)?;
        crate::ipc::register(module)?;
        crate::viewer::register(module)
    }
}
