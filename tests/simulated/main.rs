//! What only the test driver can show: failures on demand, and which calls were made.

#[path = "../support/mod.rs"]
mod support;

mod bare;
mod calls;
mod channel_ends;
mod diagnosis;
mod faults;
mod foreign;
mod frame_rules;
mod glx;
mod image_faults;
mod imports;
mod ipc_backlog;
mod ipc_faults;
mod plane_faults;
mod shared_images;
mod stream_faults;
mod strictness;
mod sweep;
mod user_kernels;
mod window_rectangles;
