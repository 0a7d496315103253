//! The features that no other case has, each beside the plain way to do it. Each frame is waited for.

use cuda_gl_interop::channel::{cuda_to_gl, gl_to_cuda};
use cuda_gl_interop::cudarc::driver::{CudaSlice, DevicePtr, DevicePtrMut, PushKernelArg};
use cuda_gl_interop::format::Rgba8;
use cuda_gl_interop::glow::{self, HasContext, PixelPackData, PixelUnpackData};
use cuda_gl_interop::{Attachment, ImageShape, Interop, RegisterFlags, RowOrder::BottomFirst};

use crate::bench::{Bench, Filler};
use crate::capture::{first_pixel, peek, waited};
use crate::measure::{Route, Row, interleave};
use crate::support::kernels::ONE_THREAD;
use crate::support::{PATIENCE, channel::every, eventually, gl};

type Pixel = [u8; 4];

/// Puts the stamp in the first four pixels.
fn stamp_device(bench: &Bench, memory: &mut impl DevicePtrMut<Pixel>, stamp: u32) {
    let (pointer, _in_use) = memory.device_ptr_mut(&bench.filler.stream);
    Filler { quads: 1, config: ONE_THREAD, ..bench.filler.clone() }.fill_raw(pointer, stamp);
}

/// By a kernel, since a copy alone would spare the GPU its switch to CUDA.
fn last_pixel(
    bench: &Bench,
    memory: &impl DevicePtr<Pixel>,
    result: &mut CudaSlice<Pixel>,
) -> Pixel {
    let (stream, kernel) = (&bench.filler.stream, bench.rig.kernels.get("last_word"));
    let ((pointer, _in_use), len) = (memory.device_ptr(stream), memory.len() as u64);
    let mut launch = stream.launch_builder(&kernel);
    unsafe { launch.arg(&pointer).arg(&len).arg(&mut *result).launch(ONE_THREAD) }.unwrap();
    peek(bench, result, 0)
}

fn new_pixels(bench: &Bench) -> CudaSlice<Pixel> {
    bench.filler.stream.alloc_zeros(bench.words()).unwrap()
}

fn has_stamp(
    gl: &glow::Context,
    reader: glow::Framebuffer,
    texture: glow::Texture,
    stamp: u32,
) -> bool {
    let (slot, point) = (glow::FRAMEBUFFER, glow::COLOR_ATTACHMENT0);
    unsafe {
        gl.bind_framebuffer(slot, Some(reader));
        gl.framebuffer_texture_2d(slot, point, glow::TEXTURE_2D, Some(texture), 0);
    }
    first_pixel(gl) == stamp.to_le_bytes()
}

/// A picture in CUDA's memory becomes a texture.
fn to_texture(bench: &Bench) -> Vec<Route<'_>> {
    let (gl, stream) = (bench.rig.gl(), &bench.filler.stream);
    let [width, height] = [bench.width, bench.height].map(|side| side as i32);
    let reader = unsafe { gl.create_framebuffer() }.unwrap();
    let shape = ImageShape::texture_2d(bench.width, bench.height);

    let (mut pixels, mut host) = (new_pixels(bench), vec![[0; 4]; bench.words()]);
    let texture = gl::texture(gl, glow::RGBA8, width, height);
    let plain = waited(bench, "texture-plain", move |stamp| {
        stamp_device(bench, &mut pixels, stamp);
        stream.memcpy_dtoh(&pixels, &mut host).unwrap();
        let (target, data) = (glow::TEXTURE_2D, PixelUnpackData::Slice(Some(host.as_flattened())));
        unsafe {
            gl.bind_texture(target, Some(texture));
            gl.tex_sub_image_2d(
                target,
                0,
                0,
                0,
                width,
                height,
                glow::RGBA,
                glow::UNSIGNED_BYTE,
                data,
            );
        }
        has_stamp(gl, reader, texture, stamp)
    });

    let registered = |name, interop: &Interop| {
        let mut pixels = new_pixels(bench);
        let mut image = interop.create_image::<Rgba8>(shape, RegisterFlags::WRITE_DISCARD).unwrap();
        waited(bench, name, move |stamp| {
            let mapped = image.map(stream).unwrap();
            stamp_device(bench, &mut pixels, stamp);
            mapped.copy_from(&pixels, BottomFirst).and_then(|()| mapped.unmap()).unwrap();
            has_stamp(gl, reader, image.gl_texture().unwrap(), stamp)
        })
    };

    let mut pixels = new_pixels(bench);
    let (mut sender, mut receiver) =
        cuda_to_gl::<Pixel, ()>(&bench.fastest, bench.width, bench.height, every(3)).unwrap();
    let channel = waited(bench, "texture-channel", move |stamp| {
        stamp_device(bench, &mut pixels, stamp);
        let mut slot = sender.acquire(stream, PATIENCE).unwrap();
        stream.memcpy_dtod(&pixels, &mut slot).unwrap();
        let sequence = slot.publish(()).unwrap();
        let texture = eventually(|| {
            let mut frame = receiver.latest().unwrap().filter(|it| it.sequence() == sequence)?;
            Some(frame.texture::<Rgba8>().unwrap())
        });
        has_stamp(gl, reader, texture, stamp)
    });
    vec![
        plain,
        registered("texture", &bench.rig),
        registered("texture-host-copy", &bench.host_copy),
        channel,
    ]
}

/// What GL has cleared, with that many samples, goes to CUDA.
fn from_framebuffer<'a>(
    bench: &'a Bench,
    samples: i32,
    names: [&'static str; 3],
) -> Vec<Route<'a>> {
    let (gl, stream) = (bench.rig.gl(), &bench.filler.stream);
    let [width, height] = [bench.width, bench.height].map(|side| side as i32);
    let color = [(glow::COLOR_ATTACHMENT0, glow::RGBA8)];
    let [scene, resolved] = [samples, 0].map(|it| gl::framebuffer(gl, &color, it, width, height));
    let draw = move |stamp: u32| unsafe {
        gl.bind_framebuffer(glow::FRAMEBUFFER, Some(scene));
        let color = stamp.to_le_bytes().map(|code| f32::from(code) / 255.0);
        gl.clear_buffer_f32_slice(glow::COLOR, 0, &color);
    };
    let [mut first, mut second, mut third] = [(); 3].map(|()| stream.alloc_zeros(1).unwrap());

    let (mut pixels, mut host) = (new_pixels(bench), vec![[0; 4]; bench.words()]);
    let plain = waited(bench, names[0], move |stamp| unsafe {
        draw(stamp);
        if samples > 0 {
            let (mask, filter) = (glow::COLOR_BUFFER_BIT, glow::NEAREST);
            gl.bind_framebuffer(glow::DRAW_FRAMEBUFFER, Some(resolved));
            gl.blit_framebuffer(0, 0, width, height, 0, 0, width, height, mask, filter);
            gl.bind_framebuffer(glow::READ_FRAMEBUFFER, Some(resolved));
        }
        let target = PixelPackData::Slice(Some(host.as_flattened_mut()));
        gl.read_pixels(0, 0, width, height, glow::RGBA, glow::UNSIGNED_BYTE, target);
        stream.memcpy_htod(&host, &mut pixels).unwrap();
        last_pixel(bench, &pixels, &mut first) == stamp.to_le_bytes()
    });

    let mut capture = bench.rig.create_capture::<Rgba8>(bench.width, bench.height).unwrap();
    let captured = waited(bench, names[1], move |stamp| {
        draw(stamp);
        let mapped = capture.map(Attachment::color(scene, 0), BottomFirst, stream).unwrap();
        last_pixel(bench, &mapped, &mut second) == stamp.to_le_bytes()
    });

    let (mut sender, mut receiver) =
        gl_to_cuda::<Pixel, ()>(&bench.fastest, bench.width, bench.height, every(2)).unwrap();
    let channel = waited(bench, names[2], move |stamp| {
        draw(stamp);
        let mut slot = sender.acquire(PATIENCE).unwrap();
        slot.capture::<Rgba8>(Attachment::color(scene, 0), BottomFirst).unwrap();
        slot.publish(()).unwrap();
        last_pixel(bench, &receiver.recv(stream, PATIENCE).unwrap(), &mut third)
            == stamp.to_le_bytes()
    });
    vec![plain, captured, channel]
}

pub fn run(bench: &Bench) -> Vec<Row> {
    let mut routes = to_texture(bench);
    routes.extend(from_framebuffer(bench, 0, ["capture-plain", "capture", "capture-channel"]));
    routes.extend(from_framebuffer(bench, 4, ["resolve-plain", "resolve", "resolve-channel"]));
    interleave(bench.count(2), routes)
}
