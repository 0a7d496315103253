//! From values to colours: the range, and the colour maps.

use std::str::FromStr;

use clap::ValueEnum;

use cuda_gl_interop::Scalar;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Colormap {
    #[value(alias = "grey")]
    Gray,
    Viridis,
    Inferno,
    Turbo,
    BlueRed,
    Magma,
    Plasma,
    Cividis,
}

impl Colormap {
    pub(crate) fn default_for(scalar: Scalar) -> Self {
        if scalar == Scalar::U8 { Self::Gray } else { Self::Viridis }
    }

    pub(crate) fn next(self) -> Self {
        let all = Self::value_variants();
        all[(self as usize + 1) % all.len()]
    }

    /// Red is in the lowest byte.
    pub(crate) fn table(self) -> [u32; 256] {
        std::array::from_fn(|level| {
            let sample =
                |gradient: colorous::Gradient, at| gradient.eval_rational(at, 256).as_array();
            let [red, green, blue] = match self {
                Self::Gray => [level as u8; 3],
                Self::Viridis => sample(colorous::VIRIDIS, level),
                Self::Inferno => sample(colorous::INFERNO, level),
                Self::Turbo => sample(colorous::TURBO, level),
                Self::BlueRed => sample(colorous::RED_BLUE, 255 - level),
                Self::Magma => sample(colorous::MAGMA, level),
                Self::Plasma => sample(colorous::PLASMA, level),
                Self::Cividis => sample(colorous::CIVIDIS, level),
            };
            u32::from_le_bytes([red, green, blue, 0])
        })
    }
}

/// How a plane's values become colours. The colour map is for a single channel.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Colors {
    pub range: Range,
    pub colormap: Colormap,
}

/// The values at the two ends of the colours. Both are finite.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Range {
    pub low: f64,
    pub high: f64,
}

impl Range {
    pub(crate) const UNIT: Self = Self { low: 0.0, high: 1.0 };
    pub(crate) const BYTE: Self = Self { low: 0.0, high: 255.0 };
    pub(crate) const FINITE: Self = Self { low: f64::MIN, high: f64::MAX };

    pub(crate) fn contains(self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }

    /// Half of the span, which cannot overflow.
    pub(crate) fn half_span(self) -> f64 {
        self.high / 2.0 - self.low / 2.0
    }

    /// Moves each end by so many tenths of the span.
    pub(crate) fn moved(self, low: f64, high: f64) -> Self {
        let tenth = if self.low == self.high { 0.1 } else { self.half_span() / 5.0 };
        let moved = |end: f64, by: f64| (end + by * tenth).clamp(f64::MIN, f64::MAX);
        Self { low: moved(self.low, low), high: moved(self.high, high) }
    }
}

impl FromStr for Range {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let end = |text: &str| text.trim().parse().ok().filter(|end: &f64| end.is_finite());
        match text.split_once(',').and_then(|(low, high)| end(low).zip(end(high))) {
            Some((low, high)) if low != high => Ok(Self { low, high }),
            _ => Err("give two different finite numbers, as in -1,1"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_stays_finite() {
        let widest = Range { low: f64::MIN, high: f64::MAX };
        assert_eq!(widest.moved(-1.0, 1.0), widest);
        assert_eq!("-1,1e3".parse(), Ok(Range { low: -1.0, high: 1000.0 }));
        for bad in ["1,1", "0,inf", "nan,1", "1"] {
            assert!(bad.parse::<Range>().is_err(), "{bad}");
        }
    }
}
