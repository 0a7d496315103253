//! Finds the GL device that is a given CUDA device, or says why there is none.

use cudarc::driver::CudaContext;

use super::explain::evidence;
use super::{CudaDevice, Facts, GlDevice};
use crate::gl::headless::{ContextKind, HeadlessContext, check_no_glx, no_egl_advice};
use crate::sys::platform::IS_WINDOWS;
use crate::{Cause, Diagnosis, Error, Result};

impl HeadlessContext {
    /// A core context on the GPU that `cuda` runs on. EGL and CUDA number their devices differently,
    /// so they are matched by UUID.
    pub fn new(cuda: &CudaContext) -> Result<Self> {
        Self::of_kind(cuda, ContextKind::Core)
    }

    /// [`new`](Self::new), for another variety of GL.
    pub fn of_kind(cuda: &CudaContext, kind: ContextKind) -> Result<Self> {
        let wanted = CudaDevice::of(cuda)?.uuid;
        let (mut seen, mut has_nvidia) = (Vec::new(), false);
        let contexts = Self::on_each_device(kind).map_err(|error| seen.push(error.to_string()));
        for context in contexts.into_iter().flatten() {
            match context.and_then(|one| Ok((GlDevice::of(one.context().current()?), one))) {
                Ok((device, context)) if device.uuid == Some(wanted) => return Ok(context),
                Ok((device, _)) => {
                    has_nvidia |= device.vendor.starts_with("NVIDIA");
                    seen.push(device.to_string());
                }
                Err(error) => seen.push(error.to_string()),
            }
        }
        check_no_glx()?;
        if IS_WINDOWS {
            let advice = no_egl_advice(IS_WINDOWS);
            return Err(Error::Unsupported(format!("no EGL device is the CUDA device; {advice}")));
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
}
