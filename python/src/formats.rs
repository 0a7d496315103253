//! The crate's pixel types, chosen by name at run time.

use cuda_gl_interop::format::*;
use cuda_gl_interop::{Capture, Mappable, Pixel, RegisteredBuffer, RegisteredImage, Scalar};

pub type Group<'a, P> = (Vec<&'a mut RegisteredImage<P>>, Vec<&'a mut Capture<P>>);
pub type Views<'a, M> = <M as Mappable>::Views<'a>;

pub trait Format: Pixel {
    const PIXEL: Self;
    const NAME: &str;
    const SCALAR: Scalar;
    const CHANNELS: usize;

    fn group<'a, 'b>(batch: &'b mut Batch<'a>) -> &'b mut Group<'a, Self>;
    fn views<'a>(views: Views<'a, Batch<'a>>) -> Views<'a, Group<'a, Self>>;
}

/// Something to do with a format.
pub trait WithFormat {
    type Output;

    fn run<P: Format>(&mut self) -> Self::Output;
}

macro_rules! formats {
    ($($row:tt: $($column:tt $format:ident $name:literal $scalar:ident $channels:literal),*;)*) => {
        /// Objects of any formats, in a type that `map_all` takes.
        pub type Batch<'a> = (Vec<&'a mut RegisteredBuffer<u8>>, $(($(Group<'a, $format>,)*),)*);

        $($(impl Format for $format {
            const PIXEL: Self = Self;
            const NAME: &str = $name;
            const SCALAR: Scalar = Scalar::$scalar;
            const CHANNELS: usize = $channels;

            fn group<'a, 'b>(batch: &'b mut Batch<'a>) -> &'b mut Group<'a, Self> {
                &mut batch.$row.$column
            }

            fn views<'a>(views: Views<'a, Batch<'a>>) -> Views<'a, Group<'a, Self>> {
                views.$row.$column
            }
        })*)*

        /// The name, scalar and channels of each. Of two with the same pixels, the usual one is first.
        pub const FORMATS: &[(&str, Scalar, usize)] = &[$($(($name, Scalar::$scalar, $channels),)*)*];

        pub fn with_format<W: WithFormat>(name: &str, action: &mut W) -> crate::error::Result<W::Output> {
            match name {
                $($($name => Ok(action.run::<$format>()),)*)*
                _ => crate::error::usage(format!("the format {name:?} is none of {:?}", [$($($name,)*)*])),
            }
        }
    };
}

formats! {
    1: 0 R8 "r8" U8 1, 1 Rg8 "rg8" U8 2, 2 Rgba8 "rgba8" U8 4;
    2: 0 R16 "r16" U16 1, 1 Rg16 "rg16" U16 2, 2 Rgba16 "rgba16" U16 4;
    3: 0 R16F "r16f" F16 1, 1 Rg16F "rg16f" F16 2, 2 Rgba16F "rgba16f" F16 4;
    4: 0 R32F "r32f" F32 1, 1 Rg32F "rg32f" F32 2, 2 Rgba32F "rgba32f" F32 4;
    5: 0 Rgb8 "rgb8" U8 3, 1 Rgb32F "rgb32f" F32 3, 2 Srgb8 "srgb8" U8 3, 3 Srgb8Alpha8 "srgb8_alpha8" U8 4;
    6: 0 R8Ui "r8ui" U8 1, 1 Rg8Ui "rg8ui" U8 2, 2 Rgba8Ui "rgba8ui" U8 4;
    7: 0 R16Ui "r16ui" U16 1, 1 Rg16Ui "rg16ui" U16 2, 2 Rgba16Ui "rgba16ui" U16 4;
    8: 0 R32Ui "r32ui" U32 1, 1 Rg32Ui "rg32ui" U32 2, 2 Rgba32Ui "rgba32ui" U32 4;
    9: 0 R8I "r8i" I8 1, 1 Rg8I "rg8i" I8 2, 2 Rgba8I "rgba8i" I8 4;
    10: 0 R16I "r16i" I16 1, 1 Rg16I "rg16i" I16 2, 2 Rgba16I "rgba16i" I16 4;
    11: 0 R32I "r32i" I32 1, 1 Rg32I "rg32i" I32 2, 2 Rgba32I "rgba32i" I32 4;
}
