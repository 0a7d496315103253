//! Chooses the range that shows what is in a tensor, so that a few stray values cannot hide the rest.

use cuda_gl_interop::Scalar;

use crate::colors::Range;
use crate::report::Result;

/// A value is an outlier if it is further from the bulk than this many times the bulk's span.
const OUTLIER_SPANS: f64 = 4.0;
/// The tenths of the span that are left free at an end with outliers, so that those stand out.
const HEADROOM_TENTHS: f64 = 2.5;
/// A picture that stays below this share of white would look black.
const NEARLY_BLACK: f64 = 1.0 / 32.0;
/// Colours of another type than `u8` are taken for bytes only if they are this bright.
const DARKEST_BYTES: f64 = 64.0;
/// In a smaller sample, even one value is too large a share to be stray.
const LEAST_SAMPLE_WITH_STRAYS: usize = 16;

/// A tensor's finite values: their exact extremes, and a sample.
#[derive(Debug)]
pub(crate) struct Summary {
    extremes: Range,
    /// In rising order.
    sample: Vec<f64>,
}

impl Summary {
    /// The extremes are among `candidates`. What is outside `limits`, as NaN is, does not count.
    pub(crate) fn new(candidates: &[f64], sample: &[f64], limits: Range) -> Option<Self> {
        let candidates = candidates.iter().copied().filter(|&it| limits.contains(it));
        let low = candidates.clone().reduce(f64::min)?;
        let high = candidates.reduce(f64::max)?;
        let mut sample: Vec<_> = sample.iter().copied().filter(|&it| limits.contains(it)).collect();
        sample.sort_unstable_by(f64::total_cmp);
        Some(Self { extremes: Range { low, high }, sample })
    }

    /// The limits beyond which a value is an outlier.
    ///
    /// The bulk is the narrowest range with 98% of the different values. Counting each once makes a
    /// fill value, such as a far plane or a label for "ignore", as rare as a stray one.
    fn fences(&self) -> Range {
        let mut values = [&[self.extremes.low], &*self.sample, &[self.extremes.high]].concat();
        values.dedup();
        let kept = values.len().saturating_sub(2 * values.len().div_ceil(100)).max(2);
        let ranges = values.windows(kept).map(|it| Range { low: it[0], high: it[kept - 1] });
        let bulk = ranges.min_by(|a, b| a.half_span().total_cmp(&b.half_span()));
        bulk.unwrap_or(self.extremes).moved(-10.0 * OUTLIER_SPANS, 10.0 * OUTLIER_SPANS)
    }

    /// The range of all but the lowest and the highest hundredth of the values.
    fn typical(&self) -> Range {
        let count = self.sample.len();
        if count < LEAST_SAMPLE_WITH_STRAYS {
            return self.extremes;
        }
        let strays = count.div_ceil(100);
        Range { low: self.sample[strays], high: self.sample[count - 1 - strays] }
    }
}

/// The range for a tensor. `summarize` describes its values within the limits that it is given.
pub(crate) fn automatic_range(
    scalar: Scalar,
    is_color: bool,
    mut summarize: impl FnMut(Range) -> Result<Option<Summary>>,
) -> Result<Range> {
    let Some(all) = summarize(Range::FINITE)? else { return Ok(Range::UNIT) };
    if is_color && scalar == Scalar::U8 {
        return Ok(unless_nearly_black(Range::BYTE, all.extremes.high));
    }
    let mut fences = all.fences();
    if all.extremes.high > fences.high && is_heat_map(all.extremes, &mut summarize)? {
        fences.high = all.extremes.high;
    }
    let has_low_outliers = all.extremes.low < fences.low;
    let has_high_outliers = all.extremes.high > fences.high;
    let mut inliers = all.extremes;
    if has_low_outliers || has_high_outliers {
        inliers = summarize(fences)?.map_or(inliers, |within| within.extremes);
    }
    if is_color {
        return Ok(color_range(all.typical(), inliers));
    }
    if inliers.low == inliers.high && Range::UNIT.contains(inliers.low) {
        return Ok(Range::UNIT);
    }
    let below = if has_low_outliers { -HEADROOM_TENTHS } else { 0.0 };
    let above = if has_high_outliers { HEADROOM_TENTHS } else { 0.0 };
    Ok(inliers.moved(below, above))
}

/// A small peak in a map of probabilities is as rare as a stray value, but has slopes around it.
fn is_heat_map(
    extremes: Range,
    mut summarize: impl FnMut(Range) -> Result<Option<Summary>>,
) -> Result<bool> {
    if !(Range::UNIT.contains(extremes.low) && Range::UNIT.contains(extremes.high)) {
        return Ok(false);
    }
    let span = extremes.high - extremes.low;
    let slopes = Range { low: extremes.low + span / 4.0, high: extremes.high - span / 4.0 };
    Ok(summarize(slopes)?.is_some())
}

/// Colours are shown as they are where they look like values from 0 to 1, or like bytes.
fn color_range(typical: Range, inliers: Range) -> Range {
    if typical.low < 0.0 || inliers.high < 0.0 {
        return inliers;
    }
    // A picture that is almost all black is judged by the rest.
    let bright = if typical.high > 0.0 { typical.high.min(inliers.high) } else { inliers.high };
    if bright <= Range::UNIT.high {
        unless_nearly_black(Range::UNIT, inliers.high)
    } else if (DARKEST_BYTES..=Range::BYTE.high).contains(&bright) {
        Range::BYTE
    } else {
        Range { low: 0.0, high: inliers.high }
    }
}

fn unless_nearly_black(usual: Range, brightest: f64) -> Range {
    let is_nearly_black = 0.0 < brightest && brightest < usual.high * NEARLY_BLACK;
    if is_nearly_black { Range { low: 0.0, high: brightest } } else { usual }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range_of(scalar: Scalar, is_color: bool, parts: &[&[f64]]) -> [f64; 2] {
        let values = parts.concat();
        let summarize = |limits| Ok(Summary::new(&values, &values, limits));
        let range = automatic_range(scalar, is_color, summarize).unwrap();
        [range.low, range.high]
    }

    fn ramp(low: f64, high: f64) -> Vec<f64> {
        (0..=256).map(|step| low + (high - low) * f64::from(step) / 256.0).collect()
    }

    #[test]
    fn colours_are_shown_as_they_are_whatever_strays_among_them() {
        let color = |parts: &[&[f64]]| range_of(Scalar::F32, true, parts);
        assert_eq!(color(&[&ramp(0.2, 0.4)]), [0.0, 1.0]);
        assert_eq!(color(&[&[0.5; 47], &[30.0]]), [0.0, 1.0]);
        assert_eq!(color(&[&ramp(0.0, 1.0), &[-1e9, 30.0, f64::NAN]]), [0.0, 1.0]);
        assert_eq!(color(&[&ramp(0.0, 1.0), &[1e4; 100]]), [0.0, 1.0]);
        assert_eq!(color(&[&ramp(50.0, 200.0), &[1e6]]), [0.0, 255.0]);
        assert_eq!(color(&[&[0.0; 999], &[200.0]]), [0.0, 255.0]);
        assert_eq!(color(&[&[0.0; 48]]), [0.0, 1.0]);
    }

    #[test]
    fn other_colours_are_stretched() {
        let color = |parts: &[&[f64]]| range_of(Scalar::F32, true, parts);
        assert_eq!(color(&[&ramp(-2.0, 2.5), &[900.0]]), [-2.0, 2.5]);
        assert_eq!(color(&[&ramp(0.0, 0.001)]), [0.0, 0.001]);
        assert_eq!(color(&[&ramp(0.0, 3.0)]), [0.0, 3.0]);
        assert_eq!(color(&[&ramp(0.0, 20.0)]), [0.0, 20.0]);
        assert_eq!(color(&[&ramp(100.0, 4095.0)]), [0.0, 4095.0]);
        assert_eq!(range_of(Scalar::U8, true, &[&[0.0, 1.0, 1.0]]), [0.0, 1.0]);
        assert_eq!(range_of(Scalar::U8, true, &[&[0.0, 9.0, 40.0]]), [0.0, 255.0]);
    }

    #[test]
    fn one_channel_spans_its_values_and_leaves_room_for_outliers() {
        let gray = |parts: &[&[f64]]| range_of(Scalar::F32, false, parts);
        assert_eq!(gray(&[&ramp(0.2, 0.4)]), [0.2, 0.4]);
        assert_eq!(gray(&[&ramp(0.0, 4.0), &[12.0]]), [0.0, 12.0]);
        assert_eq!(gray(&[&ramp(0.0, 4.0), &[1e9]]), [0.0, 5.0]);
        assert_eq!(gray(&[&ramp(0.0, 4.0), &[-1e9; 500], &[1e9]]), [-1.0, 5.0]);
        assert_eq!(gray(&[&[0.0; 99], &[1.0; 50], &[255.0; 20]]), [0.0, 1.25]);
        assert_eq!(gray(&[&[0.0; 999], &[7.0]]), [0.0, 7.0]);
        let peak: Vec<_> = (0..2000).map(|it| (-f64::from(it) / 2.0).exp()).collect();
        assert_eq!(gray(&[&peak]), [0.0, 1.0]);
        assert_eq!(gray(&[&ramp(0.0, 0.0625), &[1.0]]), [0.0, 0.078125]);
        assert_eq!(gray(&[&[0.5; 9]]), [0.0, 1.0]);
        assert_eq!(gray(&[&[f64::MIN, 0.0, f64::MAX]]), [f64::MIN, f64::MAX]);
        assert_eq!(gray(&[&[f64::NAN, f64::INFINITY]]), [0.0, 1.0]);
    }
}
