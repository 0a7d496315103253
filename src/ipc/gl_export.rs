//! An export whose slots GL writes.
#![allow(unsafe_code)]

use std::cell::RefMut;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaStream;

use super::address::Address;
use super::export::IpcExport;
use super::exporter::Request;
use super::options::ExportOptions;
use super::protocol::FrameInfo;
use super::server::Server;
use super::shape::FrameShape;
use super::stage;
use crate::capture::slot::SlotPacker;
use crate::cuda::{StreamOrder, ViewMut};
use crate::frames::{Burst, CudaLoan, GlSlots, Loan, State};
use crate::gl::{Attachment, Fence, Gl};
use crate::interop::{Interop, SharedBuffer};
use crate::layout::Pixel;
use crate::layout::frame::{FrameLayout, Planes};
use crate::storage::{GlBuffer, Route, Storage};
use crate::sys::socket::monotonic_ns;
use crate::{Element, Error, Result};

/// An [`IpcExport`] that lends its slots to GL. On [`Route::Shared`], the other process reads the
/// very memory that GL wrote; on the other routes there is a copy.
///
/// Only the GL thread can see that GL has finished a frame. So a frame reaches the readers during a
/// later call: the next `acquire`, a `serve`, a [`flush`](Self::flush), or the drop.
///
/// ```no_run
/// # use std::time::Duration;
/// # use cuda_gl_interop::ipc::{ExportOptions, FrameShape, GlExport};
/// # use cuda_gl_interop::{Attachment, Interop, Result, RowOrder, format::Rgba8};
/// # fn frame(interop: &Interop) -> Result<()> {
/// let mut export = GlExport::new(interop, "camera", ExportOptions::new())?;
///
/// let mut slot = export.acquire(FrameShape::new(1280, 720, RowOrder::TopFirst), Duration::MAX)?;
/// slot.capture::<Rgba8>(Attachment::color(None, 0))?;
/// slot.publish()?;
/// export.flush(Duration::MAX)?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct GlExport<T: Element = Planes> {
    /// Kept here until it is published, so that a dropped or forgotten slot is simply used again.
    loan: Option<Loan<Server>>,
    /// Where the Shared route is missing, GL writes this, and it is copied into the slot.
    staging: Option<SharedBuffer<u8>>,
    copy_stream: Arc<CudaStream>,
    packer: SlotPacker,
    export: IpcExport<T>,
    route: Route,
    interop: Interop,
}

impl<T: Element> GlExport<T> {
    /// Takes the address, and picks the fastest route that works.
    pub fn new(
        interop: &Interop,
        address: impl Into<Address>,
        options: ExportOptions,
    ) -> Result<Self> {
        interop.enter()?;
        let route = interop.fastest_route()?;
        let mut export = IpcExport::new(interop.cuda(), address, options)?;
        // SAFETY: a `GlExport` is not `Send`, and lends out the export by shared reference only.
        unsafe { export.exporter.add_gl(interop) };
        // SAFETY: the `Interop` keeps the stream, and so does the staging buffer's storage.
        let copy_stream = unsafe { interop.idle_stream().lend() };
        let (packer, interop) = (SlotPacker::default(), interop.clone());
        Ok(Self { loan: None, staging: None, copy_stream, packer, export, route, interop })
    }

    /// The route in use; [`Interop::why_not`] says why it is no faster one.
    pub fn route(&self) -> Route {
        self.route
    }

    /// Borrows a free slot of that shape for GL to write, or gives [`Error::TimedOut`].
    /// `Duration::MAX` waits for ever. A slot's first use at a new size also waits for GL.
    pub fn acquire(&mut self, shape: FrameShape, timeout: Duration) -> Result<GlExportSlot<'_, T>> {
        self.lend(Request::of_shape::<T>(shape)?, timeout)?.ok_or(Error::TimedOut)
    }

    /// [`acquire`](Self::acquire) without waiting.
    pub fn try_acquire(&mut self, shape: FrameShape) -> Result<Option<GlExportSlot<'_, T>>> {
        self.lend(Request::of_shape::<T>(shape)?, Duration::ZERO)
    }

    /// [`acquire`](Self::acquire) for a frame of named planes, each a range of the slot's buffer.
    pub fn acquire_planes(
        &mut self,
        layout: &FrameLayout,
        timeout: Duration,
    ) -> Result<GlExportSlot<'_, T>> {
        let mut request = Request::of_planes::<T>(layout)?;
        // A buffer is a whole number of its elements.
        request.bytes = request.bytes.next_multiple_of(size_of::<T>());
        self.lend(request, timeout)?.ok_or(Error::TimedOut)
    }

    /// Delivers every published frame, waiting for GL to finish them. Returns whether all went
    /// within the time-out; with `Duration::ZERO` this only polls.
    pub fn flush(&mut self, timeout: Duration) -> Result<bool> {
        self.interop.enter()?;
        self.export.flush(timeout)
    }

    fn gl_slots(&self) -> Result<RefMut<'_, GlSlots<Server>>> {
        let gl = self.export.exporter.gl.as_ref();
        gl.map(|gl| gl.0.borrow_mut()).ok_or(Error::Internal("a GL export has no GL side"))
    }

    fn lend(
        &mut self,
        request: Request<'_>,
        timeout: Duration,
    ) -> Result<Option<GlExportSlot<'_, T>>> {
        let (interop, bytes) = (self.interop.clone(), request.bytes);
        let gl = interop.enter()?;
        self.loan = None;
        let Some(loan) = self.export.exporter.acquire(request, timeout)? else {
            return Ok(None);
        };
        let buffer = if self.route == Route::Shared {
            self.slot_buffer(gl, &loan, bytes)?
        } else {
            let kept = self.staging.take().filter(|staging| staging.len() == bytes);
            let staging = kept.map_or_else(|| interop.create_shared_buffer(bytes), Ok)?;
            GlBuffer::new(&self.staging.insert(staging).for_gl()?.storage)
        };
        self.packer.begin(&buffer.storage)?;
        self.loan = Some(loan);
        Ok(Some(GlExportSlot { buffer, shape: request.shape, export: self }))
    }

    /// A GL buffer of `bytes` on the slot's own memory.
    fn slot_buffer(&self, gl: Gl<'_>, loan: &Loan<Server>, bytes: usize) -> Result<GlBuffer<T>> {
        let (mut slots, memory) = (self.gl_slots()?, loan.memory()?);
        slots
            .buffers
            .retain(|buffer| !Arc::ptr_eq(&buffer.memory, memory) || buffer.bytes == bytes);
        slots.free_unused();
        if slots.buffer(loan).is_err() {
            // A slot that was dropped unpublished may still have GL's writes queued.
            Fence::finish(gl)?;
            // SAFETY: the slot is on loan to us, so CUDA's work on it has finished.
            let buffer = unsafe { Storage::import(gl, memory, bytes, self.interop.idle_stream()) }?;
            slots.buffers.push(buffer);
        }
        slots.buffer(loan).map(GlBuffer::new)
    }

    fn publish(&mut self, shape: FrameShape) -> Result<u64> {
        self.interop.context().current()?;
        let mut loan = self.loan.take().ok_or(Error::Internal("a slot was published twice"))?;
        (loan.info.shape, loan.info.time_ns) = (Some(shape), monotonic_ns());
        let exporter = &self.export.exporter;
        let Some(staging) = &mut self.staging else {
            let sequence = loan.publish()?;
            self.gl_slots()?.end(loan, Burst::Over);
            let State { delivery, slots, .. } = &mut *exporter.pool.lock();
            delivery.update_alarm(slots);
            return Ok(sequence);
        };
        let stream = &self.copy_stream;
        let order = StreamOrder::new(stream, self.interop.cuda())?;
        let slot = CudaLoan::new(loan, staging.len(), order, Some(&exporter.watcher))?;
        stage::from_slice::<u8>(
            &staging.for_cuda_even_if_bound(stream)?,
            ViewMut::new(slot.span()),
            stream,
        )?;
        slot.publish()
    }
}

/// For `serve`, `wait_for_readers`, `readers`, `counts` and the descriptor.
impl<T: Element> Deref for GlExport<T> {
    type Target = IpcExport<T>;

    fn deref(&self) -> &IpcExport<T> {
        &self.export
    }
}

/// A slot for GL to fill: by [`capture`](Self::capture), or as the [`GlBuffer`] that it is.
///
/// It holds an old frame or zeros, so write all of it. Dropped unpublished, it is never delivered.
#[derive(Debug)]
#[must_use = "a slot is delivered only if it is published"]
pub struct GlExportSlot<'a, T: Element = Planes> {
    buffer: GlBuffer<T>,
    shape: FrameShape,
    export: &'a mut GlExport<T>,
}

impl<T: Element> GlExportSlot<'_, T> {
    /// Fills the slot from a framebuffer, in the row order of its shape, and states its format as `P`.
    pub fn capture<P: Pixel<Element = T>>(&mut self, attachment: Attachment) -> Result<()> {
        if slot_info(&mut self.export.loan)?.layout.is_some() {
            return Err(Error::invalid("self", "the slot has planes; use `capture_plane`"));
        }
        let FrameShape { width, height, order, .. } = self.shape;
        let GlExport { packer, interop, .. } = self.export;
        packer.capture::<P>(interop, (&self.buffer.storage, [width, height]), attachment, order)?;
        self.shape = self.shape.with_format::<P>();
        Ok(())
    }

    /// Copies `data` into the slot from element `offset` on, through GL.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.export.packer.expose(&self.buffer.storage)?;
        self.buffer.write(offset, data)
    }

    /// Fills a plane of H×W or H×W×C from a framebuffer, in the plane's row order.
    pub fn capture_plane<P: Pixel>(&mut self, name: &str, attachment: Attachment) -> Result<()> {
        let GlExport { loan, packer, interop, .. } = self.export;
        let plane = slot_info(loan)?.layout()?.plane(name)?;
        packer.capture_plane::<P>(interop, (&self.buffer.storage, plane), attachment)
    }

    /// Fills a whole plane from the host, through GL.
    pub fn write_plane<U: Element>(&mut self, name: &str, data: &[U]) -> Result<()> {
        let plane = slot_info(&mut self.export.loan)?.layout()?.plane(name)?;
        SlotPacker::write_plane(&self.buffer.storage, plane, data)
    }

    /// Sends up to [`MAX_METADATA`](super::MAX_METADATA) bytes with this frame.
    pub fn set_metadata(&mut self, bytes: &[u8]) -> Result<()> {
        slot_info(&mut self.export.loan)?.set_metadata(bytes)
    }

    /// Publishes the frame, and returns its sequence number, from 1. On the Shared route this does not wait.
    pub fn publish(self) -> Result<u64> {
        self.export.publish(self.shape)
    }
}

fn slot_info(loan: &mut Option<Loan<Server>>) -> Result<&mut FrameInfo> {
    loan.as_mut().map(|loan| &mut loan.info).ok_or(Error::Internal("a slot has no loan"))
}

impl<T: Element> Deref for GlExportSlot<'_, T> {
    type Target = GlBuffer<T>;

    fn deref(&self) -> &GlBuffer<T> {
        self.export.interop.context().keep(self.export.packer.expose(&self.buffer.storage));
        &self.buffer
    }
}
