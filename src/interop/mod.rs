//! `Interop`, and the objects and guards on `storage`.
//!
//! `pair` has [`Interop`](pair::Interop) itself, and `builder` picks its device and route. A `buffer`
//! or an `image` is mapped alone, in a `batch`, or under an `owned` guard. An `image_view` offers
//! copies, conversions and `sampling`. `shared_buffer` and `shared_image` are the same on the
//! fastest route, and `report` tries every route.

pub(crate) mod access;
pub(crate) mod batch;
pub(crate) mod buffer;
pub(crate) mod builder;
#[cfg(feature = "headless")]
mod headless;
pub(crate) mod image;
mod image_convert;
mod image_copies;
pub(crate) mod image_resource;
pub(crate) mod image_view;
pub(crate) mod owned;
pub(crate) mod pair;
pub(crate) mod report;
pub(crate) mod sampling;
pub(crate) mod shared_buffer;
pub(crate) mod shared_image;

pub(crate) use self::access::{Access, ReadOnly, ReadWrite, Untyped};
pub(crate) use self::buffer::{MappedGuard, RegisteredBuffer};
pub(crate) use self::image::RegisteredImage;
pub(crate) use self::image_resource::ImageResource;
pub(crate) use self::image_view::{ImageView, MappedImage};
pub(crate) use self::pair::Interop;
pub(crate) use self::sampling::Sampling;
