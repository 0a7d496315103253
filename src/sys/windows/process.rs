//! The process at the other end of a pipe, and the handles that it is given.
#![allow(unsafe_code)]

use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{
    CloseHandle, DUPLICATE_CLOSE_SOURCE, DUPLICATE_SAME_ACCESS, DuplicateHandle, HANDLE,
};
use windows_sys::Win32::System::Pipes::{GetNamedPipeClientProcessId, GetNamedPipeServerProcessId};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_DUP_HANDLE, PROCESS_QUERY_LIMITED_INFORMATION,
};

use super::pipe::Pipe;
use super::security::{check, this_process, user_of};

#[derive(Debug)]
pub(super) struct Process(OwnedHandle);

impl Process {
    pub(super) fn client_of(pipe: &Pipe) -> io::Result<Self> {
        Self::open(pipe, GetNamedPipeClientProcessId)
    }

    pub(super) fn server_of(pipe: &Pipe) -> io::Result<Self> {
        Self::open(pipe, GetNamedPipeServerProcessId)
    }

    fn open(
        pipe: &Pipe,
        ask: unsafe extern "system" fn(HANDLE, *mut u32) -> i32,
    ) -> io::Result<Self> {
        let mut id = 0;
        // SAFETY: the pipe is open.
        check(unsafe { ask(pipe.raw(), &mut id) })?;
        let open = |rights| {
            // SAFETY: the handle is new.
            let handle = unsafe { HandleOrNull::from_raw_handle(OpenProcess(rights, 0, id)) };
            handle.try_into().map(Self).map_err(|_| io::Error::last_os_error())
        };
        // An elevated process takes no handles from an ordinary one, but can still give them.
        open(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_DUP_HANDLE)
            .or_else(|_| open(PROCESS_QUERY_LIMITED_INFORMATION))
    }

    pub(super) fn is_of_this_user(&self) -> io::Result<bool> {
        Ok(user_of(self.0.as_raw_handle())? == user_of(this_process())?)
    }

    /// Gives it a copy of `handle`, and returns the copy's value there.
    pub(super) fn give(&self, handle: &OwnedHandle) -> io::Result<u32> {
        let mut copy = null_mut();
        let theirs = self.0.as_raw_handle();
        let source = handle.as_raw_handle();
        // SAFETY: all three handles are open.
        check(unsafe {
            DuplicateHandle(this_process(), source, theirs, &mut copy, 0, 0, DUPLICATE_SAME_ACCESS)
        })?;
        Ok(copy as u32)
    }

    /// Closes a handle that it was given. If the process has ended, there is nothing to do.
    ///
    /// # Safety
    /// The process has not been told of the handle, and never will be.
    pub(super) unsafe fn take_back(&self, given: u32) {
        let theirs = self.0.as_raw_handle();
        let mut ours = null_mut();
        let options = DUPLICATE_CLOSE_SOURCE | DUPLICATE_SAME_ACCESS;
        // Wine closes the source only when there is a process to move it to.
        // SAFETY: the caller's promise. The moved handle has no other owner.
        unsafe {
            if DuplicateHandle(theirs, given as _, this_process(), &mut ours, 0, 0, options) != 0 {
                CloseHandle(ours);
            }
        }
    }
}
