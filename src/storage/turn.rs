//! CUDA's turn on a batch of objects, on the GL thread. Every guard has one.
//!
//! The turn's work is ordered on one stream. A map and an unmap do that on the GPU. On the other
//! routes the host waits instead: for GL at the start of the turn, and for the stream at its end.
#![allow(unsafe_code)]

use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::CudaStream;
use smallvec::SmallVec;

use super::handover::{end_turn, to_cuda};
use super::object::{Lent, Object};
use super::owner::Owner;
use super::{Contents, RegisterFlags, Resource, Route, StorageHandle, Usage};
use crate::gl::{Fence, Gl, Unbound};
use crate::{Error, Result};

/// A batch of up to eight objects allocates nothing.
type Few<T> = SmallVec<[T; 8]>;

struct Member {
    storage: StorageHandle,
    for_cuda: Contents,
    for_gl: Contents,
}

/// Objects that have passed their checks, and are about to be handed to CUDA together.
///
/// It is `pub` only so that sealed traits can name it.
pub struct Batch<'a> {
    gl: Gl<'a>,
    stream: &'a Arc<CudaStream>,
    unbound: Unbound<'a>,
    members: Few<Member>,
}

impl std::fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batch").finish_non_exhaustive()
    }
}

impl<'a> Batch<'a> {
    pub(crate) fn new(gl: Gl<'a>, stream: &'a Arc<CudaStream>) -> Self {
        Self { gl, stream, unbound: Unbound::new(gl), members: Few::new() }
    }

    /// The proof that the GL context of `resource` is current.
    pub(crate) fn gl_of(&self, resource: &Resource) -> Result<Gl<'a>> {
        if Rc::ptr_eq(resource.storage.object.context(), self.gl.context()) {
            Ok(self.gl)
        } else {
            Err(Error::WrongGlContext)
        }
    }

    pub(crate) fn add(&mut self, resource: &mut Resource, usage: Usage) -> Result<()> {
        self.add_even_if_bound(resource, usage)?;
        match (&resource.storage.object, resource.if_bound) {
            (_, None) => Ok(()),
            (Object::Buffer(buffer), Some(if_bound)) => self.unbound.add_buffer(buffer, if_bound),
            (Object::Image(image), Some(if_bound)) => self.unbound.add_image(image, if_bound),
        }
    }

    fn add_even_if_bound(&mut self, resource: &mut Resource, usage: Usage) -> Result<()> {
        let gl = self.gl_of(resource)?;
        resource.flags.allow(usage)?;
        resource.reclaim(gl)?;
        let mut is_overwritten = usage == Usage::Overwrite;
        if let Object::Image(image) = &resource.storage.object {
            is_overwritten &= image.shape.levels == 1;
            if usage != Usage::Read {
                image.check_writable(gl)?;
            }
        }
        resource.move_to(self.stream)?;
        let discards = is_overwritten || resource.flags.contains(RegisterFlags::WRITE_DISCARD);
        self.members.push(Member {
            storage: resource.storage.clone(),
            for_cuda: if discards { Contents::Discard } else { Contents::Keep },
            for_gl: if usage == Usage::Read { Contents::Discard } else { Contents::Keep },
        });
        Ok(())
    }

    /// Hands all to CUDA, or none.
    pub(crate) fn begin(self) -> Result<Turn> {
        static TURNS: AtomicU64 = AtomicU64::new(1);
        if self.members.iter().any(|member| member.storage.route() == Route::Shared) {
            Fence::finish(self.gl)?;
        }
        // The counter orders nothing.
        let number = TURNS.fetch_add(1, Ordering::Relaxed);
        let mut turn = Turn { number, storages: Few::new() };
        for Member { storage, for_cuda, .. } in &self.members {
            // Until all have arrived, undoing a failure must write nothing back.
            storage.set_lent(Some(Lent {
                turn: number,
                for_cuda: *for_cuda,
                for_gl: Contents::Discard,
                guards: 1,
                is_owned: false,
            }));
            storage.parts.iter().for_each(|parts| parts.reset());
            turn.storages.push(Rc::downgrade(storage));
        }
        let batch = self.members.iter().map(|member| (&**member.storage, member.for_cuda));
        let stream = (&**self.stream).into();
        // SAFETY: each one's last turn has ended, and the stream comes after that. GL has been
        // waited for where one is on the Shared route.
        unsafe { to_cuda(self.gl, batch.clone(), stream) }?;
        for (storage, contents) in batch {
            storage.memory.load(stream, contents)?;
        }
        for Member { storage, for_gl, .. } in &self.members {
            storage.set_lent(storage.lent.get().map(|lent| Lent { for_gl: *for_gl, ..lent }));
        }
        Ok(turn)
    }
}

/// Dropping it, and every clone of it, gives the objects back to GL.
///
/// It has no lifetime, so a guard that holds it can stay in scope after its object has gone back to
/// GL in another way. Then dropping it does nothing.
#[derive(Debug)]
pub(crate) struct Turn {
    number: u64,
    /// These are weak, so that a forgotten guard keeps no GPU memory.
    storages: Few<Weak<Owner>>,
}

impl Turn {
    /// A turn on one object.
    pub(crate) fn of(
        resource: &mut Resource,
        usage: Usage,
        stream: &Arc<CudaStream>,
    ) -> Result<Self> {
        let context = resource.storage.object.context().clone();
        let mut batch = Batch::new(context.enter()?, stream);
        batch.add(resource, usage)?;
        batch.begin()
    }

    /// The same for a copy of ours out of it, during which GL has no chance to use a binding.
    pub(crate) fn of_even_if_bound(
        resource: &mut Resource,
        stream: &Arc<CudaStream>,
    ) -> Result<Self> {
        let context = resource.storage.object.context().clone();
        let mut batch = Batch::new(context.enter()?, stream);
        batch.add_even_if_bound(resource, Usage::Read)?;
        batch.begin()
    }

    /// The storages that are still in this turn.
    fn storages(&self) -> impl Iterator<Item = StorageHandle> {
        let alive = self.storages.iter().filter_map(Weak::upgrade);
        alive.filter(|storage| storage.lent.get().is_some_and(|lent| lent.turn == self.number))
    }

    fn update(&self, change: impl Fn(&mut Lent)) {
        for storage in self.storages() {
            let mut lent = storage.lent.get();
            lent.iter_mut().for_each(&change);
            storage.set_lent(lent);
        }
    }

    /// Makes the objects refuse every other call until this is dropped.
    pub(crate) fn make_owned(&self) {
        self.update(|lent| lent.is_owned = true);
    }

    /// Where CUDA works on a copy, GL will keep what it had.
    pub(crate) fn discard_writes(&self) {
        self.update(|lent| lent.for_gl = Contents::Discard);
    }

    /// After an error, each object goes back at its next use.
    pub(crate) fn end(&mut self) -> Result<()> {
        self.update(|lent| lent.guards -= 1);
        let is_free = |storage: &StorageHandle| storage.lent.get().is_some_and(|it| it.guards == 0);
        let storages: Few<_> = self.storages().filter(is_free).collect();
        self.storages.clear();
        let Some(first) = storages.first() else { return Ok(()) };
        end_turn(first.object.context().current()?, storages.iter().map(|storage| &***storage))
    }
}

impl Clone for Turn {
    fn clone(&self) -> Self {
        self.update(|lent| lent.guards += 1);
        Self { number: self.number, storages: self.storages.clone() }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some(first) = self.storages().next() else { return };
        first.object.context().keep(self.end());
    }
}
