//! Frames and device memory between processes, on Linux.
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

// An export is a typed skin on an `exporter`, whose pool delivers through a `server`, in its owner's
// calls or on a `serving_thread`; `slot_memory` has its allocations, and `exit` sends its last frames.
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
