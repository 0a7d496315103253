//! What a tensor's dimensions stand for.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::layout::TensorLayout;

/// What a tensor's dimensions are, in order: N pictures, H rows, W columns and C channels.
///
/// The pictures of a batch are the layers of a render target or of an image's whole level, the
/// slices of a 3D texture, or the [tiles](super::Conversion::with_tiles) of an atlas.
///
/// As text it is its name in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Axes {
    /// One picture with one channel.
    Hw,
    /// One picture, channels last.
    Hwc,
    /// One picture, channels first.
    Chw,
    /// A batch with one channel.
    Nhw,
    /// A batch, channels last.
    Nhwc,
    /// A batch, channels first.
    Nchw,
}

// The places in `Dimensions`' arrays.
pub(super) const COLUMN: usize = 0;
pub(super) const ROW: usize = 1;
pub(super) const PICTURE: usize = 2;
pub(super) const CHANNEL: usize = 3;

/// A tensor's dimensions by what they stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Dimensions {
    pub sizes: [usize; 4],
    /// In bytes. It is 0 where the size is 1, so that it cannot count against the alignment.
    pub strides: [i64; 4],
}

impl Axes {
    const ALL: [Self; 6] = [Self::Hw, Self::Hwc, Self::Chw, Self::Nhw, Self::Nhwc, Self::Nchw];

    /// What each dimension stands for.
    pub(super) fn roles(self) -> &'static [usize] {
        match self {
            Self::Hw => &[ROW, COLUMN],
            Self::Hwc => &[ROW, COLUMN, CHANNEL],
            Self::Chw => &[CHANNEL, ROW, COLUMN],
            Self::Nhw => &[PICTURE, ROW, COLUMN],
            Self::Nhwc => &[PICTURE, ROW, COLUMN, CHANNEL],
            Self::Nchw => &[PICTURE, CHANNEL, ROW, COLUMN],
        }
    }

    /// `layout` read by these axes, if that gives it the width, height and pictures of `batch`.
    fn read(self, layout: &TensorLayout, batch: [u32; 3]) -> Option<Dimensions> {
        if layout.shape().len() != self.roles().len() {
            return None;
        }
        let mut found = Dimensions { sizes: [1; 4], strides: [0; 4] };
        for (axis, &role) in self.roles().iter().enumerate() {
            found.sizes[role] = layout.shape()[axis];
            if found.sizes[role] > 1 {
                found.strides[role] = layout.strides()[axis] as i64 * layout.scalar().size() as i64;
            }
        }
        let has_the_size = found.sizes[..CHANNEL] == batch.map(|size| size as usize);
        (has_the_size && found.sizes[CHANNEL] <= 4).then_some(found)
    }
}

impl Dimensions {
    /// Reads `layout` as a `batch` of pictures: by `axes`, or else in the only way that it can be.
    pub(super) fn of(layout: &TensorLayout, axes: Option<Axes>, batch: [u32; 3]) -> Result<Self> {
        let shape = layout.shape();
        let candidates = axes.as_ref().map_or(&Axes::ALL[..], std::slice::from_ref);
        let mut readings =
            candidates.iter().filter_map(|&axes| Some((axes, axes.read(layout, batch)?)));
        let Some((first, dimensions)) = readings.next() else {
            return Err(Error::invalid("layout", misfit(shape, axes, batch)));
        };
        // Dimensions of size 1 can be called anything, so two readings may be the same.
        if let Some((second, _)) = readings.find(|(_, other)| *other != dimensions) {
            let problem = format!(
                "a tensor of {shape:?} can be read in several ways; name its axes, \"{first}\" or \"{second}\""
            );
            return Err(Error::invalid("layout", problem));
        }
        Ok(dimensions)
    }
}

fn misfit(shape: &[usize], axes: Option<Axes>, [width, height, pictures]: [u32; 3]) -> String {
    let reader = axes.map_or("the picture".to_owned(), |axes| format!("\"{axes}\""));
    let is_batch = axes.is_some_and(|axes| axes.roles()[0] == PICTURE) && shape.first() > Some(&1);
    let hint = if is_batch && pictures == 1 { "; for an atlas, give its tiles" } else { "" };
    format!(
        "its shape is {shape:?}, but {reader} needs N = {pictures}, H = {height}, W = {width} and \
         C from 1 to 4{hint}"
    )
}

impl fmt::Display for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Axes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let names = Self::ALL.map(|axes| axes.to_string());
        match names.iter().position(|name| name == text) {
            Some(index) => Ok(Self::ALL[index]),
            None => Err(Error::invalid("layout", format!("{text:?} is none of {names:?}"))),
        }
    }
}
