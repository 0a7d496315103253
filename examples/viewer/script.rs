//! Scripted input.

use std::path::PathBuf;

use crate::common::Result;

#[derive(Debug, Clone)]
pub enum Step {
    /// By pixels, as a drag would.
    Pan(f32, f32),
    /// By steps of the wheel.
    Zoom(f32),
    Resize(u32, u32),
    /// Waits until the picture has this many.
    Samples(u32),
    Shot(PathBuf),
}

pub fn parse(text: &str) -> Result<Step> {
    Ok(match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["pan", right, down] => Step::Pan(right.parse()?, down.parse()?),
        ["zoom", steps] => Step::Zoom(steps.parse()?),
        ["resize", width, height] => Step::Resize(width.parse()?, height.parse()?),
        ["samples", count] => Step::Samples(count.parse::<u32>()?.min(crate::tracer::MOST_SAMPLES)),
        ["shot", path] => Step::Shot(path.into()),
        _ => return Err("it is none of pan, zoom, resize, samples and shot".into()),
    })
}
