//! A GL context on an EGL device, with no surface.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::fmt::Display as Text;

use glutin::api::egl::context::PossiblyCurrentContext;
use glutin::api::egl::device::Device;
use glutin::api::egl::display::Display;
use glutin::config::{Api, ConfigSurfaceTypes, ConfigTemplateBuilder};
use glutin::context::{ContextApi, ContextAttributesBuilder, GlProfile, Version};
use glutin::display::GetGlDisplay;
use glutin::prelude::*;

use super::system::{CONTEXT_QUERIES, open_loaded};
use crate::error::{Error, Result};
use crate::sys::context_kind::{ContextKind, DESKTOP_VERSIONS};

#[derive(Debug)]
pub(crate) struct OffscreenContext(PossiblyCurrentContext);

fn is_glx_current() -> bool {
    let mut queries = CONTEXT_QUERIES.iter().filter(|query| query.1.starts_with("glX"));
    queries.any(|&(library, symbol)| {
        let Some(library) = open_loaded(library) else { return false };
        // SAFETY: it takes nothing and returns a handle, on any thread.
        unsafe {
            let query = library.get::<unsafe extern "C" fn() -> *const c_void>(symbol);
            query.is_ok_and(|query| !query().is_null())
        }
    })
}

/// A thread cannot have an EGL context and a GLX context current at once.
pub(crate) fn check_thread_is_free() -> Result<()> {
    let problem = "a GLX context is current on this thread, so no headless (EGL) context can be; \
                   release it first, use another thread, or give it to `Interop::new`";
    if is_glx_current() { Err(Error::Unsupported(problem.into())) } else { Ok(()) }
}

pub(crate) fn failed(problem: impl Text) -> Error {
    let advice = "install libEGL and the GPU's graphics libraries";
    check_thread_is_free().err().unwrap_or_else(|| {
        Error::Unsupported(format!("EGL gives no headless GL context ({problem}); {advice}"))
    })
}

impl OffscreenContext {
    /// Makes each context as it is asked for, and makes it current.
    pub(crate) fn on_each_device(kind: ContextKind) -> Result<impl Iterator<Item = Result<Self>>> {
        let devices = Device::query_devices().map_err(failed)?;
        Ok(devices.map(move |device| Self::on_device(&device, kind)))
    }

    fn on_device(device: &Device, kind: ContextKind) -> Result<Self> {
        let template = ConfigTemplateBuilder::new()
            .with_surface_type(ConfigSurfaceTypes::empty())
            .with_api(if kind == ContextKind::Gles { Api::GLES3 } else { Api::OPENGL })
            .build();
        // SAFETY: no native display or window is involved.
        let context = unsafe {
            let display = Display::with_device(device, None).map_err(failed)?;
            let config = display.find_configs(template).map_err(failed)?.next();
            let config = config.ok_or_else(|| failed("no configuration fits"))?;
            let create =
                |version| display.create_context(&config, &attributes(kind, version).build(None));
            let [newest, older, oldest] = DESKTOP_VERSIONS;
            create(newest).or_else(|_| create(older)).or_else(|_| create(oldest)).map_err(failed)?
        };
        context.make_current_surfaceless().map(Self).map_err(failed)
    }

    pub(crate) fn make_current(&self) -> Result<()> {
        self.0.make_current_surfaceless().map_err(failed)
    }

    pub(crate) fn get_proc_address(&self, name: &CStr) -> *const c_void {
        self.0.display().get_proc_address(name)
    }
}

fn attributes(kind: ContextKind, (major, minor): (u8, u8)) -> ContextAttributesBuilder {
    let builder = ContextAttributesBuilder::new();
    let desktop = ContextApi::OpenGl(Some(Version::new(major, minor)));
    match kind {
        ContextKind::Core => builder.with_context_api(desktop).with_profile(GlProfile::Core),
        ContextKind::Compatibility => {
            builder.with_context_api(desktop).with_profile(GlProfile::Compatibility)
        }
        // Drivers give their newest GLES 3.
        ContextKind::Gles => builder.with_context_api(ContextApi::Gles(Some(Version::new(3, 0)))),
    }
}

impl Drop for OffscreenContext {
    fn drop(&mut self) {
        // EGL keeps a context alive for as long as it is current.
        if self.0.is_current() {
            let _ = self.0.make_not_current_in_place();
        }
    }
}
