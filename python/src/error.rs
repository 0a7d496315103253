//! The crate's errors as the package's exceptions, which `_errors.py` defines.

use cuda_gl_interop::Error;
use cuda_gl_interop::cudarc::driver::DriverError;
use pyo3::prelude::*;

#[derive(Debug)]
pub enum Failure {
    Crate(Error),
    /// A mistake that only Python can make.
    Usage(String),
    /// One for which Python's protocols ask for a `TypeError`.
    Type(String),
    /// One for which DLPack asks for a `BufferError`.
    Export(String),
    WrongThread(&'static str),
}

pub type Result<T> = std::result::Result<T, Failure>;

pub fn usage<T>(problem: impl Into<String>) -> Result<T> {
    Err(Failure::Usage(problem.into()))
}

/// `None` in place of a time-out, since Python waits in short stretches to hear Ctrl-C.
pub fn in_time<T>(result: cuda_gl_interop::Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::TimedOut) => Ok(None),
        result => Ok(Some(result?)),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Crate(error)
    }
}

impl From<DriverError> for Failure {
    fn from(error: DriverError) -> Self {
        Self::Crate(error.into())
    }
}

fn class(error: &Error) -> &'static str {
    match error {
        Error::TimedOut => "TimeoutError",
        Error::Disconnected { .. } => "Disconnected",
        Error::Ipc(cuda_gl_interop::ipc::IpcError::NameInUse { .. }) => "NameInUse",
        Error::Cancelled => "Cancelled",
        Error::AlreadyRegistered { .. } => "AlreadyRegistered",
        Error::StorageChanged { .. } => "StorageChanged",
        Error::NoDriver { .. } | Error::Unavailable(_) => "Unavailable",
        error if error.is_mistake() => "UsageError",
        _ => "Error",
    }
}

/// The crate's own, except where its way out has another name in Python.
fn message(error: &Error) -> String {
    match error {
        Error::StillMapped { .. } => "it is mapped; leave its `with` block first".into(),
        Error::StorageChanged { name, registered, found, .. } => {
            format!("GL object {name} was {registered}, but is now {found}. Adopt it again.")
        }
        Error::AlreadyRegistered { name, .. } => format!(
            "GL object {name} is registered already. Go on with the `Image` or `Buffer` that has \
             it, or close that first."
        ),
        _ => error.to_string().replace("a `Capture`", "`Interop.create_capture`"),
    }
}

fn exception<'py>(py: Python<'py>, failure: &Failure) -> PyResult<Bound<'py, PyAny>> {
    let classes = py.import("cuda_gl_interop._errors")?;
    match failure {
        Failure::Usage(problem) => classes.call_method1("UsageError", (problem,)),
        Failure::Type(problem) => classes.call_method1("WrongType", (problem,)),
        Failure::Export(problem) => classes.call_method1("CannotExport", (problem,)),
        Failure::WrongThread(problem) => classes.call_method1("WrongThread", (problem,)),
        Failure::Crate(error) => {
            let advice = match error {
                Error::Unavailable(diagnosis) => Some(diagnosis.advice.as_str()),
                _ => error.cause().map(|cause| cause.advice()),
            };
            let cause = error.cause().map(|cause| format!("{cause:?}"));
            classes.call_method1(
                class(error),
                (message(error), cause, advice, error.call(), error.code()),
            )
        }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        Python::attach(|py| exception(py, &failure).map_or_else(|error| error, PyErr::from_value))
    }
}
