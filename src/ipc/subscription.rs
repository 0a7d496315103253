//! A reader's connection to one exporter. Its pool mirrors the exporter's slots.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::CudaContext;

use super::parts::{MAX_PACKET_BYTES, Parts};
use super::protocol::{check_frame, violation};
use super::shape::FrameShape;
use super::wire::{Frame, MAX_SLOT_NUMBERS, MESSAGE_BYTES, Message, Terms, USUAL_HOLD};
use crate::cuda::context::log_failure;
use crate::cuda::{ExportableMemory, PrivateStream, Protection};
use crate::error::ipc::IpcError;
use crate::frames::monitor::{SPIN, time_left};
use crate::frames::pool::LOCAL_READER;
use crate::frames::{Delivery, Description, Loan, Policy, Pool, Ring, State, Watcher};
use crate::layout::ElementType;
use crate::storage::Memory;
use crate::sys::events::Events;
use crate::sys::platform::descriptor::Descriptor;
use crate::sys::socket::{self, DISCONNECTED, Socket};
use crate::{Error, Result};

/// How soon an event loop is called back for what no socket will announce.
const RETRY: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Interest {
    Watching,
    /// There is no room for another frame.
    Paused,
    /// The import has moved on, and only frames are left.
    Ended,
}

/// Closing its sockets releases every frame, so it is dropped only after the work on them.
#[derive(Debug)]
pub(super) struct Client {
    control: Socket,
    frames: Socket,
    /// Watches `frames` only while there is room, so that an event loop neither spins nor oversleeps.
    events: Arc<Events>,
    interest: Interest,
    terms: Terms,
    /// The frames that were read from the socket and not yet released, and how many of them are kept.
    held: usize,
    kept: usize,
    /// The slots whose release could not be sent yet, a bit each.
    unsent: u128,
}

impl Client {
    /// Under `Newest`, frames that wait behind a slow GPU would only grow old.
    fn has_room(&self) -> bool {
        let Terms { policy, hold_limit } = self.terms;
        match policy {
            Policy::Every => self.kept < hold_limit,
            Policy::Newest => self.held < hold_limit.min(USUAL_HOLD + self.kept),
        }
    }

    fn update_interest(&mut self) {
        match (self.interest, self.has_room()) {
            (Interest::Watching, false) => {
                self.events.unwatch(&self.frames);
                self.interest = Interest::Paused;
            }
            (Interest::Paused, true) => {
                log_failure(self.events.watch(&self.frames, 0));
                self.interest = Interest::Watching;
            }
            _ => {}
        }
    }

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
    fn slot_given_back(&mut self, slot: usize) {
        self.unsent |= 1 << slot;
        if self.send_releases().is_err() && self.interest != Interest::Ended {
            self.events.set_alarm(Some(RETRY));
        }
        self.held -= 1;
        self.update_interest();
    }

    fn frames_kept(&mut self, count: usize) {
        self.kept = count;
        self.update_interest();
    }
}

/// The last frame's description, and what it was made from. Most frames have the same.
#[derive(Debug)]
struct Described {
    shape: FrameShape,
    table: Vec<u8>,
    description: Description,
}

/// A frame that was read from the socket, but whose memory is not mapped yet.
#[derive(Debug)]
struct Arriving {
    frame: Frame,
    /// The length of its packet.
    len: usize,
    descriptor: Option<Descriptor>,
    has_failed: bool,
}

#[derive(Debug)]
pub(super) struct Subscription {
    pub watcher: Arc<Watcher<Client>>,
    pool: Arc<Pool<Client>>,
    arriving: Option<Arriving>,
    /// One byte longer than a packet can be, so that a longer one shows.
    packet: Vec<u8>,
    /// The exporter's, for frames that have only a size.
    element: ElementType,
    described: Option<Described>,
    events: Arc<Events>,
}

impl Subscription {
    pub(super) fn new(
        [control, frames]: [Socket; 2],
        element: ElementType,
        terms: Terms,
        events: &Arc<Events>,
        stream: &Arc<PrivateStream>,
    ) -> Result<Self> {
        events.watch(&frames, 0)?;
        // The exporter has done the skipping.
        let mut slots = Ring::new(Policy::Every, 0, MAX_SLOT_NUMBERS);
        slots.add_reader(LOCAL_READER);
        let pool = State::pool(
            slots,
            Client {
                control,
                frames,
                events: events.clone(),
                interest: Interest::Watching,
                terms,
                held: 0,
                kept: 0,
                unsent: 0,
            },
        );
        let their_pool = pool.clone();
        let their_events = events.clone();
        // No socket announces a fault of our own kernels.
        let wake_on_fault = move || {
            if their_pool.lock().check_open().is_err() {
                their_events.set_alarm(Some(Duration::ZERO));
            }
        };
        let watcher = Watcher::new(&pool, stream.clone(), usize::MAX, wake_on_fault);
        let packet = vec![0; MAX_PACKET_BYTES + 1];
        Ok(Self {
            watcher,
            pool,
            arriving: None,
            packet,
            element,
            described: None,
            events: events.clone(),
        })
    }

    /// The next frame, or `None` at the deadline.
    pub(super) fn next(
        &mut self,
        cuda: &Arc<CudaContext>,
        deadline: Option<Instant>,
    ) -> Result<Option<Loan<Client>>> {
        let start = Instant::now();
        loop {
            self.pool.poll_cuda()?;
            let mut state = self.pool.lock();
            if state.delivery.unsent != 0 {
                self.events.set_alarm(self.arriving.as_ref().map(|_| RETRY));
                state
                    .delivery
                    .send_releases()
                    .inspect_err(|_| self.events.set_alarm(Some(RETRY)))?;
            }
            state.check_room_to_hold(0, state.delivery.terms.hold_limit)?;
            if let Some(loan) = Loan::receive(&self.pool, &mut state)? {
                return Ok(Some(loan));
            } else if self.arriving.is_none() && state.delivery.has_room() {
                self.arriving = read_frame(&state.delivery.frames, &mut self.packet)?;
            }
            drop(state);
            let left = time_left(deadline);
            if let Some(arriving) = self.arriving.take() {
                self.accept(&arriving, cuda)
                    .map_err(|error| self.keep_for_retry(arriving, error))?;
            } else if left.is_zero() {
                return Ok(None);
            } else if start.elapsed() < SPIN {
                std::thread::yield_now();
            } else {
                socket::wait([&self.events], left)?;
            }
        }
    }

    /// A frame that cannot be mapped must not keep us from an exporter's successor, unless all that
    /// it lacks is memory, which the application can free.
    fn keep_for_retry(&mut self, arriving: Arriving, error: Error) -> Error {
        let is_hopeless = arriving.has_failed && !matches!(error, Error::OutOfMemory { .. });
        if is_hopeless && self.pool.lock().delivery.control.is_hung_up() {
            return DISCONNECTED;
        }
        self.arriving = Some(Arriving { has_failed: true, ..arriving });
        // The frame has left the socket, so only the alarm can bring an event loop back for it.
        self.events.set_alarm(Some(RETRY));
        error
    }

    /// Maps the frame's memory if that is new, and puts the frame into the pool.
    fn accept(&mut self, arriving: &Arriving, cuda: &Arc<CudaContext>) -> Result<()> {
        let Arriving { frame, len, descriptor, has_failed } = arriving;
        let parts = Parts::split(&self.packet[MESSAGE_BYTES..*len])?;
        let description = describe(&mut self.described, frame.shape, &parts, self.element)?;
        let mut state = self.pool.lock();
        check_frame(&state.slots, frame, description.layout.byte_len())?;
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
        slot.description = description.succeeding(&mut slot.description);
        slot.description.time_ns = frame.time_ns;
        slot.description.set_metadata(parts.metadata)?;
        slots.publish_as(frame.slot, frame.sequence);
        slots.finish(frame.slot);
        delivery.held += 1;
        delivery.update_interest();
        Ok(())
    }
}

fn read_frame(socket: &Socket, packet: &mut [u8]) -> Result<Option<Arriving>> {
    let room = packet.len();
    let mut descriptor = None;
    let Some(packet) = socket.recv_packet(packet, Some(&mut descriptor))? else { return Ok(None) };
    match Message::decode(&packet[..packet.len().min(MESSAGE_BYTES)]) {
        _ if packet.len() == room => Err(violation("a message is above the limit")),
        Ok(Message::Frame(frame)) => {
            Ok(Some(Arriving { frame, len: packet.len(), descriptor, has_failed: false }))
        }
        Err(error @ IpcError::Protocol(_)) => Err(error.into()),
        _ => Err(violation("it sent something other than a frame")),
    }
}

fn describe(
    last: &mut Option<Described>,
    shape: FrameShape,
    parts: &Parts<'_>,
    element: ElementType,
) -> Result<Description> {
    if let Some(same) = last.as_ref().filter(|it| it.shape == shape && it.table == parts.table) {
        return Ok(same.description.clone());
    }
    let description = match parts.table {
        [] => shape.describe(element).map_err(|_| violation("a frame has an impossible shape"))?,
        _ => Description::of_planes(&parts.layout()?),
    };
    *last = Some(Described { shape, table: parts.table.into(), description: description.clone() });
    Ok(description)
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = self.pool.lock();
        let State { slots, delivery: client, .. } = &mut *state;
        client.interest = Interest::Ended;
        self.events.unwatch(&client.frames);
        if client.kept == 0 {
            return;
        }
        // Kept frames keep the pool and its sockets, but must tie up no slots other than their own.
        slots.discard();
        let mut held = client.unsent;
        let mut unused = Vec::new();
        for slot in 0..slots.len() {
            if slots.is_free(slot) {
                unused.extend(slots[slot].memory.take());
            } else {
                held |= 1 << slot;
            }
        }
        let _the_exporter_may_be_gone = client.control.send(Message::Leave { held }, None);
        drop((state, unused));
    }
}
