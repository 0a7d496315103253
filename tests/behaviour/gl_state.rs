//! No state of the application's changes a result, and the crate changes none of it.

use cuda_gl_interop::format::{R8, R8Ui, R32F, Rgba8, Rgba32F, Srgb8Alpha8};
use cuda_gl_interop::glow::{self, COLOR_ATTACHMENT0, HasContext};
use cuda_gl_interop::{
    Attachment, ContextKind, Error, ImageShape, ImageTarget, RegisterFlags as Flags, RowOrder,
};

use crate::assert_error;
use crate::support::gl::{self, call};
use crate::support::{Rig, each_route, each_route_in, is_gles};

const ORDERS: [RowOrder; 2] = [RowOrder::BottomFirst, RowOrder::TopFirst];
const VALUES: [[f32; 4]; 2] = [[3.5, -1.0, 0.25, 2.0], [0.5, 7.0, -3.0, 0.75]];

fn has(rig: &Rig, extension: &str) -> bool {
    rig.gl().supported_extensions().contains(extension)
}

/// A 1×2 framebuffer that holds `VALUES`, depth 0.25 and stencil 3.
fn scene(gl: &glow::Context) -> glow::Framebuffer {
    let points = [
        (COLOR_ATTACHMENT0, glow::RGBA32F),
        (glow::DEPTH_STENCIL_ATTACHMENT, glow::DEPTH32F_STENCIL8),
    ];
    let scene = gl::framebuffer(gl, &points, 0, 1, 2);
    unsafe {
        gl.clear_buffer_depth_stencil(glow::DEPTH_STENCIL, 0, 0.25, 3);
        gl.clear_buffer_f32_slice(glow::COLOR, 0, &VALUES[1]);
        gl.enable(glow::SCISSOR_TEST);
        gl.scissor(0, 0, 1, 1);
        gl.clear_buffer_f32_slice(glow::COLOR, 0, &VALUES[0]);
        gl.disable(glow::SCISSOR_TEST);
    }
    scene
}

/// Takes pixels through every path, and checks them and the state that `names` ask for.
fn check_every_transfer(rig: &Rig, scene: glow::Framebuffer, names: &[u32]) {
    let state = || {
        let get = |&name| {
            let mut values = [0.0; 16];
            unsafe { rig.gl().get_parameter_f32_slice(name, &mut values) };
            values
        };
        (gl::state(rig.gl()), names.iter().map(get).collect::<Vec<_>>())
    };
    let before = state();
    assert_eq!(unsafe { rig.gl().get_error() }, 0, "the test's own setup failed");
    for (order, expected) in ORDERS.into_iter().zip([VALUES, [VALUES[1], VALUES[0]]]) {
        assert_eq!(
            gl::capture::<Rgba32F>(rig, Attachment::color(scene, 0), [1, 2], order).unwrap(),
            expected
        );
        let depths = gl::capture::<R32F>(rig, Attachment::depth(scene), [1, 2], order);
        assert_eq!(depths.unwrap(), [0.25; 2]);
        if !rig.gl().version().is_embedded {
            assert_eq!(
                gl::capture::<R8Ui>(rig, Attachment::stencil(scene), [1, 2], order).unwrap(),
                [3; 2]
            );
        }
    }
    for shape in [ImageShape::texture_2d(1, 2), ImageShape::renderbuffer(1, 2)] {
        let mut image = rig.create_image::<Rgba32F>(shape, Flags::NONE).unwrap();
        assert_eq!(image.read(0, 0, ORDERS[0]).unwrap(), [[0.0; 4]; 2]);
        image.write(0, 0, &VALUES, ORDERS[0]).unwrap();
        let mut seen = rig.stream.clone_htod(&[[0f32; 4]; 2]).unwrap();
        image.map(&rig.stream).unwrap().copy_to(&mut seen, ORDERS[0]).unwrap();
        assert_eq!(rig.stream.clone_dtoh(&seen).unwrap(), VALUES);
        assert_eq!(image.read(0, 0, ORDERS[0]).unwrap(), VALUES);
    }
    assert_eq!(state(), before);
}

#[test]
fn clamping_packing_masks_and_clipping() {
    each_route(|rig| unsafe {
        let (gl, scene) = (rig.gl(), scene(rig.gl()));
        let mut names = vec![glow::COLOR_WRITEMASK, glow::DEPTH_WRITEMASK, glow::STENCIL_WRITEMASK];
        gl::set_awkward_state(gl);
        gl.color_mask(false, true, false, false);
        gl.depth_mask(false);
        gl.stencil_mask(0x10);
        if !is_gles() {
            call!(rig, c"glClampColor", glow::CLAMP_READ_COLOR => u32, 1 => u32);
            names.extend([glow::CLAMP_READ_COLOR, glow::PACK_SWAP_BYTES, glow::UNPACK_SWAP_BYTES]);
            names[4..].iter().for_each(|&name| gl.pixel_store_i32(name, 1));
        }
        for (extension, name) in
            [("GL_MESA_pack_invert", 0x8758), ("GL_ANGLE_pack_reverse_row_order", 0x93a4)]
        {
            if has(rig, extension) {
                gl.pixel_store_i32(name, 1);
                names.push(name);
            }
        }
        if has(rig, "GL_NV_scissor_exclusive") {
            call!(rig, c"glScissorExclusiveNV", 0 => i32, 0 => i32, 9 => i32, 9 => i32);
            gl.enable(0x9555);
            names.push(0x9555);
        }
        if has(rig, "GL_EXT_window_rectangles") {
            call!(rig, c"glWindowRectanglesEXT", 0x8f10 => u32, 1 => i32, &[5, 5, 1, 1] => &[i32; 4]);
            names.extend([0x8f13, 0x8f15]);
        }
        check_every_transfer(rig, scene, &names);
    });
}

#[test]
fn each_viewport_keeps_its_own_scissor_test() {
    each_route(|rig| unsafe {
        let (gl, scene) = (rig.gl(), scene(rig.gl()));
        let is_indexed = has(rig, "GL_ARB_viewport_array") || has(rig, "GL_OES_viewport_array");
        gl.enable(glow::SCISSOR_TEST);
        if is_indexed {
            gl.disable_draw_buffer(glow::SCISSOR_TEST, 1);
        }
        check_every_transfer(rig, scene, &[]);
        if is_indexed {
            let is_on =
                |index| call!(rig, c"glIsEnabledi", glow::SCISSOR_TEST => u32, index => u32; u8);
            assert_eq!([0, 1, 2].map(is_on), [1, 0, 1]);
        }
    });
}

#[test]
fn srgb_pixels_are_the_same_whether_or_not_writes_encode() {
    each_route(|rig| unsafe {
        let gl = rig.gl();
        let mut image =
            rig.create_image::<Srgb8Alpha8>(ImageShape::renderbuffer(1, 1), Flags::NONE).unwrap();
        let scene = gl.create_framebuffer().unwrap();
        gl.bind_framebuffer(glow::FRAMEBUFFER, Some(scene));
        gl.framebuffer_renderbuffer(
            glow::FRAMEBUFFER,
            COLOR_ATTACHMENT0,
            glow::RENDERBUFFER,
            image.gl_renderbuffer(),
        );
        for (encodes, pixel) in [(true, [10, 100, 200, 50]), (false, [20, 110, 210, 60])] {
            if encodes {
                gl.enable(glow::FRAMEBUFFER_SRGB)
            } else {
                gl.disable(glow::FRAMEBUFFER_SRGB)
            }
            image.write(0, 0, &[pixel], ORDERS[0]).unwrap();
            for order in ORDERS {
                assert_eq!(
                    gl::capture::<Rgba8>(rig, Attachment::color(scene, 0), [1, 1], order).unwrap(),
                    [pixel]
                );
            }
            assert_eq!(gl.is_enabled(glow::FRAMEBUFFER_SRGB), encodes);
        }
    });
}

#[test]
fn pixel_transfer_in_a_compatibility_context() {
    each_route_in(ContextKind::Compatibility, |rig| unsafe {
        let (gl, scene) = (rig.gl(), scene(rig.gl()));
        // The scales, biases, maps, shift and offset.
        let mut names: Vec<u32> = (0xd10..=0xd15).chain(0xd18..=0xd1f).collect();
        if has(rig, "GL_ARB_imaging") {
            names.extend((0x801c..=0x8023).chain(0x80b4..=0x80bb));
        }
        names.iter().for_each(|&name| call!(rig, c"glPixelTransferf", name => u32, 2.0 => f32));
        if has(rig, "GL_ARB_imaging") {
            call!(rig, c"glMatrixMode", glow::COLOR => u32);
            call!(rig, c"glScalef", 2.0 => f32, 3.0 => f32, 4.0 => f32);
            call!(rig, c"glMatrixMode", 0x1701 => u32);
            // A MINMAX that swallows every pixel.
            call!(rig, c"glMinmax", 0x802e => u32, glow::RGBA => u32, 1 => u8);
            gl.enable(0x802e);
            names.extend([0x80b1, 0x0ba0, 0x802e]);
        }
        call!(rig, c"glClampColor", 0x891b => u32, 1 => u32);
        names.push(0x891b);
        check_every_transfer(rig, scene, &names);
    });
}

#[test]
fn automatic_mipmaps_do_not_replace_a_level() {
    each_route_in(ContextKind::Compatibility, |rig| unsafe {
        const GENERATE_MIPMAP: u32 = 0x8191;
        let gl = rig.gl();
        let name = gl::levels(gl, (glow::R8, glow::RED), 2, &[1, 2]);
        gl.bind_texture(glow::TEXTURE_2D, Some(name));
        gl.tex_parameter_i32(glow::TEXTURE_2D, GENERATE_MIPMAP, 1);
        let mut image = rig.adopt_image::<R8>(name, ImageTarget::Texture2d, Flags::NONE).unwrap();
        image.write(0, 0, &[9; 4], ORDERS[0]).unwrap();
        assert_eq!(image.read(1, 0, ORDERS[0]).unwrap(), [2]);
        assert_eq!(gl.get_tex_parameter_i32(glow::TEXTURE_2D, GENERATE_MIPMAP), 1);
    });
}

#[test]
fn an_open_display_list_is_refused_and_stays_empty() {
    each_route_in(ContextKind::Compatibility, |rig| unsafe {
        const COMPILE: u32 = 0x1300;
        let (scene, shape) = (scene(rig.gl()), ImageShape::texture_2d(1, 1));
        let mut image = rig.create_image::<R8>(shape, Flags::NONE).unwrap();
        call!(rig, c"glNewList", 1 => u32, COMPILE => u32);
        let text = assert_error!(image.write(0, 0, &[1], ORDERS[0]), Error::Unsupported(_));
        assert!(text.contains("display list"));
        assert_error!(image.map(&rig.stream), Error::Unsupported(_));
        assert_error!(image.bind(0), Error::Unsupported(_));
        assert_error!(rig.create_image::<R8>(shape, Flags::NONE), Error::Unsupported(_));
        assert_error!(
            gl::capture::<Rgba32F>(rig, Attachment::color(scene, 0), [1, 2], ORDERS[1]),
            Error::Unsupported(_)
        );
        assert_eq!(rig.create_buffer_from(&[7u8], Flags::NONE).unwrap().read().unwrap(), [7]);
        call!(rig, c"glEndList");

        gl::set_awkward_state(rig.gl());
        let before = gl::state(rig.gl());
        call!(rig, c"glCallList", 1 => u32);
        assert_eq!(gl::state(rig.gl()), before);
        check_every_transfer(rig, scene, &[]);
    });
}

#[test]
fn conditional_rendering_drops_nothing_in_silence() {
    each_route(|rig| unsafe {
        let (gl, scene) = (rig.gl(), scene(rig.gl()));
        let capture =
            |order| gl::capture::<Rgba32F>(rig, Attachment::color(scene, 0), [1, 2], order);
        let [begin, end] = if is_gles() {
            [c"glBeginConditionalRenderNV", c"glEndConditionalRenderNV"]
        } else {
            [c"glBeginConditionalRender", c"glEndConditionalRender"]
        };
        let mut image =
            rig.create_image::<R8>(ImageShape::renderbuffer(1, 1), Flags::NONE).unwrap();
        let multisampled = gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], 4, 1, 2);
        let query = gl.create_query().unwrap();
        gl.begin_query(glow::ANY_SAMPLES_PASSED, query);
        capture(ORDERS[1]).unwrap();
        gl.end_query(glow::ANY_SAMPLES_PASSED);

        call!(rig, begin, query.0.get() => u32, glow::QUERY_WAIT => u32);
        assert_eq!(capture(ORDERS[0]).unwrap(), VALUES);
        assert_eq!(capture(ORDERS[1]).unwrap(), [VALUES[1], VALUES[0]]);
        let resolved =
            gl::capture::<Rgba8>(rig, Attachment::color(multisampled, 0), [1, 2], ORDERS[0]);
        assert!(assert_error!(resolved, Error::Unsupported(_)).contains("conditional"));
        match image.write(0, 0, &[5], ORDERS[0]) {
            Ok(()) => assert_eq!(image.read(0, 0, ORDERS[0]).unwrap(), [5]),
            Err(error) => assert!(!has(rig, "GL_ARB_copy_image") && !is_gles(), "{error}"),
        }
        call!(rig, end);
        check_every_transfer(rig, scene, &[]);
    });
}

#[test]
fn the_applications_pending_error_survives_blits_and_failures() {
    each_route(|rig| unsafe {
        let (gl, scene) = (rig.gl(), scene(rig.gl()));
        let flat = gl::texture(gl, glow::RGBA8, 1, 1);
        gl.bind_framebuffer(glow::FRAMEBUFFER, gl.create_framebuffer().ok());
        let mistakes: [(u32, &dyn Fn()); 4] = [
            (glow::INVALID_ENUM, &|| gl.enable(0xdead)),
            (glow::INVALID_VALUE, &|| gl.viewport(0, 0, -1, -1)),
            (glow::INVALID_OPERATION, &|| gl.end_query(glow::ANY_SAMPLES_PASSED)),
            (glow::INVALID_FRAMEBUFFER_OPERATION, &|| gl.clear(glow::COLOR_BUFFER_BIT)),
        ];
        for (code, mistake) in mistakes {
            mistake();
            gl::capture::<Rgba32F>(rig, Attachment::color(scene, 0), [1, 2], ORDERS[1]).unwrap();
            assert_error!(rig.create_buffer::<u8>(1 << 50, Flags::NONE), Error::OutOfMemory { .. });
            assert_error!(
                rig.adopt_image::<Rgba8>(flat, ImageTarget::CubeMap, Flags::NONE),
                Error::InvalidArgument { .. }
            );
            assert_eq!([gl.get_error(), gl.get_error()], [code, 0]);
        }
    });
}
