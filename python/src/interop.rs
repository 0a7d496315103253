//! The pair of a GL context and its GPU, and what is made from it.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::{
    Error, ImageShape, ImageTarget, InteropBuilder, RegisterFlags, Route, RowOrder, TargetParts,
    Usage,
};
use pyo3::prelude::*;

use crate::device::{Device, LEGACY_STREAM};
use crate::error::{Failure, Result, usage};
use crate::handover::HandOver;
use crate::mapping::Mapping;
use crate::objects::{AimedCapture, Aspect, GlObject, Object};
use crate::owner::{Owner, count_headless_context, without_gil};
use crate::plan::Port;
use crate::process::claim_process;
use crate::source::Source;
use crate::tensor::Tensor;
use crate::transfers::{self, Read, Write};

#[pyclass(frozen, module = "cuda_gl_interop._native")]
pub struct Interop {
    pub interop: Owner<cuda_gl_interop::Interop>,
    stream: Owner<Arc<CudaStream>>,
}

fn image_target(name: &str) -> Result<ImageTarget> {
    Ok(match name {
        "2d" => ImageTarget::Texture2d,
        "array" => ImageTarget::Array2d,
        "cube" => ImageTarget::CubeMap,
        "3d" => ImageTarget::Texture3d,
        "rectangle" => ImageTarget::Rectangle,
        "renderbuffer" => ImageTarget::Renderbuffer,
        _ => {
            return usage(format!(
                "the target {name:?} is none of 2d, array, cube, 3d, rectangle and renderbuffer"
            ));
        }
    })
}

fn image_shape(target: &str, (width, height, depth): (u32, u32, u32)) -> Result<ImageShape> {
    Ok(match image_target(target)? {
        ImageTarget::Array2d => ImageShape::array_2d(width, height, depth),
        ImageTarget::Texture3d => ImageShape::texture_3d(width, height, depth),
        _ if depth != 1 => return usage("only an array or a 3D texture takes a number of layers"),
        ImageTarget::CubeMap if width != height => return usage("a cube map's faces are square"),
        ImageTarget::CubeMap => ImageShape::cube_map(width),
        ImageTarget::Rectangle => ImageShape::rectangle(width, height),
        ImageTarget::Renderbuffer => ImageShape::renderbuffer(width, height),
        _ => ImageShape::texture_2d(width, height),
    })
}

type Reads = Vec<(Py<Port>, Option<Py<Source>>)>;
type Writes = Vec<(Py<Port>, Vec<Py<Source>>)>;

fn reads(given: &Reads) -> Vec<Read<'_>> {
    let reads = given.iter();
    reads.map(|(port, out)| Read { port: port.get(), out: out.as_ref().map(Py::get) }).collect()
}

fn writes(given: &Writes) -> Vec<Write<'_>> {
    let mut writes = Vec::with_capacity(given.len());
    for (port, sources) in given {
        writes.push(Write { port: port.get(), sources: sources.iter().map(Py::get).collect() });
    }
    writes
}

impl Interop {
    fn build(
        route: Option<&str>,
        device: Option<usize>,
        build: impl FnOnce(InteropBuilder) -> cuda_gl_interop::Result<cuda_gl_interop::Interop>,
    ) -> Result<Self> {
        claim_process()?;
        let builder = cuda_gl_interop::Interop::builder().allow_host_copy(true).allow_bound(true);
        let mut builder = builder.route(route.map(str::parse::<Route>).transpose()?);
        if let Some(ordinal) = device {
            builder = builder.cuda(Device::get(ordinal)?.cuda.clone());
        }
        let interop = build(builder)?;
        let device = Device::get(interop.cuda().ordinal())?;
        let stream = device.enter(|| Ok(device.cuda.new_stream()?))?;
        Ok(Self {
            interop: Owner::of_this_thread(device, interop),
            stream: Owner::of_any_thread(device, stream),
        })
    }

    fn make(
        &self,
        py: Python<'_>,
        make: impl FnOnce(&cuda_gl_interop::Interop) -> Result<Object>,
    ) -> Result<GlObject> {
        self.interop.with(py, |interop| Ok(GlObject::new(self.interop.device, make(interop)?)))
    }

    /// The stream to map on for a call on `handle`.
    ///
    /// An object remembers its stream until its next map, and the caller's may be gone by then. So
    /// only the legacy stream is used as it is, which spares the events that order two streams.
    fn stream_for(&self, handle: usize) -> Result<Arc<CudaStream>> {
        if handle == LEGACY_STREAM {
            return Ok(self.interop.device.stream(handle));
        }
        self.stream.peek(|stream| stream.clone())
    }
}

#[pymethods]
impl Interop {
    /// `loader` gives the address of a function of the current GL context.
    #[new]
    fn new(loader: &Bound<'_, PyAny>, route: Option<&str>, device: Option<usize>) -> Result<Self> {
        let load = |name: &CStr| {
            let address =
                loader.call1((name.to_bytes(),)).and_then(|address| address.extract::<usize>());
            address.unwrap_or(0) as *const c_void
        };
        // SAFETY: the package's loader is that of the library whose context is current. The
        // package's manual asks that objects are closed before that context is destroyed.
        Self::build(route, device, |builder| unsafe { builder.build(load) })
    }

    #[staticmethod]
    fn headless(py: Python<'_>, route: Option<&str>, device: Option<usize>) -> Result<Self> {
        let interop =
            without_gil(py, || Self::build(route, device, InteropBuilder::build_headless))?;
        count_headless_context();
        Ok(interop)
    }

    #[getter]
    fn device(&self) -> usize {
        self.interop.device.cuda.ordinal()
    }

    /// Why that route is not used, if it is not.
    fn why_not(&self, py: Python<'_>, route: &str) -> Result<Option<String>> {
        self.interop
            .with(py, |interop| Ok(interop.why_not(route.parse()?).map(|error| error.to_string())))
    }

    fn create_buffer(&self, py: Python<'_>, bytes: usize) -> Result<GlObject> {
        self.make(py, |it| Ok(Object::Buffer(it.create_buffer(bytes, RegisterFlags::NONE)?)))
    }

    fn adopt_buffer(&self, py: Python<'_>, name: u32) -> Result<GlObject> {
        self.make(py, |interop| {
            // SAFETY: the package's manual passes the contract on.
            Ok(Object::Buffer(unsafe { interop.adopt_buffer(name, RegisterFlags::NONE) }?))
        })
    }

    fn create_image(
        &self,
        py: Python<'_>,
        format: &str,
        target: &str,
        extent: (u32, u32, u32),
        levels: u32,
        has_top_origin: bool,
    ) -> Result<GlObject> {
        let shape = image_shape(target, extent)?.with_levels(levels);
        let format = format.parse()?;
        self.make(py, |interop| {
            let mut image = interop.create_untyped_image(shape, format, RegisterFlags::NONE)?;
            if has_top_origin {
                image.set_row_order(RowOrder::TopFirst)?;
            }
            Ok(Object::Image(image))
        })
    }

    fn adopt_image(
        &self,
        py: Python<'_>,
        name: u32,
        target: Option<&str>,
        has_top_origin: bool,
    ) -> Result<GlObject> {
        let target = target.map(image_target).transpose()?;
        self.make(py, |interop| {
            // SAFETY: the package's manual passes the contract on. No tensor ever points into an
            // image, so breaking it spoils only the picture.
            let mut image =
                unsafe { interop.adopt_untyped_image(name, target, RegisterFlags::NONE) }?;
            // With no top, a tensor's first row goes to row 0 as it is.
            if has_top_origin && image.picture(0)?.row_order.is_some() {
                image.set_row_order(RowOrder::TopFirst)?;
            }
            Ok(Object::Image(image))
        })
    }

    /// Whether GL has deleted an object, or given it other storage, since it was adopted.
    fn is_stale(&self, py: Python<'_>, object: &GlObject) -> Result<bool> {
        self.interop.with(py, |interop| {
            let objects = [(object.shared()?, Usage::Read)];
            let stream = self.stream.peek(|stream| stream.clone())?;
            match HandOver::begin(interop, self.interop.device, &objects, &stream) {
                Err(Failure::Crate(Error::StorageChanged { .. })) => Ok(true),
                hand_over => hand_over?.end(Ok(false)),
            }
        })
    }

    /// Whichever of `size` and `format` is left out follows the attachment.
    fn create_capture(
        &self,
        py: Python<'_>,
        format: Option<&str>,
        size: Option<(u32, u32)>,
        framebuffer: u32,
        aspect: Aspect,
    ) -> Result<GlObject> {
        let format = format.map(str::parse).transpose()?;
        aspect.of(framebuffer)?;
        self.make(py, |interop| {
            let capture = interop.create_untyped_capture(size, format)?;
            Ok(Object::Capture(Box::new(AimedCapture::new(capture, framebuffer, aspect)?)))
        })
    }

    fn create_target(
        &self,
        py: Python<'_>,
        format: &str,
        target: &str,
        extent: (u32, u32, u32),
        depth: bool,
        ids: bool,
    ) -> Result<GlObject> {
        let shape = image_shape(target, extent)?;
        let format = format.parse()?;
        let mut parts = TargetParts::empty();
        parts.set(TargetParts::DEPTH, depth);
        parts.set(TargetParts::IDS, ids);
        self.make(py, |interop| {
            let target = interop.create_untyped_render_target(shape, format, parts)?;
            Ok(Object::Target(Box::new(target), parts))
        })
    }

    /// Each port comes with the tensor to fill. This gives a new one for each that does not.
    fn read(&self, py: Python<'_>, ports: Reads, stream: usize) -> Result<Vec<Tensor>> {
        let device = self.interop.device;
        self.interop.with(py, |interop| {
            let streams = (&device.stream(stream), &self.stream_for(stream)?);
            transfers::read(interop, device, &reads(&ports), streams)
        })
    }

    /// Each port comes with its tensor, or with the planes of a video frame.
    fn write(&self, py: Python<'_>, ports: Writes, stream: usize) -> Result<()> {
        let device = self.interop.device;
        self.interop.with(py, |interop| {
            let streams = (&device.stream(stream), &self.stream_for(stream)?);
            transfers::write(interop, device, &writes(&ports), streams)
        })
    }

    /// Refuses what `read` would, for a caller that has to wait or copy first.
    fn check_read(&self, py: Python<'_>, ports: Reads) -> Result<()> {
        self.interop.with(py, |_| reads(&ports).iter().try_for_each(|read| read.plan().map(drop)))
    }

    /// The same for `write`. If `is_strict`, the tensors must have the `dtype` and `channels` too.
    fn check_write(&self, py: Python<'_>, ports: Writes, is_strict: bool) -> Result<()> {
        self.interop.with(py, |_| {
            for write in writes(&ports) {
                let (_, plan) = write.plan()?;
                if is_strict {
                    write.port.check_agrees(&plan)?;
                }
            }
            Ok(())
        })
    }

    fn map(
        &self,
        py: Python<'_>,
        ports: Vec<Py<Port>>,
        copy: bool,
        stream: usize,
    ) -> Result<Mapping> {
        let ports: Vec<_> = ports.iter().map(Py::get).collect();
        self.interop.with(py, |interop| {
            Mapping::new(interop, self.interop.device, &ports, copy, &self.stream_for(stream)?)
        })
    }
}
