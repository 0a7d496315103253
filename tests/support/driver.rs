//! Steers the test driver.

use std::ffi::{CStr, CString, c_char, c_long};

use super::raw::symbol;

#[derive(Clone, Copy)]
pub struct TestDriver(());

impl TestDriver {
    pub fn loaded() -> Option<Self> {
        symbol::<extern "C" fn()>("testdriver_reset").map(|_| Self(()))
    }

    pub fn get() -> Self {
        Self::loaded().expect("this test needs the test driver: run it through scripts/test")
    }

    pub fn reset(self) {
        symbol::<extern "C" fn()>("testdriver_reset").unwrap()();
    }

    /// After `skip` calls of `call` (of any but a release, if empty), `times` of them fail.
    pub fn fail(self, call: &'static CStr, skip: c_long, times: c_long, code: i32) {
        symbol::<extern "C" fn(*const c_char, c_long, c_long, i32)>("testdriver_fail").unwrap()(
            call.as_ptr(),
            skip,
            times,
            code,
        );
    }

    pub fn fail_always(self, call: &'static CStr, code: i32) {
        self.fail(call, 0, c_long::MAX, code);
    }

    pub fn heal(self) {
        self.fail(c"", 0, 0, 0);
    }

    pub fn failed_call(self) -> Option<String> {
        let name = symbol::<extern "C" fn() -> *const c_char>("testdriver_failed_call").unwrap()();
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
    }

    pub fn calls(self, call: &str) -> c_long {
        symbol::<extern "C" fn(*const c_char) -> c_long>("testdriver_calls").unwrap()(
            CString::new(call).unwrap().as_ptr(),
        )
    }

    /// How often each of `calls` is made during `action`.
    pub fn count<const N: usize>(self, calls: [&str; N], action: impl FnOnce()) -> [c_long; N] {
        let before = calls.map(|call| self.calls(call));
        action();
        std::array::from_fn(|index| self.calls(calls[index]) - before[index])
    }

    pub fn live_objects(self) -> c_long {
        symbol::<extern "C" fn() -> c_long>("testdriver_live_objects").unwrap()()
    }

    /// | Setting | Meaning |
    /// | --- | --- |
    /// | `devices` | How many GPUs there are |
    /// | `gl_device` | The one that GL runs on |
    /// | `memory` | Bytes of device memory in all |
    /// | `stable_arrays` | A mapped image's array is the same at each map |
    /// | `no_memory_objects` | GL cannot import memory, as with plain Mesa |
    /// | `no_refresh` | Nothing makes GL's copy of an imported buffer fresh |
    pub fn set(self, setting: &CStr, value: c_long) {
        symbol::<extern "C" fn(*const c_char, c_long)>("testdriver_set").unwrap()(
            setting.as_ptr(),
            value,
        );
    }
}
