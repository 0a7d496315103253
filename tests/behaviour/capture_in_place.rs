//! A capture reads an attachment by its GL name where it can. That must never give other pixels.

use cuda_gl_interop::format::{R8, R32F, Rgba8};
use cuda_gl_interop::glow::{self, COLOR_ATTACHMENT0, FRAMEBUFFER, HasContext, TEXTURE_2D};
use cuda_gl_interop::{Attachment, Capture, ContextKind, RowOrder};

use crate::support::{Rig, each_route, each_route_in, gl};

/// Gives the texture of that name one level of `width` × 1, which a filter can sample.
fn define(gl: &glow::Context, texture: glow::Texture, internal: u32, pixels: &[[u8; 4]]) {
    let data = glow::PixelUnpackData::Slice(Some(pixels.as_flattened()));
    let (internal, width) = (internal as i32, pixels.len() as i32);
    unsafe {
        gl.bind_texture(TEXTURE_2D, Some(texture));
        gl.tex_image_2d(
            TEXTURE_2D,
            0,
            internal,
            width,
            1,
            0,
            glow::RGBA,
            glow::UNSIGNED_BYTE,
            data,
        );
        gl.tex_parameter_i32(TEXTURE_2D, glow::TEXTURE_MIN_FILTER, glow::LINEAR as i32);
    }
}

/// A framebuffer on a new texture, which is left bound.
fn scene(
    gl: &glow::Context,
    internal: u32,
    pixels: &[[u8; 4]],
) -> (glow::Framebuffer, glow::Texture) {
    unsafe {
        let (scene, texture) = (gl.create_framebuffer().unwrap(), gl.create_texture().unwrap());
        define(gl, texture, internal, pixels);
        gl.bind_framebuffer(FRAMEBUFFER, Some(scene));
        gl.framebuffer_texture_2d(FRAMEBUFFER, COLOR_ATTACHMENT0, TEXTURE_2D, Some(texture), 0);
        (scene, texture)
    }
}

fn take(rig: &Rig, capture: &mut Capture<Rgba8>, scene: glow::Framebuffer) -> Vec<[u8; 4]> {
    let mapped = capture.map(Attachment::color(scene, 0), RowOrder::TopFirst, &rig.stream);
    rig.stream.clone_dtoh(&mapped.unwrap()).unwrap()
}

#[test]
fn a_texture_that_took_the_name_of_a_deleted_attachment_is_not_mistaken_for_it() {
    // Only here can a name be chosen.
    each_route_in(ContextKind::Compatibility, |rig| unsafe {
        let (gl, mut capture) = (rig.gl(), rig.create_capture::<Rgba8>(1, 1).unwrap());
        let (scene, texture) = scene(gl, glow::RGBA8, &[[1; 4]]);
        assert_eq!(take(rig, &mut capture, scene), [[1; 4]]);

        gl.bind_framebuffer(FRAMEBUFFER, None);
        gl.delete_texture(texture);
        define(gl, texture, glow::RGBA8, &[[2; 4]]);
        assert_eq!(take(rig, &mut capture, scene), [[1; 4]]);

        gl.bind_framebuffer(FRAMEBUFFER, Some(scene));
        // A driver may skip attaching the name that is attached already.
        gl.framebuffer_texture_2d(FRAMEBUFFER, COLOR_ATTACHMENT0, TEXTURE_2D, None, 0);
        gl.framebuffer_texture_2d(FRAMEBUFFER, COLOR_ATTACHMENT0, TEXTURE_2D, Some(texture), 0);
        assert_eq!(take(rig, &mut capture, scene), [[2; 4]]);
    });
}

#[test]
fn nor_is_such_a_renderbuffer() {
    each_route_in(ContextKind::Compatibility, |rig| unsafe {
        let (gl, mut capture) = (rig.gl(), rig.create_capture::<Rgba8>(1, 1).unwrap());
        let scene = gl::framebuffer(gl, &[(COLOR_ATTACHMENT0, glow::RGBA8)], 0, 1, 1);
        gl.clear_buffer_f32_slice(glow::COLOR, 0, &[1.0; 4]);
        assert_eq!(take(rig, &mut capture, scene), [[255; 4]]);
        let query = glow::FRAMEBUFFER_ATTACHMENT_OBJECT_NAME;
        let name =
            gl.get_framebuffer_attachment_parameter_i32(FRAMEBUFFER, COLOR_ATTACHMENT0, query);
        let name = glow::NativeRenderbuffer((name as u32).try_into().unwrap());

        gl.bind_framebuffer(FRAMEBUFFER, gl.create_framebuffer().ok());
        gl.delete_renderbuffer(name);
        // NVIDIA's GL gives the name out again, and Mesa lets it be chosen.
        gl.create_renderbuffer().unwrap();
        gl.bind_renderbuffer(glow::RENDERBUFFER, Some(name));
        gl.renderbuffer_storage(glow::RENDERBUFFER, glow::RGBA8, 1, 1);
        gl.framebuffer_renderbuffer(FRAMEBUFFER, COLOR_ATTACHMENT0, glow::RENDERBUFFER, Some(name));
        gl.clear_buffer_f32_slice(glow::COLOR, 0, &[0.0; 4]);
        assert_eq!(take(rig, &mut capture, scene), [[255; 4]]);
    });
}

#[test]
fn a_deleted_attachment_is_still_captured() {
    each_route(|rig| unsafe {
        let (gl, mut capture) = (rig.gl(), rig.create_capture::<Rgba8>(1, 1).unwrap());
        let (scene, texture) = scene(gl, glow::RGBA8, &[[1; 4]]);
        gl.bind_framebuffer(FRAMEBUFFER, None);
        gl.delete_texture(texture);
        for _ in 0..2 {
            assert_eq!(take(rig, &mut capture, scene), [[1; 4]]);
        }
    });
}

#[test]
fn new_storage_and_new_draws_are_followed() {
    each_route(|rig| unsafe {
        let (gl, mut capture) = (rig.gl(), rig.create_capture::<Rgba8>(2, 1).unwrap());
        let (scene, texture) = scene(gl, glow::RGBA8, &[[1; 4], [2; 4]]);
        assert_eq!(take(rig, &mut capture, scene), [[1; 4], [2; 4]]);
        define(gl, texture, glow::RGBA8, &[[3; 4], [4; 4]]);
        assert_eq!(take(rig, &mut capture, scene), [[3; 4], [4; 4]]);

        let shader = "uniform float code; out vec4 o; void main() { o = vec4(code / 255.0); }";
        let code = gl.get_uniform_location(gl::full_screen_program(gl, shader), "code");
        gl.bind_texture(TEXTURE_2D, None);
        gl.viewport(0, 0, 2, 1);
        for value in 5..20 {
            gl.uniform_1_f32(code.as_ref(), value.into());
            gl.draw_arrays(glow::TRIANGLES, 0, 3);
            assert_eq!(take(rig, &mut capture, scene), [[value; 4]; 2]);
        }
    });
}

#[test]
fn the_textures_own_state_changes_nothing() {
    each_route(|rig| unsafe {
        let (gl, mut capture) = (rig.gl(), rig.create_capture::<Rgba8>(1, 1).unwrap());
        for (name, value) in [
            (glow::TEXTURE_SWIZZLE_R, glow::BLUE),
            (glow::TEXTURE_SWIZZLE_A, glow::ONE),
            (glow::TEXTURE_MIN_FILTER, glow::LINEAR_MIPMAP_LINEAR),
            (glow::TEXTURE_COMPARE_MODE, glow::COMPARE_REF_TO_TEXTURE),
        ] {
            let (scene, _) = scene(gl, glow::RGBA8, &[[1, 2, 3, 4], [0; 4]]);
            assert_eq!(take(rig, &mut capture, scene), [[1, 2, 3, 4]]);
            gl.tex_parameter_i32(TEXTURE_2D, name, value as i32);
            assert_eq!(take(rig, &mut capture, scene), [[1, 2, 3, 4]], "{name:#x}");
        }

        let levels = gl::levels(gl, (glow::RGBA8, glow::RGBA), 2, &[7, 8]);
        for (level, value) in [(0, 7), (1, 8), (0, 7)] {
            let scene = gl.create_framebuffer().unwrap();
            gl.bind_framebuffer(FRAMEBUFFER, Some(scene));
            gl.framebuffer_texture_2d(
                FRAMEBUFFER,
                COLOR_ATTACHMENT0,
                TEXTURE_2D,
                Some(levels),
                level,
            );
            assert_eq!(take(rig, &mut capture, scene), [[value; 4]]);
        }
    });
}

#[test]
fn a_depth_texture_gives_depth_while_it_compares_or_samples_stencil() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        let (gl, scene) = (rig.gl(), rig.gl().create_framebuffer().unwrap());
        let (texture, point) =
            (gl::texture(gl, glow::DEPTH24_STENCIL8, 1, 1), glow::DEPTH_STENCIL_ATTACHMENT);
        gl.bind_framebuffer(FRAMEBUFFER, Some(scene));
        gl.framebuffer_texture_2d(FRAMEBUFFER, point, TEXTURE_2D, Some(texture), 0);
        gl.draw_buffer(glow::NONE);
        gl.read_buffer(glow::NONE);
        gl.clear_buffer_depth_stencil(glow::DEPTH_STENCIL, 0, 0.25, 9);
        gl.bind_texture(TEXTURE_2D, Some(texture));
        let mut states = vec![(glow::TEXTURE_COMPARE_MODE, glow::COMPARE_REF_TO_TEXTURE)];
        if gl.supported_extensions().contains("GL_ARB_stencil_texturing") {
            states.push((glow::DEPTH_STENCIL_TEXTURE_MODE, glow::STENCIL_INDEX));
        }
        for (name, value) in states {
            gl.tex_parameter_i32(TEXTURE_2D, name, value as i32);
            // A label of the application's makes it take a blit.
            for label in [None, Some("mine"), None] {
                if gl.supported_extensions().contains("GL_KHR_debug") {
                    gl.object_label(glow::TEXTURE, texture.0.get(), label);
                }
                let seen =
                    gl::capture::<R32F>(rig, Attachment::depth(scene), [1, 1], RowOrder::TopFirst);
                let seen = seen.unwrap()[0];
                assert!((seen - 0.25).abs() < 1e-6, "{name:#x}, {label:?}: {seen}");
                assert_eq!(gl.get_tex_parameter_i32(TEXTURE_2D, name) as u32, value);
            }
        }
        let mut stencil = [0];
        let target = glow::PixelPackData::Slice(Some(&mut stencil));
        gl.read_pixels(0, 0, 1, 1, glow::STENCIL_INDEX, glow::UNSIGNED_BYTE, target);
        assert_eq!(stencil, [9]);
    });
}

#[test]
fn every_code_arrives_and_the_source_keeps_its_pixels_and_its_label() {
    let codes: Vec<_> = (0..=255u8).map(|code| [code ^ 77, !code, code, code / 2]).collect();
    each_route(|rig| unsafe {
        let (gl, mut capture) = (rig.gl(), rig.create_capture::<Rgba8>(256, 1).unwrap());
        let has_labels = gl.supported_extensions().contains("GL_KHR_debug");
        for (internal, label) in
            [(glow::RGBA8, None), (glow::SRGB8_ALPHA8, None), (glow::RGBA8, Some("mine"))]
        {
            let (scene, texture) = scene(gl, internal, &codes);
            let label = label.filter(|_| has_labels);
            label.inspect(|_| gl.object_label(glow::TEXTURE, texture.0.get(), label));
            assert_eq!(take(rig, &mut capture, scene), codes, "{internal:#x}");

            let mut kept = vec![[0; 4]; 256];
            let target = glow::PixelPackData::Slice(Some(kept.as_flattened_mut()));
            gl.read_pixels(0, 0, 256, 1, glow::RGBA, glow::UNSIGNED_BYTE, target);
            assert_eq!(kept, codes);
            label.inspect(|&label| {
                assert_eq!(gl.get_object_label(glow::TEXTURE, texture.0.get()), label)
            });
        }
    });
}

#[test]
fn every_code_of_an_srgb_renderbuffer_arrives() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        let gl = rig.gl();
        let scene = gl::framebuffer(gl, &[(COLOR_ATTACHMENT0, glow::SRGB8_ALPHA8)], 0, 256, 1);
        gl.enable(glow::SCISSOR_TEST);
        for code in 0..256 {
            gl.scissor(code, 0, 1, 1);
            gl.clear_buffer_f32_slice(glow::COLOR, 0, &[code as f32 / 255.0; 4]);
        }
        let seen = take(rig, &mut rig.create_capture::<Rgba8>(256, 1).unwrap(), scene);
        assert!(seen.into_iter().eq((0..=255).map(|code| [code; 4])));
    });
}

#[test]
fn a_picture_of_no_whole_number_of_words_has_its_own_length() {
    each_route_in(ContextKind::Core, |rig| {
        let (scene, _) = scene(rig.gl(), glow::R8, &[[1; 4], [2; 4], [3; 4]]);
        let seen = gl::capture::<R8>(rig, Attachment::color(scene, 0), [3, 1], RowOrder::TopFirst);
        assert_eq!(seen.unwrap(), [1, 2, 3]);
    });
}

#[test]
fn the_applications_debug_output_hears_of_no_error() {
    for kind in [ContextKind::Core, ContextKind::Compatibility] {
        each_route_in(kind, |rig| unsafe {
            let (gl, mut capture) = (rig.gl(), rig.create_capture::<Rgba8>(2, 1).unwrap());
            if !gl.supported_extensions().contains("GL_KHR_debug") {
                return;
            }
            gl.enable(glow::DEBUG_OUTPUT);
            gl.enable(glow::DEBUG_OUTPUT_SYNCHRONOUS);
            // GL's default filter, and a format with no size, can each make GL refuse a copy.
            for (internal, filter) in
                [(glow::RGBA8, glow::NEAREST_MIPMAP_LINEAR), (glow::RGBA, glow::LINEAR)]
            {
                let (scene, _) = scene(gl, internal, &[[1; 4], [2; 4]]);
                gl.tex_parameter_i32(TEXTURE_2D, glow::TEXTURE_MIN_FILTER, filter as i32);
                assert_eq!(take(rig, &mut capture, scene), [[1; 4], [2; 4]]);
                assert!(gl.is_enabled(glow::DEBUG_OUTPUT));
                // glow's entries have no accessors.
                let log = format!("{:?}", gl.get_debug_message_log(64));
                let error = format!("msg_type: {}", glow::DEBUG_TYPE_ERROR);
                assert!(!log.contains(&error), "{log}");
            }
        });
    }
}
