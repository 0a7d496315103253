//! Windows' side of each platform switch.

pub(crate) mod descriptor;
#[cfg(ipc)]
pub(crate) mod endpoint;
#[cfg(ipc)]
pub(crate) mod events;
#[cfg(feature = "headless")]
pub(crate) mod headless;
#[cfg(ipc)]
mod os_error;
#[cfg(ipc)]
mod pipe;
#[cfg(ipc)]
mod process;
mod security;
pub(crate) mod shared_pages;
#[cfg(ipc)]
pub(crate) mod socket;
pub(crate) mod system;
