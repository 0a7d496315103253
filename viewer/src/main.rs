//! Shows an export in a window; see `docs/viewer.md`.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    cuda_gl_view::run(std::env::args_os()).into()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("cuda-gl-view: exports exist only on Linux");
    ExitCode::FAILURE
}
