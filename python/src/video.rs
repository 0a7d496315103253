//! Video frames, as one tensor or as one for each plane.

use cuda_gl_interop::convert::{Encoding, Layout, Matrix, Range, Siting};
use cuda_gl_interop::{PictureLayout, RowOrder, Scalar, TensorLayout};
use pyo3::prelude::*;

use crate::dtype;
use crate::error::{Result, usage};

/// How a video frame holds its colours, for the `video=` of `read` and `write`.
///
/// `format` is "nv12", "p010", "i420" or "i444", and `matrix` "bt601", "bt709" or "bt2020". `range`
/// is "limited" or "full". `siting` is where chroma lies: "left", as in H.264 and HEVC, or "center".
#[pyclass(frozen, eq, hash, from_py_object, module = "cuda_gl_interop")]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Video {
    encoding: Encoding,
    chroma_siting: Siting,
    #[pyo3(get)]
    format: &'static str,
    #[pyo3(get)]
    matrix: &'static str,
    #[pyo3(get)]
    range: &'static str,
    #[pyo3(get)]
    siting: &'static str,
}

fn choose<T: Copy>(
    argument: &str,
    name: &str,
    choices: &[(&'static str, T)],
) -> Result<(&'static str, T)> {
    if let Some(choice) = choices.iter().find(|choice| choice.0 == name) {
        return Ok(*choice);
    }
    let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
    usage(format!("the video {argument} {name:?} is none of {names:?}"))
}

type Encode = fn(Matrix, Range) -> Encoding;

const FORMATS: [(&str, Encode); 4] = [
    ("nv12", Encoding::Nv12),
    ("p010", Encoding::P010),
    ("i420", Encoding::I420),
    ("i444", Encoding::I444),
];
const MATRICES: [(&str, Matrix); 3] =
    [("bt601", Matrix::Bt601), ("bt709", Matrix::Bt709), ("bt2020", Matrix::Bt2020)];
const RANGES: [(&str, Range); 2] = [("limited", Range::Limited), ("full", Range::Full)];
const SITINGS: [(&str, Siting); 2] = [("left", Siting::Left), ("center", Siting::Center)];

#[pymethods]
impl Video {
    #[new]
    #[pyo3(signature = (format, matrix, range="limited", siting="left"))]
    fn new(format: &str, matrix: &str, range: &str, siting: &str) -> Result<Self> {
        let (format, encode) = choose("format", format, &FORMATS)?;
        let (matrix, coefficients) = choose("matrix", matrix, &MATRICES)?;
        let (range, codes) = choose("range", range, &RANGES)?;
        let (siting, chroma_siting) = choose("siting", siting, &SITINGS)?;
        let encoding = encode(coefficients, codes);
        Ok(Self { encoding, chroma_siting, format, matrix, range, siting })
    }

    fn __getnewargs__(&self) -> (&str, &str, &str, &str) {
        (self.format, self.matrix, self.range, self.siting)
    }

    fn __repr__(&self) -> String {
        format!("Video{:?}", self.__getnewargs__())
    }
}

impl Video {
    pub fn layout(&self, picture: &PictureLayout, order: RowOrder) -> Layout {
        Layout::new(self.encoding, picture.width, picture.height, order)
            .with_siting(self.chroma_siting)
    }

    /// `frame` with the pitches of its planes, each of which is a tensor of its own.
    pub fn in_planes(
        &self,
        frame: Layout,
        picture: &PictureLayout,
        planes: &[TensorLayout],
    ) -> Result<Layout> {
        let luma = [picture.height as usize, picture.width as usize];
        let half = luma.map(|side| side.div_ceil(2));
        let (count, chroma) = match self.encoding {
            Encoding::I420(..) => (3, half),
            Encoding::I444(..) => (3, luma),
            _ => (2, [half[0], 2 * half[1]]),
        };
        if planes.len() != count {
            return usage(format!("{} has {count} planes, not {}", self.format, planes.len()));
        }
        let scalar = frame.tensor()?.scalar();
        let luma_pitch = pitch(&planes[0], scalar, luma)?;
        let chroma_pitch = pitch(&planes[1], scalar, chroma)?;
        if pitch(&planes[count - 1], scalar, chroma)? != chroma_pitch {
            return usage("the two chroma planes must have the same pitch");
        }
        let frame = frame.with_pitch(luma_pitch).with_chroma_pitch(chroma_pitch);
        frame.check(picture)?;
        Ok(frame)
    }
}

/// The bytes from one row of a plane to the next. A row's samples may be split into pairs.
fn pitch(plane: &TensorLayout, scalar: Scalar, [rows, samples]: [usize; 2]) -> Result<usize> {
    let has_scalar =
        plane.scalar() == scalar || (plane.scalar(), scalar) == (Scalar::I16, Scalar::U16);
    if let ([height, row_shape @ ..], [step, row_strides @ ..]) = (plane.shape(), plane.strides())
        && has_scalar
        && *height == rows
    {
        let row = TensorLayout::strided(scalar, row_shape, row_strides)?;
        let step = if rows == 1 { samples } else { usize::try_from(*step).unwrap_or(0) };
        if row.is_contiguous() && row.byte_len() == samples * scalar.size() && step >= samples {
            return Ok(step * scalar.size());
        }
    }
    usage(format!(
        "a plane is {} {:?} with the strides {:?}, but must be {rows} rows of {samples} {}",
        dtype::name(plane.scalar()),
        plane.shape(),
        plane.strides(),
        dtype::name(scalar)
    ))
}
