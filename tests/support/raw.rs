//! The driver's interop calls, with nothing in between.

use std::ffi::c_void;
use std::sync::LazyLock;

use libloading::Library;

pub type Handle = *mut c_void;

pub fn symbol<F: Copy>(name: &str) -> Option<F> {
    static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
        let names = ["libcuda.so", "libcuda.so.1", "nvcuda.dll"];
        names.into_iter().find_map(|name| unsafe { Library::new(name) }.ok())
    });
    unsafe { LIBRARY.as_ref()?.get::<F>(name) }.ok().map(|symbol| *symbol)
}

macro_rules! raw_calls {
    ($($name:ident = $symbol:literal ($($argument:ident: $type:ty),*);)*) => {$(
        pub unsafe fn $name($($argument: $type),*) -> u32 {
            static CALL: LazyLock<unsafe extern "C" fn($($type),*) -> u32> = LazyLock::new(|| symbol($symbol).unwrap());
            unsafe { CALL($($argument),*) }
        }
    )*};
}

raw_calls! {
    register_buffer = "cuGraphicsGLRegisterBuffer" (resource: &mut Handle, name: u32, flags: u32);
    register_image = "cuGraphicsGLRegisterImage" (resource: &mut Handle, name: u32, target: u32, flags: u32);
    unregister = "cuGraphicsUnregisterResource" (resource: Handle);
    map = "cuGraphicsMapResources" (count: u32, resources: *const Handle, stream: Handle);
    unmap = "cuGraphicsUnmapResources" (count: u32, resources: *const Handle, stream: Handle);
    pointer = "cuGraphicsResourceGetMappedPointer_v2" (pointer: &mut u64, bytes: &mut usize, resource: Handle);
    create_context = "cuCtxCreate_v2" (context: &mut Handle, flags: u32, device: i32);
    destroy_context = "cuCtxDestroy_v2" (context: Handle);
    ipc_handle = "cuIpcGetMemHandle" (handle: &mut [u8; 64], pointer: u64);
}
