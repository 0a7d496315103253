//! A buffer's side of a registration.

use std::cell::Cell;

use super::access::RegisterFlags;
use super::registration::{Base, Link, Registration};
use super::{Interop, Route};
use crate::cuda::memory::Mirror;
use crate::cuda::view::Span;
use crate::error::Result;
use crate::gl::buffer;
use crate::gl::context::Gl;
use crate::gl::object::GlObject;
use crate::sys::cuda_types::DevicePointer;

#[derive(Debug)]
pub(crate) struct BufferLink {
    base: Base,
    object: GlObject,
    bytes: usize,
    mirror: Option<Mirror>,
    pointer: Cell<DevicePointer>,
}

impl BufferLink {
    pub(super) fn register(
        interop: &Interop,
        mut object: GlObject,
        bytes: usize,
        flags: RegisterFlags,
    ) -> Result<Registration<Self>> {
        let mirror = (interop.route() == Route::HostCopy)
            .then(|| Mirror::new(interop.cuda(), bytes))
            .transpose()?;
        let pointer = Cell::new(mirror.as_ref().map_or(0, |mirror| mirror.device.pointer()));
        let base = Base::new(interop, &mut object, None, flags)?;
        Ok(Registration::new(interop, Self { base, object, bytes, mirror, pointer }))
    }

    pub(super) fn len<T>(&self) -> usize {
        self.bytes / size_of::<T>()
    }

    /// Only while mapped.
    pub(super) fn span<T>(&self) -> Span<'_> {
        Span { pointer: self.pointer.get(), len: self.len::<T>(), order: &self.base.order }
    }
}

impl Link for BufferLink {
    fn base(&self) -> &Base {
        &self.base
    }

    fn base_mut(&mut self) -> &mut Base {
        &mut self.base
    }

    fn object(&self) -> &GlObject {
        &self.object
    }

    fn check_storage(&self, gl: Gl<'_>) -> Result<()> {
        buffer::check_storage(gl, &self.object, self.bytes)
    }

    fn check_unbound(&self, gl: Gl<'_>) -> Result<()> {
        buffer::check_unbound(gl, &self.object)
    }

    fn fetch(&self, gl: Gl<'_>) -> Result<()> {
        if let Some(resource) = &self.base.resource {
            self.pointer.set(resource.pointer(self.object.name(), self.bytes)?);
        } else if let Some(mirror) = self.mirror.as_ref().filter(|_| self.base.keeps_contents()) {
            // SAFETY: the last unmap waited for its copies.
            unsafe { mirror.host.with_bytes(|bytes| buffer::read(gl, &self.object, bytes)) }?;
            mirror.copy_to_device(self.base.order.stream())?;
        }
        Ok(())
    }

    fn write_back(&self, gl: Gl<'_>) -> Result<()> {
        let Some(mirror) = &self.mirror else { return Ok(()) };
        mirror.copy_to_host(self.base.order.stream())?;
        self.base.order.stream().synchronize()?;
        // SAFETY: the copies have just been waited for.
        unsafe { mirror.host.with_bytes(|bytes| buffer::write(gl, &self.object, 0, bytes)) }
    }

    fn drop_objects(&self) -> Result<()> {
        Ok(())
    }
}
