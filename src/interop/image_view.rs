//! One level of an image in CUDA's hands, or one layer of that.

use std::marker::PhantomData;
use std::ops::Deref;

use cudarc::driver::sys::CUarray;

use super::access::Borrowing;
use super::sampling::{SurfaceObject, TextureObject};
use super::{Access, ImageResource, ReadWrite, Sampling};
use crate::cuda::{ArrayKind, ArrayObjects, RowKernels, StreamOrder};
use crate::gl::{ImageShape, Part};
use crate::storage::{self, Arrays, Reach, Resource, Turn};
use crate::{Error, PictureLayout, Region, Result, RowOrder};

/// One level of an image that CUDA has for now: one layer of it, or all of them.
///
/// A mapped image starts as its first layer, and any other image as all layers. A level of a 3D
/// texture is always one view with all its slices. Copies are queued on the stream that the image
/// was handed over on, after every check has passed.
#[derive(Debug)]
#[must_use = "a view from `for_cuda` gives the image back to GL when it is dropped"]
pub struct ImageView<'a, P, A = ReadWrite> {
    source: Source<'a>,
    /// Only the view from a `for_cuda` is itself the guard.
    _turn: Option<Turn>,
    marker: PhantomData<(P, A)>,
}

#[derive(Debug, Clone, Copy)]
struct Source<'a> {
    arrays: &'a Arrays,
    /// Which of the arrays' levels it is.
    level: u32,
    /// The shape of the whole image.
    shape: ImageShape,
    order: &'a StreamOrder,
    /// Which end of the picture row 0 is, if the image has a top.
    origin: Option<RowOrder>,
    /// Where the view is one part of an image, this reaches the others.
    parts: Option<&'a Resource>,
}

impl<'a, P, A: Access> ImageView<'a, P, A> {
    fn new(source: Source<'a>) -> Self {
        Self { source, _turn: None, marker: PhantomData }
    }

    /// What a turn on the image starts with. Its pixels are `P`s, or have their bits.
    pub(crate) fn first(image: &'a ImageResource) -> Self {
        let resource = &image.resource;
        Self::new(Source {
            arrays: &image.first,
            level: 0,
            shape: image.shape,
            order: resource.order(),
            origin: image.picture(0).row_order,
            parts: resource.has_parts().then_some(resource),
        })
    }

    /// The same, as a guard that ends `turn`.
    pub(crate) fn guarding(image: &'a ImageResource, turn: Turn) -> Self {
        Self { _turn: Some(turn), ..Self::first(image) }
    }

    /// A frame's image. Its pixels are `P`s, or have their bits.
    pub(crate) fn of(access: &'a storage::Access) -> Result<Self> {
        let arrays = access.arrays()?;
        let Arrays { shape, format, .. } = *arrays;
        let origin = shape.picture(0, format).row_order;
        Ok(Self::new(Source { arrays, level: 0, shape, order: &access.order, origin, parts: None }))
    }

    /// Another mip level, array layer or cube face.
    ///
    /// Only a mapped image has single layers. Of any other, take a [`level`](Self::level), and
    /// name the layer in the kernel or as a [`Region`]'s slice.
    pub fn at(&self, level: u32, layer: u32) -> Result<ImageView<'_, P, A>> {
        let source = self.source;
        let part: Part = source.shape.part(level, layer)?;
        match source.parts {
            Some(resource) => {
                Ok(ImageView::new(Source { arrays: resource.reach(Some(part))?, ..source }))
            }
            None if source.shape.target.is_layered() => {
                Err(Error::invalid("layer", "this view has all layers; use `level`"))
            }
            None => Ok(ImageView::new(Source { level, ..source })),
        }
    }

    /// A mip level with all its layers or faces, which count as slices in copies and conversions.
    ///
    /// A mapping that uses this or [`mip_chain`](Self::mip_chain) cannot also use single layers or
    /// levels, its first view included. That does not apply to an image with one level and no layers.
    ///
    /// The driver maps a cube map only face by face, so on the Mapped route a whole one costs a copy
    /// each way.
    pub fn level(&self, level: u32) -> Result<ImageView<'_, P, A>> {
        self.source.shape.part(level, 0)?;
        Ok(ImageView::new(Source { arrays: self.whole()?, level, parts: None, ..self.source }))
    }

    fn whole(&self) -> Result<&'a Arrays> {
        match self.source.parts {
            Some(resource) => resource.reach(None),
            None => Ok(self.source.arrays),
        }
    }

    /// The format, size and row order.
    pub fn picture(&self) -> PictureLayout {
        let Source { arrays, level, origin, .. } = self.source;
        PictureLayout { row_order: origin, ..arrays.shape.picture(level, arrays.format) }
    }

    /// The width, height and depth, in pixels. In a view of all layers, they are the depth.
    pub fn extent(&self) -> [u32; 3] {
        self.picture().extent()
    }

    /// All of it.
    pub fn region(&self) -> Region {
        Region { origin: [0; 3], extent: self.extent() }
    }

    /// A texture object for `tex2D`, or `tex3D` on a 3D texture; in a view of all layers, for
    /// `tex2DLayered` or `texCubemap`, unless there are several levels. It is made at most once in each mapping.
    pub fn texture(&self, sampling: Sampling) -> Result<TextureObject<'_>> {
        if self.kind().flags() != 0 && self.source.shape.levels > 1 {
            // NVIDIA's driver makes such an object, but it finds the wrong layers.
            return Err(Error::invalid(
                "self",
                "it has layers and several levels; use `mip_chain`",
            ));
        }
        let descriptor = sampling.descriptor(self.source.arrays.format, 1)?;
        let handle = self.with_objects(|objects| objects.texture(descriptor))?;
        Ok(TextureObject::new(handle, self.order()))
    }

    /// A texture object on all levels and layers, for `tex2DLod`, `texCubemapLod` and the like.
    ///
    /// Coordinates are always normalised. [`Filter::Linear`](crate::Filter::Linear) blends levels too.
    pub fn mip_chain(&self, sampling: Sampling) -> Result<TextureObject<'_>> {
        let arrays = self.whole()?;
        let descriptor =
            sampling.normalized(true).descriptor(arrays.format, arrays.shape.levels)?;
        Ok(TextureObject::new(arrays.mip_chain(descriptor)?, self.order()))
    }

    /// The view's `CUarray`, which is also a `cudaArray_t`, for another library.
    ///
    /// It is valid while the view is. Use it on the stream that the image was handed over on, and
    /// write to it only if the view is writable.
    pub fn raw_array(&self) -> Result<CUarray> {
        self.order().before_home_work();
        self.with_objects(|objects| Ok(objects.array().0 as CUarray))
    }

    pub(super) fn order(&self) -> &'a StreamOrder {
        self.source.order
    }

    pub(super) fn kind(&self) -> ArrayKind {
        self.source.arrays.kind()
    }

    pub(super) fn kernels(&self) -> &RowKernels {
        &self.source.arrays.kernels
    }

    /// `order` as if row 0 of this image were the bottom, as the copies take it to be.
    pub(super) fn relative(&self, order: RowOrder) -> RowOrder {
        order.relative_to(self.source.origin.unwrap_or(RowOrder::BottomFirst))
    }

    pub(super) fn with_objects<R>(
        &self,
        action: impl FnOnce(&mut ArrayObjects) -> Result<R>,
    ) -> Result<R> {
        if let Some(resource) = self.source.parts {
            resource.settle(Reach::OneByOne)?;
        }
        self.source.arrays.with_level(self.source.level, action)
    }

    pub(super) fn surface_object(&self) -> Result<u64> {
        self.with_objects(ArrayObjects::surface)
    }
}

impl<P> ImageView<'_, P, ReadWrite> {
    /// A surface object for `surf2Dwrite` and `surf2Dread`, or `surf3D…` on a 3D texture; in a view
    /// of all layers, for `surf2DLayered…` or `surfCubemap…`. It is made at most once in each mapping.
    pub fn surface(&self) -> Result<SurfaceObject<'_>> {
        Ok(SurfaceObject::new(self.surface_object()?, self.order()))
    }
}

/// An image that is mapped for CUDA. Dropping it unmaps.
///
/// It acts as the [`ImageView`] of level 0 and layer 0; [`at`](ImageView::at) reaches the others.
#[derive(Debug)]
#[must_use = "the image is unmapped when this is dropped"]
pub struct MappedImage<'a, P, A = ReadWrite> {
    pub(super) view: ImageView<'a, P, A>,
    pub(super) turn: Borrowing<'a>,
}

impl<P, A: Access> MappedImage<'_, P, A> {
    /// Gives the image back to GL. After an error, the unmap is repeated at the image's next use.
    pub fn unmap(mut self) -> Result<()> {
        self.turn.0.end()
    }
}

impl<'a, P, A> Deref for MappedImage<'a, P, A> {
    type Target = ImageView<'a, P, A>;

    fn deref(&self) -> &Self::Target {
        &self.view
    }
}
