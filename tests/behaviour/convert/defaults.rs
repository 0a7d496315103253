//! What a conversion gives with default arguments, value by value.

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use cuda_gl_interop::Scalar::{self, *};
use cuda_gl_interop::convert::{
    Axes, Conversion, Converter, Encoding, Layout, Matrix, Projection, Range,
};
use cuda_gl_interop::format::{R8, Rgba8};
use cuda_gl_interop::{
    Error, ImageShape, PictureLayout, PixelFormat, Region, RegisterFlags, Result, TensorLayout,
};
use half::f16;

use super::{BOTTOM, TOP};
use crate::assert_error;
use crate::support::{Rig, cuda, each_route};

/// One pixel of `format`, as a tensor of `scalar` with all its channels.
fn read<T: Pod>(
    rig: &Rig,
    format: PixelFormat,
    pixel: &[impl Pod],
    scalar: Option<Scalar>,
    how: Conversion,
) -> Result<Vec<T>> {
    let (layout, how) = how.tensor_for(&PictureLayout::new(format, 1, 1, TOP), scalar, None)?;
    let pixel = rig.stream.clone_htod(cast_slice::<_, u8>(pixel))?;
    let mut tensor = rig.stream.alloc_zeros::<u8>(layout.byte_len())?;
    Converter::new(&cuda())?.to_tensor(
        (&pixel, format, (1, 1), TOP),
        &mut tensor,
        &layout,
        &how,
        &rig.stream,
    )?;
    Ok(pod_collect_to_vec(&rig.stream.clone_dtoh(&tensor)?))
}

/// One pixel of `format`, from a tensor of `scalar`.
fn write<T: Pod>(
    rig: &Rig,
    scalar: Scalar,
    channels: &[impl Pod],
    format: PixelFormat,
    how: Conversion,
) -> Vec<T> {
    let layout = TensorLayout::new(scalar, &[1, 1, channels.len()]).unwrap();
    let tensor = rig.stream.clone_htod(cast_slice::<_, u8>(channels)).unwrap();
    let mut pixel = rig.stream.alloc_zeros::<u8>(format.pixel_bytes()).unwrap();
    let converter = Converter::new(&cuda()).unwrap();
    converter
        .from_tensor(&tensor, &layout, (&mut pixel, format, (1, 1), TOP), &how, &rig.stream)
        .unwrap();
    pod_collect_to_vec(&rig.stream.clone_dtoh(&pixel).unwrap())
}

#[test]
fn bytes_and_words_are_picture_codes_beside_float_formats() {
    each_route(|rig| {
        let plain = Conversion::default();
        let halves = write::<f16>(rig, U8, &[128u8, 0, 255], PixelFormat::RGBA16F, plain);
        assert_eq!(halves, [0.502, 0.0, 1.0, 1.0].map(f16::from_f32));
        assert_eq!(write::<f32>(rig, U16, &[65_535u16], PixelFormat::R32F, plain), [1.0]);
        let orange = [1f32, 0.4, 0.2, 1.0];
        let bytes = read::<u8>(rig, PixelFormat::RGBA32F, &orange, Some(U8), plain);
        assert_eq!(bytes.unwrap(), [255, 102, 51, 255]);
        assert_eq!(write::<u32>(rig, U8, &[128u8], PixelFormat::R32UI, plain), [128]);
        assert_eq!(write::<f32>(rig, I32, &[128i32], PixelFormat::R32F, plain), [128.0]);
    });
}

#[test]
fn true_is_one_and_whatever_is_not_zero_is_true() {
    each_route(|rig| {
        let plain = Conversion::default();
        let mask = [1u8, 0, 7, 1];
        assert_eq!(write::<u8>(rig, Bool, &mask, PixelFormat::RGBA8, plain), [255, 0, 255, 255]);
        assert_eq!(
            write::<f32>(rig, Bool, &mask, PixelFormat::RGBA32F, plain),
            [1.0, 0.0, 1.0, 1.0]
        );
        assert_eq!(write::<u8>(rig, Bool, &mask, PixelFormat::RGBA8UI, plain), [1, 0, 1, 1]);
        let codes = read::<u8>(rig, PixelFormat::RGBA8, &[0u8, 1, 2, 255], Some(Bool), plain);
        assert_eq!(codes.unwrap(), [0, 1, 1, 1]);
        let ids = read::<u8>(rig, PixelFormat::RG32I, &[-1i32, 0], Some(Bool), plain);
        assert_eq!(ids.unwrap(), [1, 0]);
    });
}

#[test]
fn an_id_keeps_every_bit_that_both_types_can_hold() {
    each_route(|rig| {
        let plain = Conversion::default();
        let ids = [u32::MAX, (1 << 24) + 1];
        let format = PixelFormat::RG32UI;
        assert_eq!(read::<i64>(rig, format, &ids, Some(I64), plain).unwrap(), ids.map(i64::from));
        assert_eq!(read::<f64>(rig, format, &ids, Some(F64), plain).unwrap(), ids.map(f64::from));
        assert_eq!(write::<u32>(rig, I64, &ids.map(i64::from), format, plain), ids);
        assert_eq!(write::<u32>(rig, F64, &ids.map(f64::from), format, plain), ids);
        assert_eq!(write::<u32>(rig, I64, &[-1i64, (1 << 32) + 5], format, plain), [0, u32::MAX]);

        let less_one = plain.with_offset([-1.0; 4]);
        let shifted = ids.map(|id| i64::from(id) - 1);
        assert_eq!(read::<i64>(rig, format, &ids, Some(I64), less_one).unwrap(), shifted);
        assert_eq!(
            read::<f64>(rig, format, &ids, None, less_one).unwrap(),
            shifted.map(|id| id as f64)
        );
        assert_eq!(write::<u32>(rig, I32, &[1i32 << 24], PixelFormat::R32UI, less_one), ids[1..]);
    });
}

#[test]
fn a_scale_and_an_offset_are_obeyed_in_full_or_refused() {
    each_route(|rig| {
        let signed = Conversion::default().with_scale([2.0; 4]).with_offset([-1.0; 4]);
        let value = read::<f32>(rig, PixelFormat::R8, &[64u8], None, signed).unwrap()[0];
        assert!((value + 0.498).abs() < 1e-4, "{value}");
        for format in [PixelFormat::R8, PixelFormat::R8UI] {
            let clamped = read::<u8>(rig, format, &[64u8], Some(U8), signed);
            assert_error!(clamped, Error::InvalidArgument { argument: "conversion", .. });
        }
        let inverted = Conversion::default().with_scale([-1.0; 4]).with_offset([1.0; 4]);
        assert_eq!(read::<u8>(rig, PixelFormat::R8, &[64u8], Some(U8), inverted).unwrap(), [191]);
    });
}

#[test]
fn a_shape_tells_its_axes_unless_it_could_mean_two_things() {
    let check = |width, height, shape: &[usize], how: Conversion| {
        let picture = PictureLayout::new(Rgba8, width, height, BOTTOM);
        how.check_from_tensor(&TensorLayout::new(U8, shape).unwrap(), &picture)
    };
    let plain = Conversion::default();
    for shape in [&[5, 6][..], &[5, 6, 3], &[3, 5, 6], &[1, 5, 6], &[1, 5, 6, 1], &[1, 4, 5, 6]] {
        check(6, 5, shape, plain).unwrap();
    }
    assert_error!(check(6, 5, &[6, 5], plain), Error::InvalidArgument { argument: "layout", .. });
    let text = assert_error!(check(3, 3, &[3, 3, 3], plain), Error::InvalidArgument { .. });
    assert!(text.contains("\"hwc\" or \"chw\""), "{text}");
    check(3, 3, &[3, 3, 3], plain.with_axes("chw".parse().unwrap())).unwrap();
}

#[test]
fn a_picture_has_a_usual_tensor() {
    let picture = PictureLayout::new(PixelFormat::RG16F, 6, 4, BOTTOM);
    let usual = |picture: PictureLayout, how: Conversion, channels| {
        let (layout, _) = how.tensor_for(&picture, None, channels)?;
        Ok::<_, Error>(format!("{} {:?}", layout.scalar(), layout.shape()))
    };
    let plain = Conversion::default();
    let metric = plain.with_metric_depth(Projection::perspective(1.0, 9.0));
    assert_eq!(usual(picture, plain, None).unwrap(), "f16 [4, 6, 2]");
    assert_eq!(usual(picture.with_layers(5), plain, Some(3)).unwrap(), "f16 [5, 4, 6, 3]");
    assert_eq!(usual(picture, metric.with_tiles(2, 2), None).unwrap(), "f32 [4, 2, 3]");
    let corner = Conversion::new(Axes::Chw).with_region(Region::new(1, 1, 5, 3));
    assert_eq!(usual(picture, corner, None).unwrap(), "f16 [2, 3, 5]");
    assert_error!(
        usual(picture, Conversion::new(Axes::Hw), Some(2)),
        Error::InvalidArgument { .. }
    );
    assert_error!(
        usual(picture.with_layers(2), Conversion::new(Axes::Hwc), None),
        Error::InvalidArgument { .. }
    );
}

#[test]
fn only_a_2d_picture_has_a_top() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let tensor = rig.stream.clone_htod(&[1u8, 2, 3, 4]).unwrap();
        let plain = TensorLayout::new(U8, &[2, 2]).unwrap();
        for (shape, layer, layout, in_gl) in [
            (ImageShape::texture_2d(2, 2), 0, plain, [3, 4, 1, 2]),
            (ImageShape::array_2d(2, 2, 3), 1, plain, [3, 4, 1, 2]),
            (ImageShape::cube_map(2), 4, plain, [1, 2, 3, 4]),
            (ImageShape::texture_3d(2, 2, 1), 0, plain, [1, 2, 3, 4]),
            (ImageShape::cube_map(2), 4, plain.with_row_order(TOP), [3, 4, 1, 2]),
        ] {
            let mut image = rig.create_image::<R8>(shape, RegisterFlags::NONE).unwrap();
            let mapped = image.map(&rig.stream).unwrap();
            let view = mapped.at(0, layer).unwrap();
            converter
                .from_tensor(&tensor, &layout, &view, &Conversion::default(), &rig.stream)
                .unwrap();
            drop(view);
            drop(mapped);
            assert_eq!(image.read(0, layer, BOTTOM).unwrap(), in_gl, "{shape:?}");
        }
    });
}

#[test]
fn an_image_whose_row_0_is_the_top_keeps_a_tensors_rows() {
    each_route(|rig| {
        let converter = Converter::new(&cuda()).unwrap();
        let mut image =
            rig.create_image::<R8>(ImageShape::texture_2d(1, 3), RegisterFlags::NONE).unwrap();
        image.set_row_order(TOP).unwrap();
        let mapped = image.map(&rig.stream).unwrap();
        mapped.copy_from(&rig.stream.clone_htod(&[9u8, 8, 7]).unwrap(), BOTTOM).unwrap();
        let tensor = rig.stream.clone_htod(&[1u8, 2]).unwrap();
        let layout = TensorLayout::new(U8, &[2, 1]).unwrap();
        let first_rows = Conversion::default().with_region(Region::new(0, 0, 1, 2));
        converter.from_tensor(&tensor, &layout, &mapped, &first_rows, &rig.stream).unwrap();
        drop(mapped);
        image.set_row_order(BOTTOM).unwrap();
        assert_eq!(image.read(0, 0, BOTTOM).unwrap(), [1, 2, 9]);
    });
}

#[test]
fn chroma_is_sited_left() {
    each_route(|rig| {
        let frame = [[126u8; 8].as_slice(), &[128, 128, 128, 184]].concat();
        let layout = Layout::new(Encoding::Nv12(Matrix::Bt709, Range::Limited), 4, 2, TOP);
        let pixels = super::decode(rig, &Converter::new(&cuda()).unwrap(), &frame, &layout, (4, 2));
        assert_eq!([0, 1, 2, 3].map(|x| pixels[x][0]), [128, 178, 228, 228]);
    });
}
