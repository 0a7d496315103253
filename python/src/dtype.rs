//! The scalar types, as the crate, NumPy and DLPack name them.

use cuda_gl_interop::{Scalar, TensorLayout};
use dlpark::ffi::{DLDataType, DLDataTypeCode as Code};
use pyo3::prelude::*;

use crate::error::{Result, usage};

pub struct Dtype {
    scalar: Scalar,
    name: &'static str,
    code: Code,
    /// In the array interface, which has no bfloat16.
    pub typestr: Option<&'static str>,
    /// For Python's `struct`. A bfloat16 is the upper half of its float.
    pub format: &'static str,
}

const fn dtype(
    scalar: Scalar,
    name: &'static str,
    code: Code,
    typestr: Option<&'static str>,
    format: &'static str,
) -> Dtype {
    Dtype { scalar, name, code, typestr, format }
}

static DTYPES: [Dtype; 13] = [
    dtype(Scalar::U8, "uint8", Code::UINT, Some("|u1"), "<B"),
    dtype(Scalar::I8, "int8", Code::INT, Some("|i1"), "<b"),
    dtype(Scalar::U16, "uint16", Code::UINT, Some("<u2"), "<H"),
    dtype(Scalar::I16, "int16", Code::INT, Some("<i2"), "<h"),
    dtype(Scalar::U32, "uint32", Code::UINT, Some("<u4"), "<I"),
    dtype(Scalar::I32, "int32", Code::INT, Some("<i4"), "<i"),
    dtype(Scalar::U64, "uint64", Code::UINT, Some("<u8"), "<Q"),
    dtype(Scalar::I64, "int64", Code::INT, Some("<i8"), "<q"),
    dtype(Scalar::F16, "float16", Code::FLOAT, Some("<f2"), "<e"),
    dtype(Scalar::BF16, "bfloat16", Code::BFLOAT, None, "<f"),
    dtype(Scalar::F32, "float32", Code::FLOAT, Some("<f4"), "<f"),
    dtype(Scalar::F64, "float64", Code::FLOAT, Some("<f8"), "<d"),
    dtype(Scalar::Bool, "bool", Code::BOOL, Some("|b1"), "<?"),
];

impl Dtype {
    pub fn of(scalar: Scalar) -> Result<&'static Self> {
        match DTYPES.iter().find(|known| known.scalar == scalar) {
            Some(known) => Ok(known),
            None => usage(format!("Python has no dtype for {scalar:?}")),
        }
    }

    pub fn dlpack(&self) -> DLDataType {
        DLDataType::scalar(self.code, 8 * self.scalar.size() as u8)
    }
}

fn unknown<T>(dtype: &str) -> Result<T> {
    let names: Vec<_> = DTYPES.iter().map(|known| known.name).collect();
    usage(format!("the dtype {dtype} cannot be taken; use one of {}", names.join(", ")))
}

pub fn name(scalar: Scalar) -> &'static str {
    Dtype::of(scalar).map_or("unknown", |known| known.name)
}

/// By its name, or by the array interface's.
pub fn named(name: &str) -> Result<Scalar> {
    match DTYPES.iter().find(|known| known.name == name || known.typestr == Some(name)) {
        Some(known) => Ok(known.scalar),
        None => unknown(name),
    }
}

pub fn from_dlpack(dtype: DLDataType) -> Result<Scalar> {
    match DTYPES.iter().find(|known| known.dlpack().matches(dtype)) {
        Some(known) => Ok(known.scalar),
        None if dtype.code == Code::COMPLEX => unknown(&format!("complex{}", dtype.bits)),
        None => unknown(&format!("of {} bits with DLPack's code {}", dtype.bits, dtype.code.0)),
    }
}

pub fn contiguous(dtype: &str, shape: &[usize]) -> Result<TensorLayout> {
    Ok(TensorLayout::new(named(dtype)?, shape)?)
}

/// The bytes of one scalar.
#[pyfunction]
pub fn item_size(dtype: &str) -> Result<usize> {
    Ok(named(dtype)?.size())
}
