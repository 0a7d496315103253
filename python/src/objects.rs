//! Buffers, images, captures and render targets, each behind one type whatever its format.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::{
    Attachment, Capture, ImageShape, RegisteredBuffer, RegisteredImage, RenderTarget, RowOrder,
};
use pyo3::prelude::*;

use crate::conversion::Job;
use crate::device::Device;
use crate::dtype;
use crate::error::{Failure, Result, usage};
use crate::formats::{Batch, Format, Views};
use crate::owner::Owner;

/// Finds a picture among a mapping's views, and converts it.
type Convert = Box<dyn for<'a> Fn(Views<'a, Batch<'a>>, Job<'_>) -> Result<()>>;

/// How an object is reached while it is mapped.
pub enum Member<'a> {
    Buffer(usize),
    Picture(Convert),
    /// It has a hand-over of its own.
    Target(&'a mut dyn Target),
}

pub trait Object {
    fn join<'a>(&'a mut self, batch: &mut Batch<'a>) -> Result<Member<'a>>;

    fn as_target(&mut self) -> Option<&mut dyn Target> {
        None
    }
}

pub trait Target {
    /// Hands it to GL, and gives a layer's framebuffer, or that of all layers.
    fn framebuffer_name(&mut self, layer: Option<u32>) -> Result<u32>;
    /// Hands it to GL too.
    fn texture_name(&mut self) -> Result<u32>;
    fn convert(&mut self, part: &str, stream: &Arc<CudaStream>, job: Job<'_>) -> Result<()>;
}

impl Object for RegisteredBuffer<u8> {
    fn join<'a>(&'a mut self, batch: &mut Batch<'a>) -> Result<Member<'a>> {
        batch.0.push(self);
        Ok(Member::Buffer(batch.0.len() - 1))
    }
}

impl<P: Format> Object for RegisteredImage<P> {
    fn join<'a>(&'a mut self, batch: &mut Batch<'a>) -> Result<Member<'a>> {
        let (images, has_layers) = (&mut P::group(batch).0, self.shape().layers > 1);
        let index = images.len();
        images.push(self);
        Ok(Member::Picture(Box::new(move |views, job| {
            let (image, level) = (&P::views(views).0[index], job.conversion.level);
            job.on(&if has_layers { image.level(level) } else { image.at(level, 0) }?)
        })))
    }
}

impl<P: Format> Object for (Capture<P>, Attachment) {
    fn join<'a>(&'a mut self, batch: &mut Batch<'a>) -> Result<Member<'a>> {
        // The conversion turns the rows over for nothing, which would cost GL a pass.
        const ORDER: RowOrder = RowOrder::BottomFirst;
        let (captures, size) = (&mut P::group(batch).1, self.0.size());
        let index = captures.len();
        captures.push(self.0.pack(self.1, ORDER)?);
        Ok(Member::Picture(Box::new(move |views, job| {
            job.on_read_only((&P::views(views).1[index], P::PIXEL, size, ORDER))
        })))
    }
}

impl<P: Format> Object for RenderTarget<P> {
    fn join<'a>(&'a mut self, _: &mut Batch<'a>) -> Result<Member<'a>> {
        Ok(Member::Target(self))
    }

    fn as_target(&mut self) -> Option<&mut dyn Target> {
        Some(self)
    }
}

impl<P: Format> Target for RenderTarget<P> {
    fn framebuffer_name(&mut self, layer: Option<u32>) -> Result<u32> {
        let framebuffer = match layer {
            Some(layer) => self.framebuffer(layer),
            None => self.layered_framebuffer(),
        };
        Ok(framebuffer?.0.get())
    }

    fn texture_name(&mut self) -> Result<u32> {
        Ok(self.color()?.gl_name())
    }

    fn convert(&mut self, part: &str, stream: &Arc<CudaStream>, job: Job<'_>) -> Result<()> {
        let views = self.for_cuda(stream)?;
        match (part, &views.depth, &views.ids) {
            ("color", ..) => job.on_read_only(&views.color),
            ("depth", Some(depth), _) => job.on_read_only(depth),
            ("ids", _, Some(ids)) => job.on_read_only(ids),
            _ => usage(format!("the render target was made without {part}")),
        }
    }
}

/// A mapping borrows it.
pub type Shared = Rc<RefCell<dyn Object>>;

pub fn is_mapped() -> Failure {
    Failure::Usage("it is mapped; leave its `with` block first".into())
}

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct GlObject {
    pub object: Owner<Shared>,
    /// 0 for a capture or a render target.
    #[pyo3(get)]
    gl_name: u32,
    /// A buffer's width is its size in bytes. A picture's depth counts its layers, faces or slices.
    #[pyo3(get)]
    extent: (usize, usize, usize),
    #[pyo3(get)]
    is_volume: bool,
    #[pyo3(get)]
    format: &'static str,
    #[pyo3(get)]
    dtype: &'static str,
    #[pyo3(get)]
    channels: usize,
}

impl GlObject {
    pub fn buffer(device: &'static Device, buffer: RegisteredBuffer<u8>) -> Self {
        let (gl_name, extent) = (buffer.gl_name(), (buffer.len(), 1, 1));
        let object = Owner::<Shared>::of_this_thread(device, Rc::new(RefCell::new(buffer)));
        Self { object, gl_name, extent, is_volume: false, format: "", dtype: "uint8", channels: 1 }
    }

    pub fn picture<P: Format>(
        device: &'static Device,
        gl_name: u32,
        shape: ImageShape,
        picture: impl Object + 'static,
    ) -> Self {
        Self {
            object: Owner::<Shared>::of_this_thread(device, Rc::new(RefCell::new(picture))),
            gl_name,
            extent: (
                shape.width as usize,
                shape.height as usize,
                shape.depth.max(shape.layers) as usize,
            ),
            is_volume: shape.depth > 1,
            format: P::NAME,
            dtype: dtype::name(P::SCALAR),
            channels: P::CHANNELS,
        }
    }

    fn with_target(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&mut dyn Target) -> Result<u32>,
    ) -> Result<u32> {
        self.object.with(py, |object| {
            let mut object = object.try_borrow_mut().map_err(|_| is_mapped())?;
            object.as_target().map_or_else(|| usage("it is no render target"), call)
        })
    }
}

#[pymethods]
impl GlObject {
    fn framebuffer(&self, py: Python<'_>, layer: Option<u32>) -> Result<u32> {
        self.with_target(py, |target| target.framebuffer_name(layer))
    }

    fn texture(&self, py: Python<'_>) -> Result<u32> {
        self.with_target(py, |target| target.texture_name())
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.object.close(py)
    }
}
