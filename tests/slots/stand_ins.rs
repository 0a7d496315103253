//! What the frame layer imports from the rest of the crate, with loom's types in place of the GPU.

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
