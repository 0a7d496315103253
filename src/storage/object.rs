//! A GL object, its CUDA memory, and which side has them.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::parts::Parts;
use super::{Contents, Memory, Registration, Route};
use crate::cuda::{PrivateStream, StreamOrder};
use crate::gl::buffer::Filler;
use crate::gl::{GlObject, Image, ImportedMemory};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) enum Object {
    Buffer(GlObject),
    Image(Image),
}

impl Deref for Object {
    type Target = GlObject;

    fn deref(&self) -> &GlObject {
        let (Self::Buffer(object) | Self::Image(Image { object, .. })) = self;
        object
    }
}

/// CUDA's turn on one storage. It is kept here and not in a guard, so that forgetting the guard
/// hides nothing.
#[derive(Debug, Clone, Copy)]
pub(super) struct Lent {
    /// Tells this turn from all others.
    pub turn: u64,
    /// What CUDA needs of what GL had.
    pub for_cuda: Contents,
    /// What GL needs of what CUDA leaves.
    pub for_gl: Contents,
    /// The turn ends when the last of its guards is dropped.
    pub guards: u32,
    /// Whether the guards borrow nothing, so that nobody else may end the turn.
    pub is_owned: bool,
}

/// It starts on GL's side.
#[derive(Debug)]
pub(crate) struct Storage {
    // The GL objects are deleted in this order.
    pub(super) buffer_textures: RefCell<Vec<(u32, GlObject)>>,
    pub object: Object,
    pub(super) imported: Option<ImportedMemory>,
    /// For a texture whose format CUDA cannot map: the buffer that is registered in its place.
    pub(super) packed: Option<GlObject>,
    /// For a mapped buffer that GL may reach on the CPU: where GL copies a byte after each unmap.
    pub(super) witness: OnceCell<GlObject>,
    pub(super) registration: Option<Registration>,
    /// For the host-copy route.
    pub(super) filler: RefCell<Filler>,
    /// Of an image with [`parts`](Self::parts), this has only the first layer of the first level.
    pub memory: Arc<Memory>,
    pub(super) parts: Option<Parts>,
    pub bytes: usize,
    /// Idle, so that a frame's hand-over never queues behind a worker's kernels.
    pub(super) stream: Arc<PrivateStream>,
    pub(super) lent: Cell<Option<Lent>>,
    /// The streams of the present or the last turn.
    pub(super) order: RefCell<Option<Rc<StreamOrder>>>,
}

impl Storage {
    /// Refuses an object that other storage has. The caller adds what its route needs.
    pub(super) fn new(
        mut object: Object,
        memory: Arc<Memory>,
        bytes: usize,
        stream: &Arc<PrivateStream>,
    ) -> Result<Self> {
        match &mut object {
            Object::Buffer(buffer) => buffer.claim(format!("{bytes} bytes"))?,
            Object::Image(image) => image.object.claim(image.description())?,
        }
        Ok(Self {
            buffer_textures: RefCell::default(),
            object,
            imported: None,
            packed: None,
            witness: OnceCell::new(),
            registration: None,
            filler: RefCell::default(),
            memory,
            parts: None,
            bytes,
            stream: stream.clone(),
            lent: Cell::new(None),
            order: RefCell::default(),
        })
    }

    pub(crate) fn image(&self) -> Result<&Image> {
        match &self.object {
            Object::Image(image) => Ok(image),
            Object::Buffer(_) => Err(Error::Internal("a buffer was taken for an image")),
        }
    }

    pub(crate) fn route(&self) -> Route {
        match (&self.imported, &self.registration) {
            (Some(_), _) => Route::Shared,
            (_, Some(_)) => Route::Mapped,
            _ => Route::HostCopy,
        }
    }

    /// Whether no slot, loan or access has the memory any more.
    pub(crate) fn is_unused(&self) -> bool {
        Arc::strong_count(&self.memory) == 1
    }

    pub(super) fn is_mapped(&self) -> bool {
        self.registration.as_ref().is_some_and(Registration::is_mapped)
    }

    pub(super) fn set_lent(&self, lent: Option<Lent>) {
        let was_lent = self.lent.replace(lent).is_some();
        // Captures ask about this, since GL reads undefined pixels from a mapped image.
        if was_lent != lent.is_some() && matches!(self.object, Object::Image(_)) {
            self.object.set_with_cuda(lent.is_some());
        }
    }

    /// The memory that CUDA has reached in the present hand-over.
    pub(super) fn reached(&self) -> impl Iterator<Item = &Memory> {
        let has_first = self.parts.as_ref().is_none_or(Parts::reaches_first);
        let first = has_first.then_some(&*self.memory);
        first.into_iter().chain(self.parts.iter().flat_map(Parts::reached))
    }
}
