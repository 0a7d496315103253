//! Frames and device memory between processes on one GPU.
//!
//! | To | Use |
//! | --- | --- |
//! | Publish buffers, images, captures or CUDA memory under a name | [`IpcExport`] |
//! | Have GL write the published memory directly | [`GlExport`] |
//! | Read those frames, with or without GL | [`IpcImport`] |
//! | Take turns on one allocation | [`IpcBuffer`] |
//! | Serve a C program that calls `cudaIpcOpenMemHandle` | [`LegacyExport`] |
//!
//! ```no_run
//! # use std::time::Duration;
//! # use cuda_gl_interop::{Attachment, Interop, Result, RowOrder, cuda_context, format::Rgba8};
//! use cuda_gl_interop::ipc::{ExportOptions, IpcExport, IpcImport};
//!
//! fn renderer(interop: &Interop, scene: cuda_gl_interop::glow::Framebuffer) -> Result<()> {
//!     let stream = interop.cuda().new_stream()?;
//!     let mut export = IpcExport::new(interop.cuda(), "camera", ExportOptions::new())?;
//!     let mut capture = interop.create_capture::<Rgba8>(1280, 720)?;
//!     loop {
//!         // Draw here.
//!         let color = Attachment::color(scene, 0);
//!         export.publish_capture(&mut capture, color, RowOrder::TopFirst, &stream, Duration::MAX)?;
//!     }
//! }
//!
//! fn consumer() -> Result<()> {
//!     let cuda = cuda_context(0)?;
//!     let stream = cuda.new_stream()?;
//!     let mut import = IpcImport::<[u8; 4]>::connect(&cuda, "camera", Duration::MAX)?;
//!     loop {
//!         let frame = import.recv(&stream, Duration::MAX)?;
//!         // Pass `&frame` to a kernel here.
//!     }
//! }
//! ```
//!
//! Either process may die at any moment: the memory lives until both have let go of it. A peer's
//! messages are checked, but **a peer that was let in holds the memory's descriptor, and can write
//! to it**, whatever this API offers. Only the same user gets in, unless the [`Address`] says otherwise.
//!
//! A reader believes whoever listens at the address, so put a path where only trusted users can write.
//!
//! # How it works
//!
//! A mapped GL pointer has no IPC handle, and a CUDA context cannot pass between processes. So this
//! module shares CUDA virtual memory, as descriptors over a Unix socket, or on Windows as handles
//! over a named pipe. New memory is zeroed before another process can see it.
//!
//! # Failures
//!
//! - When a process dies, the other learns it from the closed socket. The file that a crash leaves
//!   does not block a restart. A malformed message costs its sender the connection, and affects nobody else.
//! - After a kernel fault, that process's `acquire`, `flush` or `recv` gives an error whose cause is
//!   [`BrokenContext`](crate::Cause::BrokenContext). A frame whose work failed is never delivered.
//! - A child that is forked without `exec`, such as a data loader's worker, keeps none of the
//!   crate's sockets. So it keeps neither an export nor a reader alive, and cannot use one.
//! - Each slot's memory goes to each reader as a descriptor, which counts against the exporter's
//!   `ulimit -n` until the reader has read it. At that limit frames are delayed, and no reader is
//!   dropped. `flush` and the drop do not wait for such frames.
//!
//! # On Windows
//!
//! Only the same user gets in. There is no descriptor for an event loop: call `try_recv` each frame,
//! or `recv` on a thread. An import that starts first notices its exporter within a quarter of a
//! second. Call [`finish_exports`] before [`std::process::exit`].

// An export is a typed skin on an `exporter`, whose pool delivers through a `server`, in its owner's
// calls or on a `serving_thread`; `slot_memory` has its allocations, and `exit` sends its last frames.
// A `gl_export` lets GL write the slots, through its `gl_lender`.
// An import has a `connector`, and then a `subscription`. `wire` and
// `parts` have the messages as bytes and `protocol` their rules, all without sockets; `connection`
// and `listener` put them on sockets.
mod address;
mod buffer;
mod connection;
mod connector;
mod exit;
mod export;
mod exporter;
mod gl_export;
mod gl_lender;
mod identity;
mod import;
mod legacy;
mod listener;
mod name;
mod options;
mod parts;
mod protocol;
mod server;
mod serving_thread;
mod shape;
mod slot_memory;
mod stage;
mod subscription;
mod ticket;
mod wire;

pub use self::address::{Address, names};
pub use self::buffer::{IpcBuffer, IpcGuard};
pub use self::exit::finish_exports;
pub use self::export::{IpcExport, IpcSlot};
pub use self::gl_export::{GlExport, GlExportSlot};
pub use self::import::{IpcFrame, IpcImport};
pub use self::legacy::LegacyExport;
pub use self::options::ExportOptions;
pub use self::shape::FrameShape;
pub use self::ticket::Ticket;
pub use crate::error::ipc::IpcError;
pub use crate::frames::description::MAX_METADATA;
pub use crate::frames::ring::{Counts, Policy};
