//! An export with no element type: its pool, its memory, and its one way to wait.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::CudaContext;

use super::address::Address;
use super::identity::Identity;
use super::listener::{Admission, Listener};
use super::options::ExportOptions;
use super::server::{FRAMES_PER_READER, MAX_SLOTS, MOST_HELD, Server};
use super::serving_thread::ServingThread;
use super::shape::{FrameShape, check_frame_bytes};
use super::wire::{FRAMES_VERSION, MAX_SLOT_NUMBERS, Secret, Terms};
use crate::cuda::context::log_failure;
use crate::cuda::{ExportableMemory, PrivateStream};
use crate::frames::monitor::{SPIN, deadline, time_left};
use crate::frames::pool::check_slots;
use crate::frames::{Burst, GlSlots, Loan, Pool, Ring, State, Watcher};
use crate::interop::Interop;
use crate::layout::frame::{ElementType, FrameLayout};
use crate::storage::Memory;
use crate::sys::events::{Events, Signal};
use crate::sys::socket;
use crate::{Element, Error, Result};

/// How long to wait on a fence before the readers are served again.
const FENCE_WAIT: Duration = Duration::from_millis(10);

/// GL's side of a `GlExport`. It lies here so that every call, `serve` too, passes its fences.
#[derive(Debug)]
pub(super) struct GlSide(pub RefCell<GlSlots<Server>>);

// SAFETY: `Exporter::add_gl` asks that an exporter with one of these stays on its thread.
unsafe impl Send for GlSide {}

/// The frame that a slot is acquired for.
#[derive(Debug, Clone, Copy)]
pub(super) struct Request<'a> {
    /// Of the first plane.
    pub shape: FrameShape,
    layout: Option<&'a FrameLayout>,
    /// The elements in the first plane.
    pub len: usize,
    pub bytes: usize,
}

impl<'a> Request<'a> {
    pub(super) fn of_shape<T>(shape: FrameShape) -> Result<Self> {
        Ok(Self { shape, layout: None, bytes: shape.bytes(size_of::<T>())?, len: shape.len() })
    }

    pub(super) fn of_planes<T: Element>(layout: &'a FrameLayout) -> Result<Self> {
        let (bytes, len) = (check_frame_bytes(layout.byte_len())?, layout.first().len_as::<T>()?);
        let element = ElementType::of::<T>();
        let shape = FrameShape::of_plane(layout.first(), element);
        if element != ElementType::ANY && shape.len() != len {
            return Err(Error::invalid("layout", "the first plane has a side of 2³² or more"));
        }
        Ok(Self { shape, layout: Some(layout), len, bytes })
    }
}

#[derive(Debug)]
pub(super) struct Exporter {
    _thread: Option<ServingThread>,
    pub gl: Option<GlSide>,
    pub watcher: Arc<Watcher<Server>>,
    pub pool: Arc<Pool<Server>>,
    /// Readable when the owner should call.
    pub events: Arc<Events>,
    /// For new memory, which must not wait behind earlier frames.
    pub idle_stream: Arc<PrivateStream>,
    /// Raised when another thread has changed the pool.
    changed: Arc<Signal>,
}

impl Exporter {
    pub(super) fn new(
        cuda: &Arc<CudaContext>,
        address: &Address,
        identity: Identity,
        ExportOptions { policy, slots, has_thread }: ExportOptions,
    ) -> Result<Self> {
        check_slots(policy, slots, MAX_SLOTS)?;
        let hold_limit = if policy == crate::frames::Policy::Newest { MOST_HELD } else { slots };
        let terms = Terms { policy, hold_limit };
        let secret = Secret::default();
        let admission = Admission { version: FRAMES_VERSION, identity, secret, terms };
        let listener = Listener::open(address, admission)?;
        let (sockets, owners) =
            (listener.events.clone(), has_thread.then(Events::new).transpose()?);
        let server = Server::new(listener, policy, slots, owners.clone());
        let pool = State::pool(Ring::new(policy, 0, FRAMES_PER_READER), server);
        let changed = Signal::new()?;
        let theirs = changed.clone();
        let watcher =
            Watcher::new(&pool, PrivateStream::new(cuda)?, usize::MAX, move || theirs.raise());
        let idle_stream = PrivateStream::new(cuda)?;
        let (served, raised) = (pool.clone(), changed.clone());
        let serve = move || {
            {
                let State { delivery, slots, .. } = &mut *served.lock();
                delivery.serve(slots);
            }
            raised.raise();
        };
        let start = || ServingThread::start(sockets.clone(), serve);
        let (_thread, events) = (has_thread.then(start).transpose()?, owners.unwrap_or(sockets));
        Ok(Self { _thread, gl: None, watcher, pool, events, idle_stream, changed })
    }

    /// # Safety
    /// From now on the exporter is not moved to another thread.
    pub(super) unsafe fn add_gl(&mut self, interop: &Interop) {
        let mut slots = GlSlots::new(interop, MAX_SLOT_NUMBERS);
        slots.flipper = Some((self.idle_stream.clone(), self.watcher.clone()));
        self.gl = Some(GlSide(RefCell::new(slots)));
    }

    /// A slot with room for the frame, or `None` at the time-out.
    pub(super) fn acquire(
        &self,
        Request { shape, layout, bytes, .. }: Request<'_>,
        timeout: Duration,
    ) -> Result<Option<Loan<Server>>> {
        const GRANULARITY: usize = 2 << 20;
        let mut removed = Vec::new();
        let acquired = self.wait(timeout, Duration::ZERO, |state| {
            state.poll_cuda()?;
            removed.extend(state.delivery.fit_ring(&mut state.slots));
            let loan = Loan::acquire(&self.pool, state)?;
            // With the only reference, the loan can write its metadata in place.
            Ok(loan.inspect(|loan| state.slots[loan.slot].info.metadata = None))
        });
        let Some(mut loan) = acquired? else { return Ok(None) };
        // The slot keeps its memory unless that is too small, or over twice too large.
        let sizes = bytes..=bytes.saturating_mul(2).max(GRANULARITY);
        if loan.info.is_retired || !loan.memory().is_ok_and(|memory| sizes.contains(&memory.bytes))
        {
            // The old goes first, so that a resize needs no room for both.
            loan.set_memory(None);
            self.gl.iter().for_each(|gl| gl.0.borrow_mut().free_unused());
            let new = ExportableMemory::for_peers(bytes, &self.idle_stream)?;
            loan.set_memory(Some(Memory::exportable(new)?));
        }
        let info = &mut loan.info;
        (info.shape, info.layout, info.is_retired) = (Some(shape), layout.cloned(), false);
        info.set_metadata(&[]).map(|()| Some(loan))
    }

    pub(super) fn readers(&self) -> usize {
        let State { delivery, slots, .. } = &mut *self.pool.lock();
        delivery.serve(slots);
        delivery.readers()
    }

    /// Returns whether there were that many within the time-out.
    pub(super) fn wait_for_readers(&self, count: usize, timeout: Duration) -> Result<bool> {
        let has_enough =
            |state: &mut State<Server>| Ok((state.delivery.readers() >= count).then_some(()));
        self.wait(timeout, Duration::ZERO, has_enough).map(|done| done.is_some())
    }

    /// Returns whether every published frame was finished within the time-out.
    pub(super) fn flush(&self, timeout: Duration) -> Result<bool> {
        let is_finished = |state: &mut State<Server>| {
            state.poll_cuda().and(state.check_open())?;
            Ok((!(0..state.slots.len()).any(|slot| state.slots.is_pending(slot))).then_some(()))
        };
        self.wait(timeout, SPIN, is_finished).map(|done| done.is_some())
    }

    /// Serves the readers until `attempt` gives something. For the first `spin` it does not sleep.
    fn wait<R>(
        &self,
        timeout: Duration,
        spin: Duration,
        mut attempt: impl FnMut(&mut State<Server>) -> Result<Option<R>>,
    ) -> Result<Option<R>> {
        let (start, deadline, mut fence_wait) = (Instant::now(), deadline(timeout), Duration::ZERO);
        loop {
            let has_fences = self.pass_fences(fence_wait)?;
            let mut guard = self.pool.lock();
            let state = &mut *guard;
            state.delivery.serve_for_owner(&mut state.slots);
            let (result, left) = (attempt(state)?, time_left(deadline));
            drop(guard);
            if result.is_some() || left.is_zero() {
                return Ok(result);
            }
            fence_wait = left.min(FENCE_WAIT);
            if !has_fences && start.elapsed() >= spin {
                socket::wait([self.events.as_fd(), self.changed.as_fd()], left)?;
                self.changed.take();
            }
        }
    }

    /// Returns whether fences are left that this thread can wait for now.
    fn pass_fences(&self, timeout: Duration) -> Result<bool> {
        let slots = self.gl.as_ref().map(|gl| gl.0.borrow_mut());
        let Some(mut slots) = slots.filter(|slots| slots.has_fences()) else { return Ok(false) };
        let context = slots.interop.context().clone();
        // Readers are served under any GL context. The frames then wait for the right one.
        let Ok(gl) = context.current() else { return Ok(false) };
        slots.add_fence(gl, Burst::Over)?;
        slots.pass_fences(gl, timeout).map(|()| slots.has_fences())
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        self.gl.iter_mut().for_each(|gl| gl.0.get_mut().flush_or_withdraw());
        let slots = self.pool.lock().slots.len();
        for slot in 0..slots {
            let memory = self.pool.lock().slots[slot].memory.clone();
            // A frame whose work failed is half written, and stays undelivered.
            let finished = memory.map_or(Ok(()), |memory| memory.done.finish());
            log_failure(finished.map(|()| self.pool.lock().end_cuda_work(slot)));
        }
    }
}
