//! Captures into the buffer of a slot, which CUDA is about to get.

use std::cell::Cell;

use crate::element::zeroed;
use crate::gl::elements::turn_over;
use crate::gl::{Attachment, PackTarget, Packer, Pixel, buffer};
use crate::interop::Interop;
use crate::storage::{Flip, GlBuffer, Route, Storage};
use crate::{Result, RowOrder};

/// Leaves the turning over of rows to CUDA, unless the application also uses the slots through GL.
#[derive(Debug, Default)]
pub(crate) struct SlotPacker {
    pub packer: Packer,
    is_used_by_gl: Cell<bool>,
    has_left_flips: bool,
}

impl SlotPacker {
    /// For a slot that GL has just acquired, whose last frame CUDA may or may not have turned over.
    pub(crate) fn begin(&self, storage: &Storage) -> Result<()> {
        if self.has_left_flips {
            *storage.memory.flip() = None;
            storage.refresh(storage.object.context().current()?);
        }
        Ok(())
    }

    /// `size` is that of the buffer.
    pub(crate) fn capture<P: Pixel>(
        &mut self,
        interop: &Interop,
        (buffer, size): (&GlBuffer<P::Element>, [u32; 2]),
        attachment: Attachment,
        order: RowOrder,
    ) -> Result<()> {
        let is_left_to_cuda = order == RowOrder::TopFirst
            && !self.is_used_by_gl.get()
            && buffer.storage.route() != Route::HostCopy;
        let order = if is_left_to_cuda { RowOrder::BottomFirst } else { order };
        let target = PackTarget { buffer: buffer.object(), size, format: P::FORMAT, order };
        self.packer.pack(buffer.enter()?, attachment, target)?;
        self.has_left_flips |= is_left_to_cuda;
        *buffer.storage.memory.flip() = is_left_to_cuda.then(|| Flip {
            kernels: interop.images().kernels.clone(),
            size: [size[0] * size_of::<P::Element>() as u32, size[1]],
        });
        Ok(())
    }

    /// Before the application gets at the buffer through GL. Rows that were left to CUDA are turned
    /// over on the host, which is slow, but happens only once.
    pub(crate) fn expose(&self, storage: &Storage) -> Result<()> {
        self.is_used_by_gl.set(true);
        let Some(Flip { size: [row_bytes, height], .. }) = storage.memory.flip().clone() else {
            return Ok(());
        };
        let (gl, mut bytes) = (storage.object.context().current()?, zeroed(storage.bytes)?);
        buffer::read(gl, &storage.object, &mut bytes)?;
        turn_over(&mut bytes, [row_bytes, height, 1]);
        buffer::write_elements(gl, &storage.object, bytes.len(), 0, &bytes)?;
        *storage.memory.flip() = None;
        Ok(())
    }
}
