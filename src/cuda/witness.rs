//! An event that cudarc records after the caller's work, on a stream that we cannot keep alive.
//!
//! Such a stream may be destroyed before the borrow ends, so we cannot record on it then. Waiting
//! for the whole context instead would spoil any CUDA graph that another thread is capturing. But
//! cudarc records a slice's event after each use, so the caller's work is given a view of a slice
//! that owns nothing and spans all addresses.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaEvent, CudaSlice, CudaStream, CudaView, DevicePtr, LaunchArgs, PushKernelArg,
    SyncOnDrop,
};

use super::context::bind;
use super::launch_text::will_record;
use crate::sys::cuda_types::Handle;

#[derive(Debug)]
pub(super) struct Witness {
    /// One for each value that a kernel was given. A launch points into these.
    views: BTreeMap<u64, Box<CudaView<'static, u8>>>,
    event: NonNull<CudaEvent>,
    /// `Some` until the drop. In an `Arc`, since moving a `Box` would end the borrows of it.
    slice: Option<Arc<CudaSlice<u8>>>,
    /// Where cudarc stores its failure to record the event after a copy.
    recorder: Option<Arc<CudaContext>>,
}

/// The error stays in store, for the application.
fn has_stored_error(cuda: &CudaContext) -> bool {
    let stored = cuda.check_err();
    cuda.record_err(stored);
    stored.is_err()
}

// SAFETY: `event` points into `slice`, and both types are `Send`.
unsafe impl Send for Witness {}

impl Witness {
    /// `None` if cudarc's event tracking is off, or the driver gives no event.
    pub(super) fn new(home: &Arc<CudaStream>) -> Option<Self> {
        let cuda = home.context();
        let _bound = bind(cuda).ok()?;
        // cudarc panics below if it has an error in store, or cannot make an event.
        if has_stored_error(cuda) {
            return None;
        }
        // SAFETY: nothing reads the slice, and the drop leaks it instead of freeing it.
        let upgrade = || unsafe { home.upgrade_device_ptr(0, usize::MAX) };
        let slice = Some(Arc::new(catch_unwind(AssertUnwindSafe(upgrade)).ok()?));
        let event = NonNull::dangling();
        let mut witness = Self { views: BTreeMap::new(), event, slice, recorder: None };
        witness.event = match &mut witness.slice.as_ref()?.device_ptr(home).1 {
            SyncOnDrop::Record(target) => target.take()?.0.into(),
            SyncOnDrop::Sync(_) => return None,
        };
        // With an error in store, cudarc would do the caller's copy and record nothing.
        (!has_stored_error(cuda)).then_some(witness)
    }

    pub(super) fn event(&self) -> Handle {
        // SAFETY: it points into `slice`, which stays in place until the drop.
        unsafe { self.event.as_ref() }.cu_event().into()
    }

    /// Whether there may be work that the event does not cover.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.recorder.as_deref().is_some_and(has_stored_error)
    }

    /// Dropping the result records the event on `stream`.
    ///
    /// # Safety
    /// The witness outlives `'a`.
    pub(super) unsafe fn lend<'a>(&mut self, stream: &'a CudaStream) -> SyncOnDrop<'a> {
        self.recorder = Some(stream.context().clone());
        // SAFETY: it points into `slice`, which stays in place until the drop.
        SyncOnDrop::Record(Some((unsafe { self.event.as_ref() }, stream)))
    }

    /// Pushes `value` as a kernel argument. Returns whether the launch will record the event.
    ///
    /// # Safety
    /// The witness outlives the launch.
    pub(super) unsafe fn push(&mut self, launch: &mut LaunchArgs<'_>, value: u64) -> bool {
        let Some(slice) = self.slice.as_ref().map(Arc::as_ptr) else { return false };
        // SAFETY: the drop clears `views` before it takes the slice.
        let new = || Box::new(unsafe { &*slice }.slice(value as usize..));
        let view: *const CudaView<'_, u8> =
            &raw const **self.views.entry(value).or_insert_with(new);
        // SAFETY: the box stays in place until the drop, which the caller promises comes later.
        launch.arg(unsafe { &*view });
        // It does so only if the context of its own stream tracks events.
        will_record(launch, self.event())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.views.clear();
        if let Some(slice) = self.slice.take().and_then(Arc::into_inner) {
            let _bound = bind(slice.context());
            slice.leak();
        }
    }
}
