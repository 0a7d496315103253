//! A framebuffer keeps a deleted attachment, and GL then describes whatever takes its name.

use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::glow::{
    self, COLOR_ATTACHMENT0, DEPTH_ATTACHMENT, FRAMEBUFFER, HasContext, RENDERBUFFER,
};
use cuda_gl_interop::{Attachment, ContextKind, Error, PixelFormat, RowOrder};

use crate::assert_error;
use crate::support::{Rig, each_route_in, gl};

const WHITE: [u8; 4] = [255; 4];

/// Only in a compatibility context can a name be chosen.
fn with_names_chosen(test: impl Fn(&Rig)) {
    each_route_in(ContextKind::Compatibility, test);
}

/// It is 6×4.
fn white_scene(gl: &glow::Context, color: u32, samples: i32) -> glow::Framebuffer {
    let parts = [(COLOR_ATTACHMENT0, color), (DEPTH_ATTACHMENT, glow::DEPTH_COMPONENT32F)];
    let scene = gl::framebuffer(gl, &parts, samples, 6, 4);
    unsafe {
        gl.clear_buffer_f32_slice(glow::COLOR, 0, &[1.0; 4]);
        gl.clear_buffer_f32_slice(glow::DEPTH, 0, &[0.25]);
    }
    scene
}

/// Deletes the renderbuffer at `point`, and gives its name to another.
fn give_name_away(
    gl: &glow::Context,
    (scene, point): (glow::Framebuffer, u32),
    internal: u32,
    [width, height]: [i32; 2],
) {
    unsafe {
        gl.bind_framebuffer(FRAMEBUFFER, Some(scene));
        let query = glow::FRAMEBUFFER_ATTACHMENT_OBJECT_NAME;
        let name = gl.get_framebuffer_attachment_parameter_i32(FRAMEBUFFER, point, query);
        let name = glow::NativeRenderbuffer((name as u32).try_into().unwrap());
        gl.bind_framebuffer(FRAMEBUFFER, None);
        gl.delete_renderbuffer(name);
        // NVIDIA's GL gives the name out again, and Mesa lets it be chosen.
        gl.create_renderbuffer().unwrap();
        gl.bind_renderbuffer(RENDERBUFFER, Some(name));
        gl.renderbuffer_storage(RENDERBUFFER, internal, width, height);
    }
}

/// The size, format and bytes of a capture that is told neither size nor format.
fn take(rig: &Rig, attachment: Attachment) -> ([u32; 2], PixelFormat, Vec<u8>) {
    let mut capture = rig.create_untyped_capture(None, None).unwrap();
    let mapped = capture.map(attachment, RowOrder::BottomFirst, &rig.stream).unwrap();
    let bytes = rig.stream.clone_dtoh(&mapped).unwrap();
    drop(mapped);
    let picture = capture.picture();
    ([picture.width, picture.height], picture.format, bytes)
}

#[test]
fn the_size_is_the_attachments_own() {
    with_names_chosen(|rig| {
        let whole_color = ([6, 4], PixelFormat::RGBA8, WHITE.repeat(24));
        let whole_depth = ([6, 4], PixelFormat::R32F, 0.25f32.to_ne_bytes().repeat(24));
        for samples in [0, 4] {
            for point in [COLOR_ATTACHMENT0, DEPTH_ATTACHMENT] {
                for size in [[2, 2], [5, 4], [6, 3], [7, 4], [6, 5], [300, 200]] {
                    let scene = white_scene(rig.gl(), glow::RGBA8, samples);
                    assert_eq!(take(rig, Attachment::color(scene, 0)), whole_color);
                    give_name_away(rig.gl(), (scene, point), glow::RGBA8, size);
                    let case = format!("{samples} samples, {point:#x}, {size:?}");
                    assert_eq!(take(rig, Attachment::color(scene, 0)), whole_color, "{case}");
                    assert_eq!(take(rig, Attachment::depth(scene)), whole_depth, "{case}");
                }
            }
        }
    });
}

#[test]
fn a_capture_that_is_too_large_is_still_refused() {
    with_names_chosen(|rig| {
        let scene = gl::framebuffer(rig.gl(), &[(COLOR_ATTACHMENT0, glow::RGBA8)], 0, 6, 4);
        give_name_away(rig.gl(), (scene, COLOR_ATTACHMENT0), glow::RGBA8, [8, 8]);
        let mut capture = rig.create_capture::<Rgba8>(8, 8).unwrap();
        let refused = capture.map(Attachment::color(scene, 0), RowOrder::TopFirst, &rig.stream);
        assert!(assert_error!(refused, Error::InvalidArgument { .. }).contains("it is 6x4"));
    });
}

#[test]
fn the_format_is_the_attachments_own() {
    with_names_chosen(|rig| {
        let scene = white_scene(rig.gl(), glow::RGBA8, 0);
        give_name_away(rig.gl(), (scene, COLOR_ATTACHMENT0), glow::R8_SNORM, [6, 4]);
        let expected = ([6, 4], PixelFormat::RGBA8, WHITE.repeat(24));
        assert_eq!(take(rig, Attachment::color(scene, 0)), expected);

        let scene = white_scene(rig.gl(), glow::RG8_SNORM, 0);
        give_name_away(rig.gl(), (scene, COLOR_ATTACHMENT0), glow::RGBA8, [6, 4]);
        let expected = ([6, 4], PixelFormat::RG32F, 1f32.to_ne_bytes().repeat(48));
        assert_eq!(take(rig, Attachment::color(scene, 0)), expected);
    });
}

#[test]
fn a_namesake_of_an_earlier_size_is_measured_too() {
    with_names_chosen(|rig| {
        let gl = rig.gl();
        for [width, height] in [[8, 8], [3, 2]] {
            let scene = gl::framebuffer(gl, &[(COLOR_ATTACHMENT0, glow::RGBA8)], 0, 6, 4);
            assert_eq!(take(rig, Attachment::color(scene, 0)).0, [6, 4]);
            let resized = Some(gl::renderbuffer(gl, glow::RGBA8, 0, width, height));
            unsafe {
                gl.framebuffer_renderbuffer(FRAMEBUFFER, COLOR_ATTACHMENT0, RENDERBUFFER, resized)
            };
            give_name_away(gl, (scene, COLOR_ATTACHMENT0), glow::RGBA8, [6, 4]);
            assert_eq!(take(rig, Attachment::color(scene, 0)).0, [width as u32, height as u32]);
        }
    });
}

#[test]
fn so_is_an_attachment_of_the_largest_size() {
    with_names_chosen(|rig| {
        let most = unsafe { rig.gl().get_parameter_i32(glow::MAX_RENDERBUFFER_SIZE) };
        let scene = gl::framebuffer(rig.gl(), &[(COLOR_ATTACHMENT0, glow::RGBA8)], 0, most, 1);
        give_name_away(rig.gl(), (scene, COLOR_ATTACHMENT0), glow::RGBA8, [6, 4]);
        assert_eq!(take(rig, Attachment::color(scene, 0)).0, [most as u32, 1]);
    });
}

#[test]
fn the_size_ends_at_the_smallest_attachment() {
    with_names_chosen(|rig| {
        let gl = rig.gl();
        let scene = gl::framebuffer(gl, &[(COLOR_ATTACHMENT0, glow::RGBA8)], 0, 8, 8);
        let depth = Some(gl::renderbuffer(gl, glow::DEPTH_COMPONENT32F, 0, 6, 4));
        unsafe { gl.framebuffer_renderbuffer(FRAMEBUFFER, DEPTH_ATTACHMENT, RENDERBUFFER, depth) };
        assert_eq!(take(rig, Attachment::color(scene, 0)).0, [6, 4]);
    });
}
