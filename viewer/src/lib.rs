//! The program `cuda-gl-view`, which shows an export in a window or saves its picture. It uses only
//! the library's public API.
//!
//! The `painter` draws every picture, with `kernels` that read a frame in place: `grid` lays a tensor
//! out as tiles, `contrast` chooses its range, and `camera` maps the pixels onto it. A `source` gives
//! the frames. A `snapshot` takes one of them to a `picture` on the host, with no GL.
//!
//! For a window, a thread (`receiver`) keeps the newest frame. The main thread (`app`) turns input into
//! `controls`, and has the `renderer` put the painter's pixels on the `canvas`.
#![deny(unsafe_code)]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod app;
mod camera;
mod canvas;
mod colors;
mod contrast;
mod controls;
mod grid;
mod hints;
mod kernels;
mod options;
mod painter;
mod picture;
mod rate;
mod receiver;
mod renderer;
mod report;
mod script;
mod snapshot;
mod source;
mod sys;
mod title;
mod values;
mod window;

use std::error::Error;
use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::Path;
use std::time::Duration;

use clap::Parser;
use cuda_gl_interop::ipc::Address;

use crate::controls::Controls;
use crate::options::Options;
use crate::report::{Result, report};
use crate::source::Source;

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
    let result = match (options.address(), &options.out) {
        (Some(address), Some(path)) => save(address, &options, path),
        (Some(address), None) => app::run(address, options),
        (None, _) => list_exports(),
    };
    match result {
        Ok(()) => 0,
        Err(error) => {
            report(error);
            1
        }
    }
}

/// The PNG that `--out` saves, of the first frame to arrive whose number is at least `sequence`.
///
/// It has one `plane`, or else all. This makes `device`'s primary context current.
pub fn png(
    address: Address,
    device: usize,
    sequence: u64,
    plane: Option<String>,
    timeout: Duration,
) -> std::result::Result<Vec<u8>, Box<dyn Error + Send + Sync>> {
    let mut source = Source::open(address, Some(device))?;
    let frame = snapshot::wait_for_frame(&mut source, sequence, timeout)?;
    let controls = Controls { plane, ..Controls::default() };
    snapshot::draw(&frame, source.stream(), &controls, None)?.to_png()
}

fn save(address: Address, options: &Options, path: &Path) -> Result {
    let mut source = Source::open(address, options.device)?;
    let frame = snapshot::wait_for_frame(&mut source, 0, options.timeout)?;
    snapshot::draw(&frame, source.stream(), &options.controls(), options.size)?.save(path)
}

fn list_exports() -> Result {
    let names = cuda_gl_interop::ipc::names()?;
    if names.is_empty() {
        report("no export is live");
    }
    Ok(names.iter().try_for_each(|name| writeln!(stdout(), "{name}"))?)
}
