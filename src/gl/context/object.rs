//! Named GL objects: ours, which are deleted on drop, and the caller's, which are not.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::num::NonZeroU32;
use std::rc::Rc;

use glow::{HasContext, NativeBuffer, NativeFramebuffer, NativeRenderbuffer, NativeTexture};

use super::gate::Claim;
use crate::gl::{Binding, Gl, GlContext, Kind, Progress};
use crate::{Error, Result};

mod sealed {
    pub trait Name {
        fn name(self) -> u32;
    }
}
use sealed::Name;

/// The name of a GL object of kind `K`: glow's handle, or a plain `u32` from any other binding.
///
/// `GlName<glow::Texture>` also takes a renderbuffer, and `GlName<glow::Framebuffer>` an `Option`,
/// where `None` and 0 mean the window.
pub trait GlName<K>: Name {}

impl Name for u32 {
    fn name(self) -> u32 {
        self
    }
}
impl<K> GlName<K> for u32 {}

impl Name for Option<NativeFramebuffer> {
    fn name(self) -> u32 {
        self.map_or(0, Name::name)
    }
}
impl GlName<NativeFramebuffer> for Option<NativeFramebuffer> {}

macro_rules! glow_names {
    ($($handle:ty => $kind:ty),*) => {$(
        impl Name for $handle {
            fn name(self) -> u32 {
                self.0.get()
            }
        }
        impl GlName<$kind> for $handle {}
    )*};
}

glow_names!(
    NativeBuffer => NativeBuffer,
    NativeTexture => NativeTexture,
    NativeRenderbuffer => NativeTexture,
    NativeFramebuffer => NativeFramebuffer
);

/// Where an object is bound.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::gl) struct Place {
    pub binding: Binding,
    /// A texture's.
    pub unit: Option<u32>,
    /// An index buffer's.
    pub vertex_array: Option<u32>,
}

#[derive(Debug, Default)]
pub(in crate::gl) struct Guards {
    /// The number of the last guard in each place.
    pub newest: Vec<(Place, u64)>,
    pub count: u64,
    /// The vertex arrays in which a guard has left the object as the index buffer.
    pub vertex_arrays: Vec<u32>,
}

#[derive(Debug)]
pub(crate) struct GlObject {
    context: Rc<GlContext>,
    kind: Kind,
    name: NonZeroU32,
    owned: bool,
    claimed: bool,
    pub(in crate::gl) guards: RefCell<Guards>,
}

impl GlObject {
    pub(crate) fn create(gl: Gl<'_>, kind: Kind) -> Result<Self> {
        // SAFETY: each call writes one name; memory objects are made only where the extension is.
        let name = unsafe {
            match kind {
                Kind::Buffer => gl.create_buffer().ok().map(|object| object.0),
                Kind::Texture => gl.create_texture().ok().map(|object| object.0),
                Kind::Renderbuffer => gl.create_renderbuffer().ok().map(|object| object.0),
                Kind::Framebuffer => gl.create_framebuffer().ok().map(|object| object.0),
                Kind::Sampler => gl.create_sampler().ok().map(|object| object.0),
                Kind::Memory => gl.raw().glCreateMemoryObjectsEXT.and_then(|create| {
                    let mut name = 0;
                    create(1, &mut name);
                    NonZeroU32::new(name)
                }),
            }
        };
        let name = name.ok_or_else(|| gl.failure("glGen*"))?;
        Ok(Self::new(gl, kind, name, true))
    }

    fn new(gl: Gl<'_>, kind: Kind, name: NonZeroU32, owned: bool) -> Self {
        let context = gl.context().clone();
        Self { context, kind, name, owned, claimed: false, guards: RefCell::default() }
    }

    pub(crate) fn borrow<K>(gl: Gl<'_>, kind: Kind, name: impl GlName<K>) -> Result<Self> {
        let number = name.name();
        let object = NonZeroU32::new(number).map(|name| Self::new(gl, kind, name, false));
        object.filter(|object| object.exists(gl)).ok_or_else(|| {
            let problem = format!(
                "{number} is no {kind:?} in this GL context; a name must have been bound once"
            );
            Error::invalid("name", problem)
        })
    }

    /// `None` for the window's framebuffer.
    pub(crate) fn borrow_framebuffer(gl: Gl<'_>, name: u32) -> Result<Option<Self>> {
        (name != 0)
            .then(|| Self::borrow::<NativeFramebuffer>(gl, Kind::Framebuffer, name))
            .transpose()
    }

    pub(crate) fn exists(&self, gl: Gl<'_>) -> bool {
        // SAFETY: these queries take any name.
        unsafe {
            match self.kind {
                Kind::Buffer => gl.is_buffer(NativeBuffer(self.name)),
                Kind::Texture => gl.is_texture(NativeTexture(self.name)),
                Kind::Renderbuffer => gl.is_renderbuffer(NativeRenderbuffer(self.name)),
                Kind::Framebuffer => gl.is_framebuffer(NativeFramebuffer(self.name)),
                Kind::Memory | Kind::Sampler => true,
            }
        }
    }

    /// Marks the object as registered until this is dropped. `storage` says what it is, for errors.
    pub(crate) fn claim(&mut self, storage: String) -> Result<()> {
        let name = self.name();
        match self.context.registered.borrow_mut().entry((self.kind, name)) {
            Entry::Vacant(entry) => entry.insert(Claim { storage, is_with_cuda: false }),
            Entry::Occupied(entry) if entry.get().storage == storage => {
                return Err(Error::AlreadyRegistered { name });
            }
            Entry::Occupied(entry) => {
                let registered = entry.get().storage.clone();
                return Err(Error::StorageChanged { name, registered, found: storage });
            }
        };
        self.claimed = true;
        Ok(())
    }

    pub(crate) fn set_with_cuda(&self, is_with_cuda: bool) {
        let mut registered = self.context.registered.borrow_mut();
        if let Some(claim) = registered.get_mut(&(self.kind, self.name())) {
            claim.is_with_cuda = is_with_cuda;
        }
    }

    pub(crate) fn context(&self) -> &Rc<GlContext> {
        &self.context
    }

    pub(crate) fn name(&self) -> u32 {
        self.name.get()
    }

    pub(crate) fn id(&self) -> NonZeroU32 {
        self.name
    }

    pub(crate) fn is_owned(&self) -> bool {
        self.owned
    }
}

pub(crate) fn plain_name<K>(name: impl GlName<K>) -> u32 {
    name.name()
}

impl Drop for GlObject {
    fn drop(&mut self) {
        let kind = self.kind;
        let name = self.name;
        if self.claimed {
            self.context.registered.borrow_mut().remove(&(kind, name.get()));
        }
        if !self.owned {
            return;
        }
        self.context.dispose(move |gl| {
            // SAFETY: our own object, in its context.
            unsafe {
                match (kind, gl.raw().glDeleteMemoryObjectsEXT) {
                    (Kind::Buffer, _) => gl.delete_buffer(NativeBuffer(name)),
                    (Kind::Texture, _) => gl.delete_texture(NativeTexture(name)),
                    (Kind::Renderbuffer, _) => gl.delete_renderbuffer(NativeRenderbuffer(name)),
                    (Kind::Framebuffer, _) => gl.delete_framebuffer(NativeFramebuffer(name)),
                    (Kind::Sampler, _) => gl.delete_sampler(glow::NativeSampler(name)),
                    (Kind::Memory, Some(delete)) => delete(1, &name.get()),
                    (Kind::Memory, None) => {}
                }
            }
            Ok(Progress::Done)
        });
    }
}
