//! Shows an export in a window; see `viewer/README.md`.

use std::process::ExitCode;

fn main() -> ExitCode {
    cuda_gl_view::run(std::env::args_os()).into()
}
