//! The formats of a pixel that CUDA and GL can share.

use std::fmt;
use std::str::FromStr;

use super::Scalar;
use crate::error::{Error, Result};

/// How a channel's bits are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    Unorm,
    Srgb,
    Uint,
    Sint,
    Float,
}

/// The format of a pixel, known at run time. Each type in [`format`](crate::format) stands for one.
///
/// As text it is GL's name in lower case, with no prefix.
///
/// ```
/// use cuda_gl_interop::{PixelFormat, Scalar};
///
/// let format: PixelFormat = "rgba16f".parse()?;
/// assert_eq!(format, PixelFormat::RGBA16F);
/// assert_eq!((format.scalar(), format.channels()), (Scalar::F16, 4));
/// # Ok::<(), cuda_gl_interop::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PixelFormat {
    /// GL's internal format.
    pub(crate) internal: u32,
    /// GL's name for that.
    pub(crate) name: &'static str,
    pub(crate) class: Class,
    scalar: Scalar,
    channels: usize,
}

macro_rules! formats {
    ($($class:ident $scalar:ident: $($name:ident $channels:literal),*;)*) => {
        impl PixelFormat {
            $($(
                #[doc = concat!("`GL_", stringify!($name), "`.")]
                pub const $name: Self = Self {
                    internal: glow::$name,
                    name: concat!("GL_", stringify!($name)),
                    class: Class::$class,
                    scalar: Scalar::$scalar,
                    channels: $channels,
                };
            )*)*

            /// Every format. Of two with the same channels, the usual one comes first.
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];
        }
    };
}

formats! {
    Unorm U8: R8 1, RG8 2, RGB8 3, RGBA8 4;
    Unorm U16: R16 1, RG16 2, RGBA16 4;
    Srgb U8: SRGB8 3, SRGB8_ALPHA8 4;
    Float F16: R16F 1, RG16F 2, RGBA16F 4;
    Float F32: R32F 1, RG32F 2, RGB32F 3, RGBA32F 4;
    Uint U8: R8UI 1, RG8UI 2, RGBA8UI 4;
    Uint U16: R16UI 1, RG16UI 2, RGBA16UI 4;
    Uint U32: R32UI 1, RG32UI 2, RGBA32UI 4;
    Sint I8: R8I 1, RG8I 2, RGBA8I 4;
    Sint I16: R16I 1, RG16I 2, RGBA16I 4;
    Sint I32: R32I 1, RG32I 2, RGBA32I 4;
}

macro_rules! three_channels {
    ($($class:ident $scalar:ident $name:ident,)*) => {
        &[$(PixelFormat {
            internal: glow::$name,
            name: concat!("GL_", stringify!($name)),
            class: Class::$class,
            scalar: Scalar::$scalar,
            channels: 3,
        },)*]
    };
}

/// CUDA cannot map these, but a capture or a copy by GL can have them.
const COPIED_ONLY: &[PixelFormat] = three_channels! {
    Unorm U16 RGB16, Float F16 RGB16F,
    Uint U8 RGB8UI, Uint U16 RGB16UI, Uint U32 RGB32UI,
    Sint I8 RGB8I, Sint I16 RGB16I, Sint I32 RGB32I,
};

impl PixelFormat {
    pub(crate) fn find(class: Class, scalar: Scalar, channels: usize) -> Option<Self> {
        let mut known = Self::ALL.iter().chain(COPIED_ONLY).copied();
        known.find(|it| (it.class, it.scalar, it.channels) == (class, scalar, channels))
    }

    /// The same pixels under their usual name, and not that of a depth or luminance format.
    pub(crate) fn plain(self) -> Self {
        Self::find(self.class, self.scalar, self.channels).unwrap_or(self)
    }

    /// The format whose fourth channel is alpha where this one's is padding.
    pub(crate) fn unpadded(self) -> Self {
        Self::find(self.class, self.scalar, self.stored_channels()).unwrap_or(self)
    }

    /// A depth texture, which CUDA sees as one float channel.
    pub(crate) const DEPTH: Self =
        Self { internal: glow::DEPTH_COMPONENT32F, name: "GL_DEPTH_COMPONENT32F", ..Self::R32F };

    /// The format with this sized internal format, such as `GL_RGBA8`.
    pub fn from_gl(internal: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| format.internal == internal)
    }

    /// The usual format whose pixel is exactly `channels` scalars: 1, 2 or 4 of them.
    ///
    /// It is normalised for `u8` and `u16`, which are picture codes. GL has no format for `bool` or
    /// `bf16`, so an integer format holds their bits.
    pub fn of_channels(scalar: Scalar, channels: usize) -> Option<Self> {
        if channels == 3 {
            return None;
        }
        match scalar {
            Scalar::Bool => Some(Self { scalar, ..Self::find(Class::Uint, Scalar::U8, channels)? }),
            Scalar::BF16 => {
                Self::find(Class::Uint, Scalar::U16, channels).map(Self::holding_bfloat)
            }
            _ => {
                Self::ALL.iter().copied().find(|it| it.scalar == scalar && it.channels == channels)
            }
        }
    }

    /// GL has no format for `bf16`, so its bits are kept in one of 16-bit integers.
    pub(crate) const fn holding_bfloat(self) -> Self {
        Self { scalar: Scalar::BF16, ..self }
    }

    /// GL's sized internal format, such as `GL_RGBA8`.
    pub const fn gl_format(self) -> u32 {
        self.internal
    }

    /// The type of one channel.
    pub const fn scalar(self) -> Scalar {
        self.scalar
    }

    /// The number of channels that have a value.
    pub const fn channels(self) -> usize {
        self.channels
    }

    /// The size of a pixel in CUDA's memory, where three channels take the room of four.
    pub const fn pixel_bytes(self) -> usize {
        self.stored_channels() * self.channel_bytes()
    }

    /// Whether its integers stand for 0 to 1.
    pub const fn is_normalized(self) -> bool {
        matches!(self.class, Class::Unorm | Class::Srgb)
    }

    /// Whether GL reads its channels as integers.
    pub const fn is_integer(self) -> bool {
        matches!(self.class, Class::Uint | Class::Sint)
    }

    /// Whether GL has three channels, and CUDA's fourth is only padding.
    pub(crate) const fn is_padded(self) -> bool {
        self.channels == 3
    }

    pub(crate) const fn stored_channels(self) -> usize {
        self.channels.next_power_of_two()
    }

    pub(crate) const fn channel_bytes(self) -> usize {
        self.scalar.size()
    }

    /// The same pixels under another of GL's internal formats.
    pub(crate) fn with_internal(self, internal: u32) -> Self {
        Self { internal, ..self }
    }

    pub(crate) fn refuse(self, advice: impl Into<String>) -> Error {
        Error::UnsupportedFormat { format: self.name.into(), advice: advice.into() }
    }
}

impl fmt::Display for PixelFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.trim_start_matches("GL_").to_lowercase();
        match self.scalar {
            Scalar::BF16 | Scalar::Bool => write!(f, "{name} holding {}", self.scalar),
            _ => f.pad(&name),
        }
    }
}

impl fmt::Debug for PixelFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for PixelFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::ALL.iter().copied().find(|format| format.to_string() == text);
        found
            .ok_or_else(|| Error::invalid("format", format!("{text:?} is none of {:?}", Self::ALL)))
    }
}
