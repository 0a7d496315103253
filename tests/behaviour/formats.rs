//! Every format and target, byte for byte, in both directions.

use cuda_gl_interop::format::*;
use cuda_gl_interop::{Error, ImageShape, Pixel, RegisterFlags as Flags, RowOrder};

use crate::assert_error;
use crate::support::{Rig, each_route, is_gles};

/// No byte makes a NaN or a denormal, which a blit or a clear may change.
pub fn bytes(len: usize, seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.u8(4..0x7c) | random.u8(..2) << 7).collect()
}

fn pixels<P: Pixel>(bytes: &[u8]) -> Vec<P::Element> {
    bytemuck::pod_collect_to_vec(bytes)
}

fn round_trip<P: Pixel>(rig: &Rig, shape: ImageShape) {
    let what = format!("{} as {shape}", std::any::type_name::<P>());
    let mut image = rig.create_image::<P>(shape, Flags::NONE).expect(&what);
    let parts: Vec<_> = (0..shape.levels)
        .flat_map(|level| (0..shape.layers).map(move |layer| (level, layer)))
        .collect();
    let size =
        |level| shape.extent(level).iter().product::<u32>() as usize * size_of::<P::Element>();
    let data = |(level, layer): (u32, u32), round: u32| {
        bytes(size(level), (round * 1000 + level * 10 + layer).into())
    };

    for (round, order) in [(0, RowOrder::BottomFirst), (2, RowOrder::TopFirst)] {
        for &(level, layer) in &parts {
            let held = image.read(level, layer, order).unwrap();
            assert!(
                round > 0 || bytemuck::cast_slice::<_, u8>(&held).iter().all(|&byte| byte == 0),
                "{what} is not zeroed"
            );
            image.write(level, layer, &pixels::<P>(&data((level, layer), round)), order).unwrap();
        }
        let mapped = image.map(&rig.stream).expect(&what);
        for &part in &parts {
            let view = mapped.at(part.0, part.1).expect(&what);
            let pitch = view.extent()[0] as usize * size_of::<P::Element>();
            let mut seen = rig.stream.alloc_zeros::<u8>(size(part.0)).unwrap();
            view.copy_region_to(view.region(), &mut seen, pitch, order).expect(&what);
            assert!(
                rig.stream.clone_dtoh(&seen).unwrap() == data(part, round),
                "{what}: GL to CUDA, {part:?}, {order:?}"
            );
            let new = rig.stream.clone_htod(&data(part, round + 1)).unwrap();
            view.copy_region_from(view.region(), &new, pitch, order).expect(&what);
        }
        mapped.unmap().unwrap();
        for &part in &parts {
            let seen = image.read(part.0, part.1, order).unwrap();
            assert!(
                bytemuck::cast_slice::<_, u8>(&seen) == data(part, round + 1),
                "{what}: CUDA to GL, {part:?}, {order:?}"
            );
        }
    }
}

fn every_format(shapes: &[ImageShape]) {
    macro_rules! with {
        ($rig:ident, $shape:ident: $($format:ty)*) => { $(round_trip::<$format>($rig, $shape);)* };
    }
    each_route(|rig| {
        for &shape in shapes {
            with!(rig, shape: R8 Rg8 Rgba8 R16 Rg16 Rgba16 Srgb8Alpha8 R16F Rg16F Rgba16F R32F Rg32F Rgba32F);
            with!(rig, shape: R8Ui Rg8Ui Rgba8Ui R16Ui Rg16Ui Rgba16Ui R32Ui Rg32Ui Rgba32Ui);
            with!(rig, shape: R8I Rg8I Rgba8I R16I Rg16I Rgba16I R32I Rg32I Rgba32I);
        }
    });
}

#[test]
fn texture_2d() {
    every_format(&[
        ImageShape::texture_2d(1, 1),
        ImageShape::texture_2d(67, 13).with_levels(7),
        ImageShape::texture_2d(1, 259),
    ]);
}

#[test]
fn rectangle() {
    let shape = ImageShape::rectangle(33, 7);
    if is_gles() {
        each_route(|rig| {
            _ = assert_error!(rig.create_image::<R8>(shape, Flags::NONE), Error::Unsupported(_))
        });
    } else {
        every_format(&[shape]);
    }
}

#[test]
fn array_2d() {
    every_format(&[ImageShape::array_2d(19, 5, 3).with_levels(2), ImageShape::array_2d(5, 3, 1)]);
}

#[test]
fn cube_map() {
    every_format(&[ImageShape::cube_map(7).with_levels(2)]);
}

#[test]
fn texture_3d() {
    every_format(&[
        ImageShape::texture_3d(9, 5, 3).with_levels(3),
        ImageShape::texture_3d(5, 3, 1),
    ]);
}

#[test]
fn renderbuffer() {
    every_format(&[ImageShape::renderbuffer(21, 3)]);
}
