//! The slot state machine, for one writer and up to 64 readers.
//!
//! A slot goes `acquire` → `publish` → `finish` (its writer's GPU work is done) → `receive` →
//! `give_back` (its reader's GPU work is done). It is free again when nobody wants or holds it.

use std::ops::{Index, IndexMut};

/// What happens when frames are made faster than they are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Policy {
    /// A reader gets the newest finished frame and skips older ones. It never holds the writer up.
    #[default]
    Newest,
    /// A reader gets every frame, in order. The writer waits when no slot is free.
    Every,
}

/// How many frames went where. With several readers, each counts on its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Counts {
    /// Frames that the writer published.
    pub published: u64,
    /// Frames that a reader got.
    pub shown: u64,
    /// Frames that a reader will never get, because they were overtaken or cancelled.
    pub skipped: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
enum Stage {
    #[default]
    Empty,
    Writing,
    Pending,
    Ready,
}

#[derive(Debug, Default)]
struct Entry<S> {
    stage: Stage,
    sequence: u64,
    /// Sets of readers, a bit each.
    wanted_by: u64,
    held_by: u64,
    /// The frame was published with no reader there, and none has come since.
    is_unclaimed: bool,
    slot: S,
}

impl<S> Entry<S> {
    fn is_free(&self) -> bool {
        matches!(self.stage, Stage::Empty | Stage::Ready) && self.wanted_by | self.held_by == 0
    }
}

/// Indexing gives the `S` that is kept with each slot.
#[derive(Debug)]
pub(crate) struct Ring<S> {
    policy: Policy,
    entries: Vec<Entry<S>>,
    readers: u64,
    /// The most slots that one reader holds. Under `Newest` it is given no more, so that some are
    /// left to the writer.
    pub hold_limit: usize,
    /// Slots from this number on are not acquired again, so that the ring can shrink.
    pub most_slots: usize,
    counts: Counts,
}

impl<S: Default> Ring<S> {
    pub(crate) fn new(policy: Policy, slots: usize, hold_limit: usize) -> Self {
        let entries = std::iter::repeat_with(Entry::default).take(slots).collect();
        Self {
            policy,
            entries,
            readers: 0,
            hold_limit,
            most_slots: usize::MAX,
            counts: Counts::default(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn counts(&self) -> Counts {
        self.counts
    }

    pub(crate) fn sequence(&self, slot: usize) -> u64 {
        self.entries[slot].sequence
    }

    pub(crate) fn is_free(&self, slot: usize) -> bool {
        self.entries[slot].is_free()
    }

    pub(crate) fn is_pending(&self, slot: usize) -> bool {
        self.entries[slot].stage == Stage::Pending
    }

    /// Whether any frame is published but not finished.
    pub(crate) fn has_pending(&self) -> bool {
        self.entries.iter().any(|entry| entry.stage == Stage::Pending)
    }

    /// Whether a slot may become free through the writer's own GPU work, with no help from a reader.
    pub(crate) fn awaits_writer(&self) -> bool {
        self.entries.iter().any(|entry| {
            entry.stage == Stage::Pending && (self.policy == Policy::Newest || entry.wanted_by == 0)
        })
    }

    /// Whether the reader has frames still to come, finished or not.
    pub(crate) fn is_owed(&self, reader: usize) -> bool {
        (0..self.len()).any(|slot| self.is_wanted(reader, slot))
    }

    pub(crate) fn is_wanted(&self, reader: usize, slot: usize) -> bool {
        self.entries[slot].wanted_by & 1 << reader != 0
    }

    /// Whether the reader gets no frame until it gives one back.
    pub(crate) fn is_at_limit(&self, reader: usize) -> bool {
        let held = self.indices(|entry| entry.held_by & 1 << reader != 0).count();
        self.policy == Policy::Newest && held >= self.hold_limit
    }

    /// The number of slots that no reader holds.
    pub(crate) fn unheld(&self) -> usize {
        self.indices(|entry| entry.held_by == 0).count()
    }

    /// Removes the last slot if it is one too many and free, unless a new reader would start with it.
    pub(crate) fn shrink(&mut self) -> Option<S> {
        let is_too_long = self.len() > self.most_slots;
        let newest = self.newest_finished();
        let is_spare =
            |last: &mut Entry<S>| is_too_long && last.is_free() && Some(last.sequence) != newest;
        self.entries.pop_if(is_spare).map(|last| last.slot)
    }

    pub(crate) fn grow(&mut self) {
        self.entries.push(Entry::default());
    }

    /// Takes the free slot with the oldest frame, for writing.
    pub(crate) fn acquire(&mut self) -> Option<usize> {
        let free = self.indices(Entry::is_free).filter(|&slot| slot < self.most_slots);
        let slot = free.min_by_key(|&slot| self.sequence(slot))?;
        self.entries[slot].stage = Stage::Writing;
        Some(slot)
    }

    /// Takes the slot of the newest unfinished frame for writing, and skips that frame.
    pub(crate) fn acquire_pending(&mut self) -> Option<usize> {
        let pending = self.indices(|entry| entry.stage == Stage::Pending);
        let slot = pending.max_by_key(|&slot| self.sequence(slot))?;
        self.withdraw(slot);
        self.entries[slot].stage = Stage::Writing;
        Some(slot)
    }

    /// If readers hold every other slot, `Newest` gives up its one unread frame.
    pub(crate) fn free_unread_if_full(&mut self) {
        let is_full = !self.awaits_writer() && !self.entries.iter().any(Entry::is_free);
        if self.policy == Policy::Newest && is_full {
            self.skip(u64::MAX, |entry| entry.held_by == 0);
        }
    }

    /// Empties a slot whose frame is not finished.
    pub(crate) fn withdraw(&mut self, slot: usize) {
        let entry = &mut self.entries[slot];
        self.counts.skipped += u64::from(entry.wanted_by.count_ones());
        entry.stage = Stage::Empty;
        entry.wanted_by = 0;
    }

    /// Returns the frame's sequence number, which starts at 1.
    pub(crate) fn publish(&mut self, slot: usize) -> u64 {
        self.publish_as(slot, self.counts.published + 1);
        self.counts.published
    }

    /// For a frame that has its number from another process.
    pub(crate) fn publish_as(&mut self, slot: usize, sequence: u64) {
        self.counts.published = sequence;
        let entry = &mut self.entries[slot];
        entry.stage = Stage::Pending;
        entry.sequence = sequence;
        entry.wanted_by = self.readers;
        entry.is_unclaimed = self.readers == 0;
    }

    pub(crate) fn finish(&mut self, slot: usize) {
        self.entries[slot].stage = Stage::Ready;
        if self.policy == Policy::Newest {
            let sequence = self.sequence(slot);
            self.skip(u64::MAX, |other| other.sequence < sequence);
        }
    }

    /// The reader's next frame, if that is finished.
    pub(crate) fn next(&self, reader: usize) -> Option<usize> {
        let is_ready = |slot: &usize| self.entries[*slot].stage == Stage::Ready;
        let wanted = (0..self.len()).filter(|&slot| self.is_wanted(reader, slot));
        // Under `Newest`, finishing a frame skips all before it. So the oldest is right for both.
        let candidates = wanted.filter(|slot| self.policy == Policy::Every || is_ready(slot));
        candidates.min_by_key(|&slot| self.sequence(slot)).filter(is_ready)
    }

    /// [`next`](Self::next), unless the reader holds as many frames as it may.
    pub(crate) fn receive(&mut self, reader: usize) -> Option<usize> {
        let slot = self.next(reader).filter(|_| !self.is_at_limit(reader))?;
        self.entries[slot].wanted_by &= !(1 << reader);
        self.entries[slot].held_by |= 1 << reader;
        self.counts.shown += 1;
        Some(slot)
    }

    /// Returns whether the reader held it. `slot` may be any number.
    pub(crate) fn give_back(&mut self, reader: usize, slot: usize) -> bool {
        let held = self.entries.get_mut(slot).filter(|entry| entry.held_by & 1 << reader != 0);
        held.map(|entry| entry.held_by &= !(1 << reader)).is_some()
    }

    /// Undoes a `receive` whose frame the reader never saw. Under `Newest` it may be overtaken by now.
    pub(crate) fn put_back(&mut self, reader: usize, slot: usize) {
        if self.give_back(reader, slot) {
            self.counts.shown -= 1;
            self.entries[slot].wanted_by |= 1 << reader;
            let newest = self.newest_finished();
            self.skip(1 << reader, |entry| Some(entry.sequence) < newest);
        }
    }

    /// No frame that was published so far, and not yet received, will be.
    pub(crate) fn discard(&mut self) {
        self.skip(u64::MAX, |_| true);
        self.entries.iter_mut().for_each(|entry| entry.is_unclaimed = false);
    }

    /// Of the finished frames that have not been received, only the newest will be.
    pub(crate) fn discard_overtaken(&mut self) {
        let finished = self.indices(|entry| entry.stage == Stage::Ready);
        let newest = finished.map(|slot| self.sequence(slot)).max();
        self.skip(u64::MAX, |entry| Some(entry.sequence) < newest);
    }

    /// Under `Newest` the reader starts with the newest frame there is. Under `Every` it starts with
    /// those that no reader was there for, as far as the ring still has them.
    pub(crate) fn add_reader(&mut self, reader: usize) {
        self.readers |= 1 << reader;
        let newest = self.newest_finished();
        for entry in &mut self.entries {
            let is_for_it = match self.policy {
                Policy::Newest => Some(entry.sequence) >= newest,
                Policy::Every => entry.is_unclaimed,
            };
            if is_for_it && matches!(entry.stage, Stage::Pending | Stage::Ready) {
                entry.wanted_by |= 1 << reader;
            }
            entry.is_unclaimed = false;
        }
    }

    /// The reader gets no more frames, but keeps those that it holds. Returns whether it was reading.
    pub(crate) fn stop_reader(&mut self, reader: usize) -> bool {
        let was_reading = self.readers & 1 << reader != 0;
        self.readers &= !(1 << reader);
        self.skip(1 << reader, |_| true);
        was_reading
    }

    pub(crate) fn remove_reader(&mut self, reader: usize) {
        self.stop_reader(reader);
        self.entries.iter_mut().for_each(|entry| entry.held_by &= !(1 << reader));
    }

    /// Always `None` under `Every`, where no frame overtakes another.
    fn newest_finished(&self) -> Option<u64> {
        let finished = self.indices(|entry| entry.stage == Stage::Ready);
        finished.map(|slot| self.sequence(slot)).max().filter(|_| self.policy == Policy::Newest)
    }

    fn skip(&mut self, readers: u64, which: impl Fn(&Entry<S>) -> bool) {
        for entry in self.entries.iter_mut().filter(|entry| which(entry)) {
            self.counts.skipped += u64::from((entry.wanted_by & readers).count_ones());
            entry.wanted_by &= !readers;
        }
    }

    fn indices(&self, which: impl Fn(&Entry<S>) -> bool) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(move |&slot| which(&self.entries[slot]))
    }
}

impl<S> Index<usize> for Ring<S> {
    type Output = S;

    fn index(&self, slot: usize) -> &S {
        &self.entries[slot].slot
    }
}

impl<S> IndexMut<usize> for Ring<S> {
    fn index_mut(&mut self, slot: usize) -> &mut S {
        &mut self.entries[slot].slot
    }
}
