//! The ways in which data gets between CUDA and GL.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// How data gets between CUDA and GL. The API is the same on every route.
///
/// As text, the routes are `shared`, `mapped` and `host-copy`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Route {
    /// One CUDA allocation is also the GL object's storage, and nothing is mapped. For channels,
    /// shared buffers and images, render targets and exports; Linux only.
    ///
    /// `EXT_memory_object` specifies semaphores, which only Vulkan can make for both APIs. This route
    /// orders with fences and events instead, so it is used only after a self-test. CUDA documents the
    /// import of an image's memory only for Vulkan's, so each shape is tested too. To keep to
    /// documented interop, force [`Mapped`](Self::Mapped).
    ///
    /// GL may refuse `glMapBuffer` and `glBufferSubData` on such storage: use `read` and `write`.
    Shared,
    /// Registered once, then mapped and unmapped.
    ///
    /// Registered buffers and images are never Shared: their storage is GL's own, which CUDA can
    /// reach only by mapping it.
    Mapped,
    /// Copied through pinned host memory, for when GL is not on the CUDA device.
    HostCopy,
}

impl Route {
    pub(crate) const FASTEST_FIRST: [Self; 3] = [Self::Shared, Self::Mapped, Self::HostCopy];
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Shared => "shared",
            Self::Mapped => "mapped",
            Self::HostCopy => "host-copy",
        })
    }
}

/// Reads `shared`, `mapped` or `host-copy`.
impl FromStr for Route {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::FASTEST_FIRST.into_iter().find(|route| route.to_string() == text);
        found.ok_or_else(|| Error::invalid("route", "it is none of shared, mapped and host-copy"))
    }
}

/// Whether the side that gets the storage next needs what is in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    Keep,
    Discard,
}
