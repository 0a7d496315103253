//! Puts the painter's pixels on the window's canvas.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::CudaStream;
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::{ImageShape, Interop, RegisterFlags, RegisteredImage, Route, RowOrder};

use crate::canvas::Canvas;
use crate::controls::{Controls, Shown};
use crate::painter::Painter;
use crate::receiver::Received;
use crate::report::{Result, report};

/// It serves the frames of one stream, and so of one GPU.
pub(crate) struct Renderer {
    image: RegisteredImage<Rgba8>,
    painter: Painter,
    /// The serial number of the frame that was drawn last.
    serial: Option<u64>,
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
        Ok(Self { image, painter: Painter::new(stream)?, serial: None })
    }

    pub(crate) fn serves(&self, stream: &Arc<CudaStream>) -> bool {
        Arc::ptr_eq(self.painter.stream(), stream)
    }

    pub(crate) fn draw(
        &mut self,
        canvas: &Canvas,
        received: &Received,
        controls: &Controls,
    ) -> Result<Shown> {
        if self.serial != Some(received.serial) {
            self.painter.forget_frame();
            self.serial = Some(received.serial);
        }
        let position = controls.plane_in(received.frame.layout());
        let shown = self.painter.paint(&received.frame, position, controls, canvas.size())?;

        let [width, height] = canvas.size();
        let shape = ImageShape::texture_2d(width, height);
        if self.image.shape() != shape {
            self.image.resize(shape)?;
        }
        let mapped = self.image.map(self.painter.stream())?;
        mapped.copy_from(self.painter.pixels(), RowOrder::TopFirst)?;
        mapped.unmap()?;
        canvas.draw(&self.image)?;
        Ok(shown)
    }
}
