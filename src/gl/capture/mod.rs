//! Reading what GL has drawn.
//!
//! `opening` makes a `reading` of an `attachment`, which `source`, `attached` and `sizes` describe. The
//! `packer` copies that, with the `pack_shader` where it can: `in_place`, or after a blit into a
//! `stage`. `framebuffer` makes those of render targets.

mod attached;
pub(crate) mod attachment;
pub(crate) mod framebuffer;
mod in_place;
mod opening;
mod pack_shader;
pub(crate) mod packer;
mod reading;
mod sizes;
mod source;
mod stage;
