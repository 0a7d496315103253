//! `Interop`, the registered objects and their guards.
//!
//! `pair` has [`Interop`](pair::Interop) itself, and `builder` picks its device and route. A `buffer`
//! or an `image` is a typed skin on a link, which `registration` maps and unmaps, alone or in a
//! `batch`. An `image_view` offers copies, conversions and `sampling`. `shared_buffer` and
//! `shared_image` are handed over in turns, and `report` tries every route.

pub(crate) mod access;
pub(crate) mod batch;
pub(crate) mod buffer;
mod buffer_link;
pub(crate) mod builder;
#[cfg(feature = "headless")]
mod headless;
pub(crate) mod image;
mod image_convert;
mod image_copies;
mod image_link;
pub(crate) mod image_view;
pub(crate) mod pair;
pub(crate) mod registration;
pub(crate) mod report;
pub(crate) mod sampling;
pub(crate) mod shared_buffer;
pub(crate) mod shared_image;

pub(crate) use self::access::{Access, ReadOnly, ReadWrite, RegisterFlags};
pub(crate) use self::buffer::{MappedGuard, RegisteredBuffer};
pub(crate) use self::buffer_link::BufferLink;
pub(crate) use self::image::RegisteredImage;
pub(crate) use self::image_link::ImageLink;
pub(crate) use self::image_view::{ImageView, MappedImage};
pub(crate) use self::pair::Interop;
pub(crate) use self::registration::{Base, Link, Registered, Request, Visit};
pub(crate) use self::sampling::Sampling;
pub(crate) use self::shared_buffer::SharedBuffer;
