//! Copies to and from an image view.
#![allow(unsafe_code)]

use cudarc::driver::sys::CUarray;
use cudarc::driver::{DevicePtr, DevicePtrMut};

use super::{Access, ImageView, ReadWrite};
use crate::cuda::rows::{check_room, pitched_size};
use crate::cuda::{ArrayCopy, Direction, Lease, Linear, array};
use crate::layout::{PictureLayout, Pixel, Region};
use crate::sys::cuda_types::Handle;
use crate::{Element, Error, Result, RowOrder};

impl<P, A: Access> ImageView<'_, P, A> {
    /// Copies all pixels into tight rows that fill `target`.
    ///
    /// A target of another length is refused, and so is a frame or plane of another size, scalar or
    /// row order.
    pub fn copy_to(&self, target: &mut impl DevicePtrMut<P::Element>, order: RowOrder) -> Result<()>
    where
        P: Pixel,
    {
        let target = Lease::write(target, self.order().home())?;
        self.copy_whole(&target, order, Direction::FromArray)
    }

    /// Copies a region into rows that are `pitch` bytes apart, in memory of any element type.
    /// Slices and layers follow each other with no further gap.
    pub fn copy_region_to<T: Element>(
        &self,
        region: Region,
        target: &mut impl DevicePtrMut<T>,
        pitch: usize,
        order: RowOrder,
    ) -> Result<()> {
        check_room::<T>("target", target.len(), self.region_bytes(region, pitch)?)?;
        let target = Lease::write(target, self.order().home())?;
        self.copy_part(region, &target, pitch, order, Direction::FromArray)
    }

    /// Copies all pixels into another library's array, of the same extent and pixel size.
    ///
    /// # Safety
    /// `target` is a `CUarray` or `cudaArray_t` of this CUDA context. It stays alive, and nothing
    /// else uses it, until the stream that the image was handed over on has done the copy.
    pub unsafe fn copy_to_array(&self, target: CUarray) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.copy_array(target, Direction::FromArray) }
    }

    fn pixel_bytes(&self) -> usize {
        self.picture().format.pixel_bytes()
    }

    /// The bytes that a region spans in linear memory, if it lies within the view.
    fn region_bytes(&self, region: Region, pitch: usize) -> Result<usize> {
        region.check_within(self.extent())?;
        let [width, height, depth] = region.extent.map(|side| side as usize);
        pitched_size(width * self.pixel_bytes(), height * depth, pitch)
    }

    fn copy_whole(&self, memory: &Lease<'_>, order: RowOrder, direction: Direction) -> Result<()> {
        let rows = PictureLayout { row_order: Some(order), ..self.picture() };
        memory.check_is(&rows, argument(direction))?;
        let pitch = rows.width as usize * rows.format.pixel_bytes();
        self.copy_part(self.region(), memory, pitch, order, direction)
    }

    /// The caller has checked that `memory` holds the region, and the view too.
    fn copy_part(
        &self,
        region: Region,
        memory: &Lease<'_>,
        pitch: usize,
        order: RowOrder,
        direction: Direction,
    ) -> Result<()> {
        if let Some(own) = memory.picture {
            check_rows(&own, region, pitch, order, argument(direction))?;
        }
        let Region { origin, extent } = region;
        let array = self.with_objects(|objects| Ok(objects.array()))?;
        let copy = ArrayCopy { array, origin, extent, pixel_bytes: self.pixel_bytes(), pitch };
        let pointer = memory.pointer;
        let order = self.relative(order);
        let stream = self.order().before_home_work();
        let is_aligned =
            (pointer | copy.pitch as u64).is_multiple_of(copy.pixel_bytes.max(4) as u64);
        if order == RowOrder::BottomFirst && is_aligned && i32::try_from(copy.pitch).is_ok() {
            // SAFETY: both sides hold the region, and are ordered on this stream.
            return unsafe { copy.run(Linear::Device(pointer), direction, stream) };
        }
        let surface = (self.surface_object()?, self.kind());
        // SAFETY: as above.
        unsafe { self.kernels().copy(&copy, surface, (pointer, order), direction, stream) }
    }

    /// # Safety
    /// As for [`copy_to_array`](Self::copy_to_array).
    unsafe fn copy_array(&self, other: CUarray, direction: Direction) -> Result<()> {
        let other = Handle::from(other);
        let extent = self.extent();
        let pixel_bytes = self.pixel_bytes();
        // SAFETY: the caller's promise.
        let has = unsafe { array::describe(self.order().home().context(), other) }?;
        let has_the_extent = has.extent() == extent.map(|side| side as usize);
        if !has_the_extent || has.pixel_bytes() != Some(pixel_bytes) {
            let problem =
                format!("it is not {extent:?} pixels of {pixel_bytes} bytes, but {has:?}");
            return Err(Error::invalid("array", problem));
        }
        let copy = ArrayCopy::whole(self.raw_array()?.into(), extent, pixel_bytes);
        // SAFETY: the two have one size, and the caller keeps the other alive.
        unsafe { copy.run(Linear::Array(other), direction, self.order().before_home_work()) }
    }
}

impl<P> ImageView<'_, P, ReadWrite> {
    /// Replaces all pixels with another library's array, of the same extent and pixel size.
    ///
    /// # Safety
    /// As for [`copy_to_array`](Self::copy_to_array), but other work may read `source` meanwhile.
    pub unsafe fn copy_from_array(&self, source: CUarray) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.copy_array(source, Direction::ToArray) }
    }

    /// Replaces all pixels with the tight rows that fill `source`.
    ///
    /// A source of another length is refused, and so is a capture, frame or plane of another size,
    /// scalar or row order.
    pub fn copy_from(&self, source: &impl DevicePtr<P::Element>, order: RowOrder) -> Result<()>
    where
        P: Pixel,
    {
        let source = Lease::read(source, self.order().home())?;
        self.copy_whole(&source, order, Direction::ToArray)
    }

    /// Replaces a region with rows that are `pitch` bytes apart, in memory of any element type.
    pub fn copy_region_from<T: Element>(
        &self,
        region: Region,
        source: &impl DevicePtr<T>,
        pitch: usize,
        order: RowOrder,
    ) -> Result<()> {
        check_room::<T>("source", source.len(), self.region_bytes(region, pitch)?)?;
        let source = Lease::read(source, self.order().home())?;
        self.copy_part(region, &source, pitch, order, Direction::ToArray)
    }
}

/// What the linear memory is called in a copy's arguments.
fn argument(direction: Direction) -> &'static str {
    if direction == Direction::ToArray { "source" } else { "target" }
}

/// Refuses a pitch or a row order other than that of the picture which the memory says it holds.
fn check_rows(
    own: &PictureLayout,
    region: Region,
    pitch: usize,
    order: RowOrder,
    argument: &'static str,
) -> Result<()> {
    let own_pitch = own.width as usize * own.format.pixel_bytes();
    let problem = if own.height == 1 || region.extent[1] == 1 {
        return Ok(());
    } else if pitch != own_pitch {
        format!("its rows are {own_pitch} bytes apart, not {pitch}")
    } else if let Some(own_order) = own.row_order.filter(|&own_order| own_order != order) {
        format!("its rows are {own_order:?}, not {order:?}")
    } else {
        return Ok(());
    };
    Err(Error::invalid(argument, problem))
}
