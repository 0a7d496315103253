//! The conformance suite: real GL, with the test driver in CI and the real one on a GPU host.
//! `INTEROP_TEST_ROUTES` names the routes that it runs over, and `INTEROP_TEST_GL` the variety of GL.
// Some helpers serve only the tests of descriptors, forks and EGL.
#![cfg_attr(windows, allow(unused))]

#[path = "../support/mod.rs"]
mod support;

mod batches;
mod bindings;
mod buffers;
mod capture;
mod capture_in_place;
mod capture_namesakes;
mod capture_passes;
mod capture_routes;
mod channel;
mod channel_planes;
mod channel_stress;
mod contexts;
mod convert;
#[cfg(unix)]
mod descriptors;
mod driver_facts;
mod foreign;
mod formats;
mod frame_rules;
mod frame_textures;
mod gl_order;
mod gl_state;
mod gl_storage;
mod gpu;
mod graph_capture;
mod guards;
#[cfg(feature = "half")]
mod half_floats;
mod host_copies;
mod image_channels;
mod images;
mod ipc;
mod large_transfers;
#[cfg(feature = "half")]
mod own_formats;
mod per_thread;
mod render_targets;
mod shared_buffer;
mod shared_images;
mod soak;
mod software;
mod streams;
mod sweep;
mod whole_images;
mod wrappers;
