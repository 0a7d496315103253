//! The GL side of a buffer that this crate made and hands over itself.

use std::marker::PhantomData;

use super::StorageHandle;
use crate::gl::image::from_buffer::buffer_texture;
use crate::gl::{BoundBuffer, BufferTarget, Gl, GlObject, buffer};
use crate::layout::Pixel;
use crate::{Element, Result};

/// A GL buffer of `T`s that is GL's for now: a channel's frame or slot, or a shared buffer.
///
/// Use its names in GL calls only while you hold it. Afterwards CUDA may be writing to it, and the
/// next frame may be in another buffer. GL may refuse to map it; [`read`](Self::read) always works.
#[derive(Debug)]
pub struct GlBuffer<T> {
    pub(crate) storage: StorageHandle,
    element: PhantomData<T>,
}

impl<T> GlBuffer<T> {
    pub(crate) fn new(storage: &StorageHandle) -> Self {
        Self { storage: storage.clone(), element: PhantomData }
    }

    pub(crate) fn object(&self) -> &GlObject {
        &self.storage.object
    }

    pub(crate) fn enter(&self) -> Result<Gl<'_>> {
        self.object().context().enter()
    }
}

impl<T: Element> GlBuffer<T> {
    /// The number of elements, which is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.storage.bytes / size_of::<T>()
    }

    /// The GL name, for any GL binding.
    pub fn gl_name(&self) -> u32 {
        self.object().name()
    }

    /// [`gl_name`](Self::gl_name) as glow's type.
    pub fn gl_buffer(&self) -> glow::Buffer {
        glow::NativeBuffer(self.object().id())
    }

    /// Binds the buffer until the guard is dropped.
    pub fn bind(&self, target: BufferTarget) -> Result<BoundBuffer<'_>> {
        BoundBuffer::new(self.enter()?, self.object(), target)
    }

    /// A `GL_TEXTURE_BUFFER` texture that reads the buffer in place, for `texelFetch` on a
    /// `samplerBuffer`. Its plain name is `texture.0.get()`.
    pub fn buffer_texture<P: Pixel<Element = T>>(&self) -> Result<glow::Texture> {
        let gl = self.enter()?;
        let mut textures = self.storage.buffer_textures.borrow_mut();
        let known = textures.iter().position(|(format, _)| *format == P::GL_FORMAT);
        let index = known.unwrap_or(textures.len());
        if known.is_none() {
            textures
                .push((P::GL_FORMAT, buffer_texture(gl, self.object(), self.len(), P::FORMAT)?));
        }
        Ok(glow::NativeTexture(textures[index].1.id()))
    }

    /// Copies the buffer to the host, through GL.
    pub fn read(&self) -> Result<Vec<T>> {
        buffer::read_elements(self.enter()?, self.object(), self.len())
    }

    /// Not public, because a received frame is a `GlBuffer` too.
    pub(crate) fn write(&self, offset: usize, data: &[T]) -> Result<()> {
        buffer::write_elements(self.enter()?, self.object(), self.len(), offset, data)
    }
}
