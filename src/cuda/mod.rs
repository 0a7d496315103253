//! Owning types for CUDA things.
#![allow(unsafe_code)]

pub(crate) mod array;
pub(crate) mod context;
pub mod convert;
pub(crate) mod exportable;
pub(crate) mod graphics;
pub(crate) mod launch_stream;
pub(crate) mod lease;
pub(crate) mod memory;
pub(crate) mod module;
pub(crate) mod order;
pub(crate) mod rows;
pub(crate) mod stream;
pub(crate) mod view;
mod witness;
