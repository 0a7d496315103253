//! Frames from a writer to its readers, through a pool of slots. Nothing here knows a transport.
//!
//! A `description` says what a frame is. The `ring` says who holds which slot. The `pool` adds each
//! slot's memory, and puts both under a `monitor`'s lock. A `loan` is the right to write or read one
//! slot; it is owned, and can be given back from any thread.
//!
//! All that CUDA can do with a slot or a frame is in `cuda`. GL writes through a `gl_writer`, and
//! reads through `gl_slots` and `uploads`. The `watcher` sees CUDA's work finish and `rendered` sees
//! GL's, with no call by the writer. A [`Delivery`](pool::Delivery) gets finished frames to their
//! readers, and is all that `channel` and `ipc` add.

pub(crate) mod cuda;
pub(crate) mod description;
mod gl_slots;
mod gl_writer;
pub(crate) mod loan;
pub(crate) mod monitor;
pub(crate) mod pool;
mod rendered;
pub(crate) mod ring;
mod uploads;
mod watcher;

// The interleaving tests put loom's in its place.
mod sync {
    pub(super) use std::sync::atomic;

    pub(super) use parking_lot::{Condvar, Mutex, MutexGuard};
}

pub(crate) use self::cuda::CudaLoan;
pub(crate) use self::description::{Description, WrittenPlanes};
pub(crate) use self::gl_slots::{Burst, GlSlots};
pub(crate) use self::gl_writer::GlWriter;
pub(crate) use self::loan::{Borrowed, Loan, Role};
pub(crate) use self::monitor::Step;
pub(crate) use self::pool::{CudaWork, Delivery, Pool, Slot, Slots, State};
pub(crate) use self::rendered::Rendered;
pub(crate) use self::ring::{Counts, Policy, Ring};
pub(crate) use self::uploads::Uploads;
pub(crate) use self::watcher::Watcher;
