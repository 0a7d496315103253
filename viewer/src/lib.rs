//! The program `cuda-gl-view`, which shows an export in a window. It uses only the library's public API.
//!
//! A thread (`receiver`) keeps the export's newest frame. The main thread (`app`) turns input into
//! `controls`, and has the `renderer` paint the window with `kernels` that read that frame in place.
//! `grid` lays a tensor out as pictures, and `camera` maps the window onto them.
#![cfg(target_os = "linux")]
#![deny(unsafe_code)]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod app;
mod camera;
mod canvas;
mod colors;
mod controls;
mod grid;
mod kernels;
mod options;
mod rate;
mod receiver;
mod renderer;
mod report;
mod script;
mod title;
mod values;
mod window;

use std::ffi::OsString;
use std::io::{Write, stdout};

use clap::Parser;

use crate::options::Options;
use crate::report::{Result, report};

/// Runs the program and returns its exit status. The first argument is the program's name.
///
/// Call it on the main thread. A process can open the window only once.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let options = match Options::try_parse_from(arguments) {
        Ok(options) => options,
        Err(error) => {
            let _nobody_reads = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    let result = match options.name.clone() {
        Some(name) => app::run(&name, options),
        None => list_exports(),
    };
    result.inspect_err(|error| report(error)).map_or(1, |()| 0)
}

fn list_exports() -> Result {
    let names = cuda_gl_interop::ipc::names()?;
    if names.is_empty() {
        report("no export is live");
    }
    Ok(names.iter().try_for_each(|name| writeln!(stdout(), "{name}"))?)
}
