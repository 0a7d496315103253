//! What can be learned about the machine without changing it.

use std::fmt;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_TCC_DRIVER;

use crate::Result;
use crate::cuda::context::{
    card_uuid, device_name, device_uuid, devices, driver_version, free_memory,
};
use crate::gl::Gl;
use crate::sys::platform;

/// The identity of a GPU, which CUDA and GL agree on. It prints as `nvidia-smi -L` does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Uuid(pub [u8; 16]);

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GPU")?;
        self.0.iter().enumerate().try_for_each(|(index, byte)| {
            write!(f, "{}{byte:02x}", if matches!(index, 0 | 4 | 6 | 8 | 10) { "-" } else { "" })
        })
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Uuid {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A GPU as CUDA shows it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct CudaDevice {
    /// Its number in this process.
    pub ordinal: usize,
    /// Its model.
    pub name: String,
    /// Its identity.
    pub uuid: Uuid,
}

impl CudaDevice {
    fn describe(ordinal: usize, device: i32) -> Result<Self> {
        Ok(Self { ordinal, name: device_name(device)?, uuid: Uuid(device_uuid(device)?) })
    }

    pub(crate) fn of(cuda: &CudaContext) -> Result<Self> {
        Self::describe(cuda.ordinal(), cuda.cu_device())
    }

    pub(crate) fn all() -> Result<Vec<Self>> {
        (0..).zip(devices()?).map(|(ordinal, device)| Self::describe(ordinal, device)).collect()
    }
}

impl fmt::Display for CudaDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA device {}: {} ({})", self.ordinal, self.name, self.uuid)
    }
}

/// What a GL context runs on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct GlDevice {
    /// `GL_VENDOR`.
    pub vendor: String,
    /// `GL_RENDERER`.
    pub renderer: String,
    /// `GL_VERSION`.
    pub version: String,
    /// Its identity, if the driver gives one.
    pub uuid: Option<Uuid>,
}

impl GlDevice {
    pub(crate) fn of(gl: Gl<'_>) -> Self {
        let [vendor, renderer, version] =
            [glow::VENDOR, glow::RENDERER, glow::VERSION].map(|name| gl.string(name));
        Self { vendor, renderer, version, uuid: gl.device_uuid().map(Uuid) }
    }
}

impl fmt::Display for GlDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { vendor, renderer, version, uuid } = self;
        write!(f, "GL renderer: {renderer}; vendor {vendor}; version {version}")?;
        uuid.map_or(Ok(()), |uuid| write!(f, " ({uuid})"))
    }
}

/// Below this, the driver's own allocations start to fail, with codes that do not say so.
pub(super) const LOW_MEMORY: usize = 64 << 20;

pub(crate) fn is_memory_low(cuda: &CudaContext) -> bool {
    free_memory(cuda).is_ok_and(|free| free < LOW_MEMORY)
}

/// A MIG instance has an identity of its own, apart from its card's.
fn is_mig(cuda: &CudaContext) -> bool {
    match (device_uuid(cuda.cu_device()), card_uuid(cuda.cu_device())) {
        (Ok(device), Ok(card)) => device != card,
        _ => false,
    }
}

fn is_tcc(cuda: &CudaContext) -> bool {
    cuda.attribute(CU_DEVICE_ATTRIBUTE_TCC_DRIVER).is_ok_and(|value| value != 0)
}

/// The newest CUDA version that the driver supports, such as "13.0".
pub(crate) fn cuda_version() -> Option<String> {
    driver_version().ok().map(|version| format!("{}.{}", version / 1000, version % 1000 / 10))
}

/// The variables that decide which GPU and which GL a process gets.
const VARIABLES: [&str; 9] = [
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_DRIVER_CAPABILITIES",
    "LIBGL_ALWAYS_SOFTWARE",
    "MESA_LOADER_DRIVER_OVERRIDE",
    "__NV_PRIME_RENDER_OFFLOAD",
    "__GLX_VENDOR_LIBRARY_NAME",
    "__EGL_VENDOR_LIBRARY_FILENAMES",
    "__EGL_VENDOR_LIBRARY_DIRS",
    "XDG_SESSION_TYPE",
];

pub(crate) fn environment() -> Vec<String> {
    let set = |name: &&str| {
        std::env::var_os(name).map(|value| format!("{name}={}", value.to_string_lossy()))
    };
    VARIABLES.iter().filter_map(set).collect()
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Facts {
    pub is_windows: bool,
    pub is_wsl: bool,
    pub is_container: bool,
    pub is_remote_desktop: bool,
    pub is_mig: bool,
    pub is_tcc: bool,
    pub lacks_nvidia_gl: bool,
    pub cuda_version: Option<String>,
    pub cuda: Option<CudaDevice>,
    pub gl: Option<GlDevice>,
    /// The driver itself said that GL is on another device than `cuda`.
    pub gl_is_elsewhere: bool,
    pub free_memory: Option<usize>,
    pub environment: Vec<String>,
}

impl Facts {
    pub(crate) fn gather(gl: Option<GlDevice>, cuda: Option<&CudaContext>) -> Self {
        Self {
            is_windows: platform::IS_WINDOWS,
            is_wsl: platform::is_wsl(),
            is_container: platform::is_container(),
            is_remote_desktop: platform::is_remote_desktop(),
            is_mig: cuda.is_some_and(is_mig),
            is_tcc: cuda.is_some_and(is_tcc),
            lacks_nvidia_gl: !platform::has_nvidia_gl_libraries(),
            cuda_version: cuda_version(),
            cuda: cuda.and_then(|cuda| CudaDevice::of(cuda).ok()),
            gl,
            gl_is_elsewhere: false,
            free_memory: cuda.and_then(|cuda| free_memory(cuda).ok()),
            environment: environment(),
        }
    }
}
