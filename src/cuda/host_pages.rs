//! Host memory that kernels of several processes reach, for a driver that cannot share its own.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::Owned;
use super::context::bind;
use crate::Result;
use crate::sys::cuda as sys;
use crate::sys::cuda_types::DevicePointer;
use crate::sys::platform::SharedPages;

#[derive(Debug)]
pub(super) struct HostPages {
    // Dropped in this order.
    registration: Owned<usize>,
    _pages: SharedPages,
    pub pointer: DevicePointer,
}

impl HostPages {
    /// Locks the first `bytes` of `pages`, and maps them for the GPU.
    pub(super) fn new(cuda: &Arc<CudaContext>, pages: SharedPages, bytes: usize) -> Result<Self> {
        const DEVICE_MAP: u32 = 2;
        let _bound = bind(cuda)?;
        let mut pointer = 0;
        // SAFETY: the pages outlive their registration.
        let registration = unsafe {
            let register = |address: &mut usize| {
                *address = pages.address();
                sys::cuMemHostRegister(*address, bytes, DEVICE_MAP)
            };
            Owned::new(cuda, register, sys::cuMemHostUnregister)
        }?;
        // SAFETY: a plain query.
        unsafe { sys::cuMemHostGetDevicePointer(&mut pointer, pages.address(), 0) }?;
        Ok(Self { registration, _pages: pages, pointer })
    }

    pub(super) fn cuda(&self) -> &Arc<CudaContext> {
        self.registration.cuda()
    }
}
