//! The argument of the kernels in `convert.cu`, field for field.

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
