//! One buffer under both APIs, on any [`Route`](route::Route).
//!
//! A [`BufferStorage`](buffer::BufferStorage) stays on the GL thread and does the hand-overs. Its
//! [`Memory`](memory::Memory) is what CUDA sees, and can go to any thread, where an
//! [`Access`](memory::Access) orders the work on it. What each route needs is in `shared`, `mapped`
//! and `host_copy`, and `self_test` finds out which of them work. `owner` frees storage when its GL
//! context is current, and `gl_buffer` is the public face of the GL side.

pub(crate) mod buffer;
pub(crate) mod gl_buffer;
mod host_copy;
pub(crate) mod mapped;
pub(crate) mod memory;
pub(crate) mod owner;
pub(crate) mod route;
pub(crate) mod self_test;
mod shared;

pub(crate) use self::buffer::{BufferHandle, BufferStorage};
pub(crate) use self::gl_buffer::GlBuffer;
pub(crate) use self::mapped::Registration;
pub(crate) use self::memory::{Access, Memory};
pub(crate) use self::owner::{Owner, Storage};
pub(crate) use self::route::{Contents, Route};
