//! One buffer that CUDA and GL take turns on, on one thread.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::Interop;
use crate::cuda::view::{readable_memory, writable_memory};
use crate::cuda::{Span, StreamOrder};
use crate::element::byte_size;
use crate::gl::Fence;
use crate::gl::buffer::check_unbound;
use crate::storage::{Access, BufferStorage, Contents, GlBuffer, Route};
use crate::{Element, Result};

impl Interop {
    /// Creates a zeroed [`SharedBuffer`] of `len` elements, on the fastest route that works.
    pub fn create_shared_buffer<T: Element>(&self, len: usize) -> Result<SharedBuffer<T>> {
        let (bytes, gl, route) = (byte_size::<T>(len)?, self.enter()?, self.fastest_route()?);
        let buffer = GlBuffer::new(&BufferStorage::create(gl, route, bytes, self.idle_stream())?);
        Ok(SharedBuffer { access: None, buffer, route })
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
    /// `Some` while CUDA has the buffer.
    access: Option<Access>,
    buffer: GlBuffer<T>,
    route: Route,
}

impl<T: Element> SharedBuffer<T> {
    /// The route in use; [`Interop::why_not`] says why it is no faster one.
    pub fn route(&self) -> Route {
        self.route
    }

    /// Hands the buffer to CUDA, after GL's commands so far have finished. It must be unbound.
    pub fn for_cuda(&mut self, stream: &Arc<CudaStream>) -> Result<SharedGuard<'_, T>> {
        check_unbound(self.buffer.enter()?, self.buffer.object())?;
        self.for_cuda_even_if_bound(stream)
    }

    pub(crate) fn for_cuda_even_if_bound(
        &mut self,
        stream: &Arc<CudaStream>,
    ) -> Result<SharedGuard<'_, T>> {
        let (gl, storage) = (self.buffer.enter()?, &self.buffer.storage);
        let order = StreamOrder::new(stream, storage.memory.done.cuda())?;
        let from_gl = if let Some(access) = &mut self.access {
            access.end(Contents::Discard).map(|()| Contents::Discard)?
        } else {
            Fence::finish(gl)?;
            // A `for_cuda` that failed half-way may have left a copy queued.
            storage.memory.done.finish()?;
            // SAFETY: no guard is alive, and both sides' work has just been waited for.
            unsafe { storage.to_cuda(gl, Contents::Keep) }.map(|()| Contents::Keep)?
        };
        let access = Access::begin(&storage.memory, self.buffer.len(), order, from_gl)?;
        Ok(SharedGuard { memory: self.access.insert(access).span(), element: PhantomData })
    }

    pub(crate) fn len(&self) -> usize {
        self.buffer.len()
    }

    /// Hands the buffer to GL, after CUDA's work on it has finished.
    pub fn for_gl(&mut self) -> Result<&GlBuffer<T>> {
        let (gl, storage) = (self.buffer.enter()?, &self.buffer.storage);
        let mut from_cuda = Contents::Discard;
        if let Some(access) = &mut self.access {
            access.end(Contents::Keep).and(storage.memory.done.finish())?;
            from_cuda = Contents::Keep;
        }
        // SAFETY: no guard is alive, and CUDA's work has been waited for. This also undoes a
        // `for_cuda` that failed half-way.
        unsafe { storage.to_gl(gl, from_cuda) }?;
        self.access = None;
        Ok(&self.buffer)
    }

    /// Hands the buffer to GL, and copies `data` into it from element `offset` on.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.for_gl()?.write(offset, data)
    }
}

impl<T: Element> Drop for SharedBuffer<T> {
    fn drop(&mut self) {
        if let Some(access) = &mut self.access {
            self.buffer.object().context().keep(access.end(Contents::Discard));
        }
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
