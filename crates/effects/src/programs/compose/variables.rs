//! The `$NAME` and `${NAME:-default}` of a compose file.

use crate::hole;

/// Defaults inside defaults. Deeper ones are unknown.
const MAX_DEPTH: usize = 8;
/// No path is longer. What is, is unknown.
pub(super) const MAX_BYTES: usize = 4096;

pub(super) fn interpolate(text: &str, value_of: &dyn Fn(&str) -> Option<String>) -> String {
    expand(text, value_of, MAX_DEPTH).unwrap_or(hole::UNKNOWN.into())
}

fn expand(mut text: &str, value_of: &dyn Fn(&str) -> Option<String>, depth: usize) -> Option<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        expanded.push_str(before);
        let (reference, rest) = match after.strip_prefix('{') {
            Some(inner) => closing_brace(inner).map(|end| (&inner[..end], &inner[end + 1..]))?,
            None => split_name(after),
        };
        text = rest;
        if reference.is_empty() {
            expanded.push('$');
            text = rest.strip_prefix('$').unwrap_or(rest);
            continue;
        }
        let (name, operation) = split_name(reference);
        let value = value_of(name).filter(|value| !(value.is_empty() && operation.starts_with(':')));
        let other = |word| expand(word, value_of, depth.checked_sub(1)?);
        expanded += &match (operation.trim_start_matches(':').split_at_checked(1), value) {
            (Some(("-", word)), None) | (Some(("+", word)), Some(_)) => other(word)?,
            (Some(("+", _)), None) => String::new(),
            (_, value) => value.unwrap_or(hole::UNSET.into()),
        };
        if expanded.len() > MAX_BYTES {
            return None;
        }
    }
    Some(expanded + text)
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1;
    text.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })
}

/// The names and values in the text of a `.env` file.
pub(super) fn assignments(dotenv: &str) -> impl Iterator<Item = (&str, &str)> {
    dotenv.lines().filter_map(|line| {
        let (name, value) = line.split_once(['=', ':'])?;
        let value = value.split(" #").next()?.trim().trim_matches(['"', '\'']);
        Some((name.trim().trim_start_matches("export "), value))
    })
}

/// The last value that the text of a `.env` file gives to `name`.
pub fn dotenv_value(dotenv: &str, name: &str) -> Option<String> {
    assignments(dotenv).filter(|(own, _)| *own == name).last().map(|(_, value)| value.to_owned())
}
