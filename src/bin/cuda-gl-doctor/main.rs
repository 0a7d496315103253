//! Says whether CUDA and OpenGL can share memory on this machine, and if not, why.

mod window;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use cuda_gl_interop::Report;

/// Says whether CUDA and OpenGL can share memory here, and if not, why. Exits with 0 only if they can.
#[derive(Debug, Parser)]
#[command(name = "cuda-gl-doctor", version)]
struct Options {
    /// Check the context that a desktop program would get, instead of the headless ones
    #[arg(long)]
    window: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let report = if options.window { window::report() } else { Report::headless() };
    let mut out = std::io::stdout();
    let printed = if options.json {
        serde_json::to_writer_pretty(&out, &report).map_err(Into::into).and_then(|()| writeln!(out))
    } else {
        writeln!(out, "{report}")
    };
    if report.works() && printed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
