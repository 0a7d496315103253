//! An export whose slots GL writes.

use std::collections::VecDeque;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use cudarc::driver::CudaStream;

use super::{Address, ExportOptions, FrameShape, IpcExport};
use crate::cuda::stream::PrivateStream;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::gl::capture::{Attachment, Packer};
use crate::gl::context::Gl;
use crate::gl::fence::Fence;
use crate::gl::format::Pixel;
use crate::interop::exchange::CudaHalf;
use crate::interop::gl_buffer::{GlBuffer, GlStorage};
use crate::interop::shared_buffer::SharedBuffer;
use crate::interop::{Interop, Route};
use crate::ring::{deadline, time_left};

/// A frame that is finished once its fence has passed.
#[derive(Debug)]
struct Fenced {
    slot: usize,
    sequence: u64,
    fence: Fence,
}

/// Where the Shared route is missing, GL writes this, and it is copied into the slot.
#[derive(Debug)]
struct Staging<T: Element> {
    buffer: SharedBuffer<T>,
    len: usize,
}

/// An [`IpcExport`] that lends its slots to GL. On [`Route::Shared`], the other process reads the
/// very memory that GL wrote; on the other routes there is a copy.
///
/// Only the GL thread can see that GL has finished a frame. So a frame reaches the readers during a
/// later call: the next `acquire`, a [`flush`](Self::flush), or the drop.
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
pub struct GlExport<T: Element> {
    /// The GL face of each slot's memory.
    storages: Vec<(Weak<CudaHalf>, Rc<GlStorage>)>,
    staging: Option<Staging<T>>,
    fenced: VecDeque<Fenced>,
    /// Kept here until it is published, so that a dropped or forgotten slot is simply used again.
    claimed: Option<usize>,
    packer: Packer,
    export: IpcExport<T>,
    /// For the copy; `None` on the Shared route.
    stream: Option<Arc<CudaStream>>,
    _private: PrivateStream,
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
        let (route, private) = (interop.fastest_route()?, PrivateStream::new(interop.cuda())?);
        Ok(Self {
            storages: Vec::new(),
            staging: None,
            fenced: VecDeque::new(),
            claimed: None,
            packer: Packer::default(),
            // SAFETY: the fields that use it are dropped first.
            stream: (route != Route::Shared).then(|| unsafe { private.lend() }),
            _private: private,
            export: IpcExport::new(interop.cuda(), address, options)?,
            route,
            interop: interop.clone(),
        })
    }

    /// The route in use; [`Interop::why_not`] says why it is no faster one.
    pub fn route(&self) -> Route {
        self.route
    }

    /// Borrows a free slot of that shape for GL to write, or gives [`Error::TimedOut`].
    /// `Duration::MAX` waits for ever. A slot's first use at a new size also waits for GL.
    pub fn acquire(&mut self, shape: FrameShape, timeout: Duration) -> Result<GlExportSlot<'_, T>> {
        self.lend(shape, timeout)?.ok_or(Error::TimedOut)
    }

    /// [`acquire`](Self::acquire) without waiting.
    pub fn try_acquire(&mut self, shape: FrameShape) -> Result<Option<GlExportSlot<'_, T>>> {
        self.lend(shape, Duration::ZERO)
    }

    /// Delivers every published frame, waiting for GL to finish them. Returns whether all went
    /// within the time-out; with `Duration::ZERO` this only polls.
    pub fn flush(&mut self, timeout: Duration) -> Result<bool> {
        let (interop, deadline) = (self.interop.clone(), deadline(timeout));
        let gl = interop.enter()?;
        while self.pass_fences(gl, deadline)? {}
        Ok(self.fenced.is_empty() && self.export.flush(time_left(deadline))?)
    }

    /// Delivers each frame whose fence has passed, waiting a while for the first. Returns whether
    /// there are both fences and time left.
    fn pass_fences(&mut self, gl: Gl<'_>, deadline: Option<Instant>) -> Result<bool> {
        let left = time_left(deadline);
        let mut timeout = left;
        while let Some(first) = self.fenced.front()
            && first.fence.passed(gl, std::mem::take(&mut timeout))?
        {
            self.export.hub.finish(first.slot, first.sequence);
            self.fenced.pop_front();
        }
        Ok(!self.fenced.is_empty() && !left.is_zero())
    }

    fn abandon(&mut self) {
        if let Some(slot) = self.claimed.take() {
            self.export.hub.abandon(slot);
        }
    }

    fn lend(
        &mut self,
        shape: FrameShape,
        timeout: Duration,
    ) -> Result<Option<GlExportSlot<'_, T>>> {
        let (interop, bytes, deadline) =
            (self.interop.clone(), shape.bytes::<T>()?, deadline(timeout));
        let (gl, now) = (interop.enter()?, Some(Instant::now()));
        self.abandon();
        self.pass_fences(gl, now)?;
        let mut claimed = self.export.claim(bytes, now)?;
        // No reader can free a slot whose frame still waits behind a fence.
        while claimed.is_none() && self.pass_fences(gl, deadline)? {
            claimed = self.export.claim(bytes, now)?;
        }
        if claimed.is_none() {
            claimed = self.export.claim(bytes, deadline)?;
        }
        let Some((slot, memory)) = claimed else { return Ok(None) };
        self.claimed = Some(slot);
        let buffer = match self.stream {
            None => self.gl_face(gl, &memory, bytes)?,
            Some(_) => self.staging(bytes / size_of::<T>())?,
        };
        Ok(Some(GlExportSlot { buffer, shape, export: self }))
    }

    fn gl_face(&mut self, gl: Gl<'_>, memory: &Arc<CudaHalf>, bytes: usize) -> Result<GlBuffer<T>> {
        let is_this = |other: &Weak<CudaHalf>| other.as_ptr() == Arc::as_ptr(memory);
        self.storages.retain(|(other, storage)| {
            other.strong_count() > 0 && (!is_this(other) || storage.bytes == bytes)
        });
        if let Some((_, storage)) = self.storages.iter().find(|(other, _)| is_this(other)) {
            return Ok(GlBuffer::new(storage));
        }
        // A slot that was dropped unpublished may still have GL's writes queued.
        Fence::finish(gl)?;
        // SAFETY: the slot is claimed, and on this route CUDA never works on it.
        let storage = unsafe {
            GlStorage::import(gl, memory.exportable()?, bytes, self.export.idle_stream.get())
        }?;
        self.storages.push((Arc::downgrade(memory), storage.clone()));
        Ok(GlBuffer::new(&storage))
    }

    fn staging(&mut self, len: usize) -> Result<GlBuffer<T>> {
        let kept = self.staging.take().filter(|staging| staging.len == len);
        let new = || self.interop.create_shared_buffer(len).map(|buffer| Staging { buffer, len });
        self.staging.insert(kept.map_or_else(new, Ok)?).buffer.for_gl().map(GlBuffer::duplicate)
    }

    fn publish(&mut self, shape: FrameShape) -> Result<u64> {
        let interop = self.interop.clone();
        let gl = interop.context().current()?;
        if let (Some(staging), Some(stream)) = (&mut self.staging, &self.stream) {
            let source = staging.buffer.for_cuda_even_if_bound(stream)?;
            // The slot was claimed only so that this finds one free.
            self.claimed.take().into_iter().for_each(|slot| self.export.hub.abandon(slot));
            return self.export.publish_slice(&source, shape, stream, Duration::MAX);
        }
        let (fence, slot) = (Fence::new(gl)?, self.claimed.take().ok_or(Error::Cancelled)?);
        let sequence = self.export.hub.publish(slot, shape);
        self.fenced.push_back(Fenced { slot, sequence, fence });
        Ok(sequence)
    }
}

/// For `serve`, `wait_for_readers`, `readers`, `counts` and the descriptor.
impl<T: Element> Deref for GlExport<T> {
    type Target = IpcExport<T>;

    fn deref(&self) -> &IpcExport<T> {
        &self.export
    }
}

impl<T: Element> Drop for GlExport<T> {
    fn drop(&mut self) {
        let context = self.interop.context().clone();
        let mut more = Ok(!self.fenced.is_empty());
        while let Ok(true) = more {
            more = context.current().and_then(|gl| self.pass_fences(gl, None));
        }
        context.keep(more.map(drop));
    }
}

/// A slot for GL to fill: by [`capture`](Self::capture), or as the [`GlBuffer`] that it is.
///
/// It holds an old frame or zeros, so write all of it. Dropped unpublished, it is never delivered.
#[derive(Debug)]
#[must_use = "a slot is delivered only if it is published"]
pub struct GlExportSlot<'a, T: Element> {
    buffer: GlBuffer<T>,
    shape: FrameShape,
    export: &'a mut GlExport<T>,
}

impl<T: Element> GlExportSlot<'_, T> {
    /// Fills the slot from a framebuffer, in the row order of its shape, and states its format as `P`.
    pub fn capture<P: Pixel<Element = T>>(&mut self, attachment: Attachment) -> Result<()> {
        let FrameShape { width, height, order, .. } = self.shape;
        self.buffer.capture::<P>(&mut self.export.packer, attachment, [width, height], order)?;
        self.shape = self.shape.with_format::<P>();
        Ok(())
    }

    /// Copies `data` into the slot from element `offset` on, through GL.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.buffer.write(offset, data)
    }

    /// Publishes the frame, and returns its sequence number, from 1. On the Shared route this does not wait.
    pub fn publish(self) -> Result<u64> {
        self.export.publish(self.shape)
    }
}

impl<T: Element> Deref for GlExportSlot<'_, T> {
    type Target = GlBuffer<T>;

    fn deref(&self) -> &GlBuffer<T> {
        &self.buffer
    }
}
