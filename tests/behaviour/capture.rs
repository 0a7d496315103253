use cuda_gl_interop::cudarc::driver::DeviceRepr;
use cuda_gl_interop::format::{R8Ui, R32F, R32Ui, Rgba8, Rgba16};
use cuda_gl_interop::glow::{self, COLOR_ATTACHMENT0, COLOR_ATTACHMENT1, HasContext};
use cuda_gl_interop::{Attachment, Error, Interop, Pixel, RowOrder};

use crate::assert_error;
use crate::support::gl::{DESKTOP, ES, OwnContext};
use crate::support::{Rig, each_route, gl, is_gles};

const ORDERS: [RowOrder; 2] = [RowOrder::BottomFirst, RowOrder::TopFirst];

/// Clears all with `clear(false)`, then only the bottom row with `clear(true)`.
fn paint(gl: &glow::Context, clear: impl Fn(bool)) {
    unsafe {
        clear(false);
        gl.enable(glow::SCISSOR_TEST);
        gl.scissor(0, 0, 999, 1);
        clear(true);
        gl.disable(glow::SCISSOR_TEST);
    }
}

/// Captures 5×3 pixels in both orders, and checks the bottom row and the rest.
fn check<P: Pixel<Element: DeviceRepr + std::fmt::Debug>>(
    (interop, rig): (&Interop, &Rig),
    attachment: Attachment,
    is_right: impl Fn(P::Element, bool) -> bool,
) {
    let mut capture = interop.create_capture::<P>(5, 3).unwrap();
    for (order, bottom_row) in ORDERS.into_iter().zip([0, 2]) {
        let pixels =
            rig.stream.clone_dtoh(&capture.map(attachment, order, &rig.stream).unwrap()).unwrap();
        assert_eq!(pixels.len(), 15);
        let is_good = pixels
            .iter()
            .enumerate()
            .all(|(index, &pixel)| is_right(pixel, index / 5 == bottom_row));
        assert!(is_good, "{attachment:?}, {order:?}: {pixels:?}");
    }
}

fn depth(is_bottom: bool) -> f32 {
    if is_bottom { 0.25 } else { 0.75 }
}

fn color(is_bottom: bool) -> [u8; 4] {
    if is_bottom { [255, 0, 51, 255] } else { [0, 102, 255, 255] }
}

#[test]
fn colour_depth_and_stencil_with_and_without_multisampling() {
    each_route(|rig| unsafe {
        let gl = rig.gl();
        for (samples, depth_format) in
            [(0, glow::DEPTH24_STENCIL8), (4, glow::DEPTH24_STENCIL8), (4, glow::DEPTH32F_STENCIL8)]
        {
            let points = [
                (COLOR_ATTACHMENT0, glow::RGB10_A2),
                (COLOR_ATTACHMENT1, glow::RGB8),
                (glow::DEPTH_STENCIL_ATTACHMENT, depth_format),
            ];
            let scene = gl::framebuffer(gl, &points, samples, 7, 3);
            gl.draw_buffers(&[COLOR_ATTACHMENT0, COLOR_ATTACHMENT1]);
            paint(gl, |is_bottom| {
                gl.clear_buffer_f32_slice(
                    glow::COLOR,
                    0,
                    &[if is_bottom { 341.0 / 1023.0 } else { 1.0 }, 0.0, 0.0, 1.0],
                );
                gl.clear_buffer_f32_slice(
                    glow::COLOR,
                    1,
                    &color(is_bottom).map(|channel| f32::from(channel) / 255.0),
                );
                gl.clear_buffer_depth_stencil(
                    glow::DEPTH_STENCIL,
                    0,
                    depth(is_bottom),
                    3 + i32::from(is_bottom),
                );
            });
            let both = (&rig.interop, rig);
            check::<Rgba8>(both, Attachment::color(scene, 1), |pixel, is_bottom| {
                pixel == color(is_bottom)
            });
            check::<R32F>(both, Attachment::depth(scene), |pixel, is_bottom| {
                (pixel - depth(is_bottom)).abs() < 1e-6
            });
            if is_gles() {
                let mut wide = rig.create_capture::<Rgba16>(1, 1).unwrap();
                assert_error!(
                    wide.pack(Attachment::color(scene, 0), ORDERS[0]),
                    Error::UnsupportedFormat { .. }
                );
                assert_error!(
                    wide.pack(Attachment::stencil(scene), ORDERS[0]),
                    Error::Unsupported(_)
                );
                continue;
            }
            check::<Rgba16>(both, Attachment::color(scene, 0), |pixel, is_bottom| {
                pixel[0].abs_diff(if is_bottom { 21845 } else { 65535 }) < 2
            });
            check::<R8Ui>(both, Attachment::stencil(scene), |pixel, is_bottom| {
                pixel == 3 + u8::from(is_bottom)
            });
        }
    });
}

#[test]
fn ids_and_depth_in_one_batch_leave_awkward_state_as_it_was() {
    each_route(|rig| unsafe {
        let gl = rig.gl();
        let points = [
            (COLOR_ATTACHMENT0, glow::RGBA8),
            (COLOR_ATTACHMENT1, glow::R32UI),
            (glow::DEPTH_ATTACHMENT, glow::DEPTH_COMPONENT32F),
        ];
        let scene = gl::framebuffer(gl, &points, 0, 3, 2);
        gl.draw_buffers(&[COLOR_ATTACHMENT0, COLOR_ATTACHMENT1]);
        paint(gl, |is_bottom| {
            gl.clear_buffer_u32_slice(
                glow::COLOR,
                1,
                &[if is_bottom { 7 } else { 0xfeed_beef }; 4],
            );
            gl.clear_buffer_f32_slice(glow::DEPTH, 0, &[depth(is_bottom)]);
        });
        gl::set_awkward_state(gl);
        let before = gl::state(gl);
        let (mut ids, mut depths) =
            (rig.create_capture::<R32Ui>(9, 9).unwrap(), rig.create_capture::<R32F>(1, 2).unwrap());
        ids.resize(1, 2).unwrap();
        let packed = (
            ids.pack(Attachment::color(scene, 1), RowOrder::TopFirst).unwrap(),
            depths.pack(Attachment::depth(scene), ORDERS[0]).unwrap(),
        );
        let mut batch = rig.map_all(packed, &rig.stream).unwrap();
        assert_eq!(rig.stream.clone_dtoh(&batch.views().0).unwrap(), [0xfeed_beef, 7]);
        assert_eq!(rig.stream.clone_dtoh(&batch.views().1).unwrap(), [0.25, 0.75]);
        assert_eq!(gl::state(gl), before);
    });
}

#[test]
fn the_default_framebuffer_on_gl_and_gles() {
    each_route(|rig| unsafe {
        for api in [DESKTOP, ES] {
            let context = OwnContext::new(api);
            let interop = context.interop(&rig.builder).unwrap();
            let gl = interop.gl();
            gl.enable(glow::DEBUG_OUTPUT);
            paint(gl, |is_bottom| {
                // Mesa's glClearBuffer misses a pbuffer's colour.
                let [red, green, blue, alpha] =
                    color(is_bottom).map(|channel| f32::from(channel) / 255.0);
                gl.clear_color(red, green, blue, alpha);
                gl.clear(glow::COLOR_BUFFER_BIT);
                gl.clear_buffer_f32_slice(glow::DEPTH, 0, &[depth(is_bottom)]);
            });
            let mut capture = interop.create_capture::<Rgba8>(1, 8).unwrap();
            for (order, bottom_row) in ORDERS.into_iter().zip([0, 7]) {
                let pixels = rig
                    .stream
                    .clone_dtoh(
                        &capture.map(Attachment::color(None, 0), order, &rig.stream).unwrap(),
                    )
                    .unwrap();
                assert_eq!(pixels, (0..8).map(|row| color(row == bottom_row)).collect::<Vec<_>>());
            }
            check::<R32F>((&interop, rig), Attachment::depth(0), |pixel, is_bottom| {
                (pixel - depth(is_bottom)).abs() < 1e-6
            });
            assert_eq!(gl.get_error(), 0, "{api:?}: {:?}", gl.get_debug_message_log(9));
        }
        rig.context.make_current().unwrap();
    });
}

#[test]
fn what_cannot_be_captured_is_refused() {
    each_route(|rig| {
        let scene = gl::framebuffer(
            rig.gl(),
            &[(COLOR_ATTACHMENT0, glow::R32UI), (glow::DEPTH_ATTACHMENT, glow::DEPTH_COMPONENT24)],
            0,
            4,
            4,
        );
        let before = gl::state(rig.gl());
        let mut capture = rig.create_capture::<Rgba8>(4, 4).unwrap();
        let mut read = |attachment| capture.map(attachment, ORDERS[0], &rig.stream).map(drop);
        assert_error!(read(Attachment::color(scene, 0)), Error::UnsupportedFormat { .. });
        assert_error!(read(Attachment::depth(scene)), Error::UnsupportedFormat { .. });
        for missing in [
            Attachment::color(scene, 1),
            Attachment::color(scene, u32::MAX),
            Attachment::stencil(scene),
            Attachment::color(999, 0),
        ] {
            assert_error!(read(missing), Error::InvalidArgument { .. });
        }
        let mut too_wide = rig.create_capture::<R32Ui>(5, 4).unwrap();
        assert!(
            assert_error!(
                too_wide.map(Attachment::color(scene, 0), ORDERS[0], &rig.stream),
                Error::InvalidArgument { .. }
            )
            .contains("4x4")
        );
        assert_error!(rig.create_capture::<Rgba8>(0, 4), Error::ZeroSize);
        assert_eq!(gl::state(rig.gl()), before);
    });
}

#[test]
fn a_smaller_source_leaves_nothing_of_the_last_frame() {
    each_route(|rig| unsafe {
        for api in [DESKTOP, ES] {
            let context = OwnContext::new(api);
            let interop = context.interop(&rig.builder).unwrap();
            let (gl, mut capture) =
                (interop.gl(), interop.create_capture::<Rgba8>(32, 32).unwrap());
            let large = gl::framebuffer(gl, &[(COLOR_ATTACHMENT0, glow::RGBA8)], 0, 32, 32);
            let small = gl.create_framebuffer().ok();
            gl.bind_framebuffer(glow::FRAMEBUFFER, small);
            let texture = Some(gl::texture(gl, glow::RGBA8, 16, 8));
            gl.framebuffer_texture_2d(
                glow::FRAMEBUFFER,
                COLOR_ATTACHMENT0,
                glow::TEXTURE_2D,
                texture,
                0,
            );
            gl.clear_color(1.0, 1.0, 1.0, 1.0);
            for framebuffer in [Some(large), small, None] {
                gl.bind_framebuffer(glow::FRAMEBUFFER, framebuffer);
                gl.clear(glow::COLOR_BUFFER_BIT);
            }
            gl.color_mask(false, false, false, false);
            for (order, rows) in ORDERS.into_iter().zip([0..8, 24..32]) {
                for source in [None, small] {
                    capture.pack(Attachment::color(large, 0), order).unwrap();
                    match capture.map(Attachment::color(source, 0), order, &rig.stream) {
                        Err(error) => {
                            assert!(source.is_some() && error.to_string().contains("16x8"))
                        }
                        Ok(mapped) => {
                            let is_inside = |index| index % 32 < 16 && rows.contains(&(index / 32));
                            let expected =
                                (0..1024).map(|index| [255 * u8::from(is_inside(index)); 4]);
                            assert!(
                                rig.stream.clone_dtoh(&mapped).unwrap().into_iter().eq(expected),
                                "{api:?}, {source:?}, {order:?}"
                            );
                        }
                    }
                }
            }
            assert_eq!(gl.get_error(), 0);
        }
        rig.context.make_current().unwrap();
    });
}

#[test]
fn the_smallest_attachment_limits_the_capture() {
    each_route(|rig| unsafe {
        let gl = rig.gl();
        let scene = gl::framebuffer(gl, &[(COLOR_ATTACHMENT0, glow::RGBA8)], 0, 8, 8);
        let depth = Some(gl::renderbuffer(gl, glow::DEPTH_COMPONENT24, 0, 8, 4));
        gl.framebuffer_renderbuffer(
            glow::FRAMEBUFFER,
            glow::DEPTH_ATTACHMENT,
            glow::RENDERBUFFER,
            depth,
        );
        let capture =
            |size| gl::capture::<Rgba8>(rig, Attachment::color(scene, 0), size, ORDERS[0]);
        assert!(assert_error!(capture([8, 8]), Error::InvalidArgument { .. }).contains("8x4"));
        capture([8, 4]).unwrap();
    });
}
