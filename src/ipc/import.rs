//! Reads another process's frames.

use std::cell::Cell;
use std::marker::PhantomData;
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
use crate::layout::{ElementType, FrameLayout, Planes};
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
/// (`AsFd`, on Linux) is readable.
///
/// A frame whose first plane is not of `T`s is skipped, with
/// [`WrongElement`](super::IpcError::WrongElement).
///
/// With no exporter, it sleeps until the socket appears. It also looks every 4 s, or every 250 ms
/// where it cannot watch the directory.
#[derive(Debug)]
pub struct IpcImport<T = Planes> {
    loan: Option<CudaLoan<Client>>,
    subscription: Option<Subscription>,
    connector: Connector,
    marker: PhantomData<(T, Cell<()>)>,
}

impl<T: Element> IpcImport<T> {
    /// An import of `T`s that does not wait for its exporter.
    ///
    /// If the exporter is there, this is its reader from now on. Otherwise a thread
    /// looks for it until the first call that receives, and those calls do so afterwards.
    pub fn new(cuda: &Arc<CudaContext>, address: impl Into<Address>) -> Result<Self> {
        let path = address.into().resolve()?;
        let wants = Identity::of::<T>(cuda)?;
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
        let (Some(mut loan), Some(subscription)) = (next?, &self.subscription) else {
            return Ok(None);
        };
        if loan.description.take_as::<T>().is_err() {
            let ours = ElementType::of::<T>().to_string();
            let theirs = loan.description.layout.first().to_string();
            return Err(IpcError::WrongElement { ours, theirs }.into());
        }
        let loan = CudaLoan::new(loan, order, Some(&subscription.watcher))?;
        Ok(Some(IpcFrame { memory: Borrowed::new(&mut self.loan, loan), marker: PhantomData }))
    }
}

crate::sys::events::impl_as_fd! {
    /// Readable when [`try_recv`](IpcImport::try_recv) has something to do. It stays the same through reconnections.
    IpcImport, connector.events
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
    marker: PhantomData<&'a T>,
}

impl<T: Element> IpcFrame<'_, T> {
    /// The size, format and row order of its first plane, which is what it is as plain memory.
    pub fn shape(&self) -> FrameShape {
        FrameShape::of(self.memory.description())
    }

    /// Its planes. A frame that was published with only a shape has one, of H×W or H×W×C, named
    /// [`UNNAMED`](FrameLayout::UNNAMED).
    pub fn layout(&self) -> &FrameLayout {
        &self.memory.description().layout
    }

    /// One plane, as elements that fit its scalar type and last dimensions. `u8` fits any.
    pub fn plane<U: Element>(&self, name: &str) -> Result<View<'_, U>> {
        self.memory.plane(name)
    }

    /// The bytes that it was published with, if any.
    pub fn metadata(&self) -> &[u8] {
        self.memory.description().metadata()
    }

    /// Makes it last beyond the import's next call, until it is dropped, on any thread. Until then
    /// the exporter counts this process as a reader, even if the import is gone. Such a reader
    /// holds only its frames' slots.
    ///
    /// A reader can hold 8 frames under `Newest`, and as many as there are slots under `Every`.
    /// Receiving one more gives [`Error::TooLarge`].
    ///
    /// The import's descriptor then stays quiet until a frame is dropped. All readers share 128
    /// slots, so from eight readers on, one that keeps frames may get no new one until it drops some.
    pub fn keep<'any>(mut self) -> IpcFrame<'any, T> {
        self.memory.loan.set_kept(true);
        IpcFrame { memory: self.memory.keep(), marker: PhantomData }
    }

    /// Its number among the published frames, from 1.
    pub fn sequence(&self) -> u64 {
        self.memory.loan.sequence
    }

    /// When it was published, on the system's `CLOCK_MONOTONIC`.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.memory.description().time_ns)
    }

    /// How long ago it was published.
    pub fn age(&self) -> Duration {
        Duration::from_nanos(monotonic_ns()).saturating_sub(self.time())
    }
}

readable_memory!([T: Element] IpcFrame<'_, T>, T);
