//! A handle that CUDA exported.
#![allow(unsafe_code)]

use std::os::windows::io::{AsRawHandle, FromRawHandle, IntoRawHandle, OwnedHandle};

use crate::error::{Error, Result};

pub(crate) type Descriptor = OwnedHandle;

/// # Safety
/// `raw` is open and has no other owner.
pub(crate) unsafe fn own(raw: i32) -> Result<Descriptor> {
    // SAFETY: the caller's promise.
    Ok(unsafe { Descriptor::from_raw_handle(raw as _) })
}

/// Windows keeps every handle's value within 32 bits.
pub(crate) fn raw(descriptor: &Descriptor) -> i32 {
    descriptor.as_raw_handle() as i32
}

pub(crate) fn give_away(descriptor: Descriptor) -> i32 {
    descriptor.into_raw_handle() as i32
}

/// A process can have millions of handles, so a shortage of them is never the cause.
pub(crate) fn blame_shortage(error: Error) -> Error {
    error
}
