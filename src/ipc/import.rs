//! Reads another process's frames.

use std::cell::Cell;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::panic::UnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaStream};

use super::address::Address;
use super::connector::Connector;
use super::identity::Identity;
use super::protocol::ends_connection;
use super::shape::FrameShape;
use super::subscription::{Client, Subscription};
use crate::cuda::view::{View, readable_memory};
use crate::cuda::{PrivateStream, StreamOrder};
use crate::error::ipc::IpcError;
use crate::frames::monitor::deadline;
use crate::frames::{Borrowed, CudaLoan};
use crate::layout::frame::{ElementType, FrameLayout, Planes};
use crate::sys::socket::monotonic_ns;
use crate::{Element, Error, Result};

/// Reads the frames of an [`IpcExport`](super::IpcExport) in another process, in a CUDA context of
/// its own. It is `Send`, and needs no GL context.
///
/// `T` is the element type of each frame's first plane. Leave it out to take any export, and learn
/// from each frame's [`layout`](IpcFrame::layout) what it holds.
///
/// When the exporter is gone and its frames have been read, one call gives [`Error::Disconnected`].
/// The calls after that connect to its successor, whose frames count from 1 again. In an event
/// loop, call [`try_recv`](Self::try_recv) until it gives `None` whenever the import's descriptor
/// ([`AsFd`]) is readable.
#[derive(Debug)]
pub struct IpcImport<T = Planes> {
    loan: Option<CudaLoan<Client>>,
    subscription: Option<Subscription>,
    connector: Connector,
    marker: PhantomData<(T, Cell<()>)>,
}

impl<T: Element> IpcImport<T> {
    /// An import of `T`s that does not wait for its exporter: receiving connects to it.
    pub fn new(cuda: &Arc<CudaContext>, address: impl Into<Address>) -> Result<Self> {
        let (path, wants) = (address.into().resolve()?, Identity::of::<T>(cuda)?);
        let connector = Connector::new(path, wants, PrivateStream::new(cuda)?)?;
        Ok(Self { loan: None, subscription: None, connector, marker: PhantomData })
    }

    /// Connects to an exporter of `T`s on the same GPU, waiting for it to start if need be.
    ///
    /// At the time-out, this gives [`NotFound`](super::IpcError::NotFound) if there is none, and
    /// [`Error::TimedOut`] if it has not answered. `Duration::MAX` waits for ever.
    pub fn connect(
        cuda: &Arc<CudaContext>,
        address: impl Into<Address>,
        timeout: Duration,
    ) -> Result<Self> {
        let mut import = Self::new(cuda, address)?;
        let subscription = import.connector.connect(deadline(timeout))?;
        import.subscription = Some(subscription.ok_or_else(|| import.connector.why_not())?);
        Ok(import)
    }

    /// The next frame, for work on `stream`, or [`Error::TimedOut`]. `Duration::MAX` waits for ever.
    pub fn recv(&mut self, stream: &Arc<CudaStream>, timeout: Duration) -> Result<IpcFrame<'_, T>> {
        self.lend(stream, timeout)?.ok_or(Error::TimedOut)
    }

    /// [`recv`](Self::recv) without waiting.
    pub fn try_recv(&mut self, stream: &Arc<CudaStream>) -> Result<Option<IpcFrame<'_, T>>> {
        self.lend(stream, Duration::ZERO)
    }

    fn lend(
        &mut self,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<Option<IpcFrame<'_, T>>> {
        self.loan = None;
        let order = StreamOrder::new(stream, self.connector.stream.cuda())?;
        let deadline = deadline(timeout);
        if self.subscription.is_none() {
            self.subscription = self.connector.connect(deadline)?;
        }
        let Some(subscription) = &mut self.subscription else { return Ok(None) };
        let next = subscription.next(stream.context(), deadline);
        if next.as_ref().is_err_and(ends_connection) {
            self.subscription = None;
            self.connector.retry_soon();
        }
        let (Some(loan), Some(subscription)) = (next?, &self.subscription) else { return Ok(None) };
        let (Some(sent), Some(layout)) = (loan.info.shape, loan.info.layout.clone()) else {
            return Err(Error::Internal("a received slot has no frame"));
        };
        let (first, element) = (layout.first(), ElementType::of::<T>());
        let len = first.len_as::<T>().map_err(|_| IpcError::WrongElement {
            ours: element.to_string(),
            theirs: first.to_string(),
        })?;
        let shape =
            FrameShape { gl_format: sent.gl_format, ..FrameShape::of_plane(first, element) };
        let loan = CudaLoan::new(loan, len, order, Some(&subscription.watcher))?;
        let memory = Borrowed::new(&mut self.loan, loan);
        Ok(Some(IpcFrame { memory, shape, layout, marker: PhantomData }))
    }
}

// Not automatic because of the watcher's closures, whose state is all under the pool's lock.
impl<T: UnwindSafe> UnwindSafe for IpcImport<T> {}

/// Readable when [`try_recv`](IpcImport::try_recv) has something to do. It stays the same through reconnections.
impl<T> AsFd for IpcImport<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.connector.events.as_fd()
    }
}

impl<T> AsRawFd for IpcImport<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

/// A finished frame from another process. Pass `&frame` to cudarc's `arg` and copy functions, or
/// show it with [`ImageView::copy_from`](crate::ImageView::copy_from).
///
/// Drop it as soon as your work is queued; its slot is reused only after that work has finished.
/// It stays valid and unchanged if the exporter dies. It is mapped read-only, so a kernel that
/// writes to it faults.
#[derive(Debug)]
pub struct IpcFrame<'a, T = Planes> {
    memory: Borrowed<'a, CudaLoan<Client>>,
    shape: FrameShape,
    layout: FrameLayout,
    marker: PhantomData<&'a T>,
}

impl<T: Element> IpcFrame<'_, T> {
    /// The size, format and row order of its first plane, which is what it is as plain memory.
    pub fn shape(&self) -> FrameShape {
        self.shape
    }

    /// Its planes. A frame that was published with only a shape has one, of H×W or H×W×C, named
    /// [`UNNAMED`](FrameLayout::UNNAMED).
    pub fn layout(&self) -> &FrameLayout {
        &self.layout
    }

    /// One plane, as elements that fit its scalar type and last dimensions. `u8` fits any.
    pub fn plane<U: Element>(&self, name: &str) -> Result<View<'_, U>> {
        self.memory.plane(&self.layout, name)
    }

    /// The bytes that it was published with, if any.
    pub fn metadata(&self) -> &[u8] {
        self.memory.loan.info.metadata()
    }

    /// Makes it last beyond the import's next call, until it is dropped, on any thread. Until then
    /// the exporter counts this process as a reader, even if the import is gone. Such a reader
    /// holds only its frames' slots.
    ///
    /// A reader can hold 8 frames under `Newest`, and as many as there are slots under `Every`.
    /// Receiving one more gives [`Error::TooLarge`].
    pub fn keep<'any>(mut self) -> IpcFrame<'any, T> {
        self.memory.loan.set_kept(true);
        let Self { memory, shape, layout, .. } = self;
        IpcFrame { memory: memory.keep(), shape, layout, marker: PhantomData }
    }

    /// Its number among the published frames, from 1.
    pub fn sequence(&self) -> u64 {
        self.memory.loan.sequence
    }

    /// When it was published, on the system's `CLOCK_MONOTONIC`.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.memory.loan.info.time_ns)
    }

    /// How long ago it was published.
    pub fn age(&self) -> Duration {
        Duration::from_nanos(monotonic_ns()).saturating_sub(self.time())
    }
}

impl<T> Unpin for IpcFrame<'_, T> {}

readable_memory!([T: Element] IpcFrame<'_, T>, T);
