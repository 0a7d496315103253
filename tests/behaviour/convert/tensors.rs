//! Every format, scalar and direction, with seeded layouts and options, against a reference.

use cuda_gl_interop::Scalar::{self, *};
use cuda_gl_interop::convert::{Axes, Conversion, Converter};
use cuda_gl_interop::cudarc::driver::{CudaSlice, DeviceRepr};
use cuda_gl_interop::{
    ImageShape, Pixel, Region, RegisterFlags, Result, RowOrder, TensorLayout, format::*,
};
use fastrand::Rng;

use super::TOP;
use super::reference::{SCALARS, is_nearest, limits, random_scalars, value};
use crate::support::{Rig, cuda, each_route};

const BOTTOM: RowOrder = RowOrder::BottomFirst;

/// An image whose bytes the test holds in `order`.
#[derive(Debug, Clone, Copy)]
struct Image {
    scalar: Scalar,
    is_normalised: bool,
    channels: usize,
    extent: [usize; 3],
    order: RowOrder,
}

#[derive(Debug)]
struct Case {
    image: Image,
    layout: TensorLayout,
    conversion: Conversion,
    /// The bytes before the tensor.
    lead: usize,
    /// These two are in the order N, H, W, C.
    shape: [usize; 4],
    strides: [isize; 4],
    origin: [usize; 3],
    tiles: [usize; 2],
    scale: [f32; 4],
    offset: [f32; 4],
    is_bgr: bool,
}

impl Case {
    /// A plain case is a contiguous tensor of the whole image, which the widest accesses serve.
    fn new(image: Image, scalar: Scalar, is_plain: bool, random: &mut Rng) -> Self {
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
            tiles,
            scale,
            offset,
            is_bgr,
        }
    }

    /// For each pixel, the byte at which it starts in the image, and each channel in the tensor.
    fn places(&self) -> impl Iterator<Item = (usize, [usize; 4])> {
        let ([pictures, height, width, _], [columns, rows]) = (self.shape, self.tiles);
        (0..pictures * height * width).map(move |index| {
            let (n, y, x) = (index / width / height, index / width % height, index % width);
            let Image { extent, order, channels, scalar, .. } = self.image;
            let row = n / columns % rows * height + y;
            // A volume has no top, so by default its rows keep their order.
            let usual = if extent[2] > 1 { BOTTOM } else { TOP };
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
            (pixel * channels * scalar.size(), in_tensor)
        })
    }

    /// What stands for 1 in the image, and in the tensor.
    fn ones(&self) -> (f64, f64) {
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
    fn would_clamp(&self) -> bool {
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
    fn check_outcome(&self, result: Result<()>) {
        match result {
            Ok(()) => assert!(!self.would_clamp(), "it was not refused: {self:?}"),
            Err(error) => assert!(self.would_clamp(), "{error}: {self:?}"),
        }
    }

    /// Between the image's channel and the tensor's.
    fn swap(&self, c: usize) -> usize {
        if self.is_bgr && c < 3 { 2 - c } else { c }
    }

    /// Checks the scalar at `at`, then blanks it, so that what remains can be compared with before.
    fn check(
        &self,
        scalar: Scalar,
        [after, before]: [&mut [u8]; 2],
        at: usize,
        (exact, size): (f64, f64),
    ) {
        let (image_one, tensor_one) = self.ones();
        let is_exact =
            self.scale == [1.0; 4] && image_one == tensor_one && limits(scalar).is_some();
        let is_wide = |scalar: Scalar| scalar.size() == 8 || matches!(scalar, U32 | I32);
        let in_doubles = is_wide(self.image.scalar) || is_wide(self.layout.scalar());
        let precision = if in_doubles { 1e-15 } else { 2e-7 };
        let slack = if is_exact { 0.0 } else { precision * size };
        let got = value(scalar, &after[at..]);
        assert!(
            is_nearest(scalar, got, exact, slack),
            "{got}, not {exact}, at byte {at}: {self:?}"
        );
        [after, before].into_iter().for_each(|bytes| bytes[at..at + scalar.size()].fill(0));
    }

    fn check_tensor(&self, image: &[u8], mut after: Vec<u8>, mut before: Vec<u8>) {
        if self.would_clamp() {
            return assert!(after == before, "a refused call wrote: {self:?}");
        }
        let (Image { scalar, channels, .. }, (image_one, tensor_one)) = (self.image, self.ones());
        for (pixel, places) in self.places() {
            for (c, &at) in places.iter().enumerate().take(self.shape[3]) {
                let channel = match self.swap(c) {
                    held if held < channels => {
                        value(scalar, &image[pixel + held * scalar.size()..]) / image_one
                    }
                    missing => f64::from(missing == 3),
                };
                let [a, b] = [channel * f64::from(self.scale[c]), self.offset[c].into()]
                    .map(|term| term * tensor_one);
                self.check(
                    self.layout.scalar(),
                    [&mut after, &mut before],
                    at,
                    (a + b, a.abs() + b.abs()),
                );
            }
        }
        assert!(after == before, "the gaps were written: {self:?}");
    }

    fn check_image(&self, tensor: &[u8], mut after: Vec<u8>, mut before: Vec<u8>) {
        let (Image { scalar, channels, .. }, (image_one, tensor_one)) = (self.image, self.ones());
        for (pixel, places) in self.places() {
            for held in 0..channels {
                let c = if self.shape[3] == 1 && channels == 4 && held < 3 {
                    0
                } else {
                    self.swap(held)
                };
                let [a, b] = if c < self.shape[3] {
                    let given = value(self.layout.scalar(), &tensor[places[c]..]) / tensor_one;
                    [given, -f64::from(self.offset[c])]
                        .map(|term| term / f64::from(self.scale[c]) * image_one)
                } else {
                    [f64::from(c == 3) * image_one, 0.0]
                };
                self.check(
                    scalar,
                    [&mut after, &mut before],
                    pixel + held * scalar.size(),
                    (a + b, a.abs() + b.abs()),
                );
            }
        }
        assert!(after == before, "pixels outside the region were written: {self:?}");
    }
}

/// Given the image's bytes, converts into the first tensor and then from the second, and gives the
/// image's bytes after that.
type RoundTrip<'a> = &'a mut dyn FnMut(&Case, &[u8], &mut CudaSlice<u8>, &CudaSlice<u8>) -> Vec<u8>;

fn run_cases(rig: &Rig, image: Image, rounds: usize, random: &mut Rng, convert: RoundTrip<'_>) {
    for (round, scalar) in (0..rounds).flat_map(|round| SCALARS.map(|scalar| (round, scalar))) {
        let case = Case::new(image, scalar, round % 2 == 0, random);
        let pixels = random_scalars(
            image.scalar,
            image.extent.iter().product::<usize>() * image.channels,
            random,
        );
        let tensor = random_scalars(
            scalar,
            (case.lead + case.layout.byte_len()) / scalar.size() + 4,
            random,
        );
        let [mut target, source] = [(); 2].map(|()| rig.stream.clone_htod(&tensor).unwrap());
        let written = convert(&case, &pixels, &mut target, &source);
        case.check_tensor(&pixels, rig.stream.clone_dtoh(&target).unwrap(), tensor.clone());
        case.check_image(&tensor, written, pixels);
    }
}

fn check_format<P: Pixel<Element: DeviceRepr>>(
    (rig, converter): (&Rig, &Converter),
    format: P,
    (scalar, is_normalised): (Scalar, bool),
    rounds: usize,
) {
    let (stream, mut random) = (&rig.stream, Rng::with_seed(P::GL_FORMAT.into()));
    let channels = size_of::<P::Element>() / scalar.size();
    for (extent, order) in
        [([24, 6, 1], TOP), ([7, 5, 1], BOTTOM), ([1, 1, 1], TOP), ([132, 1, 1], TOP)]
    {
        let image = Image { scalar, is_normalised, channels, extent, order };
        let size = (extent[0] as u32, extent[1] as u32);
        run_cases(rig, image, rounds, &mut random, &mut |case, bytes, target, source| {
            let Case { layout, conversion, lead, .. } = case;
            let mut pixels =
                stream.clone_htod(&bytemuck::pod_collect_to_vec::<u8, P::Element>(bytes)).unwrap();
            let result = converter.to_tensor(
                (&pixels, format, size, order),
                &mut target.slice_mut(lead..),
                layout,
                conversion,
                stream,
            );
            case.check_outcome(result);
            converter
                .from_tensor(
                    &source.slice(lead..),
                    layout,
                    (&mut pixels, format, size, order),
                    conversion,
                    stream,
                )
                .unwrap();
            bytemuck::pod_collect_to_vec(&stream.clone_dtoh(&pixels).unwrap())
        });
    }
    for extent in [[24, 6, 1], [7, 5, 1], [12, 3, 3]] {
        let shape = match extent.map(|side| side as u32) {
            [width, height, 1] => ImageShape::texture_2d(width, height),
            [width, height, depth] => ImageShape::texture_3d(width, height, depth),
        };
        let mut texture = rig.create_image::<P>(shape, RegisterFlags::NONE).unwrap();
        let image = Image { scalar, is_normalised, channels, extent, order: BOTTOM };
        let mapped = texture.map(stream).unwrap();
        run_cases(rig, image, rounds, &mut random, &mut |case, bytes, target, source| {
            let Case { layout, conversion, lead, .. } = case;
            let mut pixels =
                stream.clone_htod(&bytemuck::pod_collect_to_vec::<u8, P::Element>(bytes)).unwrap();
            mapped.copy_from(&pixels, BOTTOM).unwrap();
            let result = converter.to_tensor(
                &mapped,
                &mut target.slice_mut(lead..),
                layout,
                conversion,
                stream,
            );
            case.check_outcome(result);
            converter
                .from_tensor(&source.slice(lead..), layout, &*mapped, conversion, stream)
                .unwrap();
            mapped.copy_to(&mut pixels, BOTTOM).unwrap();
            bytemuck::pod_collect_to_vec(&stream.clone_dtoh(&pixels).unwrap())
        });
    }
}

#[test]
fn every_format_converts_to_and_from_every_scalar() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        macro_rules! check {
            ($($channel:expr => $($format:ident)*;)*) => {
                $($(check_format((rig, &converter), $format, $channel, 2);)*)*
            };
        }
        check! {
            (U8, true) => R8 Rg8 Rgba8 Srgb8Alpha8;
            (U16, true) => R16 Rg16 Rgba16;
            (U8, false) => R8Ui Rg8Ui Rgba8Ui;
            (U16, false) => R16Ui Rg16Ui Rgba16Ui;
            (U32, false) => R32Ui Rg32Ui Rgba32Ui;
            (I8, false) => R8I Rg8I Rgba8I;
            (I16, false) => R16I Rg16I Rgba16I;
            (I32, false) => R32I Rg32I Rgba32I;
            (F16, false) => R16F Rg16F Rgba16F;
            (F32, false) => R32F Rg32F Rgba32F;
        }
    });
}

/// It has kernels of its own for the common layouts.
#[test]
fn rgba8_converts_in_many_more_layouts() {
    each_route(|rig| check_format((rig, &Converter::new(&cuda()).unwrap()), Rgba8, (U8, true), 30));
}

#[test]
fn floats_keep_their_bits_or_round_to_even() {
    each_route(|rig| {
        let (converter, stream) = (Converter::new(&cuda()).unwrap(), &rig.stream);
        let odd_nan = f32::from_bits(0x7f80_0001);
        let values = [odd_nan, -0.0, f32::INFINITY, -1e9, 2.5, 3.5, 2049.0, 257.0, 1e-40];
        let pixels = stream.clone_htod(&values).unwrap();
        let convert = |scalar| {
            let layout = TensorLayout::new(scalar, &[1, 9]).unwrap();
            let mut tensor = stream.alloc_zeros::<u8>(layout.byte_len()).unwrap();
            converter
                .to_tensor(
                    (&pixels, R32F, (9, 1), TOP),
                    &mut tensor,
                    &layout,
                    &Conversion::new(Axes::Hw),
                    stream,
                )
                .unwrap();
            stream.clone_dtoh(&tensor).unwrap()
        };
        let shown = |scalar: Scalar| {
            let bytes = convert(scalar);
            let values =
                bytes.chunks(scalar.size()).take(8).map(|bytes| value(scalar, bytes).to_string());
            values.collect::<Vec<_>>().join(" ")
        };
        assert_eq!(convert(F32), bytemuck::bytes_of(&values));
        assert_eq!(shown(U8), "0 0 255 0 255 255 255 255");
        assert_eq!(shown(Bool), "1 0 1 1 1 1 1 1");
        assert_eq!(shown(I64), "0 0 9223372036854776000 -1000000000 2 4 2049 257");
        assert_eq!(shown(U64), "0 0 18446744073709552000 0 2 4 2049 257");
        assert_eq!(shown(F64), "NaN -0 inf -1000000000 2.5 3.5 2049 257");
        assert_eq!(shown(I16), "0 0 32767 -32768 2 4 2049 257");
        assert_eq!(shown(F16), "NaN -0 inf -inf 2.5 3.5 2048 257");
        assert_eq!(shown(BF16), "NaN -0 inf -998244352 2.5 3.5 2048 256");
    });
}
