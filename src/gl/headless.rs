//! A GL context with no window.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::rc::Rc;

use glutin::api::egl::context::PossiblyCurrentContext;
use glutin::api::egl::device::Device;
use glutin::api::egl::display::Display;
use glutin::config::{Api, ConfigSurfaceTypes, ConfigTemplateBuilder};
use glutin::context::{ContextApi, ContextAttributesBuilder, GlProfile, Version};
use glutin::display::GetGlDisplay;
use glutin::prelude::*;

use super::GlContext;
use crate::sys::platform::{IS_WINDOWS, is_glx_current};
use crate::{Error, Result};

/// A GL context with no window, through EGL. Draw into framebuffers of your own.
///
/// It is current on this thread from the start. It lives on while any [`Interop`](crate::Interop)
/// or object that was made on it does.
#[derive(Debug)]
pub struct HeadlessContext {
    gl: Rc<GlContext>,
    egl: Rc<Egl>,
}

#[derive(Debug)]
struct Egl(PossiblyCurrentContext);

impl Drop for Egl {
    fn drop(&mut self) {
        // EGL keeps a context alive for as long as it is current.
        if self.0.is_current() {
            let _ = self.0.make_not_current_in_place();
        }
    }
}

/// A variety of GL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum ContextKind {
    /// Desktop GL's core profile.
    #[default]
    Core,
    /// Desktop GL with its old functions, which renderers such as MuJoCo's need.
    Compatibility,
    /// GLES 3.
    Gles,
}

/// A thread cannot have an EGL context and a GLX context current at once.
pub(crate) fn check_no_glx() -> Result<()> {
    let problem = "a GLX context is current on this thread, so no headless (EGL) context can be; \
                   release it first, use another thread, or give it to `Interop::new`";
    if is_glx_current() { Err(Error::Unsupported(problem.into())) } else { Ok(()) }
}

fn failed(error: glutin::error::Error) -> Error {
    let advice = no_egl_advice(IS_WINDOWS);
    check_no_glx().err().unwrap_or_else(|| {
        Error::Unsupported(format!("EGL gives no headless GL context ({error}); {advice}"))
    })
}

pub(crate) fn no_egl_advice(is_windows: bool) -> &'static str {
    if is_windows {
        "Windows drivers have none, so make a hidden window and use `Interop::new`"
    } else {
        "install libEGL and the GPU's graphics libraries"
    }
}

impl HeadlessContext {
    /// False on Windows, whose drivers have no EGL. Use a hidden window there.
    pub const IS_SUPPORTED: bool = !IS_WINDOWS;

    /// A core context on the first device that gives one, which may be a software renderer.
    pub fn any() -> Result<Self> {
        Self::any_of_kind(ContextKind::Core)
    }

    /// [`any`](Self::any), for another variety of GL.
    pub fn any_of_kind(kind: ContextKind) -> Result<Self> {
        let first = Self::on_each_device(kind)?.find_map(Result::ok);
        first.ok_or_else(|| failed(glutin::error::ErrorKind::NotFound.into()))
    }

    /// Makes each context as it is asked for.
    pub(crate) fn on_each_device(kind: ContextKind) -> Result<impl Iterator<Item = Result<Self>>> {
        let devices = Device::query_devices().map_err(failed)?;
        Ok(devices.map(move |device| Self::on_device(&device, kind)))
    }

    fn on_device(device: &Device, kind: ContextKind) -> Result<Self> {
        let template = ConfigTemplateBuilder::new()
            .with_surface_type(ConfigSurfaceTypes::empty())
            .with_api(if kind == ContextKind::Gles { Api::GLES3 } else { Api::OPENGL })
            .build();
        let attributes = |major, minor| {
            let builder = ContextAttributesBuilder::new();
            let (desktop, es) = (Version::new(major, minor), Version::new(3, 0));
            let profile = match kind {
                ContextKind::Core => GlProfile::Core,
                ContextKind::Compatibility => GlProfile::Compatibility,
                // Drivers give their newest GLES 3.
                ContextKind::Gles => return builder.with_context_api(ContextApi::Gles(Some(es))),
            };
            builder.with_context_api(ContextApi::OpenGl(Some(desktop))).with_profile(profile)
        };
        // SAFETY: no native display or window is involved.
        let context = unsafe {
            let display = Display::with_device(device, None).map_err(failed)?;
            let config = display.find_configs(template).map_err(failed)?.next();
            let config =
                config.ok_or_else(|| failed(glutin::error::ErrorKind::BadConfig.into()))?;
            // NVIDIA gives exactly the version that is asked for.
            let create = |major, minor| {
                display.create_context(&config, &attributes(major, minor).build(None))
            };
            create(4, 6).or_else(|_| create(4, 5)).or_else(|_| create(3, 3)).map_err(failed)?
        };
        let egl = Rc::new(Egl(context.make_current_surfaceless().map_err(failed)?));
        let display = egl.0.display();
        // SAFETY: the display's own loader, and its context is current.
        let gl = unsafe { GlContext::attach(&mut |name| display.get_proc_address(name)) }?;
        gl.owner.get_or_init(|| egl.clone());
        Ok(Self { gl, egl })
    }

    /// Makes it current on this thread again, after another context was.
    pub fn make_current(&self) -> Result<()> {
        self.egl.0.make_current_surfaceless().map_err(failed)
    }

    /// The address of a GL function, for a GL binding of your own.
    pub fn get_proc_address(&self, name: &CStr) -> *const c_void {
        self.egl.0.display().get_proc_address(name)
    }

    pub(crate) fn context(&self) -> &Rc<GlContext> {
        &self.gl
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn windows_is_not_told_to_install_egl() {
        assert!(!super::no_egl_advice(true).contains("libEGL"));
    }
}
