//! A session's policy as rules. Only its denials become any, so it cannot loosen the owner's.

use std::collections::BTreeMap;

use creel_record::redact_text;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_PATTERNS: usize = 200;
const MAX_PATTERN_BYTES: usize = 256;
/// In Intaris these only widen what is allowed, or choose who is asked.
const IGNORED: [&str; 3] = ["allow_", "interaction_mode", "judge"];

/// Shell-style patterns, in which `*` also crosses a `/`. It is stored, so fields may be added but not changed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Policy {
    deny_tools: Vec<String>,
    deny_commands: Vec<String>,
    deny_paths: Vec<String>,
}

impl Policy {
    /// A subagent keeps its parent's denials. A key that might restrict is refused, as ignoring it would loosen.
    pub(super) fn read(given: BTreeMap<String, Value>, parent: Option<&Self>) -> Result<Self, String> {
        let mut policy = parent.cloned().unwrap_or_default();
        let is_unset = |value: &Value| [json!(null), json!(false), json!([]), json!({})].contains(value);
        for (key, value) in given.into_iter().filter(|(_, value)| !is_unset(value)) {
            let own = match key.as_str() {
                "deny_tools" => &mut policy.deny_tools,
                "deny_commands" => &mut policy.deny_commands,
                "deny_paths" => &mut policy.deny_paths,
                _ if IGNORED.iter().any(|start| key.starts_with(start)) => continue,
                _ => {
                    return Err(format!(
                        "Creel cannot enforce the policy's `{key}`; write it as a rule in creel.toml"
                    ));
                }
            };
            let patterns: Vec<String> = serde_json::from_value(value)
                .map_err(|_| format!("the policy's `{key}` must be a list of texts"))?;
            own.extend(patterns.iter().map(|pattern| pattern.trim().to_owned()));
            own.sort();
            own.dedup();
        }
        let all = || policy.deny_tools.iter().chain(&policy.deny_commands).chain(&policy.deny_paths);
        if all().count() > MAX_PATTERNS {
            return Err(format!("a policy may have {MAX_PATTERNS} denials, with its parent's; use fewer"));
        }
        // A rule takes a leading `!` as an exception.
        let is_sound = |pattern: &String| {
            (1..=MAX_PATTERN_BYTES).contains(&pattern.len())
                && !pattern.starts_with('!')
                && redact_text(pattern) == *pattern
        };
        if !all().all(is_sound) {
            return Err(format!(
                "a policy's pattern has 1 to {MAX_PATTERN_BYTES} bytes, no leading `!` and no secret"
            ));
        }
        Ok(policy)
    }

    /// `[[rule]]` tables, or nothing.
    pub(super) fn rules(&self) -> String {
        let each = |patterns: &[String], convert: fn(&str) -> Option<String>| {
            patterns.iter().filter_map(|pattern| convert(pattern)).collect::<Vec<_>>()
        };
        let rules = [
            ("session-tools", "tool", each(&self.deny_tools, |pattern| Some(stars_only(pattern)))),
            // Intaris matches a command's whole text. Creel also looks at each program in it.
            (
                "session-command-texts",
                "params.command",
                each(&self.deny_commands, |pattern| Some(stars_only(pattern))),
            ),
            ("session-commands", "command", each(&self.deny_commands, program_pattern)),
            ("session-paths", "path", each(&self.deny_paths, |pattern| Some(path_pattern(pattern)))),
        ];
        let given = rules.into_iter().filter(|(.., patterns)| !patterns.is_empty());
        given
            .map(|(name, key, patterns)| denial(name, key, patterns, "The session's policy denies that."))
            .collect()
    }
}

pub(super) fn denial(name: &str, key: &str, patterns: Vec<String>, reason: &str) -> String {
    let patterns = toml::Value::from(patterns);
    format!("[[rule]]\nname = \"{name}\"\nverdict = \"deny\"\nreason = \"{reason}\"\n{key} = {patterns}\n")
}

/// Rules know only `*` there. For a `?` or a `[…]` it denies somewhat more, and never less.
fn stars_only(pattern: &str) -> String {
    let (mut widened, mut rest) = (String::new(), pattern);
    while let Some((before, (_, after))) =
        rest.split_once('[').and_then(|(before, class)| Some((before, class.split_once(']')?)))
    {
        widened.extend([before, "*"]);
        rest = after;
    }
    (widened + rest).replace('?', "*")
}

/// Only for one program with plain words.
fn program_pattern(pattern: &str) -> Option<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " -_./:*".contains(c);
    (pattern.chars().all(is_plain) && pattern.starts_with(char::is_alphanumeric)).then(|| pattern.into())
}

fn path_pattern(pattern: &str) -> String {
    let mut names: Vec<String> = Vec::new();
    for name in pattern.split('/') {
        let follows_star = names.last().is_some_and(|last| last.ends_with('*'));
        if name.starts_with('*') || follows_star {
            names.push("**".into());
        }
        names.push(name.replace('\\', "\\\\").replace('{', "[{]").replace('}', "[}]"));
    }
    names.dedup_by(|next, last| next == "**" && last == "**");
    names.join("/")
}
