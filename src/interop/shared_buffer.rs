//! One buffer that CUDA and GL take turns on, on one thread.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::exchange::GlHalf;
use super::gl_buffer::GlBuffer;
use super::{Interop, Route};
use crate::cuda::order::StreamOrder;
use crate::cuda::stream::PrivateStream;
use crate::cuda::view::{Span, readable_memory, writable_memory};
use crate::element::{Element, byte_size};
use crate::error::Result;
use crate::gl::buffer::check_unbound;
use crate::gl::fence::Fence;

impl Interop {
    /// Creates a zeroed [`SharedBuffer`] of `len` elements, on the fastest route that works.
    pub fn create_shared_buffer<T: Element>(&self, len: usize) -> Result<SharedBuffer<T>> {
        let (bytes, gl, route) = (byte_size::<T>(len)?, self.enter()?, self.fastest_route()?);
        let order = StreamOrder::new(self.cuda())?;
        let half =
            GlHalf::new(gl, self.cuda(), route, bytes, &Rc::new(PrivateStream::new(self.cuda())?))?;
        Ok(SharedBuffer {
            buffer: GlBuffer::new(half.storage()),
            half,
            order,
            route,
            cuda_has_it: false,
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
    buffer: GlBuffer<T>,
    half: GlHalf,
    order: StreamOrder,
    route: Route,
    cuda_has_it: bool,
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
        let (gl, cuda) = (self.buffer.enter()?, self.half.cuda());
        if self.cuda_has_it {
            cuda.end_all(&self.order, false)?;
        }
        self.order.begin(stream)?;
        if !self.cuda_has_it {
            Fence::finish(gl)?;
            // SAFETY: no guard is alive, and `for_gl` waited for CUDA.
            unsafe { self.half.to_cuda(gl, true) }?;
        }
        cuda.begin(self.order.stream(), !self.cuda_has_it)?;
        self.cuda_has_it = true;
        let span = Span { pointer: cuda.pointer(), len: self.buffer.len(), order: &self.order };
        Ok(SharedGuard { span, element: PhantomData })
    }

    /// Hands the buffer to GL, after CUDA's work on it has finished.
    pub fn for_gl(&mut self) -> Result<&GlBuffer<T>> {
        let gl = self.buffer.enter()?;
        if self.cuda_has_it {
            self.half.cuda().end_all(&self.order, true)?;
            self.half.cuda().wait()?;
        }
        // SAFETY: no guard is alive, and CUDA's work has been waited for. This also undoes a
        // `for_cuda` that failed half-way.
        unsafe { self.half.to_gl(gl, self.cuda_has_it) }?;
        self.cuda_has_it = false;
        Ok(&self.buffer)
    }

    /// Hands the buffer to GL, and copies `data` into it from element `offset` on.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.for_gl()?.write(offset, data)
    }
}

impl<T: Element> Drop for SharedBuffer<T> {
    fn drop(&mut self) {
        if self.cuda_has_it {
            self.buffer.object().context().keep(self.half.cuda().end_all(&self.order, false));
        }
    }
}

/// A [`SharedBuffer`] in CUDA's hands. Pass it to cudarc's `arg` and copy functions, on any stream.
#[derive(Debug)]
pub struct SharedGuard<'a, T> {
    span: Span<'a>,
    element: PhantomData<T>,
}

readable_memory!([T: Element] SharedGuard<'_, T>, T);
writable_memory!([T: Element] SharedGuard<'_, T>, T);
