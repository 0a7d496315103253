//! The Shared route: one CUDA allocation is also a GL buffer's or texture's storage.
#![allow(unsafe_code)]

use super::Arrays;
use crate::cuda::memory::{fill, zero};
use crate::cuda::{ExportableMemory, Stream};
use crate::gl::{Fence, Image, Part};
use crate::gl::{Gl, GlObject, ImportedMemory, buffer};
use crate::layout::element::zeroed;
use crate::layout::{Class, PixelFormat};
use crate::{Error, Result};

/// What CUDA writes into the first byte, to see whether GL has it too.
pub(super) const MARK: u8 = 0xa5;

/// A GL buffer on the first `bytes` of `memory`. GL can fail at this in silence.
pub(super) fn untried_buffer(
    gl: Gl<'_>,
    memory: &ExportableMemory,
    bytes: usize,
) -> Result<(GlObject, ImportedMemory)> {
    ImportedMemory::buffer(gl, (memory.export()?, memory.bytes()), bytes)
}

/// The same, but the first byte is tried, and left zero.
///
/// # Safety
/// Nothing else uses the memory meanwhile.
pub(super) unsafe fn buffer(
    gl: Gl<'_>,
    memory: &ExportableMemory,
    bytes: usize,
    stream: Stream<'_>,
) -> Result<(GlObject, ImportedMemory)> {
    let (buffer, imported) = untried_buffer(gl, memory, bytes)?;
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

/// Proves that both APIs lay an image out alike, which for some shapes they do not, in silence.
/// GL writes a pattern that CUDA must find, and then GL must see CUDA's zeros.
///
/// # Safety
/// `arrays` and `image` are on `memory`, and nothing else uses that meanwhile.
pub(super) unsafe fn prove(
    gl: Gl<'_>,
    (image, imported): (&Image, &ImportedMemory),
    (arrays, memory): (&Arrays, &ExportableMemory),
    stream: Stream<'_>,
) -> Result<()> {
    let differs = || {
        Error::Unsupported(format!(
            "GL and CUDA lay a {} {} out differently",
            image.format.name, image.shape
        ))
    };
    let pattern = pattern(image.format, arrays.bytes)?;
    image.write_parts(gl, image.shape.parts(), u32::MAX, &pattern)?;
    Fence::finish(gl)?;
    let mut seen = zeroed(arrays.bytes)?;
    arrays.read(&mut seen, stream)?;
    if seen != pattern {
        return Err(differs());
    }
    // SAFETY: the memory is ours alone.
    unsafe { zero(memory.pointer(), memory.bytes(), stream) }?;
    imported.refresh(gl, &image.object);
    // CUDA never writes depth.
    if image.format != PixelFormat::DEPTH {
        let first = &mut seen[..image.part_bytes(0)?];
        image.read(gl, Part::default(), first)?;
        if first.iter().any(|&byte| byte != 0) {
            return Err(differs());
        }
    }
    Ok(())
}

/// Bytes with no period. Floats lie between 0 and 1, so that no transfer changes them.
fn pattern(format: PixelFormat, bytes: usize) -> Result<Vec<u8>> {
    let mut pattern = zeroed::<u8>(bytes)?;
    let mut state = 1u64;
    for word in pattern.chunks_mut(4) {
        // Knuth's 64-bit linear congruential generator, whose upper half is the good one.
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let bits = match (format.class, format.channel_bytes()) {
            (Class::Float, 2) => (state >> 32) as u32 & 0x03ff_03ff | 0x3800_3800,
            (Class::Float, _) => (state >> 32) as u32 & 0x00ff_ffff | 0x3e00_0000,
            _ => (state >> 32) as u32,
        };
        word.copy_from_slice(&bits.to_le_bytes()[..word.len()]);
    }
    Ok(pattern)
}
