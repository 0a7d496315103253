//! The driver's structures. cudarc's copies change shape with its version features; the ABI does not.
#![allow(unsafe_code)]

use std::ffi::c_void;

/// An opaque driver handle: context, stream, event, array, module, function or graphics resource.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[repr(transparent)]
pub(crate) struct Handle(pub usize);

impl Handle {
    pub(crate) const NULL: Self = Self(0);
    /// `CU_STREAM_LEGACY`, which is ordered both ways with every per-thread stream of its context.
    pub(crate) const LEGACY_STREAM: Self = Self(1);
    /// `CU_STREAM_PER_THREAD`, which is a different stream on each thread.
    pub(crate) const PER_THREAD_STREAM: Self = Self(2);
}

impl<T> From<*mut T> for Handle {
    fn from(pointer: *mut T) -> Self {
        Self(pointer as usize)
    }
}

pub(crate) type DevicePointer = u64;
pub(crate) type StreamCallback = unsafe extern "system" fn(Handle, u32, *mut c_void);

/// One side of a [`Copy3d`].
#[derive(Default, Clone, Copy)]
#[repr(C)]
pub(crate) struct CopySide {
    pub x_bytes: usize,
    pub y: usize,
    pub z: usize,
    pub level: usize,
    pub memory_type: u32,
    pub host: usize,
    pub device: DevicePointer,
    pub array: Handle,
    pub reserved: usize,
    pub pitch: usize,
    pub height: usize,
}

/// `CUDA_MEMCPY3D`.
#[repr(C)]
pub(crate) struct Copy3d {
    pub source: CopySide,
    pub target: CopySide,
    pub width_bytes: usize,
    pub height: usize,
    pub depth: usize,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Debug, Default, Clone, Copy)]
#[repr(C)]
pub(crate) struct ArrayDescriptor {
    pub width: usize,
    pub height: usize,
    pub depth: usize,
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

/// `CUDA_ARRAY_MEMORY_REQUIREMENTS`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct MemoryRequirements {
    pub bytes: usize,
    pub alignment: usize,
    pub reserved: [u32; 4],
}

/// `CUDA_EXTERNAL_MEMORY_HANDLE_DESC`, for a file descriptor.
#[derive(Default)]
#[repr(C)]
pub(crate) struct ExternalMemory {
    pub kind: u32,
    pub padding: u32,
    pub descriptor: i32,
    pub rest_of_union: [u32; 3],
    pub bytes: u64,
    pub flags: u32,
    pub reserved: [u32; 16],
}

/// `CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct ExternalArray {
    pub offset: u64,
    pub array: ArrayDescriptor,
    pub levels: u32,
    pub reserved: [u32; 16],
}

/// `CUDA_RESOURCE_DESC`, for an array or a mipmapped array.
#[derive(Default)]
#[repr(C)]
pub(crate) struct ArrayResource {
    pub kind: u32,
    pub array: Handle,
    pub rest_of_union: [u64; 15],
    pub flags: u32,
}

/// `CUDA_TEXTURE_DESC`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct TextureDescriptor {
    pub address_modes: [u32; 3],
    pub filter_mode: u32,
    pub flags: u32,
    pub anisotropy: u32,
    pub level_filter_mode: u32,
    /// The bits of three floats: the bias, and the first and last level that can be sampled.
    pub levels: [u32; 3],
    pub rest: [u32; 16],
}

/// `CUmemLocation`.
#[derive(Default, Clone, Copy)]
#[repr(C)]
pub(crate) struct Location {
    pub kind: u32,
    pub id: i32,
}

/// `CUmemAllocationProp`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct AllocationProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
    pub win32_metadata: usize,
    pub flags: [u8; 8],
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub(crate) struct AccessDescriptor {
    pub location: Location,
    pub flags: u32,
}

#[cfg(target_pointer_width = "64")]
const _: () = assert!(
    size_of::<Copy3d>() == 200
        && size_of::<ExternalMemory>() == 104
        && size_of::<ExternalArray>() == 120
        && size_of::<ArrayResource>() == 144
        && size_of::<TextureDescriptor>() == 104
        && size_of::<AllocationProperties>() == 32
);
