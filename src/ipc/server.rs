//! An exporter's readers and their sockets. There is no CUDA in here, so the driver's own thread
//! can deliver a frame the moment it is finished.

use std::sync::Arc;
use std::time::Duration;

use super::listener::{self, Listener};
use super::options::ExportOptions;
use super::protocol::ReaderState;
use super::wire::{MAX_READERS, MAX_SLOT_NUMBERS, Message, Status, USUAL_HOLD};
use crate::frames::{CudaWork, Delivery, Policy, Slot, Slots};
use crate::sys::events::{ALARM, Events};
use crate::sys::socket::{self, Socket};
use crate::{Error, Result};

/// Under `Newest`: those that it holds, and one that waits in its socket.
pub(super) const FRAMES_PER_READER: usize = USUAL_HOLD + 1;
/// Under `Newest`, the most frames that a reader may hold.
pub(super) const MOST_HELD: usize = 8;

/// How soon the serving thread looks at GL's fences again, which have no descriptor.
const FENCE_INTERVAL: Duration = Duration::from_micros(250);
/// The same for CUDA work that no callback will announce.
const UNWATCHED_INTERVAL: Duration = Duration::from_millis(5);
/// How soon a frame is sent again that the kernel had no room for.
const RESEND_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug)]
struct Reader {
    state: ReaderState,
    control: Socket,
    frames: Socket,
    /// Under `Newest`, the reader's own end of `frames`. A packet goes to whoever reads it first,
    /// so an unread frame can be swapped for a newer one without the reader's help.
    unread: Option<Socket>,
}

impl Reader {
    fn read_releases(&self, slots: &mut Slots) -> Result<()> {
        while let Some(message) = self.control.recv()? {
            self.state.handle(slots, message)?;
        }
        Ok(())
    }

    fn deliver(&mut self, slots: &mut Slots) -> Result<()> {
        if let Some(unread) =
            self.unread.as_ref().filter(|_| slots.next(self.state.index).is_some())
        {
            match unread.recv_head()? {
                Some(Message::Frame(frame)) => self.state.put_back(slots, frame),
                // The reader has the last frame, and so may have released an earlier one.
                _ => self.read_releases(slots)?,
            }
        }
        self.state.deliver(slots, |frame, description, memory| {
            let planes = if description.has_planes { description.layout.planes() } else { &[] };
            self.frames.send_frame(frame, planes, description.metadata(), memory)
        })
    }
}

/// The alarm of an [`Events`], which is set only when it changes.
#[derive(Debug)]
struct Alarm {
    events: Arc<Events>,
    due: Option<Duration>,
}

impl Alarm {
    fn set(&mut self, due: Option<Duration>) {
        if std::mem::replace(&mut self.due, due) != due {
            self.events.set_alarm(due);
        }
    }
}

#[derive(Debug)]
pub(super) struct Server {
    listener: Listener,
    readers: [Option<Reader>; MAX_READERS],
    options: ExportOptions,
    /// A reader's key is its index.
    events: Arc<Events>,
    /// The readers that have a frame to be sent again, a bit each.
    to_resend: u64,
    alarm: Alarm,
    /// Where a thread serves the sockets, this tells the owner that readers have come or gone.
    owners_alarm: Option<Alarm>,
}

impl Delivery for Server {
    fn frame_finished(&mut self, slots: &mut Slots) {
        (0..MAX_READERS).for_each(|index| self.with_reader(index, slots, Reader::deliver));
        self.update_alarm(slots);
    }
}

impl Server {
    pub(super) fn new(
        listener: Listener,
        options: ExportOptions,
        owners: Option<Arc<Events>>,
    ) -> Self {
        let unset = |events| Alarm { events, due: None };
        Self {
            readers: Default::default(),
            options,
            events: listener.events.clone(),
            to_resend: 0,
            alarm: unset(listener.events.clone()),
            owners_alarm: owners.map(unset),
            listener,
        }
    }

    pub(super) fn readers(&self) -> usize {
        self.readers.iter().flatten().count()
    }

    /// Deals with every peer that has sent something, connected or left.
    pub(super) fn serve(&mut self, slots: &mut Slots) {
        let ready = self.events.ready() | std::mem::take(&mut self.to_resend);
        for index in (0..MAX_READERS).filter(|index| ready & 1 << index != 0) {
            self.with_reader(index, slots, |reader, slots| {
                reader.read_releases(slots)?;
                reader.deliver(slots)
            });
        }
        if ready & 1 << listener::KEY != 0 || self.listener.retry_in().is_some() {
            self.admit(slots);
        }
        if ready & 1 << ALARM != 0 {
            self.alarm.set(None);
        }
        self.update_alarm(slots);
    }

    /// [`serve`](Self::serve) in a call of the export's owner, which then knows of every reader.
    pub(super) fn serve_for_owner(&mut self, slots: &mut Slots) {
        self.serve(slots);
        self.set_owners_alarm(None);
    }

    fn set_owners_alarm(&mut self, due: Option<Duration>) {
        if let Some(alarm) = &mut self.owners_alarm {
            alarm.set(due);
        }
    }

    /// Makes the descriptor readable when work is due that no socket will announce.
    pub(super) fn update_alarm(&mut self, slots: &Slots) {
        let has_pending = |work| {
            (0..slots.len()).any(|slot| slots.is_pending(slot) && slots[slot].cuda_work == work)
        };
        let due = [
            self.listener.retry_in(),
            (self.to_resend != 0).then_some(RESEND_INTERVAL),
            (self.options.has_thread && has_pending(CudaWork::None)).then_some(FENCE_INTERVAL),
            (!self.options.waits && has_pending(CudaWork::Queued)).then_some(UNWATCHED_INTERVAL),
        ];
        self.alarm.set(due.into_iter().flatten().min());
    }

    /// Grows or shrinks the ring for the readers that there are, and returns the slots that went.
    pub(super) fn fit_ring(&self, slots: &mut Slots) -> Vec<Slot> {
        // Under `Newest` the frames that readers sit on do not count, so that none holds the writer up.
        let is_newest = self.options.policy == Policy::Newest;
        let tied_up = self.readers() * (MOST_HELD + 1);
        let most = (self.options.slots + if is_newest { tied_up } else { 0 }).min(MAX_SLOT_NUMBERS);
        slots.most_slots = most;
        let removed = std::iter::from_fn(|| slots.shrink()).collect();
        let usable = if is_newest { slots.unheld() } else { slots.len() };
        let needs_more =
            slots.len() < self.options.slots || !(0..slots.len()).any(|slot| slots.is_free(slot));
        if needs_more && usable < self.options.slots && slots.len() < most {
            slots.grow();
        }
        removed
    }

    /// Runs `action` if there is such a reader. A failure costs that reader its place, and no more.
    fn with_reader(
        &mut self,
        index: usize,
        slots: &mut Slots,
        action: impl FnOnce(&mut Reader, &mut Slots) -> Result<()>,
    ) {
        if self.readers[index].is_none() {
            return;
        }
        // Slot numbers go to the writer first, then to each reader's usual few, and then to kept frames.
        let spare =
            (MAX_SLOT_NUMBERS - self.options.slots).checked_sub(slots.len() - slots.unheld());
        slots.hold_limit = match spare {
            Some(spare) if spare > FRAMES_PER_READER * self.readers() => MOST_HELD + 1,
            Some(_) => FRAMES_PER_READER,
            None => 0,
        };
        let Some(reader) = &mut self.readers[index] else { return };
        match action(reader, slots) {
            Ok(()) => return,
            Err(error) if socket::is_shortage(&error) => {
                self.to_resend |= 1 << index;
                return;
            }
            Err(Error::Disconnected { .. }) => {}
            Err(error) => {
                log::warn!("dropping a reader: {error}");
                for slot in 0..slots.len() {
                    slots[slot].is_retired |= slots.give_back(index, slot);
                }
            }
        }
        self.events.unwatch(&reader.control);
        self.readers[index] = None;
        slots.remove_reader(index);
        self.set_owners_alarm(Some(Duration::ZERO));
    }

    fn admit(&mut self, slots: &mut Slots) {
        // Bounded, so that a flood of peers cannot keep the caller here. The alarm brings it back.
        for _ in 0..2 * MAX_READERS {
            let Some(peer) = self.listener.next_peer() else { return };
            let Some(index) = self.readers.iter().position(Option::is_none) else {
                self.listener.refuse(peer, Status::Full);
                continue;
            };
            let is_newest = self.options.policy == Policy::Newest;
            let welcomed = peer.pipe().and_then(|(frames, theirs)| {
                self.listener.answer(&peer, Status::Accepted, Some(theirs.descriptor()))?;
                self.events.watch(&peer, index)?;
                let unread = is_newest.then_some(theirs);
                Ok(Reader { state: ReaderState::new(index), control: peer, frames, unread })
            });
            self.readers[index] =
                welcomed.inspect_err(|error| log::warn!("cannot admit a reader: {error}")).ok();
            self.set_owners_alarm(Some(Duration::ZERO));
            self.with_reader(index, slots, |reader, slots| {
                slots.add_reader(index);
                reader.deliver(slots)
            });
        }
    }
}
