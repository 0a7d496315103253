//! Types that say what a guard or a view allows.

use std::marker::PhantomData;

use crate::storage::Turn;

mod sealed {
    pub trait Mode {}
}

/// Whether a mapping can be written: [`ReadWrite`] or [`ReadOnly`].
pub trait Access: sealed::Mode + 'static {}

/// Marks a mapping that CUDA can read and write.
#[derive(Debug)]
pub enum ReadWrite {}

/// Marks a mapping that offers no writing.
#[derive(Debug)]
pub enum ReadOnly {}

impl Access for ReadWrite {}
impl sealed::Mode for ReadWrite {}

impl Access for ReadOnly {}
impl sealed::Mode for ReadOnly {}

/// Stands for the pixel type of an image, a capture or a render target whose
/// [`PixelFormat`](crate::PixelFormat) is known only at run time.
#[derive(Debug)]
pub enum Untyped {}

/// A turn whose owner stays borrowed until the guard is dropped. So using the owner while such a
/// guard is in scope does not compile.
#[derive(Debug)]
pub(crate) struct Borrowing<'a>(pub Turn, PhantomData<&'a mut ()>);

impl From<Turn> for Borrowing<'_> {
    fn from(turn: Turn) -> Self {
        Self(turn, PhantomData)
    }
}

/// It is the destructor, though empty, that makes the borrow last.
impl Drop for Borrowing<'_> {
    fn drop(&mut self) {}
}
