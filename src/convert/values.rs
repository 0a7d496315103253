//! What a conversion does to each value.

use super::job::{Arithmetic, Depth, Number, Side, ValueMap};
use super::options::Conversion;
use super::pixels::{Channel, Way};
use crate::error::{Error, Result};
use crate::layout::Scalar;

/// How a kernel reads a scalar, and the greatest value if it is an integer.
pub(super) fn number(scalar: Scalar) -> Result<(Number, u32)> {
    Ok(match scalar {
        Scalar::Bool => (Number::Unsigned, 1),
        Scalar::U8 => (Number::Unsigned, 0xff),
        Scalar::U16 => (Number::Unsigned, 0xffff),
        Scalar::U32 => (Number::Unsigned, u32::MAX),
        Scalar::I8 => (Number::Signed, 0x7f),
        Scalar::I16 => (Number::Signed, 0x7fff),
        Scalar::I32 => (Number::Signed, 0x7fff_ffff),
        Scalar::F16 => (Number::Half, 0),
        Scalar::BF16 => (Number::Brain, 0),
        Scalar::F32 => (Number::Single, 0),
        Scalar::U64 | Scalar::I64 | Scalar::F64 => {
            let problem = format!("a conversion takes scalars of up to 32 bits, not {scalar:?}");
            return Err(Error::invalid("layout", problem));
        }
    })
}

fn is_integer(side: &Side) -> bool {
    matches!(side.number, Number::Unsigned | Number::Signed)
}

pub(super) fn value_map(
    way: Way,
    channel: Channel,
    [image, tensor]: [&Side; 2],
    conversion: &Conversion,
) -> Result<ValueMap> {
    let full_code = channel.full_code().map(f64::from);
    let (depth, depth_line) = match conversion.depth {
        None => (Depth::None, [0.0; 3]),
        Some(projection) => {
            check_depth(way, full_code.is_none() && is_integer(image), tensor)?;
            let depth =
                if projection.is_perspective { Depth::Perspective } else { Depth::Orthographic };
            (depth, projection.line(full_code.unwrap_or(1.0))?)
        }
    };
    // What stands for 1 on each side.
    let (image_one, tensor_one) = match full_code.filter(|_| depth == Depth::None) {
        None => (1.0, 1.0),
        Some(one) if tensor.number == Number::Unsigned && tensor.bytes < 4 => {
            (one, tensor.top.into())
        }
        Some(one) => (one, if is_integer(tensor) { one } else { 1.0 }),
    };

    let (mut factor, mut term) = ([1.0; 4], [0.0; 4]);
    for index in 0..tensor.channels as usize {
        let scale = f64::from(conversion.scale[index]) * tensor_one;
        let offset = f64::from(conversion.offset[index]) * tensor_one;
        if !scale.is_normal() || !offset.is_finite() {
            let problem = "scale and offset must be finite, and scale not 0";
            return Err(Error::invalid("conversion", problem));
        }
        let line = match way {
            Way::FromImage => [scale / image_one, offset],
            Way::ToImage => [image_one / scale, -(image_one / scale * offset)],
        };
        [factor[index], term[index]] = line.map(|value| value as f32);
        if offset == 0.0 && !is_integer(image) {
            // Adding this zero keeps the sign of a float's zero.
            term[index] = -0.0;
        }
    }

    let is_unscaled = factor == [1.0; 4] && term == [0.0; 4] && depth == Depth::None;
    let form = |side: &Side| (side.number, side.top, side.shift);
    let arithmetic = if is_unscaled && form(image) == form(tensor) {
        Arithmetic::Copy
    } else if is_unscaled && is_integer(image) && is_integer(tensor) {
        Arithmetic::Clamp
    } else {
        Arithmetic::Affine
    };
    Ok(ValueMap { arithmetic, factor, term, depth, depth_line })
}

fn check_depth(way: Way, is_integer_image: bool, tensor: &Side) -> Result<()> {
    let problem = if way == Way::ToImage {
        "metric depth is only made on the way to a tensor"
    } else if is_integer_image {
        "metric depth needs a float or normalised image"
    } else if tensor.channels != 1 {
        "metric depth needs a tensor of one channel"
    } else {
        return Ok(());
    };
    Err(Error::invalid("conversion", problem))
}
