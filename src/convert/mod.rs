//! Conversions between pictures and the layouts of models, cameras and video codecs.
//!
//! Each is one kernel launch of a [`Converter`]. A picture goes to or from a tensor, which a
//! [`TensorLayout`](crate::TensorLayout) describes, as a [`Conversion`] says; or to or from video,
//! which a [`Layout`] describes. The picture is a [`PixelSource`] or a [`PixelTarget`].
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

// `options` is what the caller asks for. `fit` checks it against a picture and a tensor with no
// GPU, by the rule in `values`. `plan` adds the addresses, which makes the kernel's `job`. Video has
// an `encoding`, a `layout` and a `color` matrix, and its job is made in `video`. `kernels` chooses
// the kernel for either job.
mod axes;
mod color;
mod converter;
mod depth;
mod encoding;
mod fit;
mod job;
mod kernels;
mod layout;
mod memory;
mod options;
pub(crate) mod pixels;
mod plan;
mod values;
mod video;

pub use self::axes::Axes;
pub use self::color::{Matrix, Range, Siting};
pub use self::converter::Converter;
pub use self::depth::Projection;
pub use self::encoding::Encoding;
pub use self::layout::Layout;
pub use self::options::Conversion;
pub use self::pixels::{PixelSource, PixelTarget};
