//! Storage that applications make: partial mip chains, old formats, persistent mappings.

use cuda_gl_interop::cudarc::driver::DevicePtr;
use cuda_gl_interop::format::{R8, R8Ui, R16, R32F, Rg8, Rg16, Rg16F, Rg32Ui, Rgba8};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{
    ContextKind, Error, ImageShape, ImageTarget, Pixel, RegisterFlags as Flags, RowOrder,
};

use crate::assert_error;
use crate::support::{Rig, each_route, each_route_in, gl, on_route, require_gpu};

const GL_ORDER: RowOrder = RowOrder::BottomFirst;

/// Checks that CUDA finds `before` in a level, and that GL then finds what CUDA wrote.
fn exchange<P: Pixel>(rig: &Rig, name: glow::Texture, level: u32, before: &[u8]) {
    let mut image =
        unsafe { rig.adopt_image::<P>(name, ImageTarget::Texture2d, Flags::NONE) }.unwrap();
    let after: Vec<u8> = before.iter().map(|byte| byte + 1).collect();
    let mut linear = rig.stream.alloc_zeros::<u8>(before.len()).unwrap();
    let mapped = image.map(&rig.stream).unwrap();
    let view = mapped.at(level, 0).unwrap();
    let pitch = view.extent()[0] as usize * size_of::<P::Element>();
    view.copy_region_to(view.region(), &mut linear, pitch, GL_ORDER).unwrap();
    assert_eq!(rig.stream.clone_dtoh(&linear).unwrap(), before);
    view.copy_region_from(view.region(), &rig.stream.clone_htod(&after).unwrap(), pitch, GL_ORDER)
        .unwrap();
    mapped.unmap().unwrap();
    assert_eq!(bytemuck::cast_slice::<_, u8>(&image.read(level, 0, GL_ORDER).unwrap()), after);
}

#[test]
fn every_level_of_a_partial_chain_works() {
    each_route(|rig| unsafe {
        let gl = rig.gl();
        for (last, values) in [(1000, &[1, 2][..]), (0, &[1, 2, 3]), (1, &[1, 2, 3])] {
            let name = gl::levels(gl, (glow::R8, glow::RED), 64, values);
            gl.bind_texture(glow::TEXTURE_2D, Some(name));
            gl.tex_parameter_i32(glow::TEXTURE_2D, glow::TEXTURE_MAX_LEVEL, last);
            gl.bind_texture(glow::TEXTURE_2D, None);
            for (level, &value) in (0..).zip(values) {
                exchange::<R8>(rig, name, level, &vec![value; 4096 >> (2 * level)]);
            }
            gl.bind_texture(glow::TEXTURE_2D, Some(name));
            assert_eq!(gl.get_tex_parameter_i32(glow::TEXTURE_2D, glow::TEXTURE_MAX_LEVEL), last);
        }
    });
}

#[test]
fn a_base_level_is_refused_when_adopting() {
    each_route(|rig| unsafe {
        let gl = rig.gl();
        let name = gl::levels(gl, (glow::R8, glow::RED), 2, &[1, 2]);
        gl.bind_texture(glow::TEXTURE_2D, Some(name));
        gl.tex_parameter_i32(glow::TEXTURE_2D, glow::TEXTURE_BASE_LEVEL, 1);
        let adopted = rig.adopt_image::<R8>(name, ImageTarget::Texture2d, Flags::NONE);
        assert!(assert_error!(adopted, Error::InvalidArgument { .. }).contains("BASE_LEVEL"));
    });
}

#[test]
fn a_later_level_of_an_adopted_array_is_read_by_layer() {
    each_route(|rig| unsafe {
        let (gl, target) = (rig.gl(), glow::TEXTURE_2D_ARRAY);
        let name = gl.create_texture().unwrap();
        gl.bind_texture(target, Some(name));
        gl.pixel_store_i32(glow::UNPACK_ALIGNMENT, 1);
        let data: Vec<u8> = (0..48).collect();
        for (level, side) in [(0, 4), (1, 2)] {
            let (format, pixels) = (glow::R8 as i32, glow::PixelUnpackData::Slice(Some(&data)));
            gl.tex_image_3d(
                target,
                level,
                format,
                side,
                side,
                3,
                0,
                glow::RED,
                glow::UNSIGNED_BYTE,
                pixels,
            );
        }
        let image = rig.adopt_image::<R8>(name, ImageTarget::Array2d, Flags::NONE).unwrap();
        assert_eq!(image.shape(), ImageShape::array_2d(4, 4, 3).with_levels(2));
        assert_eq!(image.read(1, 2, GL_ORDER).unwrap(), [8, 9, 10, 11]);

        let as_volume = rig.adopt_image::<R8>(name, ImageTarget::Texture3d, Flags::NONE);
        let text = assert_error!(as_volume, Error::InvalidArgument { argument: "target", .. });
        assert!(
            text.contains("is a GL_TEXTURE_2D_ARRAY") && !text.contains("multisampl"),
            "{text}"
        );
    });
}

#[test]
fn luminance_alpha_and_intensity_are_red_and_green() {
    fn check<P: Pixel>(rig: &Rig, internal: u32, layout: u32, channel: u32) {
        let bytes: Vec<u8> = (0x21..).take(4 * size_of::<P::Element>()).collect();
        let (gl, pixels) = (rig.gl(), glow::PixelUnpackData::Slice(Some(&bytes)));
        unsafe {
            let name = gl.create_texture().unwrap();
            gl.bind_texture(glow::TEXTURE_2D, Some(name));
            gl.tex_image_2d(glow::TEXTURE_2D, 0, internal as i32, 4, 1, 0, layout, channel, pixels);
            gl.bind_texture(glow::TEXTURE_2D, None);
            println!("format {internal:#x}");
            exchange::<P>(rig, name, 0, &bytes);
            assert_error!(
                rig.adopt_image::<Rgba8>(name, ImageTarget::Texture2d, Flags::NONE),
                Error::UnsupportedFormat { .. }
            );
        }
    }
    each_route_in(ContextKind::Compatibility, |rig| {
        use glow::{ALPHA, LUMINANCE, LUMINANCE_ALPHA, UNSIGNED_BYTE, UNSIGNED_SHORT};
        // 0x8040 is LUMINANCE8, and 0x8049 INTENSITY.
        for internal in [LUMINANCE, 1, 0x8040, 0x8049] {
            check::<R8>(rig, internal, LUMINANCE, UNSIGNED_BYTE);
        }
        check::<R8>(rig, ALPHA, ALPHA, UNSIGNED_BYTE);
        check::<Rg8>(rig, LUMINANCE_ALPHA, LUMINANCE_ALPHA, UNSIGNED_BYTE);
        check::<R16>(rig, 0x803e, ALPHA, UNSIGNED_SHORT);
        check::<Rg16>(rig, 0x8048, LUMINANCE_ALPHA, UNSIGNED_SHORT);
        check::<Rg16F>(rig, 0x881f, LUMINANCE_ALPHA, glow::HALF_FLOAT);
        check::<R32F>(rig, 0x8817, LUMINANCE, glow::FLOAT);
        check::<R8Ui>(rig, 0x8d80, 0x8d9c, UNSIGNED_BYTE);
        check::<Rg32Ui>(rig, 0x8d75, 0x8d9d, glow::UNSIGNED_INT);
    });
}

#[test]
fn a_persistent_mapping_and_cuda_see_each_others_writes() {
    each_route(|rig| unsafe {
        let (gl, target) = (rig.gl(), glow::ARRAY_BUFFER);
        let access = glow::MAP_READ_BIT
            | glow::MAP_WRITE_BIT
            | glow::MAP_PERSISTENT_BIT
            | glow::MAP_COHERENT_BIT;
        let name = gl.create_buffer().unwrap();
        gl.bind_buffer(target, Some(name));
        gl.buffer_storage(target, 4, None, access);
        let host = gl.map_buffer_range(target, 0, 4, access).cast::<u32>();
        gl.bind_buffer(target, None);
        let mut buffer = rig.adopt_buffer::<u32>(name, Flags::NONE).unwrap();
        let mut other = rig.create_buffer::<u32>(1, Flags::NONE).unwrap();
        for round in [10, 20] {
            host.write_volatile(round);
            let mut batch = rig.map_all((&mut buffer, &mut other), &rig.stream).unwrap();
            assert_eq!(rig.stream.clone_dtoh(&batch.views().0).unwrap(), [round]);
            rig.stream.memcpy_htod(&[round + 1], &mut batch.views().0).unwrap();
            batch.unmap().unwrap();
            gl.finish();
            assert_eq!(host.read_volatile(), round + 1);
        }
    });
}

#[test]
fn the_first_write_after_creating_or_resizing_stays() {
    each_route(|rig| {
        for len in [9, 1 << 14, 1 << 19] {
            let mut buffer = rig.create_buffer::<u32>(len, Flags::WRITE_DISCARD).unwrap();
            for value in [7, 8] {
                let words = vec![value; buffer.len()];
                rig.stream.memcpy_htod(&words, &mut buffer.map(&rig.stream).unwrap()).unwrap();
                assert!(buffer.read().unwrap() == words, "{} words", words.len());
                buffer.resize(buffer.len() - 1).unwrap();
            }
        }
    });
}

#[test]
#[ignore = "needs a real GPU"]
fn a_buffer_of_more_than_4_gib_is_mapped_whole() {
    require_gpu();
    on_route("mapped", |rig| {
        let len = 9 << 29;
        let mut buffer = rig.create_buffer::<u8>(len, Flags::NONE).unwrap();
        buffer.write(len - 2, &[1, 2]).unwrap();
        let mapped = buffer.map(&rig.stream).unwrap();
        assert_ne!(mapped.device_ptr(&rig.stream).0, 0);
        assert_eq!(rig.stream.clone_dtoh(&mapped.slice(len - 3..).unwrap()).unwrap(), [0, 1, 2]);
    });
}
