//! Reads another process's frames.

use std::cell::Cell;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaContext, CudaStream};

use super::hub::monotonic_ns;
use super::identity::Identity;
use super::socket::{self, Socket};
use super::subscription::Subscription;
use super::wire::{Frame, Message, Secret};
use super::{Address, FrameShape, IpcError};
use crate::cuda::context::log_failure;
use crate::cuda::order::StreamOrder;
use crate::cuda::stream::PrivateStream;
use crate::cuda::view::{Span, readable_memory};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::ring::deadline;

/// How often to look for an exporter that is not there yet.
const RETRY: Duration = Duration::from_millis(5);

#[derive(Debug)]
struct Dialler {
    path: PathBuf,
    wants: Identity,
    /// Kept across a time-out, so that calls that do not wait get through in the end.
    unanswered: Option<Socket>,
}

impl Dialler {
    fn dial(&mut self, timeout: Duration) -> Result<Subscription> {
        let deadline = deadline(timeout);
        loop {
            match self.step() {
                Ok(Some(subscription)) => return Ok(subscription),
                // An exporter that died before it answered may be started again.
                Ok(None) | Err(Error::Disconnected { .. }) => {}
                Err(error) => return Err(error),
            }
            match &self.unanswered {
                Some(control) if socket::wait([control.as_fd()], deadline, Duration::MAX)? => {}
                Some(_) => return Err(Error::TimedOut),
                None if socket::wait([], deadline, RETRY)? => {}
                None => return Err(IpcError::NotFound { path: self.path.clone() }.into()),
            }
        }
    }

    fn step(&mut self) -> Result<Option<Subscription>> {
        let Some(control) = self.unanswered.take() else {
            let Some(control) = Socket::connect(&self.path)? else { return Ok(None) };
            control.send(Message::Hello { wants: self.wants, secret: Secret::default() }, None)?;
            self.unanswered = Some(control);
            return Ok(None);
        };
        let Some((answer, frames)) = control.recv()? else {
            self.unanswered = Some(control);
            return Ok(None);
        };
        let policy = answer.into_welcome(self.wants)?;
        let frames =
            frames.ok_or(IpcError::Protocol("its welcome has no socket for the frames"))?;
        Ok(Some(Subscription::new(control, Socket(frames), policy)))
    }
}

/// Reads the frames of an [`IpcExport`](super::IpcExport) in another process, in a CUDA context of
/// its own. It is `Send`, and needs no GL context.
///
/// Once the exporter is gone and its frames have been read, calls give [`Error::Disconnected`];
/// [`reconnect`](Self::reconnect) then finds its successor. In an event loop, call
/// [`try_recv`](Self::try_recv) whenever the import's descriptor ([`AsFd`]) is readable.
#[derive(Debug)]
pub struct IpcImport<T> {
    subscription: Subscription,
    dialler: Dialler,
    order: StreamOrder,
    /// Carries the releases, so that they do not hold up the caller's stream.
    stream: PrivateStream,
    /// Kept here, so that forgetting a frame loses nothing.
    lent: Cell<Option<Frame>>,
    element: PhantomData<T>,
}

impl<T: Element> IpcImport<T> {
    /// Connects to an exporter of `T`s on the same GPU, waiting for it to start if need be.
    ///
    /// At the time-out, this gives [`IpcError::NotFound`] if there is none, and [`Error::TimedOut`]
    /// if it has not answered. `Duration::MAX` waits for ever.
    pub fn connect(
        cuda: &Arc<CudaContext>,
        address: impl Into<Address>,
        timeout: Duration,
    ) -> Result<Self> {
        let (path, wants) = (address.into().resolve()?, Identity::of::<T>(cuda)?);
        let (order, stream) = (StreamOrder::new(cuda)?, PrivateStream::new(cuda)?);
        let mut dialler = Dialler { path, wants, unanswered: None };
        let subscription = dialler.dial(timeout)?;
        Ok(Self {
            subscription,
            dialler,
            order,
            stream,
            lent: Cell::new(None),
            element: PhantomData,
        })
    }

    /// Leaves the present exporter, and connects to the same address as [`connect`](Self::connect) does.
    ///
    /// After a time-out the next call goes on where this stopped, so `Duration::ZERO` polls.
    /// Afterwards the descriptor is another one, and a new exporter counts frames from 1.
    pub fn reconnect(&mut self, timeout: Duration) -> Result<()> {
        self.give_back()?;
        self.subscription.end(socket::GONE);
        self.subscription = self.dialler.dial(timeout)?;
        Ok(())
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
        let next = self.subscription.next::<T>(stream.context(), deadline(timeout))?;
        Ok(next.map(|(frame, pointer)| {
            self.lent.set(Some(frame));
            let len = frame.shape.width as usize * frame.shape.height as usize;
            IpcFrame { span: Span { pointer, len, order: &self.order }, frame, import: self }
        }))
    }
}

impl<T> IpcImport<T> {
    fn give_back(&self) -> Result<()> {
        let give_back = |frame| self.subscription.give_back(&frame, &self.order, &self.stream);
        self.lent.take().map_or(Ok(()), give_back)
    }
}

/// Readable when there is a frame, or the exporter is gone.
impl<T> AsFd for IpcImport<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.subscription.as_fd()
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
