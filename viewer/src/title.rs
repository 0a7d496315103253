//! The window's title, which carries all of the viewer's text.

use std::time::{Duration, Instant};

use clap::ValueEnum;
use winit::window::Window;

use crate::controls::{Controls, Shown};
use crate::hints::Hints;
use crate::receiver::Latest;
use crate::values::rounded;

/// Some desktops do much work for each new title.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const WAITING: &str = "waiting";

#[derive(Debug)]
pub(crate) struct Title {
    name: String,
    picture: Vec<String>,
    notes: Vec<String>,
    notice: Option<String>,
    progress: String,
    /// The frame rate, and when it goes out of date.
    rate: Option<(f64, Instant)>,
    sent: (String, Instant),
}

fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

impl Title {
    pub(crate) fn new(name: String) -> Self {
        let sent = (name.clone(), Instant::now());
        Self {
            name,
            picture: Vec::new(),
            notes: Vec::new(),
            notice: None,
            progress: WAITING.into(),
            rate: None,
            sent,
        }
    }

    pub(crate) fn describe_picture(&mut self, shown: &Shown, controls: &Controls) {
        let planes = shown.layout.planes();
        let plane = &planes[shown.plane];
        let mut subject = plane.name().to_owned();
        if planes.len() > 1 {
            subject += &format!(" ({}/{})", shown.plane + 1, planes.len());
        }
        subject += &format!(" {plane}");
        if plane.layout().shape().len() > 2 {
            subject += &format!(" {}", name_of(shown.grid.axes));
        }
        if let Some(missing) = controls.plane.as_ref().filter(|name| *name != plane.name()) {
            subject += &format!(", as there is no {missing}");
        }
        let mut colors =
            format!("{} to {}", rounded(shown.colors.range.low), rounded(shown.colors.range.high));
        if controls.range.is_some() {
            colors += " held";
        }
        if !shown.grid.is_color() {
            colors += &format!(", {}", name_of(shown.colors.colormap));
        }
        self.picture = [subject, colors].into_iter().chain(shown.value.clone()).collect();
    }

    pub(crate) fn describe_exporter(&mut self, latest: &Latest) {
        let frame = latest.received.as_ref().map(|received| &received.frame);
        self.progress = frame.map_or(WAITING.into(), |frame| format!("frame {}", frame.sequence()));
        self.notes = frame.map_or(Vec::new(), |frame| Hints::read(frame.metadata()).notes);
        self.notice.clone_from(&latest.notice);
        let rate = frame.and_then(|frame| latest.rate.current(frame.age()));
        self.rate = rate.map(|(rate, lifetime)| (rate, Instant::now() + lifetime));
    }

    /// A narrow window cuts off the end, so the frame's number, which matters least, is there.
    pub(crate) fn text(&self) -> String {
        let rate =
            self.rate.map(|(rate, _)| format!("{rate:.*} fps", if rate < 10.0 { 2 } else { 0 }));
        let parts = [&self.name].into_iter().chain(&self.notice).chain(&rate);
        let parts = parts.chain(&self.notes).chain(&self.picture).chain([&self.progress]);
        parts.map(String::as_str).collect::<Vec<_>>().join(" | ").replace(char::is_control, " ")
    }

    /// Brings the window's title up to date, and returns when to call this again.
    pub(crate) fn send(&mut self, window: &Window) -> Option<Instant> {
        let now = Instant::now();
        self.rate = self.rate.filter(|&(_, end)| now < end);
        let text = self.text();
        let due = self.sent.1 + SHORTEST_INTERVAL;
        if text != self.sent.0 {
            if now < due {
                return Some(due);
            }
            window.set_title(&text);
            self.sent = (text, now);
        }
        self.rate.map(|(_, end)| end)
    }
}
