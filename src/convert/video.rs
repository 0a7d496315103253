//! The argument of the kernels in `convert_video.cu`, field for field.

use super::color::{Siting, code_matrix};
use super::job::Number;
use super::layout::{Layout, VideoPlanes};
use super::pixels::{Pixels, Way};
use super::values::{full_code, number};
use crate::cuda::ArrayKind;
use crate::error::{Error, Result};
use crate::layout::RowOrder;
use crate::sys::cuda_types::DevicePointer;

#[repr(C)]
pub(super) struct VideoJob {
    rgba: u64,
    planes: [DevicePointer; 3],
    pitches: [u64; 2],
    pair_pitch: u64,
    odd_row: [u64; 2],
    pub width: u32,
    pub height: u32,
    is_surface: u32,
    pub channel_bytes: u32,
    flip: u32,
    is_planar: u32,
    is_left_sited: u32,
    pub is_aligned: u32,
    /// Three rows of three factors and an offset.
    matrix: [[f32; 4]; 3],
    /// Of an RGBA channel.
    number: Number,
}

impl VideoJob {
    /// `starts` has the address of each of the layout's `planes`.
    pub(super) fn new(
        way: Way,
        pixels: &Pixels,
        layout: &Layout,
        planes: &VideoPlanes,
        starts: [DevicePointer; 3],
    ) -> Result<Self> {
        let picture = pixels.picture;
        let channel = picture.format.scalar();
        let sample_bytes = layout.encoding.scalar().size() as u64;
        layout.check_picture(&picture)?;
        pixels.check_has_top()?;
        if pixels.array.is_some_and(|kind| kind != ArrayKind::Flat) {
            return Err(Error::invalid(
                "pixels",
                "video needs a 2D image, or one layer of an array",
            ));
        }
        if pixels.array.is_none() && !pixels.handle.is_multiple_of(channel.size() as u64) {
            return Err(Error::invalid("pixels", "the memory is not aligned to one channel"));
        }
        if starts.iter().any(|start| !start.is_multiple_of(sample_bytes)) {
            return Err(Error::invalid("layout", "the planes must be aligned to one sample"));
        }

        let visible = [0, 1, 2].map(|plane| starts[plane] + planes.visible[plane] as u64);
        let pitches = planes.pitches.map(|pitch| pitch as u64);
        let odd_row = planes.odd_row.map(|step| step as u64);
        let mut steps = visible.iter().chain(&pitches).chain(&odd_row);
        let is_aligned = picture.width.is_multiple_of(4)
            && (pixels.array.is_some() || pixels.handle.is_multiple_of(16))
            && steps.all(|step| step.is_multiple_of(4 * sample_bytes));
        Ok(Self {
            rgba: pixels.handle,
            planes: visible,
            pitches,
            pair_pitch: planes.pair_pitch as u64,
            odd_row,
            width: picture.width,
            height: picture.height,
            is_surface: pixels.array.is_some().into(),
            channel_bytes: channel.size() as u32,
            flip: (picture.row_order.unwrap_or(RowOrder::BottomFirst) != layout.order).into(),
            is_planar: (layout.encoding.planes() == 3).into(),
            is_left_sited: (layout.siting == Siting::Left).into(),
            is_aligned: is_aligned.into(),
            matrix: code_matrix(layout.encoding.samples(), way, full_code(channel)),
            number: number(channel),
        })
    }
}
