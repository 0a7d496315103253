//! One texture that CUDA and GL take turns on, on one thread.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::{ImageResource, ImageView, Interop};
use crate::gl::ImageShape;
use crate::layout::Pixel;
use crate::storage::{GlImage, RegisterFlags, Resource, Route, Turn, Usage};
use crate::{PictureLayout, Result, RowOrder};

impl Interop {
    /// Creates a zeroed [`SharedImage`], on the fastest route that works for its shape and format.
    ///
    /// It starts with clamped edges and linear filtering, or nearest for integer formats.
    pub fn create_shared_image<P: Pixel>(&self, shape: ImageShape) -> Result<SharedImage<P>> {
        let gl = self.enter()?;
        let storage = self.images().create(gl, self.fastest_route()?, shape, P::FORMAT)?;
        let resource = Resource::new(gl, storage, RegisterFlags::NONE, self.if_bound())?;
        Ok(SharedImage { image: ImageResource::new(resource)?, pixel: PhantomData })
    }
}

/// A texture that CUDA and GL take turns on, as they do on a [`SharedBuffer`](crate::SharedBuffer).
///
/// On [`Route::Shared`] it is one allocation under both APIs. The first image of each shape and
/// format is tested with a pattern, and is on [`Route::Mapped`] if the two APIs disagree about it.
///
/// That test takes an upload and two reads. Rectangle textures and formats of three channels are
/// never Shared. Each hand-over waits for the other side; to overlap the two, use
/// [`cuda_to_gl_images`](crate::channel::cuda_to_gl_images).
///
/// ```no_run
/// # use cuda_gl_interop::cudarc::driver::{CudaFunction, LaunchConfig, PushKernelArg};
/// # use cuda_gl_interop::{ImageShape, Interop, Result, format::R16F};
/// # fn frame(interop: &Interop, kernel: &CudaFunction, config: LaunchConfig) -> Result<()> {
/// # let stream = interop.cuda().new_stream()?;
/// let mut field = interop.create_shared_image::<R16F>(ImageShape::texture_3d(128, 128, 128))?;
/// let view = field.for_cuda(&stream)?;
/// unsafe { stream.launch_builder(kernel).arg(&view.surface()?).launch(config) }?;
/// let _bound = field.for_gl()?.bind(0)?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct SharedImage<P> {
    image: ImageResource,
    pixel: PhantomData<P>,
}

impl<P: Pixel> SharedImage<P> {
    /// The route in use.
    pub fn route(&self) -> Route {
        self.image.resource.storage.route()
    }

    /// The kind, size and levels.
    pub fn shape(&self) -> ImageShape {
        self.image.shape
    }

    /// The format, size and row order of level 0.
    pub fn picture(&self) -> PictureLayout {
        self.image.picture(0)
    }

    /// Lends the image to CUDA, after GL's commands so far, until the view is dropped. It must be
    /// unbound, unless [`allow_bound`](crate::InteropBuilder::allow_bound) is set.
    ///
    /// The view is of level 0 with all its layers; [`level`](ImageView::level) reaches the others.
    pub fn for_cuda(&mut self, stream: &Arc<CudaStream>) -> Result<ImageView<'_, P>> {
        let turn = Turn::of(&mut self.image.resource, Usage::Write, stream)?;
        Ok(ImageView::guarding(&self.image, turn))
    }

    /// The image for GL, after CUDA's work on it. This ends the turn of a view that is still in scope.
    pub fn for_gl(&mut self) -> Result<GlImage<'_, P>> {
        self.image.resource.enter()?;
        GlImage::new(&self.image.resource.storage)
    }

    /// Replaces one layer of one level from the host, through GL.
    pub fn write(
        &mut self,
        level: u32,
        layer: u32,
        pixels: &[P::Element],
        order: RowOrder,
    ) -> Result<()> {
        self.image.write((level, layer), pixels, order)
    }
}
