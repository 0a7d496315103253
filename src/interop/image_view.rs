//! One layer of one level of a mapped image, and the copies to and from it.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Deref;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};

use super::registration::Mapping;
use super::sampling::{SurfaceObject, TextureObject};
use super::{Access, ImageLink, Link, ReadWrite, Registered, Sampling};
use crate::cuda::convert::pixels::{Channel, PixelSide, Pixels, Storage};
use crate::cuda::convert::rgba::sealed::{Rgba, RgbaSide};
use crate::cuda::convert::{Conversion, PixelSource, PixelTarget, RgbaSource, RgbaTarget};
use crate::cuda::rows::{check_room, pitched_size};
use crate::cuda::{
    ArrayCopy, ArrayObjects, Direction, Lease, Linear, Stream, StreamOrder, SurfaceSide,
};
use crate::element::element_count;
use crate::gl::format::pixels;
use crate::gl::{Class, Format, ImageTarget, Part, Pixel};
use crate::layout::Scalar;
use crate::sys::cuda_types::DevicePointer;
use crate::{Element, Error, Result, RowOrder};

/// A rectangle or box of an image, in GL's coordinates: row 0 is the bottom.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Region {
    origin: [u32; 3],
    extent: [u32; 3],
}

impl Region {
    /// A rectangle; of a 3D texture, in its first slice.
    pub fn new(x: u32, y: u32, width: u32, height: u32) -> Self {
        Self { origin: [x, y, 0], extent: [width, height, 1] }
    }

    /// The same rectangle in `depth` slices of a 3D texture, from `z` on.
    #[must_use]
    pub fn with_slices(mut self, z: u32, depth: u32) -> Self {
        (self.origin[2], self.extent[2]) = (z, depth);
        self
    }
}

/// One layer of one level of a mapped image. A level of a 3D texture is one view with all its slices.
///
/// Copies are queued on the stream that the image was mapped on, after every check has passed.
#[derive(Debug)]
pub struct ImageView<'a, P, A = ReadWrite> {
    registered: &'a Registered<ImageLink>,
    part: Part,
    marker: PhantomData<(P, A)>,
}

impl<'a, P: Pixel, A: Access> ImageView<'a, P, A> {
    pub(super) fn first(registered: &'a Registered<ImageLink>) -> Self {
        Self { registered, part: Part::default(), marker: PhantomData }
    }

    fn link(&self) -> &ImageLink {
        self.registered.link()
    }

    fn order(&self) -> &StreamOrder {
        &self.link().base().order
    }

    /// Another mip level, array layer or cube face.
    pub fn at(&self, level: u32, layer: u32) -> Result<ImageView<'_, P, A>> {
        let part = self.link().image.shape.part(level, layer)?;
        self.link().fetch_part(self.registered.interop.context().current()?, part)?;
        Ok(ImageView { registered: self.registered, part, marker: PhantomData })
    }

    /// The width, height and depth, in pixels.
    pub fn extent(&self) -> [u32; 3] {
        self.link().image.shape.extent(self.part.level)
    }

    /// All of it.
    pub fn region(&self) -> Region {
        Region { origin: [0; 3], extent: self.extent() }
    }

    /// A texture object for `tex2D`, or `tex3D` on a 3D texture. It is made once in each mapping.
    pub fn texture(&self, sampling: Sampling) -> Result<TextureObject<'_>> {
        let descriptor = sampling.descriptor(P::FORMAT)?;
        Ok(TextureObject::new(
            self.link().with_objects(self.part, |objects| objects.texture(descriptor))?,
            self.order(),
        ))
    }

    /// Copies all pixels into tight rows at the start of `target`.
    pub fn copy_to(
        &self,
        target: &mut impl DevicePtrMut<P::Element>,
        order: RowOrder,
    ) -> Result<()> {
        self.copy_region_to(self.region(), target, self.tight_pitch(), order)
    }

    /// Copies a region into rows that are `pitch` bytes apart, in memory of any element type.
    /// Slices follow each other with no further gap.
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
        let array = self.link().with_objects(self.part, |objects| Ok(objects.array()))?;
        Ok(ArrayCopy { array, origin, extent, pixel_bytes, pitch })
    }

    fn run(
        &self,
        copy: &ArrayCopy,
        (pointer, order): (DevicePointer, RowOrder),
        direction: Direction,
    ) -> Result<()> {
        let stream = self.order().stream();
        self.order().before_home_work();
        let is_aligned =
            (pointer | copy.pitch as u64).is_multiple_of(copy.pixel_bytes.max(4) as u64);
        if order == RowOrder::BottomFirst && is_aligned && i32::try_from(copy.pitch).is_ok() {
            // SAFETY: `plan` checked both sides, and both are ordered on this stream.
            return unsafe { copy.run(Linear::Device(pointer), direction, stream) };
        }
        let side = SurfaceSide { surface: self.surface_object()?, is_volume: self.is_volume() };
        // SAFETY: as above.
        unsafe {
            self.registered.interop.row_kernels()?.copy(
                copy,
                side,
                (pointer, order),
                direction,
                stream,
            )
        }
    }

    fn is_volume(&self) -> bool {
        self.link().image.shape.target == ImageTarget::Texture3d
    }

    fn surface_object(&self) -> Result<u64> {
        self.link().with_objects(self.part, ArrayObjects::surface)
    }

    fn lend_rgba(
        &self,
        size: [u32; 2],
        stream: &CudaStream,
        launch: impl FnOnce(Rgba) -> Result<()>,
    ) -> Result<()> {
        if self.is_volume() || self.extent()[..2] != size {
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

impl<P: Pixel> ImageView<'_, P, ReadWrite> {
    /// A surface object for `surf2Dwrite` and `surf2Dread`, or `surf3D…` on a 3D texture. It is
    /// made once in each mapping.
    pub fn surface(&self) -> Result<SurfaceObject<'_>> {
        Ok(SurfaceObject::new(self.surface_object()?, self.order()))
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

/// An image that is mapped for CUDA. Dropping it unmaps.
///
/// It acts as the [`ImageView`] of level 0 and layer 0; [`at`](ImageView::at) reaches the others.
#[derive(Debug)]
#[must_use = "the image is unmapped when this is dropped"]
pub struct MappedImage<'a, P, A = ReadWrite> {
    pub(super) view: ImageView<'a, P, A>,
    pub(super) mapping: Mapping<'a>,
}

impl<P: Pixel, A: Access> MappedImage<'_, P, A> {
    /// Gives the image back to GL. After an error, the unmap is repeated at the image's next use.
    pub fn unmap(mut self) -> Result<()> {
        self.mapping.end()
    }
}

impl<'a, P, A> Deref for MappedImage<'a, P, A> {
    type Target = ImageView<'a, P, A>;

    fn deref(&self) -> &Self::Target {
        &self.view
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
        is_opaque: false,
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
        let storage = if self.is_volume() { Storage::Volume } else { Storage::Surface2d };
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
