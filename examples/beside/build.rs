//! Makes a module of each section of the manual about another library, from the section's Rust code.
//!
//! Doc-tests would have to link every library, and candle cannot be linked without the CUDA toolkit.

use std::path::Path;
use std::{env, fs};

const PAGE: &str = "../../docs/other-libraries.md";
/// Only its section "A decoder" is taken.
const VIDEO_PAGE: &str = "../../docs/video.md";
/// The sections that are compiled only with the feature of their name.
const OPTIONAL: [&str; 2] = ["candle", "wgpu"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={PAGE}");
    println!("cargo::rerun-if-changed={VIDEO_PAGE}");
    let page = fs::read_to_string(PAGE)?;
    let video = fs::read_to_string(VIDEO_PAGE)?;
    let decoder = video.split("\n## ").filter(|section| section.starts_with("A decoder"));
    let mut modules = String::new();
    for section in page.split("\n## ").skip(1).chain(decoder) {
        let heading = section.lines().next().unwrap_or_default();
        let name = heading.to_lowercase().replace(' ', "_");
        let blocks = section.split("```rust\n").skip(1);
        let code: String = blocks.filter_map(|block| block.split("```").next()).collect();
        if code.is_empty() {
            return Err(format!("the section \"{heading}\" has no Rust code").into());
        } else if OPTIONAL.contains(&name.as_str()) {
            modules += &format!("#[cfg(feature = \"{name}\")]\n");
        }
        modules += &format!("pub mod {name} {{\n{code}}}\n");
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("page.rs"), modules)?)
}
