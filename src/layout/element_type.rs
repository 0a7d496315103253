//! Which Rust types can stand for a frame's scalars.

use std::any::TypeId;
use std::fmt;

use super::Scalar;

/// Stands for the element type where each frame is whatever its [`FrameLayout`](crate::FrameLayout) says.
///
/// Where such a frame or slot is taken as plain memory, it is bytes.
#[derive(Debug, Clone, Copy)]
#[repr(transparent)]
pub struct Planes(#[allow(dead_code)] u8);

#[allow(unsafe_code)]
// SAFETY: it is a byte.
unsafe impl bytemuck::Zeroable for Planes {}
#[allow(unsafe_code)]
// SAFETY: it is a byte.
unsafe impl bytemuck::Pod for Planes {}

/// What a Rust type is made of, as far as its identity tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct ElementType {
    /// `None` unless it is a scalar or an array of up to four. Then only its size is known.
    pub scalar: Option<Scalar>,
    /// 0 for [`Planes`], which says nothing of a frame's type.
    pub bytes: usize,
}

impl ElementType {
    pub(crate) const ANY: Self = Self { scalar: None, bytes: 0 };
    pub(crate) const BYTE: Self = Self { scalar: Some(Scalar::U8), bytes: 1 };

    pub(crate) fn of<T: 'static>() -> Self {
        fn is_made_of<T: 'static, S: 'static>() -> bool {
            use TypeId as Id;
            [
                Id::of::<S>(),
                Id::of::<[S; 1]>(),
                Id::of::<[S; 2]>(),
                Id::of::<[S; 3]>(),
                Id::of::<[S; 4]>(),
            ]
            .contains(&Id::of::<T>())
        }
        macro_rules! scalar {
            ($($(#[$condition:meta])? $name:ident $type:ty,)*) => {
                [$($(#[$condition])? is_made_of::<T, $type>().then_some(Scalar::$name),)*]
            };
        }
        let found = scalar! {
            U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64,
            #[cfg(feature = "half")] F16 half::f16,
            #[cfg(feature = "half")] BF16 half::bf16,
        };
        let bytes = if TypeId::of::<T>() == TypeId::of::<Planes>() { 0 } else { size_of::<T>() };
        Self { scalar: found.into_iter().flatten().next(), bytes }
    }

    /// Itself, or a byte where it stands for any type.
    pub(crate) fn or_byte(self) -> Self {
        if self == Self::ANY { Self::BYTE } else { self }
    }

    /// Whether the two differ in name only.
    pub(crate) fn is_like(self, other: Self) -> bool {
        self.bytes == other.bytes && self.has_scalar(other.scalar)
    }

    pub(super) fn has_scalar(self, other: Option<Scalar>) -> bool {
        let both = self.scalar.zip(other);
        both.is_none_or(|(ours, theirs)| ours.can_hold(theirs) || theirs.can_hold(ours))
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scalar {
            Some(scalar) if scalar.size() == self.bytes => scalar.fmt(f),
            Some(scalar) => write!(f, "[{scalar}; {}]", self.bytes / scalar.size()),
            None => write!(f, "a type of {} bytes", self.bytes),
        }
    }
}
