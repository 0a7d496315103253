//! A GL context with no window.

use std::ffi::{CStr, c_void};
use std::rc::Rc;

use cudarc::driver::CudaContext;
use glutin::api::egl::context::PossiblyCurrentContext;
use glutin::api::egl::device::Device;
use glutin::api::egl::display::Display;
use glutin::config::{ConfigSurfaceTypes, ConfigTemplateBuilder};
use glutin::context::{ContextApi, ContextAttributesBuilder, GlProfile, Version};
use glutin::display::GetGlDisplay;
use glutin::prelude::*;

use super::context::GlContext;
use crate::error::{Error, Result};

/// A desktop GL context with no window, through EGL. Draw into framebuffers of your own.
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

fn failed(error: glutin::error::Error) -> Error {
    Error::Unsupported(format!(
        "EGL gives no headless GL context ({error}); install libEGL and the GPU's graphics libraries"
    ))
}

impl HeadlessContext {
    /// A context on the GPU that `cuda` runs on. EGL and CUDA number their devices differently, so
    /// they are matched by UUID.
    pub fn new(cuda: &CudaContext) -> Result<Self> {
        crate::diagnose::headless::on_device(cuda)
    }

    /// A context on the first device that gives one, which may be a software renderer.
    pub fn any() -> Result<Self> {
        let first = Self::on_each_device()?.find_map(Result::ok);
        first.ok_or_else(|| failed(glutin::error::ErrorKind::NotFound.into()))
    }

    /// Makes each context as it is asked for.
    pub(crate) fn on_each_device() -> Result<impl Iterator<Item = Result<Self>>> {
        Ok(Device::query_devices().map_err(failed)?.map(|device| Self::on_device(&device)))
    }

    fn on_device(device: &Device) -> Result<Self> {
        let template =
            ConfigTemplateBuilder::new().with_surface_type(ConfigSurfaceTypes::empty()).build();
        let core = |major, minor| {
            let api = ContextApi::OpenGl(Some(Version::new(major, minor)));
            ContextAttributesBuilder::new()
                .with_context_api(api)
                .with_profile(GlProfile::Core)
                .build(None)
        };
        // SAFETY: no native display or window is involved.
        let context = unsafe {
            let display = Display::with_device(device, None).map_err(failed)?;
            let config = display.find_configs(template).map_err(failed)?.next();
            let config =
                config.ok_or_else(|| failed(glutin::error::ErrorKind::BadConfig.into()))?;
            // NVIDIA gives exactly the version that is asked for.
            let create = |major, minor| display.create_context(&config, &core(major, minor));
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
