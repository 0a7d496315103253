//! The CUDA driver, loaded at run time.
//!
//! Many of these are in cudarc too, but there a missing library or symbol panics, and a code that
//! it does not know is undefined behaviour. Here each is an error that names the call.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use libloading::Library;

use super::cuda_types::{
    AccessDescriptor, AllocationProperties, ArrayDescriptor, ArrayResource, Copy3d, DevicePointer,
    ExternalArray, ExternalMemory, Handle, MemoryRequirements, StreamCallback, TextureDescriptor,
};
use super::platform;
use super::platform::descriptor::{Exported, blame_shortage};
use crate::{Cause, CudaCode, Diagnosis, Error, Result};

macro_rules! driver_calls {
    ($($name:ident $($version:ident)? ($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Driver {
            $($name: Option<unsafe extern "system" fn($($type),*) -> u32>,)*
            _library: Library,
        }

        impl Driver {
            fn bind(library: Library) -> Self {
                Self {
                    // SAFETY: the signatures are those of cuda.h and cudaGL.h, and the library is kept.
                    $($name: unsafe {
                        library.get(concat!(stringify!($name), $("_", stringify!($version))?)).ok().map(|f| *f)
                    },)*
                    _library: library,
                }
            }
        }

        $(
            // Which calls are in use depends on the platform and the features.
            #[allow(non_snake_case, clippy::too_many_arguments, dead_code)]
            pub(crate) unsafe fn $name($($argument: $type),*) -> Result<()> {
                let call = driver()?.$name.ok_or_else(|| missing(stringify!($name)))?;
                // SAFETY: the caller keeps the call's documented contract.
                match unsafe { call($($argument),*) } {
                    0 => Ok(()),
                    code => Err(blame_shortage(Error::cuda(stringify!($name), CudaCode(code)))),
                }
            }
        )*
    };
}

driver_calls! {
    cuInit(flags: u32);
    cuDriverGetVersion(version: &mut i32);
    cuDeviceGetCount(count: &mut i32);
    cuDeviceGet(device: &mut i32, ordinal: i32);
    cuDeviceGetAttribute(value: &mut i32, attribute: u32, device: i32);
    cuDeviceGetName(name: *mut c_char, capacity: i32, device: i32);
    cuDeviceGetUuid(uuid: &mut [u8; 16], device: i32);
    cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: i32);
    cuThreadExchangeStreamCaptureMode(mode: &mut u32);
    cuCtxGetCurrent(context: &mut Handle);
    cuCtxSetCurrent(context: Handle);
    cuCtxGetDevice(device: &mut i32);
    cuCtxSynchronize();
    cuCtxRecordEvent(context: Handle, event: Handle);

    cuStreamCreateWithPriority(stream: &mut Handle, flags: u32, priority: i32);
    cuStreamDestroy v2(stream: Handle);
    cuStreamIsCapturing(stream: Handle, status: &mut u32);
    cuStreamQuery(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
    cuStreamAddCallback(stream: Handle, callback: StreamCallback, data: *mut c_void, flags: u32);
    cuEventCreate(event: &mut Handle, flags: u32);
    cuEventDestroy v2(event: Handle);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventQuery(event: Handle);
    cuEventSynchronize(event: Handle);

    cuPointerGetAttributes(count: u32, names: *const u32, values: *const *mut c_void, pointer: DevicePointer);
    cuMemGetInfo v2(free: &mut usize, total: &mut usize);
    cuMemAlloc v2(pointer: &mut DevicePointer, bytes: usize);
    cuMemFree v2(pointer: DevicePointer);
    cuMemHostAlloc(pointer: &mut Handle, bytes: usize, flags: u32);
    cuMemFreeHost(pointer: Handle);
    cuMemHostRegister v2(address: usize, bytes: usize, flags: u32);
    cuMemHostUnregister(address: usize);
    cuMemHostGetDevicePointer v2(pointer: &mut DevicePointer, address: usize, flags: u32);
    cuMemsetD8Async(target: DevicePointer, value: u8, bytes: usize, stream: Handle);
    cuMemcpyHtoDAsync v2(target: DevicePointer, source: *const u8, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync v2(target: *mut u8, source: DevicePointer, bytes: usize, stream: Handle);
    cuMemcpyDtoDAsync v2(target: DevicePointer, source: DevicePointer, bytes: usize, stream: Handle);
    cuMemcpy3DAsync v2(copy: &Copy3d, stream: Handle);

    cuArray3DCreate v2(array: &mut Handle, descriptor: &ArrayDescriptor);
    cuArray3DGetDescriptor v2(descriptor: &mut ArrayDescriptor, array: Handle);
    cuArrayDestroy(array: Handle);
    cuMipmappedArrayCreate(chain: &mut Handle, descriptor: &ArrayDescriptor, levels: u32);
    cuMipmappedArrayGetLevel(array: &mut Handle, chain: Handle, level: u32);
    cuMipmappedArrayGetMemoryRequirements(needs: &mut MemoryRequirements, chain: Handle, device: i32);
    cuMipmappedArrayDestroy(chain: Handle);
    cuImportExternalMemory(memory: &mut Handle, descriptor: &ExternalMemory);
    cuExternalMemoryGetMappedMipmappedArray(chain: &mut Handle, memory: Handle, descriptor: &ExternalArray);
    cuDestroyExternalMemory(memory: Handle);
    cuSurfObjectCreate(surface: &mut u64, resource: &ArrayResource);
    cuSurfObjectDestroy(surface: u64);
    cuTexObjectCreate(texture: &mut u64, resource: &ArrayResource, sampling: &TextureDescriptor, view: Handle);
    cuTexObjectDestroy(texture: u64);

    cuModuleLoadData(module: &mut Handle, image: *const c_char);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char);
    cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: Handle, arguments: *mut *mut c_void, extra: Handle
    );

    cuGLGetDevices v2(count: &mut u32, devices: *mut i32, capacity: u32, list: u32);
    cuGraphicsGLRegisterBuffer(resource: &mut Handle, buffer: u32, flags: u32);
    cuGraphicsGLRegisterImage(resource: &mut Handle, image: u32, target: u32, flags: u32);
    cuGraphicsUnregisterResource(resource: Handle);
    cuGraphicsMapResources(count: u32, resources: *const Handle, stream: Handle);
    cuGraphicsUnmapResources(count: u32, resources: *const Handle, stream: Handle);
    cuGraphicsResourceGetMappedPointer v2(pointer: &mut DevicePointer, bytes: &mut usize, resource: Handle);
    cuGraphicsResourceGetMappedMipmappedArray(chain: &mut Handle, resource: Handle);
    cuGraphicsSubResourceGetMappedArray(array: &mut Handle, resource: Handle, layer: u32, level: u32);

    cuMemGetAllocationGranularity(granularity: &mut usize, properties: &AllocationProperties, option: u32);
    cuMemCreate(allocation: &mut u64, bytes: usize, properties: &AllocationProperties, flags: u64);
    cuMemRelease(allocation: u64);
    cuMemAddressReserve(pointer: &mut DevicePointer, bytes: usize, alignment: usize, hint: DevicePointer, flags: u64);
    cuMemAddressFree(pointer: DevicePointer, bytes: usize);
    cuMemMap(pointer: DevicePointer, bytes: usize, offset: usize, allocation: u64, flags: u64);
    cuMemUnmap(pointer: DevicePointer, bytes: usize);
    cuMemSetAccess(pointer: DevicePointer, bytes: usize, access: &AccessDescriptor, count: usize);
    cuMemExportToShareableHandle(descriptor: &mut Exported, allocation: u64, handle_type: u32, flags: u64);
    cuMemImportFromShareableHandle(allocation: &mut u64, descriptor: usize, handle_type: u32);
    cuIpcGetMemHandle(handle: &mut [u8; 64], pointer: DevicePointer);
}

fn driver() -> Result<&'static Driver> {
    static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();
    let driver = DRIVER.get_or_init(|| platform::open_cuda().map(Driver::bind));
    driver.as_ref().map_err(|detail| Error::NoDriver { detail: detail.clone() })
}

#[cold]
fn missing(call: &'static str) -> Error {
    let evidence = vec![format!("the driver has no {call}")];
    Diagnosis { call: Some(call), ..Diagnosis::new(Cause::DriverTooOld, evidence) }.into()
}
