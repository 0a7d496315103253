//! A GL context with no window.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::rc::Rc;

use crate::Result;
use crate::gl::GlContext;
pub use crate::sys::context_kind::ContextKind;
use crate::sys::headless::{self, OffscreenContext};

/// A GL context with no window to be seen. Draw into framebuffers of your own.
///
/// It comes from EGL on Linux, and from WGL with a hidden window on Windows. It is current on this
/// thread from the start. It lives on while any [`Interop`](crate::Interop) or object that was made
/// on it does.
#[derive(Debug)]
pub struct HeadlessContext {
    gl: Rc<GlContext>,
    native: Rc<OffscreenContext>,
}

/// Frees what was dropped in this thread's earlier headless contexts while they were not current.
///
/// A program that replaces its context never makes the old one current again, so its objects, and
/// with them the context, would stay for ever. `next` is current before and after.
fn free_in_earlier_contexts(next: &OffscreenContext) -> Result<()> {
    let earlier = GlContext::with_postponed_disposals();
    if earlier.is_empty() {
        return Ok(());
    }
    for context in earlier {
        let native = context.owner.get().and_then(|owner| owner.downcast_ref::<OffscreenContext>());
        if native.is_some_and(|native| native.make_current().is_ok())
            && let Ok(gl) = context.current()
        {
            gl.run_postponed();
        }
    }
    next.make_current()
}

impl HeadlessContext {
    /// A core context on the first device that gives one, which may be a software renderer.
    pub fn any() -> Result<Self> {
        Self::any_of_kind(ContextKind::Core)
    }

    /// [`any`](Self::any), for another variety of GL.
    pub fn any_of_kind(kind: ContextKind) -> Result<Self> {
        let mut failure = None;
        for context in Self::on_each_device(kind)? {
            match context {
                Ok(context) => return Ok(context),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.unwrap_or_else(|| headless::failed("there is no device")))
    }

    /// Makes each context as it is asked for.
    pub(crate) fn on_each_device(kind: ContextKind) -> Result<impl Iterator<Item = Result<Self>>> {
        Ok(OffscreenContext::on_each_device(kind)?.map(|native| Self::attach(native?)))
    }

    fn attach(native: OffscreenContext) -> Result<Self> {
        free_in_earlier_contexts(&native)?;
        let native = Rc::new(native);
        // SAFETY: the context's own loader, and it is current.
        let gl = unsafe { GlContext::attach(&mut |name| native.get_proc_address(name)) }?;
        gl.owner.get_or_init(|| native.clone());
        Ok(Self { gl, native })
    }

    /// Makes it current on this thread again, after another context was.
    pub fn make_current(&self) -> Result<()> {
        self.native.make_current()
    }

    /// The address of a GL function, for a GL binding of your own. The context must be current.
    pub fn get_proc_address(&self, name: &CStr) -> *const c_void {
        self.native.get_proc_address(name)
    }

    pub(crate) fn context(&self) -> &Rc<GlContext> {
        &self.gl
    }
}
