//! Work that is due when the process exits.
#![allow(unsafe_code)]

use super::os::system::runs_exit_handlers_in_time;

// SAFETY: that is the C library's signature, and it takes any such function.
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
}

/// Handlers run in reverse order, so this one runs before those of a driver that has been started.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    if runs_exit_handlers_in_time() {
        let _it_fails_only_with_no_memory = atexit(handler);
    }
}
