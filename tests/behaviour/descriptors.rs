//! A process that has run out of file descriptors for a while.

use cuda_gl_interop::ipc::IpcExport;
use cuda_gl_interop::{Cause, Error, Interop, Route};

use crate::support::ipc::{Place, every, shape};
use crate::support::{PATIENCE, cuda, each_channel_route, with_spare_descriptors};

#[test]
fn a_shortage_is_named_and_rules_nothing_out() {
    each_channel_route(|rig| {
        let open = || Interop::builder().cuda(cuda()).allow_host_copy(true).build_on(&rig.context);
        let usual = open().unwrap().create_shared_buffer::<u8>(1).unwrap().route();
        let (interop, place) = (open().unwrap(), Place::new());
        let mut export = IpcExport::<u8>::new(&cuda(), &*place, every(2)).unwrap();
        let (buffer, slot) = with_spare_descriptors(0, || {
            let buffer = interop.create_shared_buffer::<u8>(1).map(|buffer| buffer.route());
            (buffer, export.acquire(shape(1, 1), &rig.stream, PATIENCE).map(drop))
        });
        let is_named = |error: Error| {
            error.cause() == Some(Cause::LowDescriptors) && !error.to_string().contains("memory is")
        };
        assert!(slot.clone().is_err_and(is_named), "{slot:?}");
        assert!(usual != Route::Shared || buffer.clone().is_err_and(is_named), "{buffer:?}");
        assert_eq!(interop.create_shared_buffer::<u8>(1).unwrap().route(), usual);
        export.acquire(shape(1, 1), &rig.stream, PATIENCE).unwrap().publish().unwrap();
    });
}
