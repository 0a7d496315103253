//! Whose memory an image's arrays are on, and how CUDA describes them.

use std::sync::Arc;

use cudarc::driver::CudaContext;

use crate::cuda::array::SURFACE_LOAD_STORE;
use crate::cuda::{ArrayKind, ExportableArray, Owned, PinnedMemory, mipmapped};
use crate::gl::{ImageShape, ImageTarget};
use crate::layout::PixelFormat;
use crate::sys::cuda_types::{ArrayDescriptor, Handle};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) enum Backing {
    /// One allocation under both APIs.
    Shared(ExportableArray),
    /// A GL image's, while that is mapped.
    Mapped,
    /// NVIDIA's driver maps a cube map only face by face, so each hand-over copies the faces.
    MappedFaces(Owned<Handle>),
    /// CUDA cannot map the format, so GL packs the pixels into a buffer that it can map.
    Packed(Owned<Handle>),
    /// With pinned memory for all levels.
    HostCopy(Owned<Handle>, PinnedMemory),
    /// Only CUDA has it.
    Plain(Owned<Handle>),
}

impl Backing {
    pub(super) fn mapped(
        cuda: &Arc<CudaContext>,
        shape: ImageShape,
        format: PixelFormat,
    ) -> Result<Self> {
        if shape.target != ImageTarget::CubeMap {
            return Ok(Self::Mapped);
        }
        Ok(Self::MappedFaces(new_chain(cuda, shape, format, 0)?))
    }

    /// `flags` are added to the array's.
    pub(super) fn host_copy(
        cuda: &Arc<CudaContext>,
        shape: ImageShape,
        format: PixelFormat,
        flags: u32,
    ) -> Result<Self> {
        let pinned = PinnedMemory::new(cuda, shape.tight_bytes(format)?)?;
        Ok(Self::HostCopy(new_chain(cuda, shape, format, flags)?, pinned))
    }

    /// The mipmapped array, unless each mapping brings its own.
    pub(super) fn chain(&self) -> Option<Handle> {
        match self {
            Self::Mapped => None,
            Self::Shared(ExportableArray { chain, .. })
            | Self::MappedFaces(chain)
            | Self::Packed(chain)
            | Self::HostCopy(chain, _)
            | Self::Plain(chain) => Some(chain.get()),
        }
    }

    pub(super) fn needs_gl(&self) -> bool {
        matches!(self, Self::Mapped | Self::MappedFaces(_) | Self::Packed(_))
    }
}

/// A mipmapped array with undefined contents. `flags` are added to its own.
pub(super) fn new_chain(
    cuda: &Arc<CudaContext>,
    shape: ImageShape,
    format: PixelFormat,
    flags: u32,
) -> Result<Owned<Handle>> {
    let mut array = descriptor(shape, 0, format);
    array.flags |= flags;
    mipmapped::create(cuda, &array, shape.levels)
}

pub(super) fn kind(target: ImageTarget) -> ArrayKind {
    match target {
        ImageTarget::Texture3d => ArrayKind::Volume,
        ImageTarget::Array2d => ArrayKind::Layered,
        ImageTarget::CubeMap => ArrayKind::CubeMap,
        _ => ArrayKind::Flat,
    }
}

/// Of the array that holds one level, with all its layers.
pub(super) fn descriptor(shape: ImageShape, level: u32, format: PixelFormat) -> ArrayDescriptor {
    let kind = kind(shape.target);
    let [width, height, depth] = shape.level_extent(level).map(|side| side as usize);
    ArrayDescriptor {
        width,
        height,
        depth: if kind == ArrayKind::Flat { 0 } else { depth },
        format: format.array_format(),
        channels: format.stored_channels() as u32,
        flags: SURFACE_LOAD_STORE | kind.flags(),
    }
}

/// Checks that a mapped array is what was registered, so that no copy or kernel of ours leaves it.
pub(super) fn check_array(
    name: u32,
    wanted: ArrayDescriptor,
    found: ArrayDescriptor,
) -> Result<()> {
    let [width, height, depth] = wanted.extent();
    let has = found.extent();
    if (width, height, wanted.channels) == (has[0], has[1], found.channels) && has[2] >= depth {
        return Ok(());
    }
    let [registered, found] = [wanted, found].map(|array| {
        let [width, height, depth] = array.extent();
        format!("{width}x{height}x{depth} of {} channel(s)", array.channels)
    });
    Err(Error::StorageChanged { name, registered, found })
}
