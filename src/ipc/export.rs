//! Publishes frames under a name.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaStream};

use super::address::Address;
use super::exporter::{Exporter, Shared};
use super::identity::Identity;
use super::options::ExportOptions;
use super::server::Server;
use super::shape::{FrameShape, check_frame_bytes};
use crate::cuda::StreamOrder;
use crate::cuda::view::{ViewMut, readable_memory, writable_memory};
use crate::frames::{Borrowed, Counts, CudaLoan, Description, Loan};
use crate::layout::{ElementType, FrameLayout, Planes};
use crate::sys::socket::monotonic_ns;
use crate::{Element, Error, Result};

/// Publishes frames of `T`s to up to 32 other processes. It is `Send`, and needs no GL context.
///
/// Stage GL objects or CUDA memory with one `publish_…` call, or [`acquire`](Self::acquire) a slot
/// and write it with no copy. Publishing does not wait for the GPU: a frame is delivered as soon as
/// its work has finished, with no further call.
///
/// `T` is the element type of each frame's first plane. Leave it out where that may be anything.
///
/// A thread serves its readers, unless the [options](ExportOptions::serving_thread) decline it.
/// Dropping it, or the process's exit, delivers what was published and frees the name.
#[derive(Debug)]
pub struct IpcExport<T = Planes> {
    loan: Option<CudaLoan<Server>>,
    pub(super) exporter: Exporter,
    /// The last shape that was asked for, so that steady frames allocate nothing.
    described: Option<(FrameShape, Description)>,
    element: PhantomData<T>,
}

impl<T: Element> IpcExport<T> {
    /// Takes the address. Memory is allocated as frames need it.
    pub fn new(
        cuda: &Arc<CudaContext>,
        address: impl Into<Address>,
        options: ExportOptions,
    ) -> Result<Self> {
        let identity = Identity::of::<T>(cuda)?;
        let exporter = Exporter::new(cuda, &address.into(), identity, options)?;
        Ok(Self { loan: None, exporter, described: None, element: PhantomData })
    }

    /// Borrows a free slot of that shape for work on `stream`, or gives [`Error::TimedOut`].
    /// `Duration::MAX` waits for ever.
    ///
    /// Under `Newest` this waits only for your own earlier frames. A new size takes effect at once.
    pub fn acquire(
        &mut self,
        shape: FrameShape,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<IpcSlot<'_, T>> {
        let description = self.describe(shape)?;
        self.lend(&description, stream, timeout)?.ok_or(Error::TimedOut)
    }

    /// [`acquire`](Self::acquire) without waiting.
    pub fn try_acquire(
        &mut self,
        shape: FrameShape,
        stream: &Arc<CudaStream>,
    ) -> Result<Option<IpcSlot<'_, T>>> {
        let description = self.describe(shape)?;
        self.lend(&description, stream, Duration::ZERO)
    }

    /// [`acquire`](Self::acquire) for a frame of named planes. As plain memory the slot is the first.
    pub fn acquire_planes(
        &mut self,
        layout: &FrameLayout,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<IpcSlot<'_, T>> {
        self.lend(&Self::describe_planes(layout)?, stream, timeout)?.ok_or(Error::TimedOut)
    }

    /// Lets readers in and out for this long, as a serving thread would. With `Duration::ZERO` it only polls.
    pub fn serve(&self, duration: Duration) -> Result<()> {
        self.exporter.wait_for_readers(usize::MAX, duration).map(drop)
    }

    /// Serves until there are at least `count` readers, or gives [`Error::TimedOut`].
    ///
    /// Under `Every`, a reader gets the frames that are published after it came. Of those that no
    /// reader was there for, it gets only as many as there are slots.
    pub fn wait_for_readers(&self, count: usize, timeout: Duration) -> Result<()> {
        self.exporter.wait_for_readers(count, timeout)?.then_some(()).ok_or(Error::TimedOut)
    }

    /// The number of readers now. One that died is gone as soon as the system has closed its socket.
    pub fn readers(&self) -> usize {
        self.exporter.readers()
    }

    /// The frames so far. One that waits in a reader's socket counts as shown, until it is replaced.
    pub fn counts(&self) -> Counts {
        self.exporter.shared.pool.lock().slots.counts()
    }

    pub(super) fn describe(&mut self, shape: FrameShape) -> Result<Description> {
        match &self.described {
            Some((last, description)) if *last == shape => Ok(description.clone()),
            _ => {
                let description = shape.describe(ElementType::of::<T>())?;
                self.described = Some((shape, description.clone()));
                Ok(description)
            }
        }
    }

    pub(super) fn describe_planes(layout: &FrameLayout) -> Result<Description> {
        check_frame_bytes(layout.byte_len())?;
        let mut description = Description::of_planes(layout);
        description.take_as::<T>()?;
        Ok(description)
    }

    fn lend(
        &mut self,
        description: &Description,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<Option<IpcSlot<'_, T>>> {
        let order = StreamOrder::new(stream, self.exporter.idle_stream.cuda())?;
        let loan = self.borrow_slot(description, &order, timeout)?;
        loan.map(|loan| self.lend_to_cuda(loan, order)).transpose()
    }

    /// A slot with memory, or `None` at the time-out.
    pub(super) fn borrow_slot(
        &mut self,
        description: &Description,
        order: &StreamOrder,
        timeout: Duration,
    ) -> Result<Option<Loan<Server>>> {
        self.loan = None;
        let Some(mut loan) = self.exporter.acquire(description, timeout)? else { return Ok(None) };
        self.exporter.memory.allocate(&mut loan, order.stream())?;
        Ok(Some(loan))
    }

    pub(super) fn lend_to_cuda(
        &mut self,
        loan: Loan<Server>,
        order: StreamOrder,
    ) -> Result<IpcSlot<'_, T>> {
        let shared = &*self.exporter.shared;
        let loan = CudaLoan::new(loan, order, Some(&shared.watcher))?;
        let memory = Borrowed::new(&mut self.loan, loan);
        Ok(IpcSlot { memory, shared, marker: PhantomData })
    }
}

impl<T> IpcExport<T> {
    /// Waits for the work on every published frame, and delivers them a little sooner than they
    /// would go by themselves. Returns whether all went within the time-out.
    pub fn flush(&mut self, timeout: Duration) -> Result<bool> {
        self.exporter.flush(timeout)
    }
}

crate::sys::events::impl_as_fd! {
    /// Readable when [`serve`](IpcExport::serve) has something to do, or [`readers`](IpcExport::readers)
/// has something new to tell.
    IpcExport, exporter.events
}

/// A slot for a kernel to fill. Pass `&mut slot` to cudarc's `arg` and copy functions.
///
/// What you take of it holds an old frame or zeros, so write all of that. A plane that you never
/// take is published as zeros. Dropped unpublished, it is never delivered.
#[derive(Debug)]
#[must_use = "a slot is delivered only if it is published"]
pub struct IpcSlot<'a, T = Planes> {
    memory: Borrowed<'a, CudaLoan<Server>>,
    shared: &'a Shared,
    marker: PhantomData<&'a IpcExport<T>>,
}

impl<T: Element> IpcSlot<'_, T> {
    /// One plane, as elements that fit its scalar type and last dimensions. `u8` fits any.
    pub fn plane_mut<U: Element>(&mut self, name: &str) -> Result<ViewMut<'_, U>> {
        self.memory.plane_mut(name)
    }

    /// Several planes at once, as bytes, for a kernel that writes them all.
    pub fn planes_mut<const N: usize>(&mut self, names: [&str; N]) -> Result<[ViewMut<'_, u8>; N]> {
        self.memory.planes_mut(names)
    }

    /// Sends up to [`MAX_METADATA`](super::MAX_METADATA) bytes with this frame.
    pub fn set_metadata(&mut self, bytes: &[u8]) -> Result<()> {
        self.memory.loan.description.set_metadata(bytes)
    }

    /// Publishes the frame, and returns its sequence number, from 1. This does not wait.
    pub fn publish(self) -> Result<u64> {
        let mut loan = self.memory.into_inner();
        loan.loan.description.time_ns = monotonic_ns();
        let sequence = loan.publish()?;
        if !self.shared.options.waits {
            self.shared.update_alarm();
        }
        Ok(sequence)
    }
}

readable_memory!([T: Element] IpcSlot<'_, T>, T);
writable_memory!([T: Element] IpcSlot<'_, T>, T);
