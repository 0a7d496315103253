//! How a video frame lies in memory.

use super::color::Siting;
use super::encoding::Encoding;
use super::pixels::MAX_WIDTH;
use crate::cuda::rows::pitched_size;
use crate::error::{Error, Result};
use crate::layout::element::element_count;
use crate::layout::{PictureLayout, RowOrder, Scalar, TensorLayout};

/// A video frame's encoding, size, row order and padding. Rows and planes are tight unless set otherwise.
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
    /// Whether two rows of I420's chroma lie side by side in each pitch, as in a padded tensor.
    pairs_chroma_rows: bool,
}

impl Layout {
    /// A tight layout. 4:2:0 of an odd size has its chroma, and so its rows, rounded up to whole pairs.
    pub fn new(encoding: Encoding, width: u32, height: u32, order: RowOrder) -> Self {
        Self {
            encoding,
            order,
            siting: Siting::default(),
            coded: [width, height],
            origin: [0; 2],
            visible: [width, height],
            pitch: None,
            chroma_pitch: None,
            plane_rows: None,
            pairs_chroma_rows: false,
        }
    }

    /// The bytes from one row to the next, in every plane. I420's chroma planes have half of it,
    /// rounded up.
    #[must_use]
    pub fn with_pitch(self, bytes: usize) -> Self {
        Self { pitch: Some(bytes), ..self }
    }

    /// The bytes from one row of chroma to the next, where the pitch does not imply it.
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

    /// Converts only this rectangle of the coded picture; the other side has the rectangle's size.
    ///
    /// `y` counts rows from the start of the memory, whatever the row order. For 4:2:0, `x` and `y`
    /// are even. Samples outside the rectangle are neither read nor written.
    #[must_use]
    pub fn with_visible(self, x: u32, y: u32, width: u32, height: u32) -> Self {
        Self { origin: [x, y], visible: [width, height], ..self }
    }

    /// Where 4:2:0 chroma lies. The default is [`Siting::Left`].
    #[must_use]
    pub fn with_siting(self, siting: Siting) -> Self {
        Self { siting, ..self }
    }

    /// The bytes from the first sample to just past the last: the least that a conversion needs.
    /// An encoder may also want the padding after the last row.
    pub fn byte_len(&self) -> Result<usize> {
        Ok(self.planes()?.end)
    }

    /// Refuses what a conversion to or from `picture` would, before anything is mapped. Only the
    /// memory's length, alignment and element type are left to check.
    ///
    /// The picture has three or four channels: of floats, `u8` or `u16`.
    pub fn check(&self, picture: &PictureLayout) -> Result<()> {
        self.planes()?;
        self.check_picture(picture)
    }

    pub(super) fn check_picture(&self, picture: &PictureLayout) -> Result<()> {
        use Scalar::{BF16, F16, F32, U8, U16};
        let format = picture.format;
        let [width, height] = self.visible;
        if format.channels() < 3 || !matches!(format.scalar(), U8 | U16 | F16 | BF16 | F32) {
            let advice = "Video needs RGB or RGBA, with channels of floats, u8 or u16";
            return Err(format.refuse(advice));
        }
        if picture.extent() != [width, height, 1] {
            let problem = format!(
                "it is one picture of {width}×{height}, but the other side is {} of {}×{}",
                picture.layers, picture.width, picture.height
            );
            return Err(Error::invalid("layout", problem));
        }
        Ok(())
    }

    /// The contiguous tensor that holds a tight frame, in the shape that decoders give it.
    ///
    /// 4:2:0 has its planes below each other, as `[height * 3 / 2, width]`, and 4:4:4 is
    /// `[3, height, width]`. I420 of an odd size has no such rows, and is flat.
    pub fn tensor(&self) -> Result<TensorLayout> {
        if *self != self.tight() {
            return Err(Error::invalid("layout", "only a tight, whole frame is a tensor"));
        }
        let scalar = self.encoding.scalar();
        let samples = self.byte_len()? / scalar.size();
        let [width, height] = self.coded.map(|side| side as usize);
        let columns = width.next_multiple_of(2);
        match self.encoding {
            Encoding::I444(..) => TensorLayout::new(scalar, &[3, height, width]),
            Encoding::I420(..) if width % 2 + height % 2 > 0 => {
                TensorLayout::new(scalar, &[samples])
            }
            _ => TensorLayout::new(scalar, &[samples / columns, columns]),
        }
    }

    /// This frame with the pitch and the planes of `tensor`, which is such as a decoder gives.
    ///
    /// Its shape is that of [`tensor`](Self::tensor), or flat, or for 4:4:4 `[3 * height, width]`.
    /// Dimensions of size 1 do not count. Rows may be padded, and 4:4:4's planes by whole rows.
    pub fn in_tensor(&self, tensor: &TensorLayout) -> Result<Self> {
        let wanted = self.tensor()?;
        let scalar = wanted.scalar();
        // DLPack had no `uint16` in many libraries, so P010 also comes as `int16`.
        if tensor.scalar() != scalar && (tensor.scalar(), scalar) != (Scalar::I16, Scalar::U16) {
            let problem = format!("it holds {}, but this video is {scalar}", tensor.scalar());
            return Err(Error::invalid("tensor", problem));
        }
        let sizes = || tensor.dimensions().map(|(size, _)| size);
        let has_shape =
            |shape: &[usize]| sizes().eq(shape.iter().copied().filter(|&size| size > 1));
        let [width, height] = self.coded.map(|side| side as usize);
        let is_stacked = !self.encoding.is_subsampled() && has_shape(&[3 * height, width]);
        let is_flat = has_shape(&[wanted.byte_len() / scalar.size()]);
        if !has_shape(wanted.shape()) && !is_stacked && !is_flat {
            let problem = format!(
                "its shape is {:?}, but this video at {width}×{height} is {:?}",
                tensor.shape(),
                wanted.shape()
            );
            return Err(Error::invalid("tensor", problem));
        }
        if tensor.is_contiguous() {
            return Ok(*self);
        }
        self.padded_as(tensor).ok_or_else(|| {
            let problem =
                format!("the strides {:?} are not those of rows of samples", tensor.strides());
            Error::invalid("tensor", problem)
        })
    }

    /// The tensor has the right shape, and is not contiguous.
    fn padded_as(&self, tensor: &TensorLayout) -> Option<Self> {
        let mut strides = tensor.dimensions().rev().map(|(_, stride)| usize::try_from(stride).ok());
        if strides.next()?? != 1 || tensor.may_overlap() {
            return None;
        }
        let row = strides.next()??;
        let mut layout = self.with_pitch(row * tensor.scalar().size());
        layout.pairs_chroma_rows = matches!(self.encoding, Encoding::I420(..));
        if let Some(plane) = strides.next() {
            let plane = plane.filter(|plane| plane.is_multiple_of(row))?;
            layout.plane_rows = Some(u32::try_from(plane / row).ok()?);
        }
        (layout.byte_len().ok()? == tensor.byte_len()).then_some(layout)
    }

    fn tight(&self) -> Self {
        let [width, height] = self.coded;
        Self::new(self.encoding, width, height, self.order).with_siting(self.siting)
    }

    /// Checks the layout, and works out where its samples are.
    pub(super) fn planes(&self) -> Result<VideoPlanes> {
        let encoding = self.encoding;
        let [width, height] = self.coded;
        Error::check_limit("the width", width.into(), MAX_WIDTH)?;
        element_count::<u8>(&self.coded)?;
        self.check_visible()?;
        let padded_height = self.plane_rows.unwrap_or(height);
        if padded_height < height {
            let problem = format!("{padded_height} is less than the height, {height}");
            return Err(Error::invalid("plane_rows", problem));
        }

        let pitches = self.pitches()?;
        let mut planes = VideoPlanes { pitches, ..VideoPlanes::default() };
        let mut start = 0usize;
        for plane in 0..encoding.planes() {
            let pitch = pitches[plane.min(1)];
            let row_bytes = encoding.row_bytes(plane, width);
            let size = pitched_size(row_bytes, encoding.rows(plane, height), pitch)?;
            planes.starts[plane] = start;
            planes.sizes[plane] = size;
            planes.end = start.checked_add(size).ok_or(Error::SizeOverflow)?;
            // The visible part lies within `size`, so this does not overflow.
            planes.visible[plane] = encoding.rows(plane, self.origin[1]) * pitch
                + encoding.row_bytes(plane, self.origin[0]);
            start = start.saturating_add(pitch.saturating_mul(encoding.rows(plane, padded_height)));
        }
        planes.pair_pitch = pitches[1].saturating_mul(2);
        planes.odd_row = [pitches[1]; 2];
        if self.pairs_chroma_rows {
            self.pair_chroma_rows(&mut planes)?;
        }
        Ok(planes)
    }

    /// Moves I420's chroma to where a tensor of `[height * 3 / 2, width]` has it. Both are even.
    fn pair_chroma_rows(&self, planes: &mut VideoPlanes) -> Result<()> {
        let [pitch, _] = planes.pitches;
        if *self != (Self { pairs_chroma_rows: true, ..self.tight().with_pitch(pitch) }) {
            return Err(Error::invalid("layout", "a padded I420 tensor is converted as it is"));
        }
        let [width, height] = self.coded.map(|side| side as usize);
        let chroma_rows = height / 2;
        planes.end = pitched_size(width, height + chroma_rows, pitch)?;
        planes.pair_pitch = pitch;
        planes.odd_row = [width / 2; 2];
        planes.starts[2] = (height + chroma_rows / 2) * pitch;
        if chroma_rows % 2 == 1 {
            // Cr starts in the second half of a row.
            planes.starts[2] += width / 2;
            planes.odd_row[1] = pitch - width / 2;
        }
        // No such plane can be an allocation of its own.
        planes.sizes = [usize::MAX; 3];
        Ok(())
    }

    /// The pitch of luma, and of chroma.
    fn pitches(&self) -> Result<[usize; 2]> {
        let encoding = self.encoding;
        let tight = encoding.row_bytes(0, self.coded[0]).max(encoding.row_bytes(1, self.coded[0]));
        let pitch = self.pitch.unwrap_or(tight);
        let implied =
            if matches!(encoding, Encoding::I420(..)) { pitch.div_ceil(2) } else { pitch };
        let pitches = [pitch, self.chroma_pitch.unwrap_or(implied)];
        if pitches.iter().any(|pitch| !pitch.is_multiple_of(encoding.scalar().size())) {
            return Err(Error::invalid("layout", "a pitch must be a whole number of samples"));
        }
        Ok(pitches)
    }

    fn check_visible(&self) -> Result<()> {
        let Self { visible, origin, coded, .. } = self;
        if visible.contains(&0) {
            return Err(Error::ZeroSize);
        }
        if (0..2).any(|axis| visible[axis] > coded[axis].saturating_sub(origin[axis])) {
            let problem = format!("{visible:?} at {origin:?} does not lie within {coded:?}");
            return Err(Error::invalid("visible", problem));
        }
        if self.encoding.is_subsampled() && origin.iter().any(|start| start % 2 == 1) {
            return Err(Error::invalid("visible", "in 4:2:0 it starts at an even row and column"));
        }
        Ok(())
    }
}

/// Where the samples of a checked [`Layout`] are, in bytes. A plane that the encoding lacks has zeros.
#[derive(Debug, Default)]
pub(super) struct VideoPlanes {
    /// Of each plane, where all are in one allocation.
    pub starts: [usize; 3],
    /// Just past the last sample of that allocation.
    pub end: usize,
    pub sizes: [usize; 3],
    /// From the start of each plane to its first visible sample.
    pub visible: [usize; 3],
    /// Of luma, and of chroma.
    pub pitches: [usize; 2],
    /// In I420's chroma, from an even row to the next even one.
    pub pair_pitch: usize,
    /// In its Cb and its Cr, from an even row to the odd one.
    pub odd_row: [usize; 2],
}
