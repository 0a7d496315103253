//! The one rule for values: what a conversion does to each. [`Conversion`] states it.

use super::job::{Arithmetic, DepthMap, Number, ValueMap};
use super::options::Conversion;
use super::pixels::Way;
use crate::error::{Error, Result};
use crate::layout::{PixelFormat, Scalar};

/// How a kernel reads a scalar.
pub(super) fn number(scalar: Scalar) -> Number {
    match scalar {
        Scalar::Bool | Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64 => Number::Unsigned,
        Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64 => Number::Signed,
        Scalar::F16 => Number::Half,
        Scalar::BF16 => Number::Bfloat,
        Scalar::F32 | Scalar::F64 => Number::Float,
    }
}

/// The least and the greatest value of an integer or a `bool`.
pub(super) fn limits(scalar: Scalar) -> Option<[f64; 2]> {
    let count = (1u128 << (8 * scalar.size())) as f64;
    match number(scalar) {
        Number::Unsigned if scalar == Scalar::Bool => Some([0.0, 1.0]),
        Number::Unsigned => Some([0.0, count - 1.0]),
        Number::Signed => Some([-count / 2.0, count / 2.0 - 1.0]),
        _ => None,
    }
}

pub(super) fn is_float(scalar: Scalar) -> bool {
    !matches!(number(scalar), Number::Unsigned | Number::Signed)
}

/// The value that stands for 1 where a scalar is a picture code: its greatest, or a float's own 1.
pub(super) fn full_code(scalar: Scalar) -> f64 {
    limits(scalar).map_or(1.0, |[_, greatest]| greatest)
}

/// The value that stands for 1 in a channel of `format`.
fn format_one(format: PixelFormat) -> f64 {
    if format.is_normalized() { full_code(format.scalar()) } else { 1.0 }
}

/// The value that stands for 1 in a tensor, beside a picture of `format`.
fn tensor_one(scalar: Scalar, format: PixelFormat) -> f64 {
    let holds_intensities = format.is_normalized() || is_float(format.scalar());
    match scalar {
        Scalar::U8 | Scalar::U16 if holds_intensities => full_code(scalar),
        _ if scalar == Scalar::Bool || is_float(scalar) => 1.0,
        _ => format_one(format),
    }
}

/// The bits of an opaque alpha, which is 1 in every format, as in GL.
pub(super) fn opaque(format: PixelFormat) -> u32 {
    match format.scalar() {
        Scalar::F16 => half::f16::ONE.to_bits().into(),
        Scalar::BF16 => half::bf16::ONE.to_bits().into(),
        Scalar::F32 => 1f32.to_bits(),
        _ => format_one(format) as u32,
    }
}

/// What happens between `format` and each of a tensor's `channels`.
pub(super) fn value_map(
    way: Way,
    format: PixelFormat,
    scalar: Scalar,
    channels: usize,
    conversion: &Conversion,
) -> Result<ValueMap> {
    let is_scaled = conversion.is_scaled(channels);
    let is_metric = conversion.depth.is_some();
    let makes_mask = way == Way::FromImage && scalar == Scalar::Bool;
    if makes_mask && (is_scaled || is_metric) {
        let problem = "a bool tensor cannot hold a scale, an offset or a distance";
        return Err(Error::invalid("conversion", problem));
    }
    let depth = depth_map(format, channels, conversion)?;
    // A distance stands for itself on both sides, and a mask only asks what is not 0.
    let [image_one, tensor_one] = match is_metric || makes_mask {
        true => [1.0; 2],
        false => [format_one(format), tensor_one(scalar, format)],
    };

    let mut factor = [1.0; 4];
    let mut term = [0.0; 4];
    for channel in 0..channels {
        let scale = f64::from(conversion.scale[channel]) * tensor_one;
        let offset = f64::from(conversion.offset[channel]) * tensor_one;
        [factor[channel], term[channel]] = match way {
            Way::FromImage => [scale / image_one, offset],
            Way::ToImage => [image_one / scale, -(image_one / scale * offset)],
        };
        if !(factor[channel] as f32).is_normal() || !(term[channel] as f32).is_finite() {
            let problem = "scale and offset must be finite, and scale not 0";
            return Err(Error::invalid("conversion", problem));
        }
        if way == Way::FromImage && is_scaled && !is_metric {
            check_holds(scalar, format, [factor[channel], term[channel]])?;
        }
        if offset == 0.0 && is_float(format.scalar()) {
            // Adding this zero keeps the sign of a float's zero.
            term[channel] = -0.0;
        }
    }

    let [from, to] = match way {
        Way::FromImage => [format.scalar(), scalar],
        Way::ToImage => [scalar, format.scalar()],
    };
    let keeps_values = !is_scaled && !is_metric && image_one == tensor_one;
    let arithmetic = match is_metric && way == Way::ToImage {
        true => Arithmetic::Precise,
        false => arithmetic(from, to, keeps_values),
    };
    Ok(ValueMap {
        arithmetic,
        factor: factor.map(|value| value as f32),
        term: term.map(|value| value as f32),
        depth,
        precise_factor: factor,
        precise_term: term,
    })
}

/// The cheapest arithmetic that loses nothing which both types can hold.
fn arithmetic(from: Scalar, to: Scalar, keeps_values: bool) -> Arithmetic {
    let either = |is: fn(Scalar) -> bool| is(from) || is(to);
    if either(|scalar| scalar.size() == 8) {
        Arithmetic::Precise
    } else if keeps_values && from == to {
        Arithmetic::Copy
    } else if to == Scalar::Bool && !(keeps_values && number(from) == Number::Unsigned) {
        Arithmetic::Precise
    } else if keeps_values && !either(is_float) {
        Arithmetic::Clamp
    } else if !keeps_values && either(|scalar| matches!(scalar, Scalar::U32 | Scalar::I32)) {
        Arithmetic::Precise
    } else {
        Arithmetic::Affine
    }
}

/// Refuses a scale and offset whose results an integer tensor would clamp.
///
/// Nothing is known of a float's range. Nor is it of integers that the tensor is too narrow for anyway.
fn check_holds(scalar: Scalar, format: PixelFormat, [factor, term]: [f64; 2]) -> Result<()> {
    let (Some([least, greatest]), Some(codes)) = (limits(scalar), limits(format.scalar())) else {
        return Ok(());
    };
    let holds = |value: &f64| (least..=greatest).contains(&value.round_ties_even());
    let results = codes.map(|code| code * factor + term);
    let range_is_known = format.is_normalized() || codes.iter().all(holds);
    if !range_is_known || results.iter().all(holds) {
        return Ok(());
    }
    let [first, last] = results.map(f64::round);
    let problem = format!(
        "with this scale and offset, {format} gives {first} to {last}, which {scalar} cannot hold; \
         use a float or a wider tensor"
    );
    Err(Error::invalid("conversion", problem))
}

fn depth_map(format: PixelFormat, channels: usize, conversion: &Conversion) -> Result<DepthMap> {
    let Some(projection) = conversion.depth else { return Ok(DepthMap::default()) };
    let problem = if !format.is_normalized() && !is_float(format.scalar()) {
        "metric depth needs a float or normalised image"
    } else if channels != 1 {
        "metric depth needs a tensor of one channel"
    } else {
        return projection.map(format_one(format));
    };
    Err(Error::invalid("conversion", problem))
}
