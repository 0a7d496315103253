//! The context, and the state that every call shares.
//!
//! Each call passes the `gate`, which knows the context by its `marker` and `features`. An `object`
//! owns or borrows a name. `scope`, `state` and `errors` set the application's bindings, pixel state
//! and pending error aside for the length of a call. `binding` has the caller's guards, and `unbound`
//! deals with what is still bound at a hand-over to CUDA. `compute` runs our shaders.

pub(crate) mod binding;
pub(in crate::gl) mod compute;
mod errors;
pub(crate) mod features;
pub(crate) mod fence;
pub(crate) mod gate;
#[cfg(feature = "headless")]
pub(crate) mod headless;
mod marker;
pub(crate) mod object;
pub(crate) mod scope;
mod state;
pub(crate) mod target;
pub(crate) mod unbound;
