//! One buffer that CUDA and GL take turns on, on one thread.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::Interop;
use crate::cuda::Span;
use crate::cuda::view::{readable_memory, writable_memory};
use crate::layout::element::byte_size;
use crate::storage::{GlBuffer, RegisterFlags, Resource, Route, Storage, Turn, Usage};
use crate::{Element, Result};

impl Interop {
    /// Creates a zeroed [`SharedBuffer`] of `len` elements, on the fastest route that works.
    pub fn create_shared_buffer<T: Element>(&self, len: usize) -> Result<SharedBuffer<T>> {
        let bytes = byte_size::<T>(len)?;
        let gl = self.enter()?;
        let storage = Storage::create(gl, self.fastest_route()?, bytes, self.idle_stream())?;
        let buffer = GlBuffer::new(&storage);
        let resource = Resource::new(gl, storage, RegisterFlags::NONE, self.if_bound())?;
        Ok(SharedBuffer { resource, buffer })
    }
}

/// A buffer that CUDA and GL take turns on, for programs with one thread.
///
/// On [`Route::Shared`] it is one allocation under both APIs, at a device address that never
/// changes, and each hand-over waits on the host for the other side's work. To overlap the two sides, use a [`channel`](crate::channel).
///
/// ```no_run
/// # use cuda_gl_interop::{BufferTarget, Interop, Result};
/// # fn frame(interop: &Interop) -> Result<()> {
/// # let stream = interop.cuda().new_stream()?;
/// let mut shared = interop.create_shared_buffer::<f32>(3)?;
/// stream.memcpy_htod(&[1.0, 2.0, 3.0], &mut shared.for_cuda(&stream)?)?;
/// let _bound = shared.for_gl()?.bind(BufferTarget::Array)?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct SharedBuffer<T: Element> {
    resource: Resource,
    buffer: GlBuffer<T>,
}

impl<T: Element> SharedBuffer<T> {
    /// The route in use; [`Interop::why_not`] says why it is no faster one.
    pub fn route(&self) -> Route {
        self.buffer.storage.route()
    }

    /// Lends the buffer to CUDA, after GL's commands so far, until the guard is dropped. It must be
    /// unbound, unless [`allow_bound`](crate::InteropBuilder::allow_bound) is set.
    pub fn for_cuda(&mut self, stream: &Arc<CudaStream>) -> Result<SharedGuard<'_, T>> {
        let _turn = Turn::of(&mut self.resource, Usage::Write, stream)?;
        Ok(SharedGuard { memory: self.resource.span::<T>(), _turn, element: PhantomData })
    }

    /// The buffer for GL, after CUDA's work on it. This ends the turn of a guard that is still in scope.
    pub fn for_gl(&mut self) -> Result<&GlBuffer<T>> {
        self.resource.enter()?;
        Ok(&self.buffer)
    }

    /// Hands the buffer to GL, and copies `data` into it from element `offset` on.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.for_gl()?.write(offset, data)
    }
}

/// A [`SharedBuffer`] in CUDA's hands. Dropping it gives the buffer back to GL.
///
/// Pass it to cudarc's `arg` and copy functions, on any stream.
#[derive(Debug)]
#[must_use = "the buffer goes back to GL when this is dropped"]
pub struct SharedGuard<'a, T> {
    memory: Span<'a>,
    _turn: Turn,
    element: PhantomData<T>,
}

readable_memory!([T: Element] SharedGuard<'_, T>, T);
writable_memory!([T: Element] SharedGuard<'_, T>, T);
