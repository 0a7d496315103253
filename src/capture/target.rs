//! A render target whose attachments CUDA reads where GL drew them.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use crate::gl::{
    Attachment, Gl, GlObject, IfBound, Image, ImageShape, ImageTarget, Packer, Unbound, framebuffer,
};
use crate::interop::{ImageView, Interop, ReadOnly};
use crate::layout::pixel::types::{R32F, R32Ui};
use crate::layout::{Pixel, PixelFormat};
use crate::storage::{Contents, GlImage, Route, StorageHandle, Turns};
use crate::{Error, Result};

bitflags::bitflags! {
    /// What a [`RenderTarget`] has besides colour.
    #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
    pub struct TargetParts: u32 {
        /// A `GL_DEPTH_COMPONENT32F` depth buffer.
        const DEPTH = 0x1;
        /// A `GL_R32UI` image, which a fragment shader writes at location 1.
        const IDS = 0x2;
    }
}

impl Interop {
    /// Creates a zeroed [`RenderTarget`]. `shape` is a 2D texture, an array or a cube map, with one level.
    pub fn create_render_target<P: Pixel>(
        &self,
        shape: ImageShape,
        parts: TargetParts,
    ) -> Result<RenderTarget<P>> {
        if shape.levels != 1
            || !(shape.target == ImageTarget::Texture2d || shape.target.is_layered())
        {
            return Err(Error::invalid(
                "shape",
                "it must be a 2D texture, an array or a cube map, with one level",
            ));
        }
        let (gl, route) = (self.enter()?, self.fastest_route()?);
        let create = |format| self.images().create(gl, route, shape, format);
        let color = create(P::FORMAT)?;
        let ids = parts.contains(TargetParts::IDS).then(|| create(R32Ui::FORMAT)).transpose()?;
        let (mut depth, mut unshared_depth) = (None, None);
        if parts.contains(TargetParts::DEPTH) {
            if route == Route::Shared {
                depth = self.images().share(gl, shape, PixelFormat::DEPTH)?;
            }
            if depth.is_none() {
                unshared_depth = Some(Image::create(gl, shape, PixelFormat::DEPTH)?);
                depth = Some(create(R32F::FORMAT)?);
            }
        }
        let turns = Turns::new(&color, [ids, depth].into_iter().flatten());
        let mut target = RenderTarget {
            layers: Vec::new(),
            layered: None,
            turns,
            unshared_depth,
            packer: Packer::default(),
            shape,
            parts,
            if_bound: self.if_bound(),
            is_lent: false,
            pixel: PhantomData,
        };
        let layers = (0..shape.layers).map(|layer| target.new_framebuffer(gl, Some(layer)));
        target.layers = layers.collect::<Result<_>>()?;
        Ok(target)
    }
}

/// Colour, depth and ids, with any number of layers, that GL draws into and CUDA then reads.
///
/// On [`Route::Shared`] CUDA reads the very memory that GL drew into. On the other routes GL first
/// copies the depth, which CUDA cannot register. Each hand-over waits, on the host, for the other
/// side's work, and there is one for all parts and layers.
///
/// ```no_run
/// # use cuda_gl_interop::glow::{self, HasContext};
/// # use cuda_gl_interop::{ImageShape, Interop, Result, TargetParts, format::Rgba8};
/// # fn frame(interop: &Interop) -> Result<()> {
/// # let stream = interop.cuda().new_stream()?;
/// let shape = ImageShape::array_2d(128, 128, 64);
/// let mut target = interop.create_render_target::<Rgba8>(shape, TargetParts::DEPTH)?;
/// for camera in 0..64 {
///     unsafe { interop.gl().bind_framebuffer(glow::FRAMEBUFFER, Some(target.framebuffer(camera)?)) };
///     // Draw here.
/// }
/// let views = target.for_cuda(&stream)?;
/// // Give `&views.color` and `&views.depth` to a `Converter`.
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct RenderTarget<P> {
    // The framebuffers are deleted first, since they would keep the textures' memory.
    layers: Vec<GlObject>,
    layered: Option<GlObject>,
    /// Colour, then ids and depth where there are any.
    turns: Turns,
    /// What GL draws depth into, where CUDA can only have a copy.
    unshared_depth: Option<Image>,
    packer: Packer,
    shape: ImageShape,
    parts: TargetParts,
    if_bound: IfBound,
    is_lent: bool,
    pixel: PhantomData<P>,
}

/// A [`RenderTarget`] in CUDA's hands. Each view has all layers.
#[derive(Debug)]
#[non_exhaustive]
pub struct TargetViews<'a, P> {
    /// The colour.
    pub color: ImageView<'a, P, ReadOnly>,
    /// Window-space depth from 0 to 1, if the target has it.
    pub depth: Option<ImageView<'a, R32F, ReadOnly>>,
    /// The ids, if the target has them.
    pub ids: Option<ImageView<'a, R32Ui, ReadOnly>>,
}

impl<P: Pixel> RenderTarget<P> {
    /// The kind and size.
    pub fn shape(&self) -> ImageShape {
        self.shape
    }

    /// The slowest route that any of its parts is on.
    pub fn route(&self) -> Route {
        let mut routes = self.turns.parts().iter().map(|part| part.route());
        let unshared = self.unshared_depth.as_ref().map(|_| Route::Mapped);
        routes.find(|&route| route != Route::Shared).or(unshared).unwrap_or(Route::Shared)
    }

    /// Hands the target to GL, and gives the framebuffer of one layer. Its plain name is `.0.get()`.
    ///
    /// The name never changes, but call this again before drawing after each
    /// [`for_cuda`](Self::for_cuda); until then a capture of it is an error. Do not change the
    /// framebuffer's attachments.
    pub fn framebuffer(&mut self, layer: u32) -> Result<glow::Framebuffer> {
        self.shape.part(0, layer)?;
        self.hand_to_gl()?;
        Ok(glow::NativeFramebuffer(self.layers[layer as usize].id()))
    }

    /// The same for all layers at once, which a shader chooses among with `gl_Layer`. GLES needs version 3.2.
    pub fn layered_framebuffer(&mut self) -> Result<glow::Framebuffer> {
        let color = self.hand_to_gl()?;
        let kept = self.layered.take();
        let gl = color.object.context().current()?;
        let layered = kept.map_or_else(|| self.new_framebuffer(gl, None), Ok)?;
        Ok(glow::NativeFramebuffer(self.layered.insert(layered).id()))
    }

    /// Hands the target to GL, and gives the colour texture, to show it.
    pub fn color(&mut self) -> Result<GlImage<'_, P>> {
        self.hand_to_gl()?;
        GlImage::new(&self.turns.parts()[0])
    }

    /// Hands the target to CUDA, after GL's commands so far have finished.
    pub fn for_cuda(&mut self, stream: &Arc<CudaStream>) -> Result<TargetViews<'_, P>> {
        let color = self.turns.parts()[0].clone();
        let gl = color.object.context().enter()?;
        let mut unbound = Unbound::new(gl);
        unbound.add_image(color.image()?, self.if_bound)?;
        if let (Some(_), Some(copy)) = (&self.unshared_depth, self.turns.parts().last())
            && self.turns.is_with_gl()
        {
            // A call that failed half-way may have left it mapped.
            let copy = copy.clone();
            self.hand_to_gl()?;
            for (framebuffer, layer) in self.layers.iter().zip(0..) {
                self.packer.fill(
                    gl,
                    Attachment::depth(framebuffer.name()),
                    copy.image()?,
                    layer,
                )?;
            }
        }
        self.set_lent(true);
        let accesses = self.turns.for_cuda(gl, 0, stream)?;
        let part = |flag, index| accesses.get(index).filter(|_| self.parts.contains(flag));
        Ok(TargetViews {
            color: ImageView::of(&accesses[0])?,
            depth: part(TargetParts::DEPTH, accesses.len() - 1).map(ImageView::of).transpose()?,
            ids: part(TargetParts::IDS, 1).map(ImageView::of).transpose()?,
        })
    }

    /// Returns the colour's storage.
    fn hand_to_gl(&mut self) -> Result<StorageHandle> {
        let color = self.turns.parts()[0].clone();
        self.turns.for_gl(color.object.context().enter()?, Contents::Discard)?;
        self.set_lent(false);
        Ok(color)
    }

    fn new_framebuffer(&self, gl: Gl<'_>, layer: Option<u32>) -> Result<GlObject> {
        let mut images =
            self.turns.parts().iter().map(|part| part.image()).collect::<Result<Vec<_>>>()?;
        if let (Some(drawn), Some(copy)) = (&self.unshared_depth, images.last_mut()) {
            *copy = drawn;
        }
        framebuffer::create(gl, &images, layer)
    }
}

impl<P> RenderTarget<P> {
    /// Tells captures, since GL reads undefined pixels from a mapped texture.
    fn set_lent(&mut self, is_lent: bool) {
        if std::mem::replace(&mut self.is_lent, is_lent) != is_lent {
            for framebuffer in self.layers.iter().chain(&self.layered) {
                let (mut lent, name) =
                    (framebuffer.context().lent_framebuffers.borrow_mut(), framebuffer.name());
                _ = if is_lent { lent.insert(name) } else { lent.remove(&name) };
            }
        }
    }
}

impl<P> Drop for RenderTarget<P> {
    fn drop(&mut self) {
        self.set_lent(false);
        self.turns.abandon();
    }
}
