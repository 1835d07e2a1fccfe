//! Creel's hooks in the text of a `settings.json`, of which no other byte changes.

use std::path::Path;

use anyhow::{Context, Result};
use creel_guard::Home;
use jsonc_parser::ast::{Array, Value as Node};
use jsonc_parser::common::Ranged;
use serde_json::{Value, json};

use super::HookClient;
use crate::openclaw::Document;

pub(super) const OFF_SWITCH: &str = "disableAllHooks";
/// Each with its timeout in seconds, and whether a failure blocks. A call's outlasts the longest wait for an answer.
const EVENTS: [(&str, u32, bool); 6] = [
    ("SessionEnd", 5, false),
    ("Stop", 30, false),
    ("PostToolUseFailure", 30, false),
    ("PostToolUse", 30, false),
    ("PreToolUse", 360, true),
    ("UserPromptSubmit", 60, true),
];

/// As the client reads it.
pub(super) fn parse(text: &str) -> serde_json::Result<Value> {
    if is_blank(text) { Ok(json!({})) } else { serde_json::from_str(text.trim_start_matches('\u{feff}')) }
}

pub(super) fn is_blank(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim().is_empty()
}

/// A group of hooks for each event.
pub(super) fn wanted(client: &HookClient, binary: &Path, home: &Home) -> [(&'static str, Value); 6] {
    EVENTS.map(|(event, timeout, blocks)| {
        let command = client.command(binary, home, blocks);
        let mut hook = json!({ "type": "command", "command": command, "timeout": timeout });
        if blocks {
            hook["onFailure"] = "block".into();
        }
        (event, json!({ "hooks": [hook] }))
    })
}

/// Creel's hooks for the event, whichever Creel wrote them: the group's number, the hook's, and its command.
pub(super) fn own<'v>(client: &HookClient, settings: &'v Value, event: &str) -> Vec<(usize, usize, &'v str)> {
    let mark = format!(" hook {} --home ", client.name);
    let numbered = |list: &'v Value| list.as_array().into_iter().flatten().enumerate();
    let all = numbered(&settings["hooks"][event]).flat_map(|(group, value)| {
        numbered(&value["hooks"]).filter_map(move |(at, hook)| Some((group, at, hook["command"].as_str()?)))
    });
    all.filter(|(.., command)| command.contains(&mark)).collect()
}

pub(super) fn has(client: &HookClient, settings: &Value, (event, wanted): &(&str, Value)) -> bool {
    matches!(own(client, settings, event)[..], [(group, ..)] if settings["hooks"][event][group] == *wanted)
}

/// `made` gains the keys that were not there before.
pub(super) fn with(
    client: &HookClient,
    text: &str,
    (event, group): &(&str, Value),
    made: &mut Vec<String>,
) -> Result<String> {
    let (text, path) = (without_hooks(client, text, event)?, ["hooks", *event]);
    let document = Document::parse(&text)?;
    let Some(list) = document.get(&path) else {
        made.extend(path[document.depth(&path)..].iter().map(|key| (*key).to_owned()));
        return document.with(&path, &format!("[{group}]"));
    };
    let list = list.as_array().with_context(|| format!("`hooks.{event}` is not a list"))?;
    let (at, rest) = match list.elements.first() {
        Some(first) => (first.start(), format!(",{}", &text[list.start() + 1..first.start()])),
        None => (list.start() + 1, String::new()),
    };
    Ok(format!("{}{group}{rest}{}", &text[..at], &text[at..]))
}

/// Of the keys in `made`, those go too that are empty then.
pub(super) fn without(client: &HookClient, text: &str, made: &[String]) -> Result<String> {
    let mut text = text.to_owned();
    if is_blank(&text) {
        return Ok(text);
    }
    for (event, ..) in EVENTS.into_iter().rev() {
        text = without_hooks(client, &text, event)?;
        for path in [&["hooks", event][..], &["hooks"]] {
            let document = Document::parse(&text)?;
            let is_empty = document.raw(path).is_some_and(|raw| raw.trim_matches(is_frame).is_empty());
            if is_empty && made.iter().any(|key| Some(&key.as_str()) == path.last()) {
                text = document.without(path);
            }
        }
    }
    Ok(text)
}

fn is_frame(letter: char) -> bool {
    letter.is_whitespace() || "[]{}".contains(letter)
}

fn without_hooks(client: &HookClient, text: &str, event: &str) -> Result<String> {
    let mut text = text.to_owned();
    while let Some(&(group, at, _)) = own(client, &parse(&text)?, event).first() {
        let document = Document::parse(&text)?;
        let groups = document.get(&["hooks", event]).and_then(Node::as_array);
        let hooks = groups.and_then(|groups| groups.elements.get(group)?.as_object()?.get_array("hooks"));
        text = match groups.zip(hooks).context("a key is repeated")? {
            (_, hooks) if hooks.elements.len() > 1 => without_item(&text, hooks, at),
            (groups, _) => without_item(&text, groups, group),
        };
    }
    Ok(text)
}

fn without_item(text: &str, list: &Array<'_>, at: usize) -> String {
    let (item, previous) = (&list.elements[at], list.elements[..at].last());
    let (start, end) = match (list.elements.get(at + 1), previous) {
        (Some(next), _) => (item.start(), next.start()),
        (None, previous) => (previous.map_or(item.start(), Ranged::end), item.end()),
    };
    [&text[..start], &text[end..]].concat()
}
