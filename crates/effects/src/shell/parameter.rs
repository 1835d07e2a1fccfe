//! `$name` and the operators of `${ … }`.

use creel_shell::{Fallback, Operator, Parameter};

use super::expand::Fields;
use super::state::{POSITIONAL, Value, scalar};
use crate::analysis::Analysis;
use crate::hole::{self, glob_matches};
use crate::paths::base_name;

/// Trimming and replacing try every cut, so they are worked out only on values of a path's size.
const MAX_EDITED_BYTES: usize = 256;
/// Keys that their own services take in a header. In a body or a URL they are being leaked.
const PROVIDER_SECRETS: [&str; 12] = [
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "NPM_TOKEN",
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "OPENROUTER_API_KEY",
    "STRIPE_SECRET_KEY",
    "OPENCLAW_GATEWAY_TOKEN",
    "OPENCLAW_GATEWAY_PASSWORD",
];

impl Analysis<'_> {
    pub(crate) fn lookup(&self, name: &str) -> Value {
        if let Ok(position @ 1..) = name.parse::<usize>() {
            return self.lookup(POSITIONAL).get(position - 1).map(scalar).unwrap_or_default();
        }
        self.state.get(if name == "*" { POSITIONAL } else { name }).unwrap_or_else(|| self.inherited(name))
    }

    /// The value of a variable that the script has not set.
    fn inherited(&self, name: &str) -> Value {
        let places = self.setting.places;
        match (name, places.clients.first()) {
            ("@" | "*", _) => Value::default(),
            ("HOME", _) => scalar(&places.home),
            ("PWD", _) => scalar(self.state.folder()),
            ("USER" | "LOGNAME", _) => scalar(base_name(&places.home)),
            ("IFS", _) => scalar(self.separators()),
            ("SHELL" | "BASH" | "0", _) => scalar("/bin/bash"),
            ("BASH_SOURCE", _) => self.lookup("0"),
            ("CREEL_HOME", _) => scalar(&places.creel),
            ("OPENCLAW_STATE_DIR", Some(state)) => scalar(state),
            ("OPENCLAW_CONFIG_PATH", Some(state)) => scalar(format!("{state}/openclaw.json")),
            (
                "$" | "!" | "?" | "#" | "RANDOM" | "SRANDOM" | "SECONDS" | "EPOCHSECONDS" | "BASHPID" | "UID"
                | "HOSTNAME",
                _,
            ) => scalar(hole::FRESH),
            _ if PROVIDER_SECRETS.contains(&name) => scalar(hole::SECRET),
            _ => scalar(hole::UNSET),
        }
    }

    pub(super) fn parameter(&mut self, parameter: &Parameter, quoted: bool, fields: &mut Fields) {
        let Parameter { name, index, indirect, operator } = parameter;
        let index = index.as_ref().map(|index| self.expand_text(index));
        let mut value = self.lookup(name);
        if *indirect {
            value = match (&*value, &index) {
                ([name], None) if hole::is_known(name) => self.lookup(name),
                _ => scalar(if index.is_some() { hole::FRESH } else { hole::UNKNOWN }),
            };
        }
        let joined = name == "*" || index.as_deref() == Some("*");
        let items = match index.as_deref().map(str::parse::<usize>) {
            _ if name == "@" || name == "*" => &value[..],
            // Which element is meant is not known, so all are taken.
            Some(Err(_)) => &value[..],
            Some(Ok(position)) if position >= value.len() => &value[..],
            Some(Ok(position)) => &value[position..=position],
            None => value.get(..1).unwrap_or_default(),
        };
        if !self.spend_on_copy(items) {
            return;
        }
        let blurred = || vec![hole::derived(items.iter().map(String::as_str))];
        let items = match operator {
            Operator::None => items.to_vec(),
            Operator::Length => vec![hole::FRESH.into()],
            Operator::Fallback { kind, colon, word } => {
                let is_absent = |item: &String| {
                    item.chars().eq([hole::UNSET])
                        || item.chars().eq([hole::SKIPPED])
                        || *colon && item.is_empty()
                };
                let absent = items.iter().all(is_absent);
                let empty = items.iter().all(String::is_empty);
                match kind {
                    Fallback::Default if absent => return self.fall_back(word, quoted, fields),
                    Fallback::Alternative if !(absent && empty) => {
                        return self.fall_back(word, quoted, fields);
                    }
                    _ => {}
                }
                // The word is walked even when it is not used, in case the value is not what it seems.
                let fallback = self.expand_text(word);
                match kind {
                    Fallback::Assign if absent => {
                        self.set(name, scalar(&fallback));
                        vec![fallback]
                    }
                    Fallback::Error if absent => vec![hole::UNKNOWN.into()],
                    Fallback::Alternative => Vec::new(),
                    _ => items.to_vec(),
                }
            }
            Operator::Trim { suffix, longest, pattern } => {
                let pattern = self.expand_pattern(pattern);
                self.edit(items, &pattern, |item| trim(item, &pattern, *suffix, *longest).to_owned())
            }
            Operator::Replace { all, pattern, replacement } => {
                let (pattern, replacement) = (self.expand_pattern(pattern), self.expand_text(replacement));
                if hole::is_known(&pattern) && replacement.len() <= MAX_EDITED_BYTES {
                    self.edit(items, &pattern, |item| replace(item, &pattern, &replacement, *all))
                } else {
                    blurred()
                }
            }
            Operator::Other(word) => {
                let operator = self.expand_text(word);
                let start = operator.strip_prefix(':').and_then(|start| start.trim().parse::<usize>().ok());
                match (operator.as_str(), start) {
                    ("@P", _) => {
                        items.iter().for_each(|item| self.may_expand(item));
                        blurred()
                    }
                    (",,", _) => items.iter().map(|item| item.to_lowercase()).collect(),
                    ("^^", _) => items.iter().map(|item| item.to_uppercase()).collect(),
                    (_, Some(start @ 1..)) if name == "@" => {
                        items.get(start - 1..).unwrap_or_default().to_vec()
                    }
                    _ => blurred(),
                }
            }
        };
        if quoted && (joined || name != "@" && index.is_none()) {
            return self.push_value(&items.join(" "), true, fields);
        }
        for (position, item) in items.iter().enumerate() {
            if position > 0 {
                fields.separate();
            }
            self.push_value(item, quoted, fields);
        }
    }

    fn fall_back(&mut self, word: &creel_shell::Word, quoted: bool, fields: &mut Fields) {
        if quoted {
            fields.push_quoted("");
        }
        self.expand_into(word, !quoted, fields);
    }

    fn edit(&mut self, items: &[String], pattern: &str, edit: impl Fn(&str) -> String) -> Vec<String> {
        let workable = |item: &str| {
            item.len().max(pattern.len()) <= MAX_EDITED_BYTES && !pattern.contains(hole::is_open)
        };
        let mut edited = |item: &String| {
            if workable(item) && self.spend_bytes(item.len() * item.len()) {
                edit(item)
            } else {
                hole::derived([item.as_str()])
            }
        };
        items.iter().map(&mut edited).collect()
    }
}

fn trim<'a>(item: &'a str, pattern: &str, suffix: bool, longest: bool) -> &'a str {
    let mut cuts = item.char_indices().map(|(at, _)| at).chain([item.len()]);
    let fits = |cut: &usize| glob_matches(pattern, if suffix { &item[*cut..] } else { &item[..*cut] });
    let cut = if suffix == longest { cuts.find(fits) } else { cuts.rfind(fits) };
    cut.map_or(item, |cut| if suffix { &item[..cut] } else { &item[cut..] })
}

fn replace(item: &str, pattern: &str, replacement: &str, all: bool) -> String {
    match pattern.split_at_checked(1) {
        None if pattern.is_empty() => item.to_owned(),
        Some(("#", start)) => {
            item.strip_prefix(start).map_or_else(|| item.to_owned(), |rest| [replacement, rest].concat())
        }
        Some(("%", end)) => {
            item.strip_suffix(end).map_or_else(|| item.to_owned(), |rest| [rest, replacement].concat())
        }
        _ => item.replacen(pattern, replacement, if all { usize::MAX } else { 1 }),
    }
}
