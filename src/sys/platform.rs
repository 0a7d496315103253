//! What differs between Linux and Windows.
#![allow(unsafe_code)]

use std::path::Path;

use libloading::Library;

use super::cuda_types::Handle;

/// In cudarc's order, so that both find the same library.
const CUDA_LIBRARIES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

const CONTEXT_QUERIES: &[(&str, &str)] = if cfg!(windows) {
    &[("opengl32.dll", "wglGetCurrentContext"), ("libEGL.dll", "eglGetCurrentContext")]
} else {
    &[
        ("libEGL.so.1", "eglGetCurrentContext"),
        ("libGLX.so.0", "glXGetCurrentContext"),
        ("libGL.so.1", "glXGetCurrentContext"),
        // An application's own copy of ANGLE.
        ("libEGL.so", "eglGetCurrentContext"),
    ]
};

pub(crate) const IS_WINDOWS: bool = cfg!(windows);

pub(crate) fn open_cuda() -> Result<Library, String> {
    // SAFETY: loading the driver runs only its own initialisers.
    let mut opened = CUDA_LIBRARIES.iter().filter_map(|name| unsafe { Library::new(*name) }.ok());
    opened.next().ok_or_else(|| format!("could not load {}", CUDA_LIBRARIES.join(" or ")))
}

/// Opens a library only if the process has loaded it: one that is not loaded has no context.
#[cfg(unix)]
fn open_loaded(name: &str) -> Option<Library> {
    use libloading::os::unix::{Library, RTLD_LAZY};
    const RTLD_NOLOAD: i32 = 4;
    // SAFETY: nothing is loaded, so no initialiser runs.
    unsafe { Library::open(Some(name), RTLD_LAZY | RTLD_NOLOAD) }.ok().map(Into::into)
}

#[cfg(windows)]
fn open_loaded(name: &str) -> Option<Library> {
    libloading::os::windows::Library::open_already_loaded(name).ok().map(Into::into)
}

/// An EGL, GLX or WGL context, and the means to ask whether it is current.
pub(crate) struct NativeContext {
    handle: Handle,
    query: unsafe extern "system" fn() -> Handle,
    _library: Library,
}

impl NativeContext {
    pub(crate) fn current() -> Option<Self> {
        Self::current_of("")
    }

    /// Asks only the window systems whose functions start with `prefix`.
    fn current_of(prefix: &str) -> Option<Self> {
        let mut queries = CONTEXT_QUERIES.iter().filter(|query| query.1.starts_with(prefix));
        queries.find_map(|&(library, symbol)| {
            let library = open_loaded(library)?;
            // SAFETY: each of these takes nothing and returns a handle, on any thread.
            let query: unsafe extern "system" fn() -> Handle =
                *unsafe { library.get(symbol) }.ok()?;
            // SAFETY: as above.
            let handle = unsafe { query() };
            (handle != Handle::NULL).then_some(Self { handle, query, _library: library })
        })
    }

    pub(crate) fn is_current(&self) -> bool {
        // SAFETY: see `current`; the library is kept loaded.
        unsafe { (self.query)() == self.handle }
    }
}

#[cfg(feature = "headless")]
pub(crate) fn is_glx_current() -> bool {
    NativeContext::current_of("glX").is_some()
}

pub(crate) fn is_wsl() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease");
    release.is_ok_and(|release| release.to_lowercase().contains("microsoft"))
}

pub(crate) fn is_container() -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| Path::new(marker).exists())
        || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

/// On Windows they are part of every driver.
pub(crate) fn has_nvidia_gl_libraries() -> bool {
    // SAFETY: loading the driver's libraries runs only their own initialisers. They stay loaded,
    // because they may have installed exit handlers.
    let loads = |name: &str| unsafe { Library::new(name) }.map(std::mem::forget).is_ok();
    IS_WINDOWS || loads("libEGL_nvidia.so.0") || loads("libGLX_nvidia.so.0")
}

/// A file descriptor that CUDA exported.
#[cfg(unix)]
pub(crate) mod descriptor {
    use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};

    use crate::error::{CudaCode, Error};

    pub(crate) type Descriptor = std::os::fd::OwnedFd;

    /// # Safety
    /// `raw` is open and has no other owner.
    pub(crate) unsafe fn own(raw: i32) -> Result<Descriptor, Error> {
        // SAFETY: the caller's promise.
        let exported = unsafe { Descriptor::from_raw_fd(raw) };
        // Unlike CUDA's, the copy is closed on `exec`.
        let code = |error: std::io::Error| error.raw_os_error().unwrap_or(0) as u32;
        exported
            .try_clone()
            .map_err(|error| Error::OutOfDescriptors { call: "dup", code: code(error) })
    }

    pub(crate) fn raw(descriptor: &Descriptor) -> i32 {
        descriptor.as_raw_fd()
    }

    pub(crate) fn give_away(descriptor: Descriptor) -> i32 {
        descriptor.into_raw_fd()
    }

    /// The drivers report a lack of descriptors as low memory, or with codes that say nothing.
    #[cold]
    pub(crate) fn blame_shortage(error: Error) -> Error {
        const EMFILE: i32 = 24;
        const ENFILE: i32 = 23;
        // A failed call has closed the few that it did get.
        let is_short = || {
            let opened = [(); 4].map(|()| std::fs::File::open("/dev/null"));
            let mut errors = opened.iter().filter_map(|file| file.as_ref().err());
            errors.any(|error| matches!(error.raw_os_error(), Some(EMFILE | ENFILE)))
        };
        match error {
            Error::OutOfMemory { call, code }
            | Error::Gl { call, code }
            | Error::Cuda { call, code: CudaCode(code @ (1 | 304 | 999)) }
                if is_short() =>
            {
                Error::OutOfDescriptors { call, code }
            }
            error => error,
        }
    }
}

/// Windows has no descriptors; the Shared route is ruled out before these are reached.
#[cfg(windows)]
pub(crate) mod descriptor {
    #[derive(Debug)]
    pub(crate) struct Descriptor(i32);

    pub(crate) unsafe fn own(raw: i32) -> crate::error::Result<Descriptor> {
        Ok(Descriptor(raw))
    }

    pub(crate) fn raw(descriptor: &Descriptor) -> i32 {
        descriptor.0
    }

    pub(crate) fn give_away(descriptor: Descriptor) -> i32 {
        descriptor.0
    }

    pub(crate) fn blame_shortage(error: crate::error::Error) -> crate::error::Error {
        error
    }
}
