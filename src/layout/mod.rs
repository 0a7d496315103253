//! How values lie in memory, as run-time values. Nothing here calls a driver.
//!
//! A `scalar` is one number, and a `tensor` many. A `picture` has a size, a row order and a pixel
//! `format`, for which each type in `pixel` stands. A `frame` has named planes. An `element` is a
//! Rust type that shared memory can hold, and its `element_type` says what it is made of.

pub(crate) mod element;
mod element_type;
pub(crate) mod format;
pub(crate) mod frame;
mod picture;
pub(crate) mod pixel;
mod scalar;
mod tensor;

pub use self::element::Element;
pub(crate) use self::element_type::ElementType;
pub use self::element_type::Planes;
pub(crate) use self::format::Class;
pub use self::format::PixelFormat;
pub use self::frame::{FrameLayout, Plane};
pub use self::picture::{PictureLayout, Region, RowOrder};
pub use self::pixel::Pixel;
pub use self::scalar::Scalar;
pub use self::tensor::TensorLayout;
