//! A kernel fills a frame, and GL draws it over a target of its size.

use cuda_gl_interop::cudarc::driver::PushKernelArg;
use cuda_gl_interop::glow::{self, HasContext, PixelPackData, PixelUnpackData};
use cuda_gl_interop::{ImageShape, RegisterFlags, format::Rgba8};

use crate::bench::{Bench, RawBuffer};
use crate::measure::{Row, Samples, interleave, route};
use crate::piped;
use crate::support::{gl, kernels::tiled};

pub fn run(bench: &Bench) -> Vec<Row> {
    let (gl, stream, width, height) =
        (bench.rig.gl(), &bench.filler.stream, bench.width as i32, bench.height as i32);
    gl::framebuffer(gl, &[(glow::COLOR_ATTACHMENT0, glow::RGBA8)], 0, width, height);
    let program = |sampler: &str, index: &str| {
        gl::full_screen_program(
            gl,
            &format!(
                "uniform {sampler} s; out vec4 o; void main() {{ ivec2 p = ivec2(gl_FragCoord); o = texelFetch(s, {index}); }}"
            ),
        )
    };
    let (from_2d, from_buffer) =
        (program("sampler2D", "p, 0"), program("samplerBuffer", &format!("p.y * {width} + p.x")));
    // The drawn frame's last pixel goes to the log.
    let draw = |program, target, texture, entry: u32| unsafe {
        gl.viewport(0, 0, width, height);
        gl.use_program(Some(program));
        gl.bind_texture(target, Some(texture));
        gl.draw_arrays(glow::TRIANGLES, 0, 3);
        gl.bind_texture(target, None);
        gl.bind_buffer(glow::PIXEL_PACK_BUFFER, Some(bench.log));
        gl.read_pixels(
            width - 1,
            height - 1,
            1,
            1,
            glow::RGBA,
            glow::UNSIGNED_BYTE,
            PixelPackData::BufferOffset(4 * entry),
        );
        gl.bind_buffer(glow::PIXEL_PACK_BUFFER, None);
    };

    let (pbo, texture) =
        (RawBuffer::register(bench.new_gl_buffer()), gl::texture(gl, glow::RGBA8, width, height));
    let upload = |stamp| unsafe {
        pbo.fill(&bench.filler, stamp);
        gl.bind_buffer(glow::PIXEL_UNPACK_BUFFER, pbo.name.try_into().ok().map(glow::NativeBuffer));
        gl.bind_texture(glow::TEXTURE_2D, Some(texture));
        gl.tex_sub_image_2d(
            glow::TEXTURE_2D,
            0,
            0,
            0,
            width,
            height,
            glow::RGBA,
            glow::UNSIGNED_BYTE,
            PixelUnpackData::BufferOffset(0),
        );
        gl.bind_buffer(glow::PIXEL_UNPACK_BUFFER, None);
    };
    let shape = ImageShape::texture_2d(bench.width, bench.height);
    let mut image = bench.rig.create_image::<Rgba8>(shape, RegisterFlags::WRITE_DISCARD).unwrap();
    let mut shared = bench.fastest.create_shared_buffer::<[u8; 4]>(bench.words()).unwrap();
    let fill_surface = bench.rig.kernels.get("fill_surface");

    let routes = vec![
        route("draw-alone", |first| {
            upload(first);
            unsafe { gl.finish() };
            let samples = bench
                .time(first, 100, 1, |entry, _| draw(from_2d, glow::TEXTURE_2D, texture, entry));
            Samples { wrong: bench.count_wrong((0..bench.count(100)).map(|_| first)), ..samples }
        }),
        route("draw-buffer-alone", |first| {
            fill_frame!(bench.filler, &mut shared.for_cuda(stream).unwrap(), first);
            let texture = shared.for_gl().unwrap().buffer_texture::<Rgba8>().unwrap();
            let samples = bench.time(first, 100, 1, |entry, _| {
                draw(from_buffer, glow::TEXTURE_BUFFER, texture, entry)
            });
            Samples { wrong: bench.count_wrong((0..bench.count(100)).map(|_| first)), ..samples }
        }),
        route("raw-pbo", |first| {
            bench.time(first, 60, 1, |entry, stamp| {
                upload(stamp);
                draw(from_2d, glow::TEXTURE_2D, texture, entry);
            })
        }),
        route("image", |first| {
            bench.time(first, 60, 1, |entry, stamp| {
                let mapped = image.map(stream).unwrap();
                let (surface, mut launch) =
                    (mapped.surface().unwrap(), stream.launch_builder(&fill_surface));
                launch.arg(&surface).arg(&bench.width).arg(&bench.height).arg(&stamp).arg(&0u32);
                unsafe { launch.launch(tiled(bench.width, bench.height)) }.unwrap();
                mapped.unmap().unwrap();
                draw(from_2d, glow::TEXTURE_2D, image.gl_texture().unwrap(), entry);
            })
        }),
        piped::channel(bench, "channel", 8, |frame, entry| {
            draw(
                from_buffer,
                glow::TEXTURE_BUFFER,
                frame.buffer_texture::<Rgba8>().unwrap(),
                entry,
            );
        }),
    ];
    interleave(bench.count(5), routes)
}
