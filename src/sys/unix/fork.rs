//! Sockets and locks that a forked child does not keep.
//!
//! A peer learns of our death when our sockets close. A child that lives on without `exec`, such as
//! a data loader's worker, would hold them open.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeSet;
use std::mem::ManuallyDrop;
use std::ops::Deref;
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
    let Some(&first) = open.first() else { return };
    // SAFETY: these calls are allowed in a forked child. Each number stays open, on a stand-in, so
    // its owner's drop closes nothing else.
    unsafe {
        let mut stand_in = libc::eventfd(0, libc::EFD_CLOEXEC);
        if stand_in < 0 {
            // With no descriptor to spare, the stand-in takes the first one's number.
            libc::close(first);
            stand_in = libc::eventfd(0, libc::EFD_CLOEXEC);
        }
        open.iter().for_each(|&number| _ = libc::dup3(stand_in, number, libc::O_CLOEXEC));
        if stand_in != first {
            libc::close(stand_in);
        }
    }
}

/// It is opened and closed with the registry locked, so that no fork comes in between.
#[derive(Debug)]
pub(crate) struct CloseOnFork(ManuallyDrop<OwnedFd>);

impl CloseOnFork {
    pub(crate) fn open<const N: usize, E>(
        create: impl FnOnce() -> Result<[OwnedFd; N], E>,
    ) -> Result<[Self; N], E> {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers are plain functions, which the C library forgets if we are unloaded.
        HANDLERS.call_once(|| unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        });
        let mut open = registry();
        let created = create()?;
        open.extend(created.iter().map(AsRawFd::as_raw_fd));
        Ok(created.map(|descriptor| Self(ManuallyDrop::new(descriptor))))
    }

    pub(crate) fn open_one<E>(create: impl FnOnce() -> Result<OwnedFd, E>) -> Result<Self, E> {
        Self::open(|| Ok([create()?])).map(|[one]| one)
    }
}

impl Deref for CloseOnFork {
    type Target = OwnedFd;

    fn deref(&self) -> &OwnedFd {
        &self.0
    }
}

impl AsFd for CloseOnFork {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for CloseOnFork {
    fn drop(&mut self) {
        let mut open = registry();
        open.remove(&self.0.as_raw_fd());
        // SAFETY: the field is not used again.
        unsafe { ManuallyDrop::drop(&mut self.0) };
    }
}
