//! Textures and renderbuffers.
//!
//! `storage` makes or adopts one, and asks GL about its `levels` and `targets`. `imported` puts one,
//! or a buffer, on CUDA's memory. `transfer` and `readback` move its pixels as bytes, and `elements`
//! as Rust values. `from_buffer` has the textures that show a buffer, which the `upload_shader`
//! fills, or else GL's own upload or a `turning_upload`.

pub(crate) mod elements;
pub(crate) mod format;
pub(crate) mod from_buffer;
pub(crate) mod imported;
mod levels;
mod readback;
pub(crate) mod shape;
pub(crate) mod storage;
pub(super) mod targets;
pub(crate) mod transfer;
pub(crate) mod turning_upload;
mod upload_shader;
