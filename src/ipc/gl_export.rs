//! An export whose slots GL writes.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaStream;

use super::address::Address;
use super::export::IpcExport;
use super::gl_lender::GlLender;
use super::options::ExportOptions;
use super::shape::FrameShape;
use super::stage;
use crate::cuda::{StreamOrder, View};
use crate::frames::{CudaLoan, Description};
use crate::gl::{Attachment, Gl};
use crate::interop::Interop;
use crate::layout::{FrameLayout, Pixel, Planes};
use crate::storage::{Access, Contents, GlBuffer, Route, Storage, StorageHandle};
use crate::sys::socket::monotonic_ns;
use crate::{Element, Error, Result, RowOrder};

/// An [`IpcExport`] that lends its slots to GL. On [`Route::Shared`], the other process reads the
/// very memory that GL wrote; on the other routes there is a copy.
///
/// A published frame reaches the readers once GL has finished it, with no further call.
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
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct GlExport<T: Element = Planes> {
    lender: GlLender,
    /// Off the Shared route GL writes this, and it is copied into the slot.
    stage: Option<StorageHandle>,
    copy_stream: Arc<CudaStream>,
    export: IpcExport<T>,
    route: Route,
}

impl<T: Element> GlExport<T> {
    /// Takes the address, and picks the fastest route that works.
    pub fn new(
        interop: &Interop,
        address: impl Into<Address>,
        options: ExportOptions,
    ) -> Result<Self> {
        if !options.waits {
            return Err(Error::invalid("wait", "GL cannot write over a frame that is unfinished"));
        }
        interop.enter()?;
        let route = interop.fastest_route()?;
        let is_polled = route == Route::Shared && options.has_thread;
        let export = IpcExport::new(interop.cuda(), address, options)?;
        Ok(Self {
            lender: GlLender::new(interop, is_polled)?,
            stage: None,
            // SAFETY: the export keeps the stream, and is dropped after the fields that use it.
            copy_stream: unsafe { export.exporter.idle_stream.lend() },
            export,
            route,
        })
    }

    /// The route in use; [`Interop::why_not`] says why it is no faster one.
    pub fn route(&self) -> Route {
        self.route
    }

    /// Borrows a free slot of that shape for GL to write, or gives [`Error::TimedOut`].
    /// `Duration::MAX` waits for ever. A slot's first use at a new size also waits for GL.
    pub fn acquire(&mut self, shape: FrameShape, timeout: Duration) -> Result<GlExportSlot<'_, T>> {
        let description = self.export.describe(shape)?;
        self.lend(&description, timeout)?.ok_or(Error::TimedOut)
    }

    /// [`acquire`](Self::acquire) without waiting.
    pub fn try_acquire(&mut self, shape: FrameShape) -> Result<Option<GlExportSlot<'_, T>>> {
        let description = self.export.describe(shape)?;
        self.lend(&description, Duration::ZERO)
    }

    /// [`acquire`](Self::acquire) for a frame of named planes, each a range of the slot's buffer.
    pub fn acquire_planes(
        &mut self,
        layout: &FrameLayout,
        timeout: Duration,
    ) -> Result<GlExportSlot<'_, T>> {
        self.lend(&IpcExport::<T>::describe_planes(layout)?, timeout)?.ok_or(Error::TimedOut)
    }

    /// Waits for GL to finish every published frame, which delivers them a little sooner than they
    /// would go by themselves. Returns whether all went within the time-out.
    pub fn flush(&mut self, timeout: Duration) -> Result<bool> {
        self.lender.interop().enter()?;
        self.export.flush(timeout)
    }

    fn lend(
        &mut self,
        description: &Description,
        timeout: Duration,
    ) -> Result<Option<GlExportSlot<'_, T>>> {
        let interop = self.lender.interop().clone();
        let gl = interop.enter()?;
        let loan = self.lender.acquire(&mut self.export.exporter, description, timeout)?;
        let Some(loan) = loan else { return Ok(None) };
        // A buffer is a whole number of its elements.
        let bytes = description.layout.byte_len().next_multiple_of(size_of::<T>());
        let storage = match self.route {
            Route::Shared => self.lender.own_storage(gl, &loan, bytes)?,
            _ => self.stage(gl, bytes)?,
        };
        self.lender.writer.begin(loan, &storage);
        let order = FrameShape::of(description).order;
        Ok(Some(GlExportSlot { buffer: GlBuffer::new(&storage), order, export: self }))
    }

    /// A GL buffer of `bytes`, once the last frame has been copied out of it.
    fn stage(&mut self, gl: Gl<'_>, bytes: usize) -> Result<StorageHandle> {
        let stage = match self.stage.take().filter(|stage| stage.bytes == bytes) {
            Some(stage) => stage,
            None => Storage::create(gl, self.route, bytes, self.lender.interop().idle_stream())?,
        };
        let stage = self.stage.insert(stage);
        stage.memory.done.finish()?;
        // SAFETY: CUDA's work on it has just been waited for.
        unsafe { stage.to_gl(gl, Contents::Discard) }?;
        Ok(stage.clone())
    }

    fn publish(&mut self) -> Result<u64> {
        let shared = &self.export.exporter.shared;
        if self.route == Route::Shared {
            return self.lender.publish(shared);
        }
        self.lender.writer.description()?.time_ns = monotonic_ns();
        let draft = self.lender.writer.end()?;
        let stream = &self.copy_stream;
        let order = || StreamOrder::new(stream, stream.context());
        let bytes = draft.loan.description.layout.byte_len();
        let mut staged = Access::begin(&draft.storage.memory, bytes, order()?, Contents::Keep)?;
        let mut slot = CudaLoan::new(draft.loan, order()?, Some(&shared.watcher))?;
        stage::from_slice(&View::<u8>::new(staged.span()), slot.bytes_mut()?, stream)?;
        staged.end(Contents::Discard)?;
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
/// As a buffer it holds an old frame or zeros, so write all of it. Otherwise a plane that you never
/// write is published as zeros. Dropped unpublished, it is never delivered.
#[derive(Debug)]
#[must_use = "a slot is delivered only if it is published"]
pub struct GlExportSlot<'a, T: Element = Planes> {
    buffer: GlBuffer<T>,
    order: RowOrder,
    export: &'a mut GlExport<T>,
}

impl<T: Element> GlExportSlot<'_, T> {
    /// Fills the slot from a framebuffer, in the row order of its shape, and states its format as `P`.
    pub fn capture<P: Pixel<Element = T>>(&mut self, attachment: Attachment) -> Result<()> {
        self.export.lender.writer.capture(attachment, P::FORMAT, self.order)
    }

    /// Copies `data` into the slot from element `offset` on, through GL.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.export.lender.writer.write(offset, data)
    }

    /// Fills a plane of H×W or H×W×C from a framebuffer, in the plane's row order.
    pub fn capture_plane<P: Pixel>(&mut self, name: &str, attachment: Attachment) -> Result<()> {
        self.export.lender.writer.capture_plane::<P>(name, attachment)
    }

    /// [`capture_plane`](Self::capture_plane) with no pixel type: the plane and GL know the formats.
    /// A plane that cannot hold the attachment's values is refused.
    pub fn capture_into(&mut self, name: &str, attachment: Attachment) -> Result<()> {
        self.export.lender.writer.capture_into(name, attachment)
    }

    /// Fills a whole plane from the host, through GL.
    pub fn write_plane<U: Element>(&mut self, name: &str, data: &[U]) -> Result<()> {
        self.export.lender.writer.write_plane(name, data)
    }

    /// Sends up to [`MAX_METADATA`](super::MAX_METADATA) bytes with this frame.
    pub fn set_metadata(&mut self, bytes: &[u8]) -> Result<()> {
        self.export.lender.writer.description()?.set_metadata(bytes)
    }

    /// Publishes the frame, and returns its sequence number, from 1.
    ///
    /// This waits for GL to finish the frame on the host-copy route; and on the Shared route in GLES,
    /// with a driver before CUDA 12.2, or with no serving thread. Otherwise it does not wait.
    pub fn publish(self) -> Result<u64> {
        self.export.publish()
    }
}

impl<T: Element> Deref for GlExportSlot<'_, T> {
    type Target = GlBuffer<T>;

    fn deref(&self) -> &GlBuffer<T> {
        self.export.lender.writer.lend_to_gl();
        &self.buffer
    }
}
