//! What GL calls each pixel format, and the formats that CUDA cannot share.

use crate::Error;
use crate::layout::{Class, PixelFormat, Scalar};

impl PixelFormat {
    /// The `format` and `type` of a pixel transfer that changes no bit.
    pub(crate) fn transfer(self) -> (u32, u32) {
        let layout = match (self.stored_channels(), self.is_integer()) {
            _ if is_depth(self.internal) => glow::DEPTH_COMPONENT,
            (1, false) => glow::RED,
            (2, false) => glow::RG,
            (_, false) => glow::RGBA,
            (1, true) => glow::RED_INTEGER,
            (2, true) => glow::RG_INTEGER,
            (_, true) => glow::RGBA_INTEGER,
        };
        let layout = legacy(self.internal).map_or(layout, |(_, layout)| layout);
        let channel = match (self.class, self.channel_bytes()) {
            (Class::Float, 2) => glow::HALF_FLOAT,
            (Class::Float, _) => glow::FLOAT,
            (Class::Sint, 1) => glow::BYTE,
            (Class::Sint, 2) => glow::SHORT,
            (Class::Sint, _) => glow::INT,
            (_, 1) => glow::UNSIGNED_BYTE,
            (_, 2) => glow::UNSIGNED_SHORT,
            (_, _) => glow::UNSIGNED_INT,
        };
        (layout, channel)
    }

    /// The `CUarray_format` of a channel.
    pub(crate) fn array_format(self) -> u32 {
        let width = self.channel_bytes().ilog2();
        match self.class {
            Class::Unorm | Class::Srgb | Class::Uint => 0x01 + width,
            Class::Sint => 0x08 + width,
            Class::Float => 0x10 * width,
        }
    }
}

pub(crate) fn is_depth(internal: u32) -> bool {
    use glow::*;
    matches!(
        internal,
        DEPTH_COMPONENT | DEPTH_COMPONENT16
            ..=DEPTH_COMPONENT32
                | DEPTH_COMPONENT32F
                | DEPTH_STENCIL
                | DEPTH24_STENCIL8
                | DEPTH32F_STENCIL8
    )
}

/// The smallest format that holds every value of channels with these bits, whose type is
/// `component`, such as `GL_FLOAT`.
pub(in crate::gl) fn holding(component: u32, bits: [u32; 4], is_srgb: bool) -> Option<PixelFormat> {
    let channels = 1 + bits.iter().rposition(|&size| size > 0)?;
    let widest = bits.into_iter().max()?;
    let (class, scalar) = match (component, widest) {
        (glow::UNSIGNED_NORMALIZED, ..=8) if is_srgb => (Class::Srgb, Scalar::U8),
        (glow::UNSIGNED_NORMALIZED, ..=8) => (Class::Unorm, Scalar::U8),
        (glow::UNSIGNED_NORMALIZED, ..=16) => (Class::Unorm, Scalar::U16),
        (glow::FLOAT, ..=16) => (Class::Float, Scalar::F16),
        (glow::UNSIGNED_INT, ..=8) => (Class::Uint, Scalar::U8),
        (glow::UNSIGNED_INT, ..=16) => (Class::Uint, Scalar::U16),
        (glow::UNSIGNED_INT, _) => (Class::Uint, Scalar::U32),
        (glow::INT, ..=8) => (Class::Sint, Scalar::I8),
        (glow::INT, ..=16) => (Class::Sint, Scalar::I16),
        (glow::INT, _) => (Class::Sint, Scalar::I32),
        _ => (Class::Float, Scalar::F32),
    };
    PixelFormat::find(class, scalar, channels).or(PixelFormat::find(Class::Unorm, scalar, channels))
}

macro_rules! refused {
    ($($($internal:ident)|* => $advice:expr,)*) => {
        &[$($((glow::$internal, concat!("GL_", stringify!($internal)), $advice),)*)*]
    };
}

const REFUSED: &[(u32, &str, &str)] = refused! {
    RGB | SRGB | RGB16 | RGB16F | RGB8UI | RGB16UI | RGB32UI | RGB8I | RGB16I | RGB32I =>
        "Of the formats with three channels, CUDA takes only RGB8, SRGB8 and RGB32F. Use the RGBA form, or read it with a `Capture`.",
    DEPTH_COMPONENT | DEPTH_COMPONENT16 | DEPTH_COMPONENT24 | DEPTH_COMPONENT32 | DEPTH_COMPONENT32F
    | DEPTH_STENCIL | DEPTH24_STENCIL8 | DEPTH32F_STENCIL8 | STENCIL_INDEX8 =>
        "CUDA cannot register depth or stencil. Attach it to a framebuffer and read it with a `Capture`.",
    RGB10_A2 | RGB10_A2UI | R11F_G11F_B10F | RGB9_E5 | RGB565 | RGB5_A1 | RGBA4 =>
        "CUDA cannot register packed formats. Use RGBA16 or RGBA16F, or read it with a `Capture`.",
    R8_SNORM | RG8_SNORM | RGBA8_SNORM | R16_SNORM | RG16_SNORM | RGBA16_SNORM =>
        "CUDA cannot register signed normalised formats. Use a float or signed integer format, or read it with a `Capture`.",
    COMPRESSED_RGBA_BPTC_UNORM | COMPRESSED_SRGB_ALPHA_BPTC_UNORM | COMPRESSED_RGB_BPTC_SIGNED_FLOAT
    | COMPRESSED_RGB_BPTC_UNSIGNED_FLOAT =>
        "CUDA cannot register compressed formats. Draw it into a framebuffer and read that with a `Capture`.",
};

/// For a compatibility context's alpha, intensity, luminance or luminance-alpha format: the `R…` or
/// `RG…` format with the same bits, and the `format` of its transfers.
pub(in crate::gl) fn legacy(internal: u32) -> Option<(u32, u32)> {
    use glow::*;
    const PLAIN: [u32; 4] = [ALPHA, LUMINANCE, LUMINANCE, LUMINANCE_ALPHA];
    const INTEGER: [u32; 4] = [0x8d97, 0x8d9c, 0x8d9c, 0x8d9d];
    // Each row has the four formats in the order above.
    const FAMILIES: &[([u32; 4], [u32; 2], [u32; 4])] = &[
        ([0x803c, 0x804b, 0x8040, 0x8045], [R8, RG8], PLAIN),
        ([0x803e, 0x804d, 0x8042, 0x8048], [R16, RG16], PLAIN),
        ([0x881c, 0x881d, 0x881e, 0x881f], [R16F, RG16F], PLAIN),
        ([0x8816, 0x8817, 0x8818, 0x8819], [R32F, RG32F], PLAIN),
        ([0x8d7e, 0x8d7f, 0x8d80, 0x8d81], [R8UI, RG8UI], INTEGER),
        ([0x8d78, 0x8d79, 0x8d7a, 0x8d7b], [R16UI, RG16UI], INTEGER),
        ([0x8d72, 0x8d73, 0x8d74, 0x8d75], [R32UI, RG32UI], INTEGER),
        ([0x8d90, 0x8d91, 0x8d92, 0x8d93], [R8I, RG8I], INTEGER),
        ([0x8d8a, 0x8d8b, 0x8d8c, 0x8d8d], [R16I, RG16I], INTEGER),
        ([0x8d84, 0x8d85, 0x8d86, 0x8d87], [R32I, RG32I], INTEGER),
    ];
    FAMILIES.iter().find_map(|(family, modern, layouts)| {
        let index = family.iter().position(|&member| member == internal)?;
        Some((modern[index / 3], layouts[index]))
    })
}

/// For an unsized format, as much code makes and GL may report: its form with 8 bits, and the
/// texture query that tells whether it has that many.
pub(in crate::gl) fn sized(internal: u32, is_compatibility: bool) -> Option<(u32, u32)> {
    use glow::*;
    const LUMINANCE_SIZE: u32 = 0x8060;
    const INTENSITY: u32 = 0x8049;
    const INTENSITY_SIZE: u32 = 0x8061;
    Some(match (internal, is_compatibility) {
        (RED, _) => (R8, TEXTURE_RED_SIZE),
        (RG, _) => (RG8, TEXTURE_RED_SIZE),
        (RGB | 3, _) => (RGB8, TEXTURE_RED_SIZE),
        (SRGB, _) => (SRGB8, TEXTURE_RED_SIZE),
        (RGBA | 4, _) => (RGBA8, TEXTURE_RED_SIZE),
        (SRGB_ALPHA, _) => (SRGB8_ALPHA8, TEXTURE_RED_SIZE),
        (ALPHA, true) => (0x803c, TEXTURE_ALPHA_SIZE),
        (INTENSITY, true) => (0x804b, INTENSITY_SIZE),
        (LUMINANCE | 1, true) => (0x8040, LUMINANCE_SIZE),
        (LUMINANCE_ALPHA | 2, true) => (0x8045, LUMINANCE_SIZE),
        _ => return None,
    })
}

pub(crate) fn supported(internal: u32) -> Option<PixelFormat> {
    PixelFormat::from_gl(internal)
        .or((internal == PixelFormat::DEPTH.internal).then_some(PixelFormat::DEPTH))
}

pub(crate) fn format_name(internal: u32) -> String {
    let supported = PixelFormat::ALL.iter().map(|format| (format.internal, format.name));
    let known = supported
        .chain(REFUSED.iter().map(|&(internal, name, _)| (internal, name)))
        .find(|known| known.0 == internal);
    known.map_or_else(|| format!("GL format {internal:#06x}"), |(_, name)| name.into())
}

/// Why an image whose format is `found` cannot be registered as `wanted`.
pub(crate) fn mismatch(found: u32, wanted: PixelFormat) -> Error {
    let advice = if supported(found).is_some_and(|found| found.is_padded()) {
        "It has three channels; adopt it as `Rgb8`, `Srgb8` or `Rgb32F`, or use RGBA8.".into()
    } else if supported(found).is_some_and(|found| found != PixelFormat::DEPTH) {
        format!("The pixel type says {}; use the type of the image's own format.", wanted.name)
    } else {
        let copy = "On desktop GL, `adopt_untyped_image` takes such a texture through a copy.";
        format!("{} {copy}", way_round(found))
    };
    Error::UnsupportedFormat { format: format_name(found), advice }
}

/// Why CUDA cannot have an image whose format is `found`.
pub(in crate::gl) fn unmappable(found: u32) -> Error {
    Error::UnsupportedFormat { format: format_name(found), advice: way_round(found).into() }
}

fn way_round(found: u32) -> &'static str {
    match REFUSED.iter().find(|refused| refused.0 == found) {
        Some((_, _, advice)) => advice,
        None => "Use one of the formats in `cuda_gl_interop::format`, or read it with a `Capture`.",
    }
}
