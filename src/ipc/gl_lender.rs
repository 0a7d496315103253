//! Lends an export's slots to GL.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use super::exporter::{Exporter, Shared};
use super::server::Server;
use crate::Result;
use crate::frames::{Description, GlSlots, GlWriter, Loan};
use crate::gl::{Fence, Gl};
use crate::interop::Interop;
use crate::storage::{Storage, StorageHandle};
use crate::sys::socket::monotonic_ns;

#[derive(Debug)]
pub(super) struct GlLender {
    pub writer: GlWriter<Server>,
    /// On the Shared route, a buffer on each slot's own memory.
    slots: GlSlots<Server>,
}

impl GlLender {
    pub(super) fn new(interop: &Interop, is_polled: bool) -> Result<Self> {
        Ok(Self { writer: GlWriter::new(interop, is_polled)?, slots: GlSlots::new(interop, 0) })
    }

    pub(super) fn interop(&self) -> &Interop {
        &self.slots.interop
    }

    /// A slot with memory for such a frame, or `None` at the time-out.
    pub(super) fn acquire(
        &mut self,
        exporter: &mut Exporter,
        description: &Description,
        timeout: Duration,
    ) -> Result<Option<Loan<Server>>> {
        self.writer.abandon();
        let Some(mut loan) = exporter.acquire(description, timeout)? else { return Ok(None) };
        // Old memory goes first, so that a resize needs no room for both.
        self.slots.free_unused();
        exporter.memory.allocate(&mut loan, exporter.idle_stream.get())?;
        Ok(Some(loan))
    }

    /// A GL buffer of `bytes` on the slot's own memory. Making it waits for GL.
    pub(super) fn own_storage(
        &mut self,
        gl: Gl<'_>,
        loan: &Loan<Server>,
        bytes: usize,
    ) -> Result<StorageHandle> {
        let memory = loan.memory()?;
        let slots = &mut self.slots;
        slots.storages.retain(|it| !Arc::ptr_eq(&it.memory, memory) || it.bytes == bytes);
        if slots.storage(loan).is_err() {
            // New memory is being zeroed, and a slot that was dropped unpublished may have GL's writes queued.
            memory.done.finish()?;
            Fence::finish(gl)?;
            // SAFETY: the slot is on loan to us, and both sides' work on it has been waited for.
            let storage =
                unsafe { Storage::import(gl, memory, bytes, slots.interop.idle_stream()) }?;
            slots.storages.push(storage);
        }
        slots.storage(loan).cloned()
    }

    /// Publishes the frame that GL has written in the slot's own memory.
    pub(super) fn publish(&mut self, shared: &Shared) -> Result<u64> {
        self.writer.description()?.time_ns = monotonic_ns();
        let sequence = self.writer.publish(&shared.rendered)?;
        shared.update_alarm();
        Ok(sequence)
    }
}
