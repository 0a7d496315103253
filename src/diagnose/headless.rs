//! Finds the GL device that is a given CUDA device, or says why there is none.

use cudarc::driver::CudaContext;

use super::explain::{cause_in_cuda, evidence, explain};
use super::{CudaDevice, Facts, GlDevice};
use crate::gl::context::headless::{ContextKind, HeadlessContext};
use crate::sys::headless::check_thread_is_free;
use crate::{Cause, Diagnosis, Error, Result};

impl HeadlessContext {
    /// A core context on the GPU that `cuda` runs on. GL and CUDA number their devices differently,
    /// so they are matched by UUID. Windows chooses GL's GPU itself, and the error says how to sway it.
    pub fn new(cuda: &CudaContext) -> Result<Self> {
        Self::of_kind(cuda, ContextKind::Core)
    }

    /// [`new`](Self::new), for another variety of GL.
    pub fn of_kind(cuda: &CudaContext, kind: ContextKind) -> Result<Self> {
        let wanted = CudaDevice::of(cuda)?.uuid;
        let mut devices = Vec::new();
        let mut failures = Vec::new();
        match Self::on_each_device(kind) {
            Err(error) => failures.push(error),
            Ok(contexts) => {
                for context in contexts {
                    match context.and_then(|one| Ok((GlDevice::of(one.context().current()?), one)))
                    {
                        Ok((device, context)) if device.uuid == Some(wanted) => return Ok(context),
                        Ok((device, _)) => devices.push(device),
                        Err(error) => failures.push(error),
                    }
                }
            }
        }
        check_thread_is_free()?;
        Err(no_match(Facts::gather(None, Some(cuda)), devices, failures))
    }
}

/// Why none of GL's `devices` is the CUDA device. The `failures` are of those that gave no context.
fn no_match(mut facts: Facts, mut devices: Vec<GlDevice>, mut failures: Vec<Error>) -> Error {
    if facts.is_windows {
        // Windows chooses one GL device for the program, so that one is the subject.
        facts.gl = devices.pop();
        facts.gl_is_elsewhere = facts.gl.as_ref().is_some_and(is_nvidia);
        return failures.pop().unwrap_or_else(|| explain(&facts, None).into());
    }
    let cause = if let Some(cause) = cause_in_cuda(&facts) {
        cause
    } else if facts.is_wsl {
        Cause::Wsl2
    } else if devices.iter().any(is_nvidia) {
        Cause::DifferentGpus
    } else {
        Cause::MissingGraphicsLibraries
    };
    let mut seen = Vec::from_iter(devices.iter().map(ToString::to_string));
    seen.extend(failures.iter().map(ToString::to_string));
    seen.push("no EGL device has the CUDA device's UUID".into());
    seen.extend(evidence(&facts));
    Diagnosis::new(cause, seen).into()
}

fn is_nvidia(device: &GlDevice) -> bool {
    device.vendor.starts_with("NVIDIA")
}
