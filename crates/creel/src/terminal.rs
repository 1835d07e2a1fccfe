//! Output for people.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};

use creel_effects::replace_hidden;
pub(crate) use creel_effects::visible;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

/// Prints a line, and returns from the caller if that fails.
macro_rules! say {
    ($($format:tt)*) => {
        std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{}\n", $crate::terminal::visible(&format!($($format)*))))?
    };
}
pub(crate) use say;

pub(crate) fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "creel: {}", visible(message));
}

/// Writes one line of JSON.
pub(crate) fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_json_text(out, &serde_json::to_string(value)?)
}

/// In JSON such characters can stand only inside strings, where an escape means the same.
pub(crate) fn write_json_text(out: &mut impl Write, json: &str) -> io::Result<()> {
    let escape = |shown: &mut String, c: char| {
        c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(shown, "\\u{unit:04x}"))
    };
    writeln!(out, "{}", replace_hidden(json, escape))
}

pub(crate) fn shortened(text: &str, length: usize) -> Cow<'_, str> {
    text.char_indices().nth(length).map_or(text.into(), |(end, _)| [&text[..end], "…"].concat().into())
}

pub(crate) fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub(crate) fn counted(count: impl TryInto<u64>, one: &str, many: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {}", if count == 1 { one } else { many })
}
