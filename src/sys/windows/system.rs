//! Windows' libraries, and the kind of session.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};

use libloading::Library;
use windows_sys::Win32::UI::WindowsAndMessaging::{GetSystemMetrics, SM_REMOTESESSION};

use crate::error::{Cause, Diagnosis, Result};

pub(crate) const CUDA_LIBRARIES: &[&str] = &["nvcuda.dll"];

/// Each library that may have a current context, and the function that gives it. The second is ANGLE.
pub(crate) const CONTEXT_QUERIES: &[(&str, &str)] =
    &[("opengl32.dll", "wglGetCurrentContext"), ("libEGL.dll", "eglGetCurrentContext")];

/// Opens a library only if the process has loaded it: one that is not loaded has no context.
pub(crate) fn open_loaded(name: &str) -> Option<Library> {
    libloading::os::windows::Library::open_already_loaded(name).ok().map(Into::into)
}

/// `wglGetProcAddress` does not find GL 1.1's functions, which the context's `library` exports.
pub(crate) fn gl_function(library: &Library, name: &CStr, found: *const c_void) -> *const c_void {
    // Some drivers give 1, 2, 3 or -1 for a function that they lack.
    if !(-1..=3).contains(&(found as isize)) {
        return found;
    }
    // SAFETY: only the address is taken.
    unsafe { library.get::<*const c_void>(name) }.map_or(std::ptr::null(), |function| *function)
}

/// Fails if the current context, of `library`, is on the GL 1.1 that Windows falls back to.
pub(crate) fn check_gl_driver(library: &Library) -> Result<()> {
    type GetString = unsafe extern "system" fn(u32) -> *const c_char;
    // SAFETY: the signature is GL's. The result is null, or a string that lives as long as the context.
    let is_fallback = unsafe {
        let Ok(get_string) = library.get::<GetString>("glGetString") else { return Ok(()) };
        let renderer = get_string(glow::RENDERER);
        !renderer.is_null() && CStr::from_ptr(renderer) == c"GDI Generic"
    };
    if !is_fallback {
        return Ok(());
    }
    let cause = if is_remote_desktop() { Cause::RemoteDesktop } else { Cause::BasicDisplayDriver };
    let evidence = "GL renderer: GDI Generic; its GL 1.1 is too old even for host copies";
    Err(Diagnosis::new(cause, vec![evidence.into()]).into())
}

/// They are part of every driver.
pub(crate) fn has_nvidia_gl_libraries() -> bool {
    true
}

pub(crate) fn is_remote_desktop() -> bool {
    // SAFETY: a plain query.
    unsafe { GetSystemMetrics(SM_REMOTESESSION) != 0 }
}

/// Whether `atexit` runs our handlers while the other threads are still alive. A DLL's run after
/// those threads were killed, perhaps with locks held.
#[cfg(ipc)]
pub(crate) fn runs_exit_handlers_in_time() -> bool {
    use windows_sys::Win32::System::LibraryLoader::{
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
        GetModuleHandleExW, GetModuleHandleW,
    };

    static IN_OUR_MODULE: u16 = 0;
    let flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    let mut ours = std::ptr::null_mut();
    // SAFETY: with that flag the name is only an address. Both calls are plain queries.
    unsafe {
        GetModuleHandleExW(flags, &IN_OUR_MODULE, &mut ours);
        ours == GetModuleHandleW(std::ptr::null())
    }
}
