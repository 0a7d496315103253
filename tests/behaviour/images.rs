use cuda_gl_interop::cudarc::driver::PushKernelArg;
use cuda_gl_interop::format::{R32F, R32Ui, Rgba8};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{
    AddressMode, Error, Filter, ImageShape, ImageTarget, Region, RegisterFlags as Flags, RowOrder,
    Sampling,
};

use crate::assert_error;
use crate::support::kernels::{ONE_THREAD, STEP, tiled};
use crate::support::{cuda, each_route, gl, pattern};

const GL_ORDER: RowOrder = RowOrder::BottomFirst;

#[test]
fn a_kernel_writes_through_a_surface_on_any_stream() {
    each_route(|rig| {
        let mut image = rig
            .create_image::<R32Ui>(ImageShape::texture_2d(37, 11), Flags::WRITE_DISCARD)
            .unwrap();
        for (stamp, stream) in
            (1u32..).zip([rig.stream.clone(), cuda().new_stream().unwrap(), rig.stream.clone()])
        {
            let (mapped, kernel) =
                (image.map(&rig.stream).unwrap(), rig.kernels.get("fill_surface"));
            let surface = mapped.surface().unwrap();
            rig.kernels.spin(&stream, 5000);
            let mut launch = stream.launch_builder(&kernel);
            unsafe {
                launch
                    .arg(&surface)
                    .arg(&37u32)
                    .arg(&11u32)
                    .arg(&stamp)
                    .arg(&STEP)
                    .launch(tiled(37, 11))
            }
            .unwrap();
            mapped.unmap().unwrap();
            assert_eq!(image.read(0, 0, GL_ORDER).unwrap(), pattern(37 * 11, stamp));
        }
    });
}

#[test]
fn a_texture_object_filters_and_addresses() {
    each_route(|rig| {
        let shape = ImageShape::texture_2d(2, 1);
        let mut image =
            rig.create_image::<Rgba8>(shape, Flags::READ_ONLY | Flags::TEXTURE_GATHER).unwrap();
        image.write(0, 0, &[[51; 4], [255; 4]], GL_ORDER).unwrap();
        let (mapped, kernel) = (image.map_read(&rig.stream).unwrap(), rig.kernels.get("sample"));
        let (plain, unit) = (Sampling::default(), Sampling::default().normalized(true));
        for (sampling, x, expected) in [
            (plain, 0.9f32, 0.2),
            (plain, 7.0, 1.0),
            (plain.filter(Filter::Linear), 1.0, 0.6),
            (plain.address(AddressMode::Border), 7.0, 0.0),
            (unit.address(AddressMode::Wrap), 1.25, 0.2),
            (unit.address(AddressMode::Mirror), 1.25, 1.0),
        ] {
            let (texture, mut result) =
                (mapped.texture(sampling).unwrap(), rig.stream.alloc_zeros::<f32>(4).unwrap());
            unsafe {
                rig.stream
                    .launch_builder(&kernel)
                    .arg(&texture)
                    .arg(&x)
                    .arg(&0.5f32)
                    .arg(&mut result)
                    .launch(ONE_THREAD)
            }
            .unwrap();
            let red = rig.stream.clone_dtoh(&result).unwrap()[0];
            assert!((red - expected).abs() < 0.005, "{sampling:?} gave {red}");
        }
        assert_error!(
            mapped.texture(plain.address(AddressMode::Wrap)),
            Error::InvalidArgument { .. }
        );
        let mut integers = rig.create_image::<R32Ui>(shape, Flags::NONE).unwrap();
        assert_error!(
            integers.map(&rig.stream).unwrap().texture(plain.filter(Filter::Linear)),
            Error::InvalidArgument { .. }
        );
    });
}

#[test]
fn regions_copy_with_any_pitch_in_either_order() {
    each_route(|rig| {
        let mut image =
            rig.create_image::<R32Ui>(ImageShape::texture_3d(4, 3, 2), Flags::NONE).unwrap();
        let region = Region::new(1, 1, 2, 2).with_slices(1, 1);
        for (pitch, order, rows) in [
            (8, GL_ORDER, [17, 21]),
            (256, GL_ORDER, [17, 21]),
            (11, GL_ORDER, [17, 21]),
            (13, RowOrder::TopFirst, [21, 17]),
        ] {
            image.write(0, 0, &(0..24).collect::<Vec<_>>(), GL_ORDER).unwrap();
            let mut expected = vec![0xee; pitch + 8];
            let mut linear = rig.stream.clone_htod(&expected).unwrap();
            for (row, first) in rows.into_iter().enumerate() {
                expected[row * pitch..][..8]
                    .copy_from_slice(bytemuck::cast_slice::<u32, u8>(&[first, first + 1]));
            }
            let mapped = image.map(&rig.stream).unwrap();
            mapped.copy_region_to(region, &mut linear, pitch, order).unwrap();
            assert_eq!(rig.stream.clone_dtoh(&linear).unwrap(), expected);
            mapped.copy_region_from(Region::new(2, 0, 2, 2), &linear, pitch, order).unwrap();
            drop(mapped);
            assert_eq!(image.read(0, 0, GL_ORDER).unwrap()[..9], [0, 1, 17, 18, 4, 5, 21, 22, 8]);
        }
    });
}

#[test]
fn a_bad_copy_is_refused_before_anything_is_written() {
    each_route(|rig| {
        let mut image =
            rig.create_image::<R32Ui>(ImageShape::texture_2d(4, 3), Flags::NONE).unwrap();
        let (mapped, mut short) =
            (image.map(&rig.stream).unwrap(), rig.stream.clone_htod(&[1u32; 11]).unwrap());
        assert_error!(
            mapped.copy_from(&short, GL_ORDER),
            Error::InvalidArgument { argument: "source", .. }
        );
        assert_error!(
            mapped.copy_to(&mut short, GL_ORDER),
            Error::InvalidArgument { argument: "target", .. }
        );
        let copy = |region, pitch| mapped.copy_region_from(region, &short, pitch, GL_ORDER);
        assert_error!(
            copy(Region::new(0, 0, 4, 2), 15),
            Error::InvalidArgument { argument: "pitch", .. }
        );
        assert_error!(copy(Region::new(0, 0, 1, 3), usize::MAX), Error::SizeOverflow);
        assert_error!(copy(Region::new(0, 0, 0, 1), 16), Error::ZeroSize);
        for region in [
            Region::new(3, 0, 2, 1),
            Region::new(0, u32::MAX, 1, 2),
            Region::new(0, 0, 1, 1).with_slices(1, 1),
        ] {
            assert_error!(copy(region, 16), Error::InvalidArgument { argument: "region", .. });
        }
        assert_error!(mapped.at(1, 0), Error::InvalidArgument { argument: "level", .. });
        assert_error!(mapped.at(0, 1), Error::InvalidArgument { argument: "layer", .. });
        drop(mapped);
        assert_error!(image.write(0, 0, &[1; 11], GL_ORDER), Error::InvalidArgument { .. });
        assert_eq!(image.read(0, 0, GL_ORDER).unwrap(), [0; 12]);
        assert_eq!(rig.stream.clone_dtoh(&short).unwrap(), [1; 11]);
    });
}

#[test]
fn bad_shapes_are_refused_and_a_failed_resize_keeps_the_image() {
    each_route(|rig| {
        let mut image =
            rig.create_image::<R32Ui>(ImageShape::texture_2d(2, 1), Flags::NONE).unwrap();
        image.write(0, 0, &[5, 6], GL_ORDER).unwrap();
        let mut lopsided = ImageShape::cube_map(4);
        lopsided.height = 5;
        assert_error!(image.resize(lopsided), Error::InvalidArgument { .. });
        assert_error!(image.resize(ImageShape::texture_2d(0, 1)), Error::ZeroSize);
        assert_error!(
            image.resize(ImageShape::texture_2d(u32::MAX, u32::MAX)),
            Error::TooLarge { .. }
        );
        assert_error!(image.resize(ImageShape::array_2d(1, 1, 1 << 20)), Error::TooLarge { .. });
        assert_error!(
            image.resize(ImageShape::texture_2d(4, 4).with_levels(4)),
            Error::TooLarge { limit: 3, .. }
        );
        assert_eq!(image.read(0, 0, GL_ORDER).unwrap(), [5, 6]);
        image.resize(ImageShape::texture_2d(3, 3)).unwrap();
        assert_eq!(image.map(&rig.stream).unwrap().extent(), [3, 3, 1]);
        image.release().unwrap();
    });
}

#[test]
fn a_bound_image_is_not_mapped() {
    each_route(|rig| unsafe {
        let mut image =
            rig.create_image::<Rgba8>(ImageShape::texture_2d(2, 2), Flags::NONE).unwrap();
        assert_error!(image.bind(u32::MAX), Error::TooLarge { .. });
        std::mem::forget(image.bind(5).unwrap());
        assert_eq!(rig.gl().get_parameter_i32(glow::ACTIVE_TEXTURE) as u32, glow::TEXTURE0);
        assert_error!(image.map(&rig.stream), Error::StillBound { binding: "GL_TEXTURE_2D", .. });
        drop(image.bind(5).unwrap());
        rig.gl().bind_texture(glow::TEXTURE_2D, image.gl_texture());
        assert_error!(image.map(&rig.stream), Error::StillBound { .. });
        rig.gl().bind_texture(glow::TEXTURE_2D, None);
        std::mem::forget(image.map(&rig.stream).unwrap());
        image.map(&rig.stream).unwrap().unmap().unwrap();
    });
}

#[test]
fn what_cuda_cannot_register_is_named_with_the_way_round() {
    each_route(|rig| unsafe {
        for (format, name, advice) in [
            (glow::RGB8, "GL_RGB8", "RGBA8"),
            (glow::DEPTH24_STENCIL8, "GL_DEPTH24_STENCIL8", "Capture"),
            (glow::RGB10_A2, "GL_RGB10_A2", "Capture"),
            (glow::RGBA8_SNORM, "GL_RGBA8_SNORM", "float"),
            (glow::R32F, "GL_R32F", "GL_RGBA8"),
        ] {
            let adopted = rig.adopt_image::<Rgba8>(
                gl::texture(rig.gl(), format, 4, 4),
                ImageTarget::Texture2d,
                Flags::NONE,
            );
            assert!(
                assert_error!(adopted, Error::UnsupportedFormat { format, .. } if format == name)
                    .contains(advice)
            );
        }
        let multisampled = gl::renderbuffer(rig.gl(), glow::RGBA8, 4, 4, 4);
        let adopted =
            rig.adopt_image::<Rgba8>(multisampled, ImageTarget::Renderbuffer, Flags::NONE);
        assert!(assert_error!(adopted, Error::UnsupportedFormat { .. }).contains("4 samples"));
        let flat = gl::texture(rig.gl(), glow::RGBA8, 4, 4);
        assert_error!(
            rig.adopt_image::<Rgba8>(flat, ImageTarget::Texture3d, Flags::NONE),
            Error::InvalidArgument { argument: "target", .. }
        );
    });
}

#[test]
fn an_adopted_texture_is_checked_at_each_map() {
    each_route(|rig| unsafe {
        let (gl, name) = (rig.gl(), rig.gl().create_texture().unwrap());
        let specify = |internal: u32, side| {
            gl.bind_texture(glow::TEXTURE_2D, Some(name));
            let none = glow::PixelUnpackData::Slice(None);
            gl.tex_image_2d(
                glow::TEXTURE_2D,
                0,
                internal as i32,
                side,
                side,
                0,
                glow::RGBA,
                if internal == glow::RGBA16 { glow::UNSIGNED_SHORT } else { glow::UNSIGNED_BYTE },
                none,
            );
            gl.bind_texture(glow::TEXTURE_2D, None);
        };
        let adopt = || rig.adopt_image::<Rgba8>(name, ImageTarget::Texture2d, Flags::NONE);
        specify(glow::RGBA, 2);
        let mut image = adopt().unwrap();
        assert_eq!(image.shape(), ImageShape::texture_2d(2, 2));
        assert_error!(adopt(), Error::AlreadyRegistered { .. });
        assert_error!(
            rig.adopt_image::<R32F>(name, ImageTarget::Texture2d, Flags::NONE),
            Error::UnsupportedFormat { .. }
        );
        let pixels = [[1u8; 4], [2; 4], [3; 4], [4; 4]];
        image
            .map(&rig.stream)
            .unwrap()
            .copy_from(&rig.stream.clone_htod(&pixels).unwrap(), RowOrder::TopFirst)
            .unwrap();
        assert_eq!(image.read(0, 0, GL_ORDER).unwrap(), [[3; 4], [4; 4], [1; 4], [2; 4]]);

        for (internal, side, named) in [(glow::RGBA8, 3, "3x3"), (glow::RGBA16, 2, "GL_RGBA16")] {
            specify(internal, side);
            // NVIDIA's GL itself refuses new storage for a texture that CUDA has registered.
            if gl.get_error() == glow::INVALID_OPERATION {
                assert_eq!(image.map(&rig.stream).unwrap().extent(), [2, 2, 1]);
            } else {
                assert!(
                    assert_error!(image.map(&rig.stream), Error::StorageChanged { .. })
                        .contains(named)
                );
            }
        }
        gl.delete_texture(name);
        assert_error!(image.map(&rig.stream), Error::StorageChanged { .. });
        // A driver may hand out the name again; this one differs, if so.
        gl::texture(gl, glow::RGBA8, 9, 9);
        assert_error!(image.map(&rig.stream), Error::StorageChanged { .. });
    });
}

#[test]
fn awkward_gl_state_changes_nothing_and_is_kept() {
    each_route(|rig| {
        gl::set_awkward_state(rig.gl());
        let before = gl::state(rig.gl());
        for shape in [ImageShape::texture_3d(3, 2, 2), ImageShape::renderbuffer(3, 4)] {
            let mut image = rig.create_image::<R32Ui>(shape, Flags::NONE).unwrap();
            image.write(0, 0, &pattern(12, 1), GL_ORDER).unwrap();
            image.map(&rig.stream).unwrap().unmap().unwrap();
            assert_eq!(image.read(0, 0, GL_ORDER).unwrap(), pattern(12, 1));
        }
        assert_eq!(gl::state(rig.gl()), before);
    });
}
