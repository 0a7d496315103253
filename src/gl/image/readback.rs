//! Pixels from an image to the host.
#![allow(unsafe_code)]

use glow::{HasContext, PixelPackData};

use super::format::supported;
use super::transfer::{can_read_as, promised};
use crate::Result;
use crate::gl::buffer::pixel_offset;
use crate::gl::{Binding, Gl, GlObject, Image, ImageTarget, Kind, Part};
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
        let is_plain = supported(self.format.internal).is_some() && !self.is_converted();
        if !is_unsure && !is_padded_texture && is_plain {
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

    /// Packs all levels into a buffer, as tight rows. Desktop GL only.
    pub(crate) fn read_into(&self, gl: Gl<'_>, buffer: &GlObject) -> Result<()> {
        let target = self.shape.target;
        let (layout, channel) = self.format.transfer();
        let _state = gl.pack_into(buffer.name())?;
        let _bound = gl.bind(target.binding(), self.object.name());
        let mut offset = 0;
        for Part { level, layer } in self.shape.parts() {
            // One call reads all layers of an array, but only one face of a cube map.
            if layer == 0 || target == ImageTarget::CubeMap {
                let start = PixelPackData::BufferOffset(pixel_offset(offset)?);
                // SAFETY: the target is a buffer, whose range GL checks.
                unsafe {
                    gl.get_tex_image(target.face(layer), level as i32, layout, channel, start)
                };
            }
            offset += self.part_bytes(level)?;
        }
        Ok(())
    }

    /// Desktop GL only.
    fn read_bound(&self, gl: Gl<'_>, part: Part, data: &mut [u8]) -> Result<()> {
        let target = self.shape.target;
        let (layout, channel) = self.format.transfer();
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
        let [width, height, depth] = self.shape.extent(part.level);
        let format = self.format;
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
            let value = half::f16::from_f32(bytemuck::pod_read_unaligned(from));
            to.copy_from_slice(&value.to_ne_bytes());
        } else {
            // Every CUDA host is little-endian.
            to.copy_from_slice(&from[..to.len()]);
        }
    }
}
