//! The viewer's errors, and how it tells them.

use std::io::{Write, stderr};

use winit::error::EventLoopError;

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

/// Unlike `eprintln`, this does not panic once the process that started the viewer has closed the pipe.
pub(crate) fn report(message: impl std::fmt::Display) {
    let _nobody_reads = writeln!(stderr(), "cuda-gl-view: {message}");
}

/// The error's text without the place in winit's source that it starts with.
pub(crate) fn reason(error: &EventLoopError) -> String {
    let text = error.to_string();
    match (error, text.split_once(": ")) {
        (EventLoopError::Os(_), Some((_place, reason))) => reason.into(),
        _ => text,
    }
}
