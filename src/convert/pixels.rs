//! The image side of a conversion to or from a tensor.

pub(crate) use self::sealed::{Channel, PixelSide, Pixels, Storage};
use crate::layout::Scalar;

/// Which side a conversion writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    ToImage,
    FromImage,
}

mod sealed {
    use cudarc::driver::CudaStream;

    use crate::error::Result;
    use crate::layout::{RowOrder, Scalar};

    /// What [`Pixels::handle`] is: an address, or a surface object on an array of some kind.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub enum Storage {
        /// Rows that are `pitch` bytes apart. Layers follow each other with no further gap.
        Linear {
            pitch: usize,
        },
        Surface2d,
        Layered,
        Cubemap,
        Volume,
    }

    /// How a channel's bits are read.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub enum Channel {
        Unorm8,
        Unorm16,
        /// Depth in the top 24 bits of 32. Like the next two, it can only be read.
        Unorm24High,
        /// Depth in the low 24 bits of 32.
        Unorm24Low,
        Unorm32,
        /// A float or an integer of at most 32 bits, which stands for itself.
        Value(Scalar),
    }

    /// Pixels that CUDA can reach, in plain data.
    #[derive(Debug, Clone, Copy)]
    pub struct Pixels {
        pub handle: u64,
        pub storage: Storage,
        pub channel: Channel,
        /// How many are stored: 1, 2 or 4, and in linear memory also 3.
        pub channels: u32,
        /// Whether the fourth channel is only padding, as in the array of an RGB texture.
        pub is_opaque: bool,
        pub size: [u32; 2],
        /// The layers, faces or slices.
        pub layers: u32,
        /// Of row 0; for a GL image that is `BottomFirst`.
        pub order: RowOrder,
    }

    pub trait PixelSide {
        /// Orders `stream` after earlier uses of the pixels, and lets `launch` queue its work.
        fn with_pixels(
            self,
            stream: &CudaStream,
            launch: impl FnOnce(&Pixels) -> Result<()>,
        ) -> Result<()>;
    }
}

/// Pixels of any format that a conversion reads: `&mapped_image`, `&image_view`, or
/// `(&memory, format, (width, height), RowOrder)` for tight linear memory, such as a capture's.
pub trait PixelSource: PixelSide {}

/// Pixels of any format that a conversion writes: `&mapped_image`, `&image_view`, or
/// `(&mut memory, format, (width, height), RowOrder)` for tight linear memory.
pub trait PixelTarget: PixelSide {}

impl Channel {
    /// The type that holds the bits.
    pub(crate) fn scalar(self) -> Scalar {
        match self {
            Self::Unorm8 => Scalar::U8,
            Self::Unorm16 => Scalar::U16,
            Self::Unorm24High | Self::Unorm24Low | Self::Unorm32 => Scalar::U32,
            Self::Value(scalar) => scalar,
        }
    }

    /// The code that stands for 1, if the channel is normalised.
    pub(super) fn full_code(self) -> Option<u32> {
        match self {
            Self::Unorm8 => Some(0xff),
            Self::Unorm16 => Some(0xffff),
            Self::Unorm24High | Self::Unorm24Low => Some(0xff_ffff),
            Self::Unorm32 => Some(u32::MAX),
            Self::Value(_) => None,
        }
    }

    /// The unused bits below the code.
    pub(super) fn shift(self) -> u32 {
        if self == Self::Unorm24High { 8 } else { 0 }
    }

    /// The bits of an opaque alpha, which is 1 in every format, as in GL.
    pub(super) fn opaque(self) -> u32 {
        match self {
            Self::Value(Scalar::F16) => 0x3c00,
            Self::Value(Scalar::BF16) => 0x3f80,
            Self::Value(Scalar::F32) => 1f32.to_bits(),
            _ => self.full_code().map_or(1, |code| code << self.shift()),
        }
    }
}

impl Pixels {
    pub(crate) fn pixel_bytes(&self) -> usize {
        self.channels as usize * self.channel.scalar().size()
    }
}
