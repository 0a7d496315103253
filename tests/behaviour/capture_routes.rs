//! A capture has several ways to its pixels. All give the same bytes.

use std::cell::RefCell;
use std::collections::HashMap;

use cuda_gl_interop::channel::{ChannelOptions, gl_to_cuda};
use cuda_gl_interop::cudarc::driver::DeviceRepr;
use cuda_gl_interop::format::{R32F, Rgba8, Rgba16F};
use cuda_gl_interop::glow::{self, COLOR_ATTACHMENT0, HasContext};
use cuda_gl_interop::{Attachment, ContextKind, Pixel, RowOrder};

use crate::support::{PATIENCE, Rig, each_channel_route, each_route_in, gl};

/// 4×2 pixels with values that conversions round, clamp or drop. A renderbuffer is multisampled.
fn source(gl: &glow::Context, internal: u32, is_texture: bool) -> Option<Attachment> {
    let values = [0.3, -0.7, 1.0, 0.5, 2.5, 1e-40, 0.0021, 7e4, 0.9, 0.1, 0.66];
    unsafe {
        let (scene, slot) = (gl.create_framebuffer().unwrap(), glow::FRAMEBUFFER);
        gl.bind_framebuffer(slot, Some(scene));
        if is_texture {
            let texture = gl.create_texture().ok();
            gl.bind_texture(glow::TEXTURE_2D, texture);
            gl.tex_storage_2d(glow::TEXTURE_2D, 1, internal, 4, 2);
            gl.framebuffer_texture_2d(slot, COLOR_ATTACHMENT0, glow::TEXTURE_2D, texture, 0);
        } else {
            let storage = Some(gl::renderbuffer(gl, internal, 4, 4, 2));
            gl.framebuffer_renderbuffer(slot, COLOR_ATTACHMENT0, glow::RENDERBUFFER, storage);
        }
        if gl.get_error() != 0 || gl.check_framebuffer_status(slot) != glow::FRAMEBUFFER_COMPLETE {
            return None;
        }
        gl.enable(glow::SCISSOR_TEST);
        for (at, color) in (0..).zip(values.windows(4)) {
            gl.scissor(at % 4, at / 4, 1, 1);
            gl.clear_buffer_f32_slice(glow::COLOR, 0, color);
        }
        gl.disable(glow::SCISSOR_TEST);
        Some(Attachment::color(scene, 0))
    }
}

/// Bottom first, by a capture and by a slot in each order.
fn ways<P: Pixel<Element: DeviceRepr>>(
    rig: &Rig,
    source: Attachment,
    [width, height]: [u32; 2],
) -> Vec<(String, Vec<u8>)> {
    let (mut sender, mut receiver) =
        gl_to_cuda::<P::Element, ()>(rig, width, height, ChannelOptions::new()).unwrap();
    let mut seen = Vec::new();
    for order in [RowOrder::BottomFirst, RowOrder::TopFirst] {
        let mut slot = sender.try_acquire().unwrap().unwrap();
        let sent = slot.capture::<P>(source, order).and_then(|()| slot.publish(())).map(|_| {
            sender.flush(PATIENCE).unwrap();
            rig.stream.clone_dtoh(&receiver.recv(&rig.stream, PATIENCE).unwrap()).unwrap()
        });
        let captured = gl::capture::<P>(rig, source, [width, height], order);
        for (way, pixels) in [("slot", sent), ("capture", captured)] {
            assert_eq!(unsafe { rig.gl().get_error() }, 0, "{source:?}, {order:?}");
            let Ok(pixels) = pixels else { continue };
            let mut rows: Vec<_> = pixels.chunks(width as usize).collect();
            if order == RowOrder::TopFirst {
                rows.reverse();
            }
            let way = format!("{:?} {way} {order:?}", sender.route());
            seen.push((way, bytemuck::cast_slice(&rows.concat()).to_vec()));
        }
    }
    seen
}

#[test]
fn every_way_gives_the_same_bytes() {
    use glow::{R11F_G11F_B10F, RGB8, RGB10_A2, RGBA8_SNORM, RGBA32F, SRGB8_ALPHA8};
    let first = RefCell::new(HashMap::new());
    each_channel_route(|rig| {
        let mut wrong = Vec::new();
        // The last is larger than the source, which passes where GL cannot tell a texture's size.
        for (is_texture, size) in [(false, [4, 2]), (true, [4, 2]), (true, [5, 3])] {
            for internal in [RGB8, SRGB8_ALPHA8, RGBA8_SNORM, RGB10_A2, R11F_G11F_B10F, RGBA32F] {
                let Some(source) = source(rig.gl(), internal, is_texture) else { continue };
                let targets = [ways::<Rgba8>, ways::<Rgba16F>, ways::<R32F>];
                for (target, ways) in targets.into_iter().enumerate() {
                    let what = format!("{internal:#x} as {target}, {is_texture}, {size:?}");
                    for (way, bytes) in ways(rig, source, size) {
                        let mut first = first.borrow_mut();
                        let wanted = first.entry(what.clone()).or_insert(bytes.clone());
                        if bytes != *wanted {
                            wrong.push(format!("{what}, by {way}: {bytes:?}, not {wanted:?}"));
                        }
                    }
                }
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    });
}

#[test]
fn negative_values_become_zero_in_a_normalised_format() {
    each_route_in(ContextKind::Core, |rig| {
        for internal in [glow::RGBA8_SNORM, glow::RGBA32F] {
            let source = source(rig.gl(), internal, true).unwrap();
            let seen = ways::<Rgba8>(rig, source, [1, 1]);
            let is_right =
                |(_, pixel): &(_, Vec<u8>)| pixel[0].abs_diff(77) < 2 && pixel[1..3] == [0, 255];
            assert!(seen.len() >= 2 && seen.iter().all(is_right), "{internal:#x}: {seen:?}");
        }
    });
}
