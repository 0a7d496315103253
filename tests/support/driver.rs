//! Steers the test driver.

use std::ffi::{CStr, CString, c_char};
use std::sync::mpsc::RecvTimeoutError::Timeout;
use std::sync::mpsc::channel;
use std::time::Duration;

use cuda_gl_interop::cudarc::driver::CudaStream;

use super::raw::{Handle, symbol};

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
    pub fn fail(self, call: &'static CStr, skip: i64, times: i64, code: i32) {
        symbol::<extern "C" fn(*const c_char, i64, i64, i32)>("testdriver_fail").unwrap()(
            call.as_ptr(),
            skip,
            times,
            code,
        );
    }

    pub fn fail_always(self, call: &'static CStr, code: i32) {
        self.fail(call, 0, i64::MAX, code);
    }

    pub fn heal(self) {
        self.fail(c"", 0, 0, 0);
    }

    /// The calls of `action` neither fail nor count towards a failure.
    pub fn without_failures<R>(self, action: impl FnOnce() -> R) -> R {
        self.set(c"no_failures", 1);
        let result = action();
        self.set(c"no_failures", 0);
        result
    }

    pub fn failed_call(self) -> Option<String> {
        let name = symbol::<extern "C" fn() -> *const c_char>("testdriver_failed_call").unwrap()();
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
    }

    pub fn calls(self, call: &str) -> i64 {
        symbol::<extern "C" fn(*const c_char) -> i64>("testdriver_calls").unwrap()(
            CString::new(call).unwrap().as_ptr(),
        )
    }

    /// How often each of `calls` is made during `action`.
    pub fn count<const N: usize>(self, calls: [&str; N], action: impl FnOnce()) -> [i64; N] {
        let before = calls.map(|call| self.calls(call));
        action();
        std::array::from_fn(|index| self.calls(calls[index]) - before[index])
    }

    /// Queues a kernel that faults. Once it has run, calls in its context give 700 until `reset`.
    pub fn fault(self, stream: &CudaStream) {
        on_stream("testdriver_fault", stream);
    }

    /// Queues a kernel that runs until `release`. Whatever waits for it blocks, and so does every
    /// free in its context. So does an unmap on that stream, where the real driver stalls GL.
    pub fn hold(self, stream: &CudaStream) {
        on_stream("testdriver_hold", stream);
    }

    /// Ends every hold.
    pub fn release(self) {
        symbol::<extern "C" fn()>("testdriver_release").unwrap()();
    }

    /// How many calls a hold has blocked, those that are still blocked included.
    pub fn blocked_calls(self) -> i64 {
        symbol::<extern "C" fn() -> i64>("testdriver_blocked_calls").unwrap()()
    }

    /// Runs `action` while `stream` is held, and says whether any call blocked. The first call that
    /// blocks ends the hold, so that this never hangs.
    pub fn blocks(self, stream: &CudaStream, action: impl FnOnce()) -> bool {
        let before = self.blocked_calls();
        self.hold(stream);
        std::thread::scope(|scope| {
            let (_running, finished) = channel::<()>();
            scope.spawn(move || {
                let pause = Duration::from_millis(1);
                while self.blocked_calls() == before && finished.recv_timeout(pause) == Err(Timeout)
                {
                }
                self.release();
            });
            action();
        });
        self.blocked_calls() > before
    }

    /// How many calls were made that can wait for kernels: the synchronising calls, and the frees.
    pub fn waits(self) -> i64 {
        symbol::<extern "C" fn() -> i64>("testdriver_waits").unwrap()()
    }

    pub fn live_objects(self) -> i64 {
        symbol::<extern "C" fn() -> i64>("testdriver_live_objects").unwrap()()
    }

    /// | Setting | Meaning |
    /// | --- | --- |
    /// | `devices` | How many GPUs there are |
    /// | `gl_device` | The one that GL runs on |
    /// | `memory` | Bytes of device memory in all |
    /// | `stable_arrays` | A mapped image's array keeps its handle across maps, though its storage moves |
    /// | `mig` | The MIG instance, from 1, which changes what `cuDeviceGetUuid_v2` gives |
    /// | `tcc` | The GPU is in TCC mode |
    /// | `compute_capability` | Ten times the GPU's, by default 90 |
    /// | `no_host_nodes` | There is no exportable host memory, as before CUDA 12.2 |
    /// | `busy_gl` | GL writes no query's result until it is waited for, or this is cleared |
    /// | `unbacked_imports` | What GL imports from now on is other memory, in silence |
    /// | `queued_fences` | This many of the newest GL fences pass only when waited for |
    /// | `no_failures` | What `fail` asked for is put off |
    /// | `no_memory_objects` | GL cannot import memory, as with plain Mesa |
    /// | `no_refresh` | Nothing makes GL's copy of an imported buffer or texture fresh |
    /// | `scrambled_images` | GL and CUDA order the pixels of each texture imported now differently |
    pub fn set(self, setting: &CStr, value: i64) {
        symbol::<extern "C" fn(*const c_char, i64)>("testdriver_set").unwrap()(
            setting.as_ptr(),
            value,
        );
    }
}

fn on_stream(control: &str, stream: &CudaStream) {
    stream.context().bind_to_thread().unwrap();
    symbol::<extern "C" fn(Handle)>(control).unwrap()(stream.cu_stream().cast());
}
