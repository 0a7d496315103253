//! A buffer whose storage is a CUDA allocation, through `EXT_memory_object_fd`.
#![allow(unsafe_code)]

use glow::{COPY_READ_BUFFER, COPY_WRITE_BUFFER};

use super::{Binding, BufferTarget, Gl, GlObject, Kind, buffer};
use crate::sys::platform::descriptor::{self, Descriptor};
use crate::{Error, Result};

const READ: Binding = Binding::Buffer(BufferTarget::CopyRead);
const WRITE: Binding = Binding::Buffer(BufferTarget::CopyWrite);

pub(crate) fn no_memory_objects() -> Error {
    Error::Unsupported(
        "the Shared route needs Linux and the GL extension EXT_memory_object_fd".into(),
    )
}

/// What an imported buffer needs besides itself.
#[derive(Debug)]
pub(crate) struct ImportedMemory {
    _memory_object: GlObject,
    scratch: GlObject,
}

impl ImportedMemory {
    /// A buffer whose storage is the first `bytes` of an exported allocation.
    pub(crate) fn new(
        gl: Gl<'_>,
        memory: Descriptor,
        memory_bytes: usize,
        bytes: usize,
    ) -> Result<(GlObject, Self)> {
        const OPAQUE_DESCRIPTOR: u32 = 0x9586;
        const DEDICATED: u32 = 0x9581;
        let raw = gl.raw();
        let calls = raw
            .glMemoryObjectParameterivEXT
            .zip(raw.glImportMemoryFdEXT)
            .zip(raw.glBufferStorageMemEXT);
        let ((set, import), storage) =
            calls.filter(|_| gl.features().memory_descriptors).ok_or_else(no_memory_objects)?;
        let (object, buffer) =
            (GlObject::create(gl, Kind::Memory)?, GlObject::create(gl, Kind::Buffer)?);
        let _state = (gl.bind(WRITE, buffer.name()), gl.set_error_aside());
        // SAFETY: the extension is there. GL takes the descriptor over; drivers differ in whether a
        // failed import closes it, so it is never closed here.
        unsafe {
            // Without this, NVIDIA's driver 580 leaves about one small buffer in forty unbacked, in silence.
            set(object.name(), DEDICATED, &1);
            let memory = descriptor::give_away(memory);
            import(object.name(), memory_bytes as u64, OPAQUE_DESCRIPTOR, memory);
            storage(COPY_WRITE_BUFFER, bytes as isize, object.name(), 0);
        }
        if buffer::size(gl, &buffer) != bytes {
            return Err(descriptor::blame_shortage(gl.failure("glBufferStorageMemEXT")));
        }
        Ok((buffer, Self { _memory_object: object, scratch: buffer::create_from(gl, &[0])? }))
    }

    /// Makes GL see what CUDA has written.
    ///
    /// Once NVIDIA's GL has served a call on the CPU, such as a draw with `GL_DOUBLE` attributes, it
    /// keeps a host copy of the buffer until it writes to the buffer on the GPU. So one byte is
    /// copied out and back.
    pub(crate) fn invalidate_host_copy(&self, gl: Gl<'_>, buffer: &GlObject) {
        let _bound = (gl.bind(READ, buffer.name()), gl.bind(WRITE, self.scratch.name()));
        for (from, to) in
            [(COPY_READ_BUFFER, COPY_WRITE_BUFFER), (COPY_WRITE_BUFFER, COPY_READ_BUFFER)]
        {
            // SAFETY: the call takes no pointer, and GL checks the ranges.
            unsafe { (gl.raw().glCopyBufferSubData)(from, to, 0, 0, 1) };
        }
    }
}

/// Reads the way that makes GL keep a host copy. GLES has no such call, and gets a plain read.
pub(crate) fn read_through_host_copy(gl: Gl<'_>, buffer: &GlObject, data: &mut [u8]) -> Result<()> {
    let Some(get) = gl.raw().glGetBufferSubData.filter(|_| !gl.features().is_es) else {
        return buffer::read(gl, buffer, data);
    };
    let _bound = gl.bind(READ, buffer.name());
    // SAFETY: GL writes at most `data.len()` bytes.
    unsafe { get(COPY_READ_BUFFER, 0, data.len() as isize, data.as_mut_ptr()) };
    Ok(())
}
