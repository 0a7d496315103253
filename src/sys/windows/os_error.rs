//! A failed system call as an error of ours.

use std::io;

use windows_sys::Win32::Foundation::ERROR_INVALID_PARAMETER;

use crate::error::Error;
use crate::error::ipc::IpcError;

pub(super) fn code_of(error: &io::Error) -> u32 {
    error.raw_os_error().map_or(ERROR_INVALID_PARAMETER, |code| code as u32)
}

pub(super) fn failed(call: &'static str, code: u32) -> Error {
    IpcError::Os { call, errno: code as i32 }.into()
}

pub(crate) fn io_failed(call: &'static str) -> impl Fn(io::Error) -> Error {
    move |error| failed(call, code_of(&error))
}

pub(super) fn last_error(call: &'static str) -> Error {
    io_failed(call)(io::Error::last_os_error())
}
