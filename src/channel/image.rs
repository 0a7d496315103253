//! What marks a channel whose slots are textures.

use std::marker::PhantomData;

/// Stands for the element type in a channel whose frames are textures of format `P`.
///
/// They start with clamped edges and linear filtering, or nearest for integer formats.
#[derive(Debug)]
pub struct Image<P>(PhantomData<P>);
