//! Why interop cannot work, as data.

use std::fmt;

use super::code::CudaCode;

/// Why CUDA and GL cannot share memory here. See [`Error::cause`](crate::Error::cause).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Cause {
    /// The NVIDIA driver is not installed.
    NoDriver,
    /// The driver lacks a call, or cannot read the PTX.
    DriverTooOld,
    /// The driver shows no CUDA device to this process.
    NoDevice,
    /// No GL context is current on this thread.
    NoGlContext,
    /// Another GL context is current.
    WrongGlContext,
    /// GL is rendered in software.
    SoftwareGl,
    /// GL runs on another vendor's GPU, or on a driver other than NVIDIA's.
    OtherVendor,
    /// WSL2, where GL goes through Direct3D 12.
    Wsl2,
    /// GL is ANGLE, a translation to another graphics API.
    Angle,
    /// CUDA is installed but NVIDIA's GL libraries are not, as in most containers.
    MissingGraphicsLibraries,
    /// GL and CUDA are on different NVIDIA GPUs.
    DifferentGpus,
    /// Video memory is nearly full.
    LowMemory,
    /// An earlier fault, most often a kernel's, broke the CUDA context.
    BrokenContext,
    /// The evidence fits no known cause.
    Unknown,
    /// The process has no file descriptors left.
    LowDescriptors,
    /// The CUDA library that was loaded does not go with the kernel driver, or with the GPU.
    DriverMismatch,
    /// A service that the driver needs is not running yet.
    SystemNotReady,
    /// The GPU does not take this process now.
    DeviceUnavailable,
    /// The driver's PTX compiler is not installed.
    MissingPtxCompiler,
    /// The GPU's compute capability is below 5.0, which this crate's kernels need.
    GpuTooOld,
    /// The CUDA device is a MIG instance, which has no graphics.
    Mig,
    /// Windows runs the GPU in TCC mode, which has no graphics.
    TccMode,
    /// GL comes from Windows' own fallback driver, not from a GPU's.
    BasicDisplayDriver,
    /// A Remote Desktop session was given a GL that is not the GPU's.
    RemoteDesktop,
    /// The driver refuses to make memory that another process can open.
    NoShareableMemory,
}

impl Cause {
    /// A shortage or a broken context says nothing about a route, and no other route would help.
    pub(crate) fn stops_every_route(self) -> bool {
        matches!(self, Self::LowMemory | Self::LowDescriptors | Self::BrokenContext)
    }

    /// The cause that a code proves by itself.
    pub(crate) fn of_code(code: CudaCode) -> Option<Self> {
        match code {
            CudaCode::OUT_OF_MEMORY => Some(Self::LowMemory),
            CudaCode::STUB_LIBRARY => Some(Self::NoDriver),
            CudaCode::INSUFFICIENT_DRIVER | CudaCode::UNSUPPORTED_PTX_VERSION => {
                Some(Self::DriverTooOld)
            }
            CudaCode::NO_DEVICE => Some(Self::NoDevice),
            CudaCode::SYSTEM_DRIVER_MISMATCH | CudaCode::COMPAT_NOT_SUPPORTED_ON_DEVICE => {
                Some(Self::DriverMismatch)
            }
            CudaCode::SYSTEM_NOT_READY => Some(Self::SystemNotReady),
            CudaCode::DEVICE_UNAVAILABLE => Some(Self::DeviceUnavailable),
            CudaCode::JIT_COMPILER_NOT_FOUND => Some(Self::MissingPtxCompiler),
            code if code.is_sticky() => Some(Self::BrokenContext),
            _ => None,
        }
    }

    /// The next step, as far as it does not depend on the machine.
    pub fn advice(self) -> &'static str {
        match self {
            Self::NoDriver => {
                "Install the NVIDIA driver; in a container, pass the GPU in (`--gpus all`). The CUDA toolkit is not needed."
            }
            Self::DriverTooOld => {
                "Update the NVIDIA driver, or build your PTX with an older toolkit."
            }
            Self::NoDevice => "Check CUDA_VISIBLE_DEVICES, and that `nvidia-smi` lists the GPU.",
            Self::NoGlContext => {
                "Make the GL context current on this thread first. From a worker thread, use a channel."
            }
            Self::WrongGlContext => {
                "Make the GL context that this object was made in current again."
            }
            Self::SoftwareGl => {
                "Run where GL is on the NVIDIA driver: remote desktops and virtual displays often are not. Unset LIBGL_ALWAYS_SOFTWARE."
            }
            Self::OtherVendor => "Run GL on the NVIDIA GPU, with NVIDIA's driver.",
            Self::Wsl2 => {
                "WSL2 has no CUDA-GL interop. Use host copies, or run natively on Windows or Linux."
            }
            Self::Angle => "Create the context on the native GL driver instead of ANGLE.",
            Self::MissingGraphicsLibraries => {
                "Install NVIDIA's graphics libraries (libEGL_nvidia, libGLX_nvidia and the EGL vendor file 10_nvidia.json). In a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics."
            }
            Self::DifferentGpus => {
                "Let `Interop` pick the CUDA device, or create the GL context on the GPU that CUDA uses."
            }
            Self::LowMemory => {
                "Free some video memory and try again; register each object once, not every frame."
            }
            Self::BrokenContext => {
                "An earlier kernel fault broke the CUDA context for good. Find it with compute-sanitizer, and restart the process."
            }
            Self::Unknown => "Run `cuda-gl-doctor`, and include its output in a bug report.",
            Self::LowDescriptors => "Close some, or raise the limit (`ulimit -n`), and try again.",
            Self::DriverMismatch => {
                "Load the libcuda that came with the running driver: reboot after a driver update, and take any `cuda-compat` folder off the library path."
            }
            Self::SystemNotReady => {
                "Start the driver's services (on a machine with NVSwitch, nvidia-fabricmanager), and run the program again."
            }
            Self::DeviceUnavailable => {
                "Check the compute mode (`nvidia-smi -q -d COMPUTE`): it may prohibit CUDA, or give the GPU to one other process."
            }
            Self::MissingPtxCompiler => {
                "Install the driver's PTX compiler (libnvidia-ptxjitcompiler), of the same version as libcuda."
            }
            Self::GpuTooOld => {
                "Use a GPU of compute capability 5.0 (Maxwell) or newer. On an older one, map objects and run kernels of your own."
            }
            Self::Mig => {
                "Use host copies, or a GPU that is not split: `nvidia-smi -L` shows which are, and an administrator can turn MIG off."
            }
            Self::TccMode => {
                "Use host copies, or switch the GPU to WDDM as an administrator (`nvidia-smi -i N -dm 0`) and restart."
            }
            Self::BasicDisplayDriver => {
                "Install NVIDIA's display driver, and run the program in a desktop session, not as a service."
            }
            Self::RemoteDesktop => {
                "Update the NVIDIA driver, and enable the group policy \"Use hardware graphics adapters for all Remote Desktop Services sessions\". Or start the program at the machine itself, and connect afterwards."
            }
            Self::NoShareableMemory => {
                "Update the NVIDIA driver. If it still refuses, this GPU cannot share memory between processes in its present mode: use a channel within one process, or on Windows give the export `allow_host_memory`."
            }
        }
    }

    /// The next step after a call failed with `code`, which can say more than the cause does.
    pub(crate) fn advice_after(self, code: CudaCode) -> &'static str {
        match (self, code) {
            (Self::BrokenContext, CudaCode::CONTAINED) => {
                "A hardware error, or a bad access to another GPU's memory, broke the CUDA context for good. Look for an Xid in the kernel log, and restart the process."
            }
            (Self::BrokenContext, CudaCode::LAUNCH_TIMEOUT) => {
                "A kernel ran past the display's time limit, which broke the CUDA context for good. Split it into shorter launches, and restart the process."
            }
            (Self::BrokenContext, CudaCode::TENSOR_MEMORY_LEAK) => {
                "A kernel ended without freeing its tensor memory, which broke the CUDA context for good. Fix it, and restart the process."
            }
            (Self::BrokenContext, CudaCode::MPS_CLIENT_TERMINATED) => {
                "The MPS server ended this client. See the server's log, and restart the process."
            }
            (Self::BrokenContext, CudaCode::EXTERNAL_DEVICE) => {
                "A device outside CUDA signalled an error, which broke the CUDA context for good. Check that device, and restart the process."
            }
            (
                Self::Unknown,
                CudaCode::STREAM_CAPTURE_UNSUPPORTED
                | CudaCode::STREAM_CAPTURE_INVALIDATED
                | CudaCode::STREAM_CAPTURE_IMPLICIT,
            ) => {
                "A CUDA graph is being captured. End that capture, and make this call outside it, on a stream that is not the legacy default one."
            }
            (Self::Unknown, CudaCode::NOT_FOUND) => {
                "The module has nothing of that name. Check the spelling, and that the kernel is `extern \"C\"`."
            }
            _ => self.advice(),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoDriver => "no NVIDIA driver was found",
            Self::DriverTooOld => "the NVIDIA driver is too old",
            Self::NoDevice => "no CUDA device is visible",
            Self::NoGlContext => "no GL context is current on this thread",
            Self::WrongGlContext => "another GL context is current",
            Self::SoftwareGl => "GL is rendered in software",
            Self::OtherVendor => "GL is not on the NVIDIA driver",
            Self::Wsl2 => "GL under WSL2 goes through Direct3D 12",
            Self::Angle => "GL is provided by ANGLE",
            Self::MissingGraphicsLibraries => "NVIDIA's graphics libraries are missing",
            Self::DifferentGpus => "GL and CUDA are on different GPUs",
            Self::LowMemory => "video memory is nearly full",
            Self::BrokenContext => "the CUDA context is broken",
            Self::Unknown => "the evidence fits no known cause",
            Self::LowDescriptors => "the process has no file descriptors left",
            Self::DriverMismatch => "the CUDA library does not match the driver or the GPU",
            Self::SystemNotReady => "the system is not ready for CUDA",
            Self::DeviceUnavailable => "the GPU is not available to this process",
            Self::MissingPtxCompiler => "the driver's PTX compiler is missing",
            Self::GpuTooOld => "the GPU is below compute capability 5.0",
            Self::Mig => "the CUDA device is a MIG instance, which has no graphics",
            Self::TccMode => "the GPU is in TCC mode, which has no graphics",
            Self::BasicDisplayDriver => "GL is on Microsoft's basic driver",
            Self::RemoteDesktop => "GL in this Remote Desktop session is not on the GPU",
            Self::NoShareableMemory => "the driver refuses to share GPU memory between processes",
        })
    }
}

/// A [`Cause`], with its evidence and a next step.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Diagnosis {
    /// What the evidence shows.
    pub cause: Cause,
    /// The driver call that failed, if one did.
    pub call: Option<&'static str>,
    /// What that call returned.
    pub code: Option<CudaCode>,
    /// The facts that were weighed, one a line.
    pub evidence: Vec<String>,
    /// What to do on this machine.
    pub advice: String,
}

impl Diagnosis {
    pub(crate) fn new(cause: Cause, evidence: Vec<String>) -> Self {
        Self { cause, call: None, code: None, evidence, advice: cause.advice().to_owned() }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        if let (Some(call), Some(code)) = (self.call, self.code) {
            write!(f, "\n  {call} failed with {code}")?;
        }
        for fact in &self.evidence {
            write!(f, "\n  {fact}")?;
        }
        write!(f, "\n{}", self.advice)
    }
}
