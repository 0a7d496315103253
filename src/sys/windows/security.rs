//! Who a process runs as, and a security descriptor that lets only this user in.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr::null_mut;
use std::sync::OnceLock;

use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidA, ConvertStringSecurityDescriptorToSecurityDescriptorA, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    GetTokenInformation, PSECURITY_DESCRIPTOR, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

/// Turns a `BOOL` into the thread's last error.
pub(super) fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) fn this_process() -> HANDLE {
    // SAFETY: it returns a constant.
    unsafe { GetCurrentProcess() }
}

/// The user's security identifier, as text.
pub(super) fn user_of(process: HANDLE) -> io::Result<String> {
    // Room for a `TOKEN_USER` and the longest identifier, aligned for the first.
    let mut buffer = [0usize; 16];
    let mut token = null_mut();
    let mut text = null_mut();
    // SAFETY: the buffer has the size that is given, and each result is freed once.
    unsafe {
        check(OpenProcessToken(process, TOKEN_QUERY, &mut token))?;
        let token = OwnedHandle::from_raw_handle(token);
        let bytes = size_of_val(&buffer) as u32;
        let user = buffer.as_mut_ptr().cast::<TOKEN_USER>();
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, user.cast(), bytes, &mut 0))?;
        check(ConvertSidToStringSidA((*user).User.Sid, &mut text))?;
        let user = CStr::from_ptr(text.cast()).to_string_lossy().into_owned();
        LocalFree(text.cast());
        Ok(user)
    }
}

/// It is made once, and never freed.
pub(super) fn only_this_user() -> io::Result<PSECURITY_DESCRIPTOR> {
    static ADDRESS: OnceLock<usize> = OnceLock::new();
    if let Some(&address) = ADDRESS.get() {
        return Ok(address as _);
    }
    // All access for the user, and nothing inherited.
    let text = CString::new(format!("D:P(A;;GA;;;{})", user_of(this_process())?))?;
    let mut descriptor = null_mut();
    // SAFETY: the text ends with a NUL.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorA(
            text.as_ptr().cast(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        )
    })?;
    Ok(*ADDRESS.get_or_init(|| descriptor as usize) as _)
}
