//! Sockets that a forked child does not keep.
//!
//! A peer learns of our death when our sockets close. A child that lives on without `exec`, such as
//! a data loader's worker, would hold them open.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeSet;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

type Registry = MutexGuard<'static, BTreeSet<RawFd>>;

static OPEN: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());

thread_local!(static HELD_FOR_FORK: Cell<Option<Registry>> = const { Cell::new(None) });

fn registry() -> Registry {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    let _thread_is_ending = HELD_FOR_FORK.try_with(|held| held.set(Some(registry())));
}

extern "C" fn in_parent() {
    let _unlocked = HELD_FOR_FORK.try_with(Cell::take);
}

extern "C" fn in_child() {
    let Ok(Some(open)) = HELD_FOR_FORK.try_with(Cell::take) else { return };
    // SAFETY: these calls are allowed in a forked child. Each number stays open, on `/dev/null`, so
    // its owner's drop closes nothing else.
    unsafe {
        let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
        open.iter().for_each(|&socket| _ = libc::dup3(null, socket, libc::O_CLOEXEC));
        libc::close(null);
    }
}

#[derive(Debug)]
pub(crate) struct CloseOnFork(OwnedFd);

impl From<OwnedFd> for CloseOnFork {
    fn from(descriptor: OwnedFd) -> Self {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers are plain functions, which the C library forgets if we are unloaded.
        HANDLERS.call_once(|| unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        });
        registry().insert(descriptor.as_raw_fd());
        Self(descriptor)
    }
}

impl AsFd for CloseOnFork {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for CloseOnFork {
    fn drop(&mut self) {
        registry().remove(&self.0.as_raw_fd());
    }
}
