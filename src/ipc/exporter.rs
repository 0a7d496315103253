//! An export with no element type: its pool, its memory, and its one way to wait.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::CudaContext;
use rustix::event::{EventfdFlags, eventfd};

use super::address::Address;
use super::identity::Identity;
use super::listener::Listener;
use super::protocol::FrameInfo;
use super::server::{FRAMES_PER_READER, MAX_SLOTS, Server};
use super::shape::FrameShape;
use super::wire::{MAX_SLOT_NUMBERS, Secret};
use crate::Result;
use crate::cuda::context::log_failure;
use crate::cuda::{ExportableMemory, PrivateStream};
use crate::frames::monitor::{SPIN, deadline, time_left};
use crate::frames::pool::check_slots;
use crate::frames::{Burst, GlSlots, Loan, Policy, Pool, Ring, State, Watcher};
use crate::interop::Interop;
use crate::storage::Memory;
use crate::sys::events::Events;
use crate::sys::socket::{self, failed};

/// How long to wait on a fence before the readers are served again.
const FENCE_WAIT: Duration = Duration::from_millis(10);

/// GL's side of a `GlExport`. It lies here so that every call, `serve` too, passes its fences.
#[derive(Debug)]
pub(super) struct GlSide(pub RefCell<GlSlots<Server>>);

// SAFETY: `Exporter::add_gl` asks that an exporter with one of these stays on its thread.
unsafe impl Send for GlSide {}

#[derive(Debug)]
pub(super) struct Exporter {
    pub gl: Option<GlSide>,
    pub watcher: Arc<Watcher<Server>>,
    pub pool: Arc<Pool<Server>>,
    /// Readable when a peer needs serving.
    pub events: Arc<Events>,
    /// For new memory, which must not wait behind earlier frames.
    pub idle_stream: Arc<PrivateStream>,
    /// Readable when the driver's thread has changed the pool.
    changed: Arc<OwnedFd>,
}

impl Exporter {
    pub(super) fn new(
        cuda: &Arc<CudaContext>,
        address: &Address,
        identity: Identity,
        policy: Policy,
        slots: usize,
    ) -> Result<Self> {
        check_slots(policy, slots, MAX_SLOTS)?;
        let listener = Listener::open(address, identity, Secret::default())?;
        let events = listener.events.clone();
        let server = Server::new(listener, policy, slots);
        let pool = State::pool(Ring::new(policy, 0, FRAMES_PER_READER), server);
        let changed = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let changed = Arc::new(changed.map_err(failed("eventfd"))?);
        let theirs = changed.clone();
        let signal = move || _ = rustix::io::write(&theirs, &1u64.to_ne_bytes());
        let watcher = Watcher::new(&pool, PrivateStream::new(cuda)?, usize::MAX, signal);
        let idle_stream = PrivateStream::new(cuda)?;
        Ok(Self { gl: None, watcher, pool, events, idle_stream, changed })
    }

    /// # Safety
    /// From now on the exporter is not moved to another thread.
    pub(super) unsafe fn add_gl(&mut self, interop: &Interop) {
        let mut slots = GlSlots::new(interop, MAX_SLOT_NUMBERS);
        slots.flipper = Some((self.idle_stream.clone(), self.watcher.clone()));
        self.gl = Some(GlSide(RefCell::new(slots)));
    }

    /// A slot with room for a frame of `bytes`, or `None` at the time-out.
    pub(super) fn acquire(
        &self,
        shape: FrameShape,
        bytes: usize,
        timeout: Duration,
    ) -> Result<Option<Loan<Server>>> {
        const GRANULARITY: usize = 2 << 20;
        let mut removed = Vec::new();
        let acquired = self.wait(timeout, Duration::ZERO, |state| {
            state.poll_cuda()?;
            removed.extend(state.delivery.fit_ring(&mut state.slots));
            Loan::acquire(&self.pool, state)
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
        loan.info = FrameInfo { shape: Some(shape), ..FrameInfo::default() };
        Ok(Some(loan))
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
            state.delivery.serve(&mut state.slots);
            let (result, left) = (attempt(state)?, time_left(deadline));
            drop(guard);
            if result.is_some() || left.is_zero() {
                return Ok(result);
            }
            fence_wait = left.min(FENCE_WAIT);
            if !has_fences && start.elapsed() >= spin {
                socket::wait([self.events.as_fd(), self.changed.as_fd()], left)?;
                let _nothing_to_reset = rustix::io::read(&self.changed, &mut [0; 8]);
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
