//! The command line.

use std::path::PathBuf;

use clap::Parser;

use crate::colors::{Colormap, Range};
use crate::grid::Axes;
use crate::script::Step;

const KEYS: &str = "\
Keys:
  drag, arrows   Pan
  wheel, + -     Zoom
  0, 1           Fit the window; one value to a pixel
  n or Tab, p    The next plane; the one before
  g              Colour, or the channels as a grid
  c              The next colour map
  r              Hold the range, or let it follow the values
  [ ], { }       Move the range's lower end; its upper end
  s              Save the window as a PNG in the current directory
  q, Esc         Quit

The title has the plane, its range, the value under the cursor and the frame rate.";

/// Shows an export of cuda-gl-interop in a window, straight from the GPU's memory.
#[derive(Debug, Parser)]
#[command(name = "cuda-gl-view", version, after_help = KEYS)]
pub(crate) struct Options {
    /// The export's name or, with a slash, its socket's path. Without it, the live exports are listed
    pub name: Option<PathBuf>,
    /// The plane to show [default: the first]
    #[arg(long)]
    pub plane: Option<String>,
    /// What the dimensions are [default: from the metadata `axes=...`, or else the shape]
    #[arg(long)]
    pub layout: Option<Axes>,
    /// The colours of a single channel [default: gray for u8, else viridis]
    #[arg(long)]
    pub colormap: Option<Colormap>,
    /// The values at the two ends of the colours [default: each frame's own]
    #[arg(long, value_name = "LOW,HIGH", allow_hyphen_values = true)]
    pub range: Option<Range>,
    /// The CUDA device [default: the exporter's]
    #[arg(long, value_name = "N")]
    pub device: Option<usize>,
    /// The window's size in pixels
    #[arg(long, value_name = "WxH", default_value = "1280x720", value_parser = size)]
    pub size: (u32, u32),
    /// Takes steps in place of input, then quits: "wait frame;shot out.png"
    #[arg(long, value_name = "STEPS", value_delimiter = ';')]
    pub script: Vec<Step>,
}

fn size(text: &str) -> Result<(u32, u32), &'static str> {
    let side = |text: &str| text.parse().ok().filter(|side| (1..=16384).contains(side));
    let sides = text.split_once('x').and_then(|(width, height)| side(width).zip(side(height)));
    sides.ok_or("give a width and a height from 1 to 16384, as in 1280x720")
}
