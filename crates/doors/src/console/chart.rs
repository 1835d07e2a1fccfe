//! Stacked bars over time, as SVG that needs no script and no inline style.

use askama::Template;
use askama::filters::HtmlSafe;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::filters;

/// Each bar's share of the width. The drawing is 100 high.
const SLOT: usize = 10;

#[derive(Template)]
#[template(path = "chart.html")]
pub(super) struct Chart {
    title: &'static str,
    series: &'static [Series],
    bars: Vec<Bar>,
    /// The value at the upper edge. It is even, so that the middle has a whole one.
    top: u64,
    /// Each bar is one score, in the series of its level.
    has_scores: bool,
}

/// A name and a tone.
pub(super) type Series = (&'static str, &'static str);

pub(super) const LEVELS: &[Series] = &[("Low", "allow"), ("Raised", "ask"), ("High", "deny")];

/// A score's place in [`LEVELS`].
pub(super) fn level_of(score: u8) -> usize {
    usize::from(score >= 4) + usize::from(score >= 7)
}

struct Bar {
    label: String,
    values: Vec<u64>,
}

impl HtmlSafe for Chart {}

impl Chart {
    /// Each step has its start in Unix milliseconds, and a value for each series. `format` is for `strftime`.
    pub(super) fn new(
        title: &'static str,
        series: &'static [Series],
        format: &str,
        steps: impl Iterator<Item = (i64, Vec<u64>)>,
    ) -> Self {
        let bar = |(start, values)| {
            let start = Timestamp::from_millisecond(start).unwrap_or_default();
            Bar { label: start.to_zoned_datetime(TimeZone::system()).strftime(format).to_string(), values }
        };
        let bars: Vec<Bar> = steps.map(bar).collect();
        let highest = bars.iter().map(Bar::total).max().unwrap_or_default().max(2);
        Self {
            title,
            series,
            bars,
            top: highest.next_multiple_of(10u64.pow(highest.ilog10()).max(2)),
            has_scores: false,
        }
    }

    /// On the scale of 1 to 10.
    pub(super) fn of_scores(
        title: &'static str,
        format: &str,
        steps: impl Iterator<Item = (i64, Option<u8>)>,
    ) -> Self {
        let values = |score: u8| {
            (0..LEVELS.len()).map(|level| u64::from(score) * u64::from(level == level_of(score))).collect()
        };
        let steps = steps.map(|(start, score)| (start, values(score.unwrap_or(0))));
        Self { top: 10, has_scores: true, ..Self::new(title, LEVELS, format, steps) }
    }

    fn width(&self) -> usize {
        self.bars.len() * SLOT
    }

    /// The tone, upper edge and height of each part, from the bottom up.
    fn parts(&self, bar: &Bar) -> Vec<(&str, f64, f64)> {
        let mut edge = 100.0;
        let each = self.series.iter().zip(&bar.values).filter(|(_, value)| **value > 0);
        each.map(|((_, tone), value)| {
            // A lone refusal must show beside thousands.
            let height = (*value as f64 * 100.0 / self.top as f64).max(1.5);
            edge -= height;
            (*tone, edge, height)
        })
        .collect()
    }

    fn describe(&self, bar: &Bar) -> String {
        if self.has_scores {
            let score = if bar.total() == 0 { "none".into() } else { bar.total().to_string() };
            return format!("{}: {score}", bar.label);
        }
        let each = self.series.iter().zip(&bar.values).map(|((name, _), value)| format!("{value} {name}"));
        format!("{}: {}", bar.label, each.collect::<Vec<_>>().join(", ").to_lowercase())
    }

    /// For a screen reader.
    fn summary(&self) -> String {
        let peak = self.bars.iter().max_by_key(|bar| bar.total()).filter(|bar| bar.total() > 0);
        let peak = peak.map_or("None in this period".into(), |bar| format!("Most at {}", self.describe(bar)));
        format!("{}. {peak}.", self.title)
    }

    fn ticks(&self) -> impl Iterator<Item = &str> {
        self.bars.iter().step_by(self.bars.len().div_ceil(4).max(1)).map(|bar| &*bar.label)
    }
}

impl Bar {
    fn total(&self) -> u64 {
        self.values.iter().sum()
    }
}
