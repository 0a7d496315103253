//! GL serves some calls on the CPU, and then keeps a host copy of the buffer. It must never go stale.

use cuda_gl_interop::channel::{ChannelOptions, Policy, cuda_to_gl};
use cuda_gl_interop::glow::{self, HasContext, PixelPackData, PixelUnpackData};
use cuda_gl_interop::{BufferTarget, GlBuffer, Interop};

use crate::fill;
use crate::support::gl::{self, DESKTOP, OwnContext};
use crate::support::{PATIENCE, Rig, each_channel_route, eventually, pattern};

/// GLES has none of these calls.
fn on_desktop_gl(test: impl Fn(&Interop, &Rig)) {
    each_channel_route(|rig| {
        let context = OwnContext::new(DESKTOP);
        test(&context.interop(&rig.builder).unwrap(), rig);
        assert_eq!(unsafe { rig.gl().get_error() }, 0);
        drop(context);
        rig.context.make_current().unwrap();
    });
}

/// Sends frames 1 to 8 through two slots, and returns what `see` made of each.
fn see_frames((interop, rig): (&Interop, &Rig), see: impl Fn(&GlBuffer<f64>) -> f32) -> Vec<f32> {
    let options = ChannelOptions::new().policy(Policy::Every).slots(2);
    let (mut sender, mut receiver) = cuda_to_gl::<f64, ()>(interop, 512, 1, options).unwrap();
    let one = |stamp: u8| {
        eventually(|| {
            assert!(receiver.try_recv().unwrap().is_none());
            sender.try_acquire(&rig.stream).unwrap().map(drop)
        });
        let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
        rig.stream.memcpy_htod(&[f64::from(stamp); 512], &mut slot).unwrap();
        slot.publish(()).unwrap();
        eventually(|| receiver.try_recv().unwrap().map(|frame| see(&frame)))
    };
    (1..=8).map(one).collect()
}

const FRAMES: [f32; 8] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];

fn first_red(gl: &glow::Context) -> f32 {
    let mut red = [0; 4];
    let target = PixelPackData::Slice(Some(&mut red));
    unsafe { gl.read_pixels(0, 0, 1, 1, glow::RED, glow::FLOAT, target) };
    f32::from_ne_bytes(red)
}

#[test]
fn a_draw_with_double_attributes_sees_each_frame() {
    on_desktop_gl(|interop, rig| unsafe {
        let gl = interop.gl();
        gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::R32F)], 0, 1, 1);
        gl.viewport(0, 0, 1, 1);
        let program = gl.create_program().unwrap();
        for (kind, source) in [
            (
                glow::VERTEX_SHADER,
                "layout(location = 0) in float x; flat out float v; void main() { v = x; gl_Position = vec4(0, 0, 0, 1); }",
            ),
            (glow::FRAGMENT_SHADER, "flat in float v; out vec4 o; void main() { o = vec4(v); }"),
        ] {
            let shader = gl.create_shader(kind).unwrap();
            gl.shader_source(shader, &format!("#version 330\n{source}"));
            gl.compile_shader(shader);
            gl.attach_shader(program, shader);
        }
        gl.link_program(program);
        gl.use_program(Some(program));
        gl.bind_vertex_array(gl.create_vertex_array().ok());
        gl.enable_vertex_attrib_array(0);
        let drawn = see_frames((interop, rig), |frame| {
            let _bound = frame.bind(BufferTarget::Array).unwrap();
            gl.vertex_attrib_pointer_f32(0, 1, glow::DOUBLE, false, 0, 0);
            gl.draw_arrays(glow::POINTS, 0, 512);
            first_red(gl)
        });
        assert_eq!(drawn, FRAMES);
    });
}

#[test]
fn a_direct_read_sees_each_frame() {
    on_desktop_gl(|interop, rig| {
        let read = see_frames((interop, rig), |frame| {
            let (_bound, mut last) = (frame.bind(BufferTarget::CopyRead).unwrap(), [0; 8]);
            unsafe { interop.gl().get_buffer_sub_data(glow::COPY_READ_BUFFER, 511 * 8, &mut last) };
            f64::from_ne_bytes(last) as f32
        });
        assert_eq!(read, FRAMES);
    });
}

#[test]
fn a_converting_upload_sees_each_frame() {
    on_desktop_gl(|interop, rig| unsafe {
        let (gl, mut shared) = (interop.gl(), interop.create_shared_buffer::<i32>(4096).unwrap());
        let texture = gl::texture(gl, glow::R32F, 64, 64);
        gl.bind_texture(glow::TEXTURE_2D, Some(texture));
        gl.bind_framebuffer(glow::FRAMEBUFFER, gl.create_framebuffer().ok());
        let (point, target) = (glow::COLOR_ATTACHMENT0, glow::TEXTURE_2D);
        gl.framebuffer_texture_2d(glow::FRAMEBUFFER, point, target, Some(texture), 0);
        for eighths in 1..8 {
            let mut guard = shared.for_cuda(&rig.stream).unwrap();
            rig.stream.memcpy_htod(&[eighths << 28; 4096], &mut guard).unwrap();
            let _bound = shared.for_gl().unwrap().bind(BufferTarget::PixelUnpack).unwrap();
            let start = PixelUnpackData::BufferOffset(0);
            gl.tex_sub_image_2d(target, 0, 0, 0, 64, 64, glow::RED, glow::INT, start);
            assert!((first_red(gl) * 8.0 - eighths as f32).abs() < 1e-3);
        }
    });
}

#[test]
fn reading_one_depth_into_a_buffer_keeps_the_rest() {
    on_desktop_gl(|interop, rig| unsafe {
        let (gl, mut shared) = (interop.gl(), interop.create_shared_buffer::<u32>(999).unwrap());
        let depth = (glow::DEPTH_STENCIL_ATTACHMENT, glow::DEPTH24_STENCIL8);
        gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::R8), depth], 0, 1, 1);
        gl.clear(glow::DEPTH_BUFFER_BIT);
        for stamp in 1..=6 {
            let mut guard = shared.for_cuda(&rig.stream).unwrap();
            fill!(rig.kernels, rig.stream, guard, stamp);
            let bound = shared.for_gl().unwrap().bind(BufferTarget::PixelPack).unwrap();
            let second_word = PixelPackData::BufferOffset(4);
            gl.read_pixels(0, 0, 1, 1, glow::DEPTH_COMPONENT, glow::FLOAT, second_word);
            drop(bound);
            let mut expected = pattern(999, stamp);
            expected[1] = 1f32.to_bits();
            let guard = shared.for_cuda(&rig.stream).unwrap();
            assert_eq!(rig.stream.clone_dtoh(&guard).unwrap(), expected);
        }
    });
}
