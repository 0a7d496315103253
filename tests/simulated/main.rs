//! What only the test driver can show: failures on demand, and which calls were made.
// Some helpers serve only the tests of descriptors, forks and EGL.
#![cfg_attr(windows, allow(unused))]

#[path = "../support/mod.rs"]
mod support;

mod bare;
mod calls;
mod channel_ends;
mod diagnosis;
mod faults;
mod foreign;
mod frame_rules;
#[cfg(unix)]
mod gl_progress;
#[cfg(unix)]
mod glx;
#[cfg(unix)]
mod hidden_conditions;
mod image_faults;
#[cfg(unix)]
mod imports;
#[cfg(unix)]
mod ipc_backlog;
mod ipc_faults;
mod kernel_loads;
mod plane_faults;
mod refusals;
#[cfg(unix)]
mod shared_images;
mod stream_faults;
mod strictness;
mod sweep;
#[cfg(unix)]
mod user_kernels;
mod window_rectangles;
