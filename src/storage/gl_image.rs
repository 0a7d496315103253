//! The GL side of a texture that this crate made and hands over itself.

use std::marker::PhantomData;

use super::StorageHandle;
use crate::gl::{BoundImage, Gl, GlObject, ImageShape};
use crate::layout::Pixel;
use crate::{PictureLayout, Result, RowOrder};

/// A GL texture of format `P` that is GL's for now: of a channel's frame or slot, a shared image or
/// a render target.
///
/// Use its name in GL calls only while you hold it. Afterwards CUDA may be writing to it, and the
/// next frame may be in another texture.
#[derive(Debug)]
pub struct GlImage<'a, P> {
    storage: &'a StorageHandle,
    shape: ImageShape,
    picture: PictureLayout,
    pixel: PhantomData<P>,
}

impl<'a, P> GlImage<'a, P> {
    pub(crate) fn new(storage: &'a StorageHandle) -> Result<Self> {
        let image = storage.image()?;
        Ok(Self { storage, shape: image.shape, picture: image.picture(), pixel: PhantomData })
    }

    fn object(&self) -> &'a GlObject {
        &self.storage.object
    }

    pub(crate) fn enter(&self) -> Result<Gl<'a>> {
        self.object().context().enter()
    }

    /// The kind, size and levels.
    pub fn shape(&self) -> ImageShape {
        self.shape
    }

    /// The format, size and row order of level 0.
    pub fn picture(&self) -> PictureLayout {
        self.picture
    }

    /// The GL name, for any GL binding.
    pub fn gl_name(&self) -> u32 {
        self.object().name()
    }

    /// [`gl_name`](Self::gl_name) as glow's type.
    pub fn gl_texture(&self) -> glow::Texture {
        glow::NativeTexture(self.object().id())
    }

    /// Binds the texture to texture unit `unit` until the guard is dropped.
    pub fn bind(&self, unit: u32) -> Result<BoundImage<'a>> {
        BoundImage::new(self.enter()?, self.object(), self.shape.target.binding(), unit)
    }
}

impl<P: Pixel> GlImage<'_, P> {
    /// Copies one layer of one level to the host, through GL.
    pub fn read(&self, level: u32, layer: u32, order: RowOrder) -> Result<Vec<P::Element>> {
        let gl = self.enter()?;
        let image = self.storage.image()?;
        image.read_elements((level, layer), order, |part, data| image.read(gl, part, data))
    }
}
