//! One texture that CUDA and GL take turns on, on one thread.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::{ImageView, Interop};
use crate::gl::{IfBound, ImageShape, Unbound};
use crate::layout::Pixel;
use crate::storage::{Contents, GlImage, Route, StorageHandle, Turns};
use crate::{Result, RowOrder};

impl Interop {
    /// Creates a zeroed [`SharedImage`], on the fastest route that works for its shape and format.
    ///
    /// It starts with clamped edges and linear filtering, or nearest for integer formats.
    pub fn create_shared_image<P: Pixel>(&self, shape: ImageShape) -> Result<SharedImage<P>> {
        let storage =
            self.images().create(self.enter()?, self.fastest_route()?, shape, P::FORMAT)?;
        let (turns, if_bound) = (Turns::new(&storage, []), self.if_bound());
        Ok(SharedImage { turns, storage, shape, if_bound, pixel: PhantomData })
    }
}

/// A texture that CUDA and GL take turns on, as they do on a [`SharedBuffer`](crate::SharedBuffer).
///
/// On [`Route::Shared`] it is one allocation under both APIs. The first image of each shape and
/// format is tested with a pattern, and is on [`Route::Mapped`] if the two APIs disagree about it.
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
    turns: Turns,
    storage: StorageHandle,
    shape: ImageShape,
    if_bound: IfBound,
    pixel: PhantomData<P>,
}

impl<P: Pixel> SharedImage<P> {
    /// The route in use.
    pub fn route(&self) -> Route {
        self.storage.route()
    }

    /// The kind, size and levels.
    pub fn shape(&self) -> ImageShape {
        self.shape
    }

    /// Hands the image to CUDA, after GL's commands so far have finished. It must be unbound,
    /// unless [`allow_bound`](crate::InteropBuilder::allow_bound) is set.
    ///
    /// The view is of level 0 with all its layers; [`level`](ImageView::level) reaches the others.
    pub fn for_cuda(&mut self, stream: &Arc<CudaStream>) -> Result<ImageView<'_, P>> {
        let gl = self.storage.object.context().enter()?;
        let mut unbound = Unbound::new(gl);
        unbound.add_image(self.storage.image()?, self.if_bound)?;
        ImageView::of(&self.turns.for_cuda(gl, 0, stream)?[0])
    }

    /// Hands the image to GL, after CUDA's work on it has finished.
    pub fn for_gl(&mut self) -> Result<GlImage<'_, P>> {
        self.turns.for_gl(self.storage.object.context().enter()?, Contents::Keep)?;
        GlImage::new(&self.storage)
    }

    /// Hands the image to GL, and replaces one layer of one level from the host.
    pub fn write(
        &mut self,
        level: u32,
        layer: u32,
        pixels: &[P::Element],
        order: RowOrder,
    ) -> Result<()> {
        self.for_gl()?;
        let gl = self.storage.object.context().current()?;
        self.storage.image()?.write_elements(gl, (level, layer), pixels, order)
    }
}

impl<P> Drop for SharedImage<P> {
    fn drop(&mut self) {
        self.turns.abandon();
    }
}
