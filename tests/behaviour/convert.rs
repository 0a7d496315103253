//! The conversion kernels, against references written from the standards' own equations.

mod against_gl;
mod case;
mod decoders;
mod defaults;
mod depth;
mod ffmpeg;
mod known;
mod mistakes;
mod reference;
mod streams;
mod tensors;
mod video;

use cuda_gl_interop::convert::{Converter, Encoding, Layout, Matrix, Range, Siting};
use cuda_gl_interop::format::{Rgba8, Rgba16};
use cuda_gl_interop::{Error, ImageShape, RegisterFlags as Flags, RowOrder};

use crate::assert_error;
use crate::support::{Rig, cuda, each_route};

const TOP: RowOrder = RowOrder::TopFirst;
const BOTTOM: RowOrder = RowOrder::BottomFirst;
const SIZES: [Size; 5] = [(1, 1), (7, 5), (16, 4), (264, 3), (262, 9)];

type Size = (usize, usize);

fn sides((width, height): Size) -> (u32, u32) {
    (width as u32, height as u32)
}

fn picture(len: usize) -> Vec<[u8; 4]> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.u32(..).to_le_bytes()).collect()
}

fn encode(
    rig: &Rig,
    converter: &Converter,
    rgba: &[[u8; 4]],
    layout: &Layout,
    size: Size,
) -> Vec<u8> {
    let pixels = rig.stream.clone_htod(rgba).unwrap();
    let mut target = rig.stream.clone_htod(&vec![0xee; layout.byte_len().unwrap()]).unwrap();
    converter
        .from_rgba((&pixels, Rgba8, sides(size), TOP), &mut target, layout, &rig.stream)
        .unwrap();
    rig.stream.clone_dtoh(&target).unwrap()
}

fn decode(
    rig: &Rig,
    converter: &Converter,
    bytes: &[u8],
    layout: &Layout,
    size: Size,
) -> Vec<[u8; 4]> {
    let mut rgba = rig.stream.alloc_zeros::<[u8; 4]>(size.0 * size.1).unwrap();
    converter
        .to_rgba(
            &rig.stream.clone_htod(bytes).unwrap(),
            layout,
            (&mut rgba, Rgba8, sides(size), TOP),
            &rig.stream,
        )
        .unwrap();
    rig.stream.clone_dtoh(&rgba).unwrap()
}

struct Standard {
    luma: [f64; 3],
    /// The divisors of B − Y and R − Y.
    chroma: [f64; 2],
    range: Range,
    bits: i32,
}

impl Standard {
    fn new(matrix: Matrix, range: Range, bits: i32) -> Self {
        let (luma, chroma) = match matrix {
            Matrix::Bt601 => ([0.299, 0.587, 0.114], [1.772, 1.402]),
            Matrix::Bt709 => ([0.2126, 0.7152, 0.0722], [1.8556, 1.5748]),
            _ => ([0.2627, 0.6780, 0.0593], [1.8814, 1.4746]),
        };
        Self { luma, chroma, range, bits }
    }

    /// The span and the zero of luma and of chroma.
    fn codes(&self) -> [(f64, f64); 2] {
        let (step, top) = (2f64.powi(self.bits - 8), 2f64.powi(self.bits) - 1.0);
        if self.range == Range::Full {
            [(top, 0.0), (top, 128.0 * step)]
        } else {
            [(219.0 * step, 16.0 * step), (224.0 * step, 128.0 * step)]
        }
    }

    fn encode(&self, [r, g, b]: [f64; 3]) -> [f64; 3] {
        let (y, [luma, chroma]) =
            (self.luma[0] * r + self.luma[1] * g + self.luma[2] * b, self.codes());
        [
            y * luma.0 + luma.1,
            (b - y) / self.chroma[0] * chroma.0 + chroma.1,
            (r - y) / self.chroma[1] * chroma.0 + chroma.1,
        ]
    }

    fn decode(&self, [y, cb, cr]: [f64; 3]) -> [f64; 3] {
        let [luma, chroma] = self.codes();
        let y = (y - luma.1) / luma.0;
        let (b, r) = (
            y + (cb - chroma.1) / chroma.0 * self.chroma[0],
            y + (cr - chroma.1) / chroma.0 * self.chroma[1],
        );
        [r, (y - self.luma[0] * r - self.luma[2] * b) / self.luma[1], b]
            .map(|channel| channel.clamp(0.0, 1.0))
    }
}

fn check_video(
    rig: &Rig,
    converter: &Converter,
    encoding: Encoding,
    standard: &Standard,
    (width, height): (usize, usize),
) {
    let sample_bytes = if standard.bits == 8 { 1 } else { 2 };
    let (pitch, plane_rows) = (width.next_multiple_of(2) + 8, height + 3);
    let layout = Layout::new(encoding, width as u32, height as u32, TOP)
        .with_siting(Siting::Center)
        .with_pitch(pitch * sample_bytes)
        .with_plane_rows(plane_rows as u32);
    let ycbcr = |bytes: &[u8], x: usize, y: usize| {
        let chroma = (plane_rows + y / 2) * pitch + x / 2 * 2;
        [y * pitch + x, chroma, chroma + 1].map(|at| match sample_bytes {
            1 => f64::from(bytes[at]),
            _ => f64::from(u16::from_le_bytes([bytes[2 * at], bytes[2 * at + 1]]) >> 6),
        })
    };
    let rgba = picture(width * height);
    let exact = |x: usize, y: usize| {
        standard.encode(
            [0, 1, 2]
                .map(|c| f64::from(rgba[y.min(height - 1) * width + x.min(width - 1)][c]) / 255.0),
        )
    };
    let encoded = encode(rig, converter, &rgba, &layout, (width, height));
    // Random samples reach the codes outside the legal range too.
    let samples: Vec<u8> = picture(encoded.len()).iter().map(|bytes| bytes[0]).collect();
    let decoded = decode(rig, converter, &samples, &layout, (width, height));
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        let mean = |c: usize| {
            [(0, 0), (1, 0), (0, 1), (1, 1)]
                .map(|(dx, dy)| exact(x / 2 * 2 + dx, y / 2 * 2 + dy)[c])
                .iter()
                .sum::<f64>()
                / 4.0
        };
        for (got, wanted) in
            ycbcr(&encoded, x, y).into_iter().zip([exact(x, y)[0], mean(1), mean(2)])
        {
            assert!(
                (got - wanted).abs() <= 0.51,
                "{encoding:?} at {x},{y}: encoded {got}, not {wanted}"
            );
        }
        for (got, wanted) in decoded[y * width + x]
            .into_iter()
            .zip(standard.decode(ycbcr(&samples, x, y)).into_iter().chain([1.0]))
        {
            assert!(
                (f64::from(got) - 255.0 * wanted).abs() <= 0.51,
                "{encoding:?} at {x},{y}: decoded {got}, not {wanted}"
            );
        }
    }
}

#[test]
fn video_is_rounded_to_the_nearest_code_of_the_standard() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        for matrix in [Matrix::Bt601, Matrix::Bt709, Matrix::Bt2020] {
            for (range, size) in [Range::Limited, Range::Full]
                .into_iter()
                .flat_map(|range| SIZES.map(|size| (range, size)))
            {
                check_video(
                    rig,
                    &converter,
                    Encoding::Nv12(matrix, range),
                    &Standard::new(matrix, range, 8),
                    size,
                );
                check_video(
                    rig,
                    &converter,
                    Encoding::P010(matrix, range),
                    &Standard::new(matrix, range, 10),
                    size,
                );
            }
        }
    });
}

#[test]
fn an_image_converts_like_linear_memory() {
    each_route(|rig| {
        let (converter, rgba) = (Converter::new(&cuda()).unwrap(), picture(7 * 5));
        let mut image =
            rig.create_image::<Rgba8>(ImageShape::texture_2d(7, 5), Flags::NONE).unwrap();
        for encoding in [Encoding::Nv12, Encoding::P010, Encoding::I420, Encoding::I444] {
            let encoding = encoding(Matrix::Bt709, Range::Limited);
            let layout = Layout::new(encoding, 7, 5, TOP);
            let expected = encode(rig, &converter, &rgba, &layout, (7, 5));
            let mut bytes = rig.stream.clone_htod(&vec![0xeeu8; expected.len()]).unwrap();
            image.write(0, 0, &rgba, TOP).unwrap();
            let mapped = image.map(&rig.stream).unwrap();
            converter.from_rgba(&mapped, &mut bytes, &layout, &rig.stream).unwrap();
            converter.to_rgba(&bytes, &layout, &mapped, &cuda().new_stream().unwrap()).unwrap();
            drop(mapped);
            assert_eq!(rig.stream.clone_dtoh(&bytes).unwrap(), expected);
            assert_eq!(
                image.read(0, 0, TOP).unwrap(),
                decode(rig, &converter, &expected, &layout, (7, 5))
            );
        }
    });
}

#[test]
fn p010_in_two_allocations_survives_a_16_bit_image() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let layout = Layout::new(Encoding::P010(Matrix::Bt2020, Range::Limited), 6, 2, TOP)
            .with_siting(Siting::Center);
        let samples = [
            (0..12).map(|i| (401 + i) << 6).collect::<Vec<u16>>(),
            (0..6).map(|i| (499 + 5 * i) << 6).collect(),
        ];
        let [luma, chroma] = samples.each_ref().map(|plane| rig.stream.clone_htod(plane).unwrap());
        let [mut new_luma, mut new_chroma] =
            [12, 6].map(|len| rig.stream.alloc_zeros::<u16>(len).unwrap());
        let mut image =
            rig.create_image::<Rgba16>(ImageShape::texture_2d(6, 2), Flags::NONE).unwrap();
        converter
            .planes_to_rgba(
                (&luma, &chroma),
                &layout,
                &image.map(&rig.stream).unwrap(),
                &rig.stream,
            )
            .unwrap();
        let mapped = image.map_read(&rig.stream).unwrap();
        converter
            .planes_from_rgba(&mapped, (&mut new_luma, &mut new_chroma), &layout, &rig.stream)
            .unwrap();
        assert_eq!(
            [new_luma, new_chroma].map(|plane| rig.stream.clone_dtoh(&plane).unwrap()),
            samples
        );
    });
}

#[test]
fn a_bad_layout_is_refused_before_anything_is_written() {
    each_route(|rig| {
        let (converter, source) =
            (Converter::new(&cuda()).unwrap(), rig.stream.clone_htod(&[9u8; 64]).unwrap());
        let mut rgba = rig.stream.alloc_zeros::<[u8; 4]>(16).unwrap();
        let layout = |encoding, width, height| Layout::new(encoding, width, height, TOP);
        let (nv12, p010) = (
            Encoding::Nv12(Matrix::Bt601, Range::Full),
            Encoding::P010(Matrix::Bt601, Range::Full),
        );
        let mut convert = |layout: Layout| {
            converter.to_rgba(&source, &layout, (&mut rgba, Rgba8, (4, 4), TOP), &rig.stream)
        };
        assert_error!(
            convert(layout(nv12, 4, 4).with_pitch(13)),
            Error::InvalidArgument { argument: "source", .. }
        );
        assert_error!(
            convert(layout(nv12, 3, 4).with_pitch(3)),
            Error::InvalidArgument { argument: "pitch", .. }
        );
        assert_error!(
            convert(layout(nv12, 4, 4).with_plane_rows(3)),
            Error::InvalidArgument { argument: "plane_rows", .. }
        );
        assert_error!(
            convert(layout(nv12, 6, 4)),
            Error::InvalidArgument { argument: "layout", .. }
        );
        assert_error!(
            convert(layout(p010, 4, 4).with_pitch(9)),
            Error::InvalidArgument { argument: "layout", .. }
        );
        assert_error!(convert(layout(nv12, 0, 4)), Error::ZeroSize);
        assert_error!(convert(layout(nv12, 4, 4).with_pitch(usize::MAX / 2)), Error::SizeOverflow);
        assert_eq!(rig.stream.clone_dtoh(&rgba).unwrap(), [[0; 4]; 16]);
    });
}
