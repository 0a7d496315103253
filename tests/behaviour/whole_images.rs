//! Objects and copies for all layers and levels at once, raw handles, and three channels.

use cuda_gl_interop::convert::{Axes, Conversion, Converter};
use cuda_gl_interop::cudarc::driver::PushKernelArg;
use cuda_gl_interop::format::{R32Ui, Rgb8, Rgb32F, Rgba8, Rgba32F, Srgb8};
use cuda_gl_interop::{
    Error, Filter, ImageShape, ImageTarget, ImageView, Pixel, Region, RegisterFlags as Flags,
    RowOrder::BottomFirst, Sampling, Scalar, TensorLayout, TextureObject, glow,
};

use crate::assert_error;
use crate::support::kernels::ONE_THREAD;
use crate::support::{Rig, each_channel_route, each_route, gl, is_gles};

fn red(rig: &Rig, kernel: &str, texture: TextureObject<'_>, [x, y, z]: [f32; 3]) -> f32 {
    let (kernel, mut result) = (rig.kernels.get(kernel), rig.stream.alloc_zeros::<f32>(4).unwrap());
    let mut launch = rig.stream.launch_builder(&kernel);
    unsafe { launch.arg(&texture).arg(&x).arg(&y).arg(&z).arg(&mut result).launch(ONE_THREAD) }
        .unwrap();
    rig.stream.clone_dtoh(&result).unwrap()[0]
}

/// Runs `test` on a registered and on a shared image, each part of which holds `10 * level + layer`.
fn on_both_kinds(shape: ImageShape, test: impl Fn(&Rig, &ImageView<'_, Rgba32F>)) {
    each_channel_route(|rig| {
        let mut registered = rig.create_image::<Rgba32F>(shape, Flags::NONE).unwrap();
        let mut shared = rig.create_shared_image::<Rgba32F>(shape).unwrap();
        for (level, layer) in
            (0..shape.levels).flat_map(|level| (0..shape.layers).map(move |layer| (level, layer)))
        {
            let len = shape.extent(level).iter().product::<u32>() as usize;
            let pixels = vec![[(10 * level + layer) as f32; 4]; len];
            registered.write(level, layer, &pixels, BottomFirst).unwrap();
            shared.write(level, layer, &pixels, BottomFirst).unwrap();
        }
        for _ in 0..2 {
            test(rig, &registered.map(&rig.stream).unwrap().level(0).unwrap());
            test(rig, &shared.for_cuda(&rig.stream).unwrap());
            shared.for_gl().unwrap();
        }
    });
}

#[test]
fn a_mip_chain_is_sampled_at_and_between_levels() {
    on_both_kinds(ImageShape::texture_2d(8, 4).with_levels(3), |rig, view| {
        let at = |filter, level| {
            let texture = view.mip_chain(Sampling::default().filter(filter)).unwrap();
            red(rig, "sample_level", texture, [0.5, 0.5, level])
        };
        assert_eq!(
            [0.0, 1.0, 2.0, 9.0].map(|level| at(Filter::Nearest, level)),
            [0.0, 10.0, 20.0, 20.0]
        );
        assert!((at(Filter::Linear, 1.5) - 15.0).abs() < 0.1);
    });
}

#[test]
fn layers_and_faces_are_sampled_through_one_object() {
    on_both_kinds(ImageShape::array_2d(5, 3, 4).with_levels(2), |rig, view| {
        assert_eq!(view.level(1).unwrap().extent(), [2, 1, 4]);
        assert_error!(view.texture(Sampling::default()), Error::InvalidArgument { .. });
        let texture = view.mip_chain(Sampling::default()).unwrap();
        let places = [[0.5, 3.0, 1.0], [0.5, 2.0, 0.0]];
        assert_eq!(places.map(|at| red(rig, "sample_layer_level", texture, at)), [13.0, 2.0]);
    });
    on_both_kinds(ImageShape::array_2d(5, 3, 4), |rig, view| {
        let texture = view.texture(Sampling::default()).unwrap();
        assert_eq!(red(rig, "sample_layer", texture, [0.5, 0.5, 3.0]), 3.0);
    });
    on_both_kinds(ImageShape::cube_map(4), |rig, view| {
        let texture = view.texture(Sampling::default().normalized(true)).unwrap();
        let directions = [[1.0, 0.0, 0.0], [0.0, -1.0, 0.0], [0.0, 0.0, -1.0]];
        assert_eq!(directions.map(|to| red(rig, "sample_cube", texture, to)), [0.0, 3.0, 5.0]);
    });
}

#[test]
fn layers_faces_and_slices_become_a_batch() {
    for shape in [ImageShape::array_2d(7, 7, 6), ImageShape::cube_map(7)] {
        on_both_kinds(shape, |rig, view| {
            let converter = Converter::new(rig.cuda()).unwrap();
            let layout = TensorLayout::new(Scalar::I8, &[3, 2, 7, 7]).unwrap();
            let last_three =
                Conversion::new(Axes::Nchw).with_region(Region::new(0, 0, 7, 7).with_slices(3, 3));
            let mut batch = rig.stream.alloc_zeros::<i8>(layout.byte_len()).unwrap();
            converter.to_tensor(view, &mut batch, &layout, &last_three, &rig.stream).unwrap();
            assert_eq!(
                rig.stream.clone_dtoh(&batch).unwrap(),
                [[3; 98], [4; 98], [5; 98]].concat()
            );
        });
    }
}

#[test]
fn a_raw_surface_writes_every_layer() {
    each_route(|rig| {
        for shape in [ImageShape::array_2d(3, 2, 4), ImageShape::cube_map(2)] {
            let mut image = rig.create_image::<R32Ui>(shape, Flags::NONE).unwrap();
            image.write(0, 1, &vec![9; 2 * shape.width as usize], BottomFirst).unwrap();
            let mapped = image.map(&rig.stream).unwrap();
            let surface = mapped.level(0).unwrap().surface().unwrap().raw();
            let (kernel, is_cube) =
                (rig.kernels.get("stamp_layers"), u32::from(shape.target == ImageTarget::CubeMap));
            let mut launch = rig.stream.launch_builder(&kernel);
            unsafe {
                launch.arg(&surface).arg(&shape.layers).arg(&is_cube).arg(&50u32).launch(ONE_THREAD)
            }
            .unwrap();
            assert_error!(mapped.surface(), Error::InvalidArgument { .. });
            mapped.unmap().unwrap();
            for layer in 0..shape.layers {
                let kept = if layer == 1 { 9 } else { 0 };
                assert_eq!(image.read(0, layer, BottomFirst).unwrap()[..2], [50 + layer, kept]);
            }

            let mapped = image.map(&rig.stream).unwrap();
            mapped.at(0, 1).unwrap().surface().unwrap();
            assert_error!(mapped.level(0), Error::InvalidArgument { .. });
        }
    });
}

#[test]
fn a_batch_keeps_what_was_written_to_a_whole_cube_map() {
    each_route(|rig| {
        let mut cube = rig.create_image::<R32Ui>(ImageShape::cube_map(1), Flags::NONE).unwrap();
        let faces = rig.stream.clone_htod(&[1, 2, 3, 4, 5, 6]).unwrap();
        let mut batch = rig.map_all(&mut cube, &rig.stream).unwrap();
        batch.views().level(0).unwrap().copy_from(&faces, BottomFirst).unwrap();
        batch.unmap().unwrap();
        assert_eq!(cube.read(0, 4, BottomFirst).unwrap(), [5]);
    });
}

#[test]
fn arrays_of_another_library_are_copied_both_ways() {
    each_channel_route(|rig| unsafe {
        let shape = ImageShape::array_2d(3, 2, 2);
        let mut ours = rig.create_shared_image::<R32Ui>(shape).unwrap();
        let [mut source, mut target] =
            [(); 2].map(|()| rig.create_image::<R32Ui>(shape, Flags::NONE).unwrap());
        let mut other =
            rig.create_image::<R32Ui>(ImageShape::texture_2d(3, 2), Flags::NONE).unwrap();
        source.write(0, 1, &[1, 2, 3, 4, 5, 6], BottomFirst).unwrap();
        {
            let mapped =
                [&mut source, &mut target, &mut other].map(|it| it.map(&rig.stream).unwrap());
            let [source, target, other] =
                mapped.each_ref().map(|it| it.level(0).unwrap().raw_array().unwrap());
            let view = ours.for_cuda(&rig.stream).unwrap();
            assert_error!(view.copy_from_array(other), Error::InvalidArgument { .. });
            view.copy_from_array(source).and_then(|()| view.copy_to_array(target)).unwrap();
        }
        assert_eq!(target.read(0, 1, BottomFirst).unwrap(), [1, 2, 3, 4, 5, 6]);
    });
}

/// Two pixels go in as a tensor of three channels, and come out of GL and of CUDA.
fn three_channels<P: Pixel>(
    rig: &Rig,
    converter: &Converter,
    as_float: impl Fn(P::Element) -> [f32; 4],
) {
    let texture = gl::texture(rig.gl(), P::GL_FORMAT, 2, 1);
    let adopt = || unsafe { rig.adopt_image::<P>(texture, ImageTarget::Texture2d, Flags::NONE) };
    let (mut image, values) = (adopt().unwrap(), [1.0, 0.0, 0.2, 0.4, 0.6, 0.8]);
    let layout = |channels| TensorLayout::new(Scalar::F32, &[1, 2, channels]).unwrap();
    let (hwc, tensor) =
        (Conversion::new(Axes::Hwc), rig.stream.clone_htod::<f32, _>(&values).unwrap());
    converter
        .from_tensor(&tensor, &layout(3), &image.map(&rig.stream).unwrap(), &hwc, &rig.stream)
        .unwrap();
    let in_gl = image.read(0, 0, BottomFirst).unwrap().into_iter().map(as_float);
    let is_near = |seen: &[f32], expected: &[f32]| {
        seen.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6)
    };
    assert!(in_gl.zip(values.chunks(3)).all(|(seen, expected)| is_near(&seen, expected)));

    let mut back = rig.stream.alloc_zeros::<f32>(8).unwrap();
    converter
        .to_tensor(&image.map(&rig.stream).unwrap(), &mut back, &layout(4), &hwc, &rig.stream)
        .unwrap();
    assert!(is_near(
        &rig.stream.clone_dtoh(&back).unwrap(),
        &[1.0, 0.0, 0.2, 1.0, 0.4, 0.6, 0.8, 1.0]
    ));
}

#[test]
fn textures_of_three_channels_convert() {
    each_route(|rig| {
        let converter = Converter::new(rig.cuda()).unwrap();
        let normalised = |pixel: [u8; 4]| pixel.map(|code| f32::from(code) / 255.0);
        three_channels::<Rgb8>(rig, &converter, normalised);
        // GLES reads through a framebuffer, which takes neither of these.
        if !is_gles() {
            three_channels::<Srgb8>(rig, &converter, normalised);
            three_channels::<Rgb32F>(rig, &converter, |pixel| pixel);
        }
        let texture = gl::texture(rig.gl(), glow::RGB8, 2, 1);
        let wrong =
            unsafe { rig.adopt_image::<Rgba8>(texture, ImageTarget::Texture2d, Flags::NONE) };
        assert!(assert_error!(wrong, Error::UnsupportedFormat { .. }).contains("Rgb8"));
    });
}
