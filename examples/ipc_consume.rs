//! Reads the frames of `ipc_render`, with no GL, and checks every word of each with a kernel.

mod common;

use std::time::Duration;

use clap::Parser;
use common::Result;
use cuda_gl_interop::cudarc::driver::{LaunchConfig, PushKernelArg};
use cuda_gl_interop::{Error, cuda_context, ipc::IpcImport};

/// Checks the frames that ipc_render publishes, until it ends.
#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "ipc-example")]
    name: String,
}

fn run(options: Options) -> Result {
    let cuda = cuda_context(0)?;
    let (stream, module) = (
        cuda.new_stream()?,
        cuda.load_module(include_str!("../tests/support/testing.ptx").into())?,
    );
    let (count_wrong, mut wrong) =
        (module.load_function("count_wrong")?, stream.alloc_zeros::<u32>(1)?);

    let mut import = IpcImport::<u32>::connect(&cuda, &options.name, Duration::from_secs(60))?;
    let mut frames = 0;
    loop {
        let frame = match import.recv(&stream, Duration::MAX) {
            Err(Error::Disconnected { .. }) => break,
            frame => frame?,
        };
        let (len, stamp, step, delay) = (frame.len() as u64, frame.sequence() as u32, 7u32, 0u32);
        let mut launch = stream.launch_builder(&count_wrong);
        launch.arg(&frame).arg(&len).arg(&stamp).arg(&step).arg(&delay).arg(&mut wrong);
        unsafe { launch.launch(LaunchConfig::for_num_elems(1 << 16)) }?;
        // The frame goes back when that kernel has finished.
        frames += 1;
    }
    let wrong = stream.clone_dtoh(&wrong)?[0];
    println!("read {frames} frames, with {wrong} wrong words");
    common::ensure(frames > 0 && wrong == 0, "the frames are wrong")
}

fn main() -> std::process::ExitCode {
    common::report(run(Options::parse()))
}
