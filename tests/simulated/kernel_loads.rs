//! Loading a kernel waits for all that are running, so only a new kind of conversion may load one.

use cuda_gl_interop::convert::{Axes, Conversion, Converter, Encoding, Layout, Matrix, Range};
use cuda_gl_interop::{PictureLayout, PixelFormat, RowOrder::TopFirst, Scalar};

use crate::support::driver::TestDriver;
use crate::support::{Rig, cuda, on_route};

const FORMATS: [PixelFormat; 3] = [PixelFormat::RGBA8, PixelFormat::RGBA16F, PixelFormat::RGBA32F];
const SCALARS: [Scalar; 5] = [Scalar::U8, Scalar::I32, Scalar::F16, Scalar::F32, Scalar::F64];
const ENCODINGS: [fn(Matrix, Range) -> Encoding; 4] =
    [Encoding::Nv12, Encoding::P010, Encoding::I420, Encoding::I444];

fn loads(action: impl FnOnce()) -> i64 {
    TestDriver::get().count(["cuModuleLoadData"], action)[0]
}

/// To a tensor and back, in each of these shapes: a width, the channels and the axes.
fn tensors(
    rig: &Rig,
    converter: &Converter,
    format: PixelFormat,
    scalar: Scalar,
    shapes: &[(u32, usize, Axes)],
) {
    let stream = &rig.stream;
    for &(width, channels, axes) in shapes {
        let picture = PictureLayout::new(format, width, 2, TopFirst);
        let (layout, how) =
            Conversion::new(axes).tensor_for(&picture, Some(scalar), Some(channels)).unwrap();
        let mut pixels = stream.alloc_zeros::<u8>(picture.byte_len().unwrap()).unwrap();
        let mut tensor = stream.alloc_zeros::<u8>(layout.byte_len()).unwrap();
        converter
            .to_tensor((&pixels, format, (width, 2), TopFirst), &mut tensor, &layout, &how, stream)
            .unwrap();
        converter
            .from_tensor(
                &tensor,
                &layout,
                (&mut pixels, format, (width, 2), TopFirst),
                &how,
                stream,
            )
            .unwrap();
    }
}

fn every_shape() -> Vec<(u32, usize, Axes)> {
    let mut shapes = Vec::new();
    for width in [8, 7] {
        for channels in 1..=4 {
            shapes.extend([(width, channels, Axes::Hwc), (width, channels, Axes::Chw)]);
        }
    }
    shapes
}

fn video(rig: &Rig, converter: &Converter, encoding: fn(Matrix, Range) -> Encoding, width: u32) {
    let stream = &rig.stream;
    let layout = Layout::new(encoding(Matrix::Bt709, Range::Full), width, 2, TopFirst);
    let mut pixels = stream.alloc_zeros::<u8>(8 * width as usize).unwrap();
    let mut frame = stream.alloc_zeros::<u8>(layout.byte_len().unwrap()).unwrap();
    let format = PixelFormat::RGBA8;
    converter
        .from_rgba((&pixels, format, (width, 2), TopFirst), &mut frame, &layout, stream)
        .unwrap();
    converter
        .to_rgba(&frame, &layout, (&mut pixels, format, (width, 2), TopFirst), stream)
        .unwrap();
}

#[test]
fn a_new_size_or_shape_loads_nothing() {
    on_route("mapped", |rig| {
        let shapes = every_shape();
        for format in FORMATS {
            for scalar in SCALARS {
                let converter = Converter::new(&cuda()).unwrap();
                assert_eq!(loads(|| tensors(rig, &converter, format, scalar, &shapes[..1])), 2);
                assert_eq!(loads(|| tensors(rig, &converter, format, scalar, &shapes)), 0);
            }
        }
        for encoding in ENCODINGS {
            let converter = Converter::new(&cuda()).unwrap();
            assert_eq!(loads(|| video(rig, &converter, encoding, 8)), 2);
            assert_eq!(loads(|| video(rig, &converter, encoding, 7)), 0);
        }
    });
}

#[test]
fn after_load_all_nothing_loads() {
    on_route("mapped", |rig| {
        let converter = Converter::new(&cuda()).unwrap();
        converter.load_all().unwrap();
        let everything = || {
            for format in FORMATS {
                for scalar in SCALARS {
                    tensors(rig, &converter, format, scalar, &every_shape());
                }
            }
            for encoding in ENCODINGS {
                video(rig, &converter, encoding, 8);
            }
            converter.load_all().unwrap();
        };
        assert_eq!(loads(everything), 0);
    });
}
