//! The driver calls that cudarc and glow lack, loaded at run time, and every platform switch.
//!
//! `cuda` and `gl` declare the calls, and `platform` finds the libraries and the current context.
//! `endpoint`, `socket` and `events` are the system calls that `ipc` needs. `unix` and `windows` have
//! modules of the same names and interfaces, and `os` is the one that is built.

#[cfg(feature = "headless")]
pub(crate) mod context_kind;
pub(crate) mod cuda;
pub(crate) mod cuda_types;
#[cfg(ipc)]
pub(crate) mod exit;
pub(crate) mod gl;
pub(crate) mod platform;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(feature = "headless")]
pub(crate) use self::os::headless;
#[cfg(ipc)]
pub(crate) use self::os::{endpoint, events, socket};
#[cfg(unix)]
use self::unix as os;
#[cfg(windows)]
use self::windows as os;
