//! Image views, and linear pixels of a GL format, as a side of a conversion.

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};

use super::{Access, ImageView, MappedImage, ReadWrite};
use crate::convert::pixels::{Channel, PixelSide, Pixels, Storage};
use crate::convert::rgba::sealed::{Rgba, RgbaSide};
use crate::convert::{PixelSource, PixelTarget, RgbaSource, RgbaTarget};
use crate::cuda::{ArrayKind, Lease, Queued, Stream};
use crate::layout::Pixel;
use crate::layout::Scalar;
use crate::layout::element::element_count;
use crate::layout::pixel::types as pixels;
use crate::{Error, Result, RowOrder};

impl<P: Pixel, A: Access> ImageView<'_, P, A> {
    fn lend_rgba(
        &self,
        size: [u32; 2],
        stream: &CudaStream,
        launch: impl FnOnce(Rgba) -> Result<()>,
    ) -> Result<()> {
        if self.kind() != ArrayKind::Flat || self.extent()[..2] != size {
            return Err(Error::invalid(
                "layout",
                format!("it is {size:?}, but the image is {:?}", self.extent()),
            ));
        }
        self.with_pixels(stream, |&Pixels { handle, order, .. }| {
            launch(Rgba { handle, is_surface: true, order })
        })
    }
}

macro_rules! rgba_images {
    ($($pixel:ident: $channel:ty),*) => {$(
        rgba_images!(ImageView, $pixel, $channel);
        rgba_images!(MappedImage, $pixel, $channel);
    )*};
    ($holder:ident, $pixel:ident, $channel:ty) => {
        impl<A: Access> RgbaSource<$channel> for &$holder<'_, pixels::$pixel, A> {}
        impl RgbaTarget<$channel> for &$holder<'_, pixels::$pixel, ReadWrite> {}
        impl<A: Access> RgbaSide<$channel> for &$holder<'_, pixels::$pixel, A> {
            fn with_rgba(self, size: [u32; 2], stream: &CudaStream, launch: impl FnOnce(Rgba) -> Result<()>) -> Result<()> {
                self.lend_rgba(size, stream, launch)
            }
        }
    };
}

rgba_images!(Rgba8: u8, Srgb8Alpha8: u8, Rgba8Ui: u8, Rgba16: u16, Rgba16Ui: u16);
#[cfg(feature = "half")]
rgba_images!(Rgba16F: half::f16, Rgba16Half: half::f16, Rgba16Bfloat: half::bf16);

/// Pixels of a GL format, as the conversion kernels take them.
fn describe<P: Pixel>(handle: u64, storage: Storage, extent: [u32; 3], order: RowOrder) -> Pixels {
    let format = P::FORMAT;
    let channel = match (format.is_normalized(), format.scalar()) {
        (true, Scalar::U8) => Channel::Unorm8,
        (true, _) => Channel::Unorm16,
        (false, scalar) => Channel::Value(scalar),
    };
    let (channels, [width, height, layers]) = (format.stored_channels() as u32, extent);
    Pixels {
        handle,
        storage,
        channel,
        channels,
        is_opaque: format.is_padded(),
        size: [width, height],
        layers,
        order,
    }
}

impl<P: Pixel, A: Access> PixelSource for &ImageView<'_, P, A> {}
impl<P: Pixel> PixelTarget for &ImageView<'_, P, ReadWrite> {}

impl<P: Pixel, A: Access> PixelSide for &ImageView<'_, P, A> {
    fn with_pixels(
        self,
        stream: &CudaStream,
        launch: impl FnOnce(&Pixels) -> Result<()>,
    ) -> Result<()> {
        let _bound = Stream::within(stream, self.order().home().context())?.bind()?;
        let (handle, _queued) =
            (self.surface_object()?, Queued(self.order().before_access(stream)));
        let storage = match self.kind() {
            ArrayKind::Flat => Storage::Surface2d,
            ArrayKind::Volume => Storage::Volume,
            ArrayKind::Layered => Storage::Layered,
            ArrayKind::CubeMap => Storage::Cubemap,
        };
        launch(&describe::<P>(handle, storage, self.extent(), RowOrder::BottomFirst))
    }
}

impl<P: Pixel, A: Access> PixelSource for &MappedImage<'_, P, A> {}
impl<P: Pixel> PixelTarget for &MappedImage<'_, P, ReadWrite> {}

impl<P: Pixel, A: Access> PixelSide for &MappedImage<'_, P, A> {
    fn with_pixels(
        self,
        stream: &CudaStream,
        launch: impl FnOnce(&Pixels) -> Result<()>,
    ) -> Result<()> {
        (**self).with_pixels(stream, launch)
    }
}

/// Tight rows of `P` that fill the `len` pixels of leased memory.
fn describe_linear<P: Pixel>(
    (lease, len): (&Lease<'_>, usize),
    (width, height): (u32, u32),
    order: RowOrder,
) -> Result<Pixels> {
    let pixel_bytes = P::FORMAT.pixel_bytes();
    // With more pixels the width may be wrong, and every row but the first with it.
    if len != element_count::<P::Element>(&[width, height])? {
        return Err(Error::invalid("pixels", format!("there are {len}, not {width}×{height}")));
    }
    let storage = Storage::Linear { pitch: width as usize * pixel_bytes };
    Ok(describe::<P>(lease.pointer, storage, [width, height, 1], order))
}

impl<P: Pixel, D: DevicePtr<P::Element>> PixelSource for (&D, P, (u32, u32), RowOrder) {}

impl<P: Pixel, D: DevicePtr<P::Element>> PixelSide for (&D, P, (u32, u32), RowOrder) {
    fn with_pixels(
        self,
        stream: &CudaStream,
        launch: impl FnOnce(&Pixels) -> Result<()>,
    ) -> Result<()> {
        let (memory, _, size, order) = self;
        let (len, lease) = (memory.len(), Lease::read(memory, stream)?);
        launch(&describe_linear::<P>((&lease, len), size, order)?)
    }
}

impl<P: Pixel, D: DevicePtrMut<P::Element>> PixelTarget for (&mut D, P, (u32, u32), RowOrder) {}

impl<P: Pixel, D: DevicePtrMut<P::Element>> PixelSide for (&mut D, P, (u32, u32), RowOrder) {
    fn with_pixels(
        self,
        stream: &CudaStream,
        launch: impl FnOnce(&Pixels) -> Result<()>,
    ) -> Result<()> {
        let (memory, _, size, order) = self;
        let (len, lease) = (memory.len(), Lease::write(memory, stream)?);
        launch(&describe_linear::<P>((&lease, len), size, order)?)
    }
}
