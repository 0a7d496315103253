//! A real CUDA driver with GL on Mesa, as on a hybrid laptop or a remote desktop.

use cuda_gl_interop::{Cause, HeadlessContext, Interop, Report, Route};

use crate::support::{exclusive, require_gpu};

#[test]
#[ignore = "needs a real GPU, with GL on Mesa"]
fn the_strict_error_names_the_renderer_and_the_report_agrees() {
    require_gpu();
    let (_exclusive, context) = (exclusive(), HeadlessContext::any().unwrap());
    let error = Interop::builder().build_on(&context).unwrap_err();
    println!("{error}");
    assert_eq!(error.cause(), Some(Cause::SoftwareGl));
    assert!(
        ["llvmpipe", "PRIME offload", "allow_host_copy"]
            .iter()
            .all(|part| error.to_string().contains(part))
    );
    assert_eq!(Interop::headless().unwrap_err().cause(), Some(Cause::MissingGraphicsLibraries));

    let report = Report::headless();
    assert_eq!(
        report.problem.as_ref().map(|problem| problem.cause),
        Some(Cause::SoftwareGl),
        "{report}"
    );
    let working = report.contexts[0].routes.iter().filter(|tried| tried.problem.is_none());
    assert_eq!(working.map(|tried| tried.route).collect::<Vec<_>>(), [Route::HostCopy]);
}
