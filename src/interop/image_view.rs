//! One level of an image in CUDA's hands, or one layer of that.

use std::marker::PhantomData;
use std::ops::Deref;

use cudarc::driver::sys::CUarray;

use super::registration::Mapping;
use super::sampling::{SurfaceObject, TextureObject};
use super::{Access, ImageLink, Link, ReadWrite, Sampling};
use crate::cuda::{ArrayKind, ArrayObjects, RowKernels, StreamOrder};
use crate::gl::{ImageShape, Part};
use crate::layout::Pixel;
use crate::storage::{self, Arrays};
use crate::{Error, Region, Result};

#[derive(Debug, Clone, Copy)]
enum Source<'a> {
    /// One layer of a registered image.
    Layer(&'a ImageLink, u32),
    Whole(&'a Arrays, &'a StreamOrder),
}

/// One level of an image that CUDA has for now: one layer of it, or all of them.
///
/// A mapped image starts as its first layer, and any other image as all layers. A level of a 3D
/// texture is always one view with all its slices. Copies are queued on the stream that the image
/// was handed over on, after every check has passed.
#[derive(Debug)]
pub struct ImageView<'a, P, A = ReadWrite> {
    source: Source<'a>,
    level: u32,
    marker: PhantomData<(P, A)>,
}

impl<'a, P: Pixel, A: Access> ImageView<'a, P, A> {
    fn new(source: Source<'a>, level: u32) -> Self {
        Self { source, level, marker: PhantomData }
    }

    pub(crate) fn first(link: &'a ImageLink) -> Self {
        Self::new(Source::Layer(link, 0), 0)
    }

    /// The image's pixels are `P`s, or have their bits.
    pub(crate) fn of(access: &'a storage::Access) -> Result<Self> {
        Ok(Self::new(Source::Whole(access.arrays()?, &access.order), 0))
    }

    /// Another mip level, array layer or cube face.
    ///
    /// Only a mapped image has single layers. Of any other, take a [`level`](Self::level), and
    /// name the layer in the kernel or as a [`Region`]'s slice.
    pub fn at(&self, level: u32, layer: u32) -> Result<ImageView<'_, P, A>> {
        let part = self.shape().part(level, layer)?;
        match self.source {
            Source::Layer(link, _) => {
                link.fetch_part(link.object().context().current()?, part)?;
                Ok(ImageView::new(Source::Layer(link, layer), level))
            }
            Source::Whole(..) if self.shape().target.is_layered() => {
                Err(Error::invalid("layer", "this view has all layers; use `level`"))
            }
            whole => Ok(ImageView::new(whole, level)),
        }
    }

    /// A mip level with all its layers or faces, which count as slices in copies and conversions.
    ///
    /// A mapping that uses this or [`mip_chain`](Self::mip_chain) cannot also use single layers or
    /// levels, its first view included. That does not apply to an image with one level and no layers.
    pub fn level(&self, level: u32) -> Result<ImageView<'_, P, A>> {
        self.shape().part(level, 0)?;
        self.whole().map(|source| ImageView::new(source, level))
    }

    fn whole(&self) -> Result<Source<'a>> {
        match self.source {
            Source::Layer(link, _) if !self.shape().is_one_part() => {
                let arrays = link.fetch_whole(link.object().context().current()?)?;
                Ok(Source::Whole(arrays, &link.base().order))
            }
            source => Ok(source),
        }
    }

    /// The width, height and depth, in pixels. In a view of all layers, they are the depth.
    pub fn extent(&self) -> [u32; 3] {
        match self.source {
            Source::Layer(..) => self.shape().extent(self.level),
            Source::Whole(..) => self.shape().level_extent(self.level),
        }
    }

    /// All of it.
    pub fn region(&self) -> Region {
        Region { origin: [0; 3], extent: self.extent() }
    }

    /// A texture object for `tex2D`, or `tex3D` on a 3D texture; in a view of all layers, for
    /// `tex2DLayered` or `texCubemap`, unless there are several levels. It is made at most once in each mapping.
    pub fn texture(&self, sampling: Sampling) -> Result<TextureObject<'_>> {
        if self.kind().flags() != 0 && self.shape().levels > 1 {
            // NVIDIA's driver makes such an object, but it finds the wrong layers.
            return Err(Error::invalid(
                "self",
                "it has layers and several levels; use `mip_chain`",
            ));
        }
        let descriptor = sampling.descriptor(P::FORMAT, 1)?;
        let handle = self.with_objects(|objects| objects.texture(descriptor))?;
        Ok(TextureObject::new(handle, self.order()))
    }

    /// A texture object on all levels and layers, for `tex2DLod`, `texCubemapLod` and the like.
    ///
    /// Coordinates are always normalised. [`Filter::Linear`](crate::Filter::Linear) blends levels too.
    pub fn mip_chain(&self, sampling: Sampling) -> Result<TextureObject<'_>> {
        let sampling = sampling.normalized(true);
        let Source::Whole(arrays, order) = self.whole()? else { return self.texture(sampling) };
        let descriptor = sampling.descriptor(P::FORMAT, arrays.shape.levels)?;
        Ok(TextureObject::new(arrays.mip_chain(descriptor)?, order))
    }

    /// The view's `CUarray`, which is also a `cudaArray_t`, for another library.
    ///
    /// It is valid while the view is. Use it on the stream that the image was handed over on, and
    /// write to it only if the view is writable.
    pub fn raw_array(&self) -> Result<CUarray> {
        self.order().before_home_work();
        self.with_objects(|objects| Ok(objects.array().0 as CUarray))
    }

    fn shape(&self) -> ImageShape {
        match self.source {
            Source::Layer(link, _) => link.image.shape,
            Source::Whole(arrays, _) => arrays.shape,
        }
    }

    pub(super) fn order(&self) -> &'a StreamOrder {
        match self.source {
            Source::Layer(link, _) => &link.base().order,
            Source::Whole(_, order) => order,
        }
    }

    pub(super) fn kind(&self) -> ArrayKind {
        match self.source {
            Source::Layer(link, _) => link.part_kind(),
            Source::Whole(arrays, _) => arrays.kind(),
        }
    }

    pub(super) fn kernels(&self) -> &RowKernels {
        match self.source {
            Source::Layer(link, _) => &link.kernels,
            Source::Whole(arrays, _) => &arrays.kernels,
        }
    }

    pub(super) fn with_objects<R>(
        &self,
        action: impl FnOnce(&mut ArrayObjects) -> Result<R>,
    ) -> Result<R> {
        match self.source {
            Source::Layer(link, layer) => {
                link.with_objects(Part { level: self.level, layer }, action)
            }
            Source::Whole(arrays, _) => arrays.with_level(self.level, action),
        }
    }

    pub(super) fn surface_object(&self) -> Result<u64> {
        self.with_objects(ArrayObjects::surface)
    }
}

impl<P: Pixel> ImageView<'_, P, ReadWrite> {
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
