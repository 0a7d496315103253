//! Storage that must be unregistered in its GL context before it is freed.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use crate::Result;
use crate::gl::{Gl, GlObject, Progress};

pub(crate) trait Unregister: 'static {
    fn object(&self) -> &GlObject;
    /// Ends all of CUDA's claims on the object. It may be called again.
    fn unregister(&self, gl: Gl<'_>) -> Result<Progress>;
}

/// Dropping it unregisters and frees the storage: at once, or when its GL context is next current.
#[derive(Debug)]
pub(crate) struct Owner<S: Unregister>(ManuallyDrop<S>);

impl<S: Unregister> Owner<S> {
    pub(crate) fn new(storage: S) -> Self {
        Self(ManuallyDrop::new(storage))
    }
}

impl<S: Unregister> Deref for Owner<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0
    }
}

impl<S: Unregister> DerefMut for Owner<S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.0
    }
}

impl<S: Unregister> Drop for Owner<S> {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let storage = unsafe { ManuallyDrop::take(&mut self.0) };
        storage.object().context().clone().dispose(move |gl| storage.unregister(gl));
    }
}
