//! A window with a current GL context, on X11 or Wayland.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::num::NonZeroU32;

use glutin::config::ConfigTemplateBuilder;
use glutin::context::{ContextApi, ContextAttributesBuilder, PossiblyCurrentContext, Version};
use glutin::display::{Display, DisplayApiPreference};
use glutin::prelude::*;
use glutin::surface::{Surface, SwapInterval, WindowSurface};
use glutin_winit::GlWindow as _;
use winit::dpi::PhysicalSize;
use winit::error::EventLoopError;
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::platform::wayland::ActiveEventLoopExtWayland;
use winit::platform::x11::{EventLoopBuilderExtX11, register_xlib_error_hook};
use winit::raw_window_handle::{HasDisplayHandle, HasWindowHandle};
use winit::window::Window;

use crate::report::Result;

pub(crate) fn event_loop<T>() -> Result<EventLoop<T>> {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let (server, keyboard) = if is_set("WAYLAND_DISPLAY") || is_set("WAYLAND_SOCKET") {
        ("the compositor at WAYLAND_DISPLAY", "libxkbcommon.so.0")
    } else if is_set("DISPLAY") {
        ("the X server at DISPLAY", "libxkbcommon-x11.so.0")
    } else {
        return Err("there is no display: neither DISPLAY nor WAYLAND_DISPLAY is set. `--out FILE` needs none.".into());
    };
    // winit panics where this library is missing.
    // SAFETY: it is a system library that winit loads next, and its initialisers ask nothing of us.
    let _loaded = unsafe { libloading::Library::new(keyboard) }
        .map_err(|_| format!("a window needs {keyboard}. Install its package."))?;
    let event_loop = EventLoop::with_user_event().with_any_thread(true).build();
    Ok(event_loop.map_err(|error| {
        format!("there is no display: cannot use {server} ({})", reason(&error))
    })?)
}

/// The error's text without the place in winit's source that it starts with.
pub(crate) fn reason(error: &EventLoopError) -> String {
    let text = error.to_string();
    match (error, text.split_once(": ")) {
        (EventLoopError::Os(_), Some((_place, reason))) => reason.into(),
        _ => text,
    }
}

pub(crate) struct GlWindow {
    context: PossiblyCurrentContext,
    surface: Surface<WindowSurface>,
    display: Display,
    /// It is last, because the surface must not outlive it.
    pub window: Window,
}

impl GlWindow {
    pub(crate) fn open(event_loop: &ActiveEventLoop, title: &str, size: [u32; 2]) -> Result<Self> {
        // Under some X servers, Xvfb among them, only GLX reaches the GPU.
        let api = if event_loop.is_wayland() {
            DisplayApiPreference::Egl
        } else {
            DisplayApiPreference::GlxThenEgl(Box::new(register_xlib_error_hook))
        };
        // SAFETY: the handle is the running event loop's, and the window is dropped before that ends.
        let display = unsafe { Display::new(event_loop.display_handle()?.as_raw(), api) }?;
        let template = ConfigTemplateBuilder::new().with_alpha_size(0).with_depth_size(0);
        // SAFETY: the template names no native window.
        let configs = unsafe { display.find_configs(template.with_stencil_size(0).build()) }?;
        let is_deep = |config: &glutin::config::Config| {
            use glutin::config::ColorBufferType::Rgb;
            !matches!(config.color_buffer_type(), Some(Rgb { r_size: 8, .. }))
        };
        let config = configs.min_by_key(|config| (config.num_samples(), is_deep(config)));
        let config = config.ok_or("GL has no configuration for a window")?;

        let attributes = Window::default_attributes().with_title(title);
        let attributes = attributes.with_inner_size(PhysicalSize::<u32>::from(size));
        let window = glutin_winit::finalize_window(event_loop, attributes, &config)?;
        let attributes = window.build_surface_attributes(Default::default())?;
        // SAFETY: the window outlives the surface, here and in `Self`.
        let surface = unsafe { display.create_window_surface(&config, &attributes) }?;
        let attributes = ContextAttributesBuilder::new()
            .with_context_api(ContextApi::OpenGl(Some(Version::new(3, 3))))
            .build(Some(window.window_handle()?.as_raw()));
        // SAFETY: the handle is of the window above, which is alive.
        let context =
            unsafe { display.create_context(&config, &attributes) }?.make_current(&surface)?;
        // On Wayland winit paces the redraws, and a swap that waited would block while the window is hidden.
        let interval = if event_loop.is_wayland() {
            SwapInterval::DontWait
        } else {
            SwapInterval::Wait(NonZeroU32::MIN)
        };
        let _not_everywhere = surface.set_swap_interval(&context, interval);
        Ok(Self { context, surface, display, window })
    }

    pub(crate) fn function(&self, name: &CStr) -> *const c_void {
        self.display.get_proc_address(name)
    }

    /// Gives the surface the window's size, and returns that. It is never 0, even when minimised.
    pub(crate) fn fit_surface(&self) -> [u32; 2] {
        self.window.resize_surface(&self.surface, &self.context);
        let size = self.window.inner_size();
        [size.width.max(1), size.height.max(1)]
    }

    pub(crate) fn present(&self) -> Result {
        self.window.pre_present_notify();
        Ok(self.surface.swap_buffers(&self.context)?)
    }
}
