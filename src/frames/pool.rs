//! The slots of one writer, their memory, and the CUDA work that each waits for.

use std::fmt::Debug;
use std::sync::Arc;

use super::description::Description;
use super::monitor::Monitor;
use super::ring::{Policy, Ring};
use crate::error::{Error, Result};
use crate::storage::memory::Memory;

/// The reader in this process, where there is one.
pub(crate) const LOCAL_READER: usize = 0;

/// How frames reach their readers. It is called with the pool locked, perhaps on the driver's
/// thread, so it must neither wait nor call CUDA.
pub(crate) trait Delivery: Debug + Send + 'static {
    fn frame_finished(&mut self, _slots: &mut Slots) {}

    fn slot_given_back(&mut self, _slot: usize) {}

    /// The local reader now keeps this many frames.
    fn frames_kept(&mut self, _count: usize) {}
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum CudaWork {
    #[default]
    None,
    /// The slot's writer or local reader has let go, but its work may still be queued.
    Queued,
    /// The same, and the driver's thread will tell us when it has finished.
    Watched,
}

#[derive(Debug, Default)]
pub(crate) struct Slot {
    /// Freeing memory can wait for the GPU, so the last reference is never dropped under the lock.
    pub memory: Option<Arc<Memory>>,
    /// Of the frame that was last published in it.
    pub description: Description,
    /// After a resize, this takes the memory's place once the slot is next acquired.
    pub replacement: Option<Arc<Memory>>,
    pub cuda_work: CudaWork,
    /// A reader that was dropped may still be reading the memory, so it is never written again.
    pub is_retired: bool,
}

/// A slot, and the sequence number that tells its frame from later ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FrameId {
    pub slot: usize,
    pub sequence: u64,
    /// Tells the writer's work from the reader's, since word of the first may come late.
    pub is_pending: bool,
}

pub(crate) type Slots = Ring<Slot>;

/// The driver's thread takes this lock, and CUDA forbids that thread to wait for a CUDA call. So no
/// CUDA call is ever made with the pool locked.
pub(crate) type Pool<D> = Monitor<State<D>>;

#[derive(Debug)]
enum Status {
    Open,
    /// One end is gone. What was published before can still be received.
    Closed(Error),
    /// The CUDA context is broken, so no queued work will finish.
    Failed(Error),
}

#[derive(Debug)]
pub(crate) struct State<D: Delivery> {
    // The slots are dropped first: that waits for their work, and only then may a peer have them.
    pub slots: Slots,
    pub delivery: D,
    /// Of the slots that are acquired from now on. Its `job` counts the restarts.
    pub description: Description,
    /// A slot that was acquired for an earlier job than this cannot be published.
    pub first_live_job: u64,
    /// The frames that the local reader keeps beyond its next call.
    kept: usize,
    status: Status,
}

impl<D: Delivery> State<D> {
    pub(crate) fn pool(slots: Slots, delivery: D) -> Arc<Pool<D>> {
        Arc::new(Monitor::new(Self {
            slots,
            delivery,
            description: Description::default(),
            first_live_job: 0,
            kept: 0,
            status: Status::Open,
        }))
    }

    pub(crate) fn close(&mut self) {
        if let Status::Open = self.status {
            self.status =
                Status::Closed(Error::Disconnected { panicked: std::thread::panicking() });
        }
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        match &self.status {
            Status::Open => Ok(()),
            Status::Closed(error) | Status::Failed(error) => Err(error.clone()),
        }
    }

    /// [`check_open`](Self::check_open) for the local reader, which may have frames left to receive.
    pub(crate) fn check_more_to_come(&self) -> Result<()> {
        match self.status {
            Status::Closed(_) if self.slots.is_owed(LOCAL_READER) => Ok(()),
            _ => self.check_open(),
        }
    }

    /// Fails if one more frame, with `others` that are held but not kept, would be over `limit`.
    /// Waiting could never help, since only the reader can drop a frame.
    pub(crate) fn check_room_to_hold(&self, others: usize, limit: usize) -> Result<()> {
        let held = (self.kept + others + 1) as u64;
        Error::check_limit("the number of frames that the reader holds", held, limit as u64)
    }

    pub(super) fn count_kept(&mut self, change: isize) {
        self.kept = self.kept.saturating_add_signed(change);
        self.delivery.frames_kept(self.kept);
    }

    /// Tells every end if `error` means that the context is broken.
    pub(crate) fn note_failure(&mut self, error: &Error) {
        if error.breaks_context() && !matches!(self.status, Status::Failed(_)) {
            self.status = Status::Failed(error.clone());
            // No kernel reads these any more, and a writer in another process may be waiting.
            for slot in 0..self.slots.len() {
                if !self.slots.is_pending(slot) {
                    self.end_cuda_work(slot);
                }
            }
        }
    }

    /// Starts a new job. The old one's newest frame, and those on their way, can still be received.
    pub(crate) fn supersede_job(&mut self) {
        self.description.job += 1;
        self.slots.discard_overtaken();
    }

    /// Starts a new job, and drops every frame that has not been received or is being written.
    pub(crate) fn abandon_job(&mut self) {
        self.description.job += 1;
        self.first_live_job = self.description.job;
        self.slots.discard();
    }

    pub(super) fn frame_in(&self, slot: usize) -> FrameId {
        let sequence = self.slots.sequence(slot);
        FrameId { slot, sequence, is_pending: self.slots.is_pending(slot) }
    }

    pub(super) fn awaits_cuda(&self, frame: FrameId) -> bool {
        frame.slot < self.slots.len()
            && self.frame_in(frame.slot) == frame
            && self.slots[frame.slot].cuda_work != CudaWork::None
    }

    /// The CUDA work on a frame has ended so. Another thread may have seen that first.
    pub(super) fn note_cuda_result(&mut self, frame: FrameId, result: &Result<()>) {
        match result {
            Ok(()) if self.awaits_cuda(frame) => self.end_cuda_work(frame.slot),
            Ok(()) => {}
            Err(error) => self.note_failure(error),
        }
    }

    /// The first frame from slot `start` on that awaits CUDA work, and its memory if it has any.
    fn next_awaiting_cuda(&self, start: usize) -> Option<(FrameId, Option<Arc<Memory>>)> {
        let slots = &self.slots;
        let slot = (start..slots.len()).find(|&slot| slots[slot].cuda_work != CudaWork::None)?;
        Some((self.frame_in(slot), slots[slot].memory.clone()))
    }

    /// Whether a slot may become free through queued work alone, with no call by a reader.
    pub(crate) fn awaits_gpu(&self) -> bool {
        let is_read = |slot: usize| {
            self.slots[slot].cuda_work != CudaWork::None && !self.slots.is_pending(slot)
        };
        self.slots.awaits_writer() || (0..self.slots.len()).any(is_read)
    }

    /// Moves a slot on if it was waiting for CUDA work, which the caller has seen finish.
    pub(crate) fn end_cuda_work(&mut self, slot: usize) {
        if std::mem::take(&mut self.slots[slot].cuda_work) != CudaWork::None {
            if self.slots.is_pending(slot) { self.finish(slot) } else { self.give_back(slot) }
        }
    }

    pub(super) fn finish(&mut self, slot: usize) {
        self.slots.finish(slot);
        self.delivery.frame_finished(&mut self.slots);
    }

    pub(super) fn give_back(&mut self, slot: usize) {
        self.slots.give_back(LOCAL_READER, slot);
        self.delivery.slot_given_back(slot);
    }
}

impl<D: Delivery> Pool<D> {
    /// Moves on each slot whose CUDA work has finished. Returns whether there was one.
    pub(crate) fn poll_cuda(&self) -> Result<bool> {
        let mut has_moved = false;
        let mut start = 0;
        loop {
            let next = self.lock().next_awaiting_cuda(start);
            let Some((frame, memory)) = next else { return Ok(has_moved) };
            start = frame.slot + 1;
            // A writer that is gone has taken its memory back, and no longer cares for the slot.
            let is_done = memory.as_ref().map_or(Ok(true), |memory| memory.done.is_done());
            let result = match is_done {
                Ok(false) => continue,
                Ok(true) => Ok(()),
                Err(error) => Err(error),
            };
            // Whoever gets the slot next may want to free its memory.
            drop(memory);
            self.update(|state| state.note_cuda_result(frame, &result));
            result?;
            has_moved = true;
        }
    }
}

/// Checks the number of slots that a caller asked for.
pub(crate) fn check_slots(policy: Policy, slots: usize, most: usize) -> Result<()> {
    // With fewer, one side could starve the other.
    let least = if policy == Policy::Newest { 3 } else { 2 };
    if slots < least {
        return Err(Error::invalid("slots", format!("{policy:?} needs at least {least}")));
    }
    Error::check_limit("the number of slots", slots as u64, most as u64)
}
