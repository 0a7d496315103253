//! The kernels between RGBA and 4:2:0 video.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::color::{self, Siting};
use super::job::Number;
use super::layout::{Encoding, Layout};
use super::pixels::Way;
use super::rgba::RgbaChannel;
use super::rgba::sealed::Rgba;
use super::values;
use crate::cuda::module::{Module, embedded_ptx};
use crate::cuda::stream::Stream;
use crate::error::{Error, Result};
use crate::sys::cuda_types::DevicePointer;

/// `Job` in `convert_video.cu`.
#[repr(C)]
struct Job {
    rgba: u64,
    planes: [DevicePointer; 3],
    pitches: [u64; 2],
    width: u32,
    height: u32,
    is_surface: u32,
    is_wide: u32,
    flip: u32,
    is_planar: u32,
    is_left_sited: u32,
    is_aligned: u32,
    /// From one side's code values to the other's: three rows of three factors and an offset.
    matrix: [[f32; 4]; 3],
    /// Of a wide RGBA channel.
    number: Number,
}

#[derive(Debug)]
pub(super) struct VideoKernels(Module);

impl VideoKernels {
    pub(super) fn load(cuda: &Arc<CudaContext>) -> Result<Self> {
        Module::load(cuda, embedded_ptx!("convert_video")).map(Self)
    }

    /// # Safety
    /// `planes` are the layout's visible planes, `rgba` has their size, and both stay valid until
    /// the stream gets there.
    pub(super) unsafe fn launch<C: RgbaChannel>(
        &self,
        way: Way,
        layout: &Layout,
        planes: [DevicePointer; 3],
        rgba: Rgba,
        stream: Stream<'_>,
    ) -> Result<()> {
        let samples = match layout.encoding {
            Encoding::Nv12(matrix, range) | Encoding::I420(matrix, range) => {
                color::video(matrix, range, 8)
            }
            Encoding::P010(matrix, range) => color::video(matrix, range, 10),
            _ => return Err(Error::Internal("a tensor was taken for video")),
        };
        let [width, height] = layout.size();
        let (pitches, sample_bytes) =
            (layout.pitches()?.map(|pitch| pitch as u64), layout.encoding.sample_bytes());
        let is_aligned = width.is_multiple_of(4)
            && (rgba.is_surface || rgba.handle.is_multiple_of(16))
            && planes
                .iter()
                .chain(&pitches)
                .all(|start| start.is_multiple_of(4 * sample_bytes as u64));
        let job = Job {
            rgba: rgba.handle,
            planes,
            pitches,
            width,
            height,
            is_surface: rgba.is_surface.into(),
            is_wide: (size_of::<C>() == 2).into(),
            flip: (rgba.order != layout.order).into(),
            is_planar: (layout.encoding.planes() == 3).into(),
            is_left_sited: (layout.siting == Siting::Left).into(),
            is_aligned: is_aligned.into(),
            matrix: color::code_matrix(samples, way, C::MAX),
            number: values::number(C::KIND.scalar())?.0,
        };
        // A thread converts four pixels of two rows, which share their chroma.
        let threads = [width.div_ceil(4), height.div_ceil(2), 1];
        let is_common = is_aligned && job.is_wide == 0 && job.is_left_sited == 0;
        let (to_rgba, from_rgba) = match (sample_bytes, is_common) {
            (1, true) => (c"aligned_video8_to_rgba8", c"aligned_rgba8_to_video8"),
            (1, false) => (c"video8_to_rgba", c"rgba_to_video8"),
            (_, true) => (c"aligned_video10_to_rgba8", c"aligned_rgba8_to_video10"),
            (_, false) => (c"video10_to_rgba", c"rgba_to_video10"),
        };
        let kernel = if way == Way::ToImage { to_rgba } else { from_rgba };
        // SAFETY: the job is these kernels' argument, and the caller vouches for its memory.
        unsafe { self.0.launch(kernel, threads, &job, stream) }
    }
}
