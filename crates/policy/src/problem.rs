//! A mistake in a file that a user wrote, with where it is and how to mend it.

use std::fmt;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::notify::{MOVE_CREDENTIALS, is_credential};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub suggestion: String,
}

/// A file's name and text, to place problems in.
#[derive(Clone, Copy)]
pub(crate) struct File<'a> {
    pub(crate) name: &'a str,
    pub(crate) text: &'a str,
}

/// A problem that is not yet placed: its message and its suggestion.
pub(crate) type Mistake = (String, String);

impl File<'_> {
    pub(crate) fn parse<T: DeserializeOwned>(self) -> Result<T, Problem> {
        toml::from_str(self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let line = self.text.split('\n').nth(self.line_at(span.start) - 1).unwrap_or_default();
            self.problem(span, explain(error.message(), line))
        })
    }

    pub(crate) fn problem(self, span: Range<usize>, (message, suggestion): Mistake) -> Problem {
        let start = self.before(span.start).rsplit('\n').next().unwrap_or_default();
        let column = start.trim_start_matches('\u{feff}').chars().count() + 1;
        Problem { file: self.name.into(), line: self.line_at(span.start), column, message, suggestion }
    }

    fn before(&self, offset: usize) -> &str {
        &self.text[..self.text.floor_char_boundary(offset)]
    }

    fn line_at(self, offset: usize) -> usize {
        self.before(offset).matches('\n').count() + 1
    }
}

/// Words the parser's message for someone who does not know serde or the TOML grammar.
pub(crate) fn explain(message: &str, line: &str) -> Mistake {
    let message = message.trim().replace('\n', "; ");
    if line.trim_start().starts_with("[notify.") {
        return ("this table belongs in another file".into(), MOVE_CREDENTIALS.into());
    }
    if line.trim_start().starts_with("[device.") && message.contains("`embedding-model`")
        || message.contains("unknown field `password`") && message.contains("`rates`")
    {
        return ("this belongs in another file".into(), crate::device::MOVE_LOGIN.into());
    }
    let is_servers = message.contains("`others`") && message.starts_with("unknown field `headers`");
    if is_servers || line.trim_start().starts_with("[mcp-server.") && !line.contains(".env]") {
        return ("this belongs in another file".into(), crate::mcp::MOVE_CREDENTIALS.into());
    }
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = [("unknown field", "key"), ("unknown variant", "value")];
    if let Some((_, what)) = unknown.iter().find(|(start, _)| message.starts_with(start)) {
        let given = quoted.next().unwrap_or_default();
        let is_misplaced = ["listen", "public-url", "mode", "wire-new-clients", "mask-secrets"]
            .contains(&given)
            && *what == "key";
        let suggestion = if is_misplaced {
            "Move it to the top of the file, above the first heading.".into()
        } else if message.contains("`link-lasts`") && is_credential(given) {
            MOVE_CREDENTIALS.into()
        } else {
            suggest(given, quoted)
        };
        return (format!("unknown {what} `{given}`"), suggestion);
    }
    if let Some((cause, fix)) = message.split_once("; try ") {
        return (cause.into(), format!("Try {fix}."));
    }
    let suggestion = match message.as_str() {
        _ if line.contains(['“', '”', '‘', '’']) => "Replace the curly quotes with straight ones.",
        _ if line.contains(['\u{a0}', '\u{200b}']) => {
            "Replace the non-breaking or invisible space with a plain one."
        }
        text if text.starts_with("missing field") => "Add that key to this table.",
        text if text.contains("expected a sequence") && line.trim_start().starts_with('[') => {
            "Write this heading with two brackets, as in `[[rule]]`."
        }
        text if text.contains("expected a sequence") => "Put the value in brackets, as in `[\"a\"]`.",
        text if text.starts_with("invalid type") => "Give this key a value of the expected type.",
        text if text.contains("duplicate key") => "Keep one of the two, or give the key a list of values.",
        text if text.contains("escape") => "Write the text in single quotes, which keep backslashes.",
        _ if line.contains('=') && !line.contains(['"', '\'']) => {
            "Put text in quotes, as in `verdict = \"deny\"`."
        }
        _ => "Write each line as `key = \"value\"`, and close every quote and bracket.",
    };
    (message.replace("missing field", "missing key"), suggestion.into())
}

/// Names the nearest of `known`, or all of them when none is near.
pub(crate) fn suggest<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> String {
    const NEAR: f64 = 0.8;
    let (given, known): (String, Vec<&str>) = (given.to_lowercase(), known.collect());
    let scored = known.iter().map(|name| (strsim::jaro_winkler(&given, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score >= NEAR => format!("Did you mean `{name}`?"),
        _ => format!("Use one of: {}.", known.join(", ")),
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, message, suggestion } = self;
        write!(f, "{file}:{line}:{column}: {message}. {suggestion}")
    }
}

impl std::error::Error for Problem {}
