//! A kernel fills a frame, and GL draws it over a target of its size.

use std::ffi::c_void;
use std::ptr::null_mut;

use cuda_gl_interop::channel::cuda_to_gl_images;
use cuda_gl_interop::cudarc::driver::{CudaFunction, PushKernelArg, result, sys};
use cuda_gl_interop::glow::{self, HasContext, PixelPackData, PixelUnpackData};
use cuda_gl_interop::{ImageShape, ImageView, RegisterFlags, format::Rgba8};

use crate::bench::{Bench, RawBuffer, WRITE_DISCARD, while_mapped};
use crate::measure::{Row, Samples, interleave, route};
use crate::piped;
use crate::support::{channel::every, gl, kernels::tiled, raw};

/// A texture that is registered with the driver directly, and written as a surface.
struct RawSurface {
    texture: glow::Texture,
    resource: raw::Handle,
    /// The newest is last. The others are kept because a queued kernel may still use them.
    surfaces: Vec<(sys::CUarray, sys::CUsurfObject)>,
}

/// The mapped array's surface, which is made anew only if the driver gave another array.
pub fn surface(
    resource: raw::Handle,
    surfaces: &mut Vec<(sys::CUarray, sys::CUsurfObject)>,
) -> sys::CUsurfObject {
    let (mut array, mut surface) = (null_mut(), 0);
    unsafe { sys::cuGraphicsSubResourceGetMappedArray(&mut array, resource.cast(), 0, 0) }
        .result()
        .unwrap();
    if let Some(&(_, surface)) = surfaces.last().filter(|last| last.0 == array) {
        return surface;
    }
    // The resource type 0 is an array.
    let mut description: sys::CUDA_RESOURCE_DESC = unsafe { std::mem::zeroed() };
    description.res.array.hArray = array;
    unsafe { sys::cuSurfObjectCreate(&mut surface, &description) }.result().unwrap();
    surfaces.push((array, surface));
    surface
}

impl RawSurface {
    fn register(texture: glow::Texture) -> Self {
        const SURFACE_LOAD_STORE: u32 = 4;
        let (mut resource, flags) = (null_mut(), WRITE_DISCARD | SURFACE_LOAD_STORE);
        let name = texture.0.get();
        assert_eq!(unsafe { raw::register_image(&mut resource, name, glow::TEXTURE_2D, flags) }, 0);
        Self { texture, resource, surfaces: Vec::new() }
    }

    fn fill(&mut self, bench: &Bench, kernel: &CudaFunction, stamp: u32) {
        let (stream, config) = (&bench.filler.stream, tiled(bench.width, bench.height));
        while_mapped(&[self.resource], stream, || {
            let (mut surface, mut words) =
                (surface(self.resource, &mut self.surfaces), [bench.width, bench.height, stamp, 0]);
            let [width, height, stamp, step] = words.each_mut().map(|word| (&raw mut *word).cast());
            let mut arguments: [*mut c_void; 5] =
                [(&raw mut surface).cast(), width, height, stamp, step];
            let (kernel, stream) = (kernel.cu_function(), stream.cu_stream());
            unsafe {
                result::launch_kernel(
                    kernel,
                    config.grid_dim,
                    config.block_dim,
                    0,
                    stream,
                    &mut arguments,
                )
            }
            .unwrap();
        });
    }
}

impl Drop for RawSurface {
    fn drop(&mut self) {
        for &(_, surface) in &self.surfaces {
            let _ = unsafe { sys::cuSurfObjectDestroy(surface) };
        }
        unsafe { raw::unregister(self.resource) };
    }
}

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
    let mut by_hand = RawSurface::register(gl::texture(gl, glow::RGBA8, width, height));

    let (width_height, config) = ([bench.width, bench.height], tiled(bench.width, bench.height));
    let fill_view = |view: &ImageView<'_, Rgba8>, stamp: u32| {
        let (surface, mut launch) = (view.surface().unwrap(), stream.launch_builder(&fill_surface));
        launch.arg(&surface).arg(&width_height[0]).arg(&width_height[1]).arg(&stamp).arg(&0u32);
        unsafe { launch.launch(config) }.unwrap();
    };

    let channel_image = |name, slots| {
        piped::through(
            bench,
            name,
            cuda_to_gl_images(&bench.fastest, shape, every(slots)).unwrap(),
            |slot, stamp| fill_view(&slot.image().unwrap(), stamp),
            |frame, entry| {
                draw(from_2d, glow::TEXTURE_2D, frame.image().unwrap().gl_texture(), entry)
            },
        )
    };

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
        route("raw-surface", |first| {
            bench.time(first, 60, 1, |entry, stamp| {
                by_hand.fill(bench, &fill_surface, stamp);
                draw(from_2d, glow::TEXTURE_2D, by_hand.texture, entry);
            })
        }),
        route("image", |first| {
            bench.time(first, 60, 1, |entry, stamp| {
                let mapped = image.map(stream).unwrap();
                fill_view(&mapped, stamp);
                mapped.unmap().unwrap();
                draw(from_2d, glow::TEXTURE_2D, image.gl_texture().unwrap(), entry);
            })
        }),
        piped::channel(bench, "channel", &bench.fastest, 8, |frame, entry| {
            draw(
                from_buffer,
                glow::TEXTURE_BUFFER,
                frame.buffer_texture::<Rgba8>().unwrap(),
                entry,
            );
        }),
        channel_image("channel-image", 8),
        channel_image("channel-image-16", 16),
    ];
    interleave(bench.count(5), routes)
}
