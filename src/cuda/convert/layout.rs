//! How a picture that is not RGBA lies in memory.

use std::ffi::CStr;

use super::Way;
use super::color::{Matrix, Range};
use crate::cuda::rows::{check_room, pitched_size};
use crate::element::element_count;
use crate::{Error, Result, RowOrder};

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
}

impl Encoding {
    pub(super) fn is_video(self) -> bool {
        matches!(self, Self::Nv12(..) | Self::P010(..))
    }

    pub(super) fn sample_bytes(self) -> usize {
        match self {
            Self::Rgb8 | Self::Bgra8 | Self::Nv12(..) => 1,
            Self::P010(..) => 2,
            Self::PlanarF32 { .. } => 4,
        }
    }

    pub(super) fn kernel(self, way: Way) -> &'static CStr {
        let (to_rgba, from_rgba) = match self {
            Self::Rgb8 => (c"rgb_to_rgba", c"rgba_to_rgb"),
            Self::Bgra8 => (c"bgra_to_rgba", c"rgba_to_bgra"),
            Self::PlanarF32 { .. } => (c"planar_to_rgba", c"rgba_to_planar"),
            Self::Nv12(..) => (c"nv12_to_rgba", c"rgba_to_nv12"),
            Self::P010(..) => (c"p010_to_rgba", c"rgba_to_p010"),
        };
        if way == Way::ToRgba { to_rgba } else { from_rgba }
    }
}

/// A picture's encoding, size, row order and padding. Rows and planes are tight unless set otherwise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Layout {
    pub(super) encoding: Encoding,
    pub(super) order: RowOrder,
    width: u32,
    height: u32,
    pitch: Option<usize>,
    plane_rows: Option<u32>,
}

impl Layout {
    /// A tight layout. Video of an odd size has its chroma, and so its rows, rounded up to whole pairs.
    pub fn new(encoding: Encoding, width: u32, height: u32, order: RowOrder) -> Self {
        Self { encoding, order, width, height, pitch: None, plane_rows: None }
    }

    /// The bytes from one row to the next, in every plane.
    #[must_use]
    pub fn with_pitch(self, bytes: usize) -> Self {
        Self { pitch: Some(bytes), ..self }
    }

    /// The rows from one plane to the next, where a decoder pads the height: 1088 for 1080.
    #[must_use]
    pub fn with_plane_rows(self, rows: u32) -> Self {
        Self { plane_rows: Some(rows), ..self }
    }

    /// The bytes from the first sample to just past the last: the least that a conversion needs.
    /// An encoder may also want the padding after the last row.
    pub fn byte_len(&self) -> Result<usize> {
        self.extent().map(|(_, end)| end)
    }

    pub(super) fn size(&self) -> [u32; 2] {
        [self.width, self.height]
    }

    fn row_bytes(&self, plane: usize) -> usize {
        let width = self.width as usize;
        let samples = match self.encoding {
            Encoding::Rgb8 => 3 * width,
            Encoding::Bgra8 => 4 * width,
            _ if plane == 1 && self.encoding.is_video() => width.next_multiple_of(2),
            _ => width,
        };
        samples * self.encoding.sample_bytes()
    }

    pub(super) fn row_pitch(&self) -> Result<usize> {
        // Keeps a row's bytes within the 32-bit arithmetic of the kernels.
        Error::check_limit("the width", self.width.into(), 1 << 24)?;
        element_count::<u8>(&self.size())?;
        Ok(self.pitch.unwrap_or(self.row_bytes(1)))
    }

    /// 0 for a plane that the encoding lacks.
    pub(super) fn plane_sizes(&self) -> Result<[usize; 3]> {
        let pitch = self.row_pitch()?;
        let first = pitched_size(self.row_bytes(0), self.height as usize, pitch)?;
        Ok(match self.encoding {
            Encoding::Rgb8 | Encoding::Bgra8 => [first, 0, 0],
            Encoding::PlanarF32 { .. } => [first; 3],
            Encoding::Nv12(..) | Encoding::P010(..) => [
                first,
                pitched_size(self.row_bytes(1), self.height.div_ceil(2) as usize, pitch)?,
                0,
            ],
        })
    }

    /// Where each plane starts, and where the last ends.
    fn extent(&self) -> Result<([usize; 3], usize)> {
        let rows = self.plane_rows.unwrap_or(self.height);
        if rows < self.height {
            return Err(Error::invalid(
                "plane_rows",
                format!("{rows} is less than the height, {}", self.height),
            ));
        }
        let (mut offsets, mut end) = ([0; 3], 0);
        for (plane, size) in
            self.plane_sizes()?.into_iter().enumerate().filter(|&(_, size)| size > 0)
        {
            offsets[plane] =
                self.row_pitch()?.checked_mul(plane * rows as usize).ok_or(Error::SizeOverflow)?;
            end = offsets[plane].checked_add(size).ok_or(Error::SizeOverflow)?;
        }
        Ok((offsets, end))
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
}
