//! The memory of an export's slots, whose frames may each have another size.
//!
//! Freeing waits for every kernel that is running, on any stream. So memory that a slot no longer
//! needs is set aside for another, and freed only when there is much of it.
#![allow(unsafe_code)]

use std::ops::RangeInclusive;
use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::options::ExportOptions;
use crate::cuda::{ExportableMemory, Stream, memory};
use crate::frames::{Delivery, Loan};
use crate::storage::{Memory, free_targets};
use crate::{Error, Result};

/// The driver rounds each allocation up to this.
const GRANULARITY: usize = 2 << 20;
const MOST_SPARE_BYTES: usize = 256 << 20;
/// Each has a descriptor.
const MOST_SPARE_PIECES: usize = 8;

/// The sizes of memory that suit a frame of `bytes`.
fn suitable(bytes: usize) -> RangeInclusive<usize> {
    bytes..=bytes.saturating_mul(2).max(GRANULARITY)
}

#[derive(Debug)]
pub(super) struct SlotMemory {
    spare: Vec<Arc<Memory>>,
    /// Memory that a dropped reader may still read, and that could not be freed.
    retired: Vec<Arc<Memory>>,
    may_free: bool,
    allows_host_memory: bool,
    cuda: Arc<CudaContext>,
}

impl SlotMemory {
    pub(super) fn new(cuda: &Arc<CudaContext>, options: &ExportOptions) -> Self {
        Self {
            spare: Vec::new(),
            retired: Vec::new(),
            may_free: options.waits,
            allows_host_memory: options.allows_host_memory,
            cuda: cuda.clone(),
        }
    }

    /// Takes memory that no slot has any more, and frees it if that is allowed.
    pub(super) fn discard(&mut self, memory: Option<Arc<Memory>>, is_retired: bool) {
        if !self.may_free {
            let kept = if is_retired { &mut self.retired } else { &mut self.spare };
            kept.extend(memory);
        }
    }

    /// Leaves the slot with memory that suits its frame, or with none.
    pub(super) fn fit<D: Delivery>(&mut self, loan: &mut Loan<D>, is_retired: bool) {
        let sizes = suitable(loan.description.layout.byte_len());
        if is_retired {
            self.discard(loan.replace_memory(None), true);
        } else if loan.memory().is_ok_and(|memory| sizes.contains(&memory.bytes)) {
            return;
        }
        let found = self.spare.iter().position(|memory| sizes.contains(&memory.bytes));
        let found = found.map(|index| self.spare.swap_remove(index));
        self.spare.extend(loan.replace_memory(found));
        let bytes: usize = self.spare.iter().map(|memory| memory.bytes).sum();
        if self.may_free && (bytes > MOST_SPARE_BYTES || self.spare.len() > MOST_SPARE_PIECES) {
            self.spare.clear();
        }
    }

    /// Gives a slot that has no memory some. It is zeroed on `stream`, with no wait.
    pub(super) fn allocate<D: Delivery>(
        &mut self,
        loan: &mut Loan<D>,
        stream: Stream<'_>,
    ) -> Result<()> {
        if loan.memory().is_ok() {
            return Ok(());
        }
        let bytes = loan.description.layout.byte_len();
        // Where nothing is freed, frames that keep growing must leave little behind.
        let room = if self.may_free { bytes } else { bytes.next_power_of_two() };
        let allocate = if self.allows_host_memory {
            ExportableMemory::for_peers_anywhere
        } else {
            ExportableMemory::for_peers
        };
        let new = match allocate(&self.cuda, room) {
            Err(Error::OutOfMemory { .. }) if !self.spare.is_empty() => {
                self.spare.clear();
                free_targets();
                allocate(&self.cuda, bytes)
            }
            new => new,
        };
        let new = Memory::exportable(new?)?;
        // SAFETY: it was just allocated, and is freed only after `done`, or the stream, has passed.
        unsafe { memory::fill(new.pointer(), 0, new.bytes, stream) }?;
        if new.done.record(stream).is_err() {
            stream.finish()?;
        }
        loan.replace_memory(Some(new));
        Ok(())
    }
}
