//! The current-context gate, and owning types for GL objects.
//!
//! A GL call is sound when its context is current, the function exists in that context, and its
//! pointers are valid. A [`Gl`](context::Gl) proves the first. The calls here are in GL 3.3 and
//! GLES 3.0, or are guarded by [`Features`](features::Features). SAFETY comments cover the rest.
#![allow(unsafe_code)]

pub(crate) mod binding;
pub(crate) mod buffer;
pub(crate) mod capture;
pub(crate) mod context;
pub(crate) mod features;
pub(crate) mod fence;
pub(crate) mod format;
#[cfg(feature = "headless")]
pub(crate) mod headless;
pub(crate) mod image;
pub(crate) mod memory;
pub(crate) mod object;
pub(crate) mod scope;
pub(crate) mod shape;
pub(crate) mod transfer;
