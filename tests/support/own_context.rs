//! A GL context that the application owns.

use cuda_gl_interop::{Interop, InteropBuilder, Result};
use glutin::config::{ConfigSurfaceTypes, ConfigTemplateBuilder};
use glutin::context::{ContextApi, ContextAttributesBuilder, PossiblyCurrentContext, Version};
use glutin::display::Display;
use glutin::prelude::*;

pub const DESKTOP: ContextApi = ContextApi::OpenGl(Some(Version::new(3, 3)));
pub const ES: ContextApi = ContextApi::Gles(Some(Version::new(3, 0)));

const WIDTH: u32 = 16;
const HEIGHT: u32 = 8;

/// It has a 16×8 default framebuffer. Dropping it destroys it.
pub struct OwnContext {
    context: PossiblyCurrentContext,
    surface: native::Surface,
    pub display: Display,
    _host: native::Host,
}

impl OwnContext {
    pub fn new(api: ContextApi) -> Self {
        Self::sharing(api, None)
    }

    pub fn sharing(api: ContextApi, other: Option<&Self>) -> Self {
        let mut attributes = ContextAttributesBuilder::new().with_context_api(api);
        if let Some(other) = other {
            attributes = attributes.with_sharing(&other.context);
        }
        Self::with(attributes)
    }

    pub fn compatibility() -> Self {
        let attributes = ContextAttributesBuilder::new().with_context_api(DESKTOP);
        Self::with(attributes.with_profile(glutin::context::GlProfile::Compatibility))
    }

    fn with(attributes: ContextAttributesBuilder) -> Self {
        let host = native::Host::new();
        let display = host.display();
        let template = host.template().with_depth_size(24).with_stencil_size(8).build();
        let config = unsafe { display.find_configs(template) }
            .unwrap()
            .find(|config| config.alpha_size() == 8 && config.num_samples() == 0)
            .unwrap();
        let surface = host.surface(&display, &config);
        let context = unsafe { display.create_context(&config, &attributes.build(host.window())) };
        let context = context.unwrap().make_current(&surface).unwrap();
        Self { context, surface, display, _host: host }
    }

    pub fn interop(&self, builder: &InteropBuilder) -> Result<Interop> {
        unsafe { builder.clone().build(|name| self.display.get_proc_address(name)) }
    }

    pub fn make_current(&self) {
        self.context.make_current(&self.surface).unwrap();
    }

    /// Ends every context of the process that is on the same device.
    #[cfg(unix)]
    pub fn close_display(self) {
        let Display::Egl(display) = self.display.clone() else { unreachable!() };
        drop(self);
        unsafe { display.terminate() };
    }

    pub fn make_not_current(&self) {
        self.context.make_not_current_in_place().unwrap();
    }
}

impl Drop for OwnContext {
    fn drop(&mut self) {
        if self.context.is_current() {
            self.make_not_current();
        }
    }
}

/// A pbuffer on the first EGL device.
#[cfg(unix)]
mod native {
    use glutin::api::egl::{self, device::Device};
    use glutin::config::{Api, Config};
    use glutin::surface::{PbufferSurface, SurfaceAttributesBuilder};
    use winit::raw_window_handle::RawWindowHandle;

    use super::*;

    pub type Surface = glutin::surface::Surface<PbufferSurface>;

    pub struct Host(Device);

    impl Host {
        pub fn new() -> Self {
            Self(Device::query_devices().unwrap().next().unwrap())
        }

        pub fn window(&self) -> Option<RawWindowHandle> {
            None
        }

        pub fn display(&self) -> Display {
            Display::Egl(unsafe { egl::display::Display::with_device(&self.0, None) }.unwrap())
        }

        pub fn template(&self) -> ConfigTemplateBuilder {
            ConfigTemplateBuilder::new()
                .with_surface_type(ConfigSurfaceTypes::PBUFFER)
                .with_api(Api::OPENGL | Api::GLES3)
        }

        pub fn surface(&self, display: &Display, config: &Config) -> Surface {
            let size = SurfaceAttributesBuilder::<PbufferSurface>::new()
                .build(WIDTH.try_into().unwrap(), HEIGHT.try_into().unwrap());
            unsafe { display.create_pbuffer_surface(config, &size) }.unwrap()
        }
    }
}

/// A window with no frame, through WGL.
#[cfg(windows)]
mod native {
    use std::num::NonZeroIsize;
    use std::ptr::{null, null_mut};

    use glutin::config::Config;
    use glutin::display::DisplayApiPreference;
    use glutin::surface::{SurfaceAttributesBuilder, WindowSurface};
    use windows_sys::Win32::Foundation::HWND;
    use windows_sys::Win32::System::LibraryLoader::GetModuleHandleW;
    use windows_sys::Win32::UI::WindowsAndMessaging::{CreateWindowExW, DestroyWindow, WS_POPUP};
    use winit::raw_window_handle::{RawWindowHandle, Win32WindowHandle, WindowsDisplayHandle};

    use super::*;

    pub type Surface = glutin::surface::Surface<WindowSurface>;

    pub struct Host(HWND);

    impl Host {
        pub fn new() -> Self {
            let class = windows_sys::w!("STATIC");
            let [width, height] = [WIDTH as i32, HEIGHT as i32];
            let none = null_mut();
            Self(unsafe {
                CreateWindowExW(
                    0, class, class, WS_POPUP, 0, 0, width, height, none, none, none, none,
                )
            })
        }

        pub fn window(&self) -> Option<RawWindowHandle> {
            let mut handle = Win32WindowHandle::new(NonZeroIsize::new(self.0 as isize).unwrap());
            handle.hinstance = NonZeroIsize::new(unsafe { GetModuleHandleW(null()) } as isize);
            Some(handle.into())
        }

        pub fn display(&self) -> Display {
            let wgl = DisplayApiPreference::Wgl(self.window());
            unsafe { Display::new(WindowsDisplayHandle::new().into(), wgl) }.unwrap()
        }

        pub fn template(&self) -> ConfigTemplateBuilder {
            ConfigTemplateBuilder::new()
                .with_surface_type(ConfigSurfaceTypes::WINDOW)
                .compatible_with_native_window(self.window().unwrap())
        }

        pub fn surface(&self, display: &Display, config: &Config) -> Surface {
            let attributes = SurfaceAttributesBuilder::<WindowSurface>::new().build(
                self.window().unwrap(),
                WIDTH.try_into().unwrap(),
                HEIGHT.try_into().unwrap(),
            );
            unsafe { display.create_window_surface(config, &attributes) }.unwrap()
        }
    }

    impl Drop for Host {
        fn drop(&mut self) {
            unsafe { DestroyWindow(self.0) };
        }
    }
}
