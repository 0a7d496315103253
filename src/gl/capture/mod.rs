//! Reading what GL has drawn.
//!
//! The `packer` copies the `reading` of an `attachment`, which `source` describes. Where it must, it
//! goes through a `stage` or the `depth` shader. `framebuffer` makes those of render targets.

pub(crate) mod attachment;
mod depth;
pub(crate) mod framebuffer;
pub(crate) mod packer;
pub(crate) mod reading;
mod source;
mod stage;
