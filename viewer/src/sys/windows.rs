//! Windows, through WGL.
#![allow(unsafe_code)]

use glutin::display::{Display, DisplayApiPreference};
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::platform::windows::EventLoopBuilderExtWindows;
use winit::raw_window_handle::{HasDisplayHandle, HasWindowHandle};
use winit::window::{Window, WindowAttributes};

use crate::report::{Result, reason};

pub(crate) fn event_loop<T>() -> Result<EventLoop<T>> {
    let event_loop = EventLoop::with_user_event().with_any_thread(true).build();
    Ok(event_loop.map_err(|error| format!("there is no display ({})", reason(&error)))?)
}

pub(crate) fn is_wayland(_: &ActiveEventLoop) -> bool {
    false
}

/// The window comes first here, since WGL finds its extensions through one.
pub(crate) fn open_display(
    event_loop: &ActiveEventLoop,
    attributes: &WindowAttributes,
) -> Result<(Display, Option<Window>)> {
    let window = event_loop.create_window(attributes.clone())?;
    let api = DisplayApiPreference::Wgl(Some(window.window_handle()?.as_raw()));
    // SAFETY: both handles are alive.
    let display = unsafe { Display::new(event_loop.display_handle()?.as_raw(), api) }?;
    Ok((display, Some(window)))
}
