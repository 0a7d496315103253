//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use cuda_gl_interop::ipc::Address;

use crate::colors::{Colormap, Range};
use crate::controls::Controls;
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

/// Shows an export of cuda-gl-interop in a window, straight from the GPU's memory, or saves its picture.
#[derive(Debug, Parser)]
#[command(name = "cuda-gl-view", version, after_help = KEYS)]
pub(crate) struct Options {
    /// The export's name or, if it starts with `/`, `./` or `../`, its socket's path. Without it, the
    /// live exports are listed
    #[arg(value_name = "NAME", group = "export")]
    address: Option<OsString>,
    /// The export's name, whatever it starts with
    #[arg(long, value_name = "TEXT", group = "export", allow_hyphen_values = true)]
    name: Option<String>,
    /// Saves the newest frame's picture as a PNG, with no window. It needs no display and no GL
    #[arg(long, value_name = "FILE", requires = "export", conflicts_with = "script")]
    pub out: Option<PathBuf>,
    /// How long `--out` waits for a frame
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds, requires = "out")]
    pub timeout: Duration,
    /// The plane to show [default: the first; in a file, all]
    #[arg(long)]
    pub plane: Option<String>,
    /// What the dimensions are [default: from the metadata `axes=...`, or else the shape]
    #[arg(long)]
    pub layout: Option<Axes>,
    /// The colours of a single channel [default: gray for u8, else viridis]
    #[arg(long)]
    pub colormap: Option<Colormap>,
    /// The values at the two ends of the colours [default: from the metadata, or else the values]
    #[arg(long, value_name = "LOW,HIGH", allow_hyphen_values = true)]
    pub range: Option<Range>,
    /// The CUDA device [default: the exporter's]
    #[arg(long, value_name = "N")]
    pub device: Option<usize>,
    /// The size in pixels [default: 1280x720; in a file, what suits the plane]
    #[arg(long, value_name = "WxH", value_parser = size)]
    pub size: Option<[u32; 2]>,
    /// Switches to each name on the standard input, which ends with a NUL, and quits at an empty one.
    /// In this way Python's `show` takes over a window, and closes it
    #[arg(long, hide = true)]
    pub names_from_input: bool,
    /// Takes steps in place of input, then quits: "wait frame;shot out.png"
    #[arg(long, value_name = "STEPS", value_delimiter = ';')]
    pub script: Vec<Step>,
}

impl Options {
    pub(crate) fn address(&self) -> Option<Address> {
        match &self.name {
            Some(name) => Some(Address::name(name)),
            None => self.address.as_ref().map(Address::parse),
        }
    }

    pub(crate) fn controls(&self) -> Controls {
        Controls {
            plane: self.plane.clone(),
            colormap: self.colormap,
            range: self.range,
            axes: self.layout,
            ..Controls::default()
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    duration.ok_or("give a number of seconds")
}

fn size(text: &str) -> Result<[u32; 2], &'static str> {
    let side = |text: &str| text.parse().ok().filter(|side| (1..=16384).contains(side));
    let sides = text.split_once('x').and_then(|(width, height)| side(width).zip(side(height)));
    sides.map(Into::into).ok_or("give a width and a height from 1 to 16384, as in 1280x720")
}
