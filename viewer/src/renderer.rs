//! Draws one plane of a frame on the canvas, and reads the value under the cursor.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::{ImageShape, Interop, RegisterFlags, RegisteredImage, Route, Scalar};

use crate::camera::Extents;
use crate::canvas::Canvas;
use crate::colors::{Colormap, Range};
use crate::controls::{Controls, Shown};
use crate::grid::Grid;
use crate::kernels::{Kernels, Tensor};
use crate::receiver::Received;
use crate::report::{Result, report};
use crate::values;

/// What a range was measured on: the frame's serial number, the plane, and how that was read.
type Subject = (u64, usize, Grid);

/// It serves the frames of one stream, and so of one GPU.
pub(crate) struct Renderer {
    image: RegisteredImage<Rgba8>,
    kernels: Kernels,
    stream: Arc<CudaStream>,
    measured: Option<(Subject, Range)>,
}

impl Renderer {
    pub(crate) fn new(canvas: &Canvas, stream: &Arc<CudaStream>) -> Result<Self> {
        let builder = Interop::builder().cuda(stream.context().clone()).allow_host_copy(true);
        let interop = canvas.interop(builder)?;
        if let Some(reason) = interop.why_not(Route::Mapped) {
            report(format_args!("copying the window's pixels through the host. {reason}"));
        }
        let [width, height] = canvas.size();
        let shape = ImageShape::texture_2d(width, height);
        let image = interop.create_image(shape, RegisterFlags::WRITE_DISCARD)?;
        Ok(Self { image, kernels: Kernels::new(stream)?, stream: stream.clone(), measured: None })
    }

    pub(crate) fn serves(&self, stream: &Arc<CudaStream>) -> bool {
        Arc::ptr_eq(&self.stream, stream)
    }

    pub(crate) fn draw(
        &mut self,
        canvas: &Canvas,
        received: &Received,
        controls: &Controls,
    ) -> Result<Shown> {
        let layout = received.frame.layout().clone();
        let position = controls.plane_in(&layout);
        let plane = &layout.planes()[position];
        let (scalar, grid) =
            (plane.layout().scalar(), controls.grid(plane, received.frame.metadata()));
        let tensor = Tensor { bytes: received.frame.plane(plane.name())?, scalar, grid };
        let range = match controls.range {
            Some(range) => range,
            None => self.automatic_range(&tensor, (received.serial, position, grid))?,
        };
        let colormap = controls.colormap.unwrap_or(Colormap::default_for(scalar));

        let [width, height] = canvas.size();
        let shape = ImageShape::texture_2d(width, height);
        if self.image.shape() != shape {
            self.image.resize(shape)?;
        }
        let mapped = self.image.map(&self.stream)?;
        self.kernels.paint(&tensor, &controls.camera, (range, colormap), &mapped)?;
        mapped.unmap()?;
        canvas.draw(&self.image)?;

        let extents = Extents { window: canvas.size().map(f64::from), grid: grid.extent() };
        let probe = controls.cursor.and_then(|pixel| {
            // The kernel samples the middle of a pixel.
            grid.locate(controls.camera.point_at(pixel.map(|it| it.floor() + 0.5), extents))
        });
        let value = probe
            .map(|offset| self.describe(&tensor, plane.layout().shape(), offset))
            .transpose()?;
        Ok(Shown { layout, plane: position, grid, extents, range, colormap, value })
    }

    fn automatic_range(&mut self, tensor: &Tensor<'_>, subject: Subject) -> Result<Range> {
        let is_color = tensor.grid.is_color();
        let range = match self.measured {
            Some((measured, range)) if measured == subject => range,
            _ if is_color && tensor.scalar == Scalar::U8 => Range::BYTE,
            _ => Range::automatic(self.kernels.extremes(tensor)?, is_color),
        };
        self.measured = Some((subject, range));
        Ok(range)
    }

    /// The index and the channels of the pixel at `offset`, such as `[4, 7, :] = 255 128 0`.
    fn describe(&self, tensor: &Tensor<'_>, shape: &[usize], offset: usize) -> Result<String> {
        let (grid, size) = (tensor.grid, tensor.scalar.size());
        let mut text = format!("{} =", grid.subscript(shape, offset));
        for channel in 0..grid.channels {
            let start = (offset + channel * grid.channel_stride) * size;
            let bytes = self.stream.clone_dtoh(&tensor.bytes.slice(start..start + size)?)?;
            self.stream.synchronize()?;
            text = format!("{text} {}", values::exact(tensor.scalar, &bytes));
        }
        Ok(text)
    }
}
