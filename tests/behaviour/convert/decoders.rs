//! Video in the tensors that decoders give, and planar 4:4:4.

use cuda_gl_interop::convert::{Converter, Encoding, Layout, Matrix, Range};
use cuda_gl_interop::{Error, PictureLayout, PixelFormat, Scalar, TensorLayout};

use super::{SIZES, Standard, TOP, decode, encode, picture, sides};
use crate::assert_error;
use crate::support::{cuda, each_route};

fn layout(encoding: fn(Matrix, Range) -> Encoding, size: (usize, usize)) -> Layout {
    let (width, height) = sides(size);
    Layout::new(encoding(Matrix::Bt709, Range::Limited), width, height, TOP)
}

#[test]
fn planar_444_is_rounded_to_the_nearest_code_of_the_standard() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let standard = Standard::new(Matrix::Bt709, Range::Limited, 8);
        for size @ (width, height) in SIZES {
            let pitch = width + 4;
            let layout =
                layout(Encoding::I444, size).with_pitch(pitch).with_plane_rows(height as u32 + 1);
            let rgba = picture(width * height);
            let encoded = encode(rig, &converter, &rgba, &layout, size);
            let decoded = decode(rig, &converter, &encoded, &layout, size);
            for (index, pixel) in rgba.iter().enumerate() {
                let at = index / width * pitch + index % width;
                let samples =
                    [0, 1, 2].map(|plane| f64::from(encoded[plane * (height + 1) * pitch + at]));
                let exact = standard.encode([0, 1, 2].map(|c| f64::from(pixel[c]) / 255.0));
                let back = standard.decode(samples);
                for c in 0..3 {
                    assert!((samples[c] - exact[c]).abs() <= 0.51, "{index} of {size:?}");
                    assert!((f64::from(decoded[index][c]) - 255.0 * back[c]).abs() <= 0.51);
                }
                assert_eq!(decoded[index][3], 255);
            }
        }
    });
}

#[test]
fn a_padded_tensor_means_what_the_tight_one_with_its_values_means() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        for encoding in [Encoding::Nv12, Encoding::P010, Encoding::I420, Encoding::I444] {
            for (size, pitch) in [((16, 8), 32), ((16, 6), 20), ((6, 2), 7), ((10, 10), 13)] {
                let tight = layout(encoding, size);
                let tensor = tight.tensor().unwrap();
                let strides = [(size.1 as isize + 2) * pitch, pitch, 1];
                let strides = &strides[3 - tensor.shape().len()..];
                let padded_tensor =
                    TensorLayout::strided(tensor.scalar(), tensor.shape(), strides).unwrap();
                let padded = tight.in_tensor(&padded_tensor).unwrap();

                let rgba = picture(size.0 * size.1);
                let samples = encode(rig, &converter, &rgba, &tight, size);
                let mut expected = vec![0xee; padded_tensor.byte_len()];
                let sample_bytes = tensor.scalar().size();
                for (row, bytes) in samples.chunks(size.0 * sample_bytes).enumerate() {
                    let gaps = if strides.len() == 3 { 2 * (row / size.1) } else { 0 };
                    let start = (row + gaps) * pitch as usize * sample_bytes;
                    expected[start..start + bytes.len()].copy_from_slice(bytes);
                }
                assert_eq!(encode(rig, &converter, &rgba, &padded, size), expected, "{padded:?}");
                let wanted = decode(rig, &converter, &samples, &tight, size);
                assert_eq!(decode(rig, &converter, &expected, &padded, size), wanted, "{padded:?}");
            }
        }
    });
}

#[test]
fn a_tensor_or_a_picture_that_is_not_this_video_is_refused() {
    let nv12 = layout(Encoding::Nv12, (8, 4));
    let i444 = layout(Encoding::I444, (8, 4));
    let bytes = |shape: &[usize]| TensorLayout::new(Scalar::U8, shape).unwrap();
    assert_eq!(nv12.tensor().unwrap(), bytes(&[6, 8]));
    assert_eq!(i444.tensor().unwrap(), bytes(&[3, 4, 8]));
    assert_eq!(layout(Encoding::I420, (3, 3)).tensor().unwrap(), bytes(&[17]));
    assert_eq!(nv12.in_tensor(&bytes(&[6, 8, 1])).unwrap(), nv12);
    assert_eq!(nv12.in_tensor(&bytes(&[48])).unwrap(), nv12);
    assert_eq!(i444.in_tensor(&bytes(&[12, 8])).unwrap(), i444);

    let strided = |strides: &[isize]| TensorLayout::strided(Scalar::U8, &[6, 8], strides).unwrap();
    let words = TensorLayout::new(Scalar::U16, &[6, 8]).unwrap();
    for wrong in [
        bytes(&[8, 6]),
        bytes(&[4, 8]),
        words,
        strided(&[16, 2]),
        strided(&[-8, 1]),
        strided(&[0, 1]),
    ] {
        assert_error!(nv12.in_tensor(&wrong), Error::InvalidArgument { argument: "tensor", .. });
    }
    assert_error!(i444.in_tensor(&bytes(&[4, 8, 3])), Error::InvalidArgument { .. });

    let picture = |format, width| PictureLayout::new(format, width, 4, TOP);
    nv12.check(&picture(PixelFormat::RGB32F, 8)).unwrap();
    assert_error!(nv12.check(&picture(PixelFormat::RGBA8, 6)), Error::InvalidArgument { .. });
    assert_error!(nv12.check(&picture(PixelFormat::R8, 8)), Error::UnsupportedFormat { .. });
    assert_error!(nv12.check(&picture(PixelFormat::RGBA32I, 8)), Error::UnsupportedFormat { .. });
}
