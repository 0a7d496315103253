//! One buffer that CUDA and GL take turns on, on one thread.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::Interop;
use crate::cuda::Span;
use crate::cuda::view::{readable_memory, writable_memory};
use crate::gl::{IfBound, Unbound};
use crate::layout::element::byte_size;
use crate::storage::{Contents, GlBuffer, Route, Storage, Turns};
use crate::{Element, Result};

impl Interop {
    /// Creates a zeroed [`SharedBuffer`] of `len` elements, on the fastest route that works.
    pub fn create_shared_buffer<T: Element>(&self, len: usize) -> Result<SharedBuffer<T>> {
        let (bytes, gl, route) = (byte_size::<T>(len)?, self.enter()?, self.fastest_route()?);
        let buffer = GlBuffer::new(&Storage::create(gl, route, bytes, self.idle_stream())?);
        Ok(SharedBuffer {
            turns: Turns::new(&buffer.storage, []),
            buffer,
            if_bound: self.if_bound(),
        })
    }
}

/// A buffer that CUDA and GL take turns on, for programs with one thread.
///
/// On [`Route::Shared`] it is one allocation under both APIs, at a device address that never
/// changes. Each hand-over waits, on the host, for the other side's work; while one side keeps the
/// buffer, asking for it again is free. To overlap the two sides, use a [`channel`](crate::channel).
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
    turns: Turns,
    buffer: GlBuffer<T>,
    if_bound: IfBound,
}

impl<T: Element> SharedBuffer<T> {
    /// The route in use; [`Interop::why_not`] says why it is no faster one.
    pub fn route(&self) -> Route {
        self.buffer.storage.route()
    }

    /// Hands the buffer to CUDA, after GL's commands so far have finished. It must be unbound,
    /// unless [`allow_bound`](crate::InteropBuilder::allow_bound) is set.
    pub fn for_cuda(&mut self, stream: &Arc<CudaStream>) -> Result<SharedGuard<'_, T>> {
        let gl = self.buffer.enter()?;
        let mut unbound = Unbound::new(gl);
        unbound.add_buffer(self.buffer.object(), self.if_bound)?;
        let accesses = self.turns.for_cuda(gl, self.buffer.len(), stream)?;
        Ok(SharedGuard { memory: accesses[0].span(), element: PhantomData })
    }

    pub(crate) fn for_cuda_even_if_bound(
        &mut self,
        stream: &Arc<CudaStream>,
    ) -> Result<SharedGuard<'_, T>> {
        let accesses = self.turns.for_cuda(self.buffer.enter()?, self.buffer.len(), stream)?;
        Ok(SharedGuard { memory: accesses[0].span(), element: PhantomData })
    }

    pub(crate) fn len(&self) -> usize {
        self.buffer.len()
    }

    /// Hands the buffer to GL, after CUDA's work on it has finished.
    pub fn for_gl(&mut self) -> Result<&GlBuffer<T>> {
        self.turns.for_gl(self.buffer.enter()?, Contents::Keep).map(|()| &self.buffer)
    }

    /// Hands the buffer to GL, and copies `data` into it from element `offset` on.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.for_gl()?.write(offset, data)
    }
}

impl<T: Element> Drop for SharedBuffer<T> {
    fn drop(&mut self) {
        self.turns.abandon();
    }
}

/// A [`SharedBuffer`] in CUDA's hands. Pass it to cudarc's `arg` and copy functions, on any stream.
#[derive(Debug)]
pub struct SharedGuard<'a, T> {
    memory: Span<'a>,
    element: PhantomData<T>,
}

readable_memory!([T: Element] SharedGuard<'_, T>, T);
writable_memory!([T: Element] SharedGuard<'_, T>, T);
