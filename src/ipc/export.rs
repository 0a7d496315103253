//! Publishes frames under a name.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, CudaStream};
use rustix::io::{FdFlags, fcntl_setfd};

use super::door::Door;
use super::hub::{Claim, Hub, MAX_SLOTS};
use super::identity::Identity;
use super::socket::failed;
use super::wire::Secret;
use super::{Address, Counts, FrameShape, Policy};
use crate::cuda::context::log_failure;
use crate::cuda::exportable::ExportableMemory;
use crate::cuda::order::StreamOrder;
use crate::cuda::stream::{PrivateStream, Stream};
use crate::cuda::view::{Span, readable_memory, writable_memory};
use crate::element::Element;
use crate::error::{Error, Result};
use crate::interop::exchange::CudaHalf;
use crate::ring::{SPIN, deadline};

/// Options for an [`IpcExport`]. By default: [`Policy::Newest`] and three slots.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct ExportOptions {
    pub(super) policy: Policy,
    pub(super) slots: usize,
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

/// Zeroed memory for another process, with its descriptor and its size.
pub(super) fn allocate(
    cuda: &Arc<CudaContext>,
    bytes: usize,
    stream: Stream<'_>,
) -> Result<(CudaHalf, (OwnedFd, usize))> {
    let memory = ExportableMemory::new(cuda, bytes, stream)?;
    let (descriptor, bytes) = (memory.export()?, memory.bytes());
    fcntl_setfd(&descriptor, FdFlags::CLOEXEC).map_err(failed("fcntl"))?;
    Ok((CudaHalf::shared(cuda, memory)?, (descriptor, bytes)))
}

#[derive(Debug)]
struct Slot {
    memory: Arc<CudaHalf>,
    /// The frame in it, until we have seen its CUDA work finish.
    unfinished: Cell<Option<u64>>,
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
    pub(super) hub: Arc<Hub>,
    slots: Vec<Option<Slot>>,
    order: StreamOrder,
    /// Carries the deliveries, so that they do not hold up the caller's stream.
    deliveries: PrivateStream,
    /// For new memory, which must not wait behind earlier frames.
    pub(super) idle_stream: PrivateStream,
    /// Kept here, so that forgetting a slot loses nothing.
    claimed: RefCell<Option<(usize, Arc<CudaHalf>)>>,
    element: PhantomData<T>,
}

impl<T: Element> IpcExport<T> {
    /// Takes the address. Memory is allocated as frames need it.
    pub fn new(
        cuda: &Arc<CudaContext>,
        address: impl Into<Address>,
        options: ExportOptions,
    ) -> Result<Self> {
        options.policy.check_slots(options.slots, MAX_SLOTS)?;
        let door = Door::open(&address.into(), Identity::of::<T>(cuda)?, Secret::default())?;
        let hub = Arc::new(Hub::new(door, options)?);
        Ok(Self {
            hub,
            slots: Vec::new(),
            order: StreamOrder::new(cuda)?,
            deliveries: PrivateStream::new(cuda)?,
            idle_stream: PrivateStream::new(cuda)?,
            claimed: RefCell::new(None),
            element: PhantomData,
        })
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
        self.serve_until(duration, |_| false).map(drop)
    }

    /// Serves until there are at least `count` readers, or gives [`Error::TimedOut`].
    ///
    /// Under `Every`, a reader gets the frames that are published after it came.
    pub fn wait_for_readers(&self, count: usize, timeout: Duration) -> Result<()> {
        self.serve_until(timeout, |readers| readers >= count)?.then_some(()).ok_or(Error::TimedOut)
    }

    /// The number of readers now. One that died is gone as soon as the system has closed its socket.
    pub fn readers(&self) -> usize {
        self.hub.readers()
    }

    /// The frames so far. One that waits in a reader's socket counts as shown, until it is replaced.
    pub fn counts(&self) -> Counts {
        self.hub.counts()
    }

    fn serve_until(&self, timeout: Duration, is_done: impl Fn(usize) -> bool) -> Result<bool> {
        let deadline = deadline(timeout);
        while !is_done(self.readers()) {
            if !self.hub.sleep(deadline)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn cuda(&self) -> &Arc<CudaContext> {
        self.order.home().context()
    }

    fn lend(
        &mut self,
        shape: FrameShape,
        stream: &Arc<CudaStream>,
        timeout: Duration,
    ) -> Result<Option<IpcSlot<'_, T>>> {
        let bytes = shape.bytes::<T>()?;
        self.abandon()?;
        self.order.begin(stream)?;
        let Some((slot, memory)) = self.claim(bytes, deadline(timeout))? else { return Ok(None) };
        let ready = memory.begin(self.order.stream(), false);
        let span =
            Span { pointer: memory.pointer(), len: bytes / size_of::<T>(), order: &self.order };
        self.claimed.replace(Some((slot, memory)));
        let slot = IpcSlot { span, shape, export: self };
        ready.map(|()| Some(slot))
    }

    /// A slot with room for `bytes`, which the caller must publish or abandon.
    pub(super) fn claim(
        &mut self,
        bytes: usize,
        deadline: Option<Instant>,
    ) -> Result<Option<(usize, Arc<CudaHalf>)>> {
        let Claim { slot, has_memory, slots } = loop {
            // The driver's thread does this too, but not after a kernel fault.
            self.deliver_finished()?;
            match self.hub.claim() {
                Some(claimed) => break claimed,
                None if self.hub.sleep(deadline)? => {}
                None => return Ok(None),
            }
        };
        self.slots.resize_with(slots, || None);
        self.slots[slot].take_if(|_| !has_memory);
        let memory = self.fit(slot, bytes).inspect_err(|_| self.hub.abandon(slot))?;
        Ok(Some((slot, memory)))
    }

    /// Keeps the slot's memory unless it is too small, or over twice too large.
    fn fit(&mut self, slot: usize, bytes: usize) -> Result<Arc<CudaHalf>> {
        const GRANULARITY: usize = 2 << 20;
        if let Some(Slot { memory, unfinished }) = &self.slots[slot]
            && (bytes..=bytes.saturating_mul(2).max(GRANULARITY))
                .contains(&memory.exportable()?.bytes())
        {
            unfinished.set(None);
            return Ok(memory.clone());
        }
        // First, so that a resize needs no room for both.
        self.hub.set_memory(slot, None);
        self.slots[slot] = None;
        let (memory, exported) = allocate(self.cuda(), bytes, self.idle_stream.get())?;
        self.hub.set_memory(slot, Some(exported));
        let new = Slot { memory: Arc::new(memory), unfinished: Cell::new(None) };
        Ok(self.slots[slot].insert(new).memory.clone())
    }
}

impl<T> IpcExport<T> {
    /// Waits for the work on every published frame, and delivers them a little sooner than they
    /// would go by themselves. Returns whether all went within the time-out.
    pub fn flush(&mut self, timeout: Duration) -> Result<bool> {
        let (start, deadline) = (Instant::now(), deadline(timeout));
        while !self.deliver_finished()? {
            self.hub.readers();
            if start.elapsed() >= SPIN.min(timeout) && !self.hub.sleep(deadline)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns whether that was all of them.
    fn deliver_finished(&self) -> Result<bool> {
        self.deliver_if(|memory| memory.done().is_done())
    }

    fn deliver_all(&self) {
        log_failure(self.deliver_if(|memory| memory.wait().map(|()| true)).map(drop));
    }

    fn deliver_if(&self, is_finished: impl Fn(&CudaHalf) -> Result<bool>) -> Result<bool> {
        let mut is_all = true;
        for (index, slot) in self.slots.iter().enumerate() {
            let Some(Slot { memory, unfinished }) = slot else { continue };
            let Some(sequence) = unfinished.get() else { continue };
            if is_finished(memory)? {
                unfinished.set(None);
                self.hub.finish(index, sequence);
            } else {
                is_all = false;
            }
        }
        Ok(is_all)
    }

    fn abandon(&self) -> Result<()> {
        let Some((slot, memory)) = self.claimed.take() else { return Ok(()) };
        let ended = memory.end_all(&self.order, false);
        self.hub.abandon(slot);
        ended
    }

    fn publish(&self, shape: FrameShape) -> Result<u64> {
        let (index, memory) = self.claimed.take().ok_or(Error::Cancelled)?;
        memory.end_all(&self.order, false).inspect_err(|_| self.hub.abandon(index))?;
        let (sequence, hub) = (self.hub.publish(index, shape), Arc::downgrade(&self.hub));
        self.slots[index].iter().for_each(|slot| slot.unfinished.set(Some(sequence)));
        let deliver = move || {
            if let Some(hub) = hub.upgrade() {
                hub.finish(index, sequence);
                hub.wake();
            }
        };
        if self.deliveries.after(memory.done(), deliver).is_err() {
            self.deliver_all();
        }
        Ok(sequence)
    }
}

/// Readable when [`serve`](IpcExport::serve) has something to do.
impl<T> AsFd for IpcExport<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.hub.as_fd()
    }
}

impl<T> Drop for IpcExport<T> {
    fn drop(&mut self) {
        log_failure(self.abandon());
        self.deliver_all();
        self.hub.close();
    }
}

/// A slot for a kernel to fill. Pass `&mut slot` to cudarc's `arg` and copy functions.
///
/// It holds an old frame or zeros, so write all of it. Dropped unpublished, it is never delivered.
#[derive(Debug)]
#[must_use = "a slot is delivered only if it is published"]
pub struct IpcSlot<'a, T> {
    span: Span<'a>,
    shape: FrameShape,
    export: &'a IpcExport<T>,
}

impl<T: Element> IpcSlot<'_, T> {
    /// Publishes the frame, and returns its sequence number, from 1. This does not wait.
    pub fn publish(self) -> Result<u64> {
        self.export.publish(self.shape)
    }
}

impl<T> Drop for IpcSlot<'_, T> {
    fn drop(&mut self) {
        log_failure(self.export.abandon());
    }
}

readable_memory!([T: Element] IpcSlot<'_, T>, T);
writable_memory!([T: Element] IpcSlot<'_, T>, T);
