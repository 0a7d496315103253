//! What differs between Linux and Windows.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::path::Path;

use libloading::Library;

use super::cuda_types::Handle;
use super::os::system::{
    CONTEXT_QUERIES, CUDA_LIBRARIES, check_gl_driver, gl_function, open_loaded,
};
pub(crate) use super::os::{
    descriptor,
    shared_pages::SharedPages,
    system::{has_nvidia_gl_libraries, is_remote_desktop},
};
use crate::error::Error;

pub(crate) const IS_WINDOWS: bool = cfg!(windows);

/// Windows rounds a condition variable's time-out up to its timer tick, by default 15.6 ms.
/// `std::thread::sleep` uses a finer timer.
pub(crate) const HAS_COARSE_WAITS: bool = cfg!(windows);

/// Under WDDM the driver may keep queued work to itself until a stream or an event is queried.
pub(crate) const HOLDS_QUEUED_WORK: bool = cfg!(windows);

pub(crate) fn open_cuda() -> Result<Library, String> {
    // SAFETY: loading the driver runs only its own initialisers.
    let mut opened = CUDA_LIBRARIES.iter().filter_map(|name| unsafe { Library::new(*name) }.ok());
    opened.next().ok_or_else(|| format!("could not load {}", CUDA_LIBRARIES.join(" or ")))
}

/// An EGL, GLX or WGL context, and the means to ask whether it is current.
pub(crate) struct NativeContext {
    handle: Handle,
    query: unsafe extern "system" fn() -> Handle,
    library: Library,
}

impl NativeContext {
    pub(crate) fn current() -> Option<Self> {
        CONTEXT_QUERIES.iter().find_map(|&(library, symbol)| {
            let library = open_loaded(library)?;
            // SAFETY: each of these takes nothing and returns a handle, on any thread.
            let query: unsafe extern "system" fn() -> Handle =
                *unsafe { library.get(symbol) }.ok()?;
            // SAFETY: as above.
            let handle = unsafe { query() };
            (handle != Handle::NULL).then_some(Self { handle, query, library })
        })
    }

    /// Fails if the context is on the GL 1.1 that Windows falls back to, and says why it may be.
    pub(crate) fn check_driver(&self) -> Result<(), Error> {
        check_gl_driver(&self.library)
    }

    /// The function `name`, given what the application's loader `found` for it.
    pub(crate) fn function(&self, name: &CStr, found: *const c_void) -> *const c_void {
        gl_function(&self.library, name, found)
    }

    pub(crate) fn is_current(&self) -> bool {
        // SAFETY: see `current`; the library is kept loaded.
        unsafe { (self.query)() == self.handle }
    }
}

pub(crate) fn is_wsl() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease");
    release.is_ok_and(|release| release.to_lowercase().contains("microsoft"))
}

pub(crate) fn is_container() -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| Path::new(marker).exists())
        || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}
