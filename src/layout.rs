//! How values lie in linear memory.

/// Which row of a picture comes first in linear memory.
///
/// Row 0 of a GL image or framebuffer is taken to be the bottom of the picture, as GL draws it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RowOrder {
    /// As in image files, video and most models.
    TopFirst,
    /// As in GL: the rows keep their order.
    BottomFirst,
}
