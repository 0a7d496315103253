//! Surface and texture objects, as kernel arguments.
#![allow(unsafe_code)]

use std::sync::Arc;

use cudarc::driver::{CudaStream, LaunchArgs, PushKernelArg};

use crate::cuda::StreamOrder;
use crate::layout::{Class, PixelFormat};
use crate::sys::cuda_types::TextureDescriptor;
use crate::{Error, Result};

/// How a texture object reads between pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest pixel.
    #[default]
    Nearest,
    /// Interpolated; not for integer formats.
    Linear,
}

/// What a texture object reads outside the image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum AddressMode {
    /// The edge pixel.
    #[default]
    Clamp,
    /// Zero.
    Border,
    /// The image repeated; needs normalised coordinates.
    Wrap,
    /// The image mirrored; needs normalised coordinates.
    Mirror,
}

/// How a texture object samples. By default: nearest, clamped, with coordinates in pixels.
///
/// Normalised and float formats are read as `float`, sRGB decoded; integer formats as their integers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[must_use]
pub struct Sampling {
    filter: Filter,
    address: AddressMode,
    normalized: bool,
}

impl Sampling {
    /// Sets the filter.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// Sets the address mode, on every axis.
    pub fn address(self, address: AddressMode) -> Self {
        Self { address, ..self }
    }

    /// Whether coordinates run from 0 to 1, instead of over the pixels.
    pub fn normalized(self, normalized: bool) -> Self {
        Self { normalized, ..self }
    }

    pub(super) fn descriptor(self, format: PixelFormat, levels: u32) -> Result<TextureDescriptor> {
        const READ_AS_INTEGER: u32 = 0x01;
        const NORMALIZED_COORDINATES: u32 = 0x02;
        const SRGB: u32 = 0x10;
        let address = match self.address {
            // The driver would clamp in silence.
            AddressMode::Wrap | AddressMode::Mirror if !self.normalized => {
                return Err(Error::invalid(
                    "sampling",
                    "Wrap and Mirror need normalised coordinates",
                ));
            }
            AddressMode::Wrap => 0,
            AddressMode::Clamp => 1,
            AddressMode::Mirror => 2,
            AddressMode::Border => 3,
        };
        let reading = match format.class {
            Class::Uint | Class::Sint if self.filter == Filter::Linear => {
                return Err(Error::invalid(
                    "sampling",
                    format!("{} cannot be filtered linearly", format.name),
                ));
            }
            Class::Uint | Class::Sint => READ_AS_INTEGER,
            Class::Srgb => SRGB,
            Class::Unorm | Class::Float => 0,
        };
        Ok(TextureDescriptor {
            address_modes: [address; 3],
            filter_mode: (self.filter == Filter::Linear).into(),
            flags: reading | if self.normalized { NORMALIZED_COORDINATES } else { 0 },
            level_filter_mode: (self.filter == Filter::Linear && levels > 1).into(),
            levels: [0.0, 0.0, (levels - 1) as f32].map(f32::to_bits),
            ..TextureDescriptor::default()
        })
    }
}

macro_rules! kernel_object {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// Pass a reference to it to cudarc's `arg`, on any stream. It can go to a scoped thread.
        #[derive(Debug, Clone, Copy)]
        pub struct $name<'a> {
            handle: u64,
            order: &'a StreamOrder,
        }

        impl<'a> $name<'a> {
            pub(super) fn new(handle: u64, order: &'a StreamOrder) -> Self {
                Self { handle, order }
            }

            /// The object as a number, for a kernel's parameter struct or another library.
            ///
            /// It is valid while this is. Work that gets it this way is ordered only on the stream that
            /// the image was handed over on; give any other to cudarc's `arg` instead.
            pub fn raw(&self) -> u64 {
                self.order.before_home_work();
                self.handle
            }

            /// Names another stream that will use the image; see [`View::track_stream`](crate::View::track_stream).
            pub fn track_stream(&self, stream: &Arc<CudaStream>) -> Result<()> {
                self.order.track(stream)
            }
        }

        // SAFETY: pushes the 64-bit object, stored in something that outlives the launch.
        unsafe impl<'launch, 'arg: 'launch> PushKernelArg<&'arg $name<'_>> for LaunchArgs<'launch> {
            fn arg(&mut self, object: &'arg $name<'_>) -> &mut Self {
                object.order.push_argument(self, &object.handle);
                self
            }
        }
    };
}

kernel_object! {
    /// A `cudaSurfaceObject_t` of an image that CUDA has.
    SurfaceObject
}

kernel_object! {
    /// A `cudaTextureObject_t` of an image that CUDA has.
    TextureObject
}
