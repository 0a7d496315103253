//! The argument of the kernels in `convert.cu`, field for field, and which of them takes it.

use std::ffi::CStr;

use super::pixels::Way;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Addressing {
    Linear,
    Surface2d,
    Layered,
    CubeMap,
    Volume,
}

/// What a thread may assume of its four pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Packing {
    Strided,
    /// They are adjacent, and aligned for the widest access that divides them.
    Interleaved,
    /// The same holds for each channel.
    Planar,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Number {
    Unsigned,
    Signed,
    Half,
    Bfloat,
    /// `f32`, or `f64` if it has 8 bytes.
    Float,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Arithmetic {
    Copy,
    /// Between integers, with no float in between.
    Clamp,
    Affine,
    /// In doubles, by kernels of its own.
    Precise,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[repr(u32)]
pub(super) enum Depth {
    #[default]
    None,
    Perspective,
    Orthographic,
}

#[derive(Debug)]
#[repr(C)]
pub(super) struct TensorSide {
    pub base: u64,
    /// The bytes to the next column, row, layer and channel.
    pub strides: [i64; 4],
    pub addressing: Addressing,
    pub packing: Packing,
    pub number: Number,
    pub bytes: u32,
    pub channels: u32,
    /// An integer's greatest value, which for a `bool` is 1.
    pub top: u32,
}

/// What happens to each value. The kernel has these fields, and the next type's, in `TensorJob` itself.
#[derive(Debug)]
#[repr(C)]
pub(super) struct ValueMap {
    pub arithmetic: Arithmetic,
    pub factor: [f32; 4],
    pub term: [f32; 4],
    pub depth: DepthMap,
    pub precise_factor: [f64; 4],
    pub precise_term: [f64; 4],
}

#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct DepthMap {
    pub depth: Depth,
    /// `[pivot, slope, intercept]`, where `(code - pivot) * slope + intercept` is the distance, or
    /// under perspective its reciprocal.
    pub line: [f32; 3],
    /// What the buffer holds at the near plane, and at the far one.
    pub plane_codes: [f32; 2],
}

#[derive(Debug)]
#[repr(C)]
pub(super) struct TensorJob {
    pub image: TensorSide,
    pub tensor: TensorSide,
    pub values: ValueMap,
    pub width: u32,
    pub height: u32,
    pub origin: [u32; 3],
    pub row_step: i32,
    pub columns: u32,
    pub tiles: u32,
    pub pairs_rows: u32,
    pub swaps_red_blue: u32,
    pub is_grey: u32,
    pub is_opaque: u32,
    pub opaque: u32,
}

impl TensorJob {
    /// The kernel and its threads. A thread converts four pixels of one row, or one where it writes
    /// 16 bytes for each. One kernel shares 64 pixels among 16 threads, so those come in whole groups.
    pub(super) fn kernel(&self, way: Way, pictures: u32) -> (&'static CStr, [u32; 3]) {
        let target = if way == Way::ToImage { &self.image } else { &self.tensor };
        let is_wide = target.addressing == Addressing::Linear
            && target.packing == Packing::Interleaved
            && target.bytes == 4
            && target.channels == 4;
        let fours = self.width.div_ceil(64) * 16;
        let (kernels, columns) = if self.values.arithmetic == Arithmetic::Precise {
            ((c"image_to_precise_tensor", c"precise_tensor_to_image"), self.width)
        } else if let Some(kernels) = self.special_kernels() {
            (kernels, fours)
        } else if is_wide {
            ((c"image_to_wide_tensor", c"tensor_to_wide_image"), self.width)
        } else {
            ((c"image_to_tensor", c"tensor_to_image"), fours)
        };
        let rows = 1 + self.pairs_rows;
        (way.choose(kernels), [columns * rows, self.height.div_ceil(rows), pictures])
    }

    /// The kernels that have some fields compiled in, if this job has the same values in them.
    fn special_kernels(&self) -> Option<(&'static CStr, &'static CStr)> {
        let Self { image, tensor, values, .. } = self;
        let is_rgba8 = image.top == 0xff && image.channels == 4;
        let is_aligned = image.packing == Packing::Interleaved
            && tensor.packing != Packing::Strided
            && self.width.is_multiple_of(4);
        if !is_rgba8 || !is_aligned || values.depth.depth != Depth::None {
            return None;
        }
        let is_packed = tensor.packing == Packing::Interleaved && self.tiles == 1;
        Some(match (values.arithmetic, tensor.number) {
            (Arithmetic::Copy, _) => match (tensor.channels, self.swaps_red_blue, self.is_opaque) {
                (3, 0, _) if is_packed => (c"rgba8_to_rgb", c"rgb_to_rgba8"),
                (4, 1, 0) if is_packed => (c"rgba8_to_bgra", c"bgra_to_rgba8"),
                _ => (c"rgba8_to_bytes", c"bytes_to_rgba8"),
            },
            (_, Number::Half | Number::Bfloat) => (c"rgba8_to_halves", c"halves_to_rgba8"),
            (_, Number::Float) => match (tensor.packing, tensor.channels) {
                (Packing::Interleaved, 3..) => (c"rgba8_to_packed_floats", c"floats_to_rgba8"),
                (Packing::Planar, 3) => (c"rgba8_to_floats", c"planar_to_rgba8"),
                _ => (c"rgba8_to_floats", c"floats_to_rgba8"),
            },
            _ => return None,
        })
    }
}
