//! A reader's connection to one exporter. Its pool mirrors the exporter's slots.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::CudaContext;

use super::protocol::{FrameInfo, check_frame, ends_connection, violation};
use super::wire::{Frame, HOLD_LIMIT, MAX_SLOT_NUMBERS, Message};
use crate::cuda::context::log_failure;
use crate::cuda::{ExportableMemory, PrivateStream, Protection};
use crate::frames::monitor::{SPIN, time_left};
use crate::frames::pool::LOCAL_READER;
use crate::frames::{Delivery, Loan, Policy, Pool, Ring, State, Watcher};
use crate::storage::Memory;
use crate::sys::events::Events;
use crate::sys::socket::{self, DISCONNECTED, Socket};
use crate::{Error, Result};

/// Closing its sockets releases every frame, so it is dropped only after the work on them.
#[derive(Debug)]
pub(super) struct Client {
    control: Socket,
    frames: Socket,
    /// Watches `frames` only while there is room, so that an event loop neither spins nor oversleeps.
    events: Arc<Events>,
    /// How many more frames the protocol lets us hold. `None` once the import has moved on.
    room: Option<usize>,
    /// The slots whose release could not be sent yet, a bit each.
    unsent: u128,
}

impl Client {
    fn send_releases(&mut self) -> Result<()> {
        while self.unsent != 0 {
            let slot = self.unsent.trailing_zeros() as usize;
            match self.control.send(Message::Release { slot }, None) {
                // What the exporter sent before it went can still be read.
                Ok(()) | Err(Error::Disconnected { .. }) => self.unsent &= !(1 << slot),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Delivery for Client {
    type Info = FrameInfo;

    fn slot_given_back(&mut self, slot: usize) {
        self.unsent |= 1 << slot;
        log_failure(self.send_releases());
        if self.room == Some(0) {
            log_failure(self.events.watch(&self.frames, 0));
        }
        self.room = self.room.map(|room| room + 1);
    }
}

/// A frame that was read from the socket, but whose memory is not mapped yet.
#[derive(Debug)]
struct Arriving {
    frame: Frame,
    descriptor: Option<OwnedFd>,
    has_failed: bool,
}

#[derive(Debug)]
pub(super) struct Subscription {
    pub watcher: Arc<Watcher<Client>>,
    pool: Arc<Pool<Client>>,
    arriving: Option<Arriving>,
    events: Arc<Events>,
}

impl Subscription {
    pub(super) fn new(
        [control, frames]: [Socket; 2],
        policy: Policy,
        events: &Arc<Events>,
        stream: &Arc<PrivateStream>,
    ) -> Result<Self> {
        events.watch(&frames, 0)?;
        let room = Some(if policy == Policy::Newest { HOLD_LIMIT } else { MAX_SLOT_NUMBERS + 1 });
        // The exporter has done the skipping.
        let mut slots = Ring::new(Policy::Every, 0, MAX_SLOT_NUMBERS);
        slots.add_reader(LOCAL_READER);
        let pool =
            State::pool(slots, Client { control, frames, events: events.clone(), room, unsent: 0 });
        let (their_pool, their_events) = (pool.clone(), events.clone());
        // No socket announces a fault of our own kernels.
        let wake_on_fault = move || {
            if their_pool.lock().check_open().is_err() {
                their_events.set_alarm(Some(Duration::ZERO));
            }
        };
        let watcher = Watcher::new(&pool, stream.clone(), usize::MAX, wake_on_fault);
        Ok(Self { watcher, pool, arriving: None, events: events.clone() })
    }

    /// The next frame of `T`s, or `None` at the deadline.
    pub(super) fn next<T>(
        &mut self,
        cuda: &Arc<CudaContext>,
        deadline: Option<Instant>,
    ) -> Result<Option<Loan<Client>>> {
        let start = Instant::now();
        loop {
            let mut state = self.pool.lock();
            state.delivery.send_releases()?;
            if let Some(loan) = Loan::receive(&self.pool, &mut state)? {
                return Ok(Some(loan));
            } else if self.arriving.is_none() && state.delivery.room != Some(0) {
                self.arriving = match state.delivery.frames.recv_with_descriptor() {
                    Ok(None) => None,
                    Ok(Some((Message::Frame(frame), descriptor))) => {
                        Some(Arriving { frame, descriptor, has_failed: false })
                    }
                    Err(error) if ends_connection(&error) => return Err(error),
                    _ => return Err(violation("it sent something other than a frame")),
                };
            }
            drop(state);
            let left = time_left(deadline);
            if let Some(arriving) = self.arriving.take() {
                self.accept::<T>(&arriving, cuda)
                    .map_err(|error| self.keep_for_retry(arriving, error))?;
            } else if left.is_zero() {
                return Ok(None);
            } else if start.elapsed() < SPIN {
                std::thread::yield_now();
            } else {
                socket::wait([self.events.as_fd()], left)?;
            }
        }
    }

    /// A frame that cannot be mapped must not keep us from an exporter's successor.
    fn keep_for_retry(&mut self, arriving: Arriving, error: Error) -> Error {
        if arriving.has_failed && self.pool.lock().delivery.control.is_hung_up() {
            return DISCONNECTED;
        }
        self.arriving = Some(Arriving { has_failed: true, ..arriving });
        // The frame has left the socket, so only the alarm can bring an event loop back for it.
        self.events.set_alarm(Some(Duration::from_millis(100)));
        error
    }

    /// Maps the frame's memory if that is new, and puts the frame into the pool.
    fn accept<T>(&self, arriving: &Arriving, cuda: &Arc<CudaContext>) -> Result<()> {
        let Arriving { frame, descriptor, has_failed } = arriving;
        let mut state = self.pool.lock();
        check_frame::<T>(&state.slots, frame)?;
        let slots = &mut state.slots;
        let is_kept = |slot: usize| {
            frame.kept & 1u128 << slot != 0 && (slot != frame.slot || frame.memory_bytes == 0)
        };
        let mut unkept = Vec::new();
        for slot in (0..slots.len()).filter(|&slot| !is_kept(slot)) {
            unkept.extend(slots.is_free(slot).then(|| slots[slot].memory.take()).flatten());
        }
        drop((state, unkept));

        let import = || {
            let lost = || violation("a descriptor is missing, or this process has no room for one");
            let descriptor = descriptor.as_ref().ok_or_else(lost)?;
            ExportableMemory::import(cuda, descriptor, frame.memory_bytes, Protection::Read)
                .and_then(Memory::exportable)
        };
        let new = (frame.memory_bytes != 0).then(import).transpose()?;
        if *has_failed {
            self.events.set_alarm(None);
        }

        let State { slots, delivery, .. } = &mut *self.pool.lock();
        (slots.len()..=frame.slot).for_each(|_| slots.grow());
        let slot = &mut slots[frame.slot];
        slot.memory = new.or(slot.memory.take());
        slot.info =
            FrameInfo { shape: Some(frame.shape), time_ns: frame.time_ns, is_retired: false };
        slots.publish_as(frame.slot, frame.sequence);
        slots.finish(frame.slot);
        delivery.room = delivery.room.map(|room| room - 1);
        if delivery.room == Some(0) {
            self.events.unwatch(&delivery.frames);
        }
        Ok(())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let client = &mut self.pool.lock().delivery;
        client.room = None;
        self.events.unwatch(&client.frames);
    }
}
