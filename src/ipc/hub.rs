//! An exporter's readers, and which frames each has. There is no CUDA in here, so the driver's
//! own thread can deliver a frame the moment it is finished.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rustix::event::{EventfdFlags, eventfd};
use rustix::time::{ClockId, clock_gettime};

use super::door::{Door, NAP};
use super::events::Events;
use super::socket::{self, Socket, failed};
use super::wire::{Frame, HOLD_LIMIT, MAX_READERS, MAX_SLOT_NUMBERS, Message, Status};
use super::{Counts, ExportOptions, FrameShape, IpcError, Policy};
use crate::error::{Error, Result};
use crate::ring::Ring;

/// Under `Newest`: those that it holds, and one that waits in its socket.
const FRAMES_A_READER: usize = HOLD_LIMIT + 1;
pub(super) const MAX_SLOTS: usize = MAX_SLOT_NUMBERS - FRAMES_A_READER * MAX_READERS;
/// The door's key among the readers' numbers.
const DOOR: usize = MAX_READERS;

pub(super) fn monotonic_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

#[derive(Debug)]
struct Reader {
    control: Socket,
    frames: Socket,
    /// Under `Newest`, the reader's own end of `frames`. A packet goes to whoever reads it first,
    /// so an unread frame can be swapped for a newer one without the reader's help.
    unread: Option<Socket>,
    /// The slots whose present memory it has, a bit each.
    has_memory: u128,
}

#[derive(Debug, Default)]
struct Slot {
    memory: Option<(OwnedFd, usize)>,
    frame: Option<(FrameShape, u64)>,
    /// A reader that we dropped may still be reading this memory, so it is never written again.
    is_retired: bool,
}

pub(super) struct Claim {
    pub slot: usize,
    /// Whether the slot still has the memory that it was last given.
    pub has_memory: bool,
    /// The number of slots that there now are.
    pub slots: usize,
}

#[derive(Debug)]
struct State {
    options: ExportOptions,
    door: Option<Door>,
    ring: Ring,
    slots: Vec<Slot>,
    readers: [Option<Reader>; MAX_READERS],
}

#[derive(Debug)]
pub(super) struct Hub {
    state: Mutex<State>,
    /// Readable when a peer has something to say.
    events: Events,
    /// Wakes the exporter when the driver's thread has changed something.
    changed: OwnedFd,
}

impl Hub {
    pub(super) fn new(door: Door, options: ExportOptions) -> Result<Self> {
        let events = Events::new()?;
        events.watch(&door, DOOR)?;
        let changed = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map_err(failed("eventfd"))?;
        let state = State {
            options,
            door: Some(door),
            ring: Ring::new(options.policy, 0, FRAMES_A_READER),
            slots: Vec::new(),
            readers: Default::default(),
        };
        Ok(Self { state: Mutex::new(state), events, changed })
    }

    /// Never held across a CUDA call, which may wait for the driver's thread.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state, after hearing every peer that has spoken.
    fn served(&self) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        let spoken = self.events.ready();
        for index in (0..MAX_READERS).filter(|index| spoken & 1 << index != 0) {
            state.tend(index, &self.events, |state| {
                state.hear(index).and_then(|()| state.deliver(index))
            });
        }
        if spoken & 1 << DOOR != 0 || state.door.as_ref().is_some_and(Door::has_unfinished_work) {
            state.admit(&self.events);
        }
        state
    }

    /// Sleeps until something may have changed. Returns false once the deadline has passed.
    pub(super) fn sleep(&self, deadline: Option<Instant>) -> Result<bool> {
        let has_slept = socket::wait([self.events.as_fd(), self.changed.as_fd()], deadline, NAP)?;
        if has_slept {
            let _nothing_to_reset = rustix::io::read(&self.changed, &mut [0; 8]);
        }
        Ok(has_slept)
    }

    pub(super) fn wake(&self) {
        let _is_set_already = rustix::io::write(&self.changed, &1u64.to_ne_bytes());
    }

    pub(super) fn readers(&self) -> usize {
        self.served().readers.iter().flatten().count()
    }

    pub(super) fn counts(&self) -> Counts {
        self.lock().ring.counts()
    }

    pub(super) fn claim(&self) -> Option<Claim> {
        let mut state = self.served();
        let ExportOptions { policy, slots } = state.options;
        let is_newest = policy == Policy::Newest;
        let most = slots
            + if is_newest { FRAMES_A_READER * state.readers.iter().flatten().count() } else { 0 };
        while state.slots.len() > most && state.ring.shrink() {
            let last = state.slots.len() - 1;
            state.set_memory(last, None);
            state.slots.pop();
        }
        // Under `Newest` the frames that readers sit on do not count, so that none holds the writer up.
        let usable = if is_newest { state.ring.unheld() } else { state.slots.len() };
        let can_grow = usable < slots && state.slots.len() < most;
        let needs_more = state.slots.len() < slots
            || !(0..state.slots.len()).any(|slot| state.ring.is_free(slot));
        if can_grow && needs_more {
            state.ring.grow();
            state.slots.push(Slot::default());
        }
        let slot = state.ring.claim()?;
        let has_memory = state.slots[slot].memory.is_some() && !state.slots[slot].is_retired;
        Some(Claim { slot, has_memory, slots: state.slots.len() })
    }

    pub(super) fn set_memory(&self, slot: usize, memory: Option<(OwnedFd, usize)>) {
        self.lock().set_memory(slot, memory);
    }

    pub(super) fn abandon(&self, slot: usize) {
        self.lock().ring.abandon(slot);
    }

    pub(super) fn publish(&self, slot: usize, shape: FrameShape) -> u64 {
        let mut state = self.lock();
        state.slots[slot].frame = Some((shape, monotonic_ns()));
        state.ring.publish(slot)
    }

    /// Delivers a frame whose GPU work has finished, unless that was done already.
    pub(super) fn finish(&self, slot: usize, sequence: u64) {
        let mut state = self.lock();
        if slot < state.slots.len()
            && state.ring.is_pending(slot)
            && state.ring.sequence(slot) == sequence
        {
            state.ring.finish(slot);
            (0..MAX_READERS)
                .for_each(|index| state.tend(index, &self.events, |state| state.deliver(index)));
        }
    }

    /// Now, though the driver's thread may keep the hub alive a moment longer.
    pub(super) fn close(&self) {
        let mut state = self.lock();
        (0..MAX_READERS).for_each(|index| state.tend(index, &self.events, |_| Err(socket::GONE)));
        state.door = None;
        state.slots.clear();
    }
}

impl AsFd for Hub {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

impl State {
    fn set_memory(&mut self, slot: usize, memory: Option<(OwnedFd, usize)>) {
        self.slots[slot] = Slot { memory, ..Slot::default() };
        self.readers.iter_mut().flatten().for_each(|reader| reader.has_memory &= !(1 << slot));
    }

    /// Runs `action` if there is such a reader. A failure costs that reader its place, and no more.
    fn tend(
        &mut self,
        index: usize,
        events: &Events,
        action: impl FnOnce(&mut Self) -> Result<()>,
    ) {
        let Some(Err(error)) = self.readers[index].is_some().then(|| action(self)) else { return };
        if !matches!(error, Error::Disconnected { .. }) {
            log::warn!("dropping a reader: {error}");
            for (number, slot) in self.slots.iter_mut().enumerate() {
                slot.is_retired |= self.ring.release(index, number);
            }
        }
        self.ring.remove_reader(index);
        if let Some(reader) = self.readers[index].take() {
            events.forget(&reader.control);
            reader.control.hang_up();
            reader.frames.hang_up();
        }
    }

    fn admit(&mut self, events: &Events) {
        // Bounded, so that a flood of peers cannot keep the caller here.
        for _ in 0..2 * MAX_READERS {
            let Some(door) = &mut self.door else { return };
            let Some(control) = door.next_guest() else { return };
            let policy = self.options.policy;
            let Some(index) = self.readers.iter().position(Option::is_none) else {
                let _it_may_have_left = door.answer(&control, Status::Full, policy, None);
                continue;
            };
            let welcomed = Socket::pipe().and_then(|(frames, theirs)| {
                door.answer(&control, Status::Accepted, policy, Some(theirs.as_fd()))?;
                events.watch(&control, index)?;
                let unread = (policy == Policy::Newest).then_some(theirs);
                Ok(Reader { control, frames, unread, has_memory: 0 })
            });
            self.readers[index] =
                welcomed.inspect_err(|error| log::warn!("cannot admit a reader: {error}")).ok();
            self.tend(index, events, |state| {
                state.ring.add_reader(index);
                state.deliver(index)
            });
        }
    }

    /// Each message must free a frame, so this ends however fast the reader talks.
    fn hear(&mut self, index: usize) -> Result<()> {
        let Some(reader) = &self.readers[index] else { return Ok(()) };
        while let Some(message) = reader.control.recv_plain()? {
            if !matches!(message, Message::Release { slot } if self.ring.release(index, slot)) {
                return Err(IpcError::Protocol("it did not release a frame that it holds").into());
            }
        }
        Ok(())
    }

    /// Takes back the frame that waits in the reader's socket, if it has not read it yet.
    fn withdraw(&mut self, index: usize) -> Result<()> {
        let Some(reader) = &mut self.readers[index] else { return Ok(()) };
        let Some(unread) = &reader.unread else { return Ok(()) };
        if let Some(Message::Frame(frame)) = unread.recv_plain()? {
            reader.has_memory &= !(u128::from(frame.memory_bytes != 0) << frame.slot);
            self.ring.take_back(index, frame.slot);
            return Ok(());
        }
        // It has, and what it released before that makes room for the next.
        self.hear(index)
    }

    fn deliver(&mut self, index: usize) -> Result<()> {
        if self.ring.next(index).is_some() {
            self.withdraw(index)?;
        }
        let Some(reader) = &mut self.readers[index] else { return Ok(()) };
        while let Some(slot) = self.ring.take(index) {
            let Slot { memory: Some((descriptor, bytes)), frame: Some((shape, time_ns)), .. } =
                &self.slots[slot]
            else {
                return Err(Error::Unsupported("a published slot has no memory".into()));
            };
            let is_new = reader.has_memory & 1 << slot == 0;
            reader.has_memory |= 1 << slot;
            let frame = Frame {
                slot,
                sequence: self.ring.sequence(slot),
                time_ns: *time_ns,
                memory_bytes: if is_new { *bytes } else { 0 },
                shape: *shape,
                kept: reader.has_memory,
            };
            reader.frames.send(Message::Frame(frame), is_new.then(|| descriptor.as_fd()))?;
        }
        Ok(())
    }
}
