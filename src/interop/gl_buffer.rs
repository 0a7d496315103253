//! The GL face of storage that this crate made and hands over itself.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use crate::cuda::exportable::ExportableMemory;
use crate::cuda::memory::{fill, zero};
use crate::cuda::rows::RowOrder;
use crate::cuda::stream::Stream;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::gl::binding::{BoundBuffer, BufferTarget};
use crate::gl::buffer;
use crate::gl::capture::{Attachment, PackTarget, Packer};
use crate::gl::context::Gl;
use crate::gl::format::Pixel;
use crate::gl::memory::ImportedMemory;
use crate::gl::object::GlObject;
use crate::gl::transfer::buffer_texture;

#[derive(Debug)]
pub(crate) struct GlStorage {
    // Deleted in this order.
    buffer_textures: RefCell<Vec<(u32, GlObject)>>,
    pub buffer: GlObject,
    pub imported: Option<ImportedMemory>,
    pub bytes: usize,
}

impl GlStorage {
    pub(super) fn create(gl: Gl<'_>, bytes: usize) -> Result<Rc<Self>> {
        Self::new(buffer::create(gl, bytes)?, None, bytes)
    }

    /// The driver can fail at this in silence, so the first byte is tried, and left zero.
    ///
    /// # Safety
    /// Nothing else uses the memory meanwhile.
    pub(crate) unsafe fn import(
        gl: Gl<'_>,
        memory: &ExportableMemory,
        bytes: usize,
        stream: Stream<'_>,
    ) -> Result<Rc<Self>> {
        const MARK: u8 = 0xa5;
        let (buffer, imported) = ImportedMemory::new(gl, memory.export()?, memory.bytes(), bytes)?;
        let mut seen = [0];
        // SAFETY: the caller's promise, and both writes are waited for.
        unsafe {
            fill(memory.pointer(), MARK, 1, stream)?;
            stream.finish()?;
            buffer::read(gl, &buffer, &mut seen)?;
            zero(memory.pointer(), 1, stream)?;
        }
        if seen != [MARK] {
            let problem =
                "GL does not see the CUDA memory that it imported; force the Mapped route";
            return Err(Error::Unsupported(problem.into()));
        }
        Self::new(buffer, Some(imported), bytes)
    }

    fn new(
        mut buffer: GlObject,
        imported: Option<ImportedMemory>,
        bytes: usize,
    ) -> Result<Rc<Self>> {
        buffer.claim()?;
        Ok(Rc::new(Self { buffer_textures: RefCell::default(), buffer, imported, bytes }))
    }
}

/// A GL buffer of `T`s that is GL's for now: a channel's frame or slot, or a shared buffer.
///
/// Use its names in GL calls only while you hold it. Afterwards CUDA may be writing to it, and the
/// next frame may be in another buffer.
#[derive(Debug)]
pub struct GlBuffer<T> {
    storage: Rc<GlStorage>,
    element: PhantomData<T>,
}

impl<T: Element> GlBuffer<T> {
    pub(crate) fn new(storage: &Rc<GlStorage>) -> Self {
        Self { storage: storage.clone(), element: PhantomData }
    }

    #[cfg(all(feature = "ipc", target_os = "linux"))]
    pub(crate) fn duplicate(&self) -> Self {
        Self::new(&self.storage)
    }

    pub(crate) fn object(&self) -> &GlObject {
        &self.storage.buffer
    }

    pub(crate) fn enter(&self) -> Result<Gl<'_>> {
        self.object().context().enter()
    }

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

    pub(crate) fn capture<P: Pixel<Element = T>>(
        &self,
        packer: &mut Packer,
        attachment: Attachment,
        size: [u32; 2],
        order: RowOrder,
    ) -> Result<()> {
        packer.pack(
            self.enter()?,
            attachment,
            PackTarget { buffer: self.object(), size, format: P::FORMAT, order },
        )
    }
}
