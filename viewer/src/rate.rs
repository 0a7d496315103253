//! The exporter's frame rate. It counts by sequence numbers, so skipped frames are included.

use std::time::Duration;

const SHORTEST_SPAN: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(crate) struct Rate {
    /// The number and time of the frame that this measurement began with.
    start: Option<(u64, Duration)>,
    per_second: Option<f64>,
}

impl Rate {
    pub(crate) fn count(&mut self, sequence: u64, time: Duration) {
        let (first, start) = *self.start.get_or_insert((sequence, time));
        let span = time.saturating_sub(start);
        if span >= SHORTEST_SPAN && sequence > first {
            self.per_second = Some((sequence - first) as f64 / span.as_secs_f64());
            self.start = Some((sequence, time));
        }
    }

    /// The rate, and how much longer it holds with no new frame, when the last one is `age` old.
    pub(crate) fn current(&self, age: Duration) -> Option<(f64, Duration)> {
        let rate = self.per_second?;
        let lifetime = Duration::from_secs_f64((3.0 / rate).clamp(2.0, 3600.0));
        Some((rate, lifetime.checked_sub(age)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipped_frames_count_and_a_pause_ends_the_rate() {
        let mut rate = Rate::default();
        rate.count(10, Duration::from_millis(1000));
        rate.count(20, Duration::from_millis(1100));
        assert_eq!(rate.current(Duration::ZERO), None);
        rate.count(60, Duration::from_millis(1500));
        assert_eq!(rate.current(Duration::ZERO), Some((100.0, Duration::from_secs(2))));
        assert_eq!(rate.current(Duration::from_secs(3)), None);
    }
}
