//! Copies to and from an image view.
#![allow(unsafe_code)]

use cudarc::driver::sys::CUarray;
use cudarc::driver::{DevicePtr, DevicePtrMut};

use super::{Access, ImageView, ReadWrite};
use crate::cuda::rows::{check_room, pitched_size};
use crate::cuda::{ArrayCopy, Direction, Lease, Linear, array};
use crate::layout::Pixel;
use crate::layout::Region;
use crate::sys::cuda_types::{DevicePointer, Handle};
use crate::{Element, Error, Result, RowOrder};

impl<'a, P: Pixel, A: Access> ImageView<'a, P, A> {
    /// Copies all pixels into tight rows at the start of `target`.
    pub fn copy_to(
        &self,
        target: &mut impl DevicePtrMut<P::Element>,
        order: RowOrder,
    ) -> Result<()> {
        self.copy_region_to(self.region(), target, self.tight_pitch(), order)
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
        let copy = self.plan::<T>(region, ("target", target.len()), pitch)?;
        let target = Lease::write(target, self.order().home())?;
        self.run(&copy, (target.pointer, order), Direction::FromArray)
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

    fn tight_pitch(&self) -> usize {
        self.extent()[0] as usize * P::FORMAT.pixel_bytes()
    }

    fn plan<T>(
        &self,
        region: Region,
        (name, len): (&'static str, usize),
        pitch: usize,
    ) -> Result<ArrayCopy> {
        let Region { origin, extent } = region;
        if extent.contains(&0) {
            return Err(Error::ZeroSize);
        } else if (0..3).any(|axis| {
            origin[axis].checked_add(extent[axis]).is_none_or(|end| end > self.extent()[axis])
        }) {
            return Err(Error::invalid(
                "region",
                format!("{extent:?} at {origin:?} does not lie within {:?}", self.extent()),
            ));
        }
        let pixel_bytes = P::FORMAT.pixel_bytes();
        let rows = extent[1] as usize * extent[2] as usize;
        check_room::<T>(name, len, pitched_size(extent[0] as usize * pixel_bytes, rows, pitch)?)?;
        let array = self.with_objects(|objects| Ok(objects.array()))?;
        Ok(ArrayCopy { array, origin, extent, pixel_bytes, pitch })
    }

    fn run(
        &self,
        copy: &ArrayCopy,
        (pointer, order): (DevicePointer, RowOrder),
        direction: Direction,
    ) -> Result<()> {
        let stream = self.order().before_home_work();
        let is_aligned =
            (pointer | copy.pitch as u64).is_multiple_of(copy.pixel_bytes.max(4) as u64);
        if order == RowOrder::BottomFirst && is_aligned && i32::try_from(copy.pitch).is_ok() {
            // SAFETY: `plan` checked both sides, and both are ordered on this stream.
            return unsafe { copy.run(Linear::Device(pointer), direction, stream) };
        }
        let surface = (self.surface_object()?, self.kind());
        // SAFETY: as above.
        unsafe { self.kernels().copy(copy, surface, (pointer, order), direction, stream) }
    }

    /// # Safety
    /// As for [`copy_to_array`](Self::copy_to_array).
    unsafe fn copy_array(&self, other: CUarray, direction: Direction) -> Result<()> {
        let (other, extent, pixel_bytes) =
            (Handle::from(other), self.extent(), P::FORMAT.pixel_bytes());
        // SAFETY: the caller's promise.
        let has = unsafe { array::describe(self.order().home().context(), other) }?;
        if (has.extent(), has.pixel_bytes())
            != (extent.map(|side| side as usize), Some(pixel_bytes))
        {
            let problem =
                format!("it is not {extent:?} pixels of {pixel_bytes} bytes, but {has:?}");
            return Err(Error::invalid("array", problem));
        }
        let copy = ArrayCopy::whole(self.raw_array()?.into(), extent, pixel_bytes);
        // SAFETY: the two have one size, and the caller keeps the other alive.
        unsafe { copy.run(Linear::Array(other), direction, self.order().before_home_work()) }
    }
}

impl<P: Pixel> ImageView<'_, P, ReadWrite> {
    /// Replaces all pixels with another library's array, of the same extent and pixel size.
    ///
    /// # Safety
    /// As for [`copy_to_array`](Self::copy_to_array), but other work may read `source` meanwhile.
    pub unsafe fn copy_from_array(&self, source: CUarray) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.copy_array(source, Direction::ToArray) }
    }

    /// Replaces all pixels with the tight rows at the start of `source`.
    pub fn copy_from(&self, source: &impl DevicePtr<P::Element>, order: RowOrder) -> Result<()> {
        self.copy_region_from(self.region(), source, self.tight_pitch(), order)
    }

    /// Replaces a region with rows that are `pitch` bytes apart, in memory of any element type.
    pub fn copy_region_from<T: Element>(
        &self,
        region: Region,
        source: &impl DevicePtr<T>,
        pitch: usize,
        order: RowOrder,
    ) -> Result<()> {
        let copy = self.plan::<T>(region, ("source", source.len()), pitch)?;
        let source = Lease::read(source, self.order().home())?;
        self.run(&copy, (source.pointer, order), Direction::ToArray)
    }
}
