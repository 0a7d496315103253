//! Reading what GL has drawn.
//!
//! The `packer` copies the `reading` of an `attachment`, which `source` and `attached` describe. The
//! `pack_shader` does that where it can: `in_place`, or after a blit into a `stage`. `framebuffer`
//! makes those of render targets.

mod attached;
pub(crate) mod attachment;
pub(crate) mod framebuffer;
mod in_place;
mod pack_shader;
pub(crate) mod packer;
mod reading;
mod source;
mod stage;
