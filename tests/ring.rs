//! The slot state machine: seeded property tests, and loom on its lock and wait.
#![cfg(target_os = "linux")]
#![allow(dead_code)]

#[path = "../src/ring/monitor.rs"]
mod monitor;
#[path = "../src/ring/slots.rs"]
mod slots;

use std::time::Duration;

use loom::sync;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::monitor::{Monitor, Step};
use crate::slots::{Policy, Ring};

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
    fn claim(&mut self) {
        let Some(slot) = self.ring.claim_or_overwrite() else {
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

    fn take(&mut self, index: usize) -> bool {
        let Some(reader) = &mut self.readers[index] else { return false };
        let Some(slot) = self.ring.take(index) else { return false };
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
            (0..=5, None, _) => self.claim(),
            (0, Some(slot), _) => (self.ring.abandon(slot), self.writing = None).0,
            (1..=5, Some(slot), _) => {
                self.memory[slot] = self.ring.publish(slot);
                self.pending.extend(self.writing.take());
                self.owed += self.readers.iter().flatten().count() as u64;
            }
            (6..=8, ..) if !self.pending.is_empty() => {
                self.ring.finish(self.pending.remove(choice % self.pending.len()))
            }
            (9..=12, ..) => drop(self.take(index)),
            (13..=16, _, Some(reader)) if !reader.held.is_empty() => {
                let (slot, _) = reader.held.remove(choice % reader.held.len());
                assert!(
                    self.ring.release(index, slot)
                        && !self.ring.release(index, slot)
                        && !self.ring.release(index, 999)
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
                *reader =
                    Some(Reader { due: self.ring.counts().published + 1, ..Reader::default() });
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
        writing.into_iter().for_each(|slot| ring.abandon(slot));
        pending.into_iter().for_each(|slot| ring.finish(slot));
        (0..READERS).for_each(|reader| ring.remove_reader(reader));
        prop_assert!((0..slots).all(|slot| ring.is_free(slot)));
        let counted = ring.counts().shown + ring.counts().skipped;
        // Under `Newest`, a late reader is also owed what was already there.
        prop_assert!(counted == owed || !is_every && counted > owed);
    }
}

/// Loom reports a deadlock, a lost wake-up, or two threads in one slot's memory.
fn interleave(policy: Policy, slots: usize) {
    const FRAMES: u64 = 4;
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let mut ring = Ring::new(policy, slots, 2);
        ring.add_reader(0);
        let memory: Vec<_> = (0..slots).map(|_| loom::cell::UnsafeCell::new(0)).collect();
        let shared = sync::Arc::new((Monitor::new(ring), memory));
        let wait = |monitor: &Monitor<Ring>, attempt: fn(&mut Ring) -> Option<usize>| {
            monitor
                .wait(None, Duration::ZERO, |ring| attempt(ring).map_or(Step::Sleep, Step::Done))
                .unwrap()
        };
        let theirs = shared.clone();
        let writer = loom::thread::spawn(move || {
            for frame in 1..=FRAMES {
                let slot = wait(&theirs.0, Ring::claim_or_overwrite);
                theirs.1[slot].with_mut(|word| unsafe { *word = frame });
                theirs.0.update(|ring| (ring.publish(slot), ring.finish(slot)));
            }
        });
        let (mut last, mut shown) = (0, None);
        while last < FRAMES {
            let slot = wait(&shared.0, |ring| ring.take(0));
            let frame = shared.1[slot].with(|word| unsafe { *word });
            assert!(frame == last + 1 || policy == Policy::Newest && frame > last);
            last = frame;
            shown
                .replace(slot)
                .into_iter()
                .for_each(|old| assert!(shared.0.update(|ring| ring.release(0, old))));
        }
        writer.join().unwrap();
    });
}

#[test]
fn interleavings_under_every() {
    interleave(Policy::Every, 2);
}

#[test]
fn interleavings_under_newest() {
    interleave(Policy::Newest, 3);
}
