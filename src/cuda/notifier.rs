//! Runs an action on the driver's thread when an event has passed, or the context has faulted.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Event, PrivateStream};
use crate::sys::cuda as sys;
use crate::sys::cuda_types::Handle;
use crate::sys::platform;
use crate::{CudaCode, Error, Result};

/// With the driver's thread this far behind, the caller waits for it.
const MAX_QUEUED: usize = 256;

type Action<T> = Box<dyn Fn(T, Result<()>) + Send>;

struct Shared<T> {
    /// One for each queued callback. They are on one stream, so they run in this order.
    arguments: Mutex<VecDeque<T>>,
    /// The notifier takes it when dropped, so that the driver's thread never frees anything of CUDA's.
    action: Mutex<Option<Action<T>>>,
}

pub(crate) struct Notifier<T> {
    /// Of our own, so that a callback holds up no stream of the caller's.
    stream: Arc<PrivateStream>,
    shared: Arc<Shared<T>>,
}

impl<T: Send> Notifier<T> {
    /// `action` must not call CUDA.
    pub(crate) fn new(
        stream: Arc<PrivateStream>,
        action: impl Fn(T, Result<()>) + Send + 'static,
    ) -> Self {
        let arguments = Mutex::new(VecDeque::with_capacity(MAX_QUEUED));
        let action = Mutex::new(Some(Box::new(action) as Action<T>));
        Self { stream, shared: Arc::new(Shared { arguments, action }) }
    }

    pub(crate) fn queued(&self) -> usize {
        self.shared.arguments.lock().len()
    }

    /// Has the action called with `argument` once `event` has passed.
    pub(crate) fn after(&mut self, event: &Event, argument: T) -> Result<()> {
        while self.queued() >= MAX_QUEUED {
            std::thread::yield_now();
        }
        let stream = self.stream.get();
        let _bound = stream.bind()?;
        stream.wait(event)?;
        self.shared.arguments.lock().push_back(argument);
        let shared = Arc::into_raw(self.shared.clone());
        // SAFETY: the stream is alive, and `run` gets the type that it expects. Unlike a host
        // function, such a callback is also run after a fault.
        unsafe { sys::cuStreamAddCallback(stream.handle(), run::<T>, shared as *mut c_void, 0) }
            .inspect_err(|_| {
                // SAFETY: the driver refused the reference, so it is still ours.
                unsafe { Arc::from_raw(shared) }.arguments.lock().pop_back();
            })?;
        if platform::HOLDS_QUEUED_WORK {
            // SAFETY: the stream is alive.
            let _only_to_submit_the_work = unsafe { sys::cuStreamQuery(stream.handle()) };
        }
        Ok(())
    }
}

unsafe extern "system" fn run<T>(_stream: Handle, code: u32, shared: *mut c_void) {
    // SAFETY: `after` leaked this reference, and the driver calls us once for it.
    let shared = unsafe { Arc::from_raw(shared.cast::<Shared<T>>()) };
    let Some(argument) = shared.arguments.lock().pop_front() else { return };
    let result = if code == 0 { Ok(()) } else { Err(Error::cuda("queued work", CudaCode(code))) };
    if let Some(action) = &*shared.action.lock() {
        // A panic must not unwind into the driver. The panic hook has reported it.
        let _ = catch_unwind(AssertUnwindSafe(|| action(argument, result)));
    }
}

impl<T> Drop for Notifier<T> {
    fn drop(&mut self) {
        let _dropped_outside_the_lock = self.shared.action.lock().take();
    }
}
