//! The driver calls that cudarc and glow lack, loaded at run time, and every platform switch.
#![allow(unsafe_code)]

pub(crate) mod cuda;
pub(crate) mod cuda_types;
pub(crate) mod gl;
pub(crate) mod platform;
