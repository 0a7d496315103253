//! X11 and Wayland.
#![allow(unsafe_code)]

use glutin::display::{Display, DisplayApiPreference};
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::platform::wayland::ActiveEventLoopExtWayland;
use winit::platform::x11::{EventLoopBuilderExtX11, register_xlib_error_hook};
use winit::raw_window_handle::HasDisplayHandle;
use winit::window::{Window, WindowAttributes};

use crate::report::{Result, reason};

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

pub(crate) fn is_wayland(event_loop: &ActiveEventLoop) -> bool {
    event_loop.is_wayland()
}

/// The window comes later here, since its visual depends on GL's configuration.
pub(crate) fn open_display(
    event_loop: &ActiveEventLoop,
    _: &WindowAttributes,
) -> Result<(Display, Option<Window>)> {
    // Under some X servers, Xvfb among them, only GLX reaches the GPU.
    let api = if event_loop.is_wayland() {
        DisplayApiPreference::Egl
    } else {
        DisplayApiPreference::GlxThenEgl(Box::new(register_xlib_error_hook))
    };
    // SAFETY: the handle is the running event loop's, and the window is dropped before that ends.
    let display = unsafe { Display::new(event_loop.display_handle()?.as_raw(), api) }?;
    Ok((display, None))
}
