//! Every format, scalar and direction, with seeded layouts and options, against a reference.

use cuda_gl_interop::Scalar::{self, *};
use cuda_gl_interop::convert::{Axes, Conversion, Converter};
use cuda_gl_interop::cudarc::driver::{CudaSlice, DeviceRepr};
use cuda_gl_interop::{ImageShape, Pixel, RegisterFlags, TensorLayout, format::*};
use fastrand::Rng;

use super::case::{Case, Image};
use super::reference::{SCALARS, is_nearest, limits, random_scalars, value};
use super::{BOTTOM, TOP};
use crate::support::{Rig, cuda, each_route};

impl Case {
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
            let pixel = pixel * channels * scalar.size();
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
            let pixel = pixel * channels * scalar.size();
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
        let image = Image { scalar, is_normalised, channels, extent, order, has_top: true };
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
        let has_top = extent[2] == 1;
        let image = Image { scalar, is_normalised, channels, extent, order: BOTTOM, has_top };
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
