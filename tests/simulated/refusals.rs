//! A GPU that has no graphics, and a driver that does not share memory between processes.

use cuda_gl_interop::ipc::{IpcBuffer, IpcExport};
use cuda_gl_interop::{Cause, Interop, Route};

use crate::support::driver::TestDriver;
use crate::support::ipc::{Compute, Place, every, shape};
use crate::support::{PATIENCE, cuda, exclusive};

const NOT_SUPPORTED: i32 = 801;

#[test]
fn a_gpu_without_graphics_is_named_and_takes_host_copies() {
    for (setting, cause) in [(c"mig", Cause::Mig), (c"tcc", Cause::TccMode)] {
        let _exclusive = exclusive();
        let driver = TestDriver::get();
        driver.set(setting, 1);
        driver.set(c"gl_device", 1);
        driver.fail_always(c"cuGraphicsGLRegisterBuffer", NOT_SUPPORTED);
        assert_eq!(Interop::headless().unwrap_err().cause(), Some(cause));
        let lenient = Interop::builder().allow_host_copy(true).build_headless().unwrap();
        assert_eq!(lenient.route(), Route::HostCopy);
        assert_eq!(lenient.why_not(Route::Mapped).unwrap().cause(), Some(cause));
    }
}

#[test]
fn a_refusal_to_share_memory_says_so() {
    for call in [c"cuMemCreate", c"cuMemExportToShareableHandle"] {
        let _exclusive = exclusive();
        let compute = Compute::new();
        let place = Place::new();
        let mut export = IpcExport::<u32>::new(&cuda(), &*place, every(2)).unwrap();
        TestDriver::get().fail_always(call, NOT_SUPPORTED);
        let slot = export.acquire(shape(4, 4), &compute.stream, PATIENCE).map(drop);
        let buffer = IpcBuffer::<u32>::create(&cuda(), 1).map(drop);
        for error in [slot.unwrap_err(), buffer.unwrap_err()] {
            assert_eq!(error.cause(), Some(Cause::NoShareableMemory));
            assert_eq!(error.call(), call.to_str().ok());
            assert!(error.to_string().contains("between processes"), "{error}");
        }
    }
}

#[cfg(windows)]
#[test]
fn frames_go_through_host_memory_if_that_is_allowed() {
    let _exclusive = exclusive();
    let compute = Compute::new();
    let place = Place::new();
    let driver = TestDriver::get();
    let before = driver.live_objects();
    driver.fail_always(c"cuMemCreate", NOT_SUPPORTED);
    let mut export = IpcExport::new(&cuda(), &*place, every(2).allow_host_memory(true)).unwrap();
    let mut import = crate::support::ipc::join(&export, &place);
    for side in [4, 4, 4, 900, 900, 4] {
        let sent = compute.send(&mut export, shape(side, side));
        assert_eq!(compute.next(&mut import).unwrap(), sent);
    }
    drop((export, import));
    assert_eq!(driver.calls("cuMemMap"), 0);
    assert_eq!(driver.live_objects(), before);
}
