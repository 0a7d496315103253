//! An image's side of a registration: its CUDA arrays, found as they are asked for.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::{Base, Interop, Link, RegisterFlags, Registered};
use crate::cuda::{ArrayCopy, ArrayObjects, Direction, Linear, Owned, PinnedMemory, array};
use crate::gl::{Gl, GlObject, Image, ImageTarget, Part};
use crate::storage::{Contents, Registration, Route};
use crate::sys::cuda_types::{ArrayDescriptor, Handle};
use crate::{CudaCode, Error, Result};

#[derive(Debug)]
struct PartArray {
    objects: ArrayObjects,
    /// On the host-copy route, the array itself.
    _own: Option<Owned<Handle>>,
    /// The mapping in which it was last found or filled.
    mapping: u64,
}

#[derive(Debug)]
pub(crate) struct ImageLink {
    base: Base,
    pub image: Image,
    parts: RefCell<BTreeMap<Part, PartArray>>,
    mapping: Cell<u64>,
    registration: Option<Registration>,
    pinned: Option<PinnedMemory>,
}

impl ImageLink {
    pub(super) fn register(
        interop: &Interop,
        mut image: Image,
        flags: RegisterFlags,
    ) -> Result<Registered<Self>> {
        let target = image.shape.target;
        if flags.contains(RegisterFlags::TEXTURE_GATHER) && target != ImageTarget::Texture2d {
            return Err(Error::invalid("flags", "TEXTURE_GATHER is for 2D textures"));
        }
        const SURFACE_LOAD_STORE: u32 = 0x4;
        flags.check()?;
        image.object.claim()?;
        let (base, bytes) = (Base::new(interop, flags)?, image.part_bytes(0)?);
        let pinned = (interop.route() == Route::HostCopy)
            .then(|| PinnedMemory::new(interop.cuda(), bytes))
            .transpose()?;
        let (gl_target, bits) = (Some(target.gl_enum()), flags.bits() | SURFACE_LOAD_STORE);
        let register = || Registration::new(interop.cuda(), &image.object, gl_target, bits);
        let registration = pinned.is_none().then(register).transpose().map_err(|error| match error {
            Error::Cuda { call, code: code @ CudaCode::INVALID_VALUE } => image.format.refuse(format!(
                "{call} failed with {code} for a {}. Use a 2D texture of RGBA8 or RGBA32F, or a `Capture`.",
                image.shape
            )),
            error => error,
        })?;
        let link = Self {
            base,
            image,
            parts: RefCell::default(),
            mapping: Cell::new(0),
            registration,
            pinned,
        };
        Ok(Registered::new(interop, link))
    }

    /// Makes a part usable for the rest of this mapping.
    pub(super) fn fetch_part(&self, gl: Gl<'_>, part: Part) -> Result<()> {
        let mut parts = self.parts.borrow_mut();
        if parts.get(&part).is_some_and(|known| known.mapping == self.mapping.get()) {
            return Ok(());
        }
        let mapped = self
            .registration
            .as_ref()
            .map(|registration| registration.resource.array(part.level, part.layer))
            .transpose()?;
        match (parts.get_mut(&part), mapped) {
            (None, _) => drop(parts.insert(part, self.new_part(part, mapped)?)),
            (Some(known), Some(array)) => {
                // SAFETY: the array is this mapping's, whose stream comes after the last one's work.
                unsafe { known.objects.remap(array, self.base.order.stream()) }?;
                self.check_array(part, &known.objects)?;
            }
            (Some(_), None) => {}
        }
        let Some(known) = parts.get_mut(&part) else { return Ok(()) };
        if let Some(pinned) =
            self.pinned.as_ref().filter(|_| self.base.contents() == Contents::Keep)
        {
            let bytes = self.image.part_bytes(part.level)?;
            self.base.order.stream().synchronize()?;
            // SAFETY: every copy through it is on that stream, or was waited for by the last unmap.
            unsafe { pinned.with_bytes(|all| self.image.read(gl, part, &mut all[..bytes])) }?;
            self.host_copy(pinned, part, known, Direction::ToArray)?;
        }
        known.mapping = self.mapping.get();
        Ok(())
    }

    fn descriptor(&self, part: Part) -> ArrayDescriptor {
        let Image { shape, format, .. } = &self.image;
        let [width, height, depth] = shape.extent(part.level).map(|side| side as usize);
        let gathers = self.base.flags.contains(RegisterFlags::TEXTURE_GATHER);
        ArrayDescriptor {
            width,
            height,
            depth: if shape.target == ImageTarget::Texture3d { depth } else { 0 },
            format: format.array_format(),
            channels: format.channels as u32,
            flags: array::SURFACE_LOAD_STORE | if gathers { array::TEXTURE_GATHER } else { 0 },
        }
    }

    fn new_part(&self, part: Part, mapped: Option<Handle>) -> Result<PartArray> {
        let cuda = self.base.order.home().context();
        let own =
            mapped.is_none().then(|| array::create(cuda, &self.descriptor(part))).transpose()?;
        let array = own.as_ref().map(Owned::get).or(mapped).unwrap_or_default();
        // SAFETY: reached only through a mapping, and dropped only after a wait.
        let objects = unsafe { ArrayObjects::new(cuda, array) };
        self.check_array(part, &objects).map(|()| PartArray { objects, _own: own, mapping: 0 })
    }

    fn check_array(&self, part: Part, objects: &ArrayObjects) -> Result<()> {
        let [wanted, found] = [self.descriptor(part), objects.describe()?]
            .map(|array| (array.width, array.height.max(1), array.depth.max(1), array.channels));
        if (found.0, found.1, found.3) == (wanted.0, wanted.1, wanted.3) && found.2 >= wanted.2 {
            return Ok(());
        }
        let [registered, found] = [wanted, found].map(|(width, height, depth, channels)| {
            format!("{width}x{height}x{depth} of {channels} channel(s)")
        });
        Err(Error::StorageChanged { name: self.image.object.name(), registered, found })
    }

    fn host_copy(
        &self,
        pinned: &PinnedMemory,
        part: Part,
        known: &PartArray,
        direction: Direction,
    ) -> Result<()> {
        let (extent, pixel_bytes) =
            (self.image.shape.extent(part.level), self.image.format.pixel_bytes());
        let pitch = extent[0] as usize * pixel_bytes;
        let copy =
            ArrayCopy { array: known.objects.array(), origin: [0; 3], extent, pixel_bytes, pitch };
        // SAFETY: the pinned memory holds the largest level, and the unmap waits for this.
        unsafe { copy.run(Linear::Host(pinned.pointer()), direction, self.base.order.stream()) }
    }

    /// For a part that was fetched in this mapping.
    pub(super) fn with_objects<R>(
        &self,
        part: Part,
        action: impl FnOnce(&mut ArrayObjects) -> Result<R>,
    ) -> Result<R> {
        let mut parts = self.parts.borrow_mut();
        action(
            &mut parts
                .get_mut(&part)
                .ok_or_else(|| Error::invalid("level", "it is not mapped"))?
                .objects,
        )
    }
}

impl Link for ImageLink {
    fn base(&self) -> &Base {
        &self.base
    }

    fn base_mut(&mut self) -> &mut Base {
        &mut self.base
    }

    fn object(&self) -> &GlObject {
        &self.image.object
    }

    fn registration(&self) -> Option<&Registration> {
        self.registration.as_ref()
    }

    fn check_storage(&self, gl: Gl<'_>) -> Result<()> {
        self.image.check_storage(gl)
    }

    /// Asking about every texture unit would cost more than the map.
    fn check_unbound(&self, gl: Gl<'_>) -> Result<()> {
        let (name, target) = (self.image.object.name(), self.image.shape.target);
        if self.image.object.is_left_bound(gl) || target.binding().get(gl) == name {
            return Err(Error::StillBound { name, binding: target.name() });
        }
        Ok(())
    }

    fn to_cuda(&self, gl: Gl<'_>) -> Result<()> {
        self.mapping.set(self.mapping.get() + 1);
        self.fetch_part(gl, Part::default())
    }

    fn to_gl(&self, gl: Gl<'_>, contents: Contents) -> Result<()> {
        if let Some(registration) = &self.registration {
            // SAFETY: the stream waits for all work on the mapping.
            return unsafe { registration.unmap(self.base.order.stream()) };
        }
        let Some(pinned) = self.pinned.as_ref().filter(|_| contents == Contents::Keep) else {
            // The next map reuses the pinned memory, perhaps on another stream.
            return self.base.order.stream().synchronize();
        };
        for (&part, known) in
            self.parts.borrow().iter().filter(|(_, known)| known.mapping == self.mapping.get())
        {
            let bytes = self.image.part_bytes(part.level)?;
            self.host_copy(pinned, part, known, Direction::FromArray)?;
            self.base.order.stream().synchronize()?;
            // SAFETY: the copies have just been waited for.
            unsafe { pinned.with_bytes(|all| self.image.write(gl, part, &all[..bytes])) }?;
        }
        Ok(())
    }

    fn before_unregistering(&self) -> Result<()> {
        let mut parts = self.parts.borrow_mut();
        if parts.values().any(|known| known.objects.has_objects()) {
            self.base.order.finish()?;
        }
        parts.clear();
        Ok(())
    }
}
