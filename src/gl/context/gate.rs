//! The gate that every GL call goes through, and the disposals that wait behind it.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::{fmt, mem};

use glow::HasContext;

use super::features::{check_version, gl_string};
use super::marker::Marker;
use crate::gl::{Features, Kind};
use crate::sys::gl::{Loader, RawGl};
use crate::sys::platform::NativeContext;
use crate::{Error, Result};

thread_local! {
    /// Every `Interop` on one GL context shares its record, so that none registers an object twice.
    static KNOWN: RefCell<Vec<Weak<GlContext>>> = const { RefCell::new(Vec::new()) };
}

/// Whether a disposal is complete, or must be tried again at a later call.
pub(crate) enum Progress {
    Done,
    Later,
}

/// Keeps GL objects for the sake of something that any thread may drop.
pub(crate) trait Cache {
    fn free_unused(&self);
}

struct Disposal {
    run: Box<dyn FnMut(Gl<'_>) -> Result<Progress>>,
    has_failed: bool,
}

/// What is known of an object that is registered with CUDA.
pub(in crate::gl) struct Claim {
    /// Its size and format when it was registered.
    pub storage: String,
    pub is_with_cuda: bool,
}

pub(crate) struct GlContext {
    native: NativeContext,
    marker: Marker,
    glow: Arc<glow::Context>,
    raw: RawGl,
    features: Features,
    /// A finished occlusion query, with which conditional rendering is detected.
    pub(in crate::gl) idle_query: OnceCell<glow::Query>,
    pub(in crate::gl) time_query: OnceCell<glow::Query>,
    /// Our shaders, by name and variant. `None` is one that GL has refused.
    pub(in crate::gl) programs: RefCell<HashMap<(&'static str, u32), Option<glow::Program>>>,
    /// What framebuffers measured, by a hash of what their attachments' names said.
    pub(in crate::gl) measured_sizes: RefCell<HashMap<u64, [u32; 2]>>,
    pub(in crate::gl) registered: RefCell<HashMap<(Kind, u32), Claim>>,
    postponed: RefCell<Vec<Disposal>>,
    caches: RefCell<Vec<Weak<dyn Cache>>>,
    first_error: RefCell<Option<Error>>,
    /// A context that this crate made lives as long as anything in it.
    #[cfg_attr(not(feature = "headless"), allow(dead_code))]
    pub owner: OnceCell<Rc<dyn Any>>,
}

impl GlContext {
    /// The record of the context that is current.
    ///
    /// # Safety
    /// `loader` gives that context's functions.
    pub(crate) unsafe fn attach(loader: Loader<'_>) -> Result<Rc<Self>> {
        let native = NativeContext::current().ok_or(Error::NoGlContext)?;
        let known = KNOWN.try_with(|known| {
            known.borrow().iter().filter_map(Weak::upgrade).find(|known| known.is_current())
        });
        if let Ok(Some(context)) = known {
            return Ok(context);
        }
        native.check_driver()?;
        let loader: Loader<'_> = &mut |name| native.function(name, loader(name));
        let missing = |name| {
            Error::Unsupported(format!("the GL loader has no {name}; GL 3.3 or GLES 3.0 is needed"))
        };
        // SAFETY: the caller's promise, and a context is current.
        let (raw, glow, features, marker) = unsafe {
            let raw = RawGl::load(loader).map_err(missing)?;
            check_version(&gl_string(&raw, glow::VERSION).ok_or(Error::NoGlContext)?)?;
            let glow = glow::Context::from_loader_function_cstr(loader);
            let features = Features::of(&glow);
            check_no_display_list(&glow, &features)?;
            let marker = Marker::new(&glow)?;
            (raw, glow, features, marker)
        };
        let context = Rc::new(Self {
            native,
            marker,
            features,
            idle_query: OnceCell::new(),
            time_query: OnceCell::new(),
            glow: Arc::new(glow),
            raw,
            programs: RefCell::default(),
            measured_sizes: RefCell::default(),
            registered: RefCell::default(),
            postponed: RefCell::default(),
            caches: RefCell::default(),
            first_error: RefCell::default(),
            owner: OnceCell::new(),
        });
        // Now, because later the application may always have a query of its own running.
        Gl(&context).idle_query();
        let _thread_is_ending = KNOWN.try_with(|known| {
            let mut known = known.borrow_mut();
            known.retain(|other| other.strong_count() > 0);
            known.push(Rc::downgrade(&context));
        });
        Ok(context)
    }

    pub(crate) fn of_this_thread() -> Vec<Rc<Self>> {
        let known = KNOWN.try_with(|known| known.borrow().clone()).unwrap_or_default();
        known.iter().filter_map(Weak::upgrade).collect()
    }

    /// This thread's contexts in which something was dropped while they were not current.
    #[cfg(feature = "headless")]
    pub(in crate::gl) fn with_postponed_disposals() -> Vec<Rc<Self>> {
        let mut contexts = Self::of_this_thread();
        contexts.retain(|context| !context.postponed.borrow().is_empty());
        contexts
    }

    /// Has each call in this context look after `cache`, for as long as that lives.
    pub(crate) fn add_cache(&self, cache: Weak<dyn Cache>) {
        let mut caches = self.caches.borrow_mut();
        caches.retain(|other| other.strong_count() > 0);
        caches.push(cache);
    }

    pub(crate) fn trim_caches(&self) {
        for cache in self.caches.borrow().iter().filter_map(Weak::upgrade) {
            cache.free_unused();
        }
    }

    pub(crate) fn glow(&self) -> &Arc<glow::Context> {
        &self.glow
    }

    fn is_current(&self) -> bool {
        // SAFETY: the marker is looked for only when a context with our handle is current.
        self.native.is_current()
            && unsafe { self.marker.is_here(&self.glow, &self.raw, &self.features) }
    }

    /// The gate alone, for finishing what was begun.
    pub(crate) fn current(self: &Rc<Self>) -> Result<Gl<'_>> {
        if self.is_current() {
            Ok(Gl(self))
        } else if NativeContext::current().is_some() {
            Err(Error::WrongGlContext)
        } else {
            Err(Error::NoGlContext)
        }
    }

    /// The gate for a new call: also catches up on disposals, and reports a failed drop.
    pub(crate) fn enter(self: &Rc<Self>) -> Result<Gl<'_>> {
        let gl = self.current()?;
        gl.run_postponed();
        self.first_error.take().map_or(Ok(gl), |error| Err(Error::Deferred(Box::new(error))))
    }

    /// Runs `disposal` now if this context is current, or else at the next call in which it is.
    /// What the closure owns is dropped once it is done, and leaked if it never is.
    pub(crate) fn dispose(
        self: &Rc<Self>,
        mut disposal: impl FnMut(Gl<'_>) -> Result<Progress> + 'static,
    ) {
        let result = if self.is_current() { disposal(Gl(self)) } else { Ok(Progress::Later) };
        // Boxed only if it has to be kept, so that a frame's temporary objects allocate nothing.
        if !matches!(result, Ok(Progress::Done)) {
            self.settle(Disposal { run: Box::new(disposal), has_failed: false }, result);
        }
    }

    /// Drops, keeps or leaks a disposal after an attempt at it.
    fn settle(&self, mut disposal: Disposal, result: Result<Progress>) {
        match result {
            Ok(Progress::Done) => return,
            Ok(Progress::Later) => {}
            // The memory may still be in use, so leaking it is the only safe end.
            Err(_) if disposal.has_failed => return mem::forget(disposal),
            Err(error) => {
                self.keep(Err(error));
                disposal.has_failed = true;
            }
        }
        self.postponed.borrow_mut().push(disposal);
    }

    /// Keeps the first failure of a drop for the next call.
    pub(crate) fn keep(&self, result: Result<()>) {
        if let Err(error) = result {
            log::warn!("a drop failed: {error}");
            self.first_error.borrow_mut().get_or_insert(error);
        }
    }
}

impl Drop for GlContext {
    fn drop(&mut self) {
        if self.is_current() {
            // SAFETY: our own objects, in their context.
            unsafe {
                self.marker.delete(&self.glow);
                for &query in self.idle_query.get().into_iter().chain(self.time_query.get()) {
                    self.glow.delete_query(query);
                }
                self.programs
                    .get_mut()
                    .values()
                    .flatten()
                    .for_each(|&it| self.glow.delete_program(it));
            }
        }
    }
}

/// # Safety
/// The context of `gl` is current.
unsafe fn check_no_display_list(gl: &glow::Context, features: &Features) -> Result<()> {
    const LIST_INDEX: u32 = 0x0b33;
    // SAFETY: the caller's promise, and the index is one value.
    if features.is_compatibility && unsafe { gl.get_parameter_i32(LIST_INDEX) } != 0 {
        let problem = "a display list is open, and would record this call's GL commands; call glEndList first";
        return Err(Error::Unsupported(problem.into()));
    }
    Ok(())
}

impl fmt::Debug for GlContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GlContext").field("version", self.glow.version()).finish_non_exhaustive()
    }
}

/// Proof that the context is current. Never kept past a call, or across the caller's code.
#[derive(Clone, Copy)]
pub(crate) struct Gl<'a>(&'a Rc<GlContext>);

impl<'a> Gl<'a> {
    pub(crate) fn context(self) -> &'a Rc<GlContext> {
        self.0
    }

    pub(crate) fn raw(self) -> &'a RawGl {
        &self.0.raw
    }

    pub(crate) fn features(self) -> &'a Features {
        &self.0.features
    }

    pub(in crate::gl) fn is_with_cuda(self, kind: Kind, name: u32) -> bool {
        self.0.registered.borrow().get(&(kind, name)).is_some_and(|claim| claim.is_with_cuda)
    }

    pub(crate) fn integer(self, name: u32) -> u32 {
        // SAFETY: the callers ask only for state that is one value.
        unsafe { self.get_parameter_i32(name) as u32 }
    }

    pub(crate) fn string(self, name: u32) -> String {
        // SAFETY: the context is current.
        unsafe { gl_string(self.raw(), name) }.unwrap_or_default()
    }

    /// For before commands on textures and framebuffers. Those on buffers never go into a list.
    pub(crate) fn check_no_display_list(self) -> Result<()> {
        // SAFETY: the context is current.
        unsafe { check_no_display_list(&self, self.features()) }
    }

    /// Makes the commands that `bits` name wait for what shaders have stored so far.
    pub(crate) fn barrier(self, bits: u32) {
        if let Some(barrier) =
            self.raw().glMemoryBarrier.filter(|_| self.features().memory_barriers)
        {
            // SAFETY: the context has the call.
            unsafe { barrier(bits) };
        }
    }

    /// Sends the commands so far to the GPU, and does not wait.
    pub(crate) fn start(self) {
        // SAFETY: the call takes no pointer, and the context is current.
        unsafe { self.flush() };
    }

    /// Makes fetches see what was drawn so far into the bound framebuffer.
    pub(in crate::gl) fn texture_barrier(self) {
        if let Some(barrier) =
            self.raw().glTextureBarrier.filter(|_| self.features().reads_in_place)
        {
            // SAFETY: the context has the call.
            unsafe { barrier() };
        }
    }

    pub(crate) fn device_uuid(self) -> Option<[u8; 16]> {
        const DEVICE_UUID: u32 = 0x9597;
        let query =
            self.raw().glGetUnsignedBytei_vEXT.filter(|_| self.features().memory_objects)?;
        let mut uuid = [0; 16];
        // SAFETY: the extension is there, and a UUID has 16 bytes.
        unsafe { query(DEVICE_UUID, 0, &mut uuid) };
        Some(uuid)
    }

    /// The error of a call that is known to have failed. It empties GL's error flags, so
    /// [`set_error_aside`](Self::set_error_aside) should come before that call.
    pub(crate) fn failure(self, call: &'static str) -> Error {
        // SAFETY: the context is current. The bound is for a lost context, which never stops.
        let pending = std::iter::repeat_with(|| unsafe { self.get_error() }).take(8);
        let codes: Vec<u32> = pending.take_while(|&code| code != glow::NO_ERROR).collect();
        if codes.contains(&glow::OUT_OF_MEMORY) {
            Error::OutOfMemory { call, code: glow::OUT_OF_MEMORY }
        } else {
            Error::Gl { call, code: codes.last().copied().unwrap_or(glow::NO_ERROR) }
        }
    }

    pub(crate) fn run_postponed(self) {
        self.0.trim_caches();
        for mut disposal in self.0.postponed.take() {
            let result = (disposal.run)(self);
            self.0.settle(disposal, result);
        }
    }
}

impl Deref for Gl<'_> {
    type Target = glow::Context;

    fn deref(&self) -> &glow::Context {
        &self.0.glow
    }
}
