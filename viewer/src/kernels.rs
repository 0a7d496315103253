//! Launches the kernels of `view.cu`.
#![allow(unsafe_code)]

use std::sync::Arc;

use cuda_gl_interop::cudarc::driver::{
    CudaFunction, CudaSlice, CudaStream, DeviceRepr, LaunchConfig, PushKernelArg,
};
use cuda_gl_interop::cudarc::nvrtc::Ptx;

use crate::camera::{Camera, Extents};
use crate::colors::{Colormap, Colors, Range};
use crate::contrast::Summary;
use crate::grid::Grid;
use crate::report::Result;
use cuda_gl_interop::{Scalar, View};

/// The level of grey around the tiles.
pub(crate) const BACKGROUND: u8 = 32;
const BLOCK: u32 = 256;
const MOST_BLOCKS: u32 = 256;
const SAMPLE_BLOCKS: u32 = 16;
/// The number of doubles in the pairs that one block of `view_extremes` writes.
const PAIRS_OF_A_BLOCK: usize = 2 * BLOCK as usize;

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

    fn alpha_stride(&self) -> u64 {
        if self.grid.channels == 4 { self.grid.channel_stride as u64 } else { 0 }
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

fn blocks(count: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (count, 1, 1), block_dim: (BLOCK, 1, 1), shared_mem_bytes: 0 }
}

pub(crate) struct Kernels {
    stream: Arc<CudaStream>,
    extremes: CudaFunction,
    sample: CudaFunction,
    paint: CudaFunction,
    /// A pair for each thread of the first pass of `extremes`.
    first_pass: CudaSlice<f64>,
    /// The pairs of the second pass, and then the sample, so that one copy fetches both.
    results: CudaSlice<f64>,
    table: CudaSlice<u32>,
    colormap: Option<Colormap>,
}

impl Kernels {
    pub(crate) fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        let module = stream.context().load_module(Ptx::from_src(include_str!("view.ptx")))?;
        Ok(Self {
            stream: stream.clone(),
            extremes: module.load_function("view_extremes")?,
            sample: module.load_function("view_sample")?,
            paint: module.load_function("view_paint")?,
            first_pass: stream.alloc_zeros(PAIRS_OF_A_BLOCK * MOST_BLOCKS as usize)?,
            results: stream.alloc_zeros(PAIRS_OF_A_BLOCK + (SAMPLE_BLOCKS * BLOCK) as usize)?,
            table: stream.alloc_zeros(256)?,
            colormap: None,
        })
    }

    /// Describes the tensor's finite values within `limits`, alpha aside, if it has any.
    pub(crate) fn summarize(
        &mut self,
        tensor: &Tensor<'_>,
        limits: Range,
    ) -> Result<Option<Summary>> {
        let scalar = scalar_code(tensor.scalar)?;
        let count = tensor.count();
        let alpha_stride = tensor.alpha_stride();
        let block_count = count.div_ceil(BLOCK.into()).clamp(1, MOST_BLOCKS.into()) as u32;
        let mut launch = self.stream.launch_builder(&self.extremes);
        launch.arg(&tensor.bytes).arg(&scalar).arg(&count).arg(&alpha_stride);
        launch.arg(&limits.low).arg(&limits.high).arg(&mut self.first_pass);
        // SAFETY: the plane has `count` scalars, and `first_pass` a pair for each thread of the most blocks.
        unsafe { launch.launch(blocks(block_count)) }?;

        let doubles = scalar_code(Scalar::F64)?;
        let written = u64::from(2 * block_count * BLOCK);
        let mut launch = self.stream.launch_builder(&self.extremes);
        launch.arg(&self.first_pass).arg(&doubles).arg(&written).arg(&0u64);
        launch.arg(&limits.low).arg(&limits.high).arg(&mut self.results);
        // SAFETY: the first pass has written that many doubles, and `results` starts with one block's pairs.
        unsafe { launch.launch(blocks(1)) }?;

        let mut sample = self.results.slice_mut(PAIRS_OF_A_BLOCK..);
        let mut launch = self.stream.launch_builder(&self.sample);
        launch.arg(&tensor.bytes).arg(&scalar).arg(&count).arg(&alpha_stride).arg(&mut sample);
        // SAFETY: the plane has `count` scalars, and `sample` a double for each thread.
        unsafe { launch.launch(blocks(SAMPLE_BLOCKS)) }?;

        let results = self.stream.clone_dtoh(&self.results)?;
        self.stream.synchronize()?;
        let (extremes, sample) = results.split_at(PAIRS_OF_A_BLOCK);
        Ok(Summary::new(extremes, sample, limits))
    }

    /// Paints a window of that size into `pixels`, as RGBA with the top row first.
    pub(crate) fn paint(
        &mut self,
        tensor: &Tensor<'_>,
        camera: &Camera,
        colors: Colors,
        [width, height]: [u32; 2],
        pixels: &mut CudaSlice<[u8; 4]>,
    ) -> Result {
        if pixels.len() < width as usize * height as usize {
            return Err("the picture has no room for the window".into());
        }
        let Colors { range, colormap } = colors;
        if self.colormap != Some(colormap) {
            self.stream.memcpy_htod(&colormap.table(), &mut self.table)?;
            self.colormap = Some(colormap);
        }
        let grid = tensor.grid;
        let extents = Extents { window: [width, height].map(f64::from), grid: grid.extent() };
        let is_flat = range.half_span() == 0.0;
        let job = Job {
            origin: camera.point_at([0.0; 2], extents),
            step: camera.step(extents),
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
        let mut launch = self.stream.launch_builder(&self.paint);
        launch.arg(&job).arg(&tensor.bytes).arg(&self.table).arg(pixels);
        // SAFETY: the grid was made from this plane's layout, the table has a colour for each of the
        // 256 levels, and `pixels` has room for the job's window.
        unsafe { launch.launch(config) }?;
        Ok(())
    }
}
