//! The host-copy route: a buffer's bytes pass through the host.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::pieces;
use crate::Result;
use crate::cuda::memory::{read, zero};
use crate::cuda::{DeviceMemory, PinnedMemory, Stream};
use crate::gl::buffer::{self, Filler};
use crate::gl::{Gl, GlObject};

/// Up to this size, GL's own upload from pinned memory is the fastest.
pub(super) const SMALL: usize = 1 << 20;

/// Device memory and pinned memory of one size. Its owner waits for the copies before dropping it.
#[derive(Debug)]
pub(super) struct Mirror {
    pub device: DeviceMemory,
    host: PinnedMemory,
    bytes: usize,
}

impl Mirror {
    pub(super) fn new(cuda: &Arc<CudaContext>, bytes: usize, stream: Stream<'_>) -> Result<Self> {
        let device = DeviceMemory::new(cuda, bytes)?;
        let host = PinnedMemory::new(cuda, bytes)?;
        // SAFETY: it was just allocated, at that size.
        unsafe { zero(device.pointer(), bytes, stream) }?;
        Ok(Self { device, host, bytes })
    }

    pub(super) fn host_to_device(&self, stream: Stream<'_>) -> Result<()> {
        // SAFETY: both sides have one size, and outlive the copy.
        unsafe { self.host.copy_to_device(self.device.pointer(), stream) }
    }

    pub(super) fn device_to_host(&self, stream: Stream<'_>) -> Result<()> {
        // SAFETY: both sides have one size, and outlive the copy.
        unsafe { self.host.copy_from_device(self.device.pointer(), stream) }
    }

    /// # Safety
    /// No copy to or from the device is queued, or is started meanwhile.
    pub(super) unsafe fn gl_to_host(&self, gl: Gl<'_>, object: &GlObject) -> Result<()> {
        // SAFETY: the caller's promise leaves the bytes to us.
        unsafe { self.host.with_bytes(|bytes| buffer::read(gl, object, bytes)) }
    }

    /// # Safety
    /// As for [`gl_to_host`](Self::gl_to_host).
    pub(super) unsafe fn host_to_gl(
        &self,
        gl: Gl<'_>,
        object: &GlObject,
        filler: &mut Filler,
    ) -> Result<()> {
        let upload = |bytes: &mut [u8]| {
            if !self.is_large() {
                return buffer::write(gl, object, 0, bytes);
            }
            filler.fill(gl, (object, self.bytes), |target| pieces::copy(bytes, target))
        };
        // SAFETY: the caller's promise leaves the bytes to us.
        unsafe { self.host.with_bytes(upload) }
    }

    /// Whether [`device_to_gl`](Self::device_to_gl) is faster than one copy after the other.
    pub(super) fn is_large(&self) -> bool {
        self.bytes > SMALL
    }

    /// Both steps at once: one piece goes to GL while the next comes from the device.
    ///
    /// # Safety
    /// As for [`gl_to_host`](Self::gl_to_host), and `stream` comes after all work on the device memory.
    pub(super) unsafe fn device_to_gl(
        &self,
        gl: Gl<'_>,
        object: &GlObject,
        filler: &mut Filler,
        stream: Stream<'_>,
    ) -> Result<()> {
        let download = |offset: usize, piece: &mut [u8]| {
            // SAFETY: both sides have one size.
            unsafe { read(self.device.pointer() + offset as u64, piece, stream) }
        };
        let upload = |bytes: &mut [u8]| {
            filler.fill(gl, (object, self.bytes), |target| {
                pieces::fetch_and_copy(bytes, target, download)
            })
        };
        // SAFETY: the caller's promise leaves the bytes to us.
        unsafe { self.host.with_bytes(upload) }
    }
}
