//! Wording that the terminal and the console share.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub fn shortened(text: &str, length: usize) -> Cow<'_, str> {
    text.char_indices().nth(length).map_or(text.into(), |(end, _)| [&text[..end], "…"].concat().into())
}

pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn counted(count: impl TryInto<u64>, one: &str, many: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {}", if count == 1 { one } else { many })
}
