//! The host-copy route: a buffer's bytes pass through the host.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::thread;

use cudarc::driver::CudaContext;

use crate::cuda::memory::{read, zero};
use crate::cuda::{DeviceMemory, PinnedMemory, Stream};
use crate::gl::buffer::{self, Filler};
use crate::gl::{Gl, GlObject};
use crate::{Error, Result};

/// Up to this size, GL's own upload from pinned memory is the fastest.
pub(super) const SMALL: usize = 1 << 20;
/// One core copies several times slower than the bus brings the bytes. So a larger buffer goes in
/// pieces of at least this size, each on a thread that lasts as long as its copy.
const LEAST_PIECE: usize = 2 << 20;
const MOST_PIECES: usize = 8;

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
            filler.fill(gl, (object, self.bytes), |target| {
                copy_in_pieces(bytes, target, |_, _| Ok(()))
            })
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
            filler.fill(gl, (object, self.bytes), |target| copy_in_pieces(bytes, target, download))
        };
        // SAFETY: the caller's promise leaves the bytes to us.
        unsafe { self.host.with_bytes(upload) }
    }
}

/// `prepare` gets each piece of `source`, and its offset, just before that piece is copied.
pub(super) fn copy_in_pieces(
    source: &mut [u8],
    target: &mut [u8],
    prepare: impl Fn(usize, &mut [u8]) -> Result<()>,
) -> Result<()> {
    let count = (source.len() / LEAST_PIECE).clamp(1, MOST_PIECES);
    let size = source.len().div_ceil(count).next_multiple_of(4096);
    let mut pieces: Vec<_> =
        source.chunks_mut(size).zip(target.chunks_mut(size)).map(Some).collect();
    let last = pieces.len() - 1;
    let copy = |piece: &mut Option<(&mut [u8], &mut [u8])>| {
        if let Some((source, target)) = piece.take() {
            target.copy_from_slice(source);
        }
    };
    thread::scope(|scope| {
        for (index, piece) in pieces.iter_mut().enumerate() {
            piece.iter_mut().try_for_each(|(source, _)| prepare(index * size, source))?;
            if index == last {
                copy(piece);
            } else {
                let _left_for_below = thread::Builder::new().spawn_scoped(scope, || copy(piece));
            }
        }
        Ok::<_, Error>(())
    })?;
    pieces.iter_mut().for_each(copy);
    Ok(())
}
