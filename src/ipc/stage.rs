//! One device copy, from what cannot be shared into what can.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaStream, DevicePtr};

use super::export::IpcExport;
use super::shape::FrameShape;
use crate::cuda::rows::check_room;
use crate::cuda::{Lease, Stream, StreamOrder, View, ViewMut, memory};
use crate::storage::{Resource, Turn};
use crate::sys::socket::monotonic_ns;
use crate::{
    Attachment, Capture, Element, Error, FrameLayout, Interop, Pixel, RegisteredBuffer,
    RegisteredImage, Result, RowOrder, TensorLayout,
};

/// Fills `target` from the start of `source`.
pub(super) fn from_slice<T: Element>(
    source: &impl DevicePtr<T>,
    mut target: ViewMut<'_, T>,
    stream: &CudaStream,
) -> Result<()> {
    let bytes = target.len() * size_of::<T>();
    check_room::<T>("source", source.len(), bytes)?;
    let source = Lease::read(source, stream)?;
    let target = Lease::write(&mut target, stream)?;
    // SAFETY: both have that size, and each is kept until this stream's work so far is done.
    unsafe { memory::copy(source.pointer, target.pointer, bytes, stream.into()) }
}

/// Fills `target` from the start of a GL buffer, which may be bound.
pub(super) fn from_buffer<T: Element>(
    source: &mut Resource,
    target: ViewMut<'_, T>,
    stream: &Arc<CudaStream>,
) -> Result<()> {
    let mut turn = Turn::of_even_if_bound(source, stream)?;
    from_slice(&View::<T>::new(source.span::<T>()), target, stream)?;
    turn.end()
}

pub(super) fn from_image<P: Pixel>(
    source: &mut RegisteredImage<P>,
    order: RowOrder,
    mut target: ViewMut<'_, P::Element>,
    stream: &Arc<CudaStream>,
) -> Result<()> {
    let mapped = source.map_even_if_bound(stream)?;
    let [width, height, _] = mapped.extent();
    let pitch = width as usize * size_of::<P::Element>();
    mapped.copy_region_to(crate::Region::new(0, 0, width, height), &mut target, pitch, order)?;
    mapped.unmap()
}

/// Each of these waits for a slot as [`acquire`](Self::acquire) does, queues one device copy, and
/// returns the frame's sequence number. The copy is on `stream`, unless GL can make it, which is faster.
///
/// GL then shares the slots. If the export is dropped on another thread, GL lets go of them at the next
/// call in its context.
impl<T: Element> IpcExport<T> {
    /// Publishes the start of any CUDA memory: a cudarc slice, a guard or a frame.
    pub fn publish_slice(
        &mut self,
        source: &impl DevicePtr<T>,
        shape: FrameShape,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<u64> {
        self.check_source(source.len(), shape)?;
        let mut slot = self.acquire(shape, stream, timeout)?;
        from_slice(source, slot.view_mut(), stream)?;
        slot.publish()
    }

    /// Publishes a contiguous tensor from the start of `source`, as the one plane `"data"`.
    pub fn publish_tensor<U: Element>(
        &mut self,
        source: &impl DevicePtr<U>,
        layout: &TensorLayout,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<u64> {
        let layout = FrameLayout::new([(FrameLayout::UNNAMED, *layout)])?;
        layout.first().len_as::<U>()?;
        check_room::<U>("source", source.len(), layout.byte_len())?;
        let mut slot = self.acquire_planes(&layout, stream, timeout)?;
        from_slice(source, slot.plane_mut(FrameLayout::UNNAMED)?, stream)?;
        slot.publish()
    }

    /// Publishes the start of a buffer, such as a buffer texture's storage. It may be left bound.
    ///
    /// CUDA reads it, so it cannot be registered `WRITE_DISCARD`.
    pub fn publish_buffer(
        &mut self,
        source: &mut RegisteredBuffer<T>,
        shape: FrameShape,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<u64> {
        self.check_source(source.len(), shape)?;
        self.publish_gl_buffer(&source.interop, &mut source.resource, shape, stream, timeout)
    }

    /// Publishes level 0 of an image's first layer or slice. It may be left bound.
    ///
    /// CUDA reads it, so it cannot be registered `WRITE_DISCARD`.
    pub fn publish_image<P: Pixel<Element = T>>(
        &mut self,
        source: &mut RegisteredImage<P>,
        order: RowOrder,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<u64> {
        let shape = FrameShape::new(source.shape().width, source.shape().height, order);
        let mut slot = self.acquire(shape.with_format::<P>(), stream, timeout)?;
        from_image(source, order, slot.view_mut(), stream)?;
        slot.publish()
    }

    /// Captures a framebuffer's attachment, and publishes it.
    pub fn publish_capture<P: Pixel<Element = T>>(
        &mut self,
        capture: &mut Capture<P>,
        attachment: Attachment,
        order: RowOrder,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<u64> {
        let (width, height) = capture.size();
        let shape = FrameShape::new(width, height, order).with_format::<P>();
        capture.pack(attachment, order)?;
        self.publish_gl_buffer(&capture.interop, &mut capture.buffer, shape, stream, timeout)
    }

    /// GL copies where it can, since that spares the GPU two switches between contexts.
    fn publish_gl_buffer(
        &mut self,
        interop: &Interop,
        source: &mut Resource,
        shape: FrameShape,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<u64> {
        let description = self.describe(shape)?;
        let order = StreamOrder::new(stream, self.exporter.idle_stream.cuda())?;
        Stream::within(stream, interop.cuda())?;
        interop.enter()?;
        let mut loan = self.borrow_slot(&description, &order, timeout)?.ok_or(Error::TimedOut)?;
        let memory = loan.memory()?.clone();
        let shared = &self.exporter.shared;
        // Only the serving thread sees GL finish, and only CUDA can write over an unfinished frame.
        let copier = interop.copier().filter(|_| shared.options.has_thread && shared.options.waits);
        let bytes = description.layout.byte_len();
        // SAFETY: the slot stays on loan until the word is written.
        let copied = copier.map(|copier| unsafe { copier.copy(source, &memory, bytes) });
        if let Some(fence) = copied.transpose()?.flatten() {
            loan.description.time_ns = monotonic_ns();
            let sequence = shared.rendered.publish(loan, Some(fence))?;
            shared.update_alarm();
            return Ok(sequence);
        }
        let mut slot = self.lend_to_cuda(loan, order)?;
        if let Some(copier) = copier {
            // SAFETY: the slot is lent for that stream, and is filled next.
            unsafe { copier.introduce(source, &memory, stream) }?;
        }
        from_buffer(source, slot.view_mut(), stream)?;
        slot.publish()
    }

    /// A call that must be refused waits for no slot.
    fn check_source(&mut self, len: usize, shape: FrameShape) -> Result<()> {
        check_room::<T>("source", len, self.describe(shape)?.layout.byte_len())
    }
}
