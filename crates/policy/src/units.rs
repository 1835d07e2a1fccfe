//! Lengths of time and sizes, as the settings write them.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// A longer one stands for "never", and would run past the calendar's end when it is added to a date.
const MAX_PERIOD: Duration = Duration::from_hours(100 * 365 * 24);

/// Reads a length of time such as `90s`, `5m`, `24h` or `7d`.
pub fn parse_period(text: &str) -> Result<Duration, String> {
    let span = text.trim().to_lowercase().parse::<jiff::Span>();
    let signed = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    let period = signed.ok().and_then(|signed| Duration::try_from(signed).ok());
    let period = period.map(|period| period.min(MAX_PERIOD));
    period.ok_or_else(|| format!("`{text}` is not a length of time; try \"90s\", \"5m\", \"24h\" or \"7d\""))
}

pub(crate) fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let value = toml::Value::deserialize(deserializer)?;
    parse_period(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)).map_err(D::Error::custom)
}

pub(crate) fn some_period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    period(deserializer).map(Some)
}

pub(crate) fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let value = toml::Value::deserialize(deserializer)?;
    let text = value.as_str().unwrap_or_default().trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(0));
    let shift = ["k", "m", "g", "t"].iter().position(|known| *known == unit.trim_end_matches(['i', 'b']));
    match (number.trim().parse::<f64>(), shift) {
        (Ok(number), Some(shift)) if number > 0.0 => {
            Ok(Some((number * (1024u64 << (10 * shift)) as f64) as u64))
        }
        _ => Err(D::Error::custom(format!("{value} is not a size; try \"512M\" or \"4G\""))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_period_can_be_added_to_a_date() {
        let (date, period) = (jiff::Timestamp::UNIX_EPOCH, parse_period("7000000d").unwrap());
        assert!(date.checked_add(period).is_ok() && date.checked_sub(period).is_ok());
        assert_eq!(parse_period(" 36H "), Ok(Duration::from_hours(36)));
    }
}
