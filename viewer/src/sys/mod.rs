//! What differs between window systems.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use self::unix::{event_loop, is_wayland, open_display};
#[cfg(windows)]
pub(crate) use self::windows::{event_loop, is_wayland, open_display};
