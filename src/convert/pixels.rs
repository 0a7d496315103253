//! The picture's side of a conversion.

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};

pub(crate) use self::sealed::{PixelSide, Pixels};
use crate::cuda::lease::{Lease, OwnMemory};
use crate::error::{Error, Result};
use crate::layout::{PictureLayout, Pixel, PixelFormat, RowOrder};

/// Keeps a row's bytes within the 32-bit arithmetic of the kernels.
pub(super) const MAX_WIDTH: u64 = 1 << 24;

/// Which side a conversion writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    ToImage,
    FromImage,
}

impl Way {
    pub(super) fn choose<T>(self, (from_image, to_image): (T, T)) -> T {
        if self == Self::FromImage { from_image } else { to_image }
    }
}

mod sealed {
    use cudarc::driver::CudaStream;

    use crate::cuda::ArrayKind;
    use crate::error::Result;
    use crate::layout::PictureLayout;

    /// A picture that CUDA can reach.
    #[derive(Debug, Clone, Copy)]
    pub struct Pixels {
        pub(crate) picture: PictureLayout,
        /// The address of tight rows, or a surface object.
        pub(crate) handle: u64,
        /// What kind of array the surface object is on, if it is one.
        pub(crate) array: Option<ArrayKind>,
    }

    pub trait PixelSide {
        /// Orders `stream` after earlier uses of the pixels, and lets `launch` queue its work.
        fn with_pixels(
            self,
            stream: &CudaStream,
            launch: impl FnOnce(&Pixels) -> Result<()>,
        ) -> Result<()>;
    }
}

/// A picture that a conversion reads.
///
/// - `&mapped_image` or `&image_view`.
/// - `&memory`, where it knows its picture: a capture's guard, a frame, or a view of a plane.
/// - `(&memory, format, (width, height), RowOrder)`, for other memory of exactly these pixels. The
///   format is one of the types in [`format`](crate::format), or for bytes a [`PixelFormat`].
pub trait PixelSource: PixelSide {}

/// A picture that a conversion writes: as a [`PixelSource`], with `&mut memory` for `&memory`.
pub trait PixelTarget: PixelSide {}

impl Pixels {
    /// Memory that says itself which picture it holds.
    fn known(lease: &Lease<'_>) -> Result<Self> {
        let problem = "this memory does not know its picture; \
                       give `(memory, format, (width, height), row_order)`";
        let picture = lease.picture.ok_or_else(|| Error::invalid("pixels", problem))?;
        Self::linear(lease, picture)
    }

    /// Memory that the caller says is `picture`.
    fn linear(lease: &Lease<'_>, picture: PictureLayout) -> Result<Self> {
        lease.check_is(&picture, "pixels")?;
        Ok(Self { picture, handle: lease.pointer, array: None })
    }

    /// Refuses to look for the top of memory that never said which row that is.
    pub(super) fn check_has_top(&self) -> Result<()> {
        if self.array.is_none() && self.picture.row_order.is_none() {
            let problem = "this memory does not say which row is its top; \
                           give `(memory, format, (width, height), row_order)`";
            return Err(Error::invalid("pixels", problem));
        }
        Ok(())
    }
}

impl<M: OwnMemory + DevicePtr<M::Element>> PixelSource for &M {}

impl<M: OwnMemory + DevicePtr<M::Element>> PixelSide for &M {
    fn with_pixels(
        self,
        stream: &CudaStream,
        launch: impl FnOnce(&Pixels) -> Result<()>,
    ) -> Result<()> {
        let lease = Lease::read(self, stream)?;
        launch(&Pixels::known(&lease)?)
    }
}

impl<M: OwnMemory + DevicePtrMut<M::Element>> PixelTarget for &mut M {}

impl<M: OwnMemory + DevicePtrMut<M::Element>> PixelSide for &mut M {
    fn with_pixels(
        self,
        stream: &CudaStream,
        launch: impl FnOnce(&Pixels) -> Result<()>,
    ) -> Result<()> {
        let lease = Lease::write(self, stream)?;
        launch(&Pixels::known(&lease)?)
    }
}

/// A format in a tuple, and the elements of the memory beside it.
pub trait Format: Into<PixelFormat> {
    type Element;
}

impl<P: Pixel> Format for P {
    type Element = P::Element;
}

impl Format for PixelFormat {
    type Element = u8;
}

impl<F: Format, D: DevicePtr<F::Element>> PixelSource for (&D, F, (u32, u32), RowOrder) {}

impl<F: Format, D: DevicePtr<F::Element>> PixelSide for (&D, F, (u32, u32), RowOrder) {
    fn with_pixels(
        self,
        stream: &CudaStream,
        launch: impl FnOnce(&Pixels) -> Result<()>,
    ) -> Result<()> {
        let (memory, format, (width, height), order) = self;
        let lease = Lease::read(memory, stream)?;
        launch(&Pixels::linear(&lease, PictureLayout::new(format, width, height, order))?)
    }
}

impl<F: Format, D: DevicePtrMut<F::Element>> PixelTarget for (&mut D, F, (u32, u32), RowOrder) {}

impl<F: Format, D: DevicePtrMut<F::Element>> PixelSide for (&mut D, F, (u32, u32), RowOrder) {
    fn with_pixels(
        self,
        stream: &CudaStream,
        launch: impl FnOnce(&Pixels) -> Result<()>,
    ) -> Result<()> {
        let (memory, format, (width, height), order) = self;
        let lease = Lease::write(memory, stream)?;
        launch(&Pixels::linear(&lease, PictureLayout::new(format, width, height, order))?)
    }
}
