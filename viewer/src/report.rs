//! The viewer's errors, and how it tells them.

use std::io::{Write, stderr};

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

/// Unlike `eprintln`, this does not panic once the process that started the viewer has closed the pipe.
pub(crate) fn report(message: impl std::fmt::Display) {
    let _nobody_reads = writeln!(stderr(), "cuda-gl-view: {message}");
}
