//! Buffer storage: making it, checking it and moving bytes through it.
#![allow(unsafe_code)]

mod copy_shader;
mod filler;

use glow::{COPY_READ_BUFFER, COPY_WRITE_BUFFER, HasContext};

pub(crate) use self::copy_shader::copy_fast;
pub(crate) use self::filler::Filler;
use crate::gl::{Binding, BufferTarget, Gl, GlObject, Kind};
use crate::layout::element::zeroed;
use crate::{Error, Result};

const READ: Binding = Binding::Buffer(BufferTarget::CopyRead);
const WRITE: Binding = Binding::Buffer(BufferTarget::CopyWrite);

/// A buffer of `bytes` zeros. `bytes` is a valid `byte_size`.
pub(crate) fn create(gl: Gl<'_>, bytes: usize) -> Result<GlObject> {
    let buffer = allocate(gl, bytes, None, glow::DYNAMIC_COPY)?;
    zero(gl, &buffer, 0, bytes)?;
    Ok(buffer)
}

/// Zeroes `bytes` bytes from `offset` on, by doubling. NVIDIA's `glClearBufferData` on a new buffer takes
/// twice its size in host memory, and keeps it.
pub(crate) fn zero(gl: Gl<'_>, buffer: &GlObject, offset: usize, bytes: usize) -> Result<()> {
    static ZEROS: [u8; 64 << 10] = [0; 64 << 10];
    let mut done = bytes.min(ZEROS.len());
    write(gl, buffer, offset, &ZEROS[..done])?;
    while done < bytes {
        let more = done.min(bytes - done);
        copy_unshaded(gl, (buffer, offset), (buffer, offset + done), more);
        done += more;
    }
    Ok(())
}

pub(crate) fn create_from(gl: Gl<'_>, data: &[u8]) -> Result<GlObject> {
    allocate(gl, data.len(), Some(data), glow::DYNAMIC_COPY)
}

fn allocate(gl: Gl<'_>, bytes: usize, data: Option<&[u8]>, usage: u32) -> Result<GlObject> {
    let buffer = GlObject::create(gl, Kind::Buffer)?;
    let _state = (gl.bind(WRITE, buffer.name()), gl.set_error_aside());
    let data = data.map_or(std::ptr::null(), <[u8]>::as_ptr);
    // SAFETY: the callers pass `data` of that length, or none.
    unsafe { (gl.raw().glBufferData)(COPY_WRITE_BUFFER, bytes as isize, data, usage) };
    if size(gl, &buffer) == bytes { Ok(buffer) } else { Err(gl.failure("glBufferData")) }
}

/// An offset into a pixel buffer, as glow takes it.
pub(in crate::gl) fn pixel_offset(offset: usize) -> Result<u32> {
    Error::check_limit("a picture's offset in its frame", offset as u64, u32::MAX.into())?;
    Ok(offset as u32)
}

fn parameter(gl: Gl<'_>, buffer: &GlObject, name: u32) -> i64 {
    let mut value = 0;
    // SAFETY: each of these parameters is one value.
    unsafe {
        if let Some(query) =
            gl.raw().glGetNamedBufferParameteri64v.filter(|_| gl.features().direct_state_access)
        {
            query(buffer.name(), name, &mut value);
        } else {
            let _bound = gl.bind(READ, buffer.name());
            (gl.raw().glGetBufferParameteri64v)(COPY_READ_BUFFER, name, &mut value);
        }
    }
    value
}

pub(crate) fn size(gl: Gl<'_>, buffer: &GlObject) -> usize {
    usize::try_from(parameter(gl, buffer, glow::BUFFER_SIZE)).unwrap_or(0)
}

/// Whether the host may keep the buffer mapped while GL uses it.
pub(crate) fn is_persistent(gl: Gl<'_>, buffer: &GlObject) -> bool {
    is_immutable(gl, buffer) && has_persistent_bit(gl, buffer, glow::BUFFER_STORAGE_FLAGS)
}

fn has_persistent_bit(gl: Gl<'_>, buffer: &GlObject, flags: u32) -> bool {
    parameter(gl, buffer, flags) & i64::from(glow::MAP_PERSISTENT_BIT) != 0
}

/// Checks that the buffer still has its size, and that GL has not mapped it, except persistently.
pub(crate) fn check_storage(gl: Gl<'_>, buffer: &GlObject, bytes: usize) -> Result<()> {
    let name = buffer.name();
    let is_usable = || {
        parameter(gl, buffer, glow::BUFFER_MAPPED) == 0
            || has_persistent_bit(gl, buffer, glow::BUFFER_ACCESS_FLAGS)
    };
    match buffer.exists(gl).then(|| size(gl, buffer)) {
        Some(found) if found == bytes && is_usable() => Ok(()),
        Some(found) if found == bytes => Err(Error::MappedByGl { name }),
        found => Err(Error::StorageChanged {
            name,
            registered: format!("{bytes} bytes"),
            found: found.map_or("deleted".into(), |found| format!("{found} bytes")),
        }),
    }
}

/// Immutable storage may refuse the host any access, and a direct read of imported storage gives
/// the driver's own stale copy. A copy from or to another buffer always works.
fn is_immutable(gl: Gl<'_>, buffer: &GlObject) -> bool {
    gl.features().immutable_buffers && parameter(gl, buffer, glow::BUFFER_IMMUTABLE_STORAGE) != 0
}

/// Copies the first `bytes` of `source` to `offset` in `target`.
pub(crate) fn copy(gl: Gl<'_>, source: &GlObject, target: &GlObject, offset: usize, bytes: usize) {
    gl.barrier(glow::BUFFER_UPDATE_BARRIER_BIT);
    copy_unshaded(gl, (source, 0), (target, offset), bytes);
}

/// Makes GL use `source` on the GPU, at the least cost.
pub(crate) fn copy_first_byte(gl: Gl<'_>, source: &GlObject, target: &GlObject) {
    copy_unshaded(gl, (source, 0), (target, 0), 1);
}

/// [`copy`] between any offsets, where no shader can have run since the last barrier.
fn copy_unshaded(
    gl: Gl<'_>,
    (source, from): (&GlObject, usize),
    (target, to): (&GlObject, usize),
    bytes: usize,
) {
    let _bound = (gl.bind(READ, source.name()), gl.bind(WRITE, target.name()));
    let [from, to, bytes] = [from, to, bytes].map(|number| number as isize);
    // SAFETY: GL checks the ranges.
    unsafe { (gl.raw().glCopyBufferSubData)(COPY_READ_BUFFER, COPY_WRITE_BUFFER, from, to, bytes) };
}

/// Through a second buffer. NVIDIA's `glBufferSubData` can overtake earlier work, of GL and of
/// CUDA, on a buffer that is small or registered; a copy between buffers keeps its place.
pub(crate) fn write(gl: Gl<'_>, buffer: &GlObject, offset: usize, data: &[u8]) -> Result<()> {
    if !data.is_empty() {
        let staging = allocate(gl, data.len(), Some(data), glow::STREAM_COPY)?;
        copy(gl, &staging, buffer, offset, data.len());
        // The application's next `glBufferSubData` would overtake that, unless GL reads the buffer after it.
        copy_first_byte(gl, buffer, &staging);
    }
    Ok(())
}

/// Writes elements to any buffer, checked against its `len`.
pub(crate) fn write_elements<T: bytemuck::Pod>(
    gl: Gl<'_>,
    buffer: &GlObject,
    len: usize,
    offset: usize,
    data: &[T],
) -> Result<()> {
    if offset.checked_add(data.len()).is_none_or(|end| end > len) {
        let problem = format!("{} elements from {offset} on do not fit in {len}", data.len());
        return Err(Error::invalid("data", problem));
    }
    write(gl, buffer, offset * size_of::<T>(), bytemuck::cast_slice(data))
}

/// Fills `data` from the start of the buffer.
pub(crate) fn read(gl: Gl<'_>, buffer: &GlObject, data: &mut [u8]) -> Result<()> {
    read_at(gl, buffer, 0, data)
}

pub(crate) fn read_at(gl: Gl<'_>, buffer: &GlObject, offset: usize, data: &mut [u8]) -> Result<()> {
    let bytes = data.len();
    let staging = is_immutable(gl, buffer)
        .then(|| allocate(gl, bytes, None, glow::STREAM_READ))
        .transpose()?;
    gl.barrier(glow::BUFFER_UPDATE_BARRIER_BIT);
    if let Some(staging) = &staging {
        copy_unshaded(gl, (buffer, offset), (staging, 0), bytes);
    }
    let (source, offset) = staging.as_ref().map_or((buffer, offset as isize), |it| (it, 0));
    let _bound = gl.bind(READ, source.name());
    // SAFETY: GL writes, or maps, exactly `bytes` bytes.
    unsafe {
        if let Some(get) = gl.raw().glGetBufferSubData.filter(|_| !gl.features().is_es) {
            get(COPY_READ_BUFFER, offset, bytes as isize, data.as_mut_ptr());
            return Ok(());
        }
        let _pending = gl.set_error_aside();
        let mapped = (gl.raw().glMapBufferRange)(
            COPY_READ_BUFFER,
            offset,
            bytes as isize,
            glow::MAP_READ_BIT,
        );
        if mapped.is_null() {
            return Err(gl.failure("glMapBufferRange"));
        }
        mapped.copy_to_nonoverlapping(data.as_mut_ptr(), bytes);
        gl.unmap_buffer(COPY_READ_BUFFER);
    }
    Ok(())
}

/// [`read`] of the first `len` elements.
pub(crate) fn read_elements<T: crate::Element>(
    gl: Gl<'_>,
    buffer: &GlObject,
    len: usize,
) -> Result<Vec<T>> {
    let mut data = zeroed(len)?;
    read(gl, buffer, bytemuck::cast_slice_mut(&mut data))?;
    Ok(data)
}
