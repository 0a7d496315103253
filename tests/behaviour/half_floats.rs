//! `f16` and `bf16` as elements, as pixels and as the channels of a conversion.

use cuda_gl_interop::convert::{
    Axes, Conversion, Converter, Encoding, Layout, Matrix, Range, Siting,
};
use cuda_gl_interop::cudarc::driver::DeviceRepr;
use cuda_gl_interop::format::{
    R16Bfloat, R16Half, Rg16Bfloat, Rg16Half, Rgba16Bfloat, Rgba16F, Rgba16Half,
};
use cuda_gl_interop::half::{bf16, f16};
use cuda_gl_interop::{
    ImageShape, Pixel, PixelFormat, RegisterFlags as Flags, RowOrder, Scalar, TensorLayout,
};

use crate::support::{Rig, cuda, each_channel_route, each_route};

const TOP: RowOrder = RowOrder::TopFirst;
const NV12: Encoding = Encoding::Nv12(Matrix::Bt709, Range::Limited);
const P010: Encoding = Encoding::P010(Matrix::Bt709, Range::Limited);
/// Both types hold these exactly.
const VALUES: [f32; 4] = [-1.5, 0.25, 0.0, 96.0];

#[test]
fn buffers_hold_them() {
    each_route(|rig| {
        let mut halves = rig.create_buffer::<f16>(4, Flags::NONE).unwrap();
        rig.stream
            .memcpy_htod(&VALUES.map(f16::from_f32), &mut halves.map(&rig.stream).unwrap())
            .unwrap();
        assert_eq!(halves.read().unwrap(), VALUES.map(f16::from_f32));
        let mut bfloats = rig.create_buffer_from(&VALUES.map(bf16::from_f32), Flags::NONE).unwrap();
        let seen = rig.stream.clone_dtoh(&bfloats.map(&rig.stream).unwrap()).unwrap();
        assert_eq!(seen, VALUES.map(bf16::from_f32));
    });
}

/// Copies `channels` into an image, and reads it as floats and through GL.
fn holds_the_values<P: Pixel<Element: DeviceRepr>>(rig: &Rig, channels: &[impl bytemuck::Pod]) {
    let pixels: &[P::Element] = bytemuck::cast_slice(channels);
    let (converter, stream) = (Converter::new(&cuda()).unwrap(), &rig.stream);
    let mut image =
        rig.create_shared_image::<P>(ImageShape::texture_2d(pixels.len() as u32, 1)).unwrap();
    let view = image.for_cuda(stream).unwrap();
    view.copy_from(&stream.clone_htod(pixels).unwrap(), TOP).unwrap();
    let layout = TensorLayout::new(Scalar::F32, &[1, pixels.len(), 4 / pixels.len()]).unwrap();
    let mut floats = stream.alloc_zeros::<f32>(4).unwrap();
    converter.to_tensor(&view, &mut floats, &layout, &Conversion::new(Axes::Hwc), stream).unwrap();
    assert_eq!(stream.clone_dtoh(&floats).unwrap(), VALUES, "{}", std::any::type_name::<P>());
    let seen = image.for_gl().unwrap().read(0, 0, TOP).unwrap();
    assert_eq!(bytemuck::cast_slice::<_, u16>(&seen), bytemuck::cast_slice::<_, u16>(channels));
}

#[test]
fn images_hold_them() {
    each_channel_route(|rig| {
        let (halves, bfloats) = (VALUES.map(f16::from_f32), VALUES.map(bf16::from_f32));
        holds_the_values::<R16Half>(rig, &halves);
        holds_the_values::<Rg16Half>(rig, &halves);
        holds_the_values::<Rgba16Half>(rig, &halves);
        holds_the_values::<R16Bfloat>(rig, &bfloats);
        holds_the_values::<Rg16Bfloat>(rig, &bfloats);
        holds_the_values::<Rgba16Bfloat>(rig, &bfloats);
    });
}

/// Linear pixels of `format`, whose channels are `C`s.
type Picture = (PixelFormat, (u32, u32));

fn decode<C: bytemuck::Pod>(
    (rig, converter): (&Rig, &Converter),
    (encoded, layout): (&[u8], &Layout),
    (format, size): Picture,
) -> Vec<C> {
    let bytes = (size.0 * size.1) as usize * format.pixel_bytes();
    let mut rgba = rig.stream.alloc_zeros::<u8>(bytes).unwrap();
    let encoded = rig.stream.clone_htod(encoded).unwrap();
    converter.to_rgba(&encoded, layout, (&mut rgba, format, size, TOP), &rig.stream).unwrap();
    bytemuck::pod_collect_to_vec(&rig.stream.clone_dtoh(&rgba).unwrap())
}

fn encode<C: bytemuck::Pod>(
    (rig, converter): (&Rig, &Converter),
    rgba: &[C],
    (format, size): Picture,
    layout: &Layout,
) -> Vec<u8> {
    let rgba = rig.stream.clone_htod(bytemuck::cast_slice::<C, u8>(rgba)).unwrap();
    let mut encoded = rig.stream.alloc_zeros::<u8>(layout.byte_len().unwrap()).unwrap();
    converter.from_rgba((&rgba, format, size, TOP), &mut encoded, layout, &rig.stream).unwrap();
    rig.stream.clone_dtoh(&encoded).unwrap()
}

/// `u16` channels, which other tests compare with the standards, are the reference.
fn agrees_with_u16<C>(rig: &Rig, format: PixelFormat, from_f32: fn(f32) -> C, epsilon: f32)
where
    C: bytemuck::Pod + Into<f32>,
{
    let on = (rig, &Converter::new(&cuda()).unwrap());
    let i444 = Encoding::I444(Matrix::Bt601, Range::Full);
    let encodings = [(NV12, Siting::Center), (P010, Siting::Left), (i444, Siting::Left)];
    for ((encoding, siting), (width, height)) in
        encodings.into_iter().flat_map(|it| [(it, (7, 5)), (it, (16, 4))])
    {
        let layout = Layout::new(encoding, width, height, TOP).with_siting(siting);
        let len = (width * height) as usize;
        let ours = (format, (width, height));
        let reference = (PixelFormat::RGBA16, (width, height));
        // Some lie outside 0 to 1, and must be clamped.
        let mut random = fastrand::Rng::with_seed(len as u64);
        let floats: Vec<C> = (0..4 * len).map(|_| from_f32(1.2 * random.f32() - 0.1)).collect();
        let codes: Vec<u16> =
            floats.iter().map(|&value| (value.into() * 65_535.0).round() as u16).collect();
        let samples = |bytes: &[u8]| -> Vec<u16> {
            if encoding == P010 {
                bytemuck::pod_collect_to_vec::<u8, u16>(bytes)
                    .iter()
                    .map(|sample| sample >> 6)
                    .collect()
            } else {
                bytes.iter().map(|&byte| byte.into()).collect()
            }
        };
        let encoded = encode(on, &codes, reference, &layout);
        for (seen, wanted) in
            samples(&encode(on, &floats, ours, &layout)).into_iter().zip(samples(&encoded))
        {
            assert!(seen.abs_diff(wanted) <= 1, "{seen} for {wanted}, to {layout:?}");
        }
        let wanted = decode::<u16>(on, (&encoded, &layout), reference);
        for (seen, wanted) in decode::<C>(on, (&encoded, &layout), ours).into_iter().zip(wanted) {
            let (seen, wanted): (f32, f32) = (seen.into(), f32::from(wanted) / 65_535.0);
            assert!(
                (seen - wanted).abs() <= epsilon / 4.0 + 2e-5,
                "{seen} for {wanted}, from {layout:?}"
            );
        }
    }
}

#[test]
fn they_are_channels_of_rgba_from_0_to_1() {
    each_route(|rig| {
        agrees_with_u16(rig, PixelFormat::RGBA32F, |value| value, f32::EPSILON);
        agrees_with_u16(rig, PixelFormat::RGBA16F, f16::from_f32, f16::EPSILON.into());
        agrees_with_u16(rig, Rgba16Bfloat::FORMAT, bf16::from_f32, bf16::EPSILON.into());
    });
}

#[test]
fn video_goes_into_their_images_and_back() {
    each_route(|rig| {
        let (converter, stream) = (Converter::new(&cuda()).unwrap(), &rig.stream);
        // White above black.
        let (frame, layout) = ([235u8, 235, 16, 16, 128, 128], Layout::new(NV12, 2, 2, TOP));
        macro_rules! check {
            ($($pixel:ty: $one:expr),*) => {$(
                let mut image = rig.create_image::<$pixel>(ImageShape::texture_2d(2, 2), Flags::NONE).unwrap();
                let (mapped, mut again) = (image.map(stream).unwrap(), stream.alloc_zeros::<u8>(6).unwrap());
                converter.to_rgba(&stream.clone_htod(&frame).unwrap(), &layout, &mapped, stream).unwrap();
                converter.from_rgba(&mapped, &mut again, &layout, stream).unwrap();
                drop(mapped);
                assert_eq!(stream.clone_dtoh(&again).unwrap(), frame);
                assert_eq!(image.read(0, 0, TOP).unwrap()[0], [$one; 4]);
            )*};
        }
        check!(Rgba16Half: f16::ONE, Rgba16Bfloat: bf16::ONE, Rgba16F: f16::ONE.to_bits());
    });
}
