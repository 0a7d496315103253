//! The life of a registered object, the same for buffers and images and on every route:
//! register, map, unmap, release.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream};

use super::access::RegisterFlags;
use super::{Interop, Route};
use crate::cuda::graphics::{GraphicsResource, set_mapped};
use crate::cuda::order::StreamOrder;
use crate::diagnose::facts::is_memory_low;
use crate::error::{Error, Result};
use crate::gl::context::{Gl, Progress};
use crate::gl::object::GlObject;

pub(crate) use self::sealed::{Base, Link};

/// `pub` only so that the sealed traits of batches can name these.
mod sealed {
    use super::{Cell, GraphicsResource, RegisterFlags, StreamOrder};

    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub(crate) enum State {
        Unmapped,
        Reading,
        Writing,
    }

    /// The state lives here and not in a guard, so forgetting a guard cannot hide a mapping.
    #[derive(Debug)]
    pub struct Base {
        pub(crate) order: StreamOrder,
        pub(crate) flags: RegisterFlags,
        /// `None` on the host-copy route.
        pub(crate) resource: Option<GraphicsResource>,
        pub(crate) state: Cell<State>,
    }

    #[allow(private_interfaces)]
    pub trait Link {
        fn base(&self) -> &Base;
        fn base_mut(&mut self) -> &mut Base;
        fn object(&self) -> &super::GlObject;
        /// That the GL object still has the storage that was registered.
        fn check_storage(&self, gl: super::Gl<'_>) -> super::Result<()>;
        fn check_unbound(&self, gl: super::Gl<'_>) -> super::Result<()>;
        /// After the map: finds the memory, or on the host-copy route fills it.
        fn fetch(&self, gl: super::Gl<'_>) -> super::Result<()>;
        /// On the host-copy route, in place of the unmap.
        fn write_back(&self, gl: super::Gl<'_>) -> super::Result<()>;
        /// Before unregistering: frees what refers to the registration.
        fn drop_objects(&self) -> super::Result<()>;
    }
}
use sealed::State;

/// Registers with the driver, and says so if low memory is behind a code that does not.
pub(super) fn register(
    cuda: &Arc<CudaContext>,
    name: u32,
    target: Option<u32>,
    flags: u32,
) -> Result<GraphicsResource> {
    GraphicsResource::register(cuda, name, target, flags).map_err(|error| match error {
        Error::Cuda { call, code } if is_memory_low(cuda) => {
            Error::OutOfMemory { call, code: code.0 }
        }
        error => error,
    })
}

impl Base {
    /// `target` is an image's. Nothing may fail between this and [`Registration::new`].
    pub(super) fn new(
        interop: &Interop,
        object: &mut GlObject,
        target: Option<u32>,
        flags: RegisterFlags,
    ) -> Result<Self> {
        const SURFACE_LOAD_STORE: u32 = 0x4;
        flags.validate(target.is_some())?;
        object.claim()?;
        let order = StreamOrder::new(interop.cuda())?;
        let bits = flags.bits() | target.map_or(0, |_| SURFACE_LOAD_STORE);
        let resource = (interop.route() == Route::Mapped)
            .then(|| register(interop.cuda(), object.name(), target, bits));
        Ok(Self {
            order,
            flags,
            resource: resource.transpose()?,
            state: Cell::new(State::Unmapped),
        })
    }

    /// Whether a mapping must start with what GL has.
    pub(super) fn keeps_contents(&self) -> bool {
        !self.flags.contains(RegisterFlags::WRITE_DISCARD)
    }
}

/// Finishes a mapping whose guard was forgotten, or whose unmap failed.
fn settle(link: &dyn Link, gl: Gl<'_>) -> Result<()> {
    let base = link.base();
    if base.state.get() == State::Unmapped {
        return Ok(());
    }
    base.order.end()?;
    if let Some(resource) = &base.resource {
        // SAFETY: registered, and the stream has just been made to wait for all its work.
        unsafe { set_mapped(false, &[resource.handle()], base.order.stream()) }?;
    } else {
        if base.state.get() == State::Writing {
            link.write_back(gl)?;
        }
        // The next map reuses the pinned memory, perhaps on another stream.
        base.order.stream().synchronize()?;
    }
    base.state.set(State::Unmapped);
    Ok(())
}

fn unregister(link: &dyn Link, gl: Gl<'_>) -> Result<()> {
    // Nobody will see the contents of an object that is about to be deleted.
    if link.object().is_owned() && link.base().state.get() == State::Writing {
        link.base().state.set(State::Reading);
    }
    settle(link, gl)?;
    link.drop_objects()?;
    link.base().resource.as_ref().map_or(Ok(()), GraphicsResource::unregister)
}

/// Owns a link, and releases it when its GL context is current.
#[derive(Debug)]
pub(crate) struct Registration<L: Link + 'static> {
    pub interop: Interop,
    link: ManuallyDrop<L>,
}

impl<L: Link> Registration<L> {
    pub(super) fn new(interop: &Interop, link: L) -> Self {
        Self { interop: interop.clone(), link: ManuallyDrop::new(link) }
    }

    pub(super) fn link(&self) -> &L {
        &self.link
    }

    pub(super) fn link_mut(&mut self) -> &mut L {
        &mut self.link
    }

    /// The gate for letting GL use the object. No guard is alive, since each borrows the owner mutably.
    pub(super) fn enter(&self) -> Result<Gl<'_>> {
        let gl = self.interop.enter()?;
        settle(self.link(), gl)?;
        self.link.check_storage(gl).map(|()| gl)
    }

    pub(super) fn check_owned(&self) -> Result<()> {
        let problem = "an adopted object is yours to resize: drop this, give it new storage and adopt it again";
        if self.link.object().is_owned() { Ok(()) } else { Err(Error::invalid("self", problem)) }
    }

    pub(super) fn map(&mut self, request: Request, stream: &Arc<CudaStream>) -> Result<&L> {
        let link = &mut *self.link;
        map(&self.interop, stream, &mut |visit| visit(link, request))?;
        Ok(link)
    }

    pub(super) fn release(self) -> Result<()> {
        unregister(self.link(), self.interop.context().current()?)
    }
}

impl<L: Link> Drop for Registration<L> {
    fn drop(&mut self) {
        // SAFETY: not used again.
        let link = unsafe { ManuallyDrop::take(&mut self.link) };
        self.interop.context().release(move |gl| unregister(&link, gl).map(|()| Progress::Done));
    }
}

/// How one object is to be mapped.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub(crate) writes: bool,
    /// For a mapping that ends inside our own call, where GL has no chance to use the binding.
    pub(crate) may_be_bound: bool,
}

impl Request {
    pub(crate) const READ: Self = Self { writes: false, may_be_bound: false };
    pub(crate) const WRITE: Self = Self { writes: true, may_be_bound: false };
}

pub(crate) type Visit<'a> = &'a mut dyn FnMut(&mut dyn Link, Request) -> Result<()>;
/// Calls its argument on each object of a batch, up to the first error.
pub(super) type Members<'a> = &'a mut dyn FnMut(Visit<'_>) -> Result<()>;

/// Maps all, with one driver call, or none.
pub(super) fn map(interop: &Interop, stream: &Arc<CudaStream>, members: Members<'_>) -> Result<()> {
    let gl = interop.enter()?;
    let mut handles = interop.0.handles.borrow_mut();
    handles.clear();
    members(&mut |link, request| {
        if !Rc::ptr_eq(link.object().context(), gl.context()) {
            return Err(Error::WrongGlContext);
        }
        link.base().flags.allow(request.writes)?;
        settle(link, gl)?;
        link.check_storage(gl)?;
        if !request.may_be_bound {
            link.check_unbound(gl)?;
        }
        handles.extend(link.base().resource.as_ref().map(GraphicsResource::handle));
        link.base_mut().order.begin_in_turn(stream)
    })?;
    // SAFETY: registered, and distinct because each is borrowed mutably.
    unsafe { set_mapped(true, &handles, (&**stream).into()) }?;
    drop(handles);

    // As read-only until all are fetched, so that undoing a failure writes nothing back.
    let set_state = |writing: bool, members: Members<'_>| {
        members(&mut |link, request| {
            link.base().state.set(if writing && request.writes {
                State::Writing
            } else {
                State::Reading
            });
            Ok(())
        })
    };
    set_state(false, members)?;
    if let Err(error) = members(&mut |link, _| link.fetch(gl)) {
        interop.context().keep(unmap(interop, members));
        return Err(error);
    }
    set_state(true, members)
}

/// Unmaps all with one driver call. After a failure, each is finished at its next use.
pub(super) fn unmap(interop: &Interop, members: Members<'_>) -> Result<()> {
    let gl = interop.context().current()?;
    let mut handles = interop.0.handles.borrow_mut();
    handles.clear();
    let mut stream = None;
    members(&mut |link, _| {
        let base = link.base();
        handles.extend(base.resource.as_ref().map(GraphicsResource::handle));
        stream.get_or_insert_with(|| base.order.home().clone());
        base.order.end()
    })?;
    let Some(stream) = stream else { return Ok(()) };
    // SAFETY: registered, and their one stream has just been made to wait for all their work.
    unsafe { set_mapped(false, &handles, (&*stream).into()) }?;
    members(&mut |link, _| {
        if link.base().resource.is_some() {
            link.base().state.set(State::Unmapped);
        }
        Ok(())
    })?;
    members(&mut |link, _| settle(link, gl))
}

/// One mapped object, unmapped on drop.
pub(super) struct Mapping<'a>(Option<&'a dyn Link>);

impl<'a> Mapping<'a> {
    pub(super) fn new(link: &'a dyn Link) -> Self {
        Self(Some(link))
    }

    pub(super) fn end(&mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), |link| settle(link, link.object().context().current()?))
    }
}

impl Drop for Mapping<'_> {
    fn drop(&mut self) {
        if let Some(link) = self.0 {
            link.object().context().keep(self.end());
        }
    }
}

impl std::fmt::Debug for Mapping<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Mapping").field(&self.0.map(|link| link.object().name())).finish()
    }
}
