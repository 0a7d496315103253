//! The protocol's rules for frames, with no sockets: what an exporter sends, and what a reader accepts.

use super::shape::FrameShape;
use super::wire::{Frame, MAX_SLOT_NUMBERS, Message};
use crate::error::ipc::IpcError;
use crate::error::{Error, Result};
use crate::frames::{Description, Slot, Slots};
use crate::sys::platform::descriptor::Descriptor;

pub(super) fn violation(problem: &'static str) -> Error {
    IpcError::Protocol(problem).into()
}

pub(super) fn ends_connection(error: &Error) -> bool {
    matches!(error, Error::Disconnected { .. } | Error::Ipc(IpcError::Protocol(_)))
}

/// What an exporter knows of one reader.
#[derive(Debug)]
pub(super) struct ReaderState {
    pub index: usize,
    /// For each slot, the id of the memory that the reader was sent, or 0.
    memory_ids: Vec<u64>,
}

impl ReaderState {
    pub(super) fn new(index: usize) -> Self {
        Self { index, memory_ids: vec![0; MAX_SLOT_NUMBERS] }
    }

    /// Has `send` send each frame that is due. After an error, that frame is due still.
    pub(super) fn deliver(
        &mut self,
        slots: &mut Slots,
        send: impl Fn(Frame, &Description, Option<&Descriptor>) -> Result<()>,
    ) -> Result<()> {
        while let Some(slot) = slots.receive(self.index) {
            let id = |slot: usize| slots[slot].memory.as_ref().map(|memory| memory.id);
            let has = |slot: &usize| Some(self.memory_ids[*slot]) == id(*slot);
            let kept = (0..slots.len()).filter(has).fold(1 << slot, |bits, slot| bits | 1 << slot);
            let Slot { memory: Some(memory), description, .. } = &slots[slot] else {
                return Err(Error::Internal("a published slot has no memory"));
            };
            let new = memory.as_exportable()?.descriptor.as_ref().filter(|_| !has(&slot));
            let frame = Frame {
                slot,
                sequence: slots.sequence(slot),
                time_ns: description.time_ns,
                memory_bytes: new.map_or(0, |_| memory.bytes),
                shape: FrameShape::of(description),
                kept,
            };
            let id = memory.id;
            send(frame, description, new).inspect_err(|_| slots.put_back(self.index, slot))?;
            // The reader lets go of what is not kept, and a slot may get that same memory back later.
            for (other, known) in self.memory_ids.iter_mut().enumerate() {
                if kept & 1 << other == 0 {
                    *known = 0;
                }
            }
            self.memory_ids[slot] = id;
        }
        Ok(())
    }

    /// Undoes the delivery of a frame that the reader never read.
    pub(super) fn put_back(&mut self, slots: &mut Slots, frame: Frame) {
        if frame.memory_bytes != 0 {
            self.memory_ids[frame.slot] = 0;
        }
        slots.put_back(self.index, frame.slot);
    }

    /// A reader may only release what it holds, and leave once, so it cannot keep us busy with messages.
    pub(super) fn handle(&self, slots: &mut Slots, message: Message) -> Result<()> {
        match message {
            Message::Release { slot } if slots.give_back(self.index, slot) => Ok(()),
            Message::Leave { held } if slots.stop_reader(self.index) => {
                let unread = (0..slots.len()).filter(|slot| held & 1 << slot == 0);
                for slot in unread {
                    slots.give_back(self.index, slot);
                }
                Ok(())
            }
            _ => Err(violation("it did not release a frame that it holds")),
        }
    }
}

/// Checks a frame of that many bytes against what a reader has.
pub(super) fn check_frame(slots: &Slots, frame: &Frame, bytes: usize) -> Result<()> {
    let is_known = frame.slot < slots.len();
    let known = is_known.then(|| slots[frame.slot].memory.as_ref()).flatten();
    let room = match (frame.memory_bytes, known.filter(|_| frame.kept & 1 << frame.slot != 0)) {
        (0, None) => return Err(violation("a frame has no memory")),
        (0, Some(memory)) => memory.bytes,
        (new, _) => new,
    };
    if frame.sequence <= slots.counts().published {
        Err(violation("a frame is out of order"))
    } else if is_known && !slots.is_free(frame.slot) {
        Err(violation("a frame is in a slot that we hold"))
    } else if bytes > room {
        Err(violation("a frame is larger than its memory"))
    } else {
        Ok(())
    }
}
