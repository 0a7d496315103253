//! One buffer or image under both APIs, on any [`Route`].
//!
//! A [`Storage`] stays on the GL thread and does the hand-overs; `buffer` and `image` make one. Its
//! [`Memory`] is what CUDA sees, for an image as `arrays`, and can go to any thread, where an
//! [`Access`] orders the work on it. What each route needs is in `shared`, `mapped` and `host_copy`,
//! and `self_test` finds out which of them work. `turns` hands storage over on one thread, `owner`
//! frees it when its GL context is current, and `gl_buffer` and `gl_image` are its public GL side.

pub(crate) mod arrays;
mod buffer;
pub(crate) mod gl_buffer;
pub(crate) mod gl_image;
mod handover;
mod host_copy;
mod image;
pub(crate) mod mapped;
pub(crate) mod memory;
pub(crate) mod owner;
pub(crate) mod route;
pub(crate) mod self_test;
mod shared;
mod turns;

pub(crate) use self::arrays::Arrays;
pub(crate) use self::gl_buffer::GlBuffer;
pub(crate) use self::gl_image::GlImage;
pub(crate) use self::handover::{Storage, StorageHandle};
pub(crate) use self::image::ImageMaker;
pub(crate) use self::mapped::Registration;
pub(crate) use self::memory::{Access, Flip, Memory};
pub(crate) use self::owner::{Owner, Unregister};
pub(crate) use self::route::{Contents, Route};
pub(crate) use self::turns::Turns;
