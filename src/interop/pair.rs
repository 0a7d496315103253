//! A GL context paired with a CUDA context, and the routes between them.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use cudarc::driver::CudaContext;

use crate::cuda::PrivateStream;
use crate::gl::{Gl, GlContext, IfBound};
use crate::storage::{Copier, ImageMaker, Route, self_test};
use crate::{Error, Result};

/// A GL context paired with a CUDA context. Everything else is made from it.
///
/// It stays on its thread, and each call checks that its GL context is the current one. Clones
/// are cheap, and every object keeps one, so any order of drops is safe.
///
/// ```no_run
/// # use cuda_gl_interop::{Interop, Result};
/// # fn open(display: &impl glutin::display::GlDisplay) -> Result<()> {
/// let interop = unsafe { Interop::new(|name| display.get_proc_address(name)) }?;
/// let stream = interop.cuda().new_stream()?;
/// # Ok(()) }
/// ```
///
/// # GL state
///
/// No GL state changes a result, and all of it is as it was afterwards: bindings, pixel storage and
/// transfer, clamping, scissors, window rectangles, write masks, sRGB encoding, automatic mipmaps,
/// the program, samplers and image units. The crate issues `glMemoryBarrier` before its own GL reads and writes.
/// Only `bind` is asked to change a binding, and dropping its guard leaves nothing bound there.
///
/// Two states cannot be set aside, and give [`Error::Unsupported`]:
///
/// - An open display list stops every call on an image or a capture.
/// - Conditional rendering stops the calls that need a blit, clear or draw, such as the capture of a
///   multisampled attachment. It shows itself only through a GL error, so it goes unnoticed in a
///   `KHR_no_error` context. While an occlusion query that began before the `Interop` hides it, those
///   calls are stopped too.
///
/// Where the crate must read GL's error flag, it takes your pending error first and raises it again
/// afterwards, so a debug callback hears of it twice. `GL_OUT_OF_MEMORY` and the stack errors come
/// back as `GL_INVALID_OPERATION`.
///
/// # Drops
///
/// Under the wrong GL context, freeing an object is put off until the right one is current, or else
/// leaks. A destroyed context is told from a successor with the same handle, even in the same share
/// group. The first failure of a drop comes back from the next call as [`Error::Deferred`]; `unmap`,
/// `unbind` and `release` report it at once.
#[derive(Debug, Clone)]
pub struct Interop(Rc<Inner>);

#[derive(Debug)]
struct Inner {
    gl: Rc<GlContext>,
    /// For maps and for zeroing, which must never queue behind the application's kernels.
    idle_stream: Arc<PrivateStream>,
    forced: Option<Route>,
    /// Why registered objects go through host copies, if they do.
    mapped_refusal: Option<Error>,
    if_bound: IfBound,
    has_passed_self_test: Cell<bool>,
    images: ImageMaker,
    /// `None` where a route is forced that shares no memory.
    copier: Option<Rc<Copier>>,
}

impl Interop {
    pub(super) fn from_parts(
        gl: Rc<GlContext>,
        idle_stream: Arc<PrivateStream>,
        forced: Option<Route>,
        mapped_refusal: Option<Error>,
        if_bound: IfBound,
    ) -> Self {
        let has_passed_self_test = Cell::new(false);
        let images = ImageMaker::new(&idle_stream);
        let may_share = forced.is_none_or(|route| route == Route::Shared);
        let copier = may_share.then(|| Copier::new(&gl));
        Self(Rc::new(Inner {
            gl,
            idle_stream,
            forced,
            mapped_refusal,
            if_bound,
            has_passed_self_test,
            images,
            copier,
        }))
    }

    /// The CUDA context, to make streams and load kernels with.
    pub fn cuda(&self) -> &Arc<CudaContext> {
        self.0.idle_stream.cuda()
    }

    /// The GL functions, so that you need not load them again.
    pub fn gl(&self) -> &Arc<glow::Context> {
        self.0.gl.glow()
    }

    /// The route of buffers, images and captures: [`Route::Mapped`] or [`Route::HostCopy`].
    /// Channels, render targets, and shared buffers and images tell their own.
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

    fn shared_refusal(&self) -> Result<Option<Error>> {
        if let Some(refusal) = &self.0.mapped_refusal {
            return Ok(Some(refusal.clone()));
        } else if self.0.forced == Some(Route::Mapped) {
            return Ok(Some(forced(Route::Mapped)));
        } else if self.0.has_passed_self_test.get() {
            return Ok(None);
        }
        // Only success is remembered, because any failure may have a cause that passes.
        let failure = self_test::shared(self.0.gl.current()?, self.idle_stream()).err();
        self.0.has_passed_self_test.set(failure.is_none());
        match failure {
            Some(error) if error.stops_every_route() => Err(error),
            failure => Ok(failure),
        }
    }

    /// The route for storage that this crate makes itself.
    pub(crate) fn fastest_route(&self) -> Result<Route> {
        Ok(if self.shared_refusal()?.is_none() { Route::Shared } else { self.route() })
    }

    pub(crate) fn context(&self) -> &Rc<GlContext> {
        &self.0.gl
    }

    pub(crate) fn enter(&self) -> Result<Gl<'_>> {
        self.0.gl.enter()
    }

    pub(crate) fn idle_stream(&self) -> &Arc<PrivateStream> {
        &self.0.idle_stream
    }

    pub(crate) fn if_bound(&self) -> IfBound {
        self.0.if_bound
    }

    pub(crate) fn images(&self) -> &ImageMaker {
        &self.0.images
    }

    pub(crate) fn copier(&self) -> Option<&Copier> {
        self.0.copier.as_deref()
    }
}

pub(super) fn forced(route: Route) -> Error {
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
