//! Draws one plane of a frame into memory on the GPU. Windows, files and notebooks all get their pixels here.

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::{CudaSlice, CudaStream};
use cuda_gl_interop::ipc::IpcFrame;

use crate::camera::Extents;
use crate::colors::{Colormap, Colors, Range};
use crate::contrast::automatic_range;
use crate::controls::{Controls, Shown};
use crate::grid::Grid;
use crate::hints::Hints;
use crate::kernels::{Kernels, Tensor};
use crate::report::Result;
use crate::values;

/// It serves the frames of one stream, and so of one GPU.
pub(crate) struct Painter {
    stream: Arc<CudaStream>,
    kernels: Kernels,
    pixels: CudaSlice<[u8; 4]>,
    /// The last automatic range, with the position and the grid of the plane that it is for.
    measured: Option<(usize, Grid, Range)>,
}

impl Painter {
    pub(crate) fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            kernels: Kernels::new(stream)?,
            pixels: stream.alloc_zeros(1)?,
            measured: None,
        })
    }

    pub(crate) fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// What was painted last, as RGBA with the top row first.
    pub(crate) fn pixels(&self) -> &CudaSlice<[u8; 4]> {
        &self.pixels
    }

    /// Call this before painting another frame than the last one.
    pub(crate) fn forget_frame(&mut self) {
        self.measured = None;
    }

    /// Paints the plane at `position`. The controls override the frame's hints, and those the defaults.
    pub(crate) fn paint(
        &mut self,
        frame: &IpcFrame<'_>,
        position: usize,
        controls: &Controls,
        size: [u32; 2],
    ) -> Result<Shown> {
        let layout = frame.layout().clone();
        let plane = &layout.planes()[position];
        let hints = Hints::read(frame.metadata());
        let scalar = plane.layout().scalar();
        let grid = controls.grid(plane, &hints);
        let tensor = Tensor { bytes: frame.plane(plane.name())?, scalar, grid };
        let range = match controls.range.or(hints.range) {
            Some(range) => range,
            None => self.measure(&tensor, position)?,
        };
        let colormap =
            controls.colormap.or(hints.colormap).unwrap_or(Colormap::default_for(scalar));
        let colors = Colors { range, colormap };

        let count = size[0] as usize * size[1] as usize;
        if self.pixels.len() != count {
            self.pixels = self.stream.alloc_zeros(count)?;
        }
        self.kernels.paint(&tensor, &controls.camera, colors, size, &mut self.pixels)?;

        let extents = Extents { window: size.map(f64::from), grid: grid.extent() };
        let under_cursor = controls.cursor.and_then(|pixel| {
            let middle = pixel.map(|it| it.floor() + 0.5);
            grid.locate(controls.camera.point_at(middle, extents))
        });
        let value = match under_cursor {
            Some(offset) => Some(self.describe(&tensor, plane.layout().shape(), offset)?),
            None => None,
        };
        Ok(Shown { layout, plane: position, grid, extents, colors, value })
    }

    fn measure(&mut self, tensor: &Tensor<'_>, position: usize) -> Result<Range> {
        if let Some((plane, grid, range)) = self.measured
            && plane == position
            && grid == tensor.grid
        {
            return Ok(range);
        }
        let summarize = |limits| self.kernels.summarize(tensor, limits);
        let range = automatic_range(tensor.scalar, tensor.grid.is_color(), summarize)?;
        self.measured = Some((position, tensor.grid, range));
        Ok(range)
    }

    /// The index and the channels of the pixel at `offset`, such as `[4, 7, :] = 255 128 0`.
    fn describe(&self, tensor: &Tensor<'_>, shape: &[usize], offset: usize) -> Result<String> {
        let grid = tensor.grid;
        let size = tensor.scalar.size();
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
