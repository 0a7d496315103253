//! A handle that CUDA exported.
#![allow(unsafe_code)]

use std::os::windows::io::{AsRawHandle, FromRawHandle, IntoRawHandle, OwnedHandle};
use std::sync::OnceLock;

use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;

use super::security::only_this_user;
use crate::error::{Error, Result};

pub(crate) type Descriptor = OwnedHandle;

/// What CUDA's export writes: a `HANDLE`.
pub(crate) type Exported = isize;

/// `CU_MEM_HANDLE_TYPE_WIN32`.
pub(crate) const HANDLE_TYPE: u32 = 2;

/// An allocation's `win32HandleMetaData`, which says who may be given it. It is never freed.
pub(crate) fn security_attributes() -> Result<usize> {
    static ADDRESS: OnceLock<usize> = OnceLock::new();
    let descriptor = only_this_user().map_err(|error| {
        Error::Unsupported(format!("Windows gives no security descriptor for this user: {error}"))
    })?;
    Ok(*ADDRESS.get_or_init(|| {
        let attributes = OBJECT_ATTRIBUTES {
            Length: size_of::<OBJECT_ATTRIBUTES>() as u32,
            SecurityDescriptor: descriptor.cast(),
            ..Default::default()
        };
        Box::into_raw(Box::new(attributes)) as usize
    }))
}

/// # Safety
/// `raw` is open and has no other owner.
pub(crate) unsafe fn own(raw: Exported) -> Result<Descriptor> {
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
