//! A window with a current GL context.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::num::NonZeroU32;

use glutin::config::ConfigTemplateBuilder;
use glutin::context::{ContextApi, ContextAttributesBuilder, PossiblyCurrentContext, Version};
use glutin::display::Display;
use glutin::prelude::*;
use glutin::surface::{Surface, SwapInterval, WindowSurface};
use glutin_winit::GlWindow as _;
use winit::dpi::PhysicalSize;
use winit::event_loop::ActiveEventLoop;
use winit::raw_window_handle::HasWindowHandle;
use winit::window::Window;

use crate::report::Result;
use crate::sys;

pub(crate) struct GlWindow {
    context: PossiblyCurrentContext,
    surface: Surface<WindowSurface>,
    display: Display,
    /// It is last, because the surface must not outlive it.
    pub window: Window,
}

impl GlWindow {
    pub(crate) fn open(event_loop: &ActiveEventLoop, title: &str, size: [u32; 2]) -> Result<Self> {
        let attributes = Window::default_attributes().with_title(title);
        let attributes = attributes.with_inner_size(PhysicalSize::<u32>::from(size));
        let (display, early_window) = sys::open_display(event_loop, &attributes)?;
        let mut template = ConfigTemplateBuilder::new().with_alpha_size(0).with_depth_size(0);
        if let Some(window) = &early_window {
            template = template.compatible_with_native_window(window.window_handle()?.as_raw());
        }
        // SAFETY: the window that the template may name is alive.
        let configs = unsafe { display.find_configs(template.with_stencil_size(0).build()) }?;
        let is_deep = |config: &glutin::config::Config| {
            use glutin::config::ColorBufferType::Rgb;
            !matches!(config.color_buffer_type(), Some(Rgb { r_size: 8, .. }))
        };
        let config = configs.min_by_key(|config| (config.num_samples(), is_deep(config)));
        let config = config.ok_or("GL has no configuration for a window")?;

        let window = match early_window {
            Some(window) => window,
            None => glutin_winit::finalize_window(event_loop, attributes, &config)?,
        };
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
        let interval = if sys::is_wayland(event_loop) {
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
