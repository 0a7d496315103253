//! Mistakes that must not compile. After a change, `TRYBUILD=overwrite` renews the `.stderr` files:
//! check that every function still has its error.

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}

/// `docs/public-api.txt` leaves these traits out, but released programs may rely on them.
#[test]
fn auto_traits_are_kept() {
    use std::marker::PhantomPinned;

    use cuda_gl_interop::channel::CudaFrame;
    use cuda_gl_interop::ipc::{IpcExport, IpcImport};

    fn is_unpin<T: Unpin>() {}
    fn is_unwind_safe<T: std::panic::UnwindSafe>() {}
    is_unpin::<CudaFrame<'_, u8, PhantomPinned>>();
    is_unwind_safe::<(IpcExport<u8>, IpcImport<u8>)>();
}
