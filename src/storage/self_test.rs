//! Finds out whether a route works by using it.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::{Contents, Route, Storage};
use crate::cuda::{PrivateStream, memory};
use crate::diagnose::facts::is_memory_low;
use crate::gl::image::imported::{no_memory_objects, read_through_host_copy};
use crate::gl::{Fence, Gl, buffer};
use crate::{Error, Result};

const BYTES: usize = 64 << 10;

/// Registers a buffer. Nothing is mapped, so this does not wait behind the application's kernels.
pub(crate) fn mapped(gl: Gl<'_>, stream: &Arc<PrivateStream>) -> Result<()> {
    Storage::create(gl, Route::Mapped, BYTES, stream).map(drop)
}

/// The extension asks for semaphores where this route uses fences and events, so it is tested:
/// twice each way, since a stale host copy of GL's would show only the second time.
pub(crate) fn shared(gl: Gl<'_>, stream: &Arc<PrivateStream>) -> Result<()> {
    let failed = |how| Error::Unsupported(format!("the Shared route failed its self-test: {how}"));
    if !gl.features().memory_descriptors {
        return Err(no_memory_objects());
    }
    let storage = match Storage::create(gl, Route::Shared, BYTES, stream) {
        // Mesa says "out of memory" of any descriptor that it cannot import.
        Err(Error::OutOfMemory { call, code: code @ glow::OUT_OF_MEMORY })
            if !is_memory_low(stream.cuda()) =>
        {
            return Err(failed(format!("{call} gave GL error {code:#06x}")));
        }
        storage => storage?,
    };
    let pointer = storage.memory.pointer();
    let mut seen = vec![0; BYTES];
    let expect = |seen: &[u8], value: u8, reader: &str| match seen.iter().all(|&byte| byte == value)
    {
        true => Ok(()),
        false => Err(failed(format!("{reader} missed a write"))),
    };
    for value in [0x5a, 0xc3] {
        // SAFETY: the storage has that size, and the fill is waited for before GL gets it.
        unsafe {
            memory::fill(pointer, value, BYTES, stream.get())?;
            stream.get().finish()?;
            storage.to_gl(gl, Contents::Keep)?;
        }
        read_through_host_copy(gl, &storage.object, &mut seen)?;
        expect(&seen, value, "GL")?;

        buffer::write(gl, &storage.object, 0, &[!value; BYTES / 2])?;
        Fence::finish(gl)?;
        // SAFETY: the storage has that size.
        unsafe { memory::read(pointer, &mut seen, stream.get()) }?;
        expect(&seen[..BYTES / 2], !value, "CUDA")?;
        expect(&seen[BYTES / 2..], value, "GL")?;
    }
    Ok(())
}
