//! Texture storage, on each route.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::backing::{Backing, descriptor, new_chain};
use super::object::Object;
use super::parts::Parts;
use super::{
    Arrays, Contents, Memory, RegisterFlags, Registration, Route, Storage, StorageHandle, shared,
};
use crate::cuda::array::TEXTURE_GATHER;
use crate::cuda::{ExportableArray, PrivateStream, RowKernels};
use crate::gl::image::format::is_depth;
use crate::gl::image::storage::check_size;
use crate::gl::{Gl, Image, ImageShape, ImageTarget, ImportedMemory, Part, buffer};
use crate::layout::PixelFormat;
use crate::{Error, Result};

/// A window that is being resized makes a new shape for each frame.
const MOST_PROOFS: usize = 64;

/// Makes the images of one `Interop`.
#[derive(Debug)]
pub(crate) struct ImageMaker {
    pub kernels: Arc<RowKernels>,
    stream: Arc<PrivateStream>,
    /// For each shape and format that was tried, whether the two APIs lay it out alike.
    proofs: RefCell<HashMap<(ImageShape, u32), bool>>,
}

impl ImageMaker {
    pub(crate) fn new(stream: &Arc<PrivateStream>) -> Self {
        let kernels = RowKernels::new(stream.cuda());
        Self { kernels, stream: stream.clone(), proofs: RefCell::default() }
    }

    /// A new, zeroed texture. Where the Shared route fails for it, it is on the Mapped route.
    pub(crate) fn create(
        &self,
        gl: Gl<'_>,
        route: Route,
        shape: ImageShape,
        format: PixelFormat,
    ) -> Result<StorageHandle> {
        if route == Route::Shared
            && let Some(storage) = self.share(gl, shape, format)?
        {
            return Ok(storage);
        } else if shape.target == ImageTarget::Renderbuffer {
            return Err(Error::invalid("shape", "it must be a texture's, not a renderbuffer's"));
        }
        let image = Image::create(gl, shape, format)?;
        let memory = Memory::of_image(&image, None, route, 0, &self.kernels)?;
        if route == Route::HostCopy {
            // The pinned memory is zero.
            let loaded = memory.load(self.stream.get(), Contents::Keep);
            self.stream.get().finish()?;
            loaded?;
        }
        Ok(self.on_route(image, memory, route, RegisterFlags::NONE)?.into_handle())
    }

    /// Puts an existing image on the Mapped or the host-copy route. A turn starts with its first
    /// layer of its first level, and reaches the others as it asks for them.
    pub(crate) fn register(
        &self,
        gl: Gl<'_>,
        image: Image,
        route: Route,
        flags: RegisterFlags,
    ) -> Result<StorageHandle> {
        let shape = image.shape;
        let gathers = flags.contains(RegisterFlags::TEXTURE_GATHER);
        if gathers && shape.target != ImageTarget::Texture2d {
            return Err(Error::invalid("flags", "TEXTURE_GATHER is for 2D textures"));
        }
        let array_flags = if gathers { TEXTURE_GATHER } else { 0 };
        if image.is_converted() {
            return self.register_converted(gl, image, route, array_flags);
        }
        let first = Some(Part::default());
        let memory = Memory::of_image(&image, first, route, array_flags, &self.kernels)?;
        let mut storage = self.on_route(image, memory, route, flags)?;
        storage.parts = (!shape.is_one_part()).then(|| Parts::new(shape, array_flags));
        Ok(storage.into_handle())
    }

    /// For a texture whose format CUDA cannot map. GL converts all of it at each hand-over.
    fn register_converted(
        &self,
        gl: Gl<'_>,
        image: Image,
        route: Route,
        array_flags: u32,
    ) -> Result<StorageHandle> {
        let Image { shape, format, .. } = image;
        // The driver's copies on the device want rows that start at a multiple of four bytes.
        // NVIDIA's GL moves depth on the CPU, so a buffer on the GPU would only add a download.
        if route == Route::HostCopy || format.pixel_bytes() < 4 || is_depth(format.internal) {
            let route = Route::HostCopy;
            let memory = Memory::of_image(&image, None, route, array_flags, &self.kernels)?;
            return Ok(self.storage(image, memory)?.into_handle());
        }
        let cuda = self.stream.cuda();
        let backing = Backing::Packed(new_chain(cuda, shape, format, array_flags)?);
        let arrays = Arrays::new(Part::default(), shape, format, backing, &self.kernels)?;
        let packed = buffer::create(gl, arrays.bytes)?;
        let witness = buffer::create_from(gl, &[0])?;
        let mut storage = self.storage(image, Memory::of_arrays(arrays)?)?;
        storage.witness = witness.into();
        storage.registration = Some(Registration::new(cuda, &packed, None, 0)?);
        storage.packed = Some(packed);
        Ok(storage.into_handle())
    }

    /// A new, zeroed texture on the Shared route, or `None` if that cannot serve it.
    pub(crate) fn share(
        &self,
        gl: Gl<'_>,
        shape: ImageShape,
        format: PixelFormat,
    ) -> Result<Option<StorageHandle>> {
        check_size(gl, shape)?;
        gl.check_no_display_list()?;
        let key = (shape, format.internal);
        let known = self.proofs.borrow().get(&key).copied();
        let is_plain = !matches!(shape.target, ImageTarget::Rectangle | ImageTarget::Renderbuffer);
        if known == Some(false) || !is_plain || format.is_padded() {
            return Ok(None);
        }
        let storage = match self.import(gl, shape, format, known.is_none()) {
            Ok(storage) => Some(storage.into_handle()),
            Err(error) if error.stops_every_route() => return Err(error),
            Err(error) => {
                log::info!("a {} {shape} is mapped, not shared: {error}", format.name);
                None
            }
        };
        let mut proofs = self.proofs.borrow_mut();
        if proofs.len() >= MOST_PROOFS {
            proofs.clear();
        }
        proofs.insert(key, storage.is_some());
        Ok(storage)
    }

    fn import(
        &self,
        gl: Gl<'_>,
        shape: ImageShape,
        format: PixelFormat,
        must_prove: bool,
    ) -> Result<Storage> {
        let array = descriptor(shape, 0, format);
        let array = ExportableArray::new(array, shape.levels, &self.stream)?;
        let exported = (array.memory.export()?, array.memory.bytes());
        let backing = Backing::Shared(array);
        let arrays = Arrays::new(Part::default(), shape, format, backing, &self.kernels)?;
        let (image, imported) = ImportedMemory::texture(gl, exported, shape, format)?;
        if let (true, Backing::Shared(ExportableArray { memory, .. })) =
            (must_prove, &arrays.backing)
        {
            // SAFETY: both were just made on that memory.
            unsafe {
                shared::prove(gl, (&image, &imported), (&arrays, memory), self.stream.get())
            }?;
        }
        let storage = self.storage(image, Memory::of_arrays(arrays)?)?;
        Ok(Storage { imported: Some(imported), ..storage })
    }

    fn storage(&self, image: Image, memory: Arc<Memory>) -> Result<Storage> {
        let bytes = memory.bytes;
        Storage::new(Object::Image(image), memory, bytes, &self.stream)
    }

    fn on_route(
        &self,
        image: Image,
        memory: Arc<Memory>,
        route: Route,
        flags: RegisterFlags,
    ) -> Result<Storage> {
        let mut storage = self.storage(image, memory)?;
        if route != Route::HostCopy {
            let cuda = self.stream.cuda();
            storage.registration =
                Some(Registration::of_image(cuda, storage.image()?, flags.bits())?);
        }
        Ok(storage)
    }
}
