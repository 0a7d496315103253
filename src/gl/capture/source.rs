//! What GL can tell about an attachment, and how it can be read.

use super::attached::{Attached, point_parameter};
use super::attachment::{Aspect, Attachment, refuse};
use crate::gl::image::format::{holding, supported};
use crate::gl::image::targets::has_target;
use crate::gl::image::transfer::can_read_as;
use crate::gl::{Gl, ImageTarget};
use crate::layout::{Class, PixelFormat, Scalar};
use crate::{Error, Result};

/// Asks about an attachment of the framebuffer that is bound for reading.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub gl: Gl<'a>,
    pub point: u32,
    pub aspect: Aspect,
    /// Such as `GL_TEXTURE`.
    object_type: u32,
    pub attached: Option<Attached>,
    /// Only where a shader may read in place.
    pub label: Option<u64>,
    /// Of colour, if GL can tell it.
    pub stored_format: Option<u32>,
    /// What its channels hold, such as `GL_FLOAT`.
    component: u32,
}

impl<'a> Source<'a> {
    pub(super) fn new(gl: Gl<'a>, attachment: Attachment) -> Result<Self> {
        let aspect = attachment.aspect;
        let mut source = Self::at(gl, attachment.point(gl)?, aspect);
        if source.object_type == glow::NONE {
            return Err(refuse("nothing is attached there"));
        }
        source.check_one_layer()?;
        source.label = source.attached.and_then(|attached| attached.label(gl));
        if let Aspect::Color(_) = aspect {
            let names = [glow::RENDERBUFFER_INTERNAL_FORMAT, glow::TEXTURE_INTERNAL_FORMAT];
            source.stored_format = source.storage_parameter(names);
        }
        source.component = source.component_type();
        Ok(source)
    }

    /// NVIDIA's GL answers with an error for a signed normalised attachment. The stored format only
    /// warns of that, since it may be that of another object with the same name.
    fn component_type(self) -> u32 {
        let gl = self.gl;
        let may_be_refused =
            matches!(self.stored_format, Some(glow::R8_SNORM..=glow::RGBA16_SNORM));
        if may_be_refused && !gl.features().reports_errors {
            return glow::SIGNED_NORMALIZED;
        }
        let _pending = gl.set_error_aside();
        let _quiet = may_be_refused.then(|| gl.without_debug_output());
        let component = self.get(glow::FRAMEBUFFER_ATTACHMENT_COMPONENT_TYPE);
        match (gl.take_error(), self.aspect) {
            (glow::INVALID_OPERATION, Aspect::Color(_)) => glow::SIGNED_NORMALIZED,
            _ => component,
        }
    }

    /// With no word on its format.
    fn at(gl: Gl<'a>, point: u32, aspect: Aspect) -> Self {
        let object_type = point_parameter(gl, point, glow::FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE);
        let attached = Attached::at(gl, point, object_type);
        Self {
            gl,
            point,
            aspect,
            object_type,
            attached,
            label: None,
            stored_format: None,
            component: glow::NONE,
        }
    }

    fn storage_parameter(self, names: [u32; 2]) -> Option<u32> {
        self.attached?.parameter(self.gl, names, || self.may_be_2d())
    }

    /// The width and height, if GL can tell them.
    pub(super) fn size(self) -> Option<[u32; 2]> {
        let width = self.storage_parameter([glow::RENDERBUFFER_WIDTH, glow::TEXTURE_WIDTH])?;
        let height = self.storage_parameter([glow::RENDERBUFFER_HEIGHT, glow::TEXTURE_HEIGHT])?;
        Some([width, height])
    }

    fn is_layered(self) -> bool {
        self.gl.features().layered_framebuffers
            && self.object_type == glow::TEXTURE
            && self.get(glow::FRAMEBUFFER_ATTACHMENT_LAYERED) != 0
    }

    /// Refuses an attachment of several layers, of which GL would read only the first.
    fn check_one_layer(self) -> Result<()> {
        if !self.is_layered() {
            return Ok(());
        }
        // A 2D texture has no layers, so it has only taken a deleted attachment's name.
        let hides_layers = |it: Attached| {
            let targets = [ImageTarget::CubeMap, ImageTarget::Texture2d];
            targets.into_iter().any(|target| has_target(self.gl, it.name, target))
        };
        if !self.attached.is_some_and(hides_layers)
            && self.storage_parameter([glow::NONE, glow::TEXTURE_DEPTH]) == Some(1)
        {
            return Ok(());
        }
        Err(refuse(
            "it has several layers, and GL would read only the first; attach one layer, adopt the \
             texture, or draw into a render target",
        ))
    }

    fn color_bits(self) -> [u32; 4] {
        use glow::*;
        let sizes = [
            FRAMEBUFFER_ATTACHMENT_RED_SIZE,
            FRAMEBUFFER_ATTACHMENT_GREEN_SIZE,
            FRAMEBUFFER_ATTACHMENT_BLUE_SIZE,
            FRAMEBUFFER_ATTACHMENT_ALPHA_SIZE,
        ];
        sizes.map(|size| self.get(size))
    }

    fn is_srgb(self) -> bool {
        self.get(glow::FRAMEBUFFER_ATTACHMENT_COLOR_ENCODING) == glow::SRGB
    }

    /// The smallest format that holds every value of the attachment.
    pub(super) fn own_format(self) -> Result<PixelFormat> {
        let format = match self.aspect {
            Aspect::Depth => Some(PixelFormat::R32F),
            Aspect::Stencil => Some(PixelFormat::R8UI),
            Aspect::Color(_) if self.component == glow::SIGNED_NORMALIZED => {
                let channels = self.color_bits().into_iter().filter(|&bits| bits > 0).count();
                PixelFormat::find(Class::Float, Scalar::F32, channels)
            }
            Aspect::Color(_) => holding(self.component, self.color_bits(), self.is_srgb()),
        };
        let format =
            format.ok_or_else(|| refuse("GL does not say what it holds; give a format"))?;
        if self.gl.features().is_es && self.transfer(format).is_err() {
            // GLES promises only one way to read each kind of attachment.
            let widest = match format.class {
                Class::Unorm | Class::Srgb if format.scalar() != Scalar::U8 => format,
                Class::Unorm | Class::Srgb => PixelFormat::RGBA8,
                Class::Uint => PixelFormat::RGBA32UI,
                Class::Sint => PixelFormat::RGBA32I,
                Class::Float => PixelFormat::RGBA32F,
            };
            return Ok(widest);
        }
        Ok(format)
    }

    /// As far as GL tells. Trying to bind any other texture would reach the application's debug callback.
    fn may_be_2d(self) -> bool {
        self.get(glow::FRAMEBUFFER_ATTACHMENT_TEXTURE_CUBE_MAP_FACE) == 0
            && self.get(glow::FRAMEBUFFER_ATTACHMENT_TEXTURE_LAYER) == 0
            && self.gl.integer(glow::SAMPLE_BUFFERS) == 0
            && !self.is_layered()
    }

    pub(super) fn is_2d_texture(self, texture: Attached) -> bool {
        self.may_be_2d() && has_target(self.gl, texture.name, ImageTarget::Texture2d)
    }

    fn get(self, name: u32) -> u32 {
        point_parameter(self.gl, self.point, name)
    }

    /// Of a framebuffer that is not the window's, this one among them.
    pub(super) fn all_attachments(self) -> impl Iterator<Item = Self> {
        let count = self.gl.integer(glow::MAX_COLOR_ATTACHMENTS) as usize;
        let colors = (glow::COLOR_ATTACHMENT0..).take(count);
        let all =
            colors.chain([glow::DEPTH_ATTACHMENT, glow::STENCIL_ATTACHMENT]).map(move |point| {
                if point == self.point { self } else { Self::at(self.gl, point, self.aspect) }
            });
        all.filter(|each| each.object_type != glow::NONE)
    }

    /// The `format` and `type` that read it as `format`.
    pub(super) fn transfer(self, format: PixelFormat) -> Result<(u32, u32)> {
        let (layout, channel) = format.transfer();
        let is_es = self.gl.features().is_es;
        match (self.aspect, format.internal) {
            (Aspect::Stencil, _) if is_es => {
                Err(Error::Unsupported("GLES cannot read stencil".into()))
            }
            (Aspect::Depth, glow::R32F | glow::R16) => Ok((glow::DEPTH_COMPONENT, channel)),
            (Aspect::Depth, _) => Err(format.refuse("Capture depth as R32F or R16.")),
            (Aspect::Stencil, glow::R8UI) => Ok((glow::STENCIL_INDEX, channel)),
            (Aspect::Stencil, _) => Err(format.refuse("Capture stencil as R8Ui.")),
            (Aspect::Color(_), _) => {
                let (class, fits, kind) = match self.component {
                    glow::UNSIGNED_INT => {
                        (Class::Uint, format.class == Class::Uint, "unsigned integers")
                    }
                    glow::INT => (Class::Sint, format.class == Class::Sint, "signed integers"),
                    glow::FLOAT => (Class::Float, !format.is_integer(), "floats"),
                    _ => (Class::Unorm, !format.is_integer(), "normalised values"),
                };
                if !fits {
                    Err(format.refuse(format!(
                        "The attachment holds {kind}; capture it in a format of that kind."
                    )))
                } else if is_es && self.component == glow::SIGNED_NORMALIZED {
                    Err(format.refuse("GLES cannot convert a signed normalised attachment."))
                } else if !can_read_as(self.gl, format, class) {
                    Err(format.refuse(
                        "This GLES context cannot read the attachment so; use four channels.",
                    ))
                } else {
                    Ok((layout, channel))
                }
            }
        }
    }

    /// Whether reading it as `format` keeps each channel's bits, which GL does on the GPU.
    pub(super) fn has_channels_of(self, format: PixelFormat) -> bool {
        let size = match self.aspect {
            _ if self.component == glow::SIGNED_NORMALIZED => return false,
            Aspect::Color(_) => glow::FRAMEBUFFER_ATTACHMENT_RED_SIZE,
            Aspect::Depth => glow::FRAMEBUFFER_ATTACHMENT_DEPTH_SIZE,
            Aspect::Stencil => return true,
        };
        self.get(size) as usize == 8 * format.channel_bytes()
            && (self.component == glow::FLOAT) == (format.class == Class::Float)
    }

    /// The format in which a blit leaves the bits that reading it as `format` gives, if there is one.
    pub(super) fn blit_format(self, format: PixelFormat) -> Option<PixelFormat> {
        let Aspect::Color(_) = self.aspect else { return None };
        let is_rgba8 = matches!(format.class, Class::Unorm | Class::Srgb)
            && (format.stored_channels(), format.channel_bytes()) == (4, 1);
        // Drivers differ in when a blit decodes sRGB, and in how it narrows integers. NVIDIA's copies
        // the bits of signed normalised channels.
        if self.component == glow::SIGNED_NORMALIZED {
            None
        } else if self.is_srgb() {
            supported(glow::SRGB8_ALPHA8).filter(|_| is_rgba8)
        } else if self.get(glow::FRAMEBUFFER_ATTACHMENT_RED_SIZE) == 0 {
            None
        } else if is_rgba8 {
            supported(glow::RGBA8)
        } else {
            Some(format.unpadded()).filter(|_| !format.is_integer() || self.has_channels_of(format))
        }
    }

    /// The format of a renderbuffer that a blit can copy this attachment to, unchanged.
    pub(super) fn internal_format(self) -> Result<u32> {
        use glow::*;
        let found = if self.component == SIGNED_NORMALIZED {
            None
        } else if let Aspect::Color(_) = self.aspect {
            color_format(self.color_bits(), self.component, self.is_srgb())
        } else {
            // The window's depth and stencil are asked for one by one, but blit together.
            let in_window = matches!(self.point, DEPTH | STENCIL);
            let side = |point| if in_window { Self::at(self.gl, point, self.aspect) } else { self };
            let bits = |side: Self, name| if side.object_type == NONE { 0 } else { side.get(name) };
            let depth = bits(side(DEPTH), FRAMEBUFFER_ATTACHMENT_DEPTH_SIZE);
            match (depth, bits(side(STENCIL), FRAMEBUFFER_ATTACHMENT_STENCIL_SIZE)) {
                (0, 8) => Some(STENCIL_INDEX8),
                (16, 0) => Some(DEPTH_COMPONENT16),
                (24, 0) => Some(DEPTH_COMPONENT24),
                (24, 8) => Some(DEPTH24_STENCIL8),
                (32, 0) if self.component == FLOAT => Some(DEPTH_COMPONENT32F),
                (32, 0) => Some(DEPTH_COMPONENT32),
                (32, 8) => Some(DEPTH32F_STENCIL8),
                _ => None,
            }
        };
        found.ok_or_else(|| refuse("its format cannot be resolved or turned over; capture it single-sampled and bottom first"))
    }
}

fn color_format(bits: [u32; 4], component: u32, is_srgb: bool) -> Option<u32> {
    use glow::*;
    let by_channels = match (component, bits) {
        (UNSIGNED_NORMALIZED, [8, 8, 8, _]) if is_srgb => return Some(SRGB8_ALPHA8),
        (UNSIGNED_NORMALIZED, [10, 10, 10, 2]) => return Some(RGB10_A2),
        (UNSIGNED_NORMALIZED, [10, 10, 10, 0]) => return Some(RGB10),
        (UNSIGNED_NORMALIZED, [5, 6, 5, 0]) => return Some(RGB565),
        (UNSIGNED_INT, [10, 10, 10, 2]) => return Some(RGB10_A2UI),
        (FLOAT, [11, 11, 10, 0]) => return Some(R11F_G11F_B10F),
        (UNSIGNED_NORMALIZED, [8, ..]) => [R8, RG8, RGB8, RGBA8],
        (UNSIGNED_NORMALIZED, [16, ..]) => [R16, RG16, RGB16, RGBA16],
        (FLOAT, [16, ..]) => [R16F, RG16F, RGB16F, RGBA16F],
        (FLOAT, [32, ..]) => [R32F, RG32F, RGB32F, RGBA32F],
        (UNSIGNED_INT, [8, ..]) => [R8UI, RG8UI, RGB8UI, RGBA8UI],
        (UNSIGNED_INT, [16, ..]) => [R16UI, RG16UI, RGB16UI, RGBA16UI],
        (UNSIGNED_INT, [32, ..]) => [R32UI, RG32UI, RGB32UI, RGBA32UI],
        (INT, [8, ..]) => [R8I, RG8I, RGB8I, RGBA8I],
        (INT, [16, ..]) => [R16I, RG16I, RGB16I, RGBA16I],
        (INT, [32, ..]) => [R32I, RG32I, RGB32I, RGBA32I],
        _ => return None,
    };
    Some(by_channels[bits.iter().filter(|&&size| size > 0).count() - 1])
}
