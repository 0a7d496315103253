//! `Interop`, the registered objects, their guards and the routes.
#![allow(unsafe_code)]

pub(crate) mod access;
pub(crate) mod batch;
pub(crate) mod buffer;
mod buffer_link;
pub(crate) mod builder;
pub(crate) mod capture;
pub(crate) mod exchange;
pub(crate) mod gl_buffer;
#[cfg(feature = "headless")]
mod headless;
pub(crate) mod image;
mod image_link;
pub(crate) mod image_view;
mod probe;
pub(crate) mod registration;
pub(crate) mod report;
pub(crate) mod sampling;
pub(crate) mod shared_buffer;

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::{CStr, c_void};
use std::fmt;
use std::rc::Rc;
use std::str::FromStr;
use std::sync::Arc;

use cudarc::driver::CudaContext;

use self::builder::InteropBuilder;
use crate::cuda::rows::RowKernels;
use crate::error::{Cause, Error, Result};
use crate::gl::context::{Gl, GlContext};
use crate::sys::cuda_types::Handle;

/// How data gets between CUDA and GL. The API is the same on every route.
///
/// As text, the routes are `shared`, `mapped` and `host-copy`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Route {
    /// One CUDA allocation is also the GL buffer's storage, and nothing is mapped. For channels,
    /// shared buffers and exports; Linux only.
    Shared,
    /// Registered once, then mapped and unmapped.
    Mapped,
    /// Copied through pinned host memory, for when GL is not on the CUDA device.
    HostCopy,
}

impl Route {
    pub(crate) const FASTEST_FIRST: [Self; 3] = [Self::Shared, Self::Mapped, Self::HostCopy];
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Shared => "shared",
            Self::Mapped => "mapped",
            Self::HostCopy => "host-copy",
        })
    }
}

/// Reads `shared`, `mapped` or `host-copy`.
impl FromStr for Route {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::FASTEST_FIRST.into_iter().find(|route| route.to_string() == text);
        found.ok_or_else(|| Error::invalid("route", "it is none of shared, mapped and host-copy"))
    }
}

/// A GL context paired with a CUDA context. Everything else is made from it.
///
/// It stays on its thread, and each call checks that its GL context is the current one. Clones
/// are cheap, and every object keeps one, so any order of drops is safe. A channel's slots leak if
/// its CUDA end outlives every clone.
///
/// ```no_run
/// # use cuda_gl_interop::{Interop, Result};
/// # fn open(display: &impl glutin::display::GlDisplay) -> Result<()> {
/// let interop = unsafe { Interop::new(|name| display.get_proc_address(name)) }?;
/// let stream = interop.cuda().new_stream()?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Interop(Rc<Inner>);

#[derive(Debug)]
struct Inner {
    gl: Rc<GlContext>,
    cuda: Arc<CudaContext>,
    forced: Option<Route>,
    /// Why registered objects go through host copies, if they do.
    mapped_refusal: Option<Error>,
    has_passed_self_test: Cell<bool>,
    row_kernels: OnceCell<RowKernels>,
    /// Reused, so that mapping allocates nothing.
    handles: RefCell<Vec<Handle>>,
}

impl Interop {
    /// Pairs the current GL context with the primary CUDA context of the GPU that drives it.
    ///
    /// The context may be EGL, GLX or WGL, and GL 3.3 or GLES 3.0 or later. Whether interop works
    /// is tried here, so a machine that cannot do it gives its [`Cause`] at once.
    ///
    /// # Safety
    /// - `loader` returns the current context's GL functions, and they stay loaded.
    /// - The context is not destroyed while CUDA can use one of its objects: while a guard, a
    ///   [`SharedBuffer`](crate::SharedBuffer) or a channel's CUDA end is alive, or work on them is
    ///   queued. Other things may be dropped after it is destroyed.
    pub unsafe fn new(loader: impl FnMut(&CStr) -> *const c_void) -> Result<Self> {
        // SAFETY: the same contract.
        unsafe { Self::builder().build(loader) }
    }

    /// For your own CUDA context, the host-copy fallback, or a forced route.
    pub fn builder() -> InteropBuilder {
        InteropBuilder::default()
    }

    /// The CUDA context, to make streams and load kernels with.
    pub fn cuda(&self) -> &Arc<CudaContext> {
        &self.0.cuda
    }

    /// The GL functions, so that you need not load them again.
    pub fn gl(&self) -> &Arc<glow::Context> {
        self.0.gl.glow()
    }

    /// The route of buffers, images and captures: [`Route::Mapped`] or [`Route::HostCopy`].
    /// Channels and shared buffers tell their own.
    pub fn route(&self) -> Route {
        if self.0.mapped_refusal.is_some() { Route::HostCopy } else { Route::Mapped }
    }

    /// Why a route is passed over here, or `None` if nothing speaks against it.
    ///
    /// Asking about [`Route::Shared`] runs its self-test, unless that has passed before.
    pub fn why_not(&self, route: Route) -> Option<Error> {
        match route {
            Route::HostCopy => None,
            Route::Mapped => self.0.mapped_refusal.clone(),
            Route::Shared => self.shared_refusal().unwrap_or_else(Some),
        }
    }

    /// A shortage or a broken context is an error: it says nothing about the route.
    fn shared_refusal(&self) -> Result<Option<Error>> {
        if let Some(refusal) = &self.0.mapped_refusal {
            return Ok(Some(refusal.clone()));
        } else if self.0.forced == Some(Route::Mapped) {
            return Ok(Some(forced(Route::Mapped)));
        } else if self.0.has_passed_self_test.get() {
            return Ok(None);
        }
        // Only success is remembered, because any failure may have a cause that passes.
        let failure = probe::try_shared(self.0.gl.current()?, self.cuda()).err();
        self.0.has_passed_self_test.set(failure.is_none());
        match failure {
            Some(error) if Error::cause(&error).is_some_and(stops_every_route) => Err(error),
            failure => Ok(failure),
        }
    }

    /// The route for storage that this crate makes itself.
    pub(crate) fn fastest_route(&self) -> Result<Route> {
        Ok(if self.shared_refusal()?.is_none() { Route::Shared } else { self.route() })
    }

    /// The same pair of contexts, for an object that must not be registered with the driver.
    fn with_host_copies(&self) -> Self {
        Self(Rc::new(Inner {
            gl: self.0.gl.clone(),
            cuda: self.0.cuda.clone(),
            forced: Some(Route::HostCopy),
            mapped_refusal: Some(forced(Route::HostCopy)),
            has_passed_self_test: Cell::new(false),
            row_kernels: OnceCell::new(),
            handles: RefCell::default(),
        }))
    }

    pub(crate) fn context(&self) -> &Rc<GlContext> {
        &self.0.gl
    }

    pub(crate) fn enter(&self) -> Result<Gl<'_>> {
        self.0.gl.enter()
    }

    fn row_kernels(&self) -> Result<&RowKernels> {
        if let Some(kernels) = self.0.row_kernels.get() {
            return Ok(kernels);
        }
        let kernels = RowKernels::load(self.cuda())?;
        Ok(self.0.row_kernels.get_or_init(|| kernels))
    }
}

fn stops_every_route(cause: Cause) -> bool {
    matches!(cause, Cause::LowMemory | Cause::LowDescriptors | Cause::BrokenContext)
}

fn forced(route: Route) -> Error {
    Error::Unsupported(format!("the {route} route was forced"))
}

impl Drop for Inner {
    fn drop(&mut self) {
        // There may be no later call to do it.
        if let Ok(gl) = self.gl.current() {
            gl.run_postponed();
        }
    }
}
