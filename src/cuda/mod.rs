//! Owning types for CUDA things.
//!
//! `context` makes a context current for a call. `stream`, `notifier` and `module` queue work and
//! learn of its end. `memory`, `exportable`, `array` and `graphics` hold what it works on. A `view`
//! lends memory to cudarc, and `order` keeps all its uses inside the loan; a `lease` borrows the
//! caller's memory for the copies in `rows` and `convert`. `foreign` makes views of another
//! library's memory, once `pointer` has asked the driver about it.

pub(crate) mod array;
pub(crate) mod context;
pub(crate) mod exportable;
pub(crate) mod foreign;
pub(crate) mod graphics;
mod host_pages;
pub(crate) mod launch_text;
pub(crate) mod lease;
pub(crate) mod memory;
pub(crate) mod mipmapped;
pub(crate) mod module;
pub(crate) mod notifier;
pub(crate) mod order;
mod pointer;
pub(crate) mod rows;
pub(crate) mod stream;
mod stream_id;
pub(crate) mod view;
mod witness;

pub(crate) use self::array::{ArrayCopy, ArrayKind, ArrayObjects, Direction, Linear};
pub(crate) use self::context::{Bound, Owned};
pub(crate) use self::exportable::{ExportableMemory, Protection};
pub(crate) use self::graphics::GraphicsResource;
pub(crate) use self::lease::{Lease, Queued};
pub(crate) use self::memory::{DeviceMemory, PinnedMemory};
pub(crate) use self::mipmapped::ExportableArray;
pub(crate) use self::module::Module;
pub(crate) use self::notifier::Notifier;
pub(crate) use self::order::StreamOrder;
pub(crate) use self::rows::RowKernels;
pub(crate) use self::stream::{Event, PrivateStream, Stream};
pub(crate) use self::stream_id::StreamId;
pub(crate) use self::view::{Span, View, ViewMut};
