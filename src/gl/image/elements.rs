//! An image's pixels on the host: all of them as bytes, or one part as elements in either row order.

use crate::gl::{Gl, Image, Part};
use crate::layout::element::{element_count, zeroed};
use crate::{Element, Error, Result, RowOrder};

impl Image {
    /// Reads these parts into `data`, one after the other.
    pub(crate) fn read_parts(
        &self,
        gl: Gl<'_>,
        parts: impl Iterator<Item = Part>,
        mut data: &mut [u8],
    ) -> Result<()> {
        for part in parts {
            let bytes = data.split_off_mut(..self.part_bytes(part.level)?);
            self.read(gl, part, bytes.unwrap_or_default())?;
        }
        Ok(())
    }

    /// Of the parts that `data` holds, writes those whose level's bit is set in `levels`.
    pub(crate) fn write_parts(
        &self,
        gl: Gl<'_>,
        parts: impl Iterator<Item = Part>,
        levels: u32,
        mut data: &[u8],
    ) -> Result<()> {
        for part in parts {
            let bytes = data.split_off(..self.part_bytes(part.level)?);
            if levels & 1 << part.level != 0 {
                self.write(gl, part, bytes.unwrap_or_default())?;
            }
        }
        Ok(())
    }

    /// `read` does what [`read`](Self::read) does.
    pub(crate) fn read_elements<T: Element>(
        &self,
        (level, layer): (u32, u32),
        order: RowOrder,
        read: impl FnOnce(Part, &mut [u8]) -> Result<()>,
    ) -> Result<Vec<T>> {
        let part = self.shape.part(level, layer)?;
        let extent = self.shape.extent(level);
        let mut pixels = zeroed(element_count::<T>(&extent)?)?;
        read(part, bytemuck::cast_slice_mut(&mut pixels))?;
        if order == RowOrder::TopFirst {
            turn_over(&mut pixels, extent);
        }
        Ok(pixels)
    }

    pub(crate) fn write_elements<T: Element>(
        &self,
        gl: Gl<'_>,
        (level, layer): (u32, u32),
        pixels: &[T],
        order: RowOrder,
    ) -> Result<()> {
        let part = self.shape.part(level, layer)?;
        let extent = self.shape.extent(level);
        let len = element_count::<T>(&extent)?;
        if pixels.len() != len {
            let problem = format!("there are {}, but that level has {len}", pixels.len());
            return Err(Error::invalid("pixels", problem));
        } else if order == RowOrder::BottomFirst {
            return self.write(gl, part, bytemuck::cast_slice(pixels));
        }
        let mut turned = zeroed(len)?;
        turned.copy_from_slice(pixels);
        turn_over(&mut turned, extent);
        self.write(gl, part, bytemuck::cast_slice(&turned))
    }
}

/// Reverses the rows of each slice.
fn turn_over<T>(pixels: &mut [T], [width, height, _]: [u32; 3]) {
    for slice in pixels.chunks_exact_mut(width as usize * height as usize) {
        slice.reverse();
        slice.chunks_exact_mut(width as usize).for_each(<[T]>::reverse);
    }
}
