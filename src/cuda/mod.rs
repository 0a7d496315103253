//! Owning types for CUDA things.
//!
//! `context` makes a context current for a call. `stream`, `notifier` and `module` queue work and
//! learn of its end. `memory`, `exportable`, `array` and `graphics` hold what it works on. A `view`
//! lends memory to cudarc, and `order` keeps all its uses inside the loan; a `lease` borrows the
//! caller's memory for the copies in `rows` and `convert`.

pub(crate) mod array;
pub(crate) mod context;
pub mod convert;
pub(crate) mod exportable;
pub(crate) mod graphics;
pub(crate) mod launch_stream;
pub(crate) mod lease;
pub(crate) mod memory;
pub(crate) mod mipmapped;
pub(crate) mod module;
pub(crate) mod notifier;
pub(crate) mod order;
pub(crate) mod rows;
pub(crate) mod stream;
pub(crate) mod view;
mod witness;

pub(crate) use self::array::{ArrayCopy, ArrayKind, ArrayObjects, Direction, Linear};
pub(crate) use self::context::{Bound, Owned};
pub(crate) use self::exportable::{ExportableMemory, Protection};
pub(crate) use self::graphics::GraphicsResource;
pub(crate) use self::lease::Lease;
pub(crate) use self::memory::{DeviceMemory, PinnedMemory};
pub(crate) use self::mipmapped::ExportableArray;
pub(crate) use self::module::Module;
pub(crate) use self::notifier::Notifier;
pub(crate) use self::order::StreamOrder;
pub(crate) use self::rows::RowKernels;
pub(crate) use self::stream::{Event, PrivateStream, Stream, StreamId};
pub(crate) use self::view::{Span, View, ViewMut};
