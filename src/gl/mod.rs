//! The current-context gate, and owning types for GL objects.
//!
//! `context` is the gate, and `object` owns or borrows a name. `scope`, `state` and `errors` set the
//! application's bindings, pixel state and pending error aside for the length of a call. `buffer`,
//! `image`, `transfer` and `readback` make storage and move bytes with them. `capture` reads an
//! `attachment`, through a `stage` or the `depth` shader where it must. `binding` has the caller's
//! guards, and `unbound` deals with what is still bound at a hand-over to CUDA.
//!
//! A GL call is sound when its context is current, the function exists in that context, and its
//! pointers are valid. A [`Gl`](context::Gl) proves the first. The calls here are in GL 3.3 and
//! GLES 3.0, or are guarded by [`Features`](features::Features). SAFETY comments cover the rest.

pub(crate) mod attachment;
pub(crate) mod binding;
pub(crate) mod buffer;
pub(crate) mod capture;
pub(crate) mod context;
mod depth;
pub(crate) mod elements;
mod errors;
pub(crate) mod features;
pub(crate) mod fence;
pub(crate) mod format;
pub(crate) mod framebuffer;
#[cfg(feature = "headless")]
pub(crate) mod headless;
pub(crate) mod image;
mod marker;
pub(crate) mod memory;
pub(crate) mod object;
mod readback;
pub(crate) mod scope;
pub(crate) mod shape;
mod stage;
mod state;
pub(crate) mod target;
pub(crate) mod transfer;
mod unbound;

pub(crate) use self::attachment::Attachment;
pub(crate) use self::binding::{BoundBuffer, BoundImage};
pub(crate) use self::capture::{PackTarget, Packer};
pub(crate) use self::context::{Gl, GlContext, Progress};
pub(crate) use self::features::Features;
pub(crate) use self::fence::Fence;
pub(crate) use self::image::Image;
pub(crate) use self::memory::ImportedMemory;
pub(crate) use self::object::{GlName, GlObject};
pub(crate) use self::scope::{Binding, Undo};
pub(crate) use self::shape::{ImageShape, ImageTarget, Part};
pub(crate) use self::target::{BufferTarget, Kind, Since};
pub(crate) use self::transfer::UploadTexture;
pub(crate) use self::unbound::{IfBound, Unbound};
