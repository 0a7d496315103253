//! Pixels from an image to the host.
#![allow(unsafe_code)]

use glow::{HasContext, PixelPackData};

use super::format::legacy;
use super::transfer::{can_read_as, promised};
use super::{Binding, Gl, GlObject, Image, ImageTarget, Kind, Part};
use crate::Result;
use crate::layout::element::{element_count, zeroed};
use crate::layout::{Class, PixelFormat};

impl Image {
    /// Reads tight rows, bottom first.
    pub(crate) fn read(&self, gl: Gl<'_>, part: Part, data: &mut [u8]) -> Result<()> {
        self.check_len(part, data.len())?;
        let _state = gl.pack_into(0)?;
        let target = self.shape.target;
        // A framebuffer refuses some old and some RGB formats, and the later levels of an unfinished mip chain.
        let is_unsure = part.level > 0 && !self.object.is_owned();
        let is_padded_texture =
            self.format.is_padded() && target != ImageTarget::Renderbuffer && !gl.features().is_es;
        if !is_unsure && !is_padded_texture && legacy(self.format.internal).is_none() {
            return self.read_attached(gl, part, data);
        }
        let _bound = gl.bind(target.binding(), self.object.name());
        if !gl.features().is_es {
            return self.read_bound(gl, part, data);
        }
        let last = self.shape.levels as i32 - 1;
        let _finished = gl.with_texture_parameter(target.gl_enum(), glow::TEXTURE_MAX_LEVEL, last);
        self.read_attached(gl, part, data)
    }

    /// Desktop GL only.
    fn read_bound(&self, gl: Gl<'_>, part: Part, data: &mut [u8]) -> Result<()> {
        let (target, (layout, channel)) = (self.shape.target, self.format.transfer());
        let read = |all: &mut [u8]| {
            let all = PixelPackData::Slice(Some(all));
            // SAFETY: rows are tight, and the slice holds every layer of the level that this names.
            unsafe {
                gl.get_tex_image(target.face(part.layer), part.level as i32, layout, channel, all)
            }
        };
        if target != ImageTarget::Array2d {
            read(data);
            return Ok(());
        }
        let [width, height, _] = self.shape.extent(part.level);
        let sides = [width, height, self.shape.layers, self.format.pixel_bytes() as u32];
        let mut layers = zeroed(element_count::<u8>(&sides)?)?;
        read(&mut layers);
        data.copy_from_slice(&layers[part.layer as usize * data.len()..][..data.len()]);
        Ok(())
    }

    fn read_attached(&self, gl: Gl<'_>, part: Part, data: &mut [u8]) -> Result<()> {
        let ([width, height, depth], format) = (self.shape.extent(part.level), self.format);
        let framebuffer = GlObject::create(gl, Kind::Framebuffer)?;
        let _bound = gl.bind(Binding::ReadFramebuffer, framebuffer.name());
        let read = |(layout, channel), pixels: &mut [u8]| {
            let pixels = PixelPackData::Slice(Some(pixels));
            // SAFETY: rows are tight, and each caller's slice has exactly that many bytes.
            unsafe { gl.read_pixels(0, 0, width as i32, height as i32, layout, channel, pixels) }
        };
        let slice_bytes = data.len() / depth as usize;
        for (slice, z) in data.chunks_exact_mut(slice_bytes).zip(0..) {
            self.attach_slice(gl, glow::READ_FRAMEBUFFER, Part { layer: part.layer + z, ..part })?;
            if can_read_as(gl, format, format.class) {
                read(format.transfer(), slice);
                continue;
            }
            let (transfer, channel_bytes) = match format.class {
                Class::Unorm | Class::Srgb => {
                    ((glow::RGBA, format.transfer().1), format.channel_bytes())
                }
                class => (promised(class), 4),
            };
            let mut wide = zeroed(element_count::<u8>(&[width, height, 4, channel_bytes as u32])?)?;
            read(transfer, &mut wide);
            narrow(&wide, channel_bytes, format, slice);
        }
        Ok(())
    }
}

/// Turns pixels of four channels, each of `wide_bytes`, back into the `format` that they were read from.
fn narrow(wide: &[u8], wide_bytes: usize, format: PixelFormat, data: &mut [u8]) {
    let pixels = wide.chunks_exact(4 * wide_bytes);
    let channels =
        pixels.flat_map(|pixel| pixel.chunks_exact(wide_bytes).take(format.stored_channels()));
    for (from, to) in channels.zip(data.chunks_exact_mut(format.channel_bytes())) {
        if format.class == Class::Float && to.len() == 2 {
            to.copy_from_slice(&half_bits(bytemuck::pod_read_unaligned(from)).to_ne_bytes());
        } else {
            // Every CUDA host is little-endian.
            to.copy_from_slice(&from[..to.len()]);
        }
    }
}

/// For a value that a half float holds exactly.
fn half_bits(value: f32) -> u16 {
    let (bits, size) = (value.to_bits(), value.abs());
    let rest = if !size.is_finite() {
        0x7c00 | bits >> 13 & 0x3ff
    } else if size < 1.0 / 16384.0 {
        (size * 16_777_216.0) as u32
    } else {
        (size.to_bits() >> 13) - ((127 - 15) << 10)
    };
    (bits >> 16 & 0x8000 | rest) as u16
}

#[cfg(test)]
mod tests {
    #[test]
    fn half_floats() {
        let values =
            [0.0, -2.0, 65504.0, 1.0 / 16384.0, 3.0 / 16_777_216.0, f32::NEG_INFINITY, f32::NAN];
        assert_eq!(values.map(super::half_bits), [0, 0xc000, 0x7bff, 0x400, 3, 0xfc00, 0x7e00]);
    }
}
