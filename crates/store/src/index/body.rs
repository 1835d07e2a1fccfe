//! What the index reads from a body. `docs/record.md` lists the fields.

use creel_record::{Entry, kind};
use serde::Deserialize;
use serde_json::Value;

use super::Verdicts;

/// How much of one entry's text can be searched. The short parts come first, so a path outlasts a file's content.
const MAX_TEXT_BYTES: usize = 16 << 10;

/// Any kind of entry may have any of these, of any type.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Body {
    pub(crate) session: Value,
    pub(super) parent: Value,
    pub(super) agent: Value,
    pub(super) channel: Value,
    pub(super) sender: Value,
    pub(super) tool: Value,
    pub(super) verdict: Value,
    pub(super) rule: Value,
    pub(crate) text: Value,
    pub(super) result: Value,
    pub(super) object: Value,
    pub(super) by: Value,
    pub(super) answer: Value,
    pub(super) success: Value,
    pub(super) mark: Value,
    pub(super) action: Value,
    pub(super) restraint: Value,
    pub(super) review: Value,
    pub(super) summary: Value,
    pub(super) owner: Value,
    pub(super) trigger: Value,
    pub(super) from: Value,
    pub(super) is_internal: Value,
    pub(super) is_group: Value,
    hold: Value,
    params: Value,
    effects: Value,
    wants: Value,
    reason: Value,
    note: Value,
    error: Value,
    cause: Value,
}

impl Body {
    /// Empty if the entry was erased, or is about the log itself.
    pub(crate) fn of(entry: &Entry) -> Self {
        let body = entry.body().filter(|_| !kind::is_permanent(&entry.kind));
        body.and_then(|body| serde_json::from_str(body).ok()).unwrap_or_default()
    }

    /// What it adds to the counts. A held call has a second decision, which only carries out the answer.
    pub(crate) fn verdicts(&self) -> Verdicts {
        let is_first = self.hold.is_null() || self.result == "held";
        let count = |verdict: &str| u64::from(is_first && self.verdict == verdict);
        Verdicts { allow: count("allow"), ask: count("ask"), deny: count("deny") }
    }

    /// A call's first decision. What a running command asks of its sandbox is no new call.
    pub(super) fn is_call(&self) -> bool {
        self.verdicts().total() > 0 && self.wants.is_null()
    }

    /// What a person or the agent wrote, and what a call touched, one part on each line.
    pub(crate) fn searchable(&self) -> String {
        let mut parts = Vec::new();
        let Self { params, text, hold, wants, object, note, by, error, cause, .. } = self;
        for value in [params, text, hold, &wants["object"], object, note, by, error, cause] {
            collect(value, &mut parts);
        }
        if !params.is_null() {
            collect(&self.tool, &mut parts);
        }
        // Nearly every call is allowed by the same rule, for the same reason.
        if self.verdict != "allow" {
            [&self.rule, &self.reason].into_iter().for_each(|value| collect(value, &mut parts));
        }
        parts.sort_by_key(|part| part.len());
        let (short, long) = parts.split_at(parts.partition_point(|part| part.len() < MAX_TEXT_BYTES / 2));
        let mut searchable = String::new();
        short.iter().for_each(|part| add_line(&mut searchable, part));
        // An effect has the full path of what a command names in short.
        let effects = self.effects.as_array().into_iter().flatten();
        for object in effects.filter_map(|effect| effect["object"].as_str()) {
            if !searchable.contains(object) {
                add_line(&mut searchable, object);
            }
        }
        long.iter().for_each(|part| add_line(&mut searchable, part));
        searchable
    }
}

fn collect<'a>(value: &'a Value, parts: &mut Vec<&'a str>) {
    match value {
        Value::String(text) if !text.is_empty() => parts.push(text),
        Value::Array(items) => items.iter().for_each(|item| collect(item, parts)),
        Value::Object(fields) => fields.values().for_each(|field| collect(field, parts)),
        _ => {}
    }
}

fn add_line(text: &mut String, line: &str) {
    if text.len() < MAX_TEXT_BYTES {
        if !text.is_empty() {
            text.push('\n');
        }
        text.push_str(cut(line, MAX_TEXT_BYTES - text.len()));
    }
}

pub(crate) fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
