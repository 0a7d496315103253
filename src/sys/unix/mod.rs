//! Linux's side of each platform switch.

pub(crate) mod descriptor;
#[cfg(feature = "headless")]
pub(crate) mod headless;
pub(crate) mod system;
