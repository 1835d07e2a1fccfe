//! A sensor's readings over time, with what was done and refused, as SVG that needs no script and no inline style.

use std::fmt::Write;

use askama::Template;
use askama::filters::HtmlSafe;
use creel_store::{Bucket, Episode};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::filters;
use crate::devices::{SensorStatus, episode};
use crate::words::shortened;

/// The drawing is 100 high.
const WIDTH: f64 = 600.0;
/// Marks of one kind that are nearer than this are drawn as one.
const MARK_SPACING: f64 = 4.0;
/// A silence this many times as long as the usual one breaks the line.
const GAP: i64 = 5;
const DAY_MS: i64 = 86_400_000;

#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) end_ms: i64,
    pub(super) length_ms: i64,
}

#[derive(Template)]
#[template(path = "plot.html")]
pub(super) struct Plot {
    sensor: SensorStatus,
    window: Window,
    /// The values at the lower and the upper edge.
    scale: [f64; 2],
    series: Vec<Bucket>,
    marks: Vec<Mark>,
}

#[derive(Clone)]
pub(super) struct Mark {
    x: f64,
    tone: &'static str,
    text: String,
    count: usize,
}

impl HtmlSafe for Plot {}

impl Window {
    fn x(self, time_ms: i64) -> f64 {
        ((1.0 - (self.end_ms - time_ms) as f64 / self.length_ms as f64) * WIDTH).clamp(0.0, WIDTH)
    }

    fn label(self, time_ms: i64) -> String {
        let format = if self.length_ms > DAY_MS { "%b %-d" } else { "%H:%M" };
        Timestamp::from_millisecond(time_ms)
            .unwrap_or_default()
            .to_zoned_datetime(TimeZone::system())
            .strftime(format)
            .to_string()
    }

    /// `episodes` are in the order of time.
    pub(super) fn marks(self, episodes: &[Episode]) -> Vec<Mark> {
        let mut marks: Vec<Mark> = Vec::new();
        for episode in episodes.iter().filter(|episode| self.end_ms - episode.time_ms <= self.length_ms) {
            let (x, tone) = (self.x(episode.time_ms), tone(&episode.kind));
            let is_near = |mark: &&mut Mark| mark.tone == tone && (mark.x - x).abs() < MARK_SPACING;
            match marks.iter_mut().rev().take(3).find(is_near) {
                Some(mark) => mark.count += 1,
                None => {
                    let text = format!("{}: {}", self.label(episode.time_ms), shortened(&episode.text, 100));
                    marks.push(Mark { x, tone, text, count: 1 });
                }
            }
        }
        marks
    }
}

pub(super) fn tone(kind: &str) -> &'static str {
    match kind {
        episode::ACTION => "allow",
        episode::REFUSAL => "ask",
        _ => "deny",
    }
}

impl Plot {
    pub(super) fn new(sensor: SensorStatus, window: Window, series: Vec<Bucket>, marks: Vec<Mark>) -> Self {
        let least = series.iter().map(|bucket| bucket.least).fold(f64::INFINITY, f64::min);
        let most = series.iter().map(|bucket| bucket.most).fold(least, f64::max);
        // Noise must not look like a swing, and the edges should be round numbers.
        let spread = (most - least).max(most.abs() / 5.0).max(1.0);
        let (step, middle) = (10u64.pow((spread as u64).ilog10()) as f64 / 2.0, least.midpoint(most));
        let low = ((middle - spread / 2.0) / step).floor() * step;
        let low = if least >= 0.0 { low.max(0.0) } else { low };
        let high = ((low + spread).max(most) / step).ceil() * step;
        Self { sensor, window, scale: [low, high], series, marks }
    }

    fn y(&self, value: f64) -> f64 {
        let [low, high] = self.scale;
        ((high - value) / (high - low) * 100.0).clamp(0.0, 100.0)
    }

    /// The stretches in which the sensor kept sending.
    fn stretches(&self) -> impl Iterator<Item = &[Bucket]> {
        let mut pauses: Vec<i64> = self.series.windows(2).map(|pair| pair[1].start - pair[0].start).collect();
        pauses.sort_unstable();
        let usual = pauses.get(pauses.len().saturating_sub(1) / 2).copied().unwrap_or_default();
        self.series.chunk_by(move |a, b| b.start - a.start <= usual * GAP)
    }

    fn trace(&self, path: &mut String, points: impl Iterator<Item = (i64, f64)>) {
        for (position, (time, value)) in points.enumerate() {
            _ = write!(
                path,
                "{}{:.1} {:.1}",
                if position == 0 { 'M' } else { ' ' },
                self.window.x(time),
                self.y(value)
            );
        }
    }

    /// The readings that are too far from any other to be part of a line.
    fn dots(&self) -> String {
        self.stretches().filter(|stretch| stretch.len() == 1).fold(String::new(), |mut path, lone| {
            self.trace(&mut path, lone.iter().map(|bucket| (bucket.start, bucket.mean())));
            path + "h0"
        })
    }

    /// Through the averages.
    fn line(&self) -> String {
        self.stretches().fold(String::new(), |mut path, stretch| {
            self.trace(&mut path, stretch.iter().map(|bucket| (bucket.start, bucket.mean())));
            path
        })
    }

    /// From the least to the most.
    fn band(&self) -> String {
        self.stretches().fold(String::new(), |mut path, stretch| {
            let upper = stretch.iter().map(|bucket| (bucket.start, bucket.most));
            self.trace(
                &mut path,
                upper.chain(stretch.iter().rev().map(|bucket| (bucket.start, bucket.least))),
            );
            path + "Z"
        })
    }

    /// The heights of those ends of the ideal range that are in sight.
    fn limits(&self) -> impl Iterator<Item = f64> {
        let [low, high] = self.scale;
        self.sensor
            .ideal
            .into_iter()
            .flatten()
            .filter(move |end| low < *end && *end < high)
            .map(|end| self.y(end))
    }

    fn labels(&self) -> [f64; 3] {
        let [low, high] = self.scale;
        [high, low.midpoint(high), low].map(|value| (value * 100.0).round() / 100.0 + 0.0)
    }

    fn ticks(&self) -> impl Iterator<Item = String> {
        let Window { end_ms, length_ms } = self.window;
        (0..4).map(move |quarter| self.window.label(end_ms - length_ms + quarter * length_ms / 4))
    }

    /// For a screen reader.
    fn summary(&self) -> String {
        let [first, last] =
            [self.series.first(), self.series.last()].map(|end| end.map_or(0.0, Bucket::mean));
        format!("{} went from {first:.1} to {last:.1}{}.", self.sensor.name, self.sensor.unit)
    }
}
