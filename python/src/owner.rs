//! Holds a value of the crate for a Python object, which any thread may call or collect.
//!
//! A value that uses GL is freed only on its own thread: at once if it is collected there, and
//! otherwise at that thread's next call, or when that thread ends.

use std::cell::{Cell, RefCell};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};

use cuda_gl_interop::HeadlessContext;
use parking_lot::{Mutex, RwLock};
use pyo3::prelude::*;

use crate::device::Device;
use crate::error::{Failure, Result, usage};
use crate::process::check_process;

struct OnItsThread<T>(T);

// SAFETY: each user touches the value only on the thread that it came from.
unsafe impl<T> Send for OnItsThread<T> {}

impl<T> OnItsThread<T> {
    fn into_inner(self) -> T {
        self.0
    }
}

/// Releases the GIL for a call that cannot leave its thread, and uses nothing of Python's.
pub fn without_gil<R>(py: Python<'_>, call: impl FnOnce() -> R) -> R {
    let call = OnItsThread(call);
    py.detach(|| OnItsThread(call.into_inner()())).into_inner()
}

struct Slot<T> {
    device: &'static Device,
    /// `None` once it is closed.
    value: Mutex<Option<OnItsThread<T>>>,
}

trait Free {
    fn free(&self);
}

impl<T> Free for Slot<T> {
    fn free(&self) {
        if check_process().is_err() {
            return;
        }
        let mut value = self.value.lock().take();
        if value.is_some() {
            _ = self.device.enter(|| {
                value = None;
                Ok(())
            });
        }
        // Once the driver has ended, freeing is not possible.
        mem::forget(value);
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        // A value that is still here could not be freed: this is a forked child, or the exit.
        mem::forget(self.value.get_mut().take());
    }
}

/// A thread's values that use GL, the oldest first.
#[derive(Default)]
struct ThreadValues {
    slots: RefCell<Vec<Arc<dyn Free>>>,
    /// Set when the owner of one of them is collected.
    has_orphans: Arc<AtomicBool>,
    headless_contexts: Cell<usize>,
}

thread_local!(static THREAD_VALUES: ThreadValues = ThreadValues::default());

impl ThreadValues {
    fn free_orphans(&self) {
        // Acquire pairs with the store in `Owner::drop`, which follows the count's decrease.
        if !self.has_orphans.swap(false, Ordering::Acquire) {
            return;
        }
        let is_orphan = |slot: &mut Arc<dyn Free>| Arc::strong_count(slot) == 1;
        let orphans: Vec<_> = self.slots.borrow_mut().extract_if(.., is_orphan).collect();
        orphans.iter().rev().for_each(|slot| slot.free());
    }
}

/// For after this thread has made a headless context.
pub fn count_headless_context() {
    _ = THREAD_VALUES.try_with(|values| values.headless_contexts.update(|count| count + 1));
}

/// A thread goes on ending after Python has joined it, and must not call drivers that are ending too.
static IS_EXITING: RwLock<bool> = RwLock::new(false);

/// Waits for the threads that are freeing their values, and lets no more begin.
#[pyfunction]
pub fn before_exit(py: Python<'_>) {
    if check_process().is_ok() {
        py.detach(|| *IS_EXITING.write() = true);
    }
}

impl Drop for ThreadValues {
    fn drop(&mut self) {
        if check_process().is_err() {
            return;
        }
        let is_exiting = IS_EXITING.read();
        if *is_exiting {
            return;
        }
        self.slots.get_mut().iter().rev().for_each(|slot| slot.free());
        if self.headless_contexts.get() > 1 {
            // What was dropped in a context that is not current is freed when the next is made.
            drop(HeadlessContext::any());
        }
    }
}

struct Home {
    thread: ThreadId,
    has_orphans: Arc<AtomicBool>,
}

pub struct Owner<T: 'static> {
    pub device: &'static Device,
    slot: mem::ManuallyDrop<Arc<Slot<T>>>,
    /// `None` only if `T` is `Send`.
    home: Option<Home>,
}

impl<T> Owner<T> {
    fn new(device: &'static Device, value: T) -> Self {
        let slot = Arc::new(Slot { device, value: Mutex::new(Some(OnItsThread(value))) });
        Self { device, slot: mem::ManuallyDrop::new(slot), home: None }
    }

    pub fn of_this_thread(device: &'static Device, value: T) -> Self {
        let mut owner = Self::new(device, value);
        let slot: Arc<Slot<T>> = Arc::clone(&owner.slot);
        let has_orphans = THREAD_VALUES.try_with(|values| {
            values.slots.borrow_mut().push(slot);
            values.has_orphans.clone()
        });
        let thread = thread::current().id();
        owner.home = Some(Home { thread, has_orphans: has_orphans.unwrap_or_default() });
        owner
    }

    pub fn of_any_thread(device: &'static Device, value: T) -> Self
    where
        T: Send,
    {
        Self::new(device, value)
    }

    /// Runs `call` through the device's gate, without the GIL.
    pub fn with<R>(&self, py: Python<'_>, call: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        self.with_place(py, |place| match place {
            Some(value) => call(&mut value.0),
            None => usage("it is closed"),
        })
    }

    /// Reaches the value from inside another owner's [`with`](Self::with), which has passed the gate.
    pub fn peek<R>(&self, call: impl FnOnce(&mut T) -> R) -> Result<R> {
        self.check_thread()?;
        match &mut *self.slot.value.lock() {
            Some(value) => Ok(call(&mut value.0)),
            None => usage("it is closed"),
        }
    }

    /// This can be repeated.
    pub fn close(&self, py: Python<'_>) -> Result<()> {
        // A child that leaves a `with` block of its parent's has nothing to close.
        if check_process().is_err() {
            return Ok(());
        }
        self.with_place(py, |place| {
            *place = None;
            Ok(())
        })
    }

    /// Closes it without touching the GIL, which a thread of a tensor library must not wait for.
    pub fn free(&self)
    where
        T: Send,
    {
        self.slot.free();
    }

    /// For a value that is closed by consuming it.
    pub fn take<R>(&self, py: Python<'_>, call: impl FnOnce(T) -> Result<R>) -> Result<R> {
        self.with_place(py, |place| match place.take() {
            Some(value) => call(value.0),
            None => usage("it is closed"),
        })
    }

    fn with_place<R>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&mut Option<OnItsThread<T>>) -> Result<R>,
    ) -> Result<R> {
        self.check_thread()?;
        without_gil(py, || {
            self.device.enter(|| {
                if self.home.is_some() {
                    _ = THREAD_VALUES.try_with(ThreadValues::free_orphans);
                }
                let mut value = self.slot.value.lock();
                let result = call(&mut value);
                // Otherwise a thread that waits in stretches takes it back before another has woken.
                parking_lot::MutexGuard::unlock_fair(value);
                result
            })
        })
    }

    fn check_thread(&self) -> Result<()> {
        match &self.home {
            Some(home) if home.thread != thread::current().id() => {
                Err(Failure::WrongThread("it uses GL, so only the thread that made it can call it"))
            }
            _ => Ok(()),
        }
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        if check_process().is_ok() && self.check_thread().is_ok() && self.peek(|_| ()).is_ok() {
            // Freeing can wait for a kernel, so it must not hold the GIL.
            Python::try_attach(|py| without_gil(py, || self.slot.free()));
            self.slot.free();
        }
        // SAFETY: nothing uses the field after this.
        unsafe { mem::ManuallyDrop::drop(&mut self.slot) };
        if let Some(home) = &self.home {
            home.has_orphans.store(true, Ordering::Release);
        }
    }
}
