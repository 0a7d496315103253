//! Scalars as real numbers, written from their definitions.

use cuda_gl_interop::Scalar::{self, *};

pub const SCALARS: [Scalar; 13] = [U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64, Bool];

/// The least and greatest value of an integer.
pub fn limits(scalar: Scalar) -> Option<(f64, f64)> {
    let count = 256f64.powi(scalar.size() as i32);
    match scalar {
        Bool => Some((0.0, 1.0)),
        U8 | U16 | U32 | U64 => Some((0.0, count - 1.0)),
        I8 | I16 | I32 | I64 => Some((-count / 2.0, count / 2.0 - 1.0)),
        _ => None,
    }
}

/// The value of the scalar at the start of `bytes`.
pub fn value(scalar: Scalar, bytes: &[u8]) -> f64 {
    let bits =
        bytes[..scalar.size()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    match scalar {
        Bool => (bits != 0).into(),
        I64 => bits as i64 as f64,
        F64 => f64::from_bits(bits),
        I8 => (bits as i8).into(),
        I16 => (bits as i16).into(),
        I32 => (bits as i32).into(),
        F32 => f32::from_bits(bits as u32).into(),
        BF16 => f32::from_bits((bits as u32) << 16).into(),
        F16 => {
            let size = match (bits >> 10 & 31, f64::from(bits as u16 & 1023) / 1024.0) {
                (0, fraction) => fraction * 2f64.powi(-14),
                (31, 0.0) => f64::INFINITY,
                (31, _) => f64::NAN,
                (exponent, fraction) => (1.0 + fraction) * 2f64.powi(exponent as i32 - 15),
            };
            if bits >> 15 == 0 { size } else { -size }
        }
        _ => bits as f64,
    }
}

/// The bytes of the scalar that is nearest to `value`, which it can hold.
pub fn bytes_of(scalar: Scalar, value: f64) -> Vec<u8> {
    let bits = match scalar {
        F16 => half::f16::from_f64(value).to_bits().into(),
        BF16 => half::bf16::from_f64(value).to_bits().into(),
        F32 => (value as f32).to_bits().into(),
        F64 => value.to_bits(),
        _ => value.round() as i64 as u64,
    };
    bits.to_le_bytes()[..scalar.size()].to_vec()
}

/// `count` finite scalars: half of them small, so that they do not all saturate, and the rest of any size.
pub fn random_scalars(scalar: Scalar, count: usize, random: &mut fastrand::Rng) -> Vec<u8> {
    let one = |_| {
        let (bits, is_small) = (random.u64(..), random.bool());
        let real = (random.f32() * 1.5 - 0.25)
            * if is_small { 1.0 } else { 9f32.powi(random.i32(-3..12)) };
        let bits = match scalar {
            F64 => (f64::from(real) / 3.0).to_bits(),
            F32 => real.to_bits().into(),
            BF16 => (real.to_bits() >> 16).into(),
            Bool if is_small => 0,
            F16 if is_small => 0x2c00 + bits % 0x1100,
            F16 => (bits % 0x7c00) | (bits >> 16 & 0x8000),
            _ if is_small => bits % 300,
            U64 | I64 => (bits as i64 >> random.u32(..40)) as u64,
            _ => bits,
        };
        bits.to_le_bytes().into_iter().take(scalar.size())
    };
    (0..count).flat_map(one).collect()
}

/// Whether `got` is the scalar nearest to some number within `slack` of `exact`.
pub fn is_nearest(scalar: Scalar, got: f64, exact: f64, slack: f64) -> bool {
    let half_step = |digits: i32, least: f64| {
        2f64.powf(exact.abs().max(least).log2().floor()) / 2f64.powi(digits)
    };
    let (exact, half_step) = match (scalar, limits(scalar)) {
        (Bool, _) => return got == f64::from(exact != 0.0),
        (F64, _) => (exact, half_step(53, 1e-300)),
        (_, Some((least, greatest))) => (exact.clamp(least, greatest), 0.5),
        (F16, _) if got.is_infinite() => return exact * got.signum() + slack >= 65_520.0,
        (F16, _) => (exact, half_step(11, 2f64.powi(-14))),
        (BF16, _) => (exact, half_step(8, 1e-38)),
        _ => (exact, half_step(24, 1e-38)),
    };
    (got - exact).abs() <= half_step + slack
}
