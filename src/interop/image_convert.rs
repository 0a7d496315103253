//! Image views, and linear pixels of a GL format, as a side of a conversion.

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};

use super::image_view::Region;
use super::{Access, ImageView, MappedImage, ReadWrite};
use crate::cuda::convert::pixels::{Channel, PixelSide, Pixels, Storage};
use crate::cuda::convert::rgba::sealed::{Rgba, RgbaSide};
use crate::cuda::convert::{Conversion, PixelSource, PixelTarget, RgbaSource, RgbaTarget};
use crate::cuda::rows::check_room;
use crate::cuda::{ArrayKind, Lease, Stream};
use crate::element::element_count;
use crate::gl::format::pixels;
use crate::gl::{Class, Format, Pixel};
use crate::layout::Scalar;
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
        let _bound = Stream::within(stream, self.order().home().context())?.bind()?;
        let (handle, _queued) = (self.surface_object()?, self.order().before_access(stream));
        launch(Rgba { handle, is_surface: true, order: RowOrder::BottomFirst })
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

impl Conversion {
    /// Only this region of the image. Its slices are the pictures of a batch.
    #[must_use]
    pub fn with_region(self, region: Region) -> Self {
        self.with_box(region.origin, region.extent)
    }
}

/// Pixels of a GL format, as the conversion kernels take them.
fn describe(
    format: Format,
    handle: u64,
    storage: Storage,
    extent: [u32; 3],
    order: RowOrder,
) -> Pixels {
    let channel = match (format.class, format.channel_bytes) {
        (Class::Unorm | Class::Srgb, 1) => Channel::Unorm8,
        (Class::Unorm | Class::Srgb, _) => Channel::Unorm16,
        (Class::Uint, 1) => Channel::Value(Scalar::U8),
        (Class::Uint, 2) => Channel::Value(Scalar::U16),
        (Class::Uint, _) => Channel::Value(Scalar::U32),
        (Class::Sint, 1) => Channel::Value(Scalar::I8),
        (Class::Sint, 2) => Channel::Value(Scalar::I16),
        (Class::Sint, _) => Channel::Value(Scalar::I32),
        (Class::Float, 2) => Channel::Value(Scalar::F16),
        (Class::Float, _) => Channel::Value(Scalar::F32),
    };
    let (channels, [width, height, layers]) = (format.channels as u32, extent);
    Pixels {
        handle,
        storage,
        channel,
        channels,
        is_opaque: format.is_padded,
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
        let (handle, _queued) = (self.surface_object()?, self.order().before_access(stream));
        let storage = match self.kind() {
            ArrayKind::Flat => Storage::Surface2d,
            ArrayKind::Volume => Storage::Volume,
            ArrayKind::Layered => Storage::Layered,
            ArrayKind::CubeMap => Storage::Cubemap,
        };
        launch(&describe(P::FORMAT, handle, storage, self.extent(), RowOrder::BottomFirst))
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

/// Tight rows of `P` at the start of leased memory, if its `len` pixels are enough.
fn describe_linear<P: Pixel>(
    (lease, len): (&Lease<'_>, usize),
    (width, height): (u32, u32),
    order: RowOrder,
) -> Result<Pixels> {
    let pixel_bytes = P::FORMAT.pixel_bytes();
    let needed = element_count::<P::Element>(&[width, height])? * pixel_bytes;
    check_room::<P::Element>("pixels", len, needed)?;
    let storage = Storage::Linear { pitch: width as usize * pixel_bytes };
    Ok(describe(P::FORMAT, lease.pointer, storage, [width, height, 1], order))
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
