//! What GL has drawn, as device memory.
//!
//! A pass of GL over a frame costs some thirty times one of CUDA, so GL does as few as it can.
//! `attachment` has [`Capture`](attachment::Capture), for anyone's framebuffer. CUDA reads a
//! render `target` of ours with no GL pass at all.

pub(crate) mod attachment;
pub(crate) mod target;
