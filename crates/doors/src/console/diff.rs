//! What a file tool would change, line by line.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use creel_effects::{Access, Action};
use creel_policy::{Call, Verdict, usual_tool_name};
use creel_record::{redact_settings, redact_text};
use rustix::fs::{Mode, OFlags};
use serde_json::{Map, Value, json};
use similar::{ChangeTag, TextDiff};

use crate::socket::Door;

const MAX_FILE_BYTES: u64 = 256 << 10;
/// After this the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(20);
const CONTEXT_LINES: usize = 3;

pub(super) struct Diff {
    pub(super) path: String,
    pub(super) remark: &'static str,
    pub(super) lines: Vec<(Line, String)>,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    Kept,
    Added,
    Removed,
    Heading,
}

/// Takes the parameters that it shows out of `params`. Those of an unexpected shape stay.
/// `present` gives what a file holds now.
pub(super) fn take(
    tool: &str,
    params: &mut Map<String, Value>,
    present: impl Fn(&str) -> Option<String>,
) -> Vec<Diff> {
    let text = |key: &str| params.get(key).and_then(Value::as_str);
    let diff = |path: &str, remark, lines| Diff { path: path.into(), remark, lines };
    let shown = || match usual_tool_name(tool).as_str() {
        "write" => {
            let (path, content) = (text("path")?, text("content")?);
            let (remark, lines) = match present(path) {
                Some(old) if old.is_empty() => ("new content", compare("", content)),
                Some(old) => ("compared with the file on disk", without_values(compare(&old, content))),
                None => ("replaces what is there, which is not shown", compare("", content)),
            };
            Some((vec![diff(path, remark, lines)], &["path", "content"][..]))
        }
        "edit" => {
            let (path, edits) = (text("path")?, params.get("edits")?.as_array()?);
            let one = |edit: &Value| {
                let edit = Some(edit).filter(|edit| edit.as_object().is_some_and(|keys| keys.len() == 2))?;
                Some(diff(path, "edit", compare(edit["oldText"].as_str()?, edit["newText"].as_str()?)))
            };
            let diffs =
                edits.iter().map(one).collect::<Option<Vec<_>>>().filter(|diffs| !diffs.is_empty())?;
            Some((diffs, &["path", "edits"][..]))
        }
        creel_policy::mcp::TOOLS_CHANGED => {
            Some((vec![diff(text("server")?, "its tools", patch(text("diff")?))], &["server", "diff"][..]))
        }
        "apply_patch" => Some((vec![diff("", "patch", patch(text("input")?))], &["input"][..])),
        _ => None,
    };
    let (diffs, keys) = shown().unwrap_or_default();
    params.retain(|key, _| !keys.contains(&key.as_str()));
    diffs
}

/// The file's redacted text, or nothing if there is no file yet. `None` for one that the agent itself may
/// not read, that is meant for secrets, or that is no small text file.
pub(super) fn present(door: &Door, folder: &str, path: &str) -> Option<String> {
    let (tool, params) = ("read".into(), json!({ "path": path }));
    let decision =
        door.guard.try_call(&Call { tool, params, workspace: folder.into(), ..Call::default() }).ok()?;
    let [finding] = decision.findings.as_slice() else { return None };
    let Action::File(Access::Read, target) = &finding.effect.action else { return None };
    if decision.ruling.verdict != Verdict::Allow || target.holds_secrets() {
        return None;
    }
    // The path is free of links, and a pipe must not hang the page.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = match rustix::fs::open(&target.path, flags, Mode::empty()) {
        Ok(file) => File::from(file),
        Err(error) => return (error == rustix::io::Errno::NOENT).then(String::new),
    };
    file.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
    let text = io::read_to_string(file.take(MAX_FILE_BYTES)).ok()?;
    let text = redact_text(&text);
    Some(door.guard.mask(&text, "").unwrap_or_else(|| text.into_owned()))
}

pub(crate) fn compare(old: &str, new: &str) -> Vec<(Line, String)> {
    // Only a line feed ends a line here, so a lone carriage return is spelled out where it stands.
    let (old, new): (Vec<_>, Vec<_>) =
        (old.split_terminator('\n').collect(), new.split_terminator('\n').collect());
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(CONTEXT_LINES) {
        let start = group.first().map_or(0, |first| first.new_range().start);
        if start > 0 {
            lines.push((Line::Heading, format!("From line {}", start + 1)));
        }
        lines.extend(group.iter().flat_map(|op| diff.iter_changes(op)).map(|change| {
            let kind = match change.tag() {
                ChangeTag::Equal => Line::Kept,
                ChangeTag::Insert => Line::Added,
                ChangeTag::Delete => Line::Removed,
            };
            (kind, change.value().to_owned())
        }));
    }
    lines
}

/// Only the removed lines come from the disk alone, and a secret in one may have no known shape or name.
fn without_values(mut lines: Vec<(Line, String)>) -> Vec<(Line, String)> {
    for (_, text) in lines.iter_mut().filter(|(kind, _)| *kind == Line::Removed) {
        *text = redact_settings(text).into_owned();
    }
    lines
}

fn patch(text: &str) -> Vec<(Line, String)> {
    let line = |line: &str| match line.split_at_checked(1) {
        // The tool may take a line of context for a header, so one that looks so is shown so.
        _ if line.trim_start().starts_with("***") => (Line::Heading, line.to_owned()),
        Some(("+", rest)) => (Line::Added, rest.to_owned()),
        Some(("-", rest)) => (Line::Removed, rest.to_owned()),
        Some((" ", rest)) => (Line::Kept, rest.to_owned()),
        None if line.is_empty() => (Line::Kept, String::new()),
        _ => (Line::Heading, line.to_owned()),
    };
    let is_telling = |line: &&str| !["*** Begin Patch", "*** End Patch"].contains(line);
    text.split_terminator('\n').filter(is_telling).map(line).collect()
}
