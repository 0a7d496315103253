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

impl Samples {
    pub fn and(mut self, other: Self) -> Self {
        self.frame.extend(other.frame);
        self.host.extend(other.host);
        self.latency.extend(other.latency);
        Self { wrong: self.wrong + other.wrong, bytes: other.bytes, ..self }
    }
}

/// The first round is a warm-up, whose times are dropped. Each round has its own order, because
/// a route's host time depends on what ran before it.
pub fn interleave(rounds: u32, mut routes: Vec<Route<'_>>) -> Vec<Row> {
    let mut totals: Vec<Samples> = routes.iter().map(|_| Samples::default()).collect();
    let mut order: Vec<usize> = (0..routes.len()).collect();
    let (mut stamp, mut random) = (0, fastrand::Rng::with_seed(1));
    for round in 0..=rounds {
        for &index in &order {
            stamp += 10_000;
            let samples = routes[index].1(stamp);
            let kept = if round > 0 {
                samples
            } else {
                Samples { wrong: samples.wrong, ..Samples::default() }
            };
            totals[index] = std::mem::take(&mut totals[index]).and(kept);
        }
        random.shuffle(&mut order);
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
