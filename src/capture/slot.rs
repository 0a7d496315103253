//! Captures into the buffer of a slot, which CUDA is about to get.

use std::cell::Cell;

use crate::gl::image::elements::turn_over;
use crate::gl::{Attachment, PackTarget, Packer, buffer};
use crate::interop::Interop;
use crate::layout::element::zeroed;
use crate::layout::frame::Plane;
use crate::layout::{Pixel, PixelFormat};
use crate::storage::{Flip, Route, Storage};
use crate::{Element, Error, Result, RowOrder};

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
            storage.memory.flips().clear();
            storage.refresh(storage.object.context().current()?);
        }
        Ok(())
    }

    /// Fills the start of the buffer, which holds `size` pixels.
    pub(crate) fn capture<P: Pixel>(
        &mut self,
        interop: &Interop,
        (storage, size): (&Storage, [u32; 2]),
        attachment: Attachment,
        order: RowOrder,
    ) -> Result<()> {
        self.capture_at(interop, (storage, 0), (size, P::FORMAT), attachment, order)
    }

    /// Fills a plane of the buffer, in the plane's row order.
    pub(crate) fn capture_plane<P: Pixel>(
        &mut self,
        interop: &Interop,
        (storage, plane): (&Storage, &Plane),
        attachment: Attachment,
    ) -> Result<()> {
        let pixels = (P::FORMAT.size_in::<P::Element>(plane)?, P::FORMAT);
        let order = plane.layout().row_order().ok_or_else(|| {
            let problem =
                format!("`{}` has no row order to capture in; use `with_row_order`", plane.name());
            Error::invalid("layout", problem)
        })?;
        self.capture_at(interop, (storage, plane.range().start), pixels, attachment, order)
    }

    /// The same, in the plane's own format.
    pub(crate) fn capture_into(
        &mut self,
        interop: &Interop,
        (storage, plane): (&Storage, &Plane),
        attachment: Attachment,
    ) -> Result<()> {
        let picture = plane.picture().ok_or_else(|| Error::invalid("name", "it is no picture"))?;
        let order = picture.row_order.ok_or_else(|| Error::invalid("name", "no row order"))?;
        let pixels = ([picture.width, picture.height], picture.format);
        self.capture_at(interop, (storage, plane.range().start), pixels, attachment, order)
    }

    fn capture_at(
        &mut self,
        interop: &Interop,
        (storage, offset): (&Storage, usize),
        (size, format): ([u32; 2], PixelFormat),
        attachment: Attachment,
        order: RowOrder,
    ) -> Result<()> {
        let is_left_to_cuda = order == RowOrder::TopFirst
            && !self.is_used_by_gl.get()
            && storage.route() != Route::HostCopy;
        let order = if is_left_to_cuda { RowOrder::BottomFirst } else { order };
        let target = PackTarget { buffer: &storage.object, offset, size, format, order };
        self.packer.pack(storage.object.context().enter()?, attachment, target)?;
        self.has_left_flips |= is_left_to_cuda;
        let mut flips = storage.memory.flips();
        flips.retain(|flip| flip.offset != offset);
        flips.extend(is_left_to_cuda.then(|| Flip {
            kernels: interop.images().kernels.clone(),
            offset,
            size: [size[0] * format.pixel_bytes() as u32, size[1]],
        }));
        Ok(())
    }

    /// Fills a whole plane from the host. The other planes' rows can still be left to CUDA.
    pub(crate) fn write_plane<T: Element>(
        storage: &Storage,
        plane: &Plane,
        data: &[T],
    ) -> Result<()> {
        let (len, offset) = (plane.len_as::<T>()?, plane.range().start);
        if data.len() != len {
            let problem =
                format!("it has {} elements, but `{}` has {len}", data.len(), plane.name());
            return Err(Error::invalid("data", problem));
        }
        let (gl, bytes) = (storage.object.context().enter()?, bytemuck::cast_slice::<T, u8>(data));
        buffer::write_elements(gl, &storage.object, storage.bytes, offset, bytes)?;
        storage.memory.flips().retain(|flip| flip.offset != offset);
        Ok(())
    }

    /// Before the application gets at the buffer through GL. Rows that were left to CUDA are turned
    /// over on the host, which is slow, but happens only once.
    pub(crate) fn expose(&self, storage: &Storage) -> Result<()> {
        self.is_used_by_gl.set(true);
        let mut flips = storage.memory.flips();
        while let Some(&Flip { offset, size: [row_bytes, height], .. }) = flips.last() {
            let gl = storage.object.context().current()?;
            let mut bytes = zeroed(row_bytes as usize * height as usize)?;
            buffer::read_at(gl, &storage.object, offset, &mut bytes)?;
            turn_over(&mut bytes, [row_bytes, height, 1]);
            buffer::write_elements(gl, &storage.object, storage.bytes, offset, &bytes)?;
            flips.pop();
        }
        Ok(())
    }
}
