//! The type of one number.

use std::fmt;

/// The type of one number, known at run time. As text it is Rust's name for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scalar {
    /// `u8`.
    U8,
    /// `i8`.
    I8,
    /// `u16`.
    U16,
    /// `i16`.
    I16,
    /// `u32`.
    U32,
    /// `i32`.
    I32,
    /// `u64`.
    U64,
    /// `i64`.
    I64,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// IEEE 754's half float.
    F16,
    /// The upper half of an `f32`: bfloat16.
    BF16,
    /// One byte: false if it is 0, and otherwise true. In Rust its memory is `u8`.
    Bool,
}

impl Scalar {
    /// The size in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::Bool => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether memory of this type is a way to keep `other`s.
    pub(crate) fn can_hold(self, other: Self) -> bool {
        // Without the `half` crate a half float is its bits, and a `bool` is always a byte.
        self == other
            || matches!((self, other), (Self::U16, Self::F16 | Self::BF16) | (Self::U8, Self::Bool))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
