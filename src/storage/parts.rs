//! The other levels and layers of a registered image, each made when it is first asked for.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use super::Memory;
use crate::gl::{ImageShape, Part};
use crate::{Error, Result};

/// How one mapping reaches the pixels. On the host-copy route each way has arrays of its own, so no
/// route allows both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    OneByOne,
    Whole,
}

#[derive(Debug, Default)]
pub(super) struct Lazy {
    pub memory: OnceCell<Arc<Memory>>,
    /// Whether it has been handed to CUDA in the present mapping.
    pub is_reached: Cell<bool>,
}

#[derive(Debug)]
pub(super) struct Parts {
    pub whole: Lazy,
    /// Level after level. The first is never used, because it is the storage's own memory.
    single: Box<[Lazy]>,
    layers: u32,
    reach: Cell<Option<Reach>>,
    /// What is added to the flags of arrays that we make.
    pub array_flags: u32,
}

impl Parts {
    pub(super) fn new(shape: ImageShape, array_flags: u32) -> Self {
        Self {
            whole: Lazy::default(),
            single: shape.parts().map(|_| Lazy::default()).collect(),
            layers: shape.layers,
            reach: Cell::new(None),
            array_flags,
        }
    }

    pub(super) fn single(&self, part: Part) -> Result<&Lazy> {
        let index = part.level * self.layers + part.layer;
        self.single.get(index as usize).ok_or(Error::Internal("an image lacks a part"))
    }

    fn all(&self) -> impl Iterator<Item = &Lazy> {
        self.single.iter().chain([&self.whole])
    }

    /// Starts over, for a new mapping.
    pub(super) fn reset(&self) {
        self.reach.set(None);
        self.all().for_each(|lazy| lazy.is_reached.set(false));
    }

    pub(super) fn check_reach(&self, wanted: Reach) -> Result<()> {
        if self.reach.get().is_some_and(|reach| reach != wanted) {
            let problem = "one mapping reaches an image either by `at` and its first view, or by \
                           `level` and `mip_chain`; map it again";
            return Err(Error::invalid("self", problem));
        }
        Ok(())
    }

    /// The first use settles how this mapping reaches the pixels.
    pub(super) fn settle(&self, reach: Reach) -> Result<()> {
        self.check_reach(reach)?;
        self.reach.set(Some(reach));
        Ok(())
    }

    pub(super) fn reaches_first(&self) -> bool {
        self.reach.get() != Some(Reach::Whole)
    }

    /// What GL must get back, besides the first part.
    pub(super) fn reached(&self) -> impl Iterator<Item = &Memory> {
        let chosen = match self.reach.get() {
            Some(Reach::Whole) => std::slice::from_ref(&self.whole),
            _ => &self.single,
        };
        chosen.iter().filter(|lazy| lazy.is_reached.get()).filter_map(Lazy::made)
    }

    /// All that has ever been reached.
    pub(super) fn made(&self) -> impl Iterator<Item = &Memory> {
        self.all().filter_map(Lazy::made)
    }
}

impl Lazy {
    fn made(&self) -> Option<&Memory> {
        self.memory.get().map(Arc::as_ref)
    }
}
