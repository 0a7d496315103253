//! Kernels fill 64 textures of 256×256, mapped singly or as a batch, and GL reads a pixel of the last.

use cuda_gl_interop::cudarc::driver::PushKernelArg;
use cuda_gl_interop::glow::{self, HasContext, PixelPackData};
use cuda_gl_interop::{ImageShape, ImageView, RegisterFlags, RegisteredImage, format::Rgba8};

use crate::bench::Bench;
use crate::measure::{Row, interleave, route};
use crate::support::kernels::tiled;

type Images = [RegisteredImage<Rgba8>];

pub fn run(bench: &Bench) -> Vec<Row> {
    if bench.width > 256 {
        return Vec::new();
    }
    let (gl, stream, kernel) =
        (bench.rig.gl(), &bench.filler.stream, bench.rig.kernels.get("fill_surface"));
    let fill = |view: &ImageView<'_, Rgba8>, stamp: u32| {
        let (surface, mut launch) = (view.surface().unwrap(), stream.launch_builder(&kernel));
        unsafe {
            launch
                .arg(&surface)
                .arg(&bench.width)
                .arg(&bench.height)
                .arg(&stamp)
                .arg(&0u32)
                .launch(tiled(bench.width, bench.height))
        }
        .unwrap();
    };
    let singly = |images: &mut Images, stamp| {
        images.iter_mut().for_each(|image| fill(&image.map(stream).unwrap(), stamp))
    };
    let together = |images: &mut Images, stamp| {
        bench.rig.map_all(images, stream).unwrap().views().iter().for_each(|view| fill(view, stamp))
    };

    let routes = [("one-by-one", &singly as &dyn Fn(&mut Images, u32)), ("batch", &together)].map(
        |(name, fill_all)| {
            let shape = ImageShape::texture_2d(bench.width, bench.height);
            let mut images = [(); 64]
                .map(|()| bench.rig.create_image(shape, RegisterFlags::WRITE_DISCARD).unwrap());
            let framebuffer = unsafe { gl.create_framebuffer() }.ok();
            route(name, move |first| unsafe {
                gl.bind_framebuffer(glow::READ_FRAMEBUFFER, framebuffer);
                gl.framebuffer_texture_2d(
                    glow::READ_FRAMEBUFFER,
                    glow::COLOR_ATTACHMENT0,
                    glow::TEXTURE_2D,
                    images[63].gl_texture(),
                    0,
                );
                bench.time(first, 5, 1, |entry, stamp| {
                    fill_all(&mut images, stamp);
                    gl.bind_buffer(glow::PIXEL_PACK_BUFFER, Some(bench.log));
                    gl.read_pixels(
                        0,
                        0,
                        1,
                        1,
                        glow::RGBA,
                        glow::UNSIGNED_BYTE,
                        PixelPackData::BufferOffset(4 * entry),
                    );
                    gl.bind_buffer(glow::PIXEL_PACK_BUFFER, None);
                })
            })
        },
    );
    interleave(bench.count(7), routes.into())
}
