//! The Shared route: one CUDA allocation is also a GL buffer's storage.
#![allow(unsafe_code)]

use crate::cuda::memory::{fill, zero};
use crate::cuda::{ExportableMemory, Stream};
use crate::gl::{Gl, GlObject, ImportedMemory, buffer};
use crate::{Error, Result};

/// A GL buffer on the first `bytes` of `memory`. GL can fail at this in silence, so the first byte
/// is tried, and left zero.
///
/// # Safety
/// Nothing else uses the memory meanwhile.
pub(super) unsafe fn import(
    gl: Gl<'_>,
    memory: &ExportableMemory,
    bytes: usize,
    stream: Stream<'_>,
) -> Result<(GlObject, ImportedMemory)> {
    const MARK: u8 = 0xa5;
    let (buffer, imported) = ImportedMemory::new(gl, memory.export()?, memory.bytes(), bytes)?;
    let mut seen = [0];
    // SAFETY: the memory is ours alone, and both writes are waited for.
    unsafe {
        fill(memory.pointer(), MARK, 1, stream)?;
        stream.finish()?;
        buffer::read(gl, &buffer, &mut seen)?;
        zero(memory.pointer(), 1, stream)?;
    }
    let problem = "GL does not see the CUDA memory that it imported; force the Mapped route";
    if seen == [MARK] { Ok((buffer, imported)) } else { Err(Error::Unsupported(problem.into())) }
}
