//! Numbers as text.

use std::fmt::{Display, LowerExp};

use bytemuck::pod_read_unaligned as read;

use cuda_gl_interop::Scalar;

/// The scalar in `bytes`, which are as many as its size, with every digit that it has.
pub(crate) fn exact(scalar: Scalar, bytes: &[u8]) -> String {
    match scalar {
        Scalar::Bool => (read::<u8>(bytes) != 0).to_string(),
        Scalar::U8 => read::<u8>(bytes).to_string(),
        Scalar::I8 => read::<i8>(bytes).to_string(),
        Scalar::U16 => read::<u16>(bytes).to_string(),
        Scalar::I16 => read::<i16>(bytes).to_string(),
        Scalar::U32 => read::<u32>(bytes).to_string(),
        Scalar::I32 => read::<i32>(bytes).to_string(),
        Scalar::U64 => read::<u64>(bytes).to_string(),
        Scalar::I64 => read::<i64>(bytes).to_string(),
        Scalar::F32 => float(read::<f32>(bytes)),
        Scalar::F64 => float(read::<f64>(bytes)),
        Scalar::F16 => float(read::<half::f16>(bytes).to_f32()),
        Scalar::BF16 => float(read::<half::bf16>(bytes).to_f32()),
        _ => format!("{bytes:02x?}"),
    }
}

/// To five significant digits.
pub(crate) fn rounded(value: f64) -> String {
    float(format!("{value:.4e}").parse().ok().filter(|it: &f64| it.is_finite()).unwrap_or(value))
}

fn float(value: impl Into<f64> + Copy + Display + LowerExp) -> String {
    let size = value.into().abs();
    if size == 0.0 || (1e-4..1e9).contains(&size) {
        value.to_string()
    } else {
        format!("{value:e}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short() {
        let texts = [0.0, 255.0, 0.1f32.into(), 1.234567e-9, -2e300].map(rounded);
        assert_eq!(texts, ["0", "255", "0.1", "1.2346e-9", "-2e300"]);
        assert_eq!(exact(Scalar::F32, &0.1f32.to_ne_bytes()), "0.1");
        assert_eq!(exact(Scalar::F32, &f32::NEG_INFINITY.to_ne_bytes()), "-inf");
    }
}
