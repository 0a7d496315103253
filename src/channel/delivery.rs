//! What the two ends of a channel share: the pool, the frames' values and the wake-up.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::CudaContext;

use crate::frames::{Delivery, Pool, Watcher};
use crate::layout::frame::FrameLayout;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Job {
    Running,
    /// No slot is lent until the next restart.
    Cancelled,
}

/// The reader takes its frames from the pool itself, so there is nothing to send.
#[derive(Debug)]
pub(super) struct InProcess {
    pub job: Job,
    /// The worker found no free slot, and only the GL thread can see a fence pass.
    pub worker_waits: bool,
}

/// What one slot holds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Extent {
    /// The width and height; in a channel of planes, those of the first.
    pub size: [u32; 2],
    pub planes: Option<FrameLayout>,
}

impl Extent {
    pub(super) fn of_size(width: u32, height: u32) -> Self {
        Self { size: [width, height], planes: None }
    }

    pub(super) fn of_planes(layout: &FrameLayout) -> Self {
        Self { size: layout.size(), planes: Some(layout.clone()) }
    }

    /// The number of elements that the slot is as plain memory.
    pub(super) fn len(&self) -> usize {
        let area = || self.size[0] as usize * self.size[1] as usize;
        self.planes.as_ref().map_or_else(area, |planes| planes.first().range().len())
    }

    pub(super) fn layout(&self) -> &FrameLayout {
        self.planes.as_ref().unwrap_or_else(|| unreachable!("a channel of `Planes` has a layout"))
    }
}

impl Delivery for InProcess {
    type Info = Extent;
}

/// Asks the application to call the GL end. At most one such request is pending.
pub(super) struct Wake {
    callback: Arc<dyn Fn() + Send + Sync>,
    /// `SeqCst`, so that either the GL end sees a change, or the changer sees this cleared.
    is_pending: AtomicBool,
}

impl std::fmt::Debug for Wake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Wake").field("is_pending", &self.is_pending).finish_non_exhaustive()
    }
}

impl Wake {
    pub(super) fn new(callback: Arc<dyn Fn() + Send + Sync>) -> Arc<Self> {
        Arc::new(Self { callback, is_pending: AtomicBool::new(false) })
    }

    /// Never with the pool locked.
    pub(super) fn send(&self) {
        // Drops call this, and must not unwind. The panic hook has reported it.
        if !self.is_pending.swap(true, Ordering::SeqCst)
            && catch_unwind(AssertUnwindSafe(&*self.callback)).is_err()
        {
            self.clear();
        }
    }

    pub(super) fn clear(&self) {
        self.is_pending.store(false, Ordering::SeqCst);
    }
}

pub(super) struct Shared<V> {
    pub pool: Arc<Pool<InProcess>>,
    pub cuda: Arc<CudaContext>,
    /// `None` where the application polls, and so are the `watcher`'s callbacks not needed.
    pub wake: Option<Arc<Wake>>,
    pub watcher: Option<Arc<Watcher<InProcess>>>,
    /// By slot. Only the holder of a slot's loan touches its value.
    pub values: Mutex<Vec<Option<V>>>,
}

impl<V> Shared<V> {
    pub(super) fn wake(&self) {
        self.wake.iter().for_each(|wake| wake.send());
    }

    /// Returns the value that was there, to be dropped outside the lock.
    pub(super) fn swap_value(&self, slot: usize, value: Option<V>) -> Option<V> {
        let mut values = self.values.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut values[slot], value)
    }

    pub(super) fn take_value(&self, slot: usize) -> Result<V> {
        self.swap_value(slot, None).ok_or(Error::Internal("a frame has no value"))
    }
}

impl<V> std::fmt::Debug for Shared<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shared").field("pool", &self.pool).finish_non_exhaustive()
    }
}
