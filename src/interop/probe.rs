//! Finds out whether a route works by using it.

use std::rc::Rc;
use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::Route;
use super::exchange::GlHalf;
use crate::cuda::memory;
use crate::cuda::stream::PrivateStream;
use crate::diagnose::facts::is_memory_low;
use crate::error::{Error, Result};
use crate::gl::buffer;
use crate::gl::context::Gl;
use crate::gl::fence::Fence;
use crate::gl::memory::{no_memory_objects, read_through_host_copy};

const BYTES: usize = 64 << 10;

/// Registers a buffer. Nothing is mapped, so this does not wait behind the application's kernels.
pub(super) fn try_mapped(gl: Gl<'_>, cuda: &Arc<CudaContext>) -> Result<()> {
    GlHalf::new(gl, cuda, Route::Mapped, BYTES, &Rc::new(PrivateStream::new(cuda)?)).map(drop)
}

/// The extension asks for semaphores where this route uses fences and events, so it is tested:
/// twice each way, since a stale host copy of GL's would show only the second time.
pub(super) fn try_shared(gl: Gl<'_>, cuda: &Arc<CudaContext>) -> Result<()> {
    if crate::sys::platform::IS_WINDOWS || !gl.features().memory_descriptors {
        return Err(no_memory_objects());
    }
    let stream = Rc::new(PrivateStream::new(cuda)?);
    let storage =
        GlHalf::new(gl, cuda, Route::Shared, BYTES, &stream).map_err(|error| match error {
            // Mesa says "out of memory" of any descriptor that it cannot import.
            Error::OutOfMemory { call, code: code @ glow::OUT_OF_MEMORY }
                if !is_memory_low(cuda) =>
            {
                Error::Unsupported(format!(
                    "the Shared route failed its self-test: {call} gave GL error {code:#06x}"
                ))
            }
            error => error,
        })?;
    let (pointer, object) = (storage.cuda().pointer(), storage.object());
    let mut seen = vec![0; BYTES];
    let expect = |seen: &[u8], value: u8, reader: &str| {
        let wrong = || {
            Error::Unsupported(format!(
                "the Shared route failed its self-test: {reader} missed a write"
            ))
        };
        seen.iter().all(|&byte| byte == value).then_some(()).ok_or_else(wrong)
    };
    for value in [0x5a, 0xc3] {
        // SAFETY: the storage has that size, and waits for the fill before it is freed.
        unsafe { memory::fill(pointer, value, BYTES, stream.get()) }?;
        storage.cuda().end(stream.get(), false)?;
        storage.cuda().wait()?;
        // SAFETY: CUDA's work has just been waited for.
        unsafe { storage.to_gl(gl, true) }?;
        read_through_host_copy(gl, object, &mut seen)?;
        expect(&seen, value, "GL")?;

        buffer::write(gl, object, 0, &[!value; BYTES / 2])?;
        Fence::finish(gl)?;
        // SAFETY: the storage has that size.
        unsafe { memory::read(pointer, &mut seen, stream.get()) }?;
        expect(&seen[..BYTES / 2], !value, "CUDA")?;
        expect(&seen[BYTES / 2..], value, "GL")?;
    }
    Ok(())
}
