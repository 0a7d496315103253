//! A buffer or texture whose storage is a CUDA allocation, through `EXT_memory_object_fd`.
#![allow(unsafe_code)]

use glow::{COPY_READ_BUFFER, COPY_WRITE_BUFFER, HasContext};

use super::storage::{check_size, set_default_sampling};
use crate::gl::{Image, ImageShape};
use crate::layout::PixelFormat;

use crate::gl::{Binding, BufferTarget, Gl, GlObject, Kind, buffer};
use crate::sys::platform::descriptor::{self, Descriptor};
use crate::{Error, Result};

const READ: Binding = Binding::Buffer(BufferTarget::CopyRead);
const WRITE: Binding = Binding::Buffer(BufferTarget::CopyWrite);

pub(crate) fn no_memory_objects() -> Error {
    Error::Unsupported(
        "the Shared route needs Linux and the GL extension EXT_memory_object_fd".into(),
    )
}

/// What an imported buffer or texture needs besides itself.
#[derive(Debug)]
pub(crate) struct ImportedMemory {
    _memory_object: GlObject,
    scratch: Scratch,
}

/// Where a [`refresh`](ImportedMemory::refresh) copies a little to, and back from.
#[derive(Debug)]
enum Scratch {
    Byte(GlObject),
    /// A pixel for each layer of a texture of that shape.
    Pixels(Image, ImageShape),
    /// CUDA never writes depth.
    None,
}

/// A failure shows only when storage is made from the result.
fn import(gl: Gl<'_>, memory: Descriptor, bytes: usize) -> Result<GlObject> {
    const OPAQUE_DESCRIPTOR: u32 = 0x9586;
    const DEDICATED: u32 = 0x9581;
    let calls = gl.raw().glMemoryObjectParameterivEXT.zip(gl.raw().glImportMemoryFdEXT);
    let (set, import) =
        calls.filter(|_| gl.features().memory_descriptors).ok_or_else(no_memory_objects)?;
    let object = GlObject::create(gl, Kind::Memory)?;
    // SAFETY: the extension is there. GL takes the descriptor over; drivers differ in whether a
    // failed import closes it, so it is never closed here.
    unsafe {
        // Without this, NVIDIA's driver 580 leaves about one small buffer in forty unbacked, in silence.
        set(object.name(), DEDICATED, &1);
        import(object.name(), bytes as u64, OPAQUE_DESCRIPTOR, descriptor::give_away(memory));
    }
    Ok(object)
}

impl ImportedMemory {
    /// A buffer whose storage is the first `bytes` of an exported allocation.
    pub(crate) fn buffer(
        gl: Gl<'_>,
        (memory, memory_bytes): (Descriptor, usize),
        bytes: usize,
    ) -> Result<(GlObject, Self)> {
        let storage = gl.raw().glBufferStorageMemEXT.ok_or_else(no_memory_objects)?;
        let buffer = GlObject::create(gl, Kind::Buffer)?;
        let _state = (gl.bind(WRITE, buffer.name()), gl.set_error_aside());
        let object = import(gl, memory, memory_bytes)?;
        // SAFETY: `import` has seen the extension, and GL checks the range.
        unsafe { storage(COPY_WRITE_BUFFER, bytes as isize, object.name(), 0) };
        if buffer::size(gl, &buffer) != bytes {
            return Err(descriptor::blame_shortage(gl.failure("glBufferStorageMemEXT")));
        }
        let scratch = Scratch::Byte(buffer::create_from(gl, &[0])?);
        Ok((buffer, Self { _memory_object: object, scratch }))
    }

    /// A texture whose storage is an exported allocation.
    pub(crate) fn texture(
        gl: Gl<'_>,
        (memory, memory_bytes): (Descriptor, usize),
        shape: ImageShape,
        format: PixelFormat,
    ) -> Result<(Image, Self)> {
        let calls = gl.raw().glTexStorageMem2DEXT.zip(gl.raw().glTexStorageMem3DEXT);
        let (flat, stacked) = calls
            .filter(|_| gl.features().memory_barriers && gl.features().copy_image)
            .ok_or_else(no_memory_objects)?;
        check_size(gl, shape)?;
        gl.check_no_display_list()?;
        let texture = GlObject::create(gl, Kind::Texture)?;
        let _state = (gl.bind(shape.target.binding(), texture.name()), gl.set_error_aside());
        let object = import(gl, memory, memory_bytes)?;
        let target = shape.target.gl_enum();
        let [levels, width, height, stack] =
            [shape.levels, shape.width, shape.height, shape.stack()].map(|n| n as i32);
        // SAFETY: `import` has seen the extension, GL checks the sizes, and the query is one value.
        let is_made = unsafe {
            if shape.target.is_stacked() {
                stacked(target, levels, format.internal, width, height, stack, object.name(), 0);
            } else {
                flat(target, levels, format.internal, width, height, object.name(), 0);
            }
            gl.get_tex_parameter_i32(target, glow::TEXTURE_IMMUTABLE_FORMAT) != 0
        };
        if !is_made {
            return Err(descriptor::blame_shortage(gl.failure("glTexStorageMemEXT")));
        }
        set_default_sampling(gl, target, format, shape.levels);
        let image = Image { object: texture, shape, format };
        let scratch = if format == PixelFormat::DEPTH {
            Scratch::None
        } else {
            let pixels = Image::create(gl, ImageShape::array_2d(1, 1, shape.layers), format)?;
            Scratch::Pixels(pixels, shape)
        };
        Ok((image, Self { _memory_object: object, scratch }))
    }

    /// Makes GL see what CUDA has written.
    ///
    /// Once NVIDIA's GL has served a call on the CPU, such as a draw with `GL_DOUBLE` attributes or a
    /// read that converts, it keeps a host copy of the object until it writes to it on the GPU. So a
    /// little is copied out and back. A texture may also be in GL's caches.
    pub(crate) fn refresh(&self, gl: Gl<'_>, object: &GlObject) {
        match &self.scratch {
            Scratch::Byte(scratch) => rewrite_byte(gl, object, scratch),
            Scratch::Pixels(scratch, shape) => {
                gl.barrier(
                    glow::TEXTURE_FETCH_BARRIER_BIT
                        | glow::SHADER_IMAGE_ACCESS_BARRIER_BIT
                        | glow::TEXTURE_UPDATE_BARRIER_BIT
                        | glow::FRAMEBUFFER_BARRIER_BIT,
                );
                rewrite_pixels(gl, object, *shape, scratch);
            }
            Scratch::None => {}
        }
    }
}

fn rewrite_byte(gl: Gl<'_>, buffer: &GlObject, scratch: &GlObject) {
    let _bound = (gl.bind(READ, buffer.name()), gl.bind(WRITE, scratch.name()));
    for (from, to) in [(COPY_READ_BUFFER, COPY_WRITE_BUFFER), (COPY_WRITE_BUFFER, COPY_READ_BUFFER)]
    {
        // SAFETY: the call takes no pointer, and GL checks the ranges.
        unsafe { (gl.raw().glCopyBufferSubData)(from, to, 0, 0, 1) };
    }
}

/// The first pixel of each layer of each level.
fn rewrite_pixels(gl: Gl<'_>, texture: &GlObject, shape: ImageShape, scratch: &Image) {
    // GL refuses to copy a texture that its filter cannot sample, and that is no error of the application's.
    let _pending = gl.set_error_aside();
    let layers = shape.layers as i32;
    let aside = (glow::NativeTexture(scratch.object.id()), glow::TEXTURE_2D_ARRAY, 0);
    for level in 0..shape.levels as i32 {
        let own = (glow::NativeTexture(texture.id()), shape.target.gl_enum(), level);
        for (from, to) in [(own, aside), (aside, own)] {
            // SAFETY: the context has the call, and GL checks the ranges.
            unsafe {
                gl.copy_image_sub_data(
                    from.0, from.1, from.2, 0, 0, 0, to.0, to.1, to.2, 0, 0, 0, 1, 1, layers,
                )
            };
        }
    }
    gl.take_error();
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
