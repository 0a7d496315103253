//! GL buffers that CUDA can map.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::access::Borrowing;
use super::{Access, Interop, ReadOnly, ReadWrite};
use crate::cuda::Span;
use crate::cuda::view::{readable_memory, writable_memory};
use crate::gl::{BoundBuffer, BufferTarget, GlName, GlObject, Kind, buffer};
use crate::layout::element::byte_size;
use crate::storage::{RegisterFlags, Resource, Route, Storage, Turn, Usage};
use crate::{Element, Error, Result};

impl Interop {
    /// Creates a GL buffer of `len` zeroed elements, and registers it.
    pub fn create_buffer<T: Element>(
        &self,
        len: usize,
        flags: RegisterFlags,
    ) -> Result<RegisteredBuffer<T>> {
        let bytes = byte_size::<T>(len)?;
        RegisteredBuffer::new(self, buffer::create(self.enter()?, bytes)?, bytes, flags)
    }

    /// Creates a GL buffer that holds `data`, and registers it.
    pub fn create_buffer_from<T: Element>(
        &self,
        data: &[T],
        flags: RegisterFlags,
    ) -> Result<RegisteredBuffer<T>> {
        let bytes = byte_size::<T>(data.len())?;
        RegisteredBuffer::new(
            self,
            buffer::create_from(self.enter()?, bytemuck::cast_slice(data))?,
            bytes,
            flags,
        )
    }

    /// Registers a buffer of yours, whose size is a whole number of elements. It is never deleted for you.
    ///
    /// Storage with `GL_MAP_PERSISTENT_BIT` may stay mapped by GL, and goes through host copies on
    /// every route, so its map and unmap block. NVIDIA's driver would register it, but CUDA and your
    /// pointer would then see different memory. While CUDA has it, leave the pointer alone; after
    /// the unmap, wait for a fence before you read through it, as after any GL write.
    ///
    /// To resize it, drop the registration, give the buffer new storage, and adopt it again.
    ///
    /// # Safety
    /// Until the result is dropped, you must not do these things, which no check can see:
    /// - delete the buffer, or give it new storage of the same size;
    /// - let GL use it while it is mapped, through a vertex array, a buffer texture, an indexed
    ///   binding or its name, or with [`allow_bound`](crate::InteropBuilder::allow_bound) any binding;
    /// - register it again from a GL context that shares it, or outside this crate.
    pub unsafe fn adopt_buffer<T: Element>(
        &self,
        name: impl GlName<glow::Buffer>,
        flags: RegisterFlags,
    ) -> Result<RegisteredBuffer<T>> {
        let gl = self.enter()?;
        let object = GlObject::borrow(gl, Kind::Buffer, name)?;
        let bytes = byte_size::<u8>(buffer::size(gl, &object))?;
        if !bytes.is_multiple_of(byte_size::<T>(1)?) {
            let problem = format!(
                "the buffer's {bytes} bytes are no whole number of {}-byte elements",
                size_of::<T>()
            );
            return Err(Error::invalid("T", problem));
        }
        buffer::check_storage(gl, &object, bytes)?;
        RegisteredBuffer::new(self, object, bytes, flags)
    }
}

/// A GL buffer of `T`s that is registered with CUDA, once, until it is dropped.
///
/// It is either mapped, for CUDA, or bound, for GL; the borrow checker keeps the two apart.
///
/// On the Mapped route neither a map nor an unmap blocks the host. No check can see a draw through a
/// vertex array while its buffer is mapped, so draw after the unmap. cudarc's copies to and from the
/// host also want `T` to be its `DeviceRepr`. To show a picture, a
/// [`RegisteredImage`](crate::RegisteredImage) is faster than a pixel buffer, because it needs no upload.
///
/// ```no_run
/// # use cuda_gl_interop::{BufferTarget, Interop, RegisterFlags, Result};
/// # fn frame(interop: &Interop) -> Result<()> {
/// let stream = interop.cuda().new_stream()?;
/// let mut points = interop.create_buffer::<[f32; 2]>(3, RegisterFlags::NONE)?;
///
/// let mut mapped = points.map(&stream)?;
/// stream.memcpy_htod(&[[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]], &mut mapped)?;
/// mapped.unmap()?;
///
/// let _bound = points.bind(BufferTarget::Array)?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct RegisteredBuffer<T> {
    pub(crate) resource: Resource,
    pub(crate) interop: Interop,
    element: PhantomData<T>,
}

impl<T: Element> RegisteredBuffer<T> {
    fn new(
        interop: &Interop,
        object: GlObject,
        bytes: usize,
        flags: RegisterFlags,
    ) -> Result<Self> {
        flags.check_for_buffer()?;
        let gl = interop.enter()?;
        // NVIDIA's driver registers a persistent buffer, but cuts the host's pointer off from it in silence.
        let is_persistent = !object.is_owned() && buffer::is_persistent(gl, &object);
        let route = if is_persistent { Route::HostCopy } else { interop.route() };
        let storage = Storage::register(object, route, bytes, flags, interop.idle_stream())?;
        let resource = Resource::new(gl, storage, flags, interop.if_bound())?;
        Ok(Self { resource, interop: interop.clone(), element: PhantomData })
    }

    fn object(&self) -> &GlObject {
        &self.resource.storage.object
    }

    /// The number of elements, which is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.resource.storage.bytes / size_of::<T>()
    }

    /// The GL name, for any GL binding. It changes when the buffer is resized.
    ///
    /// What you do with it falls under the contract of [`Interop::adopt_buffer`].
    pub fn gl_name(&self) -> u32 {
        self.object().name()
    }

    /// [`gl_name`](Self::gl_name) as glow's type.
    pub fn gl_buffer(&self) -> glow::Buffer {
        glow::NativeBuffer(self.object().id())
    }

    /// Lends the buffer to CUDA. Work on the guard starts after GL's earlier commands.
    pub fn map(&mut self, stream: &Arc<CudaStream>) -> Result<MappedGuard<'_, T>> {
        let turn = Turn::of(&mut self.resource, Usage::Write, stream)?;
        Ok(MappedGuard::new(self.resource.span::<T>(), turn))
    }

    /// Lends the buffer to CUDA for reading only.
    pub fn map_read(&mut self, stream: &Arc<CudaStream>) -> Result<MappedGuard<'_, T, ReadOnly>> {
        let turn = Turn::of(&mut self.resource, Usage::Read, stream)?;
        Ok(MappedGuard::new(self.resource.span::<T>(), turn))
    }

    /// Binds the buffer for GL until the guard is dropped.
    pub fn bind(&self, target: BufferTarget) -> Result<BoundBuffer<'_>> {
        BoundBuffer::new(self.resource.enter()?, self.object(), target)
    }

    /// Copies the buffer to the host, through GL.
    pub fn read(&self) -> Result<Vec<T>> {
        buffer::read_elements(self.resource.enter()?, self.object(), self.len())
    }

    /// Copies `data` into the buffer from element `offset` on, through GL.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        buffer::write_elements(self.resource.enter()?, self.object(), self.len(), offset, data)
    }

    /// Moves the contents to a new GL buffer of `len` elements, zeroed past the old end, and
    /// registers that. On failure the old buffer stays as it was.
    ///
    /// The GL name changes, so point vertex arrays at it again. Adopted buffers are refused.
    pub fn resize(&mut self, len: usize) -> Result<()> {
        let gl = self.resource.enter()?;
        if len == self.len() {
            return Ok(());
        }
        self.resource.check_owned()?;
        let resized = self.interop.create_buffer::<T>(len, self.resource.flags)?;
        buffer::copy(gl, self.object(), resized.object(), 0, len.min(self.len()) * size_of::<T>());
        *self = resized;
        Ok(())
    }

    /// Unregisters now, and reports what a drop could not. After an error, the release is put off
    /// until the next call in its GL context.
    pub fn release(self) -> Result<()> {
        self.resource.release()
    }
}

/// A buffer that is mapped for CUDA. Dropping it unmaps.
///
/// Pass `&mut guard` or `&guard` to cudarc's `launch_builder().arg()` and copy functions. The guard
/// stays on the GL thread, but its views can go to scoped threads. GL's later commands wait, on the
/// GPU, for all work that was given the guard or a view, on whichever stream of its CUDA context.
#[derive(Debug)]
#[must_use = "the buffer is unmapped when this is dropped"]
pub struct MappedGuard<'a, T, A = ReadWrite> {
    memory: Span<'a>,
    turn: Borrowing<'a>,
    marker: PhantomData<(T, A)>,
}

impl<'a, T, A> MappedGuard<'a, T, A> {
    /// `memory` is valid for as long as `turn` lasts.
    pub(crate) fn new(memory: Span<'a>, turn: Turn) -> Self {
        Self { memory, turn: turn.into(), marker: PhantomData }
    }
}

impl<T: Element, A: Access> MappedGuard<'_, T, A> {
    /// Gives the buffer back to GL. After an error, the unmap is repeated at the buffer's next use.
    pub fn unmap(mut self) -> Result<()> {
        self.turn.0.end()
    }
}

readable_memory!([T: Element, A: Access] MappedGuard<'_, T, A>, T);
writable_memory!([T: Element] MappedGuard<'_, T, ReadWrite>, T);
