//! Bare driver and GL calls, for the tests of the test driver itself.

use std::process::Command;
use std::sync::{Arc, MutexGuard};

use cuda_gl_interop::cudarc::driver::CudaStream;

use crate::support::driver::TestDriver;
use crate::support::{cuda, exclusive};

/// Anything that C passes in an integer register.
pub trait Word {
    fn word(self) -> usize;
}

impl Word for usize {
    fn word(self) -> usize {
        self
    }
}

impl Word for u32 {
    fn word(self) -> usize {
        self as usize
    }
}

impl Word for i32 {
    fn word(self) -> usize {
        self as usize
    }
}

impl<T> Word for *const T {
    fn word(self) -> usize {
        self as usize
    }
}

impl<T> Word for *mut T {
    fn word(self) -> usize {
        self as usize
    }
}

impl Word for &Arc<CudaStream> {
    fn word(self) -> usize {
        self.cu_stream() as usize
    }
}

/// Calls the function at `$address` with words for arguments.
#[macro_export]
macro_rules! call {
    (@word $argument:expr) => { usize };
    ($address:expr $(, $argument:expr)*) => {{
        type Function = extern "C" fn($($crate::call!(@word $argument)),*) -> u32;
        let address: *const std::ffi::c_void = $address;
        let function = unsafe { std::mem::transmute::<*const std::ffi::c_void, Function>(address) };
        function($($crate::bare::Word::word($argument)),*)
    }};
}

/// A driver call's code.
#[macro_export]
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {
        $crate::call!($crate::support::raw::symbol(stringify!($name)).unwrap() $(, $argument)*)
    };
}

/// What a driver call that must succeed writes through its first parameter.
#[macro_export]
macro_rules! cu_new {
    ($name:ident($($argument:expr),*)) => {{
        let mut made = 0usize;
        assert_eq!($crate::cu!($name(&raw mut made $(, $argument)*)), 0, stringify!($name));
        made
    }};
}

/// The driver to itself, with a context current and a non-blocking stream.
pub fn start() -> (MutexGuard<'static, ()>, TestDriver, Arc<CudaStream>) {
    let guard = exclusive();
    cuda().bind_to_thread().unwrap();
    (guard, TestDriver::get(), cuda().new_stream().unwrap())
}

pub fn on_another_thread<R: Send>(action: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| cuda().bind_to_thread().map(|()| action()));
        thread.join().unwrap().unwrap()
    })
}

/// Runs the calling test again in a process of its own, and there `action`.
pub fn in_a_process(action: impl FnOnce()) -> std::process::Output {
    if std::env::var_os("INTEROP_TEST_CHILD").is_some() {
        action();
        std::process::exit(0);
    }
    // Until it has started, the child holds a copy of every descriptor of the other tests.
    let _exclusive = exclusive();
    Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env("INTEROP_TEST_CHILD", "1")
        .output()
        .unwrap()
}

pub fn assert_aborts(message: &str, action: impl FnOnce()) {
    let output = in_a_process(action);
    let printed = String::from_utf8_lossy(&output.stderr);
    #[cfg(unix)]
    let has_aborted = std::os::unix::process::ExitStatusExt::signal(&output.status) == Some(6);
    #[cfg(windows)]
    let has_aborted = output.status.code() == Some(3);
    assert!(has_aborted && printed.contains(message), "{output:?}");
}
