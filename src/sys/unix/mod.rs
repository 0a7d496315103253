//! Linux's side of each platform switch.

pub(crate) mod descriptor;
#[cfg(ipc)]
pub(crate) mod endpoint;
#[cfg(ipc)]
pub(crate) mod events;
#[cfg(ipc)]
mod fork;
#[cfg(feature = "headless")]
pub(crate) mod headless;
pub(crate) mod shared_pages;
#[cfg(ipc)]
pub(crate) mod socket;
pub(crate) mod system;
