//! A file descriptor that CUDA exported.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};

use crate::error::{CudaCode, Error};

pub(crate) type Descriptor = std::os::fd::OwnedFd;

/// What CUDA's export writes.
pub(crate) type Exported = i32;

/// `CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR`.
pub(crate) const HANDLE_TYPE: u32 = 1;

/// An allocation's `win32HandleMetaData`.
pub(crate) fn security_attributes() -> Result<usize, Error> {
    Ok(0)
}

/// # Safety
/// `raw` is open and has no other owner.
pub(crate) unsafe fn own(raw: Exported) -> Result<Descriptor, Error> {
    // SAFETY: the caller's promise.
    let exported = unsafe { Descriptor::from_raw_fd(raw) };
    // Unlike CUDA's, the copy is closed on `exec`.
    let code = |error: std::io::Error| error.raw_os_error().unwrap_or(0) as u32;
    exported.try_clone().map_err(|error| Error::OutOfDescriptors { call: "dup", code: code(error) })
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
