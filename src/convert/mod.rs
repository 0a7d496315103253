//! Conversions between images and the layouts of models, cameras and video codecs.
//!
//! Each is one kernel launch of a [`Converter`]. Any image goes to or from a tensor, which a
//! [`TensorLayout`](crate::TensorLayout) describes, as a [`Conversion`] says. RGBA also goes to or
//! from an [`Encoding`], which a [`Layout`] describes. The RGBA side is a mapped image, or linear
//! memory with its row order:
//!
//! ```no_run
//! # use cuda_gl_interop::{RegisteredImage, Result, RowOrder, cudarc::driver::CudaSlice, format::Rgba8};
//! use cuda_gl_interop::convert::{Converter, Encoding, Layout, Matrix, Range};
//!
//! # fn show(image: &mut RegisteredImage<Rgba8>, decoded: &CudaSlice<u8>) -> Result<()> {
//! # let stream = decoded.stream();
//! let converter = Converter::new(stream.context())?;
//! let nv12 = Encoding::Nv12(Matrix::Bt709, Range::Limited);
//! let layout = Layout::new(nv12, 1920, 1080, RowOrder::TopFirst).with_pitch(2048);
//! converter.to_rgba(decoded, &layout, &image.map(stream)?, stream)?;
//! # Ok(()) }
//! ```

// `pixels` describes the image side in plain data, and `options` what the caller asks for. `plan`
// checks both against the tensor, and with `values` makes the `job` that `tensor` launches. RGB,
// BGRA and planar floats are tensors too; `video` has kernels of its own.
mod color;
mod converter;
mod depth;
mod job;
mod layout;
mod options;
pub(crate) mod pixels;
mod plan;
pub(crate) mod rgba;
pub(crate) mod tensor;
mod values;
mod video;

pub use self::color::{Matrix, Range, Siting};
pub use self::converter::Converter;
pub use self::depth::Projection;
pub use self::layout::{Encoding, Layout};
pub use self::options::{Axes, Conversion};
pub use self::pixels::{PixelSource, PixelTarget};
pub use self::rgba::{RgbaChannel, RgbaSource, RgbaTarget};
