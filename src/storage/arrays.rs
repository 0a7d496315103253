//! A whole image as CUDA sees it, on any route and from any thread: an array for each level.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::CudaContext;

use super::{Contents, Registration};
use crate::cuda::array::SURFACE_LOAD_STORE;
use crate::cuda::{
    ArrayCopy, ArrayKind, ArrayObjects, Direction, ExportableArray, Linear, Owned, PinnedMemory,
    RowKernels, Stream, mipmapped,
};
use crate::gl::{Gl, Image, ImageShape, ImageTarget, Part};
use crate::layout::PixelFormat;
use crate::layout::element::element_count;
use crate::sys::cuda_types::{ArrayDescriptor, Handle, TextureDescriptor};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) enum Backing {
    Shared(ExportableArray),
    /// It is a GL image's, while that is mapped.
    Mapped,
    /// NVIDIA's driver maps a cube map only face by face, so each hand-over copies the faces.
    MappedFaces(Owned<Handle>),
    /// With pinned memory for all levels, on the host-copy route.
    Own(Owned<Handle>, Option<PinnedMemory>),
}

#[derive(Debug, Default)]
struct Objects {
    /// The arrays of a new mapping, until CUDA's side takes them up.
    mapped: Option<Root>,
    /// Of the mapped GL image, for errors.
    name: u32,
    /// The mapped arrays of [`Backing::MappedFaces`], in the order of the image's parts.
    faces: Vec<Handle>,
    chain: Option<ArrayObjects>,
    levels: Vec<ArrayObjects>,
}

#[derive(Debug, Clone, Copy)]
enum Root {
    Chain(Handle),
    /// A mapped image of one part need have no mipmapped array.
    Array(Handle),
    Faces,
}

/// Its owner waits for the work on it before dropping it.
#[derive(Debug)]
pub(crate) struct Arrays {
    // The objects are destroyed before their arrays.
    objects: Mutex<Objects>,
    pub backing: Backing,
    pub shape: ImageShape,
    pub format: PixelFormat,
    /// Of all levels, as tight rows.
    pub bytes: usize,
    pub kernels: Arc<RowKernels>,
}

pub(crate) fn kind(target: ImageTarget) -> ArrayKind {
    match target {
        ImageTarget::Texture3d => ArrayKind::Volume,
        ImageTarget::Array2d => ArrayKind::Layered,
        ImageTarget::CubeMap => ArrayKind::CubeMap,
        _ => ArrayKind::Flat,
    }
}

pub(crate) fn descriptor(
    kind: ArrayKind,
    extent: [u32; 3],
    format: PixelFormat,
) -> ArrayDescriptor {
    let [width, height, depth] = extent.map(|side| side as usize);
    ArrayDescriptor {
        width,
        height,
        depth: if kind == ArrayKind::Flat { 0 } else { depth },
        format: format.array_format(),
        channels: format.stored_channels() as u32,
        flags: SURFACE_LOAD_STORE | kind.flags(),
    }
}

/// That a mapped array is what was registered, and so that no copy or kernel of ours leaves it.
pub(crate) fn check_array(
    name: u32,
    wanted: ArrayDescriptor,
    found: ArrayDescriptor,
) -> Result<()> {
    let ([width, height, depth], has) = (wanted.extent(), found.extent());
    if (width, height, wanted.channels) == (has[0], has[1], found.channels) && has[2] >= depth {
        return Ok(());
    }
    let [registered, found] = [wanted, found].map(|array| {
        let [width, height, depth] = array.extent();
        format!("{width}x{height}x{depth} of {} channel(s)", array.channels)
    });
    Err(Error::StorageChanged { name, registered, found })
}

impl Backing {
    pub(crate) fn mapped(cuda: &Arc<CudaContext>, image: &Image) -> Result<Self> {
        let Image { shape, format, .. } = *image;
        if shape.target != ImageTarget::CubeMap {
            return Ok(Self::Mapped);
        }
        let array = descriptor(ArrayKind::CubeMap, shape.level_extent(0), format);
        mipmapped::create(cuda, &array, shape.levels).map(Self::MappedFaces)
    }

    pub(super) fn is_mapped(&self) -> bool {
        matches!(self, Self::Mapped | Self::MappedFaces(_))
    }

    /// With undefined contents. `flags` are added to the array's.
    pub(crate) fn host_copy(cuda: &Arc<CudaContext>, image: &Image, flags: u32) -> Result<Self> {
        let Image { shape, format, .. } = *image;
        let array = descriptor(kind(shape.target), shape.level_extent(0), format);
        let array = ArrayDescriptor { flags: array.flags | flags, ..array };
        let pinned = PinnedMemory::new(cuda, tight_bytes(shape, format)?)?;
        Ok(Self::Own(mipmapped::create(cuda, &array, shape.levels)?, Some(pinned)))
    }
}

fn level_bytes(shape: ImageShape, format: PixelFormat, level: u32) -> Result<usize> {
    let [width, height, depth] = shape.level_extent(level);
    element_count::<u8>(&[width, height, depth, format.pixel_bytes() as u32])
}

fn tight_bytes(shape: ImageShape, format: PixelFormat) -> Result<usize> {
    (0..shape.levels).map(|level| level_bytes(shape, format, level)).sum()
}

impl Arrays {
    /// `backing` was made for that shape and format.
    pub(crate) fn new(
        (shape, format): (ImageShape, PixelFormat),
        backing: Backing,
        kernels: &Arc<RowKernels>,
    ) -> Result<Self> {
        let (objects, bytes, kernels) =
            (Mutex::default(), tight_bytes(shape, format)?, kernels.clone());
        let arrays = Self { objects, backing, shape, format, bytes, kernels };
        if let Backing::Shared(ExportableArray { chain, .. })
        | Backing::MappedFaces(chain)
        | Backing::Own(chain, _) = &arrays.backing
        {
            arrays.find_levels(&mut arrays.lock(), Root::Chain(chain.get()), None)?;
        }
        Ok(arrays)
    }

    fn lock(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `stream`, if there were earlier arrays, comes after all work on them.
    fn find_levels(
        &self,
        objects: &mut Objects,
        root: Root,
        stream: Option<Stream<'_>>,
    ) -> Result<()> {
        let cuda = self.kernels.cuda();
        // SAFETY: the arrays are reached only during an access, and the owner waits before its drop.
        unsafe {
            for level in 0..self.shape.levels {
                let array = match root {
                    Root::Chain(chain) => mipmapped::level(cuda, chain, level)?,
                    Root::Array(array) => array,
                    Root::Faces => return Ok(()),
                };
                match objects.levels.get_mut(level as usize).zip(stream) {
                    Some((known, stream)) => known.remap(array, stream)?,
                    None => objects.levels.push(ArrayObjects::new(cuda, array)),
                }
                let wanted = descriptor(self.kind(), self.shape.level_extent(level), self.format);
                check_array(objects.name, wanted, objects.levels[level as usize].describe()?)?;
            }
            match (root, objects.chain.as_mut().zip(stream)) {
                (Root::Chain(chain), Some((known, stream))) => known.remap(chain, stream)?,
                (Root::Chain(chain), None) => {
                    objects.chain = Some(ArrayObjects::new(cuda, chain).mipmapped())
                }
                (Root::Array(_) | Root::Faces, _) => {}
            }
        }
        Ok(())
    }

    pub(crate) fn kind(&self) -> ArrayKind {
        kind(self.shape.target)
    }

    /// The GL thread's part of a hand-over on the Mapped route, after the map.
    pub(crate) fn note_mapping(&self, registration: &Registration, name: u32) -> Result<()> {
        let (resource, mut objects) = (&registration.resource, self.lock());
        objects.faces.clear();
        let root = if let Backing::MappedFaces(_) = self.backing {
            for Part { level, layer } in self.shape.parts() {
                objects.faces.push(resource.array(level, layer)?);
            }
            Root::Faces
        } else if self.shape.is_one_part() {
            Root::Array(resource.array(0, 0)?)
        } else {
            Root::Chain(resource.mipmapped_array()?)
        };
        (objects.mapped, objects.name) = (Some(root), name);
        Ok(())
    }

    /// CUDA's part of a hand-over from GL. `stream` comes after all earlier work on the image.
    pub(crate) fn load(&self, stream: Stream<'_>, contents: Contents) -> Result<()> {
        let mut objects = self.lock();
        if let Some(root) = objects.mapped {
            self.find_levels(&mut objects, root, Some(stream))?;
            self.copy_faces(&objects, Direction::ToArray, stream)?;
            objects.mapped = None;
        }
        drop(objects);
        self.copy_pinned(Direction::ToArray, stream, contents)
    }

    /// CUDA's part of a hand-over to GL.
    pub(crate) fn store(&self, stream: Stream<'_>, contents: Contents) -> Result<()> {
        if contents == Contents::Keep {
            self.copy_faces(&self.lock(), Direction::FromArray, stream)?;
        }
        self.copy_pinned(Direction::FromArray, stream, contents)
    }

    fn copy_faces(
        &self,
        objects: &Objects,
        direction: Direction,
        stream: Stream<'_>,
    ) -> Result<()> {
        for (Part { level, layer }, &face) in self.shape.parts().zip(&objects.faces) {
            let (whole, extent) =
                (objects.levels[level as usize].array(), self.shape.extent(level));
            let copy = ArrayCopy::whole(whole, extent, self.format.pixel_bytes());
            // SAFETY: the face is mapped during an access, and the driver checks an array's bounds.
            unsafe {
                ArrayCopy { origin: [0, 0, layer], ..copy }.run(
                    Linear::Array(face),
                    direction,
                    stream,
                )
            }?;
        }
        Ok(())
    }

    fn pinned(&self) -> Option<&PinnedMemory> {
        if let Backing::Own(_, pinned) = &self.backing { pinned.as_ref() } else { None }
    }

    fn copy_pinned(
        &self,
        direction: Direction,
        stream: Stream<'_>,
        contents: Contents,
    ) -> Result<()> {
        let Some(pinned) = self.pinned().filter(|_| contents == Contents::Keep) else {
            return Ok(());
        };
        // SAFETY: the pinned memory holds all levels, and lives as long as the arrays.
        unsafe { self.copy_host(pinned.pointer(), direction, stream) }
    }

    /// # Safety
    /// `host` has [`bytes`](Self::bytes) bytes until the stream gets there.
    unsafe fn copy_host(
        &self,
        mut host: *mut u8,
        direction: Direction,
        stream: Stream<'_>,
    ) -> Result<()> {
        for level in 0..self.shape.levels {
            // SAFETY: the levels' sizes add up to the caller's.
            unsafe {
                self.level_copy(level)?.run(Linear::Host(host), direction, stream)?;
                host = host.add(level_bytes(self.shape, self.format, level)?);
            }
        }
        Ok(())
    }

    fn level_copy(&self, level: u32) -> Result<ArrayCopy> {
        let array = self.with_level(level, |objects| Ok(objects.array()))?;
        Ok(ArrayCopy::whole(array, self.shape.level_extent(level), self.format.pixel_bytes()))
    }

    /// Copies all levels to the host, and waits for it.
    pub(super) fn read(&self, data: &mut [u8], stream: Stream<'_>) -> Result<()> {
        let data = data.get_mut(..self.bytes).ok_or(Error::Internal("no room for an image"))?;
        // SAFETY: it has that size, and the copies are waited for even if one fails.
        unsafe { self.copy_host(data.as_mut_ptr(), Direction::FromArray, stream) }
            .and(stream.finish())
    }

    /// A copy that only CUDA has. This waits for it.
    pub(super) fn duplicate(&self, stream: Stream<'_>) -> Result<Self> {
        self.load(stream, Contents::Discard)?;
        let Self { shape, format, kernels, .. } = self;
        let array = descriptor(self.kind(), shape.level_extent(0), *format);
        let backing = Backing::Own(mipmapped::create(kernels.cuda(), &array, shape.levels)?, None);
        let copy = Self::new((*shape, *format), backing, kernels)?;
        let queued = (0..shape.levels).try_for_each(|level| {
            let target = Linear::Array(copy.level_copy(level)?.array);
            // SAFETY: the two have one shape, and the copies are waited for even if one fails.
            unsafe { self.level_copy(level)?.run(target, Direction::FromArray, stream) }
        });
        queued.and(stream.finish()).map(|()| copy)
    }

    /// # Safety
    /// No copy to or from the device is queued, or is started meanwhile.
    pub(crate) unsafe fn gl_to_host(&self, gl: Gl<'_>, image: &Image) -> Result<()> {
        // SAFETY: the caller's promise leaves the bytes to us.
        self.pinned().map_or(Ok(()), |it| unsafe { it.with_bytes(|all| image.read_all(gl, all)) })
    }

    /// # Safety
    /// As for [`gl_to_host`](Self::gl_to_host).
    pub(crate) unsafe fn host_to_gl(&self, gl: Gl<'_>, image: &Image) -> Result<()> {
        // SAFETY: the caller's promise leaves the bytes to us.
        self.pinned().map_or(Ok(()), |it| unsafe { it.with_bytes(|all| image.write_all(gl, all)) })
    }

    /// Only during an access.
    pub(crate) fn with_level<R>(
        &self,
        level: u32,
        action: impl FnOnce(&mut ArrayObjects) -> Result<R>,
    ) -> Result<R> {
        action(
            self.lock()
                .levels
                .get_mut(level as usize)
                .ok_or(Error::Internal("a level has no array"))?,
        )
    }

    /// A texture object on all levels. Only during an access.
    pub(crate) fn mip_chain(&self, sampling: TextureDescriptor) -> Result<u64> {
        let Objects { chain, levels, .. } = &mut *self.lock();
        let objects = chain.as_mut().or(levels.first_mut());
        objects.ok_or(Error::Internal("an image has no array"))?.texture(sampling)
    }
}
