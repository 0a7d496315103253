//! Finds the GL device that is a given CUDA device, or says why there is none.

use cudarc::driver::CudaContext;

use super::explain::evidence;
use super::facts::{CudaDevice, Facts, GlDevice};
use crate::error::{Cause, Diagnosis, Result};
use crate::gl::headless::HeadlessContext;

pub(crate) fn on_device(cuda: &CudaContext) -> Result<HeadlessContext> {
    let wanted = CudaDevice::of(cuda)?.uuid;
    let (mut seen, mut has_nvidia) = (Vec::new(), false);
    match HeadlessContext::on_each_device() {
        Err(error) => seen.push(error.to_string()),
        Ok(contexts) => {
            for context in contexts {
                match context
                    .and_then(|context| Ok((GlDevice::of(context.context().current()?), context)))
                {
                    Ok((device, context)) if device.uuid == Some(wanted) => return Ok(context),
                    Ok((device, _)) => {
                        has_nvidia |= device.vendor.starts_with("NVIDIA");
                        seen.push(device.to_string());
                    }
                    Err(error) => seen.push(error.to_string()),
                }
            }
        }
    }
    let facts = Facts::gather(None, Some(cuda));
    let cause = match (facts.is_wsl, has_nvidia) {
        (true, _) => Cause::Wsl2,
        (false, true) => Cause::DifferentGpus,
        (false, false) => Cause::MissingGraphicsLibraries,
    };
    seen.push("no EGL device has the CUDA device's UUID".into());
    seen.extend(evidence(&facts));
    Err(Diagnosis::new(cause, seen).into())
}
