//! Reads a tensor's shape as pictures, and lays them out as the tiles of a grid.

use clap::ValueEnum;

use cuda_gl_interop::{RowOrder, TensorLayout};

/// A longer vector is wrapped into rows.
const LONGEST_ROW: usize = 64;

/// What a tensor's dimensions are. `N` stands for all leading ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Axes {
    Hw,
    Hwc,
    Chw,
    Nhw,
    Nhwc,
    Nchw,
}

impl Axes {
    pub(crate) fn fits(self, rank: usize) -> bool {
        match self {
            Self::Hw => rank == 2,
            Self::Hwc | Self::Chw => rank == 3,
            Self::Nhw => rank >= 3,
            Self::Nhwc | Self::Nchw => rank >= 4,
        }
    }

    /// Four leading channels count as a batch, because as RGBA the fourth would not be seen.
    fn guess(shape: &[usize]) -> Self {
        let [ref batch @ .., first, second, last] = *shape else { return Self::Hw };
        let has_channels_last = last <= 4 || last <= first.min(second) / 4;
        match (has_channels_last, first, batch) {
            (true, _, []) => Self::Hwc,
            (true, _, _) => Self::Nhwc,
            (false, 3, []) => Self::Chw,
            (false, 3, _) => Self::Nchw,
            (false, _, _) => Self::Nhw,
        }
    }
}

/// A contiguous tensor as tiles. Pairs are x, then y, with y downwards; strides count scalars.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Grid {
    pub axes: Axes,
    /// The number of scalars. The last row of a wrapped vector can reach past it.
    pub count: usize,
    pub size: [usize; 2],
    /// A tile's size with the gap after it.
    pub pitch: [usize; 2],
    pub columns: usize,
    pub tiles: usize,
    /// How many tiles one item of the batch takes.
    pub tiles_per_item: usize,
    /// How many channels a tile shows: 3 or 4 in colour, otherwise 1.
    pub channels: usize,
    pub item_stride: usize,
    pub channel_stride: usize,
    pub row_stride: usize,
    pub column_stride: usize,
    pub is_bottom_first: bool,
}

impl Grid {
    /// `axes` are guessed unless they are given and fit. `splits_color` makes a tile of each channel.
    pub(crate) fn new(layout: &TensorLayout, axes: Option<Axes>, splits_color: bool) -> Self {
        let shape = layout.shape();
        let count: usize = shape.iter().product();
        let axes = axes.filter(|axes| axes.fits(shape.len())).unwrap_or_else(|| Axes::guess(shape));
        let (channels, height, width) = match (axes, shape) {
            (Axes::Hwc | Axes::Nhwc, &[.., height, width, channels])
            | (Axes::Chw | Axes::Nchw, &[.., channels, height, width]) => (channels, height, width),
            (_, &[.., height, width]) => (1, height, width),
            _ => {
                let width = count.min(count.isqrt().next_power_of_two().max(LONGEST_ROW));
                (1, count.div_ceil(width), width)
            }
        };
        let (channel_stride, column_stride) = match axes {
            Axes::Hwc | Axes::Nhwc => (1, channels),
            _ => (height * width, 1),
        };
        let item_stride = channels * height * width;
        let is_color = matches!(channels, 3 | 4) && !splits_color;
        let tiles_per_item = if is_color { 1 } else { channels };
        let tiles = count.div_ceil(item_stride) * tiles_per_item;
        let pitch = [width, height].map(|side| side + (width.min(height) / 48).max(1));
        let square = (tiles as f64 * pitch[1] as f64 / pitch[0] as f64).sqrt();
        Self {
            axes,
            count,
            size: [width, height],
            pitch,
            columns: (square.ceil() as usize).clamp(1, tiles),
            tiles,
            tiles_per_item,
            channels: channels / tiles_per_item,
            item_stride,
            channel_stride,
            row_stride: width * column_stride,
            column_stride,
            is_bottom_first: layout.row_order() == Some(RowOrder::BottomFirst),
        }
    }

    pub(crate) fn is_color(&self) -> bool {
        self.channels > 1
    }

    /// The size of the whole grid.
    pub(crate) fn extent(&self) -> [f64; 2] {
        let tiles = [self.columns, self.tiles.div_ceil(self.columns)];
        [0, 1].map(|axis| ((tiles[axis] - 1) * self.pitch[axis] + self.size[axis]) as f64)
    }

    /// The offset of the first scalar that is shown at a point, as `color_at` in the kernel finds it.
    pub(crate) fn locate(&self, point: [f64; 2]) -> Option<usize> {
        let extent = self.extent();
        if ![0, 1].iter().all(|&axis| (0.0..extent[axis]).contains(&point[axis])) {
            return None;
        }
        let [x, y] = point.map(|it| it as usize);
        let column = x % self.pitch[0];
        let row = y % self.pitch[1];
        let tile = y / self.pitch[1] * self.columns + x / self.pitch[0];
        if column >= self.size[0] || row >= self.size[1] || tile >= self.tiles {
            return None;
        }
        let row = if self.is_bottom_first { self.size[1] - 1 - row } else { row };
        let offset = tile / self.tiles_per_item * self.item_stride
            + tile % self.tiles_per_item * self.channel_stride
            + row * self.row_stride
            + column * self.column_stride;
        (offset < self.count).then_some(offset)
    }

    /// The index of the scalar at `offset`, with a colon for the channels of a colour.
    pub(crate) fn subscript(&self, shape: &[usize], mut offset: usize) -> String {
        let channel_from_end = if matches!(self.axes, Axes::Hwc | Axes::Nhwc) { 0 } else { 2 };
        let mut indices = Vec::new();
        for (from_end, size) in shape.iter().rev().enumerate() {
            let is_all = self.is_color() && from_end == channel_from_end;
            indices.insert(0, if is_all { ":".into() } else { (offset % size).to_string() });
            offset /= size;
        }
        format!("[{}]", indices.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cuda_gl_interop::Scalar;

    fn grid(shape: &[usize], axes: Option<Axes>, splits_color: bool) -> Grid {
        Grid::new(&TensorLayout::new(Scalar::F32, shape).unwrap(), axes, splits_color)
    }

    #[test]
    fn shapes_are_read_as_the_manual_says() {
        for (shape, size, tiles, channels) in [
            (&[][..], [1, 1], 1, 1),
            (&[7], [7, 1], 1, 1),
            (&[1000], [64, 16], 1, 1),
            (&[48, 64], [64, 48], 1, 1),
            (&[48, 64, 4], [64, 48], 1, 4),
            (&[48, 64, 2], [64, 48], 2, 1),
            (&[48, 64, 12], [64, 48], 12, 1),
            (&[3, 48, 64], [64, 48], 1, 3),
            (&[4, 48, 64], [64, 48], 4, 1),
            (&[512, 7, 7], [7, 7], 512, 1),
            (&[5, 48, 64, 3], [64, 48], 5, 3),
            (&[2, 5, 3, 48, 64], [64, 48], 10, 3),
            (&[5, 16, 48, 64], [64, 48], 80, 1),
        ] {
            let grid = grid(shape, None, false);
            assert_eq!(
                (grid.size, grid.tiles, grid.channels),
                (size, tiles, channels),
                "{shape:?}"
            );
        }
    }

    #[test]
    fn every_scalar_is_shown_exactly_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let rank = random.usize(0..=8);
            let longest = [1, 300, 20, 9, 6, 4, 3, 3, 3][rank];
            let shape: Vec<_> = (0..rank).map(|_| random.usize(1..=longest)).collect();
            let axes = Axes::value_variants().get(random.usize(0..8)).copied();
            let grid = grid(&shape, axes, random.bool());
            let [width, height] = grid.extent().map(|side| side as i32);
            let mut shown: Vec<_> = (-1..=height)
                .flat_map(|y| (-1..=width).map(move |x| [x, y].map(|it| f64::from(it) + 0.5)))
                .filter_map(|point| grid.locate(point))
                .flat_map(|first| {
                    (0..grid.channels).map(move |it| first + it * grid.channel_stride)
                })
                .collect();
            shown.sort();
            assert!(shown.into_iter().eq(0..grid.count), "{shape:?} as {grid:?}");
        }
    }
}
