//! Linux's libraries.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};

use libloading::Library;

use crate::error::Result;

/// In cudarc's order, so that both find the same library.
pub(crate) const CUDA_LIBRARIES: &[&str] = &["libcuda.so", "libcuda.so.1"];

/// Each library that may have a current context, and the function that gives it.
pub(crate) const CONTEXT_QUERIES: &[(&str, &str)] = &[
    ("libEGL.so.1", "eglGetCurrentContext"),
    ("libGLX.so.0", "glXGetCurrentContext"),
    ("libGL.so.1", "glXGetCurrentContext"),
    // An application's own copy of ANGLE.
    ("libEGL.so", "eglGetCurrentContext"),
];

/// Opens a library only if the process has loaded it: one that is not loaded has no context.
pub(crate) fn open_loaded(name: &str) -> Option<Library> {
    use libloading::os::unix::{Library, RTLD_LAZY};
    const RTLD_NOLOAD: i32 = 4;
    // SAFETY: nothing is loaded, so no initialiser runs.
    unsafe { Library::open(Some(name), RTLD_LAZY | RTLD_NOLOAD) }.ok().map(Into::into)
}

/// EGL's and GLX's loaders find every function.
pub(crate) fn gl_function(_: &Library, _: &CStr, found: *const c_void) -> *const c_void {
    found
}

/// Linux has no fallback driver of its own.
pub(crate) fn check_gl_driver(_: &Library) -> Result<()> {
    Ok(())
}

pub(crate) fn has_nvidia_gl_libraries() -> bool {
    // SAFETY: loading the driver's libraries runs only their own initialisers. They stay loaded,
    // because they may have installed exit handlers.
    let loads = |name: &str| unsafe { Library::new(name) }.map(std::mem::forget).is_ok();
    loads("libEGL_nvidia.so.0") || loads("libGLX_nvidia.so.0")
}

pub(crate) fn is_remote_desktop() -> bool {
    false
}

/// Whether `atexit` runs our handlers while the other threads are still alive.
#[cfg(ipc)]
pub(crate) fn runs_exit_handlers_in_time() -> bool {
    true
}
