//! Types that stand for pixel formats.

use std::fmt::Debug;

use super::{Element, PixelFormat};

mod sealed {
    pub trait Sealed {}
}

/// A [`PixelFormat`] together with the Rust type of one pixel. The types are in [`format`](crate::format).
pub trait Pixel: sealed::Sealed + Debug + Copy + Send + Sync + 'static {
    /// One pixel: a number, or an array of 2 or 4. In `R16F` and its kin, half floats are their
    /// bits, as `u16`; the feature `half` adds `R16Half` and its kin, whose channels are `f16`.
    type Element: Element;

    /// The format that it stands for.
    const FORMAT: PixelFormat;

    /// The sized internal format, such as `GL_RGBA8`.
    const GL_FORMAT: u32 = Self::FORMAT.gl_format();
}

impl<P: Pixel> From<P> for PixelFormat {
    fn from(_: P) -> Self {
        P::FORMAT
    }
}

/// The pixel formats that CUDA and GL can share, as types.
///
/// `Rgba8` is read by shaders and texture objects as 0 to 1; `Ui` and `I` formats as integers.
/// CUDA stores a pixel of three channels as four. The fourth is padding, of no defined value.
///
/// The `16F` types hold a half float's bits in a `u16`. With the feature `half`, the `16Half` types
/// are the same GL formats with `f16`. GL has no format for `bf16`, so the `16Bfloat` types keep its
/// bits in those of `16Ui`: conversions take them as floats, and a shader reads them with
/// `uintBitsToFloat(texel << 16)`.
pub mod types {
    #[cfg(feature = "half")]
    use half::{bf16, f16};

    use super::sealed::Sealed;
    use super::{Pixel, PixelFormat};

    macro_rules! pixels {
        ($($marker:ident = $format:ident $(.$adapted:ident())?, $element:ty;)*) => {$(
            #[doc = concat!("`GL_", stringify!($format), "`, with `", stringify!($element), "` for a pixel.")]
            #[derive(Debug, Clone, Copy, PartialEq, Eq)]
            pub struct $marker;

            impl Sealed for $marker {}

            impl Pixel for $marker {
                type Element = $element;
                const FORMAT: PixelFormat = PixelFormat::$format $(.$adapted())?;
            }
        )*};
    }

    pixels! {
        R8 = R8, u8;
        Rg8 = RG8, [u8; 2];
        Rgba8 = RGBA8, [u8; 4];
        R16 = R16, u16;
        Rg16 = RG16, [u16; 2];
        Rgba16 = RGBA16, [u16; 4];
        R8Ui = R8UI, u8;
        Rg8Ui = RG8UI, [u8; 2];
        Rgba8Ui = RGBA8UI, [u8; 4];
        R16Ui = R16UI, u16;
        Rg16Ui = RG16UI, [u16; 2];
        Rgba16Ui = RGBA16UI, [u16; 4];
        R32Ui = R32UI, u32;
        Rg32Ui = RG32UI, [u32; 2];
        Rgba32Ui = RGBA32UI, [u32; 4];
        R8I = R8I, i8;
        Rg8I = RG8I, [i8; 2];
        Rgba8I = RGBA8I, [i8; 4];
        R16I = R16I, i16;
        Rg16I = RG16I, [i16; 2];
        Rgba16I = RGBA16I, [i16; 4];
        R32I = R32I, i32;
        Rg32I = RG32I, [i32; 2];
        Rgba32I = RGBA32I, [i32; 4];
        R16F = R16F, u16;
        Rg16F = RG16F, [u16; 2];
        Rgba16F = RGBA16F, [u16; 4];
        R32F = R32F, f32;
        Rg32F = RG32F, [f32; 2];
        Rgba32F = RGBA32F, [f32; 4];
        Rgb8 = RGB8, [u8; 4];
        Rgb32F = RGB32F, [f32; 4];
        Srgb8 = SRGB8, [u8; 4];
        Srgb8Alpha8 = SRGB8_ALPHA8, [u8; 4];
    }

    #[cfg(feature = "half")]
    pixels! {
        R16Half = R16F, f16;
        Rg16Half = RG16F, [f16; 2];
        Rgba16Half = RGBA16F, [f16; 4];
        R16Bfloat = R16UI.holding_bfloat(), bf16;
        Rg16Bfloat = RG16UI.holding_bfloat(), [bf16; 2];
        Rgba16Bfloat = RGBA16UI.holding_bfloat(), [bf16; 4];
    }
}
