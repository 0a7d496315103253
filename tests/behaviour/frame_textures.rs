//! A frame's texture, at sizes where a shader uploads it.

use cuda_gl_interop::channel::{ChannelOptions, cuda_to_gl_planes};
use cuda_gl_interop::glow::{self, HasContext, TEXTURE_2D};
use cuda_gl_interop::{ContextKind, FrameLayout, PixelFormat, RowOrder, TensorLayout};

use crate::support::{PATIENCE, Rig, each_channel_route, each_route_in, eventually, gl, is_gles};

const SIZE: [usize; 2] = [301, 223];

/// The texture's own bytes, by GL.
fn stored(
    gl: &glow::Context,
    texture: glow::Texture,
    transfer: (u32, u32),
    bytes: usize,
) -> Vec<u8> {
    let mut seen = vec![0; bytes];
    unsafe {
        let scene = gl.create_framebuffer().unwrap();
        gl.bind_framebuffer(glow::FRAMEBUFFER, Some(scene));
        gl.framebuffer_texture_2d(
            glow::FRAMEBUFFER,
            glow::COLOR_ATTACHMENT0,
            TEXTURE_2D,
            Some(texture),
            0,
        );
        gl.pixel_store_i32(glow::PACK_ALIGNMENT, 1);
        let [width, height] = SIZE.map(|side| side as i32);
        let target = glow::PixelPackData::Slice(Some(&mut seen));
        gl.read_pixels(0, 0, width, height, transfer.0, transfer.1, target);
        gl.delete_framebuffer(scene);
    }
    seen
}

/// Sends three frames, and calls `between` with the texture after each.
fn check(rig: &Rig, format: PixelFormat, transfer: (u32, u32), between: impl Fn(glow::Texture)) {
    let row_bytes = SIZE[0] * format.pixel_bytes();
    for order in [RowOrder::TopFirst, RowOrder::BottomFirst] {
        let plane = TensorLayout::new(format.scalar(), &[SIZE[1], SIZE[0], format.channels()]);
        let plane = plane.unwrap().with_row_order(order);
        let layout = FrameLayout::new([("first", plane), ("second", plane)]).unwrap();
        let (mut sender, mut receiver) =
            cuda_to_gl_planes::<()>(rig, &layout, ChannelOptions::new()).unwrap();
        for round in 0..3 {
            // No float is a NaN.
            let mut random = fastrand::Rng::with_seed(round);
            let sent: Vec<u8> = (0..row_bytes * SIZE[1]).map(|_| random.u8(1..0x7c)).collect();
            let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
            rig.stream.memcpy_htod(&sent, &mut slot.plane_mut::<u8>("second").unwrap()).unwrap();
            let sequence = slot.publish(()).unwrap();
            let texture = eventually(|| {
                let mut frame =
                    receiver.latest().unwrap().filter(|it| it.sequence() == sequence)?;
                Some(frame.plane_texture_as("second", Some(format), RowOrder::BottomFirst).unwrap())
            });
            let mut rows: Vec<_> = sent.chunks(row_bytes).collect();
            if order == RowOrder::TopFirst {
                rows.reverse();
            }
            assert!(
                stored(rig.gl(), texture, transfer, sent.len()) == rows.concat(),
                "{format} {order:?}"
            );
            between(texture);
        }
    }
}

#[test]
fn every_size_of_pixel_arrives_in_either_row_order() {
    use glow::*;
    let formats = [
        (PixelFormat::RGBA8, (RGBA, UNSIGNED_BYTE)),
        (PixelFormat::SRGB8_ALPHA8, (RGBA, UNSIGNED_BYTE)),
        (PixelFormat::RGBA32UI, (RGBA_INTEGER, UNSIGNED_INT)),
        (PixelFormat::R8, (RED, UNSIGNED_BYTE)),
        (PixelFormat::RG8I, (RG_INTEGER, BYTE)),
        (PixelFormat::R32F, (RED, FLOAT)),
        (PixelFormat::RGBA16F, (RGBA, HALF_FLOAT)),
    ];
    // GLES cannot read the others back.
    let formats = &formats[..if is_gles() { 3 } else { formats.len() }];
    each_channel_route(|rig| {
        formats.iter().for_each(|&(format, transfer)| check(rig, format, transfer, |_| ()));
    });
}

#[test]
fn a_texture_that_lacks_the_mipmaps_that_it_asks_for_is_still_filled() {
    each_channel_route(|rig| unsafe {
        let gl = rig.gl();
        let has_images = (gl.version().major, gl.version().minor) >= (4, 2);
        let theirs = gl::texture(gl, glow::RGBA32F, 1, 1);
        if has_images {
            gl.bind_image_texture(0, Some(theirs), 0, false, 0, glow::READ_ONLY, glow::RGBA32F);
        }
        check(rig, PixelFormat::RGBA8, (glow::RGBA, glow::UNSIGNED_BYTE), |texture| {
            gl.bind_texture(TEXTURE_2D, Some(texture));
            let filter = gl.get_tex_parameter_i32(TEXTURE_2D, glow::TEXTURE_MIN_FILTER) as u32;
            assert_ne!(filter, glow::NEAREST);
            gl.tex_parameter_i32(
                TEXTURE_2D,
                glow::TEXTURE_MIN_FILTER,
                glow::LINEAR_MIPMAP_LINEAR as i32,
            );
            if has_images {
                let names = [
                    glow::IMAGE_BINDING_NAME,
                    glow::IMAGE_BINDING_ACCESS,
                    glow::IMAGE_BINDING_FORMAT,
                ];
                let unit = names.map(|name| gl.get_parameter_indexed_i32(name, 0) as u32);
                assert_eq!(unit, [theirs.0.get(), glow::READ_ONLY, glow::RGBA32F]);
            }
        });
    });
}

#[test]
fn a_texture_that_generates_its_mipmaps_gets_those_of_each_frame() {
    const GENERATE_MIPMAP: u32 = 0x8191;
    each_route_in(ContextKind::Compatibility, |rig| unsafe {
        let gl = rig.gl();
        for order in [RowOrder::BottomFirst, RowOrder::TopFirst] {
            let plane = TensorLayout::new(PixelFormat::RGBA8.scalar(), &[256, 256, 4]);
            let layout = FrameLayout::new([("color", plane.unwrap().with_row_order(order))]);
            let (mut sender, mut receiver) =
                cuda_to_gl_planes::<()>(rig, &layout.unwrap(), ChannelOptions::new()).unwrap();
            for value in [10, 20, 30] {
                let mut slot = sender.acquire(&rig.stream, PATIENCE).unwrap();
                let sent = vec![value; 256 * 256 * 4];
                rig.stream.memcpy_htod(&sent, &mut slot.plane_mut::<u8>("color").unwrap()).unwrap();
                let sequence = slot.publish(()).unwrap();
                let texture = eventually(|| {
                    let mut frame =
                        receiver.latest().unwrap().filter(|it| it.sequence() == sequence)?;
                    Some(frame.plane_texture_as("color", None, RowOrder::BottomFirst).unwrap())
                });
                gl.bind_texture(TEXTURE_2D, Some(texture));
                if value == 10 {
                    gl.generate_mipmap(TEXTURE_2D);
                    gl.tex_parameter_i32(TEXTURE_2D, GENERATE_MIPMAP, 1);
                }
                let mut last = [0; 4];
                let target = glow::PixelPackData::Slice(Some(&mut last));
                gl.get_tex_image(TEXTURE_2D, 8, glow::RGBA, glow::UNSIGNED_BYTE, target);
                assert_eq!(last, [value; 4], "{order:?}");
            }
        }
    });
}
