//! The named parts of a frame.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Class, ElementType, PictureLayout, PixelFormat, Scalar, TensorLayout};
use crate::error::{Error, Result};

/// One named part of a frame: a contiguous tensor.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plane {
    name: String,
    layout: TensorLayout,
    offset: usize,
    /// False for elements that are known only by their size, and so fit any type of that size.
    has_known_scalar: bool,
}

impl Plane {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its scalar type and shape, and for a picture its row order.
    pub fn layout(&self) -> &TensorLayout {
        &self.layout
    }

    /// It as a picture in [the usual format](PixelFormat::of_channels), if it is H×W, or H×W×C with
    /// 1, 2 or 4 channels.
    pub fn picture(&self) -> Option<PictureLayout> {
        let (height, width, channels) = match *self.layout.shape() {
            _ if !self.has_known_scalar => return None,
            [height, width] => (height, width, 1),
            [height, width, channels] => (height, width, channels),
            _ => return None,
        };
        Some(PictureLayout {
            format: PixelFormat::of_channels(self.layout.scalar(), channels)?,
            width: width.try_into().ok()?,
            height: height.try_into().ok()?,
            layers: 1,
            row_order: self.layout.row_order(),
        })
    }

    /// Where its bytes are in the frame's memory, or in its GL buffer.
    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.layout.byte_len()
    }

    /// Whether it can be read as `element`s: as bytes, or as its own scalars in groups that divide
    /// the last dimension or are the last few.
    pub(crate) fn holds(&self, element: ElementType) -> bool {
        let scalar = self.layout.scalar();
        let element = element.or_byte();
        let mut trailing = self.layout.shape().iter().rev().scan(scalar.size(), |bytes, size| {
            *bytes *= size;
            Some(*bytes)
        });
        let last = trailing.next().unwrap_or(scalar.size());
        let fits = last.is_multiple_of(element.bytes) || trailing.any(|it| it == element.bytes);
        let is_alike = element.bytes.is_multiple_of(scalar.size())
            && element.has_scalar(self.has_known_scalar.then_some(scalar));
        element == ElementType::BYTE || fits && is_alike
    }

    /// The number of `T`s in it, if it [`holds`](Self::holds) them.
    pub(crate) fn len_as<T: 'static>(&self) -> Result<usize> {
        let element = ElementType::of::<T>();
        if size_of::<T>() == 0 || !self.holds(element) {
            return Err(self.refuse(format!("which is not made of {element}")));
        }
        Ok(self.layout.byte_len() / size_of::<T>())
    }

    /// Its width and height as rows of `element`s, which it [`holds`](Self::holds). For `Planes`
    /// those are scalars, or from three dimensions on, pixels.
    pub(crate) fn rows_of(&self, element: ElementType) -> [usize; 2] {
        let mut shape = self.layout.shape();
        let mut bytes = self.layout.scalar().size();
        let wanted = match (element.bytes, shape) {
            (0, [_, _, .., channels]) => bytes * channels,
            (0, _) => bytes,
            (wanted, _) => wanted,
        };
        // The dimensions within an element go, and so does a picture's single channel.
        while let [rest @ .., last] = shape
            && bytes * last <= wanted
            && (bytes < wanted || shape.len() == 3 && self.layout.shape().len() == 3)
        {
            shape = rest;
            bytes *= last;
        }
        let (last, rest) = shape.split_last().unwrap_or((&1, &[]));
        [bytes * last / wanted, rest.iter().product()]
    }

    /// The same, with a side that is too long cut short.
    pub(crate) fn size_as(&self, element: ElementType) -> [u32; 2] {
        self.rows_of(element).map(|side| side.try_into().unwrap_or(u32::MAX))
    }

    /// The same for GL, whose pixels must be exactly its last dimension, or its scalars.
    pub(crate) fn size_in(&self, format: PixelFormat) -> Result<[u32; 2]> {
        let pixel = ElementType { scalar: Some(format.scalar()), bytes: format.pixel_bytes() };
        // `u16` stands for the bits of both half floats, but a normalised format would read them as codes.
        let is_half = matches!(self.layout.scalar(), Scalar::F16 | Scalar::BF16);
        let size = self.rows_of(ElementType::ANY);
        if !self.holds(pixel) || self.rows_of(pixel) != size || is_half && format.is_normalized() {
            return Err(self.refuse(format!("which is no picture of {format}")));
        }
        Error::check_limit("a picture's side", size[0].max(size[1]) as u64, i32::MAX as u64)?;
        Ok(size.map(|side| side as u32))
    }

    /// The usual format of its pixels, in which GL reads its values by the library's one rule.
    pub(crate) fn own_format(&self) -> Result<PixelFormat> {
        let channels = match self.layout.shape() {
            [_, _, .., channels] => *channels,
            _ => 1,
        };
        let scalar = self.layout.scalar();
        if matches!(scalar, Scalar::Bool | Scalar::BF16) {
            return Err(
                self.refuse("and GL has no such values; an integer `format` takes the bits")
            );
        }
        PixelFormat::of_channels(scalar, channels)
            .ok_or_else(|| self.refuse("but a picture has 1, 2 or 4 channels of up to 32 bits"))
    }

    /// The format in which a capture gives it the values of an attachment of `source`.
    pub(crate) fn format_holding(&self, source: PixelFormat) -> Result<PixelFormat> {
        let own = self.own_format()?;
        let is_signed = |format: PixelFormat| format.class == Class::Sint;
        // Integers keep their value, so a signed plane needs more bits than an unsigned source.
        let holds_integers = match (is_signed(source), is_signed(own)) {
            _ if own.class == Class::Float => false,
            (true, false) => false,
            (false, true) => own.channel_bytes() > source.channel_bytes(),
            _ => own.channel_bytes() >= source.channel_bytes(),
        };
        let like_source = |format: &PixelFormat| {
            format.class == source.class
                && format.channels() == own.channels()
                && format.channel_bytes() == own.channel_bytes()
        };
        let format = match source.is_integer() {
            true if holds_integers => PixelFormat::ALL.iter().copied().find(like_source),
            false if !own.is_integer() => Some(own),
            _ => None,
        };
        format.ok_or_else(|| self.refuse(format!("which cannot hold the values of {source}")))
    }

    fn refuse(&self, problem: impl fmt::Display) -> Error {
        Error::invalid("name", format!("`{}` is {self}, {problem}", self.name))
    }
}

/// Its type and shape, such as `f32 [480, 640]`.
impl fmt::Display for Plane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.layout.scalar(), self.layout.shape())
    }
}

/// The named planes of a frame, which arrive together or not at all. Cloning it is cheap.
///
/// The planes lie in one allocation, in order, and each starts at a multiple of 256 bytes.
///
/// ```
/// use cuda_gl_interop::{FrameLayout, RowOrder, Scalar, TensorLayout};
///
/// let layout = FrameLayout::new([
///     ("color", TensorLayout::new(Scalar::U8, &[30, 50, 4])?.with_row_order(RowOrder::TopFirst)),
///     ("joints", TensorLayout::new(Scalar::F32, &[7])?),
/// ])?;
/// assert_eq!(layout.plane("joints")?.range(), 6144..6172);
/// # Ok::<(), cuda_gl_interop::Error>(())
/// ```
///
/// # Which types fit a plane
///
/// `T` fits a plane if it is made of the plane's scalar, and either divides the last dimension or is
/// the last few. A plane of `f32 [N, 4]` reads as `f32`, `[f32; 2]` or `[f32; 4]`, but not as `u32` or
/// `[f32; 3]`. The same rules compare an import's type with an export's.
///
/// - A type that is not a scalar or an array of up to four, such as `glam::Vec4`, is known only by
///   its size. It fits wherever that does.
/// - `u16` stands for the bits of `f16` and `bf16`. With the feature `half`, those types fit too.
/// - `u8` fits any plane, as its bytes. That is also how to reach a plane of [`Scalar::Bool`].
///
/// A capture or a texture needs a plane of H×W or H×W×C that starts within the frame's first 4 GiB. A
/// plane of `f16` takes a half-float or integer format, and one of `bf16` only an integer format.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FrameLayout(Arc<[Plane]>);

impl FrameLayout {
    /// The most planes that a frame can have.
    pub const MAX_PLANES: usize = 16;
    /// The most bytes that a plane's name can have.
    pub const MAX_NAME: usize = 64;
    /// The name of the one plane of a frame that was published with no layout.
    pub const UNNAMED: &str = "data";

    /// No GL asks more of a uniform, storage or texture buffer's offset.
    const ALIGNMENT: usize = 256;

    /// There is at least one plane. Each is contiguous, and has a name of its own with no NUL in it.
    pub fn new<N: Into<String>>(
        planes: impl IntoIterator<Item = (N, TensorLayout)>,
    ) -> Result<Self> {
        let mut all: Vec<Plane> = Vec::new();
        for (name, given) in planes {
            let name = name.into();
            let count = all.len() as u64 + 1;
            Error::check_limit("the number of planes", count, Self::MAX_PLANES as u64)?;
            Error::check_limit("the length of a name", name.len() as u64, Self::MAX_NAME as u64)?;
            if name.is_empty() || name.contains('\0') || all.iter().any(|it| it.name == name) {
                let problem = format!("the name {name:?} is empty, has a NUL or is used twice");
                return Err(Error::invalid("planes", problem));
            } else if !given.is_contiguous() {
                return Err(Error::invalid("planes", format!("`{name}` is not contiguous")));
            }
            // A dimension of size 1 may have come with any stride.
            let plain = TensorLayout::new(given.scalar(), given.shape())?;
            let layout = given.row_order().map_or(plain, |order| plain.with_row_order(order));
            let offset =
                all.last().map_or(0, |it| it.range().end).next_multiple_of(Self::ALIGNMENT);
            let end = offset.checked_add(layout.byte_len());
            end.and_then(|end| isize::try_from(end).ok()).ok_or(Error::SizeOverflow)?;
            all.push(Plane { name, layout, offset, has_known_scalar: true });
        }
        if all.is_empty() { Err(Error::ZeroSize) } else { Ok(Self(all.into())) }
    }

    /// Of a frame that has only a size. `layout`'s scalar is a guess unless `has_known_scalar`.
    pub(crate) fn unnamed(layout: TensorLayout, has_known_scalar: bool) -> Self {
        Self([Plane { name: Self::UNNAMED.into(), layout, offset: 0, has_known_scalar }].into())
    }

    /// Of no frame at all. It has no [`first`](Self::first) plane.
    pub(crate) fn empty() -> Self {
        Self(Arc::default())
    }

    /// The planes, in order.
    pub fn planes(&self) -> &[Plane] {
        &self.0
    }

    /// The plane of that name, or an error that lists the names.
    pub fn plane(&self, name: &str) -> Result<&Plane> {
        self.0.iter().find(|plane| plane.name == name).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(Plane::name).collect();
            Error::invalid("name", format!("the frame has no plane `{name}`, only {names:?}"))
        })
    }

    /// The size of the whole frame.
    pub fn byte_len(&self) -> usize {
        self.0.last().map_or(0, |plane| plane.range().end)
    }

    pub(crate) fn first(&self) -> &Plane {
        &self.0[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tensor(scalar: Scalar, shape: &[usize]) -> TensorLayout {
        TensorLayout::new(scalar, shape).unwrap()
    }

    fn rows<T: 'static>(scalar: Scalar, shape: &[usize]) -> Option<[usize; 2]> {
        let layout = FrameLayout::new([("a", tensor(scalar, shape))]).unwrap();
        let len = layout.first().len_as::<T>().ok()?;
        let rows = layout.first().rows_of(ElementType::of::<T>());
        assert_eq!(rows[0] * rows[1], len);
        Some(rows)
    }

    #[test]
    fn a_plane_is_rows_of_the_types_that_fit_it() {
        use Scalar::{F16, F32, U8};
        type Vec4 = [[f32; 2]; 2];
        assert_eq!(rows::<[u8; 4]>(U8, &[3, 5, 4]), Some([5, 3]));
        assert_eq!(rows::<[u8; 4]>(U8, &[3, 1, 4]), Some([1, 3]));
        assert_eq!(rows::<f32>(F32, &[3, 5]), Some([5, 3]));
        assert_eq!(rows::<f32>(F32, &[3, 1]), Some([1, 3]));
        assert_eq!(rows::<f32>(F32, &[3, 5, 1]), Some([5, 3]));
        assert_eq!(rows::<f32>(F32, &[]), Some([1, 1]));
        assert_eq!(rows::<u8>(F32, &[3, 5]), Some([20, 3]));
        assert_eq!(rows::<u16>(F16, &[2, 3, 5]), Some([5, 6]));
        assert_eq!(rows::<[f32; 4]>(F32, &[8]), Some([2, 1]));
        assert_eq!(rows::<Vec4>(F32, &[7, 4]), Some([7, 1]));
        assert_eq!(rows::<[Vec4; 4]>(F32, &[7, 4, 4]), Some([7, 1]));
        assert_eq!(rows::<Vec4>(F32, &[4, 3]), None);
        assert_eq!(rows::<u32>(F32, &[4]), None);
        assert_eq!(rows::<[u8; 4]>(F32, &[4]), None);
        assert_eq!(rows::<()>(U8, &[4]), None);
    }

    #[test]
    fn an_impossible_layout_is_an_error() {
        let byte = tensor(Scalar::U8, &[]);
        let huge = tensor(Scalar::U8, &[isize::MAX as usize]);
        let named = |names: &[&str]| FrameLayout::new(names.iter().map(|&name| (name, byte)));
        let many = |count| FrameLayout::new((0..count).map(|name| (format!("{name:064}"), byte)));
        assert_eq!(many(16).unwrap().byte_len(), 15 * 256 + 1);
        assert!(matches!(many(17), Err(Error::TooLarge { .. })));
        assert!(matches!(named(&[&"n".repeat(65)]), Err(Error::TooLarge { .. })));
        assert!(matches!(named(&[]), Err(Error::ZeroSize)));
        for names in [&[""][..], &["a\0"], &["a", "a"]] {
            assert!(matches!(named(names), Err(Error::InvalidArgument { .. })));
        }
        let gapped = TensorLayout::strided(Scalar::U8, &[2], &[2]).unwrap();
        assert!(matches!(FrameLayout::new([("a", gapped)]), Err(Error::InvalidArgument { .. })));
        assert!(matches!(FrameLayout::new([("a", huge), ("b", huge)]), Err(Error::SizeOverflow)));
    }
}
