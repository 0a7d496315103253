//! Sets `cfg(ipc)`, and puts the library's PTX into `OUT_DIR`: the checked-in files, or on request newly compiled ones.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const KERNELS: [&str; 3] = ["convert", "convert_video", "rows"];

/// Set this to an nvcc to compile the kernels with it.
const NVCC: &str = "CUDA_GL_INTEROP_NVCC";

/// FNV-1a over a kernel and the common header, as in `scripts/ptx.py`. Line endings do not count.
fn fingerprint(source: &Path) -> std::io::Result<u64> {
    let text = [fs::read("kernels/common.cuh")?, fs::read(source)?].concat();
    let bytes = text.into_iter().filter(|&byte| byte != b'\r');
    Ok(bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    }))
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=kernels/common.cuh");
    println!("cargo::rerun-if-env-changed={NVCC}");
    // `cfg(ipc)` stands for the feature on a platform that has it.
    println!("cargo::rustc-check-cfg=cfg(ipc)");
    let has_ipc = matches!(env::var("CARGO_CFG_TARGET_OS")?.as_str(), "linux" | "windows");
    if has_ipc && env::var_os("CARGO_FEATURE_IPC").is_some() {
        println!("cargo::rustc-cfg=ipc");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for name in KERNELS {
        let source = PathBuf::from(format!("kernels/{name}.cu"));
        let (checked_in, target) = (source.with_extension("ptx"), out.join(format!("{name}.ptx")));
        println!("cargo::rerun-if-changed={}", source.display());
        println!("cargo::rerun-if-changed={}", checked_in.display());
        if let Some(nvcc) = env::var_os(NVCC) {
            if !Command::new(nvcc)
                .arg("--ptx")
                .arg(&source)
                .arg("-o")
                .arg(&target)
                .status()?
                .success()
            {
                return Err(format!("nvcc could not compile {}", source.display()).into());
            }
            continue;
        }
        let ptx = fs::read_to_string(&checked_in)?;
        if !ptx.starts_with(&format!("// source {:016x}", fingerprint(&source)?)) {
            return Err(format!(
                "{} was not made from the present source: run scripts/ptx",
                checked_in.display()
            )
            .into());
        }
        fs::write(target, ptx)?;
    }
    Ok(())
}
