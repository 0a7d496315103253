//! The right to write or to read one slot.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::description::Description;
use super::pool::{CudaWork, Delivery, FrameId, LOCAL_READER, Pool, State};
use crate::error::{Error, Result};
use crate::storage::memory::Memory;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Writing,
    /// The frame is published, and the holder will see its work finish.
    Finishing,
    Reading,
    /// The pool has the slot again.
    Ended,
}

/// Dropping it gives the slot back, on any thread, but never with the pool locked.
#[derive(Debug)]
pub(crate) struct Loan<D: Delivery> {
    pub slot: usize,
    /// The frame's number, once it is published.
    pub sequence: u64,
    pub description: Description,
    pub(super) role: Role,
    is_kept: bool,
    memory: Option<Arc<Memory>>,
    pool: Arc<Pool<D>>,
}

impl<D: Delivery> Loan<D> {
    /// A free slot to write, if there is one. `state` is that of `pool`.
    pub(crate) fn acquire(pool: &Arc<Pool<D>>, state: &mut State<D>) -> Result<Option<Self>> {
        state.check_open()?;
        Ok(state.slots.acquire().map(|slot| Self::for_writing(pool, state, slot)))
    }

    /// The same. But if readers hold every other slot, `Newest` gives up its one unread frame.
    pub(crate) fn acquire_or_overwrite(
        pool: &Arc<Pool<D>>,
        state: &mut State<D>,
    ) -> Result<Option<Self>> {
        state.check_open()?;
        state.slots.free_unread_if_full();
        Self::acquire(pool, state)
    }

    /// The slot of the newest frame that CUDA has yet to finish, which is then skipped. Work on the
    /// slot follows that frame's on the GPU.
    pub(crate) fn acquire_unfinished(pool: &Arc<Pool<D>>, state: &mut State<D>) -> Option<Self> {
        let slot = state.slots.acquire_pending()?;
        state.slots[slot].cuda_work = CudaWork::None;
        Some(Self::for_writing(pool, state, slot))
    }

    /// The local reader's next frame, if one is known to be finished. `state` is that of `pool`.
    pub(crate) fn receive(pool: &Arc<Pool<D>>, state: &mut State<D>) -> Result<Option<Self>> {
        state.check_more_to_come()?;
        let Some(slot) = state.slots.receive(LOCAL_READER) else { return Ok(None) };
        let description = state.slots[slot].description.clone();
        Ok(Some(Self::new(pool, state, slot, description, Role::Reading)))
    }

    fn for_writing(pool: &Arc<Pool<D>>, state: &mut State<D>, index: usize) -> Self {
        let slot = &mut state.slots[index];
        if let Some(memory) = slot.replacement.take() {
            slot.memory = Some(memory);
        }
        let description = state.description.succeeding(&mut slot.description);
        Self::new(pool, state, index, description, Role::Writing)
    }

    fn new(
        pool: &Arc<Pool<D>>,
        state: &State<D>,
        slot: usize,
        description: Description,
        role: Role,
    ) -> Self {
        Self {
            slot,
            sequence: state.slots.sequence(slot),
            description,
            role,
            is_kept: false,
            memory: state.slots[slot].memory.clone(),
            pool: pool.clone(),
        }
    }

    pub(crate) fn frame(&self) -> FrameId {
        FrameId {
            slot: self.slot,
            sequence: self.sequence,
            is_pending: self.role == Role::Finishing,
        }
    }

    pub(crate) fn memory(&self) -> Result<&Arc<Memory>> {
        self.memory.as_ref().ok_or(Error::Internal("a slot was lent with no memory"))
    }

    /// For a slot that is being written. Returns the memory that it had.
    pub(crate) fn replace_memory(&mut self, memory: Option<Arc<Memory>>) -> Option<Arc<Memory>> {
        let slot = &mut self.pool.lock().slots[self.slot];
        slot.memory.clone_from(&memory);
        slot.is_retired = false;
        std::mem::replace(&mut self.memory, memory)
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        self.pool.lock().check_open()
    }

    /// Publishes the frame, with its description. No reader gets it until its work has finished.
    pub(crate) fn publish(&mut self) -> Result<u64> {
        // A reader that sleeps must start to poll.
        self.sequence = self.pool.update(|state| {
            if self.description.job < state.first_live_job {
                return Err(Error::Cancelled);
            }
            state.slots[self.slot].description = self.description.clone();
            Ok(state.slots.publish(self.slot))
        })?;
        self.role = Role::Finishing;
        Ok(self.sequence)
    }

    /// Whether the frame counts among those that the reader keeps beyond its next call.
    pub(crate) fn set_kept(&mut self, is_kept: bool) {
        if std::mem::replace(&mut self.is_kept, is_kept) != is_kept {
            self.pool.update(|state| state.count_kept(if is_kept { 1 } else { -1 }));
        }
    }

    /// The holder has seen its work on the slot finish.
    pub(crate) fn finish(mut self) {
        if self.role == Role::Finishing {
            self.role = Role::Ended;
            self.pool.update(|state| state.finish(self.slot));
        }
    }

    /// Leaves it to the pool to see the work finish, which the memory's `done` covers.
    pub(crate) fn finish_after_cuda(&mut self) {
        if matches!(self.role, Role::Finishing | Role::Reading) {
            self.role = Role::Ended;
            // A waiter that sleeps must start to poll.
            self.pool.update(|state| state.slots[self.slot].cuda_work = CudaWork::Queued);
        }
    }

    /// Passes on an error, after telling the pool's other ends if it concerns them.
    pub(crate) fn noting(&self, error: Error) -> Error {
        self.pool.update(|state| state.note_failure(&error));
        error
    }

    /// The same, for an error that kept the slot from the caller. A received frame comes again.
    pub(crate) fn put_back_after(mut self, error: Error) -> Error {
        let mut state = self.pool.lock();
        if self.role == Role::Reading && self.description.job >= state.first_live_job {
            self.role = Role::Ended;
            state.slots.put_back(LOCAL_READER, self.slot);
        }
        drop(state);
        self.noting(error)
    }
}

impl<D: Delivery> Drop for Loan<D> {
    fn drop(&mut self) {
        self.set_kept(false);
        if self.role != Role::Ended {
            self.pool.update(|state| {
                if self.role != Role::Reading {
                    state.slots.withdraw(self.slot);
                }
                state.give_back(self.slot);
            });
        }
    }
}

/// What a public guard holds: a loan that stays in the guard's owner. If the guard is forgotten,
/// the owner's next call gives the slot back. Only a frame that its reader keeps has the loan itself.
#[derive(Debug)]
pub(crate) enum Borrowed<'a, L> {
    FromOwner(&'a mut Option<L>),
    Kept(Option<L>),
}

const FILLED: &str = "only a consumed or dropped `Borrowed` empties its place";

impl<'a, L> Borrowed<'a, L> {
    pub(crate) fn new(place: &'a mut Option<L>, loan: L) -> Self {
        *place = Some(loan);
        Self::FromOwner(place)
    }

    pub(crate) fn into_inner(mut self) -> L {
        self.place().take().unwrap_or_else(|| unreachable!("{FILLED}"))
    }

    pub(crate) fn keep<'any>(self) -> Borrowed<'any, L> {
        Borrowed::Kept(Some(self.into_inner()))
    }

    fn place(&mut self) -> &mut Option<L> {
        match self {
            Self::FromOwner(place) => place,
            Self::Kept(place) => place,
        }
    }
}

impl<L> Deref for Borrowed<'_, L> {
    type Target = L;

    fn deref(&self) -> &L {
        let place = match self {
            Self::FromOwner(place) => &**place,
            Self::Kept(place) => place,
        };
        place.as_ref().unwrap_or_else(|| unreachable!("{FILLED}"))
    }
}

impl<L> DerefMut for Borrowed<'_, L> {
    fn deref_mut(&mut self) -> &mut L {
        self.place().as_mut().unwrap_or_else(|| unreachable!("{FILLED}"))
    }
}

impl<L> Drop for Borrowed<'_, L> {
    fn drop(&mut self) {
        *self.place() = None;
    }
}
