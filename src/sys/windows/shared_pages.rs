//! Host memory that another process can map: a view of a section.
#![allow(unsafe_code)]

use std::os::windows::io::{AsRawHandle, HandleOrNull};
use std::ptr::null;

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile, PAGE_READWRITE,
    UnmapViewOfFile,
};

use super::descriptor::Descriptor;

#[derive(Debug)]
pub(crate) struct SharedPages {
    address: usize,
}

impl SharedPages {
    /// Zeroed memory for [`map`](Self::map), if Windows has that much.
    pub(crate) fn create(bytes: usize) -> Option<Descriptor> {
        let high = (bytes as u64 >> 32) as u32;
        let low = bytes as u32;
        // SAFETY: the handle is new. With no name, only a process that is given it can open it.
        let section = unsafe {
            let paging_file = INVALID_HANDLE_VALUE;
            let new = CreateFileMappingW(paging_file, null(), PAGE_READWRITE, high, low, null());
            HandleOrNull::from_raw_handle(new)
        };
        section.try_into().ok()
    }

    /// `None` unless `memory` is a section of at least that size.
    pub(crate) fn map(memory: &Descriptor, bytes: usize) -> Option<Self> {
        // SAFETY: Windows checks the handle and the size, and chooses a free address.
        let view = unsafe { MapViewOfFile(memory.as_raw_handle(), FILE_MAP_WRITE, 0, 0, bytes) };
        (!view.Value.is_null()).then(|| Self { address: view.Value as usize })
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }
}

impl Drop for SharedPages {
    fn drop(&mut self) {
        // SAFETY: the view is ours, and no reference into it exists.
        unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.address as _ }) };
    }
}
