//! The options of an export.

use crate::frames::Policy;
use crate::frames::pool::check_slots;
use crate::{Error, Result};

/// With three slots for each of 32 readers, that makes the protocol's 128 slot numbers.
const MAX_SLOTS: usize = 32;

/// Options for an [`IpcExport`](super::IpcExport). By default: [`Policy::Newest`], three slots and a
/// serving thread.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct ExportOptions {
    pub(super) policy: Policy,
    pub(super) slots: usize,
    pub(super) has_thread: bool,
    pub(super) waits: bool,
    pub(super) allows_host_memory: bool,
}

impl ExportOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            policy: Policy::Newest,
            slots: 3,
            has_thread: true,
            waits: true,
            allows_host_memory: false,
        }
    }

    /// Whether frames may be skipped. Under `Every`, the slowest reader sets the pace.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// The number of frames in the ring: up to 32, and at least 3 for `Newest` or 2 for `Every`.
    ///
    /// Under `Newest`, the ring grows by the frames that slow readers hold: at most three each,
    /// and those that they [`keep`](super::IpcFrame::keep).
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// Whether a thread lets readers in and gives them frames while the exporter is busy or idle.
    /// It sleeps in between, and ends with the export.
    ///
    /// Without it, readers get in only during a call on the export, and a
    /// [`GlExport`](super::GlExport)'s `publish` waits for GL.
    pub fn serving_thread(self, has_thread: bool) -> Self {
        Self { has_thread, ..self }
    }

    /// Whether acquiring a slot may wait for the GPU, which keeps the exporter from running ahead of it.
    ///
    /// If not, a frame that finds no free slot takes the place of the newest unfinished one, even if
    /// it is then never published; and no memory is freed before the drop. That needs `Newest`, a
    /// serving thread and an [`IpcExport`](super::IpcExport).
    pub fn wait(self, waits: bool) -> Self {
        Self { waits, ..self }
    }

    /// Whether frames may be in host memory where the driver refuses to share the GPU's, instead of
    /// failing with [`Cause::NoShareableMemory`](crate::Cause::NoShareableMemory). Every access then
    /// crosses the bus. Only Windows has this fallback.
    pub fn allow_host_memory(self, allows_host_memory: bool) -> Self {
        Self { allows_host_memory, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if !self.waits && (self.policy == Policy::Every || !self.has_thread) {
            let problem = "an export that never waits needs `Newest` and a serving thread";
            return Err(Error::invalid("wait", problem));
        }
        check_slots(self.policy, self.slots, MAX_SLOTS)
    }
}

impl Default for ExportOptions {
    fn default() -> Self {
        Self::new()
    }
}
