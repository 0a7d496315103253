//! What marks a channel whose slots are textures.

use std::marker::PhantomData;

/// Stands for the element type in a channel whose frames are textures of format `P`.
///
/// They start with clamped edges and linear filtering, or nearest for integer formats.
///
/// Each slot is a texture of its own. So change those with a sampler object, and to draw into slots,
/// attach each one to your framebuffer anew.
#[derive(Debug)]
pub struct Image<P>(PhantomData<P>);
