//! The frame layer with no GPU: seeded property tests on the ring, and loom on the pool and its loans.
#![cfg(target_os = "linux")]
#![allow(dead_code)]

#[path = "../../src/frames/loan.rs"]
mod loan;
#[path = "../../src/frames/monitor.rs"]
mod monitor;
#[path = "../../src/frames/pool.rs"]
mod pool;
#[path = "../../src/frames/ring.rs"]
mod ring;
mod stand_ins;

mod interleavings;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::ring::Policy;
use crate::stand_ins::{description, error, storage, sync, sys};

type Ring = ring::Ring<()>;

const READERS: usize = 3;

#[derive(Default, Clone)]
struct Reader {
    last: u64,
    /// Under `Every`, the frame that must come next.
    due: u64,
    held: Vec<(usize, u64)>,
}

/// What the ring's users know, kept apart from the ring.
struct Model {
    ring: Ring,
    policy: Policy,
    /// The frame in each slot; 0 while it is written.
    memory: Vec<u64>,
    writing: Option<usize>,
    pending: Vec<usize>,
    readers: [Option<Reader>; READERS],
    discarded: u64,
    /// How many (frame, reader) pairs are to be shown or skipped.
    owed: u64,
}

impl Model {
    fn acquire(&mut self) {
        self.ring.free_unread_if_full();
        let Some(slot) = self.ring.acquire() else {
            let held = self.readers.iter().flatten().flat_map(|reader| &reader.held).count();
            assert!(
                self.policy == Policy::Every
                    || !self.pending.is_empty()
                    || held >= self.memory.len(),
                "readers hold the writer up"
            );
            return;
        };
        assert!(!self.pending.contains(&slot));
        (self.memory[slot], self.writing) = (0, Some(slot));
    }

    fn receive(&mut self, index: usize) -> bool {
        let Some(reader) = &mut self.readers[index] else { return false };
        let Some(slot) = self.ring.receive(index) else { return false };
        let sequence = self.ring.sequence(slot);
        assert!(
            self.memory[slot] == sequence && !self.pending.contains(&slot),
            "an unfinished frame"
        );
        assert!(
            sequence > reader.last && (sequence > self.discarded || reader.due > sequence),
            "an old frame"
        );
        if self.policy == Policy::Every {
            assert_eq!(sequence, reader.due.max(self.discarded + 1), "a gap");
            reader.due = sequence + 1;
        } else {
            let finished = (0..self.memory.len()).filter(|slot| !self.pending.contains(slot));
            assert_eq!(
                finished.map(|slot| self.memory[slot]).max(),
                Some(sequence),
                "not the newest"
            );
        }
        reader.last = sequence;
        reader.held.push((slot, sequence));
        true
    }

    fn step(&mut self, action: u8, choice: usize) {
        let index = choice % READERS;
        match (action, self.writing, &mut self.readers[index]) {
            (0..=5, None, _) => self.acquire(),
            (0, Some(slot), _) => (self.ring.withdraw(slot), self.writing = None).0,
            (1..=5, Some(slot), _) => {
                self.memory[slot] = self.ring.publish(slot);
                self.pending.extend(self.writing.take());
                self.owed += self.readers.iter().flatten().count() as u64;
            }
            (6..=8, ..) if !self.pending.is_empty() => {
                self.ring.finish(self.pending.remove(choice % self.pending.len()))
            }
            (9..=12, ..) => drop(self.receive(index)),
            (13..=16, _, Some(reader)) if !reader.held.is_empty() => {
                let (slot, _) = reader.held.remove(choice % reader.held.len());
                assert!(
                    self.ring.give_back(index, slot)
                        && !self.ring.give_back(index, slot)
                        && !self.ring.give_back(index, 999)
                );
            }
            (17, ..) if choice < 64 => {
                (self.ring.discard(), self.discarded = self.ring.counts().published).0
            }
            (18, _, Some(_)) if choice < 64 => {
                (self.ring.remove_reader(index), self.readers[index] = None).0
            }
            (18, _, reader @ None) => {
                self.ring.add_reader(index);
                // Under `Every`, it starts with the frames that no reader was there for.
                let slots = 0..self.memory.len();
                let waiting = slots.filter(|&slot| self.ring.is_wanted(index, slot));
                let waiting: Vec<_> = waiting.map(|slot| self.ring.sequence(slot)).collect();
                let next = self.ring.counts().published + 1;
                let mut due = next;
                if self.policy == Policy::Every {
                    self.owed += waiting.len() as u64;
                    due = waiting.into_iter().min().unwrap_or(next);
                }
                *reader = Some(Reader { due, ..Reader::default() });
            }
            _ => {}
        }
        let mut held = self.readers.iter().flatten().flat_map(|reader| &reader.held);
        assert!(
            held.all(|&(slot, sequence)| self.memory[slot] == sequence),
            "a held frame was overwritten"
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_order_of_events_keeps_the_rules(is_every: bool, slots in 3..8usize, steps in prop::collection::vec((0..19u8, 0..256usize), 0..400)) {
        let policy = if is_every { Policy::Every } else { Policy::Newest };
        let (ring, memory) = (Ring::new(policy, slots, 2), vec![0; slots]);
        let mut model = Model { ring, policy, memory, writing: None, pending: vec![], readers: Default::default(), discarded: 0, owed: 0 };
        model.step(18, 0);
        steps.into_iter().for_each(|(action, choice)| model.step(action, choice));

        // Once all is finished and all readers have left, every slot is free and every frame counted.
        let Model { mut ring, writing, pending, owed, .. } = model;
        writing.into_iter().for_each(|slot| ring.withdraw(slot));
        pending.into_iter().for_each(|slot| ring.finish(slot));
        (0..READERS).for_each(|reader| ring.remove_reader(reader));
        prop_assert!((0..slots).all(|slot| ring.is_free(slot)));
        let counted = ring.counts().shown + ring.counts().skipped;
        // Under `Newest`, a late reader is also owed what was already there.
        prop_assert!(counted == owed || !is_every && counted > owed);
    }
}
