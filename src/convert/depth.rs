//! Between a depth buffer's values and distances.

use super::job::{Depth, DepthMap};
use crate::error::{Error, Result};

/// The projection that a depth buffer was drawn with.
///
/// Clip space may run from −1 to 1 or, with `glClipControl`, from 0 to 1: a matrix that is made for
/// its range stores the same values in both.
///
/// Distances from ordinary float depth are good to 0.1% out to about 10,000 times `near`. Those from
/// reversed float depth, with clip space from 0 to 1, are so at any distance.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Projection {
    is_perspective: bool,
    near: f32,
    far: f32,
    range: [f32; 2],
    is_reversed: bool,
}

impl Projection {
    /// A perspective projection. `near` is above 0, and `far` may be infinite, which makes the
    /// background infinite too.
    pub fn perspective(near: f32, far: f32) -> Self {
        Self { is_perspective: true, near, far, range: [0.0, 1.0], is_reversed: false }
    }

    /// An orthographic projection.
    pub fn orthographic(near: f32, far: f32) -> Self {
        Self { is_perspective: false, ..Self::perspective(near, far) }
    }

    /// The buffer holds its greatest value at the near plane, and its least at the far one.
    #[must_use]
    pub fn reversed(self) -> Self {
        Self { is_reversed: true, ..self }
    }

    /// The buffer's values run from `least` to `greatest`, not from 0 to 1.
    ///
    /// These are the arguments of `glDepthRange`. They are 0.5 and 1 for a matrix that is made for
    /// clip space from 0 to 1, as Vulkan's are, but is drawn with GL's default of −1 to 1.
    #[must_use]
    pub fn with_range(self, least: f32, greatest: f32) -> Self {
        Self { range: [least, greatest], ..self }
    }

    /// The map between the buffer's codes and distances. `full_code` stands for 1.
    ///
    /// The pivot is the plane at which the line's value is least. So both terms have one sign, and
    /// the only difference that is taken is of two nearby codes, which is exact.
    pub(super) fn map(&self, full_code: f64) -> Result<DepthMap> {
        let near = f64::from(self.near);
        let far = f64::from(self.far);
        let [least, greatest] = self.range.map(|value| f64::from(value) * full_code);
        let [at_near, at_far] =
            if self.is_reversed { [greatest, least] } else { [least, greatest] };
        let line = if self.is_perspective {
            [at_far, (1.0 / near - 1.0 / far) / (at_near - at_far), 1.0 / far]
        } else {
            [at_near, (far - near) / (at_far - at_near), near]
        };
        let map = DepthMap {
            depth: if self.is_perspective { Depth::Perspective } else { Depth::Orthographic },
            line: line.map(|value| value as f32),
            plane_codes: [at_near as f32, at_far as f32],
        };
        let is_ordered = near < far && least < greatest && (near > 0.0 || !self.is_perspective);
        if is_ordered && map.line.iter().chain(&map.plane_codes).all(|value| value.is_finite()) {
            return Ok(map);
        }
        Err(Error::invalid(
            "projection",
            "near must be less than far, and the range must rise. Under perspective near is above \
             0, and only then may far be infinite",
        ))
    }
}
