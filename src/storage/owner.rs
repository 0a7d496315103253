//! Storage must be unregistered in its GL context before it is freed.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::{Ordering, fence};

use super::handover::end_turn;
use super::object::Lent;
use super::{Contents, Memory, Storage};
use crate::Result;
use crate::gl::{Gl, Progress};

pub(crate) type StorageHandle = Rc<Owner>;

/// Dropping it unregisters and frees the storage: at once, or when its GL context is next current.
#[derive(Debug)]
pub(crate) struct Owner(ManuallyDrop<Storage>);

impl Deref for Owner {
    type Target = Storage;

    fn deref(&self) -> &Storage {
        &self.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let storage = unsafe { ManuallyDrop::take(&mut self.0) };
        let context = storage.object.context().clone();
        context.dispose(move |gl| storage.unregister(gl));
    }
}

impl Storage {
    pub(super) fn into_handle(self) -> StorageHandle {
        Rc::new(Owner(ManuallyDrop::new(self)))
    }

    /// Ends all of CUDA's claims on the object. It may be called again.
    pub(super) fn unregister(&self, gl: Gl<'_>) -> Result<Progress> {
        if let Some(lent) = self.lent.get().filter(|_| self.object.is_owned()) {
            // Nobody will see the contents of an object that is about to be deleted.
            self.set_lent(Some(Lent { for_gl: Contents::Discard, ..lent }));
        }
        end_turn(gl, [self].into_iter())?;
        let Some(registration) = &self.registration else { return Ok(Progress::Done) };
        // Mapped memory is GL's, so it must stay mapped while another thread can reach it.
        if !self.is_unused() {
            return Ok(Progress::Later);
        }
        // This pairs with the other thread's drop of its `Arc`, which came after it recorded `done`.
        fence(Ordering::Acquire);
        self.finish_work()?;
        self.memories().for_each(Memory::destroy_objects);
        // SAFETY: a turn has ended above, and a frame's work has just been waited for.
        unsafe { registration.unmap(self.stream.get()) }?;
        registration.resource.unregister()?;
        Ok(Progress::Done)
    }

    /// Waits for the work that uses anything that is about to be freed.
    fn finish_work(&self) -> Result<()> {
        match &*self.order.borrow() {
            None => self.memory.done.finish(),
            Some(order) if self.memories().any(Memory::has_own_objects) => order.finish(),
            Some(_) => Ok(()),
        }
    }

    fn memories(&self) -> impl Iterator<Item = &Memory> {
        let others = self.parts.iter().flat_map(|parts| parts.made());
        [&*self.memory].into_iter().chain(others)
    }
}
