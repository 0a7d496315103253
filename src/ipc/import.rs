//! Reads another process's frames.

use std::cell::Cell;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaStream};

use super::dialler::Dialler;
use super::hub::monotonic_ns;
use super::identity::Identity;
use super::subscription::Subscription;
use super::wire::Frame;
use super::{Address, FrameShape, IpcError};
use crate::cuda::context::log_failure;
use crate::cuda::order::StreamOrder;
use crate::cuda::stream::PrivateStream;
use crate::cuda::view::{Span, readable_memory};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::ring::deadline;

/// Reads the frames of an [`IpcExport`](super::IpcExport) in another process, in a CUDA context of
/// its own. It is `Send`, and needs no GL context.
///
/// When the exporter is gone and its frames have been read, one call gives [`Error::Disconnected`].
/// The calls after that connect to its successor, whose frames count from 1 again. In an event
/// loop, call [`try_recv`](Self::try_recv) until it gives `None` whenever the import's descriptor
/// ([`AsFd`]) is readable.
#[derive(Debug)]
pub struct IpcImport<T> {
    subscription: Option<Subscription>,
    dialler: Dialler,
    order: StreamOrder,
    /// Carries the releases, so that they do not hold up the caller's stream.
    stream: PrivateStream,
    /// Kept here, so that forgetting a frame loses nothing.
    lent: Cell<Option<Frame>>,
    element: PhantomData<T>,
}

impl<T: Element> IpcImport<T> {
    /// An import of `T`s that does not wait for its exporter: receiving connects to it.
    pub fn new(cuda: &Arc<CudaContext>, address: impl Into<Address>) -> Result<Self> {
        Ok(Self {
            subscription: None,
            dialler: Dialler::new(address.into().resolve()?, Identity::of::<T>(cuda)?)?,
            order: StreamOrder::new(cuda)?,
            stream: PrivateStream::new(cuda)?,
            lent: Cell::new(None),
            element: PhantomData,
        })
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
        let subscription = import.dialler.dial(deadline(timeout))?;
        import.subscription = Some(subscription.ok_or_else(|| import.dialler.why_not())?);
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
        self.give_back()?;
        self.order.begin(stream)?;
        let deadline = deadline(timeout);
        if self.subscription.is_none() {
            self.subscription = self.dialler.dial(deadline)?;
        }
        let Some(subscription) = &mut self.subscription else { return Ok(None) };
        let next = subscription.next::<T>(stream.context(), deadline).inspect_err(|error| {
            if matches!(error, Error::Disconnected { .. } | Error::Ipc(IpcError::Protocol(_))) {
                self.subscription = None;
                log_failure(self.dialler.set_alarm(true));
            }
        })?;
        Ok(next.map(|(frame, pointer)| {
            self.lent.set(Some(frame));
            let len = frame.shape.width as usize * frame.shape.height as usize;
            IpcFrame { span: Span { pointer, len, order: &self.order }, frame, import: self }
        }))
    }
}

impl<T> IpcImport<T> {
    fn give_back(&self) -> Result<()> {
        let lent = self.subscription.as_ref().zip(self.lent.take());
        lent.map_or(Ok(()), |(from, frame)| from.give_back(&frame, &self.order, &self.stream))
    }
}

/// Readable when [`try_recv`](IpcImport::try_recv) has something to do. It stays the same through reconnections.
impl<T> AsFd for IpcImport<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.dialler.as_fd()
    }
}

impl<T> Drop for IpcImport<T> {
    fn drop(&mut self) {
        log_failure(self.give_back());
    }
}

/// A finished frame from another process. Pass `&frame` to cudarc's `arg` and copy functions, or
/// show it with [`ImageView::copy_from`](crate::ImageView::copy_from).
///
/// Drop it as soon as your work is queued; its slot is reused only after that work has finished.
/// It stays valid and unchanged if the exporter dies. It is mapped read-only, so a kernel that
/// writes to it faults.
#[derive(Debug)]
pub struct IpcFrame<'a, T> {
    span: Span<'a>,
    frame: Frame,
    import: &'a IpcImport<T>,
}

impl<T: Element> IpcFrame<'_, T> {
    /// The size, format and row order.
    pub fn shape(&self) -> FrameShape {
        self.frame.shape
    }

    /// Its number among the published frames, from 1.
    pub fn sequence(&self) -> u64 {
        self.frame.sequence
    }

    /// When it was published, on the system's `CLOCK_MONOTONIC`.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.frame.time_ns)
    }

    /// How long ago it was published.
    pub fn age(&self) -> Duration {
        Duration::from_nanos(monotonic_ns()).saturating_sub(self.time())
    }
}

impl<T> Drop for IpcFrame<'_, T> {
    fn drop(&mut self) {
        log_failure(self.import.give_back());
    }
}

readable_memory!([T: Element] IpcFrame<'_, T>, T);
