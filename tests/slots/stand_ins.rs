//! What the frame layer imports from the rest of the crate, with loom's types in place of the GPU.

/// Loom's locks, with the interface of parking_lot's.
pub mod sync {
    use std::cell::Cell;
    use std::ops::{Deref, DerefMut};

    pub use loom::sync::atomic;

    loom::thread_local!(static IS_LOCKED: Cell<bool> = Cell::new(false));

    pub fn is_locked_by_this_thread() -> bool {
        IS_LOCKED.with(Cell::get)
    }

    #[derive(Debug)]
    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            let guard = self.0.lock().unwrap();
            IS_LOCKED.with(|it| it.set(true));
            MutexGuard(Some(guard))
        }
    }

    pub struct MutexGuard<'a, T>(Option<loom::sync::MutexGuard<'a, T>>);

    impl<T> Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.0.as_ref().unwrap()
        }
    }

    impl<T> DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.0.as_mut().unwrap()
        }
    }

    impl<T> Drop for MutexGuard<'_, T> {
        fn drop(&mut self) {
            IS_LOCKED.with(|it| it.set(false));
        }
    }

    #[derive(Debug)]
    pub struct Condvar(loom::sync::Condvar);

    impl Condvar {
        pub fn new() -> Self {
            Self(loom::sync::Condvar::new())
        }

        pub fn notify_all(&self) {
            self.0.notify_all();
        }

        /// It never times out, so that a lost wake-up is a deadlock.
        pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _: std::time::Duration) {
            guard.0 = Some(self.0.wait(guard.0.take().unwrap()).unwrap());
        }
    }
}

pub mod sys {
    pub mod platform {
        pub const HAS_COARSE_WAITS: bool = false;
    }
}

pub mod description {
    #[derive(Debug, Clone, Default)]
    pub struct Description {
        pub job: u64,
    }

    impl Description {
        pub fn succeeding(&self, _: &mut Self) -> Self {
            self.clone()
        }
    }
}

pub mod error {
    pub type Result<T> = std::result::Result<T, Error>;

    #[derive(Debug, Clone, PartialEq)]
    pub enum Error {
        Disconnected { panicked: bool },
        Cancelled,
        Internal(&'static str),
        Fault,
    }

    impl Error {
        pub fn breaks_context(&self) -> bool {
            *self == Self::Fault
        }

        pub fn invalid(_: &str, _: String) -> Self {
            unreachable!("the models use valid sizes")
        }

        pub fn check_limit(_: &str, _: u64, _: u64) -> Result<()> {
            Ok(())
        }
    }
}

pub mod storage {
    pub mod memory {
        use loom::cell::UnsafeCell;
        use loom::sync::atomic::{AtomicBool, Ordering};

        #[derive(Debug, Default)]
        pub struct Event {
            pub is_queued: AtomicBool,
        }

        impl Event {
            pub fn is_done(&self) -> crate::error::Result<bool> {
                // The driver's thread takes the pool's lock, and must never wait for a CUDA call.
                assert!(!crate::sync::is_locked_by_this_thread());
                Ok(!self.is_queued.load(Ordering::Acquire))
            }
        }

        /// Loom fails a model in which two threads reach `word` with nothing to order them.
        #[derive(Debug, Default)]
        pub struct Memory {
            pub word: UnsafeCell<u64>,
            pub done: Event,
        }

        unsafe impl Sync for Memory {}
    }
}
