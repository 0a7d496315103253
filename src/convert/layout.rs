//! How a picture that is not RGBA lies in memory.

use super::color::{Matrix, Range, Siting};
use super::options::{Axes, Conversion};
use super::pixels::Channel;
use crate::cuda::rows::{check_room, pitched_size};
use crate::error::{Error, Result};
use crate::layout::element::element_count;
use crate::layout::{RowOrder, Scalar, TensorLayout};

/// What the samples of a picture are. Alpha is opaque where an encoding has none.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Encoding {
    /// Three bytes a pixel: red, green, blue.
    Rgb8,
    /// Four bytes a pixel: blue, green, red, alpha.
    Bgra8,
    /// Three planes of `f32`, red first (CHW). A sample is `channel * scale + offset`, where the
    /// channel runs from 0 to 1; for a mean and a deviation, use `1 / std` and `-mean / std`.
    PlanarF32 {
        /// One factor for each plane; not 0.
        scale: [f32; 3],
        /// One offset for each plane.
        offset: [f32; 3],
    },
    /// A plane of 8-bit luma, then one of Cb, Cr pairs for each 2×2 pixels.
    Nv12(Matrix, Range),
    /// As NV12, with 10 bits at the top of each 16-bit sample.
    P010(Matrix, Range),
    /// A plane of 8-bit luma, then one of Cb and one of Cr, each with a sample for 2×2 pixels.
    I420(Matrix, Range),
}

impl Encoding {
    pub(super) fn is_video(self) -> bool {
        matches!(self, Self::Nv12(..) | Self::P010(..) | Self::I420(..))
    }

    pub(super) fn sample_bytes(self) -> usize {
        match self {
            Self::Rgb8 | Self::Bgra8 | Self::Nv12(..) | Self::I420(..) => 1,
            Self::P010(..) => 2,
            Self::PlanarF32 { .. } => 4,
        }
    }

    pub(super) fn planes(self) -> usize {
        match self {
            Self::Rgb8 | Self::Bgra8 => 1,
            Self::Nv12(..) | Self::P010(..) => 2,
            Self::PlanarF32 { .. } | Self::I420(..) => 3,
        }
    }

    /// The bytes of `width` pixels in a row of `plane`.
    fn row_bytes(self, plane: usize, width: u32) -> usize {
        let width = width as usize;
        let samples = match self {
            Self::Rgb8 => 3 * width,
            Self::Bgra8 => 4 * width,
            Self::Nv12(..) | Self::P010(..) if plane > 0 => width.next_multiple_of(2),
            Self::I420(..) if plane > 0 => width.div_ceil(2),
            _ => width,
        };
        samples * self.sample_bytes()
    }

    /// The rows of `plane` for `height` rows of pixels.
    fn rows(self, plane: usize, height: u32) -> usize {
        (if plane > 0 && self.is_video() { height.div_ceil(2) } else { height }) as usize
    }
}

/// A picture's encoding, size, row order and padding. Rows and planes are tight unless set otherwise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Layout {
    pub(super) encoding: Encoding,
    pub(super) order: RowOrder,
    pub(super) siting: Siting,
    coded: [u32; 2],
    origin: [u32; 2],
    visible: [u32; 2],
    pitch: Option<usize>,
    chroma_pitch: Option<usize>,
    plane_rows: Option<u32>,
}

impl Layout {
    /// A tight layout. Video of an odd size has its chroma, and so its rows, rounded up to whole pairs.
    pub fn new(encoding: Encoding, width: u32, height: u32, order: RowOrder) -> Self {
        Self {
            encoding,
            order,
            siting: Siting::Center,
            coded: [width, height],
            origin: [0; 2],
            visible: [width, height],
            pitch: None,
            chroma_pitch: None,
            plane_rows: None,
        }
    }

    /// The bytes from one row to the next, in every plane. I420's chroma planes have half of it,
    /// rounded up.
    #[must_use]
    pub fn with_pitch(self, bytes: usize) -> Self {
        Self { pitch: Some(bytes), ..self }
    }

    /// The bytes from one row of a video's chroma to the next, where the pitch does not imply it.
    #[must_use]
    pub fn with_chroma_pitch(self, bytes: usize) -> Self {
        Self { chroma_pitch: Some(bytes), ..self }
    }

    /// The rows from one plane to the next, where a decoder pads the height: 1088 for 1080.
    /// I420's Cb plane has half as many, rounded up.
    #[must_use]
    pub fn with_plane_rows(self, rows: u32) -> Self {
        Self { plane_rows: Some(rows), ..self }
    }

    /// Converts only this rectangle of the coded picture; the RGBA side has the rectangle's size.
    ///
    /// `y` counts rows from the start of the memory, whatever the row order. For video, `x` and `y`
    /// are even. Samples outside the rectangle are neither read nor written.
    #[must_use]
    pub fn with_visible(self, x: u32, y: u32, width: u32, height: u32) -> Self {
        Self { origin: [x, y], visible: [width, height], ..self }
    }

    /// Where a video's chroma lies. The default is [`Siting::Center`].
    #[must_use]
    pub fn with_siting(self, siting: Siting) -> Self {
        Self { siting, ..self }
    }

    /// The bytes from the first sample to just past the last: the least that a conversion needs.
    /// An encoder may also want the padding after the last row.
    pub fn byte_len(&self) -> Result<usize> {
        self.extent().map(|(_, end)| end)
    }

    /// The size of the RGBA side.
    pub(super) fn size(&self) -> [u32; 2] {
        self.visible
    }

    /// The pitch of the first plane, and of the others.
    pub(super) fn pitches(&self) -> Result<[usize; 2]> {
        let (encoding, width) = (self.encoding, self.coded[0]);
        // Keeps a row's bytes within the 32-bit arithmetic of the kernels.
        Error::check_limit("the width", width.into(), 1 << 24)?;
        element_count::<u8>(&self.coded)?;
        if self.chroma_pitch.is_some() && !encoding.is_video() {
            return Err(Error::invalid("chroma_pitch", "only video has chroma"));
        }
        let is_halved = matches!(encoding, Encoding::I420(..));
        let tight = encoding.row_bytes(0, width).max(encoding.row_bytes(1, width));
        let pitch = self.pitch.unwrap_or(tight);
        Ok([pitch, self.chroma_pitch.unwrap_or(if is_halved { pitch.div_ceil(2) } else { pitch })])
    }

    /// 0 for a plane that the encoding lacks.
    fn plane_sizes(&self) -> Result<[usize; 3]> {
        let (encoding, pitches, [width, height]) = (self.encoding, self.pitches()?, self.coded);
        let mut sizes = [0; 3];
        for (plane, size) in sizes.iter_mut().enumerate().take(encoding.planes()) {
            let (row, rows) = (encoding.row_bytes(plane, width), encoding.rows(plane, height));
            *size = pitched_size(row, rows, pitches[plane.min(1)])?;
        }
        Ok(sizes)
    }

    /// Where each plane starts, and where the last ends.
    fn extent(&self) -> Result<([usize; 3], usize)> {
        let height = self.coded[1];
        let rows = self.plane_rows.unwrap_or(height);
        if rows < height {
            return Err(Error::invalid(
                "plane_rows",
                format!("{rows} is less than the height, {height}"),
            ));
        }
        let (sizes, pitches, last) =
            (self.plane_sizes()?, self.pitches()?, self.encoding.planes() - 1);
        let mut offsets = [0usize; 3];
        for plane in 0..last {
            let padded = pitches[plane.min(1)].checked_mul(self.encoding.rows(plane, rows));
            let next = padded.and_then(|padded| padded.checked_add(offsets[plane]));
            offsets[plane + 1] = next.ok_or(Error::SizeOverflow)?;
        }
        Ok((offsets, offsets[last].checked_add(sizes[last]).ok_or(Error::SizeOverflow)?))
    }

    /// Where each plane starts, if all fit in `len` elements.
    pub(super) fn plane_offsets<T>(
        &self,
        argument: &'static str,
        len: usize,
    ) -> Result<[usize; 3]> {
        let (offsets, end) = self.extent()?;
        check_room::<T>(argument, len, end).map(|()| offsets)
    }

    /// Checks the lengths of a video's planes that are separate allocations.
    pub(super) fn check_planes<T>(&self, planes: &[(&'static str, usize)]) -> Result<()> {
        if !self.encoding.is_video() || self.encoding.planes() != planes.len() {
            return Err(Error::invalid(
                "layout",
                "only NV12 and P010 have a luma and a chroma plane, and only I420 has three",
            ));
        }
        let mut sizes = planes.iter().zip(self.plane_sizes()?);
        sizes.try_for_each(|(&(name, len), size)| check_room::<T>(name, len, size))
    }

    /// From the address of each plane to that of its first visible sample. The planes hold the
    /// coded picture, so nothing overflows.
    pub(super) fn visible_planes(&self, mut planes: [u64; 3]) -> Result<[u64; 3]> {
        let (encoding, pitches, [x, y]) = (self.encoding, self.pitches()?, self.origin);
        let mut addresses = planes.into_iter().chain(pitches.map(|pitch| pitch as u64));
        if addresses.any(|address| !address.is_multiple_of(encoding.sample_bytes() as u64)) {
            return Err(Error::invalid(
                "layout",
                "the pitch and the planes must be aligned to one sample",
            ));
        } else if self.visible.contains(&0) {
            return Err(Error::ZeroSize);
        } else if (0..2)
            .any(|axis| self.visible[axis] > self.coded[axis].saturating_sub(self.origin[axis]))
        {
            let Self { visible, origin, coded, .. } = self;
            let problem = format!("{visible:?} at {origin:?} does not lie within {coded:?}");
            return Err(Error::invalid("visible", problem));
        } else if encoding.is_video() && (x | y) % 2 != 0 {
            return Err(Error::invalid("visible", "in video it starts at an even row and column"));
        }
        for (plane, address) in planes.iter_mut().enumerate().take(encoding.planes()) {
            let rows = encoding.rows(plane, y) * pitches[plane.min(1)];
            *address += (rows + encoding.row_bytes(plane, x)) as u64;
        }
        Ok(planes)
    }

    /// The visible part as a tensor, for an encoding that is not video. `rgba` is the other side's.
    pub(super) fn as_tensor(
        &self,
        planes: [u64; 3],
        rgba: Channel,
    ) -> Result<(TensorLayout, Conversion)> {
        let [width, height] = self.visible.map(|side| side as usize);
        // A single row can have any pitch, which then need not fit a stride.
        let pitch = if height > 1 { self.pitches()?[0] as isize } else { 0 };
        let hwc = Conversion::new(Axes::Hwc);
        // A tensor takes a float channel's own value, but these bytes stand for 0 to 1.
        let bytes = if rgba.full_code().is_some() { hwc } else { hwc.with_scale([255.0; 4]) };
        let (scalar, channels, strides, conversion) = match self.encoding {
            Encoding::Rgb8 => (Scalar::U8, 3, [pitch, 3, 1], bytes),
            Encoding::Bgra8 => (Scalar::U8, 4, [pitch, 4, 1], bytes.with_bgr()),
            Encoding::PlanarF32 { scale, offset } => {
                if !scale.iter().all(|factor| factor.is_normal())
                    || !offset.iter().all(|term| term.is_finite())
                {
                    return Err(Error::invalid(
                        "layout",
                        "scale and offset must be finite, and scale not 0",
                    ));
                }
                let ([r, g, b], [x, y, z]) = (scale, offset);
                let scaled = hwc.with_scale([r, g, b, 1.0]).with_offset([x, y, z, 0.0]);
                (Scalar::F32, 3, [pitch / 4, 1, (planes[1] - planes[0]) as isize / 4], scaled)
            }
            _ => return Err(Error::Internal("video was taken for a tensor")),
        };
        let layout = TensorLayout::strided(scalar, &[height, width, channels], &strides)?;
        Ok((layout.with_row_order(self.order), conversion))
    }
}
