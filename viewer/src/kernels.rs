//! Launches the kernels of `view.cu`.
#![allow(unsafe_code)]

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::{
    CudaFunction, CudaSlice, CudaStream, DeviceRepr, LaunchConfig, PushKernelArg,
};
use cuda_gl_interop::cudarc::nvrtc::Ptx;

use crate::camera::{Camera, Extents};
use crate::colors::{Colormap, Range};
use crate::grid::Grid;
use crate::report::Result;
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::{ImageView, Scalar, View};

/// The level of grey around the tiles.
pub(crate) const BACKGROUND: u8 = 32;
const BLOCK: u32 = 256;
const MOST_BLOCKS: u32 = 256;
/// The most values that a pixel averages, along each axis.
const MOST_SAMPLES: f64 = 4.0;

/// A plane's memory, and how it is read.
pub(crate) struct Tensor<'a> {
    pub bytes: View<'a, u8>,
    pub scalar: Scalar,
    pub grid: Grid,
}

impl Tensor<'_> {
    /// The kernels read only below the count that this gives.
    fn count(&self) -> u64 {
        self.grid.count.min(self.bytes.len() / self.scalar.size()) as u64
    }
}

/// As `Job` in the kernel's source.
#[repr(C)]
struct Job {
    origin: [f64; 2],
    step: [f64; 2],
    extent: [f64; 2],
    low: f64,
    gain: f64,
    bias: f64,
    count: u64,
    size: [u64; 2],
    pitch: [u64; 2],
    columns: u64,
    tiles: u64,
    tiles_per_item: u64,
    item_stride: u64,
    channel_stride: u64,
    row_stride: u64,
    column_stride: u64,
    window: [u32; 2],
    samples: [u32; 2],
    scalar: u32,
    is_color: u32,
    is_bottom_first: u32,
    background: u32,
}

// SAFETY: it is `repr(C)`, and holds only numbers.
unsafe impl DeviceRepr for Job {}

fn scalar_code(scalar: Scalar) -> Result<u32> {
    Ok(match scalar {
        Scalar::U8 | Scalar::Bool => 0,
        Scalar::I8 => 1,
        Scalar::U16 => 2,
        Scalar::I16 => 3,
        Scalar::U32 => 4,
        Scalar::I32 => 5,
        Scalar::U64 => 6,
        Scalar::I64 => 7,
        Scalar::F32 => 8,
        Scalar::F64 => 9,
        Scalar::F16 => 10,
        Scalar::BF16 => 11,
        other => return Err(format!("values of type {other:?} cannot be drawn").into()),
    })
}

pub(crate) struct Kernels {
    stream: Arc<CudaStream>,
    extremes: CudaFunction,
    paint: CudaFunction,
    /// A pair for each thread of the first pass of `extremes`, and of the second.
    passes: [CudaSlice<f64>; 2],
    table: CudaSlice<u32>,
    colormap: Option<Colormap>,
}

impl Kernels {
    pub(crate) fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        let ptx = Ptx::from_src(include_str!("view.ptx"));
        let module = stream.context().load_module(ptx)?;
        let pairs = |blocks: u32| stream.alloc_zeros((2 * blocks * BLOCK) as usize);
        Ok(Self {
            stream: stream.clone(),
            extremes: module.load_function("view_extremes")?,
            paint: module.load_function("view_paint")?,
            passes: [pairs(MOST_BLOCKS)?, pairs(1)?],
            table: stream.alloc_zeros(256)?,
            colormap: None,
        })
    }

    /// The least and the greatest finite value, alpha aside, if there is one.
    pub(crate) fn extremes(&mut self, tensor: &Tensor<'_>) -> Result<Option<Range>> {
        let config = |blocks| LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (BLOCK, 1, 1),
            shared_mem_bytes: 0,
        };
        let [first, second] = &mut self.passes;
        let (scalar, count, grid) = (scalar_code(tensor.scalar)?, tensor.count(), tensor.grid);
        let alpha_stride = if grid.channels == 4 { grid.channel_stride as u64 } else { 0 };
        let blocks = count.div_ceil(BLOCK.into()).clamp(1, MOST_BLOCKS.into()) as u32;
        let mut launch = self.stream.launch_builder(&self.extremes);
        launch.arg(&tensor.bytes).arg(&scalar).arg(&count).arg(&alpha_stride).arg(&mut *first);
        // SAFETY: the plane has `count` scalars, and `first` a pair for each thread of the most blocks.
        unsafe { launch.launch(config(blocks)) }?;

        let (scalar, count) = (scalar_code(Scalar::F64)?, u64::from(2 * blocks * BLOCK));
        let mut launch = self.stream.launch_builder(&self.extremes);
        launch.arg(&*first).arg(&scalar).arg(&count).arg(&0u64).arg(&mut *second);
        // SAFETY: the first pass wrote `count` doubles, and `second` has a pair for each thread of one block.
        unsafe { launch.launch(config(1)) }?;

        let values = self.stream.clone_dtoh(&*second)?;
        self.stream.synchronize()?;
        let finite = values.into_iter().filter(|value| value.is_finite());
        let ends = finite.clone().reduce(f64::min).zip(finite.reduce(f64::max));
        Ok(ends.map(|(low, high)| Range { low, high }))
    }

    /// Fills `window`, with the top row as its row 0.
    pub(crate) fn paint(
        &mut self,
        tensor: &Tensor<'_>,
        camera: &Camera,
        (range, colormap): (Range, Colormap),
        window: &ImageView<'_, Rgba8>,
    ) -> Result {
        if self.colormap != Some(colormap) {
            self.stream.memcpy_htod(&colormap.table(), &mut self.table)?;
            self.colormap = Some(colormap);
        }
        let ([width, height, _], grid) = (window.extent(), tensor.grid);
        let extents = Extents { window: [width, height].map(f64::from), grid: grid.extent() };
        let step = camera.step(extents);
        let is_flat = range.half_span() == 0.0;
        let job = Job {
            origin: camera.point_at([0.0; 2], extents),
            step,
            extent: extents.grid,
            low: range.low,
            gain: if is_flat { 1.0 } else { 1.0 / range.half_span() },
            bias: if is_flat { 0.5 } else { 0.0 },
            count: tensor.count(),
            size: grid.size.map(|side| side as u64),
            pitch: grid.pitch.map(|side| side as u64),
            columns: grid.columns as u64,
            tiles: grid.tiles as u64,
            tiles_per_item: grid.tiles_per_item as u64,
            item_stride: grid.item_stride as u64,
            channel_stride: grid.channel_stride as u64,
            row_stride: grid.row_stride as u64,
            column_stride: grid.column_stride as u64,
            window: [width, height],
            samples: step.map(|step| step.round().clamp(1.0, MOST_SAMPLES) as u32),
            scalar: scalar_code(tensor.scalar)?,
            is_color: grid.is_color().into(),
            is_bottom_first: grid.is_bottom_first.into(),
            background: u32::from_le_bytes([BACKGROUND; 4]),
        };
        let config = LaunchConfig {
            grid_dim: (width.div_ceil(32), height.div_ceil(8), 1),
            block_dim: (32, 8, 1),
            shared_mem_bytes: 0,
        };
        let surface = window.surface()?;
        let mut launch = self.stream.launch_builder(&self.paint);
        launch.arg(&job).arg(&tensor.bytes).arg(&self.table).arg(&surface);
        // SAFETY: the grid was made from this plane's layout, the table has a colour for each of the
        // 256 levels, and the job has the surface's own size.
        unsafe { launch.launch(config) }?;
        Ok(())
    }
}
