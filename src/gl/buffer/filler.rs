//! Lets the host write a whole buffer in GL's own memory, which spares `glBufferSubData`'s copy.
#![allow(unsafe_code)]

use glow::{COPY_WRITE_BUFFER, HasContext};

use super::{WRITE, copy, copy_first_byte, is_immutable, size};
use crate::Result;
use crate::gl::{Fence, Gl, GlObject, Kind};

/// Keeps what the fills of one buffer or image pass through.
#[derive(Debug, Default)]
pub(crate) struct Filler {
    staging: Option<Staging>,
}

/// A buffer that stays mapped.
#[derive(Debug)]
struct Staging {
    buffer: GlObject,
    address: *mut u8,
    bytes: usize,
    /// Follows the last copy out of it.
    fence: Option<Fence>,
}

impl Filler {
    /// `write` fills the `bytes` of a buffer that CUDA has not registered, and reads none of them. If
    /// it fails, the buffer's contents are undefined.
    pub(crate) fn fill(
        &mut self,
        gl: Gl<'_>,
        (buffer, bytes): (&GlObject, usize),
        write: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        // The next turn reports a buffer that was deleted or resized. This one must still end.
        if !buffer.exists(gl) || size(gl, buffer) != bytes {
            return Ok(());
        }
        if !Self::prefers_staging(gl) && !is_immutable(gl, buffer) {
            return fill_mapped(gl, buffer, bytes, write);
        }
        self.stage(gl, bytes, write, |staged| {
            copy(gl, staged, buffer, 0, bytes);
            // The application's next `glBufferSubData` would overtake that, unless GL reads the buffer after it.
            copy_first_byte(gl, buffer, staged);
            Ok(())
        })
    }

    /// NVIDIA's GL finds new host memory for each map and each upload, which takes longer than the copy.
    pub(crate) fn prefers_staging(gl: Gl<'_>) -> bool {
        gl.features().is_nvidia && gl.features().immutable_buffers
    }

    /// `write` fills a buffer of ours, and `read` queues GL's reads of it. The context has immutable
    /// buffers.
    pub(crate) fn stage(
        &mut self,
        gl: Gl<'_>,
        bytes: usize,
        write: impl FnOnce(&mut [u8]) -> Result<()>,
        read: impl FnOnce(&GlObject) -> Result<()>,
    ) -> Result<()> {
        let staging = match &mut self.staging {
            Some(staging) if staging.bytes == bytes => staging,
            other => other.insert(Staging::new(gl, bytes)?),
        };
        if let Some(fence) = &staging.fence {
            fence.wait(gl)?;
        }
        // SAFETY: that many bytes are mapped in this context, and GL has finished with them.
        write(unsafe { std::slice::from_raw_parts_mut(staging.address, bytes) })?;
        let queued = read(&staging.buffer);
        staging.fence = Some(Fence::new(gl)?);
        queued
    }
}

fn fill_mapped(
    gl: Gl<'_>,
    buffer: &GlObject,
    bytes: usize,
    write: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<()> {
    gl.barrier(glow::BUFFER_UPDATE_BARRIER_BIT);
    let _state = (gl.bind(WRITE, buffer.name()), gl.set_error_aside());
    let address = map(gl, bytes, glow::MAP_WRITE_BIT | glow::MAP_INVALIDATE_BUFFER_BIT)?;
    // SAFETY: that many bytes are mapped until the unmap.
    unsafe {
        let written = write(std::slice::from_raw_parts_mut(address, bytes));
        gl.unmap_buffer(COPY_WRITE_BUFFER);
        written
    }
}

/// Maps the start of the buffer that is bound for copies into it.
fn map(gl: Gl<'_>, bytes: usize, access: u32) -> Result<*mut u8> {
    // SAFETY: GL checks the range.
    let address =
        unsafe { (gl.raw().glMapBufferRange)(COPY_WRITE_BUFFER, 0, bytes as isize, access) };
    if address.is_null() { Err(gl.failure("glMapBufferRange")) } else { Ok(address.cast_mut()) }
}

impl Staging {
    /// The context has immutable buffers.
    fn new(gl: Gl<'_>, bytes: usize) -> Result<Self> {
        const ACCESS: u32 = glow::MAP_WRITE_BIT | glow::MAP_PERSISTENT_BIT | glow::MAP_COHERENT_BIT;
        let buffer = GlObject::create(gl, Kind::Buffer)?;
        let _state = (gl.bind(WRITE, buffer.name()), gl.set_error_aside());
        let raw = gl.raw();
        let allocate =
            if gl.features().is_es { raw.glBufferStorageEXT } else { raw.glBufferStorage };
        if let Some(allocate) = allocate {
            let flags = ACCESS | glow::CLIENT_STORAGE_BIT;
            // SAFETY: the context has the call, and there is no data.
            unsafe { allocate(COPY_WRITE_BUFFER, bytes as isize, std::ptr::null(), flags) };
        }
        // CUDA would copy twice as fast if this were page-locked. But the application may destroy its
        // context first, and CUDA would then take whatever comes to lie here for the locked pages.
        let address = map(gl, bytes, ACCESS)?;
        Ok(Self { buffer, address, bytes, fence: None })
    }
}
