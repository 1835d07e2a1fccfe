//! Splices one key into or out of a client's JSON5 file, and leaves every other byte alone.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use creel_guard::replace_file;
use jsonc_parser::ast::{Object, ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::{Token, TokenAndRange};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// OpenClaw's watcher drops an event that closely follows another. If that one was a replacement, it sees no more.
const SETTLES_IN: Duration = Duration::from_millis(150);

pub(crate) struct Document<'a> {
    text: &'a str,
    root: Value<'a>,
    tokens: Vec<TokenAndRange<'a>>,
}

impl<'a> Document<'a> {
    /// Stands for a file that is not there.
    pub(crate) const EMPTY: &'static str = "{\n}\n";

    /// Waits for a file that has just been written to settle.
    pub(crate) fn load(file: &Path) -> Result<String> {
        let age = fs::metadata(file).ok().and_then(|found| found.modified().ok()?.elapsed().ok());
        thread::sleep(SETTLES_IN.saturating_sub(age.unwrap_or(SETTLES_IN)));
        let text = match fs::metadata(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::EMPTY.into()),
            Ok(found) if !found.is_file() || found.len() > MAX_FILE_BYTES => {
                Err(io::Error::other("it must be a file of at most 16 MiB"))
            }
            _ => fs::read_to_string(file),
        };
        text.with_context(|| format!("cannot read {}", file.display()))
    }

    /// `old` is what was loaded.
    pub(crate) fn store(file: &Path, old: &str, new: &str) -> Result<()> {
        ensure!(Self::load(file)? == old, "it changed while it was being edited; try again");
        Ok(replace_file(file, new.as_bytes())?)
    }

    pub(crate) fn parse(text: &'a str) -> Result<Self> {
        let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let parsed =
            parse_to_ast(text, &CollectOptions { tokens: true, ..CollectOptions::default() }, &options)?;
        match parsed.value {
            Some(root @ Value::Object(_)) => {
                Ok(Self { text, root, tokens: parsed.tokens.unwrap_or_default() })
            }
            _ => bail!("it does not hold an object in `{{ … }}`"),
        }
    }

    pub(crate) fn get(&self, path: &[&str]) -> Option<&Value<'a>> {
        path.iter().try_fold(&self.root, |value, key| Some(&property(value.as_object()?, key)?.value))
    }

    /// How many keys of the path exist.
    pub(crate) fn depth(&self, path: &[&str]) -> usize {
        (0..=path.len()).rfind(|depth| self.get(&path[..*depth]).is_some()).unwrap_or(0)
    }

    pub(crate) fn raw(&self, path: &[&str]) -> Option<&'a str> {
        self.get(path).map(|value| value.text(self.text))
    }

    /// The text with `value`, which is JSON5, at the path. A new key goes first in its object, where
    /// it needs no comma on anyone else's line.
    pub(crate) fn with(&self, path: &[&str], value: &str) -> Result<String> {
        if let Some(old) = self.get(path) {
            return Ok(self.spliced(old.start()..old.end(), value));
        }
        let (present, missing) = path.split_at(self.depth(path));
        let Some(object) = self.get(present).and_then(Value::as_object) else {
            bail!("`{}` is not an object", present.join("."))
        };
        let inside = &self.text[object.start() + 1..object.end() - 1];
        let comma = if object.properties.is_empty() { "" } else { "," };
        let first_line = inside.split_once('\n').map(|(line, _)| line.trim_end_matches('\r'));
        let Some(opening) = first_line.filter(|line| {
            !line.contains('\r') && (line.trim().is_empty() || line.trim_start().starts_with("//"))
        }) else {
            let nested =
                missing[1..].iter().rfold(value.to_owned(), |inner, key| format!("{{\"{key}\": {inner}}}"));
            let at = object.start() + 1;
            return Ok(self.spliced(at..at, &format!("\"{}\": {nested}{comma}", missing[0])));
        };
        let newline = if inside[opening.len()..].starts_with('\r') { "\r\n" } else { "\n" };
        let step = self
            .root
            .as_object()
            .and_then(|root| root.properties.first())
            .map(|first| self.indent(first.start()));
        let step = step.filter(|step| !step.is_empty()).unwrap_or("  ");
        let indent = object.properties.first().map_or_else(
            || [self.indent(object.start()), step].concat(),
            |first| self.indent(first.start()).into(),
        );
        let line = |level: usize| [newline, &indent, &step.repeat(level)].concat();
        let nested = missing.iter().enumerate().rfold(value.to_owned(), |inner, (level, key)| match level {
            0 => format!("{}\"{key}\": {inner}{comma}", line(0)),
            _ => format!("{{{}\"{key}\": {inner}{}}}", line(level), line(level - 1)),
        });
        let at = object.start() + 1 + opening.len();
        Ok(self.spliced(at..at, &nested))
    }

    /// The same for a new key that must follow the others in its object.
    pub(super) fn with_last(&self, path: &[&str], value: &str) -> Result<String> {
        let last = |above| self.get(above)?.as_object()?.properties.last();
        let Some((key, last)) = path.split_last().and_then(|(key, above)| Some((key, last(above)?))) else {
            return self.with(path, value);
        };
        let rest = self.text[last.end()..].trim_start_matches(',');
        let newline = ["\r\n", "\n"].into_iter().find(|newline| rest.starts_with(newline));
        let gap = newline.map(|newline| [newline, self.indent(last.start())].concat()).unwrap_or_default();
        Ok(self.spliced(last.end()..last.end(), &format!(",{gap}\"{key}\": {value}")))
    }

    /// The text without the key at the path.
    pub(crate) fn without(&self, path: &[&str]) -> String {
        let found = path.split_last().and_then(|(key, above)| property(self.get(above)?.as_object()?, key));
        let Some(found) = found else { return self.text.into() };
        let next = self.tokens.partition_point(|token| token.range.start < found.end());
        let previous = self.tokens.partition_point(|token| token.range.start < found.start()) - 1;
        let comma = [next, previous]
            .map(|index| &self.tokens[index])
            .into_iter()
            .find(|token| token.token == Token::Comma);
        let (mut before, mut after) =
            (self.text[..found.start()].to_owned(), self.text[found.end()..].to_owned());
        match comma.map(|comma| comma.range.start) {
            Some(at) if at >= found.end() => _ = after.remove(at - found.end()),
            Some(at) => _ = before.remove(at),
            None => {}
        }
        let alone = before
            .trim_end_matches([' ', '\t'])
            .strip_suffix('\n')
            .filter(|_| after.starts_with(['\r', '\n']));
        [alone.map_or(before.as_str(), |rest| rest.strip_suffix('\r').unwrap_or(rest)), &after].concat()
    }

    fn spliced(&self, range: std::ops::Range<usize>, text: &str) -> String {
        [&self.text[..range.start], text, &self.text[range.end..]].concat()
    }

    fn indent(&self, at: usize) -> &'a str {
        let line = &self.text[self.text[..at].rfind('\n').map_or(0, |end| end + 1)..at];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }
}

/// Of a repeated key the last counts.
fn property<'o, 'a>(object: &'o Object<'a>, key: &str) -> Option<&'o ObjectProp<'a>> {
    object.properties.iter().rfind(|property| property.name.as_str() == key)
}
