//! What an exporter says about its pictures, in the lines at the start of a frame's metadata.

use clap::ValueEnum;

use crate::colors::{Colormap, Range};
use crate::grid::Axes;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Hints {
    pub axes: Option<Axes>,
    pub range: Option<Range>,
    pub colormap: Option<Colormap>,
    /// Text for the window's title.
    pub notes: Vec<String>,
}

impl Hints {
    /// Metadata can be anything, so this stops at the first line that is no hint.
    pub(crate) fn read(metadata: &[u8]) -> Self {
        let mut hints = Self::default();
        for line in metadata.split(|&byte| byte == b'\n') {
            match str::from_utf8(line).unwrap_or_default().split_once('=') {
                Some(("axes", value)) => hints.axes = Axes::from_str(value, false).ok(),
                Some(("range", value)) => hints.range = value.parse().ok(),
                Some(("colormap", value)) => hints.colormap = Colormap::from_str(value, false).ok(),
                Some(("note", value)) => hints.notes.push(value.into()),
                _ => break,
            }
        }
        hints
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leading_lines_are_hints() {
        let hints =
            Hints::read(b"axes=chw\nrange=-1,1\nnote=a=1\ncolormap=turbo\nstep \xff\nnote=b");
        let expected = Hints {
            axes: Some(Axes::Chw),
            range: Some(Range { low: -1.0, high: 1.0 }),
            colormap: Some(Colormap::Turbo),
            notes: vec!["a=1".into()],
        };
        assert_eq!(hints, expected);
    }

    #[test]
    fn only_exact_lines_count() {
        for other in [&b"axes=CHW"[..], b"axes=chw ", b"chw", b"axes=", b"axes=\xff", b"range=1,1"]
        {
            assert_eq!(Hints::read(other), Hints::default());
        }
    }
}
