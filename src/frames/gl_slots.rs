//! The GL objects of a pool's slots, and the frames that GL has read but may not have finished with.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Delivery, Loan, Role};
use crate::gl::{Fence, Gl};
use crate::interop::Interop;
use crate::storage::{Contents, Route, StorageHandle};
use crate::{Error, Result};

/// Slots that follow each other within this time can share a fence.
const BURST_GAP: Duration = Duration::from_micros(200);

/// Slots that share a fence go back together, in one switch of the GPU from GL to CUDA.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Burst {
    /// More slots are about to end, so the fence can wait for them.
    GoesOn,
    Over,
}

/// GL has finished with the slot once its fence has passed, or if it has none, any later one.
#[derive(Debug)]
struct Fenced<D: Delivery> {
    loan: Loan<D>,
    fence: Option<Fence>,
    since: Instant,
    is_with_cuda: bool,
}

#[derive(Debug)]
pub(crate) struct GlSlots<D: Delivery> {
    fenced: VecDeque<Fenced<D>>,
    /// The storage of each slot's memory, that of earlier sizes included.
    pub storages: Vec<StorageHandle>,
    pub interop: Interop,
}

impl<D: Delivery> GlSlots<D> {
    pub(crate) fn new(interop: &Interop, slots: usize) -> Self {
        let fenced = VecDeque::with_capacity(slots);
        Self { fenced, storages: Vec::new(), interop: interop.clone() }
    }

    pub(crate) fn storage(&self, loan: &Loan<D>) -> Result<&StorageHandle> {
        let memory = loan.memory()?;
        let found = self.storages.iter().find(|storage| Arc::ptr_eq(&storage.memory, memory));
        found.ok_or(Error::Internal("a slot has no GL object"))
    }

    /// Hands a slot that was just acquired or received to GL.
    pub(crate) fn begin(&self, gl: Gl<'_>, loan: &Loan<D>) -> Result<&StorageHandle> {
        let contents = if loan.role == Role::Reading { Contents::Keep } else { Contents::Discard };
        let storage = self.storage(loan)?;
        // SAFETY: the pool lends a slot only after the work of its last holder has finished. What
        // may remain is our own map, and the unmap follows that on the same stream.
        unsafe { storage.to_gl(gl, contents) }?;
        Ok(storage)
    }

    /// A received frame's slot goes back once GL's commands so far have finished.
    pub(crate) fn give_back(&mut self, loan: Loan<D>, burst: Burst) {
        let context = self.interop.context().clone();
        let gl = if burst == Burst::Over { context.current().ok() } else { None };
        let is_with_cuda = gl.is_some_and(|gl| self.map_at_once(gl, &loan));
        self.fenced.push_back(Fenced { loan, fence: None, since: Instant::now(), is_with_cuda });
        let _tried_again_at_the_next_call = gl.map(|gl| self.add_fence(gl, burst));
    }

    /// A map waits on the GPU for all of GL's commands so far. If it came after the fence, it would
    /// also wait for the redraws that were queued meanwhile. Returns whether the slot is mapped.
    fn map_at_once(&self, gl: Gl<'_>, loan: &Loan<D>) -> bool {
        let storage = self.storage(loan).ok().filter(|storage| storage.route() == Route::Mapped);
        // SAFETY: CUDA gets the slot only when the loan ends.
        storage.is_some_and(|storage| unsafe { storage.to_cuda(gl, Contents::Discard) }.is_ok())
    }

    /// Covers the slots that were given back, unless their burst goes on.
    pub(crate) fn add_fence(&mut self, gl: Gl<'_>, burst: Burst) -> Result<()> {
        if let Some(last @ Fenced { fence: None, .. }) = self.fenced.back_mut()
            && (burst == Burst::Over || last.since.elapsed() > BURST_GAP)
        {
            last.fence = Some(Fence::new(gl)?);
        }
        Ok(())
    }

    /// How long ago the oldest slot that GL still uses was given back, if there is one.
    pub(crate) fn lag(&self) -> Option<Duration> {
        self.fenced.front().map(|oldest| oldest.since.elapsed())
    }

    /// Hands CUDA each slot whose fence has passed.
    pub(crate) fn pass_fences(&mut self, gl: Gl<'_>) -> Result<()> {
        while let Some(Fenced { loan, is_with_cuda, .. }) = self.fenced.front()
            && let Some(fence) = self.fenced.iter().find_map(|later| later.fence.as_ref())
            && fence.passed(gl, Duration::ZERO)?
        {
            if !is_with_cuda {
                // SAFETY: GL has finished, and CUDA gets the slot only when the loan ends.
                unsafe { self.storage(loan)?.to_cuda(gl, Contents::Discard) }?;
            }
            self.fenced.pop_front();
        }
        Ok(())
    }

    /// Frees the storage of earlier sizes. Freeing can wait for any kernel that is running.
    pub(crate) fn free_unused(&mut self) {
        self.storages.retain(|storage| !storage.is_unused());
    }
}
