//! Conditions on readings, and on the time of day.

use std::fmt;
use std::time::Duration;

use jiff::civil::Time;
use serde::{Deserialize, Serialize};

use super::Inputs;

const DAY: u32 = 86_400;

type Comparison = (&'static str, fn(&f64, &f64) -> bool);
/// A sign comes before those that it starts with.
const COMPARISONS: [Comparison; 6] =
    [("<=", f64::le), (">=", f64::ge), ("==", f64::eq), ("!=", f64::ne), ("<", f64::lt), (">", f64::gt)];

/// Such as `soil >= 30`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Requirement {
    pub(super) reading: String,
    comparison: usize,
    limit: f64,
}

/// In seconds since midnight. It may run over midnight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub(super) struct Hours(u32, u32);

impl Requirement {
    pub(super) fn check(&self, inputs: &Inputs, fresh: Duration) -> Result<(), String> {
        let (Self { reading, limit, .. }, (sign, holds)) = (self, COMPARISONS[self.comparison]);
        let value = inputs.reading(reading, fresh)?;
        holds(&value, limit)
            .then_some(())
            .ok_or_else(|| format!("{reading} is {value}, needs {sign} {limit}"))
    }
}

impl TryFrom<String> for Requirement {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let read = |(comparison, (sign, _)): (usize, &Comparison)| {
            let (reading, limit) = text.split_once(sign)?;
            let reading = Some(reading.trim()).filter(|name| super::written::is_name(name))?.into();
            let limit = limit.trim().parse().ok().filter(|limit: &f64| limit.is_finite())?;
            Some(Self { reading, comparison, limit })
        };
        let found = COMPARISONS.iter().enumerate().find_map(read);
        found.ok_or_else(|| format!("`{text}` does not compare a reading with a number; try \"soil >= 30\""))
    }
}

impl Hours {
    /// The seconds until they end, or `None` outside them.
    pub(super) fn left(self, second_of_day: u32) -> Option<u32> {
        let after_start = |second: u32| (second % DAY + DAY - self.0) % DAY;
        after_start(self.1).checked_sub(after_start(second_of_day)).filter(|left| *left > 0)
    }
}

impl TryFrom<String> for Hours {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let second = |time: &str| {
            let time = Time::strptime("%H:%M", time.trim().replace("24:00", "00:00")).ok()?;
            u32::try_from(time.duration_since(Time::midnight()).as_secs()).ok()
        };
        let read = text.split_once(['-', '–']).and_then(|(from, to)| Some(Self(second(from)?, second(to)?)));
        read.filter(|hours| hours.0 != hours.1)
            .ok_or_else(|| format!("`{text}` is not a part of the day; try \"06:00-22:00\""))
    }
}

impl From<Hours> for String {
    fn from(Hours(from, to): Hours) -> Self {
        [from, to].map(clock_time).join("-")
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {} to {}", clock_time(self.0), clock_time(self.1))
    }
}

pub(super) fn clock_time(second_of_day: u32) -> String {
    format!("{:02}:{:02}", second_of_day / 3600, second_of_day / 60 % 60)
}
