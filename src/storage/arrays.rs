//! An image as CUDA sees it, on any route and from any thread: an array for each level.
#![allow(unsafe_code)]

use std::sync::Arc;

use parking_lot::Mutex;

use super::backing::{Backing, check_array, descriptor, kind, new_chain};
use super::host_copy::SMALL;
use super::{Contents, Registration, pieces};
use crate::cuda::{
    ArrayCopy, ArrayKind, ArrayObjects, Direction, Linear, RowKernels, Stream, mipmapped,
};
use crate::gl::buffer::Filler;
use crate::gl::{Gl, Image, ImageShape, Part};
use crate::layout::PixelFormat;
use crate::sys::cuda_types::{DevicePointer, Handle, TextureDescriptor};
use crate::{Error, Result};

/// What the GL thread found in a new mapping.
#[derive(Debug, Clone, Copy)]
enum Root {
    Chain(Handle),
    /// A mapped image of one part need have no mipmapped array.
    Array(Handle),
    /// The pixels are copied to arrays of our own.
    Copied,
}

#[derive(Debug, Default)]
struct Objects {
    /// A new mapping, until CUDA's side takes it up.
    mapped: Option<Root>,
    /// The name of the mapped GL image, for errors.
    name: u32,
    /// The mapped arrays of [`Backing::MappedFaces`], in the order of the image's parts.
    faces: Vec<Handle>,
    /// The mapped buffer of [`Backing::Packed`].
    packed: DevicePointer,
    /// A bit for each level that a view has used since the last hand-over.
    used_levels: u32,
    chain: Option<ArrayObjects>,
    levels: Vec<ArrayObjects>,
}

/// A whole image, or one part of it. Its owner waits for the work on it before dropping it.
#[derive(Debug)]
pub(crate) struct Arrays {
    // The objects are destroyed before their arrays.
    objects: Mutex<Objects>,
    pub(super) backing: Backing,
    /// Where in the GL image its first level and layer are.
    first: Part,
    pub shape: ImageShape,
    pub format: PixelFormat,
    /// The size of all levels, as tight rows.
    pub bytes: usize,
    pub kernels: Arc<RowKernels>,
}

impl Arrays {
    /// `backing` was made for that shape and format.
    pub(super) fn new(
        first: Part,
        shape: ImageShape,
        format: PixelFormat,
        backing: Backing,
        kernels: &Arc<RowKernels>,
    ) -> Result<Self> {
        let arrays = Self {
            objects: Mutex::default(),
            backing,
            first,
            shape,
            format: format.plain(),
            bytes: shape.tight_bytes(format)?,
            kernels: kernels.clone(),
        };
        if let Some(chain) = arrays.backing.chain() {
            arrays.find_levels(&mut arrays.objects.lock(), Root::Chain(chain), None)?;
        }
        Ok(arrays)
    }

    pub(crate) fn kind(&self) -> ArrayKind {
        kind(self.shape.target)
    }

    /// The parts of the GL image that it holds, level after level.
    fn parts(&self) -> impl Iterator<Item = Part> {
        self.shape.parts().map(|part| Part {
            level: self.first.level + part.level,
            layer: self.first.layer + part.layer,
        })
    }

    /// `stream`, if there were earlier arrays, comes after all work on them.
    fn find_levels(
        &self,
        objects: &mut Objects,
        root: Root,
        stream: Option<Stream<'_>>,
    ) -> Result<()> {
        let cuda = self.kernels.cuda();
        // SAFETY: the arrays are reached only while CUDA has them, and the owner waits before its drop.
        unsafe {
            for level in 0..self.shape.levels {
                let array = match root {
                    Root::Chain(chain) => mipmapped::level(cuda, chain, level)?,
                    Root::Array(array) => array,
                    Root::Copied => return Ok(()),
                };
                match objects.levels.get_mut(level as usize).zip(stream) {
                    Some((known, stream)) => known.remap(array, stream)?,
                    None => objects.levels.push(ArrayObjects::new(cuda, array)),
                }
                let found = objects.levels[level as usize].describe()?;
                check_array(objects.name, descriptor(self.shape, level, self.format), found)?;
            }
            if let Root::Chain(chain) = root {
                match objects.chain.as_mut().zip(stream) {
                    Some((known, stream)) => known.remap(chain, stream)?,
                    None => objects.chain = Some(ArrayObjects::new(cuda, chain).mipmapped()),
                }
            }
        }
        Ok(())
    }

    /// The GL thread's part of a hand-over on the Mapped route, after the map.
    pub(super) fn note_mapping(&self, registration: &Registration, name: u32) -> Result<()> {
        let resource = &registration.resource;
        let mut objects = self.objects.lock();
        objects.faces.clear();
        let root = match self.backing {
            Backing::MappedFaces(_) => {
                for Part { level, layer } in self.parts() {
                    objects.faces.push(resource.array(level, layer)?);
                }
                Root::Copied
            }
            Backing::Packed(_) => {
                objects.packed = resource.pointer(name, self.bytes)?;
                Root::Copied
            }
            _ if self.shape.is_one_part() => {
                Root::Array(resource.array(self.first.level, self.first.layer)?)
            }
            _ => Root::Chain(resource.mipmapped_array()?),
        };
        objects.mapped = Some(root);
        objects.name = name;
        Ok(())
    }

    /// CUDA's part of a hand-over from GL. `stream` comes after all earlier work on the image.
    pub(super) fn load(&self, stream: Stream<'_>, contents: Contents) -> Result<()> {
        let mut objects = self.objects.lock();
        objects.used_levels = 0;
        if let Some(root) = objects.mapped {
            self.find_levels(&mut objects, root, Some(stream))?;
            self.copy_faces(&objects, Direction::ToArray, stream)?;
            objects.mapped = None;
        }
        if contents == Contents::Keep {
            self.copy_staged(&objects, Direction::ToArray, stream)?;
        }
        Ok(())
    }

    /// CUDA's part of a hand-over to GL.
    pub(super) fn store(&self, stream: Stream<'_>, contents: Contents) -> Result<()> {
        if contents == Contents::Keep {
            let objects = self.objects.lock();
            self.copy_faces(&objects, Direction::FromArray, stream)?;
            self.copy_staged(&objects, Direction::FromArray, stream)?;
        }
        Ok(())
    }

    fn copy_faces(
        &self,
        objects: &Objects,
        direction: Direction,
        stream: Stream<'_>,
    ) -> Result<()> {
        for (Part { level, layer }, &face) in self.shape.parts().zip(&objects.faces) {
            let mut copy = self.level_copy(objects, level)?;
            copy.origin[2] = layer;
            copy.extent[2] = 1;
            // SAFETY: the face is mapped while CUDA has the image, and the driver checks an array's bounds.
            unsafe { copy.run(Linear::Array(face), direction, stream) }?;
        }
        Ok(())
    }

    /// Copies to or from the tight rows through which GL gets the pixels, if there are any.
    fn copy_staged(
        &self,
        objects: &Objects,
        direction: Direction,
        stream: Stream<'_>,
    ) -> Result<()> {
        let rows = match &self.backing {
            Backing::HostCopy(_, pinned) => Linear::Host(pinned.pointer()),
            Backing::Packed(_) => Linear::Device(objects.packed),
            _ => return Ok(()),
        };
        // SAFETY: both hold all levels, and stay while CUDA has the image.
        unsafe { self.copy_levels(objects, rows, direction, stream) }
    }

    /// # Safety
    /// `rows` has [`bytes`](Self::bytes) bytes until the stream gets there.
    unsafe fn copy_levels(
        &self,
        objects: &Objects,
        mut rows: Linear,
        direction: Direction,
        stream: Stream<'_>,
    ) -> Result<()> {
        for level in 0..self.shape.levels {
            // SAFETY: the levels' sizes add up to the caller's.
            unsafe { self.level_copy(objects, level)?.run(rows, direction, stream) }?;
            let bytes = self.shape.level_bytes(level, self.format)?;
            match &mut rows {
                Linear::Host(host) => *host = host.wrapping_add(bytes),
                Linear::Device(device) => *device += bytes as u64,
                Linear::Array(_) => {}
            }
        }
        Ok(())
    }

    fn level_copy(&self, objects: &Objects, level: u32) -> Result<ArrayCopy> {
        let array = objects.levels.get(level as usize).ok_or_else(no_array)?.array();
        Ok(ArrayCopy::whole(array, self.shape.level_extent(level), self.format.pixel_bytes()))
    }

    /// Copies all levels to the host, and waits for it.
    pub(super) fn read(&self, data: &mut [u8], stream: Stream<'_>) -> Result<()> {
        let data = data.get_mut(..self.bytes).ok_or(Error::Internal("no room for an image"))?;
        let host = Linear::Host(data.as_mut_ptr());
        // SAFETY: it has that size, and the copies are waited for even if one fails.
        let queued =
            unsafe { self.copy_levels(&self.objects.lock(), host, Direction::FromArray, stream) };
        stream.finish()?;
        queued
    }

    /// A copy that only CUDA has. This waits for it.
    pub(super) fn duplicate(&self, stream: Stream<'_>) -> Result<Self> {
        self.load(stream, Contents::Discard)?;
        let backing = Backing::Plain(new_chain(self.kernels.cuda(), self.shape, self.format, 0)?);
        let twin = Self::new(self.first, self.shape, self.format, backing, &self.kernels)?;
        let queued = (0..self.shape.levels).try_for_each(|level| {
            let target = Linear::Array(twin.level_copy(&twin.objects.lock(), level)?.array);
            let copy = self.level_copy(&self.objects.lock(), level)?;
            // SAFETY: the two have one shape, and the copies are waited for even if one fails.
            unsafe { copy.run(target, Direction::FromArray, stream) }
        });
        stream.finish()?;
        queued?;
        Ok(twin)
    }

    /// The GL thread's part of a hand-over to CUDA on the host-copy route.
    ///
    /// # Safety
    /// No copy to or from the device is queued, or is started meanwhile.
    pub(super) unsafe fn gl_to_host(&self, gl: Gl<'_>, image: &Image) -> Result<()> {
        let Backing::HostCopy(_, pinned) = &self.backing else { return Ok(()) };
        // SAFETY: the caller's promise leaves the bytes to us.
        unsafe { pinned.with_bytes(|bytes| image.read_parts(gl, self.parts(), bytes)) }
    }

    /// # Safety
    /// As for [`gl_to_host`](Self::gl_to_host).
    pub(super) unsafe fn host_to_gl(
        &self,
        gl: Gl<'_>,
        image: &Image,
        filler: &mut Filler,
    ) -> Result<()> {
        let Backing::HostCopy(_, pinned) = &self.backing else { return Ok(()) };
        let levels = self.levels_for(image);
        let is_staged = self.bytes > SMALL
            && image.shape.is_one_part()
            && image.takes_buffers(gl)
            && Filler::prefers_staging(gl);
        let upload = |bytes: &mut [u8]| {
            if !is_staged {
                return image.write_parts(gl, self.parts(), levels, bytes);
            }
            let write = |target: &mut [u8]| pieces::copy(bytes, target);
            filler.stage(gl, self.bytes, write, |staged| image.write_from(gl, staged, levels))
        };
        // SAFETY: the caller's promise leaves the bytes to us.
        unsafe { pinned.with_bytes(upload) }
    }

    /// A bit for each level that GL must get back. Where GL converts the pixels it may round them,
    /// so there it gets only the levels that were used.
    pub(super) fn levels_for(&self, image: &Image) -> u32 {
        if image.is_converted() { self.objects.lock().used_levels } else { u32::MAX }
    }

    /// Only while CUDA has the image.
    pub(crate) fn with_level<R>(
        &self,
        level: u32,
        action: impl FnOnce(&mut ArrayObjects) -> Result<R>,
    ) -> Result<R> {
        let mut objects = self.objects.lock();
        objects.used_levels |= 1 << level;
        action(objects.levels.get_mut(level as usize).ok_or_else(no_array)?)
    }

    /// A texture object on all levels. Only while CUDA has the image.
    pub(crate) fn mip_chain(&self, sampling: TextureDescriptor) -> Result<u64> {
        let Objects { chain, levels, .. } = &mut *self.objects.lock();
        chain.as_mut().or(levels.first_mut()).ok_or_else(no_array)?.texture(sampling)
    }

    /// Whether queued work may use something that dropping this would free.
    pub(super) fn has_own_objects(&self) -> bool {
        let Objects { chain, levels, .. } = &*self.objects.lock();
        self.backing.chain().is_some() || levels.iter().chain(chain).any(ArrayObjects::has_objects)
    }

    /// Destroys the surface and texture objects, once the work on them has finished.
    pub(super) fn destroy_objects(&self) {
        *self.objects.lock() = Objects::default();
    }
}

fn no_array() -> Error {
    Error::Internal("an image's level has no array")
}
