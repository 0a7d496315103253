//! Texture storage, on each route.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::arrays::{Backing, descriptor, kind};
use super::handover::Object;
use super::memory::Allocation;
use super::{Arrays, Contents, Memory, Owner, Registration, Route, Storage, StorageHandle, shared};
use crate::cuda::{ExportableArray, PrivateStream, RowKernels};
use crate::gl::image::check_size;
use crate::gl::{Gl, Image, ImageShape, ImageTarget, ImportedMemory};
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
        let (image, cuda) = (Image::create(gl, shape, format)?, self.stream.cuda());
        if route == Route::HostCopy {
            let arrays =
                Arrays::new((shape, format), Backing::host_copy(cuda, &image, 0)?, &self.kernels)?;
            let storage = self.storage(image, arrays)?;
            // The pinned memory is zero.
            storage
                .memory
                .load(self.stream.get(), Contents::Keep)
                .and(self.stream.get().finish())?;
            return Ok(Rc::new(Owner::new(storage)));
        }
        let arrays = Arrays::new((shape, format), Backing::mapped(cuda, &image)?, &self.kernels)?;
        let mut storage = self.storage(image, arrays)?;
        storage.registration = Some(Registration::of_image(cuda, storage.image()?, 0)?);
        Ok(Rc::new(Owner::new(storage)))
    }

    /// A new, zeroed texture on the Shared route, or `None` if that cannot serve it.
    pub(crate) fn share(
        &self,
        gl: Gl<'_>,
        shape: ImageShape,
        format: PixelFormat,
    ) -> Result<Option<StorageHandle>> {
        check_size(gl, shape).and(gl.check_no_display_list())?;
        let key = (shape, format.internal);
        let known = self.proofs.borrow().get(&key).copied();
        let is_plain = !matches!(shape.target, ImageTarget::Rectangle | ImageTarget::Renderbuffer);
        if known == Some(false) || !is_plain || format.is_padded() {
            return Ok(None);
        }
        let storage = match self.import(gl, shape, format, known.is_none()) {
            Ok(storage) => Some(Rc::new(Owner::new(storage))),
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
        let array = descriptor(kind(shape.target), shape.level_extent(0), format);
        let array = ExportableArray::new(array, shape.levels, &self.stream)?;
        let exported = (array.memory.export()?, array.memory.bytes());
        let arrays = Arrays::new((shape, format), Backing::Shared(array), &self.kernels)?;
        let (image, imported) = ImportedMemory::texture(gl, exported, shape, format)?;
        if let (true, Backing::Shared(ExportableArray { memory, .. })) =
            (must_prove, &arrays.backing)
        {
            // SAFETY: both were just made on that memory.
            unsafe {
                shared::prove(gl, (&image, &imported), (&arrays, memory), self.stream.get())
            }?;
        }
        Ok(Storage { imported: Some(imported), ..self.storage(image, arrays)? })
    }

    fn storage(&self, image: Image, arrays: Arrays) -> Result<Storage> {
        let bytes = arrays.bytes;
        let memory = Memory::new(self.stream.cuda(), Allocation::Image(Box::new(arrays)), bytes)?;
        Storage::new(Object::Image(image), memory, bytes, &self.stream)
    }
}
