//! Output for people.

use std::io::{self, IsTerminal, Write};

pub(crate) use creel_doors::words::{counted, local_time, shortened};
pub(crate) use creel_effects::visible;
use creel_effects::visible_json;
use serde::Serialize;

/// Prints a line, and returns from the caller if that fails.
macro_rules! say {
    ($out:ident => $($format:tt)*) => {
        $out.write_fmt(format_args!("{}\n", $crate::terminal::visible(&format!($($format)*))))?
    };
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

pub(crate) fn write_json_text(out: &mut impl Write, json: &str) -> io::Result<()> {
    writeln!(out, "{}", visible_json(json))
}

/// `None` when there is no terminal to ask in.
pub(crate) fn agrees(question: &str) -> io::Result<Option<bool>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    write!(io::stderr(), "{question} [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(Some(["y", "yes"].contains(&&*answer.trim().to_lowercase())))
}
