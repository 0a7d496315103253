//! GL textures and renderbuffers that CUDA can map.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::{Access, ImageResource, ImageView, Interop, MappedImage, ReadOnly, Untyped};
use crate::gl::{BoundImage, GlName, GlObject, Image, ImageShape, ImageTarget, Kind};
use crate::layout::{PictureLayout, Pixel, PixelFormat};
use crate::storage::{RegisterFlags, Resource, Turn, Usage};
use crate::{Error, Result, RowOrder};

impl Interop {
    /// Creates a zeroed texture or renderbuffer, and registers it.
    ///
    /// A texture starts with clamped edges and linear filtering, or nearest for integer formats.
    pub fn create_image<P: Pixel>(
        &self,
        shape: ImageShape,
        flags: RegisterFlags,
    ) -> Result<RegisteredImage<P>> {
        RegisteredImage::create(self, shape, P::FORMAT, flags)
    }

    /// [`create_image`](Self::create_image), with a format that is chosen at run time.
    pub fn create_untyped_image(
        &self,
        shape: ImageShape,
        format: PixelFormat,
        flags: RegisterFlags,
    ) -> Result<RegisteredImage<Untyped>> {
        RegisteredImage::create(self, shape, format, flags)
    }

    /// Registers a texture or renderbuffer of yours, whose format must be `P`. It is never deleted for you.
    ///
    /// A texture's base level must be 0, or CUDA would see none of its pixels. It may have only the
    /// first levels of a mip chain, and any maximum level.
    ///
    /// In a compatibility context, luminance, alpha and intensity textures are the `R…` types, and
    /// luminance-alpha the `Rg…` types. Three channels are `Rgb8`, `Srgb8` or `Rgb32F`. For any other
    /// format, use [`adopt_untyped_image`](Self::adopt_untyped_image).
    ///
    /// # Safety
    /// Until the result is dropped, you must not do these things, which no check can see:
    /// - delete the image, give it new storage of the same size and format, add mip levels to it,
    ///   or change its base or maximum level;
    /// - let GL use it while it is mapped, through a framebuffer, another texture unit or its name,
    ///   or with [`allow_bound`](crate::InteropBuilder::allow_bound) any binding;
    /// - register it again from a GL context that shares it, or outside this crate.
    pub unsafe fn adopt_image<P: Pixel>(
        &self,
        name: impl GlName<glow::Texture>,
        target: ImageTarget,
        flags: RegisterFlags,
    ) -> Result<RegisteredImage<P>> {
        let gl = self.enter()?;
        let object = GlObject::borrow(gl, target.kind(), name)?;
        RegisteredImage::new(self, Image::adopt(gl, object, target, Some(P::FORMAT))?, flags)
    }

    /// Registers a texture or renderbuffer of yours, in whatever format it has. With no `target` it
    /// is a texture, and GL is asked which kind.
    ///
    /// On desktop GL this also takes the textures that CUDA cannot map: depth, packed, signed
    /// normalised and compressed ones, and all with three channels. GL copies such a texture at each
    /// hand-over, in the smallest [`PixelFormat`] that holds its values; depth is `R32F`. Its view
    /// has all layers. A compressed texture can only be read.
    ///
    /// # Safety
    /// As for [`adopt_image`](Self::adopt_image).
    pub unsafe fn adopt_untyped_image(
        &self,
        name: impl GlName<glow::Texture>,
        target: Option<ImageTarget>,
        flags: RegisterFlags,
    ) -> Result<RegisteredImage<Untyped>> {
        let gl = self.enter()?;
        let object = GlObject::borrow(gl, target.map_or(Kind::Texture, ImageTarget::kind), name)?;
        let target = target.map_or_else(|| ImageTarget::of(gl, &object), Ok)?;
        RegisteredImage::new(self, Image::adopt(gl, object, target, None)?, flags)
    }
}

/// A GL texture or renderbuffer of format `P` that is registered with CUDA, once, until it is dropped.
///
/// ```no_run
/// # use cuda_gl_interop::cudarc::driver::{CudaFunction, LaunchConfig, PushKernelArg};
/// # use cuda_gl_interop::{ImageShape, Interop, RegisterFlags, Result, format::Rgba8};
/// # fn frame(interop: &Interop, kernel: &CudaFunction, config: LaunchConfig) -> Result<()> {
/// let stream = interop.cuda().new_stream()?;
/// let mut image = interop.create_image::<Rgba8>(ImageShape::texture_2d(640, 480), RegisterFlags::WRITE_DISCARD)?;
///
/// let mapped = image.map(&stream)?;
/// unsafe { stream.launch_builder(kernel).arg(&mapped.surface()?).launch(config) }?;
/// mapped.unmap()?;
///
/// let _bound = image.bind(0)?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct RegisteredImage<P> {
    pub(super) image: ImageResource,
    interop: Interop,
    pixel: PhantomData<P>,
}

impl<P> RegisteredImage<P> {
    fn create(
        interop: &Interop,
        shape: ImageShape,
        format: PixelFormat,
        flags: RegisterFlags,
    ) -> Result<Self> {
        Self::new(interop, Image::create(interop.enter()?, shape, format)?, flags)
    }

    fn new(interop: &Interop, image: Image, flags: RegisterFlags) -> Result<Self> {
        flags.check()?;
        let gl = interop.enter()?;
        let storage = interop.images().register(gl, image, interop.route(), flags)?;
        let image = ImageResource::new(Resource::new(gl, storage, flags, interop.if_bound())?)?;
        Ok(Self { image, interop: interop.clone(), pixel: PhantomData })
    }

    fn object(&self) -> &GlObject {
        &self.image.resource.storage.object
    }

    /// The kind, size and levels.
    pub fn shape(&self) -> ImageShape {
        self.image.shape
    }

    /// The format, size and row order of a mip level, with all its layers.
    pub fn picture(&self, level: u32) -> Result<PictureLayout> {
        self.shape().part(level, 0)?;
        Ok(self.image.picture(level))
    }

    /// Says which end of the picture the image's row 0 is. It is the bottom unless you say so here.
    ///
    /// Toolkits such as imgui, egui and VisPy keep pictures [`TopFirst`](RowOrder::TopFirst). Copies,
    /// conversions, `read` and `write` all follow this. A volume and a cube map have no top, and refuse it.
    pub fn set_row_order(&mut self, order: RowOrder) -> Result<()> {
        if self.image.picture(0).row_order.is_none() {
            return Err(Error::invalid("order", "a volume or a cube map has no top"));
        }
        self.image.origin = order;
        Ok(())
    }

    /// The GL name, for any GL binding. It changes when the image is resized.
    ///
    /// What you do with it falls under the contract of [`Interop::adopt_image`].
    pub fn gl_name(&self) -> u32 {
        self.object().name()
    }

    /// [`gl_name`](Self::gl_name) as glow's type, unless this is a renderbuffer.
    pub fn gl_texture(&self) -> Option<glow::Texture> {
        (self.shape().target != ImageTarget::Renderbuffer)
            .then(|| glow::NativeTexture(self.object().id()))
    }

    /// [`gl_name`](Self::gl_name) as glow's type, if this is a renderbuffer.
    pub fn gl_renderbuffer(&self) -> Option<glow::Renderbuffer> {
        (self.shape().target == ImageTarget::Renderbuffer)
            .then(|| glow::NativeRenderbuffer(self.object().id()))
    }

    /// Lends the image to CUDA. Work on the guard starts after GL's earlier commands, on any stream.
    pub fn map(&mut self, stream: &Arc<CudaStream>) -> Result<MappedImage<'_, P>> {
        let turn = Turn::of(&mut self.image.resource, Usage::Write, stream)?;
        Ok(self.guard(turn))
    }

    /// Lends the image to CUDA for reading only.
    pub fn map_read(&mut self, stream: &Arc<CudaStream>) -> Result<MappedImage<'_, P, ReadOnly>> {
        let turn = Turn::of(&mut self.image.resource, Usage::Read, stream)?;
        Ok(self.guard(turn))
    }

    /// For a copy of ours, whose guard ends inside our own call.
    pub(crate) fn map_even_if_bound(
        &mut self,
        stream: &Arc<CudaStream>,
    ) -> Result<MappedImage<'_, P, ReadOnly>> {
        let turn = Turn::of_even_if_bound(&mut self.image.resource, stream)?;
        Ok(self.guard(turn))
    }

    fn guard<A: Access>(&self, turn: Turn) -> MappedImage<'_, P, A> {
        MappedImage { view: ImageView::first(&self.image), turn: turn.into() }
    }

    /// Binds a texture to texture unit `unit`, or a renderbuffer to `GL_RENDERBUFFER`, until the
    /// guard is dropped. The active unit stays as it is.
    pub fn bind(&self, unit: u32) -> Result<BoundImage<'_>> {
        let binding = self.shape().target.binding();
        BoundImage::new(self.image.resource.enter()?, self.object(), binding, unit)
    }

    /// Replaces the image with a new, zeroed one of another shape, and registers that. On failure
    /// the old image stays as it was.
    ///
    /// The GL name changes, so attach it and set its parameters again. Adopted images are refused.
    pub fn resize(&mut self, shape: ImageShape) -> Result<()> {
        let ImageResource { resource, first, origin, .. } = &self.image;
        resource.enter()?;
        if shape != self.shape() {
            resource.check_owned()?;
            let mut resized = Self::create(&self.interop, shape, first.format, resource.flags)?;
            if resized.image.picture(0).row_order.is_some() {
                resized.image.origin = *origin;
            }
            *self = resized;
        }
        Ok(())
    }

    /// Unregisters now, and reports what a drop could not. After an error, the release is put off
    /// until the next call in its GL context.
    pub fn release(self) -> Result<()> {
        self.image.resource.release()
    }
}

impl<P: Pixel> RegisteredImage<P> {
    /// Copies one layer of one level to the host, through GL.
    pub fn read(&self, level: u32, layer: u32, order: RowOrder) -> Result<Vec<P::Element>> {
        let resource = &self.image.resource;
        let gl = resource.enter()?;
        let image = resource.storage.image()?;
        let read = |part, data: &mut [u8]| match image.read(gl, part, data) {
            // GLES reads through a framebuffer, which refuses some formats and unfinished mip chains.
            Err(Error::UnsupportedFormat { .. }) if resource.can_read_through_cuda() => {
                resource.read_through_cuda(gl, part, data)
            }
            result => result,
        };
        image.read_elements((level, layer), order.relative_to(self.image.origin), read)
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
