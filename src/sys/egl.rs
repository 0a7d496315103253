//! EGL's fences. Unlike GL's, they can be asked from a thread that has no context.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use libloading::Library;

use super::cuda_types::Handle;
use super::os::system::open_loaded;

const SYNC_FENCE: u32 = 0x30f9;
const TIMEOUT_EXPIRED: i32 = 0x30f5;
const CONDITION_SATISFIED: i32 = 0x30f6;

#[derive(Debug)]
struct Egl {
    current_display: unsafe extern "system" fn() -> Handle,
    create: unsafe extern "system" fn(Handle, u32, *const isize) -> Handle,
    wait: unsafe extern "system" fn(Handle, Handle, i32, u64) -> i32,
    destroy: unsafe extern "system" fn(Handle, Handle) -> u32,
    _library: Library,
}

impl Egl {
    /// `None` while the process has not loaded EGL 1.5.
    fn get() -> Option<&'static Self> {
        static EGL: OnceLock<Egl> = OnceLock::new();
        if let Some(egl) = EGL.get() {
            return Some(egl);
        }
        let egl = Self::load()?;
        Some(EGL.get_or_init(|| egl))
    }

    fn load() -> Option<Self> {
        type Find = unsafe extern "system" fn(*const c_char) -> *const c_void;

        /// # Safety
        /// `F` is the type of the function of that name.
        unsafe fn function<F>(find: Find, name: &CStr) -> Option<F> {
            // SAFETY: the caller's promise, and the address is not null.
            unsafe {
                let address = find(name.as_ptr());
                (!address.is_null()).then(|| std::mem::transmute_copy(&address))
            }
        }

        let library = open_loaded("libEGL.so.1")?;
        // SAFETY: the types are the specification's, and the library is kept.
        unsafe {
            let find: Find = *library.get("eglGetProcAddress").ok()?;
            Some(Self {
                current_display: function(find, c"eglGetCurrentDisplay")?,
                create: function(find, c"eglCreateSync")?,
                wait: function(find, c"eglClientWaitSync")?,
                destroy: function(find, c"eglDestroySync")?,
                _library: library,
            })
        }
    }
}

/// EGL checks its handles, so this is safe to use even after its context or display has gone.
#[derive(Debug)]
pub(crate) struct EglFence {
    egl: &'static Egl,
    display: Handle,
    sync: Handle,
}

impl EglFence {
    /// Follows the commands so far of the current context, if that is EGL's and has fences.
    pub(crate) fn new() -> Option<Self> {
        let egl = Egl::get()?;
        // SAFETY: the call takes nothing.
        let display = unsafe { (egl.current_display)() };
        if display == Handle::NULL {
            return None;
        }
        // SAFETY: a null list has no attributes.
        let sync = unsafe { (egl.create)(display, SYNC_FENCE, std::ptr::null()) };
        (sync != Handle::NULL).then(|| Self { egl, display, sync })
    }

    /// `None` if EGL no longer knows it.
    pub(crate) fn has_passed(&self) -> Option<bool> {
        // SAFETY: EGL checks both handles.
        match unsafe { (self.egl.wait)(self.display, self.sync, 0, 0) } {
            CONDITION_SATISFIED => Some(true),
            TIMEOUT_EXPIRED => Some(false),
            _ => None,
        }
    }
}

impl Drop for EglFence {
    fn drop(&mut self) {
        // SAFETY: EGL checks both handles.
        unsafe { (self.egl.destroy)(self.display, self.sync) };
    }
}
