//! What every kind of image has under its typed skin.

use std::sync::Arc;

use crate::gl::ImageShape;
use crate::storage::{Arrays, Resource};
use crate::{Element, PictureLayout, Result, RowOrder};

#[derive(Debug, Clone)]
pub(crate) struct ImageResource {
    pub resource: Resource,
    /// What a turn starts with.
    pub first: Arc<Arrays>,
    pub shape: ImageShape,
    /// Which end of the picture the image's row 0 is.
    pub origin: RowOrder,
}

impl ImageResource {
    pub(crate) fn new(resource: Resource) -> Result<Self> {
        let first = resource.storage.memory.arrays()?.clone();
        let shape = resource.storage.image()?.shape;
        Ok(Self { resource, first, shape, origin: RowOrder::BottomFirst })
    }

    /// Of a whole level.
    pub(crate) fn picture(&self, level: u32) -> PictureLayout {
        let mut picture = self.shape.picture(level, self.first.format);
        picture.row_order = picture.row_order.map(|_| self.origin);
        picture
    }

    /// Replaces one layer of one level from the host, through GL.
    pub(crate) fn write<T: Element>(
        &self,
        part: (u32, u32),
        pixels: &[T],
        order: RowOrder,
    ) -> Result<()> {
        let image = self.resource.storage.image()?;
        image.write_elements(self.resource.enter()?, part, pixels, order.relative_to(self.origin))
    }
}
