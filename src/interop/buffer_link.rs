//! A buffer's side of a registration.
#![allow(unsafe_code)]

use super::{Base, Interop, Link, RegisterFlags, Registered};
use crate::Result;
use crate::cuda::Span;
use crate::gl::{Gl, GlObject, Unbound, buffer};
use crate::storage::{Contents, Registration, Route, Storage};

#[derive(Debug)]
pub(crate) struct BufferLink {
    base: Base,
    storage: Storage,
}

impl BufferLink {
    pub(super) fn register(
        interop: &Interop,
        object: GlObject,
        bytes: usize,
        flags: RegisterFlags,
    ) -> Result<Registered<Self>> {
        flags.check_for_buffer()?;
        // NVIDIA's driver registers a persistent buffer, but cuts the host's pointer off from it in silence.
        let is_persistent = !object.is_owned() && buffer::is_persistent(interop.enter()?, &object);
        let route = if is_persistent { Route::HostCopy } else { interop.route() };
        let base = Base::new(interop, flags)?;
        let storage = Storage::register(object, route, bytes, flags.bits(), interop.idle_stream())?;
        Ok(Registered::new(interop, Self { base, storage }))
    }

    pub(super) fn len<T>(&self) -> usize {
        self.storage.bytes / size_of::<T>()
    }

    /// Only while mapped.
    pub(crate) fn span<T>(&self) -> Span<'_> {
        Span {
            pointer: self.storage.memory.pointer(),
            len: self.len::<T>(),
            order: &self.base.order,
            picture: None,
        }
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
        &self.storage.object
    }

    fn registration(&self) -> Option<&Registration> {
        self.storage.registration.as_ref()
    }

    fn check_storage(&self, gl: Gl<'_>) -> Result<()> {
        buffer::check_storage(gl, self.object(), self.storage.bytes)
    }

    fn unbind(&self, unbound: &mut Unbound<'_>) -> Result<()> {
        unbound.add_buffer(self.object(), self.base.if_bound)
    }

    fn to_cuda(&self, gl: Gl<'_>) -> Result<()> {
        let (stream, contents) = (self.base.order.stream(), self.base.contents());
        // SAFETY: where there are host copies, the last unmap waited for them.
        unsafe { self.storage.to_cuda_on(gl, stream, contents) }?;
        self.storage.memory.load(stream, contents)
    }

    fn to_gl(&self, gl: Gl<'_>, contents: Contents) -> Result<()> {
        let stream = self.base.order.stream();
        if self.registration().is_none() {
            self.storage.memory.store(stream, contents)?;
            stream.synchronize()?;
        }
        // SAFETY: all work comes before this on the stream, and host copies have been waited for.
        unsafe { self.storage.to_gl_on(gl, stream, contents) }
    }
}
