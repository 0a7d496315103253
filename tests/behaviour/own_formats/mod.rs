//! With no format given, a capture or an adopted texture gives what GL's own read-back gives.

mod captures;
mod textures;

use cuda_gl_interop::glow::{self, COLOR_ATTACHMENT0, HasContext};
use cuda_gl_interop::half::f16;
use cuda_gl_interop::{PictureLayout, RowOrder, Scalar};

use crate::support::gl;

const ORDERS: [RowOrder; 2] = [RowOrder::BottomFirst, RowOrder::TopFirst];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Holds {
    /// With the bits of its widest channel.
    Normalised(u32),
    Floats,
    Unsigned,
    Signed,
}
use Holds::*;

/// The channels that have a value, of each pixel of tight rows.
fn values(picture: PictureLayout, bytes: &[u8]) -> Vec<Vec<f64>> {
    let format = picture.format;
    let value = |bits: &[u8]| match (format.scalar(), format.is_normalized()) {
        (Scalar::U8, true) => f64::from(bits[0]) / 255.0,
        (Scalar::U8, false) => bits[0].into(),
        (Scalar::I8, _) => (bits[0] as i8).into(),
        (Scalar::U16, true) => f64::from(bytemuck::pod_read_unaligned::<u16>(bits)) / 65535.0,
        (Scalar::U16, false) => bytemuck::pod_read_unaligned::<u16>(bits).into(),
        (Scalar::I16, _) => bytemuck::pod_read_unaligned::<i16>(bits).into(),
        (Scalar::U32, _) => bytemuck::pod_read_unaligned::<u32>(bits).into(),
        (Scalar::I32, _) => bytemuck::pod_read_unaligned::<i32>(bits).into(),
        (Scalar::F16, _) => bytemuck::pod_read_unaligned::<f16>(bits).into(),
        _ => bytemuck::pod_read_unaligned::<f32>(bits).into(),
    };
    assert_eq!(bytes.len(), picture.byte_len().unwrap());
    let pixel = |pixel: &[u8]| {
        pixel.chunks(format.scalar().size()).take(format.channels()).map(value).collect()
    };
    bytes.chunks(format.pixel_bytes()).map(pixel).collect()
}

/// Four channels of each pixel, by a read that is given its `format`, `type` and memory.
fn read_back(holds: Holds, pixels: usize, read: impl Fn(u32, u32, &mut [u8])) -> Vec<f64> {
    fn read_as<T: bytemuck::Pod + Into<f64>>(len: usize, read: impl Fn(&mut [u8])) -> Vec<f64> {
        let mut all = vec![T::zeroed(); 4 * len];
        read(bytemuck::cast_slice_mut(&mut all));
        all.into_iter().map(Into::into).collect()
    }
    match holds {
        Normalised(..=8) => read_as::<u8>(pixels, |all| read(glow::RGBA, glow::UNSIGNED_BYTE, all))
            .into_iter()
            .map(|code| code / 255.0)
            .collect(),
        Normalised(_) | Floats => read_as::<f32>(pixels, |all| read(glow::RGBA, glow::FLOAT, all)),
        Unsigned => read_as::<u32>(pixels, |all| read(glow::RGBA_INTEGER, glow::UNSIGNED_INT, all)),
        Signed => read_as::<i32>(pixels, |all| read(glow::RGBA_INTEGER, glow::INT, all)),
    }
}

/// Whether no value is so far from GL's that it could be another of the source's codes.
fn is_close(ours: &[Vec<f64>], theirs: &[f64], holds: Holds) -> bool {
    let tolerance = if let Normalised(bits) = holds { 0.5 / f64::from(1 << bits) } else { 0.0 };
    let mut pairs =
        ours.iter().zip(theirs.chunks(4)).flat_map(|(ours, theirs)| ours.iter().zip(theirs));
    ours.len() * 4 == theirs.len() && pairs.all(|(ours, theirs)| (ours - theirs).abs() <= tolerance)
}

/// Left bound. `None` if this GL cannot draw into that.
fn scene(
    gl: &glow::Context,
    internal: u32,
    samples: Option<i32>,
    [width, height]: [i32; 2],
) -> Option<glow::Framebuffer> {
    let slot = glow::FRAMEBUFFER;
    unsafe {
        let scene = gl.create_framebuffer().ok();
        gl.bind_framebuffer(slot, scene);
        if let Some(samples) = samples {
            let storage = Some(gl::renderbuffer(gl, internal, samples, width, height));
            gl.framebuffer_renderbuffer(slot, COLOR_ATTACHMENT0, glow::RENDERBUFFER, storage);
        } else {
            let texture = Some(gl::texture(gl, internal, width, height));
            gl.framebuffer_texture_2d(slot, COLOR_ATTACHMENT0, glow::TEXTURE_2D, texture, 0);
        }
        let has_failed = gl.get_error() != 0;
        while gl.get_error() != 0 {}
        scene.filter(|_| {
            !has_failed && gl.check_framebuffer_status(slot) == glow::FRAMEBUFFER_COMPLETE
        })
    }
}
