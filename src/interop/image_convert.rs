//! Image views as a side of a conversion.

use cudarc::driver::CudaStream;

use super::{Access, ImageView, MappedImage, ReadWrite};
use crate::convert::pixels::{PixelSide, Pixels};
use crate::convert::{PixelSource, PixelTarget};
use crate::cuda::{Queued, Stream};
use crate::error::Result;

impl<P, A: Access> PixelSource for &ImageView<'_, P, A> {}
impl<P> PixelTarget for &ImageView<'_, P, ReadWrite> {}

impl<P, A: Access> PixelSide for &ImageView<'_, P, A> {
    fn with_pixels(
        self,
        stream: &CudaStream,
        launch: impl FnOnce(&Pixels) -> Result<()>,
    ) -> Result<()> {
        let _bound = Stream::within(stream, self.order().home().context())?.bind()?;
        let handle = self.surface_object()?;
        let _queued = Queued(self.order().before_access(stream));
        launch(&Pixels { picture: self.picture(), handle, array: Some(self.kind()) })
    }
}

impl<P, A: Access> PixelSource for &MappedImage<'_, P, A> {}
impl<P> PixelTarget for &MappedImage<'_, P, ReadWrite> {}

impl<P, A: Access> PixelSide for &MappedImage<'_, P, A> {
    fn with_pixels(
        self,
        stream: &CudaStream,
        launch: impl FnOnce(&Pixels) -> Result<()>,
    ) -> Result<()> {
        (**self).with_pixels(stream, launch)
    }
}
