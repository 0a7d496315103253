//! Runs the routes of a case in turn, and sums them up.

use std::fmt;
use std::time::Duration;

/// What one run of a route saw, in microseconds a frame.
#[derive(Default)]
pub struct Samples {
    pub frame: Vec<f64>,
    pub host: Vec<f64>,
    pub latency: Vec<f64>,
    pub wrong: usize,
    /// The bytes that a frame reads and writes, where a rate is of interest.
    pub bytes: usize,
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// Runs some frames, whose stamps start at its argument.
pub type Route<'a> = (&'static str, Box<dyn FnMut(u32) -> Samples + 'a>);

pub fn route<'a>(name: &'static str, run: impl FnMut(u32) -> Samples + 'a) -> Route<'a> {
    (name, Box::new(run))
}

/// The first round is a warm-up, whose times are dropped.
pub fn interleave(rounds: u32, mut routes: Vec<Route<'_>>) -> Vec<Row> {
    let mut totals: Vec<Samples> = routes.iter().map(|_| Samples::default()).collect();
    let mut stamp = 0;
    for round in 0..=rounds {
        for ((_, run), total) in routes.iter_mut().zip(&mut totals) {
            stamp += 10_000;
            let samples = run(stamp);
            (total.wrong, total.bytes) = (total.wrong + samples.wrong, samples.bytes);
            if round > 0 {
                total.frame.extend(samples.frame);
                total.host.extend(samples.host);
                total.latency.extend(samples.latency);
            }
        }
    }
    routes.iter().zip(totals).map(|((name, _), samples)| Row::new(name, samples)).collect()
}

fn quantile(samples: &mut [f64], share: f64) -> Option<f64> {
    samples.sort_by(f64::total_cmp);
    samples
        .get((samples.len() as f64 * share) as usize)
        .map(|value| (value * 100.0).round() / 100.0)
}

pub struct Row {
    route: &'static str,
    median: f64,
    p99: f64,
    host: f64,
    latency: Option<f64>,
    bytes: usize,
    pub wrong: usize,
}

impl Row {
    pub const HEADING: &str =
        "route                 median µs     p99 µs    host µs  latency µs   GB/s  wrong";

    fn new(route: &'static str, mut samples: Samples) -> Self {
        let [median, p99] = [0.5, 0.99].map(|share| quantile(&mut samples.frame, share).unwrap());
        let (host, latency) =
            (quantile(&mut samples.host, 0.5).unwrap(), quantile(&mut samples.latency, 0.5));
        Self { route, median, p99, host, latency, bytes: samples.bytes, wrong: samples.wrong }
    }

    fn rate(&self) -> Option<f64> {
        (self.bytes > 0).then(|| (self.bytes as f64 / self.median / 1e3).round())
    }

    pub fn to_json(&self, case: &str, width: u32, height: u32) -> serde_json::Value {
        let mut json = serde_json::json!({
            "case": case, "route": self.route, "width": width, "height": height,
            "median_us": self.median, "p99_us": self.p99, "host_us": self.host, "wrong": self.wrong,
        });
        for (key, value) in [("latency_us", self.latency), ("gb_per_s", self.rate())] {
            if let Some(value) = value {
                json[key] = value.into();
            }
        }
        json
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { route, median, p99, host, wrong, .. } = self;
        let [latency, rate] = [self.latency, self.rate()]
            .map(|value| value.map_or(String::new(), |value| format!("{value:.0}")));
        write!(
            f,
            "{route:<20} {median:>10.1} {p99:>10.1} {host:>10.1} {latency:>11} {rate:>6} {wrong:>6}"
        )
    }
}
