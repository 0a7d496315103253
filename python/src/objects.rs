//! Buffers, images, captures and render targets, behind one type.

use std::cell::RefCell;
use std::rc::Rc;

use cuda_gl_interop::{
    Attachment, Capture, Lendable, PictureLayout, PixelFormat, RegisteredBuffer, RegisteredImage,
    RenderTarget, RowOrder, TargetParts, Untyped,
};
use pyo3::prelude::*;

use crate::device::Device;
use crate::error::{Failure, Result, usage};
use crate::owner::Owner;

/// A conversion turns the rows over for nothing, which would cost GL a pass.
pub const CAPTURE_ORDER: RowOrder = RowOrder::BottomFirst;

/// A framebuffer's colour attachment by its number, or `"depth"` or `"stencil"`.
#[derive(FromPyObject)]
pub enum Aspect {
    Color(u32),
    Named(String),
}

impl Aspect {
    pub fn of(&self, framebuffer: u32) -> Result<Attachment> {
        match self {
            Self::Color(index) => Ok(Attachment::color(framebuffer, *index)),
            Self::Named(name) if name == "depth" => Ok(Attachment::depth(framebuffer)),
            Self::Named(name) if name == "stencil" => Ok(Attachment::stencil(framebuffer)),
            Self::Named(name) => {
                usage(format!("the attachment {name:?} is no number, \"depth\" or \"stencil\""))
            }
        }
    }
}

/// Which of an object's pictures is meant. Only a render target has more than the first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Color,
    Depth,
    Ids,
}

impl Part {
    pub fn named(name: &str) -> Self {
        match name {
            "depth" => Self::Depth,
            "ids" => Self::Ids,
            _ => Self::Color,
        }
    }
}

pub struct AimedCapture {
    capture: Capture<Untyped>,
    aspect: Aspect,
    attachment: Attachment,
    /// What the last capture was. Asking GL takes as long as a launch, and capturing asks anyway.
    last: Option<PictureLayout>,
}

impl AimedCapture {
    pub fn new(capture: Capture<Untyped>, framebuffer: u32, aspect: Aspect) -> Result<Self> {
        Ok(Self { capture, attachment: aspect.of(framebuffer)?, aspect, last: None })
    }

    pub fn pack(&mut self) -> Result<()> {
        self.last = None;
        self.last = Some(self.capture.pack(self.attachment, CAPTURE_ORDER)?.picture());
        Ok(())
    }
}

pub enum Object {
    Buffer(RegisteredBuffer<u8>),
    Image(RegisteredImage<Untyped>),
    Capture(Box<AimedCapture>),
    Target(Box<RenderTarget<Untyped>>, TargetParts),
}

impl Object {
    pub fn lendable(&mut self) -> &mut dyn Lendable {
        match self {
            Self::Buffer(buffer) => buffer,
            Self::Image(image) => image,
            Self::Capture(aimed) => &mut aimed.capture,
            Self::Target(target, _) => &mut **target,
        }
    }

    pub fn picture(&self, part: Part, level: u32) -> Result<PictureLayout> {
        match self {
            Self::Buffer(_) => usage("a buffer is no picture"),
            Self::Image(image) => Ok(image.picture(level)?),
            _ if level != 0 => usage("captures and render targets have no mip levels"),
            Self::Capture(aimed) => match aimed.last {
                Some(picture) => Ok(picture),
                None => Ok(aimed.capture.describe(aimed.attachment, CAPTURE_ORDER)?),
            },
            Self::Target(target, parts) => {
                let mut picture = target.picture();
                match part {
                    Part::Color => {}
                    Part::Depth if parts.contains(TargetParts::DEPTH) => {
                        picture.format = PixelFormat::R32F;
                    }
                    Part::Ids if parts.contains(TargetParts::IDS) => {
                        picture.format = PixelFormat::R32UI;
                    }
                    Part::Depth => return usage("the render target was made without depth"),
                    Part::Ids => return usage("the render target was made without ids"),
                }
                Ok(picture)
            }
        }
    }

    /// Makes the next [`picture`](Self::picture) ask GL. Returns whether that can change it.
    pub fn forget_picture(&mut self) -> bool {
        match self {
            Self::Capture(aimed) => aimed.last.take().is_some(),
            _ => false,
        }
    }
}

/// One call can name an object several times.
pub type Shared = Rc<RefCell<Object>>;

#[pyclass(frozen, weakref, module = "cuda_gl_interop._native")]
pub struct GlObject {
    object: Owner<Shared>,
    /// 0 for a capture or a render target.
    #[pyo3(get)]
    gl_name: u32,
    /// 0 unless it is a buffer.
    #[pyo3(get)]
    nbytes: usize,
}

impl GlObject {
    pub fn new(device: &'static Device, object: Object) -> Self {
        let (gl_name, nbytes) = match &object {
            Object::Buffer(buffer) => (buffer.gl_name(), buffer.len()),
            Object::Image(image) => (image.gl_name(), 0),
            _ => (0, 0),
        };
        let object = Owner::of_this_thread(device, Rc::new(RefCell::new(object)));
        Self { object, gl_name, nbytes }
    }

    /// For a caller that has passed the gate.
    pub fn shared(&self) -> Result<Shared> {
        self.object.peek(|shared| shared.clone()).map_err(|failure| match failure {
            Failure::Usage(_) if self.gl_name != 0 => {
                Failure::Usage("it is closed, or its GL object has been adopted again".into())
            }
            failure => failure,
        })
    }

    fn with<R>(&self, py: Python<'_>, call: impl FnOnce(&mut Object) -> Result<R>) -> Result<R> {
        self.object.with(py, |shared| call(&mut shared.borrow_mut()))
    }

    fn with_target(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&mut RenderTarget<Untyped>) -> cuda_gl_interop::Result<u32>,
    ) -> Result<u32> {
        self.with(py, |object| match object {
            Object::Target(target, _) => Ok(call(target)?),
            _ => usage("it is no render target"),
        })
    }
}

#[pymethods]
impl GlObject {
    #[getter]
    fn is_open(&self) -> bool {
        self.shared().is_ok()
    }

    /// The width, the height, the layers and the format that it has now.
    fn picture(&self, py: Python<'_>, part: &str) -> Result<(u32, u32, u32, String)> {
        self.with(py, |object| {
            object.forget_picture();
            let picture = object.picture(Part::named(part), 0)?;
            Ok((picture.width, picture.height, picture.layers, picture.format.to_string()))
        })
    }

    /// Points a capture at another framebuffer. `size` is for one whose size GL cannot tell.
    fn aim(&self, py: Python<'_>, framebuffer: u32, size: Option<(u32, u32)>) -> Result<()> {
        self.with(py, |object| {
            let Object::Capture(aimed) = object else { return usage("it is no capture") };
            aimed.attachment = aimed.aspect.of(framebuffer)?;
            if let Some((width, height)) = size {
                aimed.capture.resize(width, height)?;
            }
            Ok(())
        })
    }

    /// A layer's framebuffer, or that of all layers.
    fn framebuffer(&self, py: Python<'_>, layer: Option<u32>) -> Result<u32> {
        self.with_target(py, |target| {
            let framebuffer = match layer {
                Some(layer) => target.framebuffer(layer)?,
                None => target.layered_framebuffer()?,
            };
            Ok(framebuffer.0.get())
        })
    }

    fn texture(&self, py: Python<'_>) -> Result<u32> {
        self.with_target(py, |target| Ok(target.color()?.gl_name()))
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.object.close(py)
    }
}
