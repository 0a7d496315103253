//! What the test programs and the benchmark share.
#![allow(dead_code)]

pub mod channel;
pub mod driver;
pub mod gl;
#[cfg(ipc)]
pub mod ipc;
pub mod kernels;
mod own_context;
pub mod owner;
pub mod planes;
pub mod raw;

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cuda_gl_interop::cudarc::driver::{CudaContext, CudaStream};
use cuda_gl_interop::glow::HasContext;
use cuda_gl_interop::{ContextKind, HeadlessContext, Interop, InteropBuilder, Route, cuda_context};

pub use self::kernels::Kernels;

/// Long enough that only a hang reaches it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asserts that a result is an error that matches a pattern, and gives its text.
#[macro_export]
macro_rules! assert_error {
    ($result:expr, $pattern:pat $(if $guard:expr)?) => {
        match $result.map(drop) {
            Err(error) => {
                assert!(matches!(&error, $pattern $(if $guard)?), "the wrong error: {error:?}");
                error.to_string()
            }
            Ok(()) => panic!("no error; expected {}", stringify!($pattern)),
        }
    };
}

/// Tests count the driver's objects and free memory, so they run one at a time.
pub fn exclusive() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    let guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(driver) = driver::TestDriver::loaded() {
        driver.reset();
    }
    guard
}

/// Kept for the whole run, because making it takes a real driver half a second.
pub fn cuda() -> Arc<CudaContext> {
    static CUDA: std::sync::OnceLock<Arc<CudaContext>> = std::sync::OnceLock::new();
    CUDA.get_or_init(|| cuda_context(0).expect("without a GPU, run the tests through scripts/test"))
        .clone()
}

/// The rig's variety of GL, which `INTEROP_TEST_GL` chooses.
pub fn context_kind() -> ContextKind {
    match std::env::var("INTEROP_TEST_GL").as_deref() {
        Err(_) | Ok("core") => ContextKind::Core,
        Ok("compatibility") => ContextKind::Compatibility,
        Ok("gles") => ContextKind::Gles,
        Ok(other) => panic!("INTEROP_TEST_GL is {other}, not core, compatibility or gles"),
    }
}

pub fn is_gles() -> bool {
    context_kind() == ContextKind::Gles
}

/// `route` is a route's name, or "fallback" where interop must fail and host copies take over.
pub fn builder(route: &str) -> InteropBuilder {
    let builder = Interop::builder().cuda(cuda());
    if route == "fallback" {
        builder.allow_host_copy(true)
    } else {
        builder.route(route.parse::<Route>().unwrap())
    }
}

pub struct Rig {
    pub interop: Interop,
    pub stream: Arc<CudaStream>,
    pub kernels: Kernels,
    pub context: HeadlessContext,
    pub builder: InteropBuilder,
}

impl Rig {
    pub fn new(route: &str) -> Self {
        Self::of_kind(route, context_kind())
    }

    pub fn of_kind(route: &str, kind: ContextKind) -> Self {
        let builder = builder(route);
        let context = HeadlessContext::of_kind(&cuda(), kind)
            .or_else(|_| HeadlessContext::any_of_kind(kind))
            .unwrap();
        let interop = builder.clone().build_on(&context).unwrap();
        assert_eq!(interop.route() == Route::HostCopy, matches!(route, "fallback" | "host-copy"));
        Self {
            stream: cuda().new_stream().unwrap(),
            kernels: Kernels::load(&cuda()),
            interop,
            context,
            builder,
        }
    }
}

impl Deref for Rig {
    type Target = Interop;

    fn deref(&self) -> &Interop {
        &self.interop
    }
}

/// Runs a test, then checks that it left no GL error, no failed drop and no driver object.
pub fn on_route(route: &str, test: impl FnOnce(&Rig)) {
    on_route_in(context_kind(), route, test);
}

pub fn on_route_in(kind: ContextKind, route: &str, test: impl FnOnce(&Rig)) {
    let _exclusive = exclusive();
    println!("route: {route}");
    let live = || driver::TestDriver::loaded().map(|driver| driver.live_objects());
    let before = live();
    let rig = Rig::of_kind(route, kind);
    test(&rig);
    rig.create_buffer::<u8>(1, Default::default()).expect("a drop failed");
    assert_eq!(unsafe { rig.gl().get_error() }, 0, "a GL error was left");
    cuda().synchronize().unwrap();
    drop(rig);
    assert_eq!(live(), before, "driver objects leaked");
}

pub fn routes() -> Vec<String> {
    std::env::var("INTEROP_TEST_ROUTES")
        .unwrap_or("shared,mapped,host-copy".into())
        .split(',')
        .map(Into::into)
        .collect()
}

/// On each route that registered objects can take.
pub fn each_route(test: impl Fn(&Rig)) {
    each_route_in(context_kind(), test);
}

/// For what only one variety of GL has.
pub fn each_route_in(kind: ContextKind, test: impl Fn(&Rig)) {
    let routes: Vec<_> = routes().into_iter().filter(|route| route != "shared").collect();
    assert!(!routes.is_empty());
    routes.iter().for_each(|route| on_route_in(kind, route, &test));
}

/// On the Shared route too, where the machine is said to have it.
pub fn each_channel_route(test: impl Fn(&Rig)) {
    each_channel_route_in(context_kind(), test);
}

pub fn each_channel_route_in(kind: ContextKind, test: impl Fn(&Rig)) {
    routes().iter().for_each(|route| on_route_in(kind, route, &test));
}

/// What the kernel `fill` writes.
pub fn pattern(len: usize, stamp: u32) -> Vec<u32> {
    (0..len as u32).map(|index| stamp.wrapping_add(index.wrapping_mul(kernels::STEP))).collect()
}

pub fn free_memory() -> usize {
    cuda().synchronize().unwrap();
    cuda().mem_get_info().unwrap().0
}

#[cfg(unix)]
pub fn open_descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

/// Pipes, files, sections, timers and processes. The runtimes keep other kinds of handle for good.
#[cfg(windows)]
pub fn open_descriptors() -> usize {
    use windows_sys::Wdk::Foundation::{NtQueryObject, ObjectTypeInformation};
    use windows_sys::Win32::Foundation::UNICODE_STRING;

    // Wine has no list of handles, so this tries the first values. They are multiples of 4.
    let kinds = (1..256usize).filter_map(|index| unsafe {
        let mut room = [0u64; 128];
        let place = room.as_mut_ptr().cast();
        if NtQueryObject((4 * index) as _, ObjectTypeInformation, place, 1024, &mut 0) != 0 {
            return None;
        }
        let name = *place.cast::<UNICODE_STRING>();
        String::from_utf16(std::slice::from_raw_parts(name.Buffer, name.Length as usize / 2)).ok()
    });
    kinds.filter(|kind| ["File", "Section", "Timer", "Process"].contains(&kind.as_str())).count()
}

/// Runs `action` while the process can open only `spare` more descriptors.
#[cfg(unix)]
pub fn with_spare_descriptors<R>(spare: usize, action: impl FnOnce() -> R) -> R {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let usual = getrlimit(Resource::Nofile);
    let current = Some((open_descriptors() + spare + 64) as u64);
    setrlimit(Resource::Nofile, Rlimit { current, ..usual }).unwrap();
    let mut taken: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
    taken.truncate(taken.len() - spare);
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(action));
    setrlimit(Resource::Nofile, usual).unwrap();
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn require_gpu() {
    assert!(driver::TestDriver::loaded().is_none(), "this test needs a real NVIDIA GPU");
    cuda();
}

/// Repeats `attempt` until it gives something.
pub fn eventually<R>(mut attempt: impl FnMut() -> Option<R>) -> R {
    let start = std::time::Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::yield_now();
    }
}

/// The thread has ended by the time this returns.
pub fn on_a_thread<R: Send>(action: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(action).join().unwrap())
}
