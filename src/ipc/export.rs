//! Publishes frames under a name.

use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::UnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaStream};

use super::address::Address;
use super::exporter::Exporter;
use super::identity::Identity;
use super::server::Server;
use super::shape::FrameShape;
use crate::cuda::StreamOrder;
use crate::cuda::view::{readable_memory, writable_memory};
use crate::frames::{Borrowed, Counts, CudaLoan, Policy};
use crate::sys::socket::monotonic_ns;
use crate::{Element, Error, Result};

/// Options for an [`IpcExport`]. By default: [`Policy::Newest`] and three slots.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct ExportOptions {
    policy: Policy,
    slots: usize,
}

impl ExportOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self { policy: Policy::Newest, slots: 3 }
    }

    /// Whether frames may be skipped. Under `Every`, the slowest reader sets the pace.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// The number of frames in the ring: up to 32, and at least 3 for `Newest` or 2 for `Every`.
    ///
    /// Under `Newest`, the ring grows by the frames that slow readers hold: at most three each.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }
}

impl Default for ExportOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// Publishes frames of `T`s to up to 32 other processes. It is `Send`, and needs no GL context.
///
/// Stage GL objects or CUDA memory with one `publish_…` call, or [`acquire`](Self::acquire) a slot
/// and write it with no copy. Publishing does not wait for the GPU: a frame is delivered as soon as
/// its work has finished, with no further call.
///
/// There is no thread behind it, so **readers get in only during a call**. A program that may stop
/// publishing for a while calls [`serve`](Self::serve) meanwhile, or whenever the export's
/// descriptor ([`AsFd`]) is readable. Dropping it delivers what was published, and frees the name.
#[derive(Debug)]
pub struct IpcExport<T> {
    loan: Option<CudaLoan<Server>>,
    pub(super) exporter: Exporter,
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
        let exporter =
            Exporter::new(cuda, &address.into(), identity, options.policy, options.slots)?;
        Ok(Self { loan: None, exporter, element: PhantomData })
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
        self.lend(shape, stream, timeout)?.ok_or(Error::TimedOut)
    }

    /// [`acquire`](Self::acquire) without waiting.
    pub fn try_acquire(
        &mut self,
        shape: FrameShape,
        stream: &Arc<CudaStream>,
    ) -> Result<Option<IpcSlot<'_, T>>> {
        self.lend(shape, stream, Duration::ZERO)
    }

    /// Lets readers in and out for this long. With `Duration::ZERO` it only polls.
    pub fn serve(&self, duration: Duration) -> Result<()> {
        self.exporter.wait_for_readers(usize::MAX, duration).map(drop)
    }

    /// Serves until there are at least `count` readers, or gives [`Error::TimedOut`].
    ///
    /// Under `Every`, a reader gets the frames that are published after it came.
    pub fn wait_for_readers(&self, count: usize, timeout: Duration) -> Result<()> {
        self.exporter.wait_for_readers(count, timeout)?.then_some(()).ok_or(Error::TimedOut)
    }

    /// The number of readers now. One that died is gone as soon as the system has closed its socket.
    pub fn readers(&self) -> usize {
        self.exporter.readers()
    }

    /// The frames so far. One that waits in a reader's socket counts as shown, until it is replaced.
    pub fn counts(&self) -> Counts {
        self.exporter.pool.lock().slots.counts()
    }

    fn lend(
        &mut self,
        shape: FrameShape,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<Option<IpcSlot<'_, T>>> {
        let bytes = shape.bytes::<T>()?;
        self.loan = None;
        let order = StreamOrder::new(stream, self.exporter.idle_stream.cuda())?;
        let Some(loan) = self.exporter.acquire(shape, bytes, timeout)? else { return Ok(None) };
        let loan = CudaLoan::new(loan, shape.len(), order, Some(&self.exporter.watcher))?;
        Ok(Some(IpcSlot { memory: Borrowed::new(&mut self.loan, loan), marker: PhantomData }))
    }
}

impl<T> IpcExport<T> {
    /// Waits for the work on every published frame, and delivers them a little sooner than they
    /// would go by themselves. Returns whether all went within the time-out.
    pub fn flush(&mut self, timeout: Duration) -> Result<bool> {
        self.exporter.flush(timeout)
    }
}

// Not automatic because of the watcher's closures, whose state is all under the pool's lock.
impl<T: UnwindSafe> UnwindSafe for IpcExport<T> {}

/// Readable when [`serve`](IpcExport::serve) has something to do.
impl<T> AsFd for IpcExport<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.exporter.events.as_fd()
    }
}

/// A slot for a kernel to fill. Pass `&mut slot` to cudarc's `arg` and copy functions.
///
/// It holds an old frame or zeros, so write all of it. Dropped unpublished, it is never delivered.
#[derive(Debug)]
#[must_use = "a slot is delivered only if it is published"]
pub struct IpcSlot<'a, T> {
    memory: Borrowed<'a, CudaLoan<Server>>,
    marker: PhantomData<&'a IpcExport<T>>,
}

impl<T: Element> IpcSlot<'_, T> {
    /// Publishes the frame, and returns its sequence number, from 1. This does not wait.
    pub fn publish(self) -> Result<u64> {
        let mut loan = self.memory.into_inner();
        loan.loan.info.time_ns = monotonic_ns();
        loan.publish()
    }
}

readable_memory!([T: Element] IpcSlot<'_, T>, T);
writable_memory!([T: Element] IpcSlot<'_, T>, T);
