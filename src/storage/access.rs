//! CUDA's work on a frame's memory, on any thread.

use std::sync::Arc;

use super::{Arrays, Contents, Memory};
use crate::cuda::context::log_failure;
use crate::cuda::{Span, StreamOrder};
use crate::sys::cuda_types::DevicePointer;
use crate::{Error, PictureLayout, Result};

/// A stretch of CUDA work on a [`Memory`]. It starts after the one before, and once it has ended
/// the memory's `done` covers it, on whichever streams it ran.
#[derive(Debug)]
pub(crate) struct Access {
    pub pointer: DevicePointer,
    pub len: usize,
    pub order: StreamOrder,
    /// What the first `len` elements are, if they are one whole picture.
    pub picture: Option<PictureLayout>,
    memory: Arc<Memory>,
    has_ended: bool,
}

impl Access {
    /// To the first `len` elements, which the memory holds. An error leaves no work of its own queued.
    pub(crate) fn begin(
        memory: &Arc<Memory>,
        len: usize,
        order: StreamOrder,
        contents: Contents,
    ) -> Result<Self> {
        order.stream().wait(&memory.done)?;
        let pointer = memory.pointer();
        let access =
            Self { pointer, len, order, picture: None, memory: memory.clone(), has_ended: false };
        if let Err(error) = memory.load(access.order.stream(), contents) {
            // Part of the load may be queued, and with no access the memory can go straight to GL.
            drop(access);
            log_failure(memory.done.finish());
            return Err(error);
        }
        Ok(access)
    }

    pub(crate) fn arrays(&self) -> Result<&Arrays> {
        self.memory.arrays().map(Arc::as_ref)
    }

    pub(crate) fn span(&self) -> Span<'_> {
        Span { pointer: self.pointer, len: self.len, order: &self.order, picture: self.picture }
    }

    /// `len` elements from byte `offset` on, anywhere in the memory.
    pub(crate) fn span_at<T>(&self, offset: usize, len: usize) -> Result<Span<'_>> {
        let pointer = self.pointer + offset as u64;
        if offset + len * size_of::<T>() > self.memory.bytes {
            Err(Error::Internal("a plane lies outside its frame"))
        } else if !pointer.is_multiple_of(align_of::<T>() as u64) {
            Err(Error::invalid("name", "the plane is not aligned for that type"))
        } else {
            Ok(Span { pointer, len, order: &self.order, picture: None })
        }
    }

    /// After an error `done` covers the work all the same, and this can be repeated.
    pub(crate) fn end(&mut self, contents: Contents) -> Result<()> {
        self.has_ended = true;
        let stream = self.order.stream();
        let joined = self.order.end();
        let stored = self.memory.store(stream, contents);
        let marked = self.memory.mark(stream);
        joined?;
        stored?;
        marked
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        if !self.has_ended {
            log_failure(self.end(Contents::Discard));
        }
    }
}
