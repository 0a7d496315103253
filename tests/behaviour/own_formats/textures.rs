//! Adopted textures that CUDA cannot map.

use cuda_gl_interop::format::{R32F, Rgba16F};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{
    Attachment, ContextKind, Error, ImageTarget, RegisterFlags as Flags, RowOrder,
};

use crate::assert_error;
use crate::support::{each_route_in, gl};

use super::Holds::*;
use super::{ORDERS, is_close, read_back, scene, values};

/// A texture of two levels, filled by GL's own upload.
fn filled(
    gl: &glow::Context,
    target: ImageTarget,
    internal: u32,
    random: &mut fastrand::Rng,
) -> glow::Texture {
    let layout = if is_depth(internal) { glow::DEPTH_COMPONENT } else { glow::RGBA };
    unsafe {
        let texture = gl.create_texture().unwrap();
        gl.bind_texture(target.gl_enum(), Some(texture));
        gl.tex_parameter_i32(target.gl_enum(), glow::TEXTURE_MAX_LEVEL, 1);
        for (level, side) in [(0, 8), (1, 4)] {
            for face in faces(target) {
                let floats: Vec<f32> = (0..8 * 8 * 3 * 4).map(|_| random.f32()).collect();
                let data = glow::PixelUnpackData::Slice(Some(bytemuck::cast_slice(&floats)));
                if target == ImageTarget::Array2d {
                    gl.tex_image_3d(
                        face,
                        level,
                        internal as i32,
                        side,
                        side,
                        3,
                        0,
                        layout,
                        glow::FLOAT,
                        data,
                    );
                } else {
                    gl.tex_image_2d(
                        face,
                        level,
                        internal as i32,
                        side,
                        side,
                        0,
                        layout,
                        glow::FLOAT,
                        data,
                    );
                }
            }
        }
        gl.bind_texture(target.gl_enum(), None);
        texture
    }
}

fn is_depth(internal: u32) -> bool {
    [
        glow::DEPTH_COMPONENT16,
        glow::DEPTH_COMPONENT24,
        glow::DEPTH_COMPONENT32F,
        glow::DEPTH24_STENCIL8,
    ]
    .contains(&internal)
}

fn faces(target: ImageTarget) -> std::ops::Range<u32> {
    match target {
        ImageTarget::CubeMap => {
            glow::TEXTURE_CUBE_MAP_POSITIVE_X..glow::TEXTURE_CUBE_MAP_NEGATIVE_Z + 1
        }
        _ => target.gl_enum()..target.gl_enum() + 1,
    }
}

/// `glGetTexImage` of a whole level, as four floats for each pixel.
fn level_of(
    gl: &glow::Context,
    texture: glow::Texture,
    (target, internal): (ImageTarget, u32),
    level: i32,
) -> Vec<f64> {
    let pixels = (64 >> (2 * level)) * if target == ImageTarget::Array2d { 3 } else { 1 };
    let read_face = |face| unsafe {
        gl.bind_texture(target.gl_enum(), Some(texture));
        let mut all = read_back(Floats, pixels, |layout, channel, all| {
            let layout = if is_depth(internal) { glow::DEPTH_COMPONENT } else { layout };
            gl.get_tex_image(face, level, layout, channel, glow::PixelPackData::Slice(Some(all)))
        });
        gl.bind_texture(target.gl_enum(), None);
        if is_depth(internal) {
            all = all[..pixels].iter().flat_map(|&depth| [depth; 4]).collect();
        }
        all
    };
    faces(target).flat_map(read_face).collect()
}

#[test]
fn a_texture_that_cuda_cannot_map_is_read_and_written_through_gl() {
    let formats = [
        (glow::RGB16F, Floats),
        (glow::R11F_G11F_B10F, Floats),
        (glow::RGB9_E5, Floats),
        (glow::RGB16, Normalised(16)),
        (glow::RGB10_A2, Normalised(10)),
        (glow::RGBA4, Normalised(4)),
        (glow::RG8_SNORM, Normalised(16)),
        (glow::DEPTH_COMPONENT16, Normalised(16)),
        (glow::DEPTH_COMPONENT24, Normalised(22)),
        (glow::DEPTH_COMPONENT32F, Floats),
        (glow::DEPTH24_STENCIL8, Normalised(22)),
    ];
    each_route_in(ContextKind::Core, |rig| unsafe {
        let gl = rig.gl();
        let mut random = fastrand::Rng::with_seed(22);
        for (internal, holds) in formats {
            for target in [ImageTarget::Texture2d, ImageTarget::Array2d, ImageTarget::CubeMap] {
                let textures = [(); 2].map(|()| filled(gl, target, internal, &mut random));
                let [mut from, mut to] = textures
                    .map(|texture| rig.adopt_untyped_image(texture, None, Flags::NONE).unwrap());
                assert_eq!((from.shape().target, from.shape().levels), (target, 2));
                let what = format!("{internal:#x} {target:?}");
                let other_level = level_of(gl, textures[1], (target, internal), 0);
                let theirs = level_of(gl, textures[0], (target, internal), 1);

                let picture = from.picture(1).unwrap();
                let mut bytes = rig.stream.alloc_zeros::<u8>(picture.byte_len().unwrap()).unwrap();
                let pitch = picture.width as usize * picture.format.pixel_bytes();
                let mut batch = rig
                    .map_all((cuda_gl_interop::Reading(&mut from), &mut to), &rig.stream)
                    .unwrap();
                let (from, to) = batch.views();
                let [from_level, to_level] =
                    [from.level(1).unwrap().region(), to.level(1).unwrap().region()];
                from.level(1)
                    .unwrap()
                    .copy_region_to(from_level, &mut bytes, pitch, ORDERS[0])
                    .unwrap();
                to.level(1).unwrap().copy_region_from(to_level, &bytes, pitch, ORDERS[0]).unwrap();
                batch.unmap().unwrap();

                let ours = values(picture, &rig.stream.clone_dtoh(&bytes).unwrap());
                assert!(is_close(&ours, &theirs, holds), "{what}: {ours:?}, not {theirs:?}");
                // GL's own upload of a float may cut depth to the code below.
                let step = if is_depth(internal) { 1.1 / 65535.0 } else { 0.0 };
                let written = level_of(gl, textures[1], (target, internal), 1);
                let is_same =
                    written.iter().zip(&theirs).all(|(ours, theirs)| (ours - theirs).abs() <= step);
                assert!(is_same, "{what}: {written:?}, not {theirs:?}");
                assert_eq!(level_of(gl, textures[1], (target, internal), 0), other_level, "{what}");
            }
        }
    });
}

#[test]
fn a_compressed_texture_can_only_be_read_and_a_typed_adoption_names_the_ways_round() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        let gl = rig.gl();
        let mut random = fastrand::Rng::with_seed(23);
        let kind @ (target, internal) = (ImageTarget::Texture2d, glow::COMPRESSED_RED_RGTC1);
        let texture = filled(gl, target, internal, &mut random);
        let theirs = level_of(gl, texture, kind, 0);
        let mut image = rig.adopt_untyped_image(texture, None, Flags::NONE).unwrap();
        assert_error!(image.map(&rig.stream), Error::UnsupportedFormat { .. });
        let mapped = image.map_read(&rig.stream).unwrap();
        let picture = mapped.picture();
        let mut bytes = rig.stream.alloc_zeros::<u8>(picture.byte_len().unwrap()).unwrap();
        let pitch = 8 * picture.format.pixel_bytes();
        mapped.copy_region_to(mapped.region(), &mut bytes, pitch, ORDERS[0]).unwrap();
        assert!(is_close(
            &values(picture, &rig.stream.clone_dtoh(&bytes).unwrap()),
            &theirs,
            Normalised(7)
        ));

        let texture = filled(gl, target, glow::RGB16F, &mut random);
        let refused = rig.adopt_image::<Rgba16F>(texture, target, Flags::NONE);
        let advice = assert_error!(refused, Error::UnsupportedFormat { .. });
        assert!(advice.contains("`Capture`") && advice.contains("adopt_untyped_image"), "{advice}");
    });
}

#[test]
fn geometry_is_tested_against_depth_that_cuda_wrote() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        let gl = rig.gl();
        for internal in [glow::DEPTH_COMPONENT24, glow::DEPTH_COMPONENT32F] {
            let source = scene(gl, glow::R32F, Some(0), [8, 8]).unwrap();
            let depth =
                filled(gl, ImageTarget::Texture2d, internal, &mut fastrand::Rng::with_seed(1));
            gl.framebuffer_texture_2d(
                glow::FRAMEBUFFER,
                glow::DEPTH_ATTACHMENT,
                glow::TEXTURE_2D,
                Some(depth),
                0,
            );
            let mut image = rig.adopt_untyped_image(depth, None, Flags::NONE).unwrap();
            gl::full_screen_program(gl, "out vec4 color; void main() { color = vec4(1); }");
            gl.viewport(0, 0, 8, 8);
            gl.enable(glow::DEPTH_TEST);
            for step in [3, 5] {
                // The triangle is at depth 0.5.
                let is_behind = |at: usize| at.is_multiple_of(step);
                let depths: Vec<f32> =
                    (0..64).map(|at| if is_behind(at) { 0.75 } else { 0.25 }).collect();
                let depths = rig.stream.clone_htod(&depths).unwrap();
                let mapped = image.map(&rig.stream).unwrap();
                mapped.copy_region_from(mapped.region(), &depths, 32, RowOrder::TopFirst).unwrap();
                mapped.unmap().unwrap();
                gl.clear(glow::COLOR_BUFFER_BIT);
                gl.draw_arrays(glow::TRIANGLES, 0, 3);
                let seen = gl::capture::<R32F>(
                    rig,
                    Attachment::color(source, 0),
                    [8, 8],
                    RowOrder::TopFirst,
                );
                assert_eq!(
                    seen.unwrap(),
                    (0..64).map(|at| f32::from(is_behind(at))).collect::<Vec<_>>()
                );
            }
        }
    });
}
