//! The passes that keep a capture on the GPU: converting blits, and the shader.

use cuda_gl_interop::channel::{ChannelOptions, gl_to_cuda};
use cuda_gl_interop::format::{R8, R16, R32F, Rgba8, Rgba32F};
use cuda_gl_interop::glow::{self, COLOR_ATTACHMENT0, HasContext};
use cuda_gl_interop::ipc::{FrameShape, GlExport};
use cuda_gl_interop::{Attachment, ContextKind, RowOrder};

use crate::support::ipc::{Place, every, join};
use crate::support::{PATIENCE, each_channel_route, each_route, each_route_in, gl, is_gles};

/// Row `y` has depth `y / 8`, and that code of red.
fn rows(
    gl: &glow::Context,
    depth: u32,
    samples: i32,
    [width, height]: [u32; 2],
) -> glow::Framebuffer {
    let has_stencil = matches!(depth, glow::DEPTH24_STENCIL8 | glow::DEPTH32F_STENCIL8);
    let point = if has_stencil { glow::DEPTH_STENCIL_ATTACHMENT } else { glow::DEPTH_ATTACHMENT };
    let points = [(COLOR_ATTACHMENT0, glow::RGBA8), (point, depth)];
    let scene = gl::framebuffer(gl, &points, samples, width as i32, height as i32);
    unsafe {
        gl.enable(glow::SCISSOR_TEST);
        for y in 0..height as i32 {
            gl.scissor(0, y, width as i32, 1);
            gl.clear_buffer_f32_slice(glow::COLOR, 0, &[y as f32 / 255.0, 0.0, 0.0, 1.0]);
            gl.clear_buffer_f32_slice(glow::DEPTH, 0, &[y as f32 / 8.0]);
        }
        gl.disable(glow::SCISSOR_TEST);
    }
    scene
}

fn top_first([width, height]: [u32; 2]) -> impl Iterator<Item = u8> {
    (0..width * height).map(move |at| (height - 1 - at / width) as u8)
}

#[test]
fn every_depth_format_as_floats_and_as_codes() {
    use glow::*;
    each_route(|rig| {
        let formats = [
            DEPTH_COMPONENT16,
            DEPTH_COMPONENT24,
            DEPTH_COMPONENT32F,
            DEPTH24_STENCIL8,
            DEPTH32F_STENCIL8,
        ];
        for (format, samples) in formats.into_iter().flat_map(|format| [(format, 0), (format, 4)]) {
            let (size, order) = ([1366, 5], RowOrder::TopFirst);
            let depth = Attachment::depth(rows(rig.gl(), format, samples, size));
            let floats = gl::capture::<R32F>(rig, depth, size, order).unwrap();
            let codes = gl::capture::<R16>(rig, depth, size, order).unwrap();
            for ((float, code), y) in floats.into_iter().zip(codes).zip(top_first(size)) {
                let expected = f32::from(y) / 8.0;
                assert!((float - expected).abs() < 1e-5, "{format:#x}: {float}");
                assert!((f32::from(code) - expected * 65535.0).abs() <= 1.0, "{format:#x}: {code}");
            }
        }
    });
}

#[test]
fn colour_is_converted_and_one_capture_follows_changing_sources() {
    each_route(|rig| {
        let (size, order) = ([5, 3], RowOrder::TopFirst);
        let mut capture = rig.create_capture::<R32F>(5, 3).unwrap();
        for samples in [0, 4, 0] {
            let scene = rows(rig.gl(), glow::DEPTH_COMPONENT32F, samples, size);
            let mut take = |source| {
                rig.stream.clone_dtoh(&capture.map(source, order, &rig.stream).unwrap()).unwrap()
            };
            assert!(top_first(size).map(|y| f32::from(y) / 8.0).eq(take(Attachment::depth(scene))));
            // GLES reads a normalised attachment as bytes only.
            if !is_gles() {
                let is_red = |(red, y): (f32, u8)| (red * 255.0 - f32::from(y)).abs() < 1e-4;
                assert!(
                    take(Attachment::color(scene, 0)).into_iter().zip(top_first(size)).all(is_red)
                );
                let wide =
                    gl::capture::<Rgba32F>(rig, Attachment::color(scene, 0), size, order).unwrap();
                assert!(wide.into_iter().map(|pixel| pixel[0]).zip(top_first(size)).all(is_red));
            }
        }
    });
}

#[test]
fn the_shader_leaves_programs_samplers_and_storage_buffers_as_they_were() {
    each_route_in(ContextKind::Core, |rig| unsafe {
        let (gl, size) = (rig.gl(), [4, 2]);
        let depth = Attachment::depth(rows(gl, glow::DEPTH24_STENCIL8, 0, size));
        let program = gl::full_screen_program(gl, "out vec4 o; void main() { o = vec4(1); }");
        let sampler = gl.create_sampler().unwrap();
        gl.sampler_parameter_i32(
            sampler,
            glow::TEXTURE_COMPARE_MODE,
            glow::COMPARE_REF_TO_TEXTURE as i32,
        );
        gl.bind_sampler(3, Some(sampler));
        gl::set_awkward_state(gl);
        let has_storage = (gl.version().major, gl.version().minor) >= (4, 3);
        if has_storage {
            gl.bind_buffer_range(
                glow::SHADER_STORAGE_BUFFER,
                0,
                Some(gl::buffer(gl, &[0; 999])),
                256,
                64,
            );
            gl.bind_buffer(glow::SHADER_STORAGE_BUFFER, Some(gl::buffer(gl, &[0])));
        }
        let state = || {
            use glow::*;
            let range = [
                SHADER_STORAGE_BUFFER_BINDING,
                SHADER_STORAGE_BUFFER_START,
                SHADER_STORAGE_BUFFER_SIZE,
            ];
            let storage = has_storage.then(|| {
                (
                    gl.get_parameter_i32(range[0]),
                    range.map(|name| gl.get_parameter_indexed_i32(name, 0)),
                )
            });
            (
                [CURRENT_PROGRAM, SAMPLER_BINDING].map(|name| gl.get_parameter_i32(name)),
                storage,
                gl::state(gl),
            )
        };
        let before = state();
        for _ in 0..2 {
            let seen = gl::capture::<R32F>(rig, depth, size, RowOrder::TopFirst).unwrap();
            assert!((seen[0] - 0.125).abs() < 1e-6 && seen[7] == 0.0);
            assert_eq!(state(), before);
            // It would be gone for good if it were put out of use.
            gl.delete_program(program);
        }
    });
}

#[test]
fn a_slot_is_turned_over_whoever_looks_at_it_first() {
    each_channel_route(|rig| {
        let size = [5, 3];
        let color = Attachment::color(rows(rig.gl(), glow::DEPTH_COMPONENT16, 0, size), 0);
        let expected: Vec<_> = top_first(size).map(|y| [y, 0, 0, 255]).collect();
        let (mut sender, mut receiver) =
            gl_to_cuda::<[u8; 4], ()>(rig, 5, 3, ChannelOptions::new()).unwrap();
        for round in 0..12 {
            let mut slot = sender.try_acquire().unwrap().unwrap();
            slot.capture::<Rgba8>(color, RowOrder::TopFirst).unwrap();
            match round {
                2 => continue,
                9.. => assert_eq!(slot.read().unwrap(), expected),
                _ => {}
            }
            slot.publish(()).and_then(|_| sender.flush(PATIENCE)).unwrap();
            let frame = receiver.recv(&rig.stream, PATIENCE).unwrap();
            assert_eq!(rig.stream.clone_dtoh(&frame).unwrap(), expected, "{round}");
        }

        let (mut sender, mut receiver) =
            gl_to_cuda::<[u8; 4], ()>(rig, 5, 3, ChannelOptions::new()).unwrap();
        let mut slot = sender.try_acquire().unwrap().unwrap();
        slot.capture::<Rgba8>(color, RowOrder::TopFirst).and_then(|()| slot.publish(())).unwrap();
        drop(sender);
        assert_eq!(
            rig.stream.clone_dtoh(&receiver.recv(&rig.stream, PATIENCE).unwrap()).unwrap(),
            expected
        );
    });
}

#[test]
fn an_exported_capture_is_turned_over_before_it_is_delivered() {
    each_channel_route(|rig| {
        for size in [[7, 4], [16, 5], [6, 1]] {
            let scene = gl::framebuffer(rig.gl(), &[(COLOR_ATTACHMENT0, glow::R8)], 0, 16, 5);
            let source = rows(rig.gl(), glow::DEPTH_COMPONENT16, 0, [16, 5]);
            unsafe {
                rig.gl().bind_framebuffer(glow::READ_FRAMEBUFFER, Some(source));
                rig.gl().bind_framebuffer(glow::DRAW_FRAMEBUFFER, Some(scene));
                rig.gl().blit_framebuffer(
                    0,
                    0,
                    16,
                    5,
                    0,
                    0,
                    16,
                    5,
                    glow::COLOR_BUFFER_BIT,
                    glow::NEAREST,
                );
            }
            let place = Place::new();
            let mut export = GlExport::<u8>::new(rig, &*place, every(2)).unwrap();
            let mut import = join(&export, &place);
            for round in 0..4 {
                let mut slot = export
                    .acquire(FrameShape::new(size[0], size[1], RowOrder::TopFirst), PATIENCE)
                    .unwrap();
                slot.capture::<R8>(Attachment::color(scene, 0)).unwrap();
                let mut expected: Vec<_> = top_first(size).collect();
                if round == 3 {
                    expected[0] = 99;
                    slot.write(0, &[99]).unwrap();
                }
                slot.publish().unwrap();
                assert!(export.flush(PATIENCE).unwrap());
                let frame = import.recv(&rig.stream, PATIENCE).unwrap();
                assert_eq!(rig.stream.clone_dtoh(&frame).unwrap(), expected);
            }
        }
    });
}
