//! What shared memory can hold, and its size.

use crate::error::{Error, Result};

/// A type that shared GPU memory can hold: any [`bytemuck::Pod`].
///
/// GL, a kernel or another process may write any bits, so every bit pattern must be a value.
/// `bool`, enums and references do not qualify. With the feature `half`, `f16` and `bf16` do.
///
/// A struct of your own derives it. The attribute spares you a dependency on `bytemuck`.
///
/// ```
/// use cuda_gl_interop::bytemuck::{Pod, Zeroable};
///
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[bytemuck(crate = "cuda_gl_interop::bytemuck")]
/// #[repr(C)]
/// struct Vertex {
///     position: [f32; 3],
///     color: [u8; 4],
/// }
/// # fn is_element<T: cuda_gl_interop::Element>() {}
/// # is_element::<Vertex>();
/// ```
pub trait Element: bytemuck::Pod + Send + Sync {}

impl<T: bytemuck::Pod + Send + Sync> Element for T {}

/// The size of `len` elements, which is above 0 and fits an `isize`.
pub(crate) fn byte_size<T>(len: usize) -> Result<usize> {
    match len.checked_mul(size_of::<T>()) {
        Some(0) => Err(Error::ZeroSize),
        Some(bytes) if isize::try_from(bytes).is_ok() => Ok(bytes),
        _ => Err(Error::SizeOverflow),
    }
}

/// The number of elements in a block whose [`byte_size`] is valid.
pub(crate) fn element_count<T>(extent: &[u32]) -> Result<usize> {
    let len = extent.iter().try_fold(1usize, |len, &side| len.checked_mul(side as usize));
    let len = len.ok_or(Error::SizeOverflow)?;
    byte_size::<T>(len)?;
    Ok(len)
}

/// `len` zeroed elements on the host, or an error where `vec!` would abort.
pub(crate) fn zeroed<T: Element>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len)
        .map_err(|()| Error::OutOfMemory { call: "calloc", code: 0 })
}
