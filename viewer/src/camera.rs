//! Pan and zoom: which point of the grid each pixel of the window shows.

/// A long, thin tensor is stretched to this many pixels across, so that it can be seen.
const THINNEST: f64 = 32.0;
const MOST_PIXELS_PER_VALUE: f64 = 1024.0;
const LEAST_ZOOM: f64 = 1.0 / 16.0;

/// The sizes of the window, in pixels, and of the grid.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extents {
    pub window: [f64; 2],
    pub grid: [f64; 2],
}

impl Extents {
    fn fitting_scale(self) -> f64 {
        (self.window[0] / self.grid[0]).min(self.window[1] / self.grid[1])
    }
}

/// It is relative to the grid and the window, so the view stays when either changes size.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Camera {
    /// The point in the middle of the window, from 0 to 1 across the grid.
    center: [f64; 2],
    /// At 1 the grid just fits.
    zoom: f64,
}

impl Default for Camera {
    fn default() -> Self {
        Self { center: [0.5; 2], zoom: 1.0 }
    }
}

impl Camera {
    /// How far one pixel reaches on the grid.
    pub(crate) fn step(&self, extents: Extents) -> [f64; 2] {
        let scale = extents.fitting_scale() * self.zoom;
        let is_thin = |axis: usize| extents.grid[axis] * THINNEST < extents.grid[1 - axis];
        let least = |axis: usize| THINNEST.min(extents.window[axis]) / extents.grid[axis];
        [0, 1].map(|axis| 1.0 / if is_thin(axis) { scale.max(least(axis)) } else { scale })
    }

    pub(crate) fn point_at(&self, pixel: [f64; 2], extents: Extents) -> [f64; 2] {
        let step = self.step(extents);
        let Extents { window, grid } = extents;
        [0, 1].map(|it| self.center[it] * grid[it] + (pixel[it] - window[it] / 2.0) * step[it])
    }

    pub(crate) fn drag(&mut self, pixels: [f64; 2], extents: Extents) {
        let step = self.step(extents);
        self.shift([0, 1].map(|axis| -pixels[axis] * step[axis]), extents);
    }

    /// The point under `pixel` stays there.
    pub(crate) fn zoom_by(&mut self, factor: f64, pixel: [f64; 2], extents: Extents) {
        let before = self.point_at(pixel, extents);
        let fit = extents.fitting_scale();
        let least = LEAST_ZOOM.min(1.0 / fit);
        let most = (MOST_PIXELS_PER_VALUE / fit).max(1.0);
        self.zoom = (self.zoom * factor).clamp(least, most);
        let after = self.point_at(pixel, extents);
        self.shift([0, 1].map(|axis| before[axis] - after[axis]), extents);
    }

    pub(crate) fn show_actual_size(&mut self, extents: Extents) {
        self.zoom = 1.0 / extents.fitting_scale();
    }

    /// The grid cannot leave the middle of the window, so it is never lost.
    fn shift(&mut self, by: [f64; 2], extents: Extents) {
        self.center =
            [0, 1].map(|it| (self.center[it] + by[it] / extents.grid[it]).clamp(0.0, 1.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXTENTS: Extents = Extents { window: [128.0, 64.0], grid: [16.0, 16.0] };

    #[test]
    fn zooming_keeps_the_point_under_the_cursor() {
        let mut camera = Camera::default();
        assert_eq!(camera.point_at([32.0, 0.0], EXTENTS), [0.0, 0.0]);
        camera.zoom_by(4.0, [48.0, 16.0], EXTENTS);
        assert_eq!(camera.point_at([48.0, 16.0], EXTENTS), [4.0, 4.0]);
        assert_eq!(camera.step(EXTENTS), [1.0 / 16.0; 2]);
    }

    #[test]
    fn the_grid_cannot_be_lost() {
        let mut camera = Camera::default();
        camera.drag([1e9, -1e9], EXTENTS);
        camera.zoom_by(0.0, [64.0, 32.0], EXTENTS);
        assert_eq!(camera.point_at([64.0, 32.0], EXTENTS), [0.0, 16.0]);
        assert_eq!(camera.step(EXTENTS), [4.0; 2]);
    }

    #[test]
    fn a_thin_tensor_is_stretched() {
        let extents = Extents { grid: [4.0, 65536.0], ..EXTENTS };
        assert_eq!(Camera::default().step(extents), [4.0 / THINNEST, 1024.0]);
    }
}
