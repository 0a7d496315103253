//! What only the test driver can show: failures on demand, and which calls were made.

#[path = "../support/mod.rs"]
mod support;

mod bare;
mod calls;
mod channel_ends;
mod diagnosis;
mod faults;
mod glx;
mod imports;
mod ipc_backlog;
mod ipc_faults;
mod shared_images;
mod strictness;
mod window_rectangles;
