//! The RGBA side of a conversion.

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};

use self::sealed::{Rgba, RgbaSide};
use crate::cuda::Lease;
use crate::cuda::rows::check_room;
use crate::layout::element::element_count;
use crate::{Result, RowOrder};

pub(crate) mod sealed {
    use super::{CudaStream, Result, RowOrder};
    use crate::convert::pixels;

    #[derive(Debug)]
    pub struct Rgba {
        /// A device pointer or a surface object.
        pub handle: u64,
        pub is_surface: bool,
        pub order: RowOrder,
    }

    pub trait RgbaSide<C> {
        /// Checks the size, orders `stream` after earlier uses, and lets `launch` queue its work.
        fn with_rgba(
            self,
            size: [u32; 2],
            stream: &CudaStream,
            launch: impl FnOnce(Rgba) -> Result<()>,
        ) -> Result<()>;
    }

    pub trait Channel: crate::Element {
        /// The value that stands for full intensity.
        const MAX: f64;
        const KIND: pixels::Channel;
    }

    impl Channel for u8 {
        const MAX: f64 = 255.0;
        const KIND: pixels::Channel = pixels::Channel::Unorm8;
    }

    impl Channel for u16 {
        const MAX: f64 = 65_535.0;
        const KIND: pixels::Channel = pixels::Channel::Unorm16;
    }

    #[cfg(feature = "half")]
    impl Channel for half::f16 {
        const MAX: f64 = 1.0;
        const KIND: pixels::Channel = pixels::Channel::Value(crate::layout::Scalar::F16);
    }

    #[cfg(feature = "half")]
    impl Channel for half::bf16 {
        const MAX: f64 = 1.0;
        const KIND: pixels::Channel = pixels::Channel::Value(crate::layout::Scalar::BF16);
    }
}

/// A channel of RGBA: `u8`, or `u16` to keep all of P010's precision.
///
/// With the feature `half` it can be `f16` or `bf16`, from 0 to 1.
pub trait RgbaChannel: sealed::Channel {}

impl RgbaChannel for u8 {}
impl RgbaChannel for u16 {}
#[cfg(feature = "half")]
impl RgbaChannel for half::f16 {}
#[cfg(feature = "half")]
impl RgbaChannel for half::bf16 {}

/// RGBA that a conversion reads: `(&memory, RowOrder)` for tight linear memory, or `&mapped_image`.
pub trait RgbaSource<C>: RgbaSide<C> {}

/// RGBA that a conversion writes: `(&mut memory, RowOrder)` for tight linear memory, or `&mapped_image`.
pub trait RgbaTarget<C>: RgbaSide<C> {}

fn check<C>(len: usize, size: [u32; 2]) -> Result<()> {
    check_room::<[C; 4]>("rgba", len, element_count::<[C; 4]>(&size)? * size_of::<[C; 4]>())
}

impl<C: RgbaChannel, D: DevicePtr<[C; 4]>> RgbaSource<C> for (&D, RowOrder) {}

impl<C: RgbaChannel, D: DevicePtr<[C; 4]>> RgbaSide<C> for (&D, RowOrder) {
    fn with_rgba(
        self,
        size: [u32; 2],
        stream: &CudaStream,
        launch: impl FnOnce(Rgba) -> Result<()>,
    ) -> Result<()> {
        let (memory, order) = self;
        check::<C>(memory.len(), size)?;
        let lease = Lease::read(memory, stream)?;
        launch(Rgba { handle: lease.pointer, is_surface: false, order })
    }
}

impl<C: RgbaChannel, D: DevicePtrMut<[C; 4]>> RgbaTarget<C> for (&mut D, RowOrder) {}

impl<C: RgbaChannel, D: DevicePtrMut<[C; 4]>> RgbaSide<C> for (&mut D, RowOrder) {
    fn with_rgba(
        self,
        size: [u32; 2],
        stream: &CudaStream,
        launch: impl FnOnce(Rgba) -> Result<()>,
    ) -> Result<()> {
        let (memory, order) = self;
        check::<C>(memory.len(), size)?;
        let lease = Lease::write(memory, stream)?;
        launch(Rgba { handle: lease.pointer, is_surface: false, order })
    }
}
