//! How a tensor's values lie in linear memory.

use super::{RowOrder, Scalar};
use crate::error::{Error, Result};

/// A tensor's scalar type, shape and strides, and for a picture its row order.
///
/// It has at least one scalar, and its size in bytes fits an `isize`.
///
/// ```
/// use cuda_gl_interop::{Scalar, TensorLayout};
///
/// let chw = TensorLayout::new(Scalar::F16, &[3, 480, 640])?;
/// assert_eq!((chw.strides(), chw.byte_len()), (&[307_200, 640, 1][..], 1_843_200));
/// # Ok::<(), cuda_gl_interop::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TensorLayout {
    scalar: Scalar,
    rank: u8,
    order: Option<RowOrder>,
    shape: [usize; Self::MAX_RANK],
    strides: [isize; Self::MAX_RANK],
    byte_len: usize,
}

impl TensorLayout {
    /// The most dimensions that a tensor can have.
    pub const MAX_RANK: usize = 8;

    /// A contiguous tensor, whose last dimension varies fastest. An empty shape is one scalar.
    pub fn new(scalar: Scalar, shape: &[usize]) -> Result<Self> {
        check_shape(scalar, shape)?;
        let mut strides = [0; Self::MAX_RANK];
        let mut step = 1;
        for (stride, &size) in strides.iter_mut().zip(shape).rev() {
            *stride = step;
            step *= size as isize;
        }
        Self::strided(scalar, shape, &strides[..shape.len()])
    }

    /// A tensor with a stride for each dimension, counted in scalars as DLPack and PyTorch do.
    ///
    /// A stride may be 0 or negative. The tensor's memory starts at its lowest address, which is
    /// [`byte_offset`](Self::byte_offset) before its first scalar.
    pub fn strided(scalar: Scalar, shape: &[usize], strides: &[isize]) -> Result<Self> {
        check_shape(scalar, shape)?;
        let rank = shape.len();
        if strides.len() != rank {
            let problem = format!("there are {} for {rank} dimensions", strides.len());
            return Err(Error::invalid("strides", problem));
        }
        let span = shape.iter().zip(strides).try_fold(1usize, |span, (size, stride)| {
            span.checked_add((size - 1).checked_mul(stride.unsigned_abs())?)
        });
        Ok(Self {
            scalar,
            rank: rank as u8,
            order: None,
            shape: std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(1)),
            strides: std::array::from_fn(|axis| strides.get(axis).copied().unwrap_or(0)),
            byte_len: bytes(scalar, span)?,
        })
    }

    /// Says that it is a picture, or a batch of them, with its rows in this order.
    #[must_use]
    pub fn with_row_order(self, order: RowOrder) -> Self {
        Self { order: Some(order), ..self }
    }

    /// The type of each number.
    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank.into()]
    }

    /// For each dimension, the scalars from one index to the next.
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank.into()]
    }

    /// The row order, if one was given.
    pub fn row_order(&self) -> Option<RowOrder> {
        self.order
    }

    /// The bytes from the lowest scalar in memory to just past the highest.
    pub fn byte_len(&self) -> usize {
        self.byte_len
    }

    /// Where in those bytes the scalar with all indices 0 is. It is 0 unless a stride is negative.
    pub fn byte_offset(&self) -> usize {
        let backwards = self.dimensions().filter(|&(_, stride)| stride < 0);
        let scalars: usize =
            backwards.map(|(size, stride)| (size - 1) * stride.unsigned_abs()).sum();
        scalars * self.scalar.size()
    }

    /// Whether the scalars lie as [`new`](Self::new) would put them.
    pub fn is_contiguous(&self) -> bool {
        let next = |step: isize, (size, stride)| (stride == step).then(|| step * size as isize);
        self.dimensions().rev().try_fold(1, next).is_some()
    }

    /// False if each stride steps over all that the smaller ones span, so that no two indices share
    /// a scalar. Every slice and permutation of a contiguous tensor is like that.
    pub(crate) fn may_overlap(&self) -> bool {
        let mut steps = [(0, 1); Self::MAX_RANK];
        for (step, (size, stride)) in steps.iter_mut().zip(self.dimensions()) {
            *step = (stride.unsigned_abs(), size);
        }
        steps.sort_unstable();
        let next = |span, (stride, size)| (stride >= span).then(|| span + stride * (size - 1));
        steps.into_iter().filter(|&(_, size)| size > 1).try_fold(1usize, next).is_none()
    }

    /// The size and stride of each dimension whose stride matters.
    pub(crate) fn dimensions(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.into_iter().zip(self.strides).filter(|&(size, _)| size > 1)
    }
}

impl std::fmt::Debug for TensorLayout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TensorLayout")
            .field("scalar", &self.scalar)
            .field("shape", &self.shape())
            .field("strides", &self.strides())
            .field("row_order", &self.order)
            .finish()
    }
}

fn check_shape(scalar: Scalar, shape: &[usize]) -> Result<()> {
    let limit = TensorLayout::MAX_RANK as u64;
    Error::check_limit("the number of dimensions", shape.len() as u64, limit)?;
    if shape.contains(&0) {
        return Err(Error::ZeroSize);
    }
    bytes(scalar, shape.iter().try_fold(1usize, |len, &size| len.checked_mul(size)))?;
    Ok(())
}

/// The size of `count` scalars, if it fits an `isize`.
fn bytes(scalar: Scalar, count: Option<usize>) -> Result<usize> {
    let bytes = count.and_then(|count| count.checked_mul(scalar.size()));
    bytes.filter(|&bytes| isize::try_from(bytes).is_ok()).ok_or(Error::SizeOverflow)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strides_give_the_span_and_the_first_scalar() {
        let strided = |shape: &[usize], strides: &[isize]| {
            let layout = TensorLayout::strided(Scalar::F32, shape, strides).unwrap();
            (layout.byte_len(), layout.byte_offset(), layout.is_contiguous(), layout.may_overlap())
        };
        assert_eq!(strided(&[], &[]), (4, 0, true, false));
        assert_eq!(strided(&[2, 1, 3], &[3, isize::MIN, 1]), (24, 0, true, false));
        assert_eq!(strided(&[2, 3], &[1, 2]), (24, 0, false, false));
        assert_eq!(strided(&[2, 3], &[-5, 2]), (40, 20, false, false));
        assert_eq!(strided(&[2, 3], &[0, 1]), (12, 0, false, true));
        assert_eq!(strided(&[2, 3], &[2, 1]), (20, 0, false, true));
    }

    #[test]
    fn an_impossible_layout_is_an_error() {
        let new = |shape: &[usize]| TensorLayout::new(Scalar::U16, shape);
        let strided = |strides: &[isize]| TensorLayout::strided(Scalar::U8, &[2, 2], strides);
        assert!(matches!(new(&[1; 9]), Err(Error::TooLarge { .. })));
        assert!(matches!(new(&[3, 0]), Err(Error::ZeroSize)));
        assert!(matches!(new(&[usize::MAX / 4 + 1]), Err(Error::SizeOverflow)));
        assert!(matches!(strided(&[isize::MIN, 1]), Err(Error::SizeOverflow)));
        assert!(matches!(strided(&[1]), Err(Error::InvalidArgument { .. })));
    }
}
