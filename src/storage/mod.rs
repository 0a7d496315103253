//! The one hand-over engine: a buffer or an image under both APIs, on any [`Route`].
//!
//! A [`Storage`] (in `object`) stays on the GL thread; `buffer` and `image` make one, and its `owner`
//! frees it. Its [`Memory`] is what CUDA sees, and can go to any thread. For an image that is
//! `arrays` on some `backing`, and a mapped image has more of them in `parts`.
//!
//! `handover` has the GL thread's steps for a batch, with each route written once; `shared`, `mapped`
//! and `host_copy`, with its `pieces`, have what those steps need. There are two ways to order them. A guard takes a
//! `turn`, which a stream orders. A frame is handed over once the host has seen the other side
//! finish, and is then used through an `access`. Other threads see GL finish through a `mailbox`, and
//! the `copier` lets GL fill memory that has no storage.

mod access;
mod arrays;
mod backing;
mod buffer;
mod copier;
pub(crate) mod flags;
pub(crate) mod gl_buffer;
pub(crate) mod gl_image;
mod handover;
mod host_copy;
mod image;
mod mailbox;
mod mapped;
pub(crate) mod memory;
mod object;
mod owner;
mod parts;
mod pieces;
mod resource;
pub(crate) mod route;
pub(crate) mod self_test;
mod shared;
mod turn;

pub(crate) use self::access::Access;
pub(crate) use self::arrays::Arrays;
pub(crate) use self::copier::{Copier, FreesTargets, free_targets};
pub(crate) use self::flags::{RegisterFlags, Usage};
pub(crate) use self::gl_buffer::GlBuffer;
pub(crate) use self::gl_image::GlImage;
pub(crate) use self::image::ImageMaker;
pub(crate) use self::mailbox::{Mailbox, Word};
use self::mapped::Registration;
pub(crate) use self::memory::Memory;
pub(crate) use self::object::Storage;
pub(crate) use self::owner::StorageHandle;
pub(crate) use self::parts::Reach;
pub(crate) use self::resource::Resource;
pub(crate) use self::route::{Contents, Route};
pub(crate) use self::turn::{Batch, Turn};
