//! A tensor's layout, checked against what its memory knows: its element type, and perhaps its picture.

use super::axes::ROW;
use super::fit::Fit;
use crate::cuda::rows::check_room;
use crate::error::{Error, Result};
use crate::layout::{Element, ElementType, PictureLayout, Scalar, TensorLayout};

/// Refuses memory of `T`s for `scalar`s. Any scalar can lie in bytes, or in a type that we do not know.
pub(super) fn check_element<T: Element>(argument: &'static str, scalar: Scalar) -> Result<()> {
    match ElementType::of::<T>().scalar {
        Some(own) => check_scalar(argument, own, scalar),
        None => Ok(()),
    }
}

fn check_scalar(argument: &'static str, own: Scalar, scalar: Scalar) -> Result<()> {
    if own == Scalar::U8 || own.can_hold(scalar) {
        return Ok(());
    }
    let problem = format!("it holds {own}, but the layout says {scalar}");
    Err(Error::invalid(argument, problem))
}

/// Whether each pixel is four bytes side by side, which many programs keep in a `u32`.
fn is_packed_in_words(own: Scalar, layout: &TensorLayout) -> bool {
    own == Scalar::U32
        && layout.scalar() == Scalar::U8
        && layout.shape().last() == Some(&4)
        && layout.strides().last() == Some(&1)
}

/// Checks that `len` elements of `T` can be the tensor.
pub(super) fn check_tensor<T: Element>(
    argument: &'static str,
    len: usize,
    layout: &TensorLayout,
) -> Result<()> {
    if !ElementType::of::<T>().scalar.is_some_and(|own| is_packed_in_words(own, layout)) {
        check_element::<T>(argument, layout.scalar())?;
    }
    check_room::<T>(argument, len, layout.byte_len())
}

/// `layout`, for memory that holds the picture `known`: it has that picture's row order.
pub(super) fn as_known(
    argument: &'static str,
    layout: &TensorLayout,
    known: Option<PictureLayout>,
) -> Result<TensorLayout> {
    let Some(known) = known else { return Ok(*layout) };
    if !is_packed_in_words(known.format.scalar(), layout) {
        check_scalar(argument, known.format.scalar(), layout.scalar())?;
    }
    // A negative stride turns the picture by itself.
    let own_order = known.row_order.filter(|_| layout.byte_offset() == 0);
    match (own_order, layout.row_order()) {
        (Some(own), None) => Ok(layout.with_row_order(own)),
        (Some(own), Some(given)) if own != given => {
            Err(Error::invalid(argument, format!("its rows are {own:?}, not {given:?}")))
        }
        _ => Ok(*layout),
    }
}

/// Refuses a tensor that is all of the picture `known`, cut into rows of another length.
pub(super) fn check_rows(
    argument: &'static str,
    layout: &TensorLayout,
    fit: &Fit,
    known: Option<PictureLayout>,
) -> Result<()> {
    let Some(known) = known.filter(|known| known.height > 1) else { return Ok(()) };
    let [width, height, pictures] = fit.batch;
    let rows = u64::from(height) * u64::from(pictures);
    let row_bytes = fit.dimensions.strides[ROW].unsigned_abs();
    let is_all_of_it = row_bytes.checked_mul(rows) == Some(known.byte_len()? as u64);
    let known_rows = u64::from(known.height) * u64::from(known.layers);
    if layout.is_contiguous() && is_all_of_it && rows != known_rows {
        let problem =
            format!("it is a picture of {}×{known_rows}, not {width}×{rows}", known.width);
        return Err(Error::invalid(argument, problem));
    }
    Ok(())
}
