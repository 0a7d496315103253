//! What the two ends of a channel share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::ChannelOptions;
use crate::error::{Error, Result};
use crate::interop::exchange::CudaHalf;
use crate::ring::Ring;
use crate::ring::monitor::Monitor;

/// A channel has one reader.
pub(super) const READER: usize = 0;

#[derive(Debug, Clone)]
pub(super) struct Storage {
    pub memory: Arc<CudaHalf>,
    pub size: [u32; 2],
}

impl Storage {
    pub(super) fn len(&self) -> usize {
        self.size[0] as usize * self.size[1] as usize
    }
}

#[derive(Debug)]
pub(super) struct SlotState<V> {
    pub storage: Storage,
    /// Takes the place of `storage` once the frame in it is out of use.
    pub resized: Option<Storage>,
    pub value: Option<V>,
    /// The CUDA reader has let go, but its work may still be queued.
    pub returned: bool,
}

/// A frame in a reader's hands.
#[derive(Debug)]
pub(super) struct Taken<V> {
    pub slot: usize,
    pub storage: Storage,
    pub sequence: u64,
    pub value: V,
}

#[derive(Debug)]
pub(super) struct State<V> {
    pub ring: Ring,
    pub slots: Vec<SlotState<V>>,
    /// Counts cancels and restarts.
    pub job: u64,
    pub is_cancelled: bool,
    pub worker_waits: bool,
    /// What one end is told once the other is gone.
    pub closed: Option<Error>,
}

impl<V> State<V> {
    pub(super) fn close(&mut self) {
        self.closed.get_or_insert(Error::Disconnected { panicked: std::thread::panicking() });
    }

    pub(super) fn check_open(&self) -> Result<()> {
        self.closed.clone().map_or(Ok(()), Err)
    }

    /// For a reader: what was published before the writer left is still delivered.
    pub(super) fn check_more_to_come(&self) -> Result<()> {
        if self.ring.is_owed(READER) { Ok(()) } else { self.check_open() }
    }

    pub(super) fn claim(&mut self) -> Option<(usize, Storage)> {
        let index = self.ring.claim_or_overwrite()?;
        let slot = &mut self.slots[index];
        if let Some(resized) = slot.resized.take() {
            slot.storage = resized;
        }
        Some((index, slot.storage.clone()))
    }

    /// Also returns the value of a skipped frame, to be dropped outside the lock.
    pub(super) fn publish(&mut self, slot: usize, value: V) -> (u64, Option<V>) {
        (self.ring.publish(slot), self.slots[slot].value.replace(value))
    }

    pub(super) fn take(&mut self) -> Option<Taken<V>> {
        let slot = self.ring.take(READER)?;
        let SlotState { storage, value, .. } = &mut self.slots[slot];
        Some(Taken {
            slot,
            storage: storage.clone(),
            sequence: self.ring.sequence(slot),
            value: value.take()?,
        })
    }

    /// Frees the slots on which a CUDA reader's work has finished.
    pub(super) fn release_returned(&mut self) -> Result<()> {
        for (index, slot) in self.slots.iter_mut().enumerate() {
            if slot.returned && slot.storage.memory.done().is_done()? {
                slot.returned = false;
                self.ring.release(READER, index);
            }
        }
        Ok(())
    }

    /// Notes which of a CUDA writer's frames have finished.
    pub(super) fn finish_cuda_frames(&mut self) -> Result<()> {
        for (index, slot) in self.slots.iter().enumerate() {
            if self.ring.is_pending(index) && slot.storage.memory.done().is_done()? {
                self.ring.finish(index);
            }
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(super) struct Shared<V> {
    pub state: Monitor<State<V>>,
    pub options: ChannelOptions,
}

impl<V> Shared<V> {
    /// Never with the lock held.
    pub(super) fn wake(&self) {
        if let Some(wake) = &self.options.wake {
            // Drops call this, and must not unwind. The panic hook has reported it.
            let _ = catch_unwind(AssertUnwindSafe(&**wake));
        }
    }
}
