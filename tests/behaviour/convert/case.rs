//! A seeded tensor layout and set of options for an image, and where they put each pixel.

use cuda_gl_interop::Scalar::{self, *};
use cuda_gl_interop::convert::{Axes, Conversion};
use cuda_gl_interop::{Region, Result, RowOrder, TensorLayout};
use fastrand::Rng;

use super::reference::limits;
use super::{BOTTOM, TOP};

/// An image whose bytes the test holds in `order`.
#[derive(Debug, Clone, Copy)]
pub struct Image {
    pub scalar: Scalar,
    pub is_normalised: bool,
    pub channels: usize,
    pub extent: [usize; 3],
    pub order: RowOrder,
    pub has_top: bool,
}

#[derive(Debug)]
pub struct Case {
    pub image: Image,
    pub layout: TensorLayout,
    pub conversion: Conversion,
    /// The bytes before the tensor.
    pub lead: usize,
    /// These two are in the order N, H, W, C.
    pub shape: [usize; 4],
    pub strides: [isize; 4],
    /// These two are of the image's region.
    pub origin: [usize; 3],
    pub extent: [usize; 3],
    pub tiles: [usize; 2],
    pub scale: [f32; 4],
    pub offset: [f32; 4],
    pub is_bgr: bool,
}

impl Case {
    /// A plain case is a contiguous tensor of the whole image, which the widest accesses serve.
    pub fn new(image: Image, scalar: Scalar, is_plain: bool, random: &mut Rng) -> Self {
        let (mut origin, mut extent) = ([0; 3], image.extent);
        if !is_plain && random.bool() {
            origin = extent.map(|side| random.usize(..side));
            origin[0] &= if random.bool() { !3 } else { !0 };
            extent = [0, 1, 2].map(|axis| random.usize(1..=extent[axis] - origin[axis]));
        }
        let tiles = [0, 1]
            .map(|axis| Some(random.usize(1..4)).filter(|n| extent[axis] % n == 0).unwrap_or(1));
        let tiles = if random.bool() { tiles } else { [1, 1] };
        let channels = random.usize(1..=4);
        let shape =
            [extent[2] * tiles[0] * tiles[1], extent[1] / tiles[1], extent[0] / tiles[0], channels];
        let (axes, roles): (_, &[usize]) =
            match (shape[0] == 1 && random.bool(), channels == 1 && random.bool(), random.bool()) {
                (true, true, _) => (Axes::Hw, &[1, 2]),
                (true, false, true) => (Axes::Hwc, &[1, 2, 3]),
                (true, false, false) => (Axes::Chw, &[3, 1, 2]),
                (false, true, _) => (Axes::Nhw, &[0, 1, 2]),
                (false, false, true) => (Axes::Nhwc, &[0, 1, 2, 3]),
                (false, false, false) => (Axes::Nchw, &[0, 3, 1, 2]),
            };
        let (mut nesting, mut strides, mut step) = (roles.to_vec(), [0; 4], 1);
        if !is_plain && random.u8(..4) == 0 {
            random.shuffle(&mut nesting);
        }
        for &role in nesting.iter().rev() {
            let twist = if is_plain { 9 } else { random.u8(..9) };
            step = match twist {
                0 => step + 1,
                1 => usize::next_multiple_of(step, 16),
                _ => step,
            };
            strides[role] = step as isize * if twist == 2 { -1 } else { 1 };
            step *= shape[role];
        }
        let (sizes, steps): (Vec<_>, Vec<_>) =
            roles.iter().map(|&role| (shape[role], strides[role])).unzip();
        let layout = TensorLayout::strided(scalar, &sizes, &steps).unwrap();
        let layout =
            [layout, layout.with_row_order(TOP), layout.with_row_order(BOTTOM)][random.usize(..3)];
        let (scale, offset) = match random.u8(..4) {
            0 => ([4.4, 0.5, -3.0, 2.0], [-2.1, 0.25, 1.0, 0.0]),
            1 => ([0.5, -0.25, 0.75, 1.0], [0.25, 0.5, 0.0, 0.0]),
            _ => ([1.0; 4], [0.0; 4]),
        };
        let [[x, y, z], [width, height, depth]] = [origin, extent].map(|all| all.map(|n| n as u32));
        let mut conversion = Conversion::new(axes)
            .with_scale(scale)
            .with_offset(offset)
            .with_tiles(tiles[0] as u32, tiles[1] as u32);
        if extent != image.extent {
            conversion =
                conversion.with_region(Region::new(x, y, width, height).with_slices(z, depth));
        }
        let is_bgr = channels >= 3 && random.bool();
        let conversion = if is_bgr { conversion.with_bgr() } else { conversion };
        let lead = if is_plain || random.bool() { 0 } else { random.usize(..5) * scalar.size() };
        Self {
            image,
            layout,
            conversion,
            lead,
            shape,
            strides,
            origin,
            extent,
            tiles,
            scale,
            offset,
            is_bgr,
        }
    }

    /// For each pixel, its index in the image, and the byte at which each channel is in the tensor.
    pub fn places(&self) -> impl Iterator<Item = (usize, [usize; 4])> {
        let ([pictures, height, width, _], [columns, rows]) = (self.shape, self.tiles);
        (0..pictures * height * width).map(move |index| {
            let (n, y, x) = (index / width / height, index / width % height, index % width);
            let Image { extent, order, .. } = self.image;
            let row = n / columns % rows * height + y;
            // A volume has no top, so by default its rows keep their order.
            let usual = if self.image.has_top { TOP } else { BOTTOM };
            let is_bottom_first = self.layout.row_order().unwrap_or(usual) == BOTTOM;
            let up = self.origin[1] + if is_bottom_first { row } else { rows * height - 1 - row };
            let row = if order == BOTTOM { up } else { extent[1] - 1 - up };
            let slice = self.origin[2] + n / columns / rows;
            let pixel =
                (slice * extent[1] + row) * extent[0] + self.origin[0] + n % columns * width + x;
            let in_tensor = [0, 1, 2, 3].map(|c| {
                let scalars: isize = [n, y, x, c]
                    .iter()
                    .zip(self.strides)
                    .map(|(&i, stride)| i as isize * stride)
                    .sum();
                (self.lead + self.layout.byte_offset())
                    .wrapping_add_signed(scalars * self.layout.scalar().size() as isize)
            });
            (pixel, in_tensor)
        })
    }

    /// What stands for 1 in the image, and in the tensor.
    pub fn ones(&self) -> (f64, f64) {
        let full = match limits(self.image.scalar) {
            None => 1.0,
            Some((_, full)) if self.image.is_normalised => full,
            Some(_) => return (1.0, 1.0),
        };
        match self.layout.scalar() {
            U8 => (full, 255.0),
            U16 => (full, 65_535.0),
            F16 | BF16 | F32 | F64 | Bool => (full, 1.0),
            _ => (full, full),
        }
    }

    /// Whether the tensor could not hold what the scale and offset make of the image's codes.
    pub fn would_clamp(&self) -> bool {
        let scalar = self.layout.scalar();
        let is_scaled = self.scale != [1.0; 4];
        let (Some((least, greatest)), Some(codes)) = (limits(scalar), limits(self.image.scalar))
        else {
            return is_scaled && scalar == Bool;
        };
        let (image_one, tensor_one) = self.ones();
        let is_too_narrow = !self.image.is_normalised && (codes.0 < least || codes.1 > greatest);
        let leaves_range = (0..self.shape[3]).any(|c| {
            [codes.0, codes.1].into_iter().any(|code| {
                let value = code / image_one * f64::from(self.scale[c]) + f64::from(self.offset[c]);
                !(least - 0.5..greatest + 0.5).contains(&(value * tensor_one))
            })
        });
        is_scaled && (scalar == Bool || leaves_range && !is_too_narrow)
    }

    /// Checks that `to_tensor` was refused if, and only if, it had to be.
    pub fn check_outcome(&self, result: Result<()>) {
        match result {
            Ok(()) => assert!(!self.would_clamp(), "it was not refused: {self:?}"),
            Err(error) => assert!(self.would_clamp(), "{error}: {self:?}"),
        }
    }

    /// Between the image's channel and the tensor's.
    pub fn swap(&self, c: usize) -> usize {
        if self.is_bgr && c < 3 { 2 - c } else { c }
    }
}
