//! A render target whose attachments CUDA reads where GL drew them.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use crate::gl::{Attachment, Gl, GlObject, Image, ImageShape, ImageTarget, Packer, framebuffer};
use crate::interop::batch::Mappable;
use crate::interop::batch::sealed::{Member, Token};
use crate::interop::owned::Lendable;
use crate::interop::owned::sealed::{Held, Kind, Lend};
use crate::interop::{ImageResource, ImageView, Interop, ReadOnly, Untyped};
use crate::layout::pixel::types::{R32F, R32Ui};
use crate::layout::{PictureLayout, Pixel, PixelFormat};
use crate::storage::{Batch, GlImage, RegisterFlags, Resource, Route, Turn, Usage};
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
    /// Creates a [`RenderTarget`] whose colour and ids are 0 and whose depth is 1. `shape` is a 2D
    /// texture, an array or a cube map, with one level.
    pub fn create_render_target<P: Pixel>(
        &self,
        shape: ImageShape,
        parts: TargetParts,
    ) -> Result<RenderTarget<P>> {
        RenderTarget::new(self, shape, P::FORMAT, parts)
    }

    /// [`create_render_target`](Self::create_render_target), with a format that is chosen at run time.
    pub fn create_untyped_render_target(
        &self,
        shape: ImageShape,
        format: PixelFormat,
        parts: TargetParts,
    ) -> Result<RenderTarget<Untyped>> {
        RenderTarget::new(self, shape, format, parts)
    }
}

/// Colour, depth and ids, with any number of layers, that GL draws into and CUDA then reads.
///
/// There is one hand-over for all parts and layers. On [`Route::Shared`] CUDA reads the very memory
/// that GL drew into, and each hand-over waits on the host for the other side's work. On the other
/// routes GL first copies the depth, which CUDA cannot register.
///
/// Colour is the shader's output 0, and ids are output 1. Set the viewport and the depth test
/// yourself. Clear ids with `glClearBufferuiv`, since `glClear` leaves integers undefined. There is
/// no stencil and no multisampling; for those, use a [`Capture`](crate::Capture).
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
    color: ImageResource,
    depth: Option<ImageResource>,
    ids: Option<ImageResource>,
    /// What GL draws depth into, where CUDA can only have a copy.
    unshared_depth: Option<Image>,
    packer: Packer,
    pixel: PhantomData<P>,
}

/// A [`RenderTarget`] in CUDA's hands. Each view has all layers.
///
/// Dropping the last of the views gives the target back to GL.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the target goes back to GL when these are dropped"]
pub struct TargetViews<'a, P> {
    /// The colour.
    pub color: ImageView<'a, P, ReadOnly>,
    /// Window-space depth from 0 to 1, if the target has it.
    pub depth: Option<ImageView<'a, R32F, ReadOnly>>,
    /// The ids, if the target has them.
    pub ids: Option<ImageView<'a, R32Ui, ReadOnly>>,
}

impl<P> RenderTarget<P> {
    fn new(
        interop: &Interop,
        shape: ImageShape,
        format: PixelFormat,
        parts: TargetParts,
    ) -> Result<Self> {
        let is_drawable = shape.target == ImageTarget::Texture2d || shape.target.is_layered();
        if shape.levels != 1 || !is_drawable {
            let problem = "it must be a 2D texture, an array or a cube map, with one level";
            return Err(Error::invalid("shape", problem));
        }
        let gl = interop.enter()?;
        let route = interop.fastest_route()?;
        let create = |format| interop.images().create(gl, route, shape, format);
        let private =
            |storage| ImageResource::new(Resource::private(storage, RegisterFlags::READ_ONLY)?);
        let color =
            Resource::new(gl, create(format)?, RegisterFlags::READ_ONLY, interop.if_bound())?;
        let mut target = Self {
            layers: Vec::new(),
            layered: None,
            color: ImageResource::new(color)?,
            depth: None,
            ids: None,
            unshared_depth: None,
            packer: Packer::default(),
            pixel: PhantomData,
        };
        if parts.contains(TargetParts::IDS) {
            target.ids = Some(private(create(PixelFormat::R32UI)?)?);
        }
        if parts.contains(TargetParts::DEPTH) {
            let shared = match route {
                Route::Shared => interop.images().share(gl, shape, PixelFormat::DEPTH)?,
                _ => None,
            };
            if let Some(shared) = shared {
                shared.image()?.clear(gl)?;
                target.depth = Some(private(shared)?);
            } else {
                target.unshared_depth = Some(Image::create(gl, shape, PixelFormat::DEPTH)?);
                target.depth = Some(private(create(PixelFormat::R32F)?)?);
            }
        }
        for layer in 0..shape.layers {
            target.layers.push(target.new_framebuffer(gl, Some(layer))?);
        }
        Ok(target)
    }

    fn parts(&self) -> impl Iterator<Item = &ImageResource> + Clone {
        [&self.color].into_iter().chain(&self.ids).chain(&self.depth)
    }

    /// The kind and size.
    pub fn shape(&self) -> ImageShape {
        self.color.shape
    }

    /// The format, size and row order of the colour. Depth is `R32F`, and ids are `R32UI`.
    pub fn picture(&self) -> PictureLayout {
        self.color.picture(0)
    }

    /// The slowest route that any of its parts is on.
    pub fn route(&self) -> Route {
        let mut routes = self.parts().map(|part| part.resource.storage.route());
        let unshared = self.unshared_depth.as_ref().map(|_| Route::Mapped);
        routes.find(|&route| route != Route::Shared).or(unshared).unwrap_or(Route::Shared)
    }

    /// The framebuffer of one layer. Its plain name is `.0.get()`, and never changes.
    ///
    /// This ends the turn of views that are still in scope. Do not change the framebuffer's attachments.
    pub fn framebuffer(&mut self, layer: u32) -> Result<glow::Framebuffer> {
        self.shape().part(0, layer)?;
        self.enter()?;
        Ok(glow::NativeFramebuffer(self.layers[layer as usize].id()))
    }

    /// The same for all layers at once, which a shader chooses among with `gl_Layer`. GLES needs version 3.2.
    pub fn layered_framebuffer(&mut self) -> Result<glow::Framebuffer> {
        let gl = self.enter()?;
        if let Some(layered) = &self.layered {
            return Ok(glow::NativeFramebuffer(layered.id()));
        }
        let layered = self.new_framebuffer(gl, None)?;
        Ok(glow::NativeFramebuffer(self.layered.insert(layered).id()))
    }

    /// The colour texture, to show it. This too ends the turn of views that are still in scope.
    pub fn color(&mut self) -> Result<GlImage<'_, P>> {
        self.enter()?;
        GlImage::new(&self.color.resource.storage)
    }

    /// Lends the target to CUDA, after GL's commands so far, until the views are dropped.
    pub fn for_cuda(&mut self, stream: &Arc<CudaStream>) -> Result<TargetViews<'_, P>> {
        let context = self.color.resource.storage.object.context().clone();
        let mut batch = Batch::new(context.enter()?, stream);
        self.add_to(&mut batch)?;
        let turn = batch.begin()?;
        Ok(self.views_in(Some(&turn)))
    }

    /// With a `turn`, each view is a guard of it.
    fn views_in(&self, turn: Option<&Turn>) -> TargetViews<'_, P> {
        fn view<'a, P>(
            image: &'a ImageResource,
            turn: Option<&Turn>,
        ) -> ImageView<'a, P, ReadOnly> {
            match turn {
                Some(turn) => ImageView::guarding(image, turn.clone()),
                None => ImageView::first(image),
            }
        }
        TargetViews {
            color: view(&self.color, turn),
            depth: self.depth.as_ref().map(|depth| view(depth, turn)),
            ids: self.ids.as_ref().map(|ids| view(ids, turn)),
        }
    }

    fn add_to(&mut self, batch: &mut Batch<'_>) -> Result<()> {
        let gl = batch.gl_of(&self.color.resource)?;
        self.reclaim(gl)?;
        for part in [&mut self.color].into_iter().chain(&mut self.ids).chain(&mut self.depth) {
            batch.add(&mut part.resource, Usage::Read)?;
        }
        if let (Some(_), Some(copy)) = (&self.unshared_depth, &self.depth) {
            let copy = copy.resource.storage.image()?;
            for (framebuffer, layer) in self.layers.iter().zip(0..) {
                Attachment::depth(framebuffer.name()).fill(gl, &mut self.packer, copy, layer)?;
            }
        }
        Ok(())
    }

    fn enter(&self) -> Result<Gl<'_>> {
        let gl = self.color.resource.storage.object.context().enter()?;
        self.reclaim(gl)?;
        Ok(gl)
    }

    fn reclaim(&self, gl: Gl<'_>) -> Result<()> {
        Resource::end_turns(gl, self.parts().map(|part| &part.resource))
    }

    fn new_framebuffer(&self, gl: Gl<'_>, layer: Option<u32>) -> Result<GlObject> {
        let images = self.parts().map(|part| part.resource.storage.image());
        let mut images = images.collect::<Result<Vec<_>>>()?;
        if let (Some(drawn), Some(copy)) = (&self.unshared_depth, images.last_mut()) {
            *copy = drawn;
        }
        framebuffer::create(gl, &images, layer)
    }
}

impl<P> Mappable for &mut RenderTarget<P> {
    type Views<'a>
        = TargetViews<'a, P>
    where
        Self: 'a;
}

impl<P> Member for &mut RenderTarget<P> {
    fn join(&mut self, _: Token, batch: &mut Batch<'_>) -> Result<()> {
        self.add_to(batch)
    }

    fn views(&mut self, _: Token) -> <Self as Mappable>::Views<'_> {
        self.views_in(None)
    }
}

impl<P> Lendable for RenderTarget<P> {}

impl<P> Lend for RenderTarget<P> {
    fn lend(&mut self, _: Token, batch: &mut Batch<'_>, usage: Usage) -> Result<Held> {
        if usage != Usage::Read {
            return Err(Error::invalid("usage", "a render target can only be read"));
        }
        self.add_to(batch)?;
        let Self { color, depth, ids, .. } = self;
        Ok(Held(Kind::Target { color: color.clone(), depth: depth.clone(), ids: ids.clone() }))
    }
}
