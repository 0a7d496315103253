//! The slot state machine, for one writer and up to 64 readers.
//!
//! A slot goes `claim` → `publish` → `finish` (its writer's GPU work is done) → `take` → `release`
//! (its reader's GPU work is done). It is free again when nobody wants or holds it.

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

impl Policy {
    /// The fewest slots with which neither side can starve the other.
    pub(crate) fn least_slots(self) -> usize {
        if self == Self::Newest { 3 } else { 2 }
    }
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

#[derive(Debug, Clone, Copy, Default)]
struct Slot {
    stage: Stage,
    sequence: u64,
    /// Sets of readers, a bit each.
    wanted_by: u64,
    held_by: u64,
}

impl Slot {
    fn is_free(&self) -> bool {
        matches!(self.stage, Stage::Empty | Stage::Ready) && self.wanted_by | self.held_by == 0
    }
}

#[derive(Debug)]
pub(crate) struct Ring {
    policy: Policy,
    slots: Vec<Slot>,
    readers: u64,
    /// The most slots that one reader holds under `Newest`, so that some are left to the writer.
    hold_limit: usize,
    counts: Counts,
}

// Only IPC grows the ring and changes its readers.
#[cfg_attr(not(all(feature = "ipc", target_os = "linux")), allow(dead_code))]
impl Ring {
    pub(crate) fn new(policy: Policy, slots: usize, hold_limit: usize) -> Self {
        Self {
            policy,
            slots: vec![Slot::default(); slots],
            readers: 0,
            hold_limit,
            counts: Counts::default(),
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        self.counts
    }

    pub(crate) fn sequence(&self, slot: usize) -> u64 {
        self.slots[slot].sequence
    }

    pub(crate) fn is_free(&self, slot: usize) -> bool {
        self.slots[slot].is_free()
    }

    pub(crate) fn is_pending(&self, slot: usize) -> bool {
        self.slots[slot].stage == Stage::Pending
    }

    /// Whether a slot may become free through the writer's own GPU work, with no help from a reader.
    pub(crate) fn awaits_gpu(&self) -> bool {
        self.slots.iter().any(|slot| {
            slot.stage == Stage::Pending && (self.policy == Policy::Newest || slot.wanted_by == 0)
        })
    }

    /// Whether the reader has frames still to come, finished or not.
    pub(crate) fn is_owed(&self, reader: usize) -> bool {
        self.slots.iter().any(|slot| slot.wanted_by & 1 << reader != 0)
    }

    /// The number of slots that no reader holds.
    pub(crate) fn unheld(&self) -> usize {
        self.indices(|slot| slot.held_by == 0).count()
    }

    /// Removes the last slot if it is free, and returns whether it was.
    pub(crate) fn shrink(&mut self) -> bool {
        self.slots.pop_if(|slot| slot.is_free()).is_some()
    }

    pub(crate) fn grow(&mut self) {
        self.slots.push(Slot::default());
    }

    /// Takes the free slot with the oldest frame, for writing.
    pub(crate) fn claim(&mut self) -> Option<usize> {
        let index = self.indices(Slot::is_free).min_by_key(|&index| self.slots[index].sequence)?;
        self.slots[index].stage = Stage::Writing;
        Some(index)
    }

    /// As `claim`; but if readers hold every other slot, `Newest` gives up its one unread frame.
    pub(crate) fn claim_or_overwrite(&mut self) -> Option<usize> {
        if self.policy == Policy::Newest
            && !self.awaits_gpu()
            && !self.slots.iter().any(Slot::is_free)
        {
            self.skip(u64::MAX, |slot| slot.held_by == 0);
        }
        self.claim()
    }

    /// Empties a slot that is being written, or is free.
    pub(crate) fn abandon(&mut self, slot: usize) {
        self.slots[slot].stage = Stage::Empty;
    }

    /// Returns the frame's sequence number, which starts at 1.
    pub(crate) fn publish(&mut self, slot: usize) -> u64 {
        self.counts.published += 1;
        self.slots[slot] = Slot {
            stage: Stage::Pending,
            sequence: self.counts.published,
            wanted_by: self.readers,
            held_by: 0,
        };
        self.counts.published
    }

    pub(crate) fn finish(&mut self, slot: usize) {
        self.slots[slot].stage = Stage::Ready;
        if self.policy == Policy::Newest {
            let sequence = self.slots[slot].sequence;
            self.skip(u64::MAX, |other| other.sequence < sequence);
        }
    }

    /// The frame that `take` would give, were the reader not at its limit.
    pub(crate) fn next(&self, reader: usize) -> Option<usize> {
        let wanted = self.indices(|slot| slot.wanted_by & 1 << reader != 0);
        // Under `Newest`, finishing a frame unwants all before it; so the first is right for both.
        let candidates = wanted.filter(|&index| {
            self.policy == Policy::Every || self.slots[index].stage == Stage::Ready
        });
        candidates
            .min_by_key(|&index| self.slots[index].sequence)
            .filter(|&index| self.slots[index].stage == Stage::Ready)
    }

    pub(crate) fn take(&mut self, reader: usize) -> Option<usize> {
        let held = self.indices(|slot| slot.held_by & 1 << reader != 0).count();
        let index =
            self.next(reader).filter(|_| self.policy == Policy::Every || held < self.hold_limit)?;
        self.slots[index].wanted_by &= !(1 << reader);
        self.slots[index].held_by |= 1 << reader;
        self.counts.shown += 1;
        Some(index)
    }

    /// Returns whether the reader held it. `slot` may be any number.
    pub(crate) fn release(&mut self, reader: usize, slot: usize) -> bool {
        let held = self.slots.get_mut(slot).filter(|slot| slot.held_by & 1 << reader != 0);
        held.map(|slot| slot.held_by &= !(1 << reader)).is_some()
    }

    /// Undoes a `take` whose frame the reader never saw.
    pub(crate) fn take_back(&mut self, reader: usize, slot: usize) {
        if self.release(reader, slot) {
            self.counts.shown -= 1;
            self.counts.skipped += 1;
        }
    }

    /// No frame that is still pending will be taken.
    pub(crate) fn discard_unfinished(&mut self) {
        self.skip(u64::MAX, |slot| slot.stage == Stage::Pending);
    }

    /// No frame that was published so far, and not yet taken, will be.
    pub(crate) fn discard(&mut self) {
        self.skip(u64::MAX, |_| true);
    }

    /// Under `Newest` the reader starts with the newest frame there is; else with the next one.
    pub(crate) fn add_reader(&mut self, reader: usize) {
        self.readers |= 1 << reader;
        if self.policy == Policy::Newest {
            let newest = self
                .indices(|slot| slot.stage == Stage::Ready)
                .map(|index| self.slots[index].sequence)
                .max();
            let published = self
                .slots
                .iter_mut()
                .filter(|slot| matches!(slot.stage, Stage::Pending | Stage::Ready));
            published
                .filter(|slot| Some(slot.sequence) >= newest)
                .for_each(|slot| slot.wanted_by |= 1 << reader);
        }
    }

    pub(crate) fn remove_reader(&mut self, reader: usize) {
        self.readers &= !(1 << reader);
        self.skip(1 << reader, |_| true);
        self.slots.iter_mut().for_each(|slot| slot.held_by &= !(1 << reader));
    }

    fn skip(&mut self, readers: u64, which: impl Fn(&Slot) -> bool) {
        for slot in self.slots.iter_mut().filter(|slot| which(slot)) {
            self.counts.skipped += u64::from((slot.wanted_by & readers).count_ones());
            slot.wanted_by &= !readers;
        }
    }

    fn indices(&self, which: impl Fn(&Slot) -> bool) -> impl Iterator<Item = usize> {
        self.slots.iter().enumerate().filter(move |(_, slot)| which(slot)).map(|(index, _)| index)
    }
}
