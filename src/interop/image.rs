//! GL textures and renderbuffers that CUDA can map.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::registration::Mapping;
use super::{
    Access, ImageLink, ImageView, Interop, Link, MappedImage, ReadOnly, RegisterFlags, Registered,
    Request,
};
use crate::cuda::Stream;
use crate::gl::{BoundImage, GlName, GlObject, Image, ImageShape, ImageTarget};
use crate::layout::Pixel;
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
        RegisteredImage::new(self, Image::create(self.enter()?, shape, P::FORMAT)?, flags)
    }

    /// Registers a texture or renderbuffer of yours, whose format must be `P`. It is never deleted for you.
    ///
    /// A texture's base level must be 0. In a compatibility context, luminance, alpha and intensity
    /// textures are the `R…` types, and luminance-alpha the `Rg…` types. Three channels are `Rgb8`,
    /// `Srgb8` or `Rgb32F`.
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
        RegisteredImage::new(
            self,
            Image::adopt(gl, GlObject::borrow(gl, target.kind(), name)?, target, P::FORMAT)?,
            flags,
        )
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
    pub(super) registered: Registered<ImageLink>,
    pixel: PhantomData<P>,
}

impl<P: Pixel> RegisteredImage<P> {
    fn new(interop: &Interop, image: Image, flags: RegisterFlags) -> Result<Self> {
        let link = ImageLink::register(interop, image, flags)?;
        Ok(Self { registered: Registered::new(interop, link), pixel: PhantomData })
    }

    fn image(&self) -> &Image {
        &self.registered.link().image
    }

    /// The kind, size and levels.
    pub fn shape(&self) -> ImageShape {
        self.image().shape
    }

    /// The GL name, for any GL binding. It changes when the image is resized.
    ///
    /// What you do with it falls under the contract of [`Interop::adopt_image`].
    pub fn gl_name(&self) -> u32 {
        self.image().object.name()
    }

    /// [`gl_name`](Self::gl_name) as glow's type, unless this is a renderbuffer.
    pub fn gl_texture(&self) -> Option<glow::Texture> {
        (self.shape().target != ImageTarget::Renderbuffer)
            .then(|| glow::NativeTexture(self.image().object.id()))
    }

    /// [`gl_name`](Self::gl_name) as glow's type, if this is a renderbuffer.
    pub fn gl_renderbuffer(&self) -> Option<glow::Renderbuffer> {
        (self.shape().target == ImageTarget::Renderbuffer)
            .then(|| glow::NativeRenderbuffer(self.image().object.id()))
    }

    /// Lends the image to CUDA. Work on the guard starts after GL's earlier commands, on any stream.
    pub fn map(&mut self, stream: &Arc<CudaStream>) -> Result<MappedImage<'_, P>> {
        self.map_as(Request::Write, stream)
    }

    /// Lends the image to CUDA for reading only.
    pub fn map_read(&mut self, stream: &Arc<CudaStream>) -> Result<MappedImage<'_, P, ReadOnly>> {
        self.map_as(Request::Read, stream)
    }

    pub(crate) fn map_as<A: Access>(
        &mut self,
        request: Request,
        stream: &Arc<CudaStream>,
    ) -> Result<MappedImage<'_, P, A>> {
        self.registered.map(request, stream)?;
        Ok(MappedImage {
            view: ImageView::first(self.registered.link()),
            mapping: Mapping::new(self.registered.link()),
        })
    }

    /// Binds a texture to texture unit `unit`, or a renderbuffer to `GL_RENDERBUFFER`, until the
    /// guard is dropped. The active unit stays as it is.
    pub fn bind(&self, unit: u32) -> Result<BoundImage<'_>> {
        let binding = self.shape().target.binding();
        BoundImage::new(self.registered.enter()?, &self.image().object, binding, unit)
    }

    /// Copies one layer of one level to the host, through GL.
    pub fn read(&self, level: u32, layer: u32, order: RowOrder) -> Result<Vec<P::Element>> {
        let (gl, link) = (self.registered.enter()?, self.registered.link());
        link.image.read_elements((level, layer), order, |part, data| {
            match link.image.read(gl, part, data) {
                // GLES reads through a framebuffer, which refuses some formats and unfinished mip chains.
                Err(refusal @ Error::UnsupportedFormat { .. }) => {
                    let read = |registration: &_, stream: Stream<'_>| {
                        link.read_mapped(registration, part, data, stream)
                    };
                    self.registered.while_mapped(read).unwrap_or(Err(refusal))
                }
                result => result,
            }
        })
    }

    /// Replaces one layer of one level from the host, through GL.
    pub fn write(
        &mut self,
        level: u32,
        layer: u32,
        pixels: &[P::Element],
        order: RowOrder,
    ) -> Result<()> {
        self.image().write_elements(self.registered.enter()?, (level, layer), pixels, order)
    }

    /// Replaces the image with a new, zeroed one of another shape, and registers that. On failure
    /// the old image stays as it was.
    ///
    /// The GL name changes, so attach it and set its parameters again. Adopted images are refused.
    pub fn resize(&mut self, shape: ImageShape) -> Result<()> {
        self.registered.enter()?;
        if shape != self.shape() {
            self.registered.check_owned()?;
            *self =
                self.registered.interop.create_image(shape, self.registered.link().base().flags)?;
        }
        Ok(())
    }

    /// Unregisters now, and reports what a drop could not. After an error, the release is put off
    /// until the next call in its GL context.
    pub fn release(self) -> Result<()> {
        self.registered.release()
    }
}
