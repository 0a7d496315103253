//! The options of an `Interop`, and the choice of device and route.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::rc::Rc;
use std::sync::Arc;

use cudarc::driver::CudaContext;

use super::Interop;
use super::pair::forced;
use crate::cuda::context::{cuda_context, devices};
use crate::cuda::graphics::gl_devices;
use crate::cuda::{Bound, PrivateStream};
use crate::diagnose::explain::explain;
use crate::diagnose::{Facts, GlDevice};
use crate::gl::{Gl, GlContext, IfBound};
use crate::storage::{Route, self_test};
use crate::{Diagnosis, Error, Result};

/// Options for an [`Interop`].
///
/// ```no_run
/// # use cuda_gl_interop::{Interop, Result, Route};
/// # fn open(display: &impl glutin::display::GlDisplay) -> Result<()> {
/// let builder = Interop::builder().allow_host_copy(true);
/// let interop = unsafe { builder.build(|name| display.get_proc_address(name)) }?;
/// if let Some(reason) = interop.why_not(Route::Mapped) {
///     eprintln!("copying through the host: {reason}");
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct InteropBuilder {
    pub(super) cuda: Option<Arc<CudaContext>>,
    allow_host_copy: bool,
    route: Option<Route>,
    if_bound: IfBound,
}

impl Interop {
    /// Pairs the current GL context with the primary CUDA context of the GPU that drives it.
    ///
    /// The context may be EGL, GLX or WGL, and GL 3.3 or GLES 3.0 or later. Whether interop works
    /// is tried here, so a machine that cannot do it gives its [`Cause`](crate::Cause) at once.
    ///
    /// # Safety
    /// - `loader` returns the current context's GL functions, and they stay loaded.
    /// - The context is not destroyed while CUDA can use one of its objects: while a guard, a
    ///   shared buffer or image, a render target, a channel's CUDA end or a frame kept from that
    ///   is alive, or work on them is queued. Other things may be dropped after it is destroyed.
    pub unsafe fn new(loader: impl FnMut(&CStr) -> *const c_void) -> Result<Self> {
        // SAFETY: the same contract.
        unsafe { Self::builder().build(loader) }
    }

    /// For your own CUDA context, the host-copy fallback, a GL wrapper, or a forced route.
    pub fn builder() -> InteropBuilder {
        InteropBuilder::default()
    }
}

impl InteropBuilder {
    /// Uses this CUDA context, primary or not, instead of finding one.
    pub fn cuda(self, cuda: Arc<CudaContext>) -> Self {
        Self { cuda: Some(cuda), ..self }
    }

    /// Falls back to [`Route::HostCopy`] where GL is not on the CUDA device, instead of failing.
    /// Low memory is still an error, so that a passing shortage does not slow a program for good.
    pub fn allow_host_copy(self, allow: bool) -> Self {
        Self { allow_host_copy: allow, ..self }
    }

    /// Takes objects that are still bound, instead of failing with [`Error::StillBound`]. This is
    /// for GL wrappers such as glium and moderngl, which leave objects bound and remember that.
    ///
    /// Each map and each `for_cuda` then unbinds the object, hands it over, and binds it again before
    /// it returns, even with an error. So the wrapper's record is right while CUDA has the object too.
    /// GL must still not read or write the object in that time, and a binding no longer warns you of it.
    ///
    /// Let the wrapper do the binding, since it would not know what a guard from `bind` changes. Let it
    /// own the objects too: dropping or resizing one of the crate's own deletes it, and GL then clears
    /// its bindings, unknown to the wrapper.
    ///
    /// With or without this option, only these bindings are looked at: a buffer's general binding
    /// points, the bound vertex array's index buffer, the active texture unit, `GL_RENDERBUFFER`, and
    /// where a forgotten guard left the object. An index buffer that a guard left in its vertex array
    /// is no error. Indexed ranges, vertex attributes, other texture units, framebuffers and a
    /// channel's slots are not checked.
    ///
    /// In a batch, each object follows the `Interop` that made or adopted it.
    pub fn allow_bound(self, allow: bool) -> Self {
        Self { if_bound: if allow { IfBound::Unbind } else { IfBound::Refuse }, ..self }
    }

    /// Uses this route or fails; `None` picks the fastest. With [`Route::Shared`], registered
    /// buffers and images are still mapped.
    pub fn route(self, route: impl Into<Option<Route>>) -> Self {
        Self { route: route.into(), ..self }
    }

    /// Makes the `Interop` for the current GL context.
    ///
    /// # Safety
    /// As for [`Interop::new`].
    pub unsafe fn build(self, mut loader: impl FnMut(&CStr) -> *const c_void) -> Result<Interop> {
        // SAFETY: the same contract.
        self.build_in(unsafe { GlContext::attach(&mut loader) }?)
    }

    pub(super) fn may_copy(&self) -> bool {
        self.route.map_or(self.allow_host_copy, |route| route == Route::HostCopy)
    }

    pub(super) fn build_in(self, context: Rc<GlContext>) -> Result<Interop> {
        let gl = context.enter()?;
        let devices = devices().map_err(|error| explained(error, Some(gl)))?;
        // If we fail, the context made below is dropped, and cudarc binds a context to drop it.
        let _restore = self.cuda.is_none().then(Bound::remember).transpose()?;
        let behind_gl = gl_devices().unwrap_or_default();
        let ordinal = devices.iter().position(|device| behind_gl.contains(device)).unwrap_or(0);
        let cuda = self.cuda.clone().map_or_else(|| cuda_context(ordinal), Ok)?;

        let stream = PrivateStream::new(&cuda)?;
        let mapped_refusal = if self.route == Some(Route::HostCopy) {
            Some(forced(Route::HostCopy))
        } else {
            // The driver could bridge two GPUs, but by copying on every map, and in silence.
            let gl_is_elsewhere = !behind_gl.is_empty() && !behind_gl.contains(&cuda.cu_device());
            let failure = if gl_is_elsewhere { None } else { self_test::mapped(gl, &stream).err() };
            match failure {
                Some(error @ (Error::OutOfMemory { .. } | Error::Gl { .. })) => return Err(error),
                None if !gl_is_elsewhere => None,
                failure => {
                    let mut facts = Facts::gather(Some(GlDevice::of(gl)), Some(&cuda));
                    facts.gl_is_elsewhere = gl_is_elsewhere;
                    Some(self.fall_back(explain(&facts, failure.as_ref()))?)
                }
            }
        };
        let interop =
            Interop::from_parts(context, stream, self.route, mapped_refusal, self.if_bound);
        let forced = self.route.filter(|&route| route == Route::Shared);
        forced.and_then(|route| interop.why_not(route)).map_or(Ok(interop), Err)
    }

    /// The reason for falling back, or the error if that is not allowed or would not help.
    pub(super) fn fall_back(&self, mut diagnosis: Diagnosis) -> Result<Error> {
        if diagnosis.cause.stops_every_route() {
            return Err(diagnosis.into());
        } else if self.may_copy() {
            log::info!("falling back to host copies: {diagnosis}");
            return Ok(diagnosis.into());
        }
        diagnosis.advice +=
            " To run anyway, through host copies, use `Interop::builder().allow_host_copy(true)`.";
        Err(diagnosis.into())
    }
}

/// Adds the machine's facts to a failure to start CUDA.
pub(super) fn explained(error: Error, gl: Option<Gl<'_>>) -> Error {
    if !matches!(error, Error::Cuda { .. }) {
        return error;
    }
    // GL is not to blame when CUDA does not start, so it is evidence but no cause.
    let mut diagnosis = explain(&Facts::gather(None, None), Some(&error));
    diagnosis.evidence.extend(gl.map(|gl| GlDevice::of(gl).to_string()));
    diagnosis.into()
}
