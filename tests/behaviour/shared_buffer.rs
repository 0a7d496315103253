use cuda_gl_interop::format::R32Ui;
use cuda_gl_interop::glow::{self, HasContext};
use cuda_gl_interop::{Attachment, BufferTarget, Error, Route, RowOrder};

use crate::support::{cuda, each_channel_route, gl, pattern};
use crate::{assert_error, fill};

#[test]
fn the_two_sides_take_turns() {
    each_channel_route(|rig| {
        assert_error!(rig.create_shared_buffer::<u32>(0), Error::ZeroSize);
        let mut shared = rig.create_shared_buffer::<u32>(999).unwrap();
        assert_eq!(shared.route() == Route::Shared, rig.why_not(Route::Shared).is_none());
        assert_eq!(shared.for_gl().unwrap().read().unwrap(), [0; 999]);
        let other = cuda().new_stream().unwrap();
        for stamp in [10, 20, 30] {
            let mut guard = shared.for_cuda(&rig.stream).unwrap();
            fill!(rig.kernels, other, guard, stamp, 2000);
            if stamp == 20 {
                assert_eq!(
                    rig.stream.clone_dtoh(&shared.for_cuda(&rig.stream).unwrap()).unwrap(),
                    pattern(999, stamp)
                );
            }
            assert_eq!(shared.for_gl().unwrap().read().unwrap(), pattern(999, stamp));
            shared.write(0, &pattern(999, !stamp)).unwrap();
            assert_eq!(
                other.clone_dtoh(&shared.for_cuda(&other).unwrap()).unwrap(),
                pattern(999, !stamp)
            );
        }
        let mut guard = shared.for_cuda(&rig.stream).unwrap();
        fill!(rig.kernels, other, guard, 0, 2000);
    });
}

#[test]
fn it_starts_zeroed_and_cuda_does_not_get_it_while_it_is_bound() {
    each_channel_route(|rig| {
        let mut shared = rig.create_shared_buffer::<u32>(9).unwrap();
        assert_eq!(rig.stream.clone_dtoh(&shared.for_cuda(&rig.stream).unwrap()).unwrap(), [0; 9]);
        std::mem::forget(shared.for_gl().unwrap().bind(BufferTarget::Array).unwrap());
        assert_error!(shared.for_cuda(&rig.stream), Error::StillBound { .. });
    });
}

#[test]
fn each_of_many_small_buffers_is_really_shared() {
    each_channel_route(|rig| {
        let mut random = fastrand::Rng::with_seed(1);
        for stamp in 1..=60 {
            let len = random.usize(1..19_000);
            for mut shared in [(); 5].map(|()| rig.create_shared_buffer::<u32>(len).unwrap()) {
                let mut guard = shared.for_cuda(&rig.stream).unwrap();
                fill!(rig.kernels, rig.stream, guard, stamp);
                assert!(shared.for_gl().unwrap().read().unwrap() == pattern(len, stamp));
            }
        }
    });
}

#[test]
fn a_shader_reads_it_as_a_buffer_texture() {
    each_channel_route(|rig| unsafe {
        let (gl, mut shared) = (rig.gl(), rig.create_shared_buffer::<u32>(8).unwrap());
        let target = gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::R32UI)], 0, 8, 1);
        gl::full_screen_program(
            gl,
            "uniform usamplerBuffer s; out uvec4 o; void main() { o = texelFetch(s, int(gl_FragCoord.x)); }",
        );
        gl.viewport(0, 0, 8, 1);
        let mut capture = rig.create_capture::<R32Ui>(8, 1).unwrap();
        for stamp in 1..4 {
            let mut guard = shared.for_cuda(&rig.stream).unwrap();
            fill!(rig.kernels, rig.stream, guard, stamp);
            gl.bind_texture(
                glow::TEXTURE_BUFFER,
                Some(shared.for_gl().unwrap().buffer_texture::<R32Ui>().unwrap()),
            );
            gl.draw_arrays(glow::TRIANGLES, 0, 3);
            let drawn = capture
                .map(Attachment::color(target, 0), RowOrder::BottomFirst, &rig.stream)
                .unwrap();
            assert_eq!(rig.stream.clone_dtoh(&drawn).unwrap(), pattern(8, stamp));
        }
    });
}
