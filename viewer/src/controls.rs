//! What the user has chosen to see, and the keys that change it.

use cuda_gl_interop::{FrameLayout, Plane};

use crate::camera::{Camera, Extents};
use crate::colors::{Colormap, Colors, Range};
use crate::grid::{Axes, Grid};
use crate::hints::Hints;

/// Four steps double the scale.
const STEPS_PER_DOUBLING: f64 = 4.0;

/// What was last drawn. Input acts on that, not on a frame that the user has not seen.
#[derive(Debug)]
pub(crate) struct Shown {
    pub layout: FrameLayout,
    pub plane: usize,
    pub grid: Grid,
    pub extents: Extents,
    pub colors: Colors,
    /// The index and value under the cursor.
    pub value: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Controls {
    pub plane: Option<String>,
    pub camera: Camera,
    pub colormap: Option<Colormap>,
    /// With none, the range is the frame's hint, or else follows the values.
    pub range: Option<Range>,
    pub cursor: Option<[f64; 2]>,
    pub axes: Option<Axes>,
    pub splits_color: bool,
}

impl Controls {
    /// The position of the chosen plane, or of the first if the frame lacks it.
    pub(crate) fn plane_in(&self, layout: &FrameLayout) -> usize {
        let is_chosen = |plane: &Plane| Some(plane.name()) == self.plane.as_deref();
        layout.planes().iter().position(is_chosen).unwrap_or(0)
    }

    pub(crate) fn grid(&self, plane: &Plane, hints: &Hints) -> Grid {
        let chosen = self.axes.filter(|axes| axes.fits(plane.layout().shape().len()));
        Grid::new(plane.layout(), chosen.or(hints.axes), self.splits_color)
    }

    pub(crate) fn wheel(&mut self, steps: f64, shown: &Shown) {
        let pixel = self.cursor.unwrap_or(shown.extents.window.map(|side| side / 2.0));
        self.camera.zoom_by((steps / STEPS_PER_DOUBLING).exp2(), pixel, shown.extents);
    }

    pub(crate) fn key(&mut self, key: char, shown: &Shown) {
        let range = self.range.unwrap_or(shown.colors.range);
        match key {
            '+' | '=' => self.wheel(2.0, shown),
            '-' => self.wheel(-2.0, shown),
            '0' => self.camera = Camera::default(),
            '1' => self.camera.show_actual_size(shown.extents),
            'n' => self.step_plane(1, shown),
            'p' => self.step_plane(shown.layout.planes().len() - 1, shown),
            'g' => {
                self.splits_color = !self.splits_color;
                self.camera = Camera::default();
            }
            'c' => self.colormap = Some(self.colormap.unwrap_or(shown.colors.colormap).next()),
            'r' => self.range = self.range.xor(Some(range)),
            '[' => self.range = Some(range.moved(-1.0, 0.0)),
            ']' => self.range = Some(range.moved(1.0, 0.0)),
            '{' => self.range = Some(range.moved(0.0, -1.0)),
            '}' => self.range = Some(range.moved(0.0, 1.0)),
            _ => {}
        }
    }

    /// The camera stays, so that one spot can be compared across planes. A range suits only its own plane.
    fn step_plane(&mut self, by: usize, shown: &Shown) {
        let planes = shown.layout.planes();
        let next = (self.plane_in(&shown.layout) + by) % planes.len();
        self.range = self.range.filter(|_| next == shown.plane);
        self.plane = Some(planes[next].name().into());
    }
}
