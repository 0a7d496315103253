//! Textures that CUDA and GL take turns on: every format and target, byte for byte.

use cuda_gl_interop::format::*;
use cuda_gl_interop::{Error, ImageShape, Pixel, Route, RowOrder};

use crate::assert_error;
use crate::formats::bytes;
use crate::support::{Rig, each_channel_route};

fn fastest(rig: &Rig) -> Route {
    rig.create_shared_buffer::<u8>(1).unwrap().route()
}

/// Returns the route that the image was on.
fn round_trip<P: Pixel>(rig: &Rig, shape: ImageShape) -> Route {
    let what = format!("{} as {shape}", std::any::type_name::<P>());
    let mut image = rig.create_shared_image::<P>(shape).expect(&what);
    let size =
        |level| shape.extent(level).iter().product::<u32>() as usize * size_of::<P::Element>();
    let data =
        |level, round: u32| bytes(size(level) * shape.layers as usize, (round * 99 + level).into());
    let exchange = |image: &mut cuda_gl_interop::SharedImage<P>, order, round| {
        let whole = image.for_cuda(&rig.stream).expect(&what);
        let each = |level| {
            let view = whole.level(level).expect(&what);
            let pitch = view.extent()[0] as usize * size_of::<P::Element>();
            let new = rig.stream.clone_htod(&data(level, round)).unwrap();
            let mut seen = rig.stream.alloc_zeros::<u8>(new.len()).unwrap();
            view.copy_region_to(view.region(), &mut seen, pitch, order).expect(&what);
            view.copy_region_from(view.region(), &new, pitch, order).expect(&what);
            rig.stream.clone_dtoh(&seen).unwrap()
        };
        (0..shape.levels).map(each).collect::<Vec<_>>()
    };

    let first = exchange(&mut image, RowOrder::BottomFirst, 0);
    assert!(first.concat().iter().all(|&byte| byte == 0), "{what} is not zeroed");
    for (round, order) in [(0, RowOrder::BottomFirst), (2, RowOrder::TopFirst)] {
        for level in 0..shape.levels {
            let (from_cuda, from_gl) = (data(level, round), data(level, round + 1));
            for (layer, (old, new)) in
                (0..).zip(from_cuda.chunks(size(level)).zip(from_gl.chunks(size(level))))
            {
                let seen = image.for_gl().unwrap().read(level, layer, order).unwrap();
                assert!(
                    bytemuck::cast_slice::<_, u8>(&seen) == old,
                    "{what}: CUDA to GL, {level}, {layer}"
                );
                image.write(level, layer, &bytemuck::pod_collect_to_vec(new), order).unwrap();
            }
        }
        let expected: Vec<_> = (0..shape.levels).map(|level| data(level, round + 1)).collect();
        assert!(
            exchange(&mut image, order, round + 2) == expected,
            "{what}: GL to CUDA, {order:?}"
        );
        if round == 0 {
            exchange(&mut image, RowOrder::TopFirst, 2);
        }
    }
    image.route()
}

#[test]
fn every_format_on_every_target() {
    macro_rules! with {
        ($rig:ident, $shape:ident: $($format:ty)*) => { $(round_trip::<$format>($rig, $shape);)* };
    }
    each_channel_route(|rig| {
        for shape in [
            ImageShape::texture_2d(67, 13).with_levels(2),
            ImageShape::array_2d(19, 5, 2),
            ImageShape::cube_map(7),
            ImageShape::texture_3d(9, 5, 2),
        ] {
            with!(rig, shape: R8 Rg8 Rgba8 R16 Rg16 Rgba16 Srgb8Alpha8 R16F Rg16F Rgba16F R32F Rg32F Rgba32F);
            with!(rig, shape: R8Ui Rg8Ui Rgba8Ui R16Ui Rg16Ui Rgba16Ui R32Ui Rg32Ui Rgba32Ui);
            with!(rig, shape: R8I Rg8I Rgba8I R16I Rg16I Rgba16I R32I Rg32I Rgba32I);
        }
    });
}

#[test]
fn the_usual_shapes_are_on_the_fastest_route() {
    each_channel_route(|rig| {
        for shape in [
            ImageShape::texture_2d(1, 1),
            ImageShape::texture_2d(321, 201),
            ImageShape::texture_2d(64, 64).with_levels(7),
            ImageShape::array_2d(32, 32, 5),
            ImageShape::cube_map(32),
            ImageShape::texture_3d(16, 16, 16),
        ] {
            assert_eq!(round_trip::<Rgba8>(rig, shape), fastest(rig), "{shape}");
        }
    });
}

#[test]
fn awkward_shapes_are_right_on_whichever_route_they_get() {
    each_channel_route(|rig| {
        // NVIDIA's GL and CUDA lay this one out differently.
        let route = round_trip::<R8>(rig, ImageShape::array_2d(128, 100, 5).with_levels(4));
        assert_eq!(route, rig.route());
        for shape in [
            ImageShape::array_2d(5, 3, 1),
            ImageShape::cube_map(7).with_levels(3),
            ImageShape::texture_3d(5, 3, 1),
            ImageShape::texture_3d(9, 5, 7).with_levels(3),
            ImageShape::texture_2d(1, 259).with_levels(9),
        ] {
            round_trip::<Rg16>(rig, shape);
        }
    });
}

#[test]
fn mistakes_are_refused() {
    each_channel_route(|rig| {
        let create = |shape| rig.create_shared_image::<R8>(shape);
        assert_error!(create(ImageShape::renderbuffer(4, 4)), Error::InvalidArgument { .. });
        assert_error!(create(ImageShape::texture_2d(0, 4)), Error::ZeroSize);
        assert_error!(create(ImageShape::texture_2d(1 << 20, 1)), Error::TooLarge { .. });

        let mut image = create(ImageShape::array_2d(4, 4, 2)).unwrap();
        std::mem::forget(image.for_gl().unwrap().bind(2).unwrap());
        assert_error!(image.for_cuda(&rig.stream), Error::StillBound { .. });
        drop(image.for_gl().unwrap().bind(2).unwrap());
        let view = image.for_cuda(&rig.stream).unwrap();
        assert_error!(view.at(0, 1), Error::InvalidArgument { .. });
        assert_error!(view.level(1), Error::InvalidArgument { .. });
    });
}
