//! Render targets of ours, and distances from what GL really drew.

use cuda_gl_interop::convert::{Axes, Conversion, Converter, Projection};
use cuda_gl_interop::format::{R32F, Rgba8};
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Attachment, Error, ImageShape, RowOrder, Scalar, TargetParts, TensorLayout};

use crate::assert_error;
use crate::support::{each_channel_route, gl};

/// A full-screen triangle whose clip-space z and w are `depth`, with a colour and an id for each pixel.
fn scene(gl: &glow::Context) -> impl Fn([f32; 2], u32) {
    let program = gl::program(
        gl,
        "uniform vec2 depth; void main() {
            gl_Position = vec4(vec2(gl_VertexID % 2 * 4 - 1, gl_VertexID / 2 * 4 - 1) * depth.y, depth); }",
        "uniform uint stamp; layout(location = 0) out vec4 color; layout(location = 1) out uint id; void main() {
            color = vec4(floor(gl_FragCoord.xy), stamp, 255) / 255.0; id = stamp * 1000u + uint(gl_FragCoord.y); }",
    );
    move |[z, w], stamp| unsafe {
        gl.enable(glow::DEPTH_TEST);
        gl.depth_func(glow::ALWAYS);
        gl.uniform_2_f32(gl.get_uniform_location(program, "depth").as_ref(), z, w);
        gl.uniform_1_u32(gl.get_uniform_location(program, "stamp").as_ref(), stamp);
        gl.draw_arrays(glow::TRIANGLES, 0, 3);
    }
}

#[test]
fn colour_depth_and_ids_of_each_layer_in_each_frame() {
    each_channel_route(|rig| unsafe {
        let (gl, draw) = (rig.gl(), scene(rig.gl()));
        for shape in [
            ImageShape::texture_2d(67, 13),
            ImageShape::array_2d(19, 5, 3),
            ImageShape::cube_map(7),
        ] {
            let mut target = rig.create_render_target::<Rgba8>(shape, TargetParts::all()).unwrap();
            let ImageShape { width, height, layers, .. } = shape;
            let len = (width * height * layers) as usize;
            gl.viewport(0, 0, width as i32, height as i32);
            for frame in 0..3 {
                let stamp = |layer| 10 * frame + layer;
                for layer in 0..layers {
                    gl.bind_framebuffer(glow::FRAMEBUFFER, target.framebuffer(layer).ok());
                    draw([stamp(layer) as f32 / 32.0 - 1.0, 1.0], stamp(layer));
                }
                let before = gl::state(gl);
                let views = target.for_cuda(&rig.stream).unwrap();
                assert_eq!(gl::state(gl), before);
                let mut colors = rig.stream.clone_htod(&vec![[0u8; 4]; len]).unwrap();
                let (mut depths, mut ids) =
                    (rig.stream.alloc_zeros(len).unwrap(), rig.stream.alloc_zeros(len).unwrap());
                views.color.copy_to(&mut colors, RowOrder::TopFirst).unwrap();
                views.depth.unwrap().copy_to(&mut depths, RowOrder::TopFirst).unwrap();
                views.ids.unwrap().copy_to(&mut ids, RowOrder::BottomFirst).unwrap();

                let places = (0..len as u32)
                    .map(|at| (at % width, at / width % height, stamp(at / width / height)));
                let color = |(x, y, stamp): (u32, u32, u32)| {
                    [x, height - 1 - y, stamp, 255].map(|code| code as u8)
                };
                assert!(
                    places.clone().map(color).eq(rig.stream.clone_dtoh(&colors).unwrap()),
                    "{shape}"
                );
                let depth = |(_, _, stamp)| stamp as f32 / 64.0;
                assert!(
                    places.clone().map(depth).eq(rig.stream.clone_dtoh(&depths).unwrap()),
                    "{shape}"
                );
                assert!(
                    places
                        .map(|(_, y, stamp)| stamp * 1000 + y)
                        .eq(rig.stream.clone_dtoh(&ids).unwrap())
                );
            }
            let shown = target.color().unwrap().read(0, 0, RowOrder::BottomFirst).unwrap();
            assert_eq!(shown[1], [1, 0, 20, 255]);
        }
    });
}

#[test]
fn one_clear_reaches_all_layers_and_missing_parts_are_none() {
    each_channel_route(|rig| unsafe {
        let shape = ImageShape::array_2d(64, 64, 3);
        let mut target = rig.create_render_target::<R32F>(shape, TargetParts::DEPTH).unwrap();
        assert_eq!(target.route(), rig.create_shared_buffer::<u8>(1).unwrap().route());
        rig.gl().bind_framebuffer(glow::FRAMEBUFFER, target.layered_framebuffer().ok());
        rig.gl().clear_buffer_f32_slice(glow::DEPTH, 0, &[0.5]);
        for _ in 0..2 {
            let (views, mut seen) =
                (target.for_cuda(&rig.stream).unwrap(), rig.stream.alloc_zeros(3 << 12).unwrap());
            views.depth.unwrap().copy_to(&mut seen, RowOrder::BottomFirst).unwrap();
            assert!(views.ids.is_none() && rig.stream.clone_dtoh(&seen).unwrap() == [0.5; 3 << 12]);
        }
        assert_error!(target.framebuffer(3), Error::InvalidArgument { .. });

        let create = |shape| rig.create_render_target::<R32F>(shape, TargetParts::IDS);
        let mut plain = create(ImageShape::texture_2d(1, 1)).unwrap();
        assert!(
            plain
                .for_cuda(&rig.stream)
                .is_ok_and(|views| views.depth.is_none() && views.ids.is_some())
        );
        assert_error!(create(shape.with_levels(2)), Error::InvalidArgument { .. });
        assert_error!(create(ImageShape::texture_3d(2, 2, 2)), Error::InvalidArgument { .. });
    });
}

#[test]
fn metric_depth_is_within_a_thousandth_of_the_distance_that_was_drawn() {
    each_channel_route(|rig| unsafe {
        let (gl, draw, converter) =
            (rig.gl(), scene(rig.gl()), Converter::new(rig.cuda()).unwrap());
        let mut target = rig
            .create_render_target::<Rgba8>(ImageShape::texture_2d(3, 3), TargetParts::DEPTH)
            .unwrap();
        let (mut capture, layout) = (
            rig.create_capture::<R32F>(3, 3).unwrap(),
            TensorLayout::new(Scalar::F32, &[3, 3]).unwrap(),
        );
        let (near, far) = (0.1, 100.0);
        let perspective = |d: f32| [(d * (far + near) - 2.0 * far * near) / (far - near), d];
        type Clip<'a> = &'a dyn Fn(f32) -> [f32; 2];
        let cases: [(Projection, Clip<'_>); 4] = [
            (Projection::perspective(near, far), &perspective),
            (Projection::perspective(near, far).reversed(), &|d| [-perspective(d)[0], d]),
            (Projection::perspective(near, f32::INFINITY), &|d| [d - 2.0 * near, d]),
            (Projection::orthographic(near, far), &|d| {
                [(2.0 * d - far - near) / (far - near), 1.0]
            }),
        ];
        gl.viewport(0, 0, 3, 3);
        for ((projection, clip), distance) in
            cases.iter().flat_map(|case| [0.2, 7.0, 90.0].map(|d| (case, d)))
        {
            let (metres, mut seen) = (
                Conversion::new(Axes::Hw).with_metric_depth(*projection),
                rig.stream.alloc_zeros::<f32>(18).unwrap(),
            );
            let framebuffer = target.framebuffer(0).unwrap();
            gl.bind_framebuffer(glow::FRAMEBUFFER, Some(framebuffer));
            draw(clip(distance), 0);
            let captured = capture
                .map(Attachment::depth(framebuffer), RowOrder::TopFirst, &rig.stream)
                .unwrap();
            let linear = (&captured, R32F, (3, 3), RowOrder::TopFirst);
            converter
                .to_tensor(linear, &mut seen.slice_mut(9..), &layout, &metres, &rig.stream)
                .unwrap();
            let depth = target.for_cuda(&rig.stream).unwrap().depth.unwrap();
            converter.to_tensor(&depth, &mut seen, &layout, &metres, &rig.stream).unwrap();
            let seen = rig.stream.clone_dtoh(&seen).unwrap();
            assert!(
                seen.iter().all(|seen| (seen / distance - 1.0).abs() < 1e-3),
                "{projection:?}, {distance}: {seen:?}"
            );
        }
    });
}

#[test]
fn no_capture_reads_a_target_that_cuda_has() {
    each_channel_route(|rig| {
        let shape = ImageShape::array_2d(2, 2, 2);
        let mut target = rig.create_render_target::<Rgba8>(shape, TargetParts::DEPTH).unwrap();
        let layer = target.framebuffer(1).unwrap();
        let capture = |source| gl::capture::<Rgba8>(rig, source, [2, 2], RowOrder::TopFirst);
        for is_dropped in [true, false] {
            let views = target.for_cuda(&rig.stream).unwrap();
            assert_error!(capture(Attachment::color(layer, 0)), Error::InvalidArgument { .. });
            if is_dropped {
                drop(views);
            } else {
                target.framebuffer(0).unwrap();
            }
            capture(Attachment::color(layer, 0)).unwrap();
        }
    });
}

#[test]
fn targets_and_shared_images_leave_gl_state_and_a_pending_error() {
    each_channel_route(|rig| unsafe {
        let (gl, shape) = (rig.gl(), ImageShape::array_2d(3, 2, 2));
        gl::set_awkward_state(gl);
        let before = gl::state(gl);
        gl.is_enabled(glow::NONE);
        let mut target = rig.create_render_target::<Rgba8>(shape, TargetParts::all()).unwrap();
        drop(target.for_cuda(&rig.stream).unwrap());
        target.color().unwrap().read(0, 1, RowOrder::TopFirst).unwrap();
        let mut image = rig.create_shared_image::<Rgba8>(shape.with_levels(2)).unwrap();
        image.write(1, 1, &[[7; 4]], RowOrder::TopFirst).unwrap();
        drop(image.for_cuda(&rig.stream).unwrap());
        assert_eq!(image.for_gl().unwrap().read(1, 1, RowOrder::TopFirst).unwrap(), [[7; 4]]);
        drop((target, image));
        assert_eq!(gl.get_error(), glow::INVALID_ENUM);
        assert_eq!(gl::state(gl), before);
    });
}
