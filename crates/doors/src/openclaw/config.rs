//! `openclaw.json` and the files that it includes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use creel_effects::{Host, Scope};
use jsonc_parser::ast::Value;
use serde::{Deserialize, Serialize};

use super::PLUGIN_ID;
use super::json5::Document;

const ENTRY: [&str; 3] = ["plugins", "entries", PLUGIN_ID];
const ENABLED: &[&str] = &["plugins", "entries", PLUGIN_ID, "enabled"];
/// Without it the plugin hears no prompt and no reply.
const CONVERSATIONS: &[&str] = &["plugins", "entries", PLUGIN_ID, "hooks", "allowConversationAccess"];
/// OpenClaw's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;
const MAX_INCLUDED: usize = 1000;

/// One key that setup set, and what it takes to undo that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Edit {
    file: PathBuf,
    path: Vec<String>,
    /// How many keys of the path were there already.
    kept: usize,
    /// The value that it replaced.
    before: Option<String>,
    /// The value that it set, unless that is `true`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<String>,
    /// `before` comes back whatever the key holds by then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    restores: bool,
}

/// A file and a path in it.
type Place<'p> = (PathBuf, &'p [&'p str]);

pub(super) struct Config<'a>(pub(super) &'a Path);

impl Config<'_> {
    /// Switches the plugin on. Without `insist`, a key that the user has set stays as it is.
    pub(super) fn enable(&self, insist: bool) -> Result<Vec<Edit>> {
        self.set(
            &[ENABLED, CONVERSATIONS].map(|path| (path.to_vec(), "true".into())),
            insist,
            &wiring_purpose(),
        )
    }

    /// Each value is JSON5. `purpose` is words that follow "cannot write the file".
    pub(super) fn set(
        &self,
        values: &[(Vec<&str>, String)],
        insist: bool,
        purpose: &str,
    ) -> Result<Vec<Edit>> {
        let (mut edits, mut texts) = (Vec::new(), Vec::<(PathBuf, String, String)>::new());
        for (wanted, value) in values {
            let (file, path) = locate(self.0, wanted, 0)?;
            if texts.iter().all(|(known, ..)| *known != file) {
                let text = Document::load(&file)?;
                texts.push((file.clone(), text.clone(), text));
            }
            let Some((_, _, text)) = texts.iter_mut().find(|(known, ..)| *known == file) else { continue };
            let document = parse(&file, text)?;
            let before = document.raw(path).map(str::to_owned);
            if before.as_deref().is_none_or(|before| insist && before != value) {
                let kept = document.depth(path);
                // OpenClaw falls back on its first agent, so a new one goes last.
                let edited = match wanted[..] {
                    ["agents", "entries", _] => document.with_last(path, value),
                    _ => document.with(path, value),
                };
                let after = (value != "true").then(|| value.clone());
                *text = edited
                    .with_context(|| format!("cannot add `{}` to {}", wanted.join("."), file.display()))?;
                edits.push(Edit { before, after, ..Edit::adding(file, path, kept) });
            }
        }
        texts.iter().try_for_each(|(file, old, new)| write(file, old, new, purpose)).map(|()| edits)
    }

    /// For an MCP server's entry. Undoing it takes out one of Creel's, with the sections that are missing now, and
    /// gives back one that is the user's.
    pub(super) fn claim(&self, wanted: &[&str]) -> Result<Edit> {
        let (file, path) = locate(self.0, wanted, 0)?;
        let (text, entry) = (Document::load(&file)?, self.value(wanted)?);
        let document = parse(&file, &text)?;
        let is_ours =
            entry["headers"]["Authorization"].as_str().is_some_and(|own| own.starts_with("Bearer creel_"))
                && entry["url"].as_str().and_then(Host::of).is_some_and(|host| host.scope == Scope::Loopback);
        let before = document.raw(path).filter(|_| !is_ours).map(str::to_owned);
        let kept = document.depth(path).min(path.len().saturating_sub(1));
        Ok(Edit { restores: before.is_some(), before, ..Edit::adding(file, path, kept) })
    }

    /// Undoes `edits`. Setup's own two keys go even if `edits` has lost them; keys that the user added stay.
    pub(super) fn disable(&self, edits: &[Edit]) -> Result<()> {
        let mut all = edits.to_vec();
        for wanted in [ENABLED, CONVERSATIONS] {
            let (file, path) = locate(self.0, wanted, 0)?;
            if edits.iter().all(|edit| edit.path.last().map(String::as_str) != wanted.last().copied()) {
                let kept = (ENTRY.len() - 1).saturating_sub(wanted.len() - path.len());
                all.push(Edit::adding(file, path, kept));
            }
        }
        self.undo(&all, &wiring_purpose())
    }

    pub(super) fn undo(&self, all: &[Edit], purpose: &str) -> Result<()> {
        let mut files: Vec<&PathBuf> =
            all.iter().map(|edit| &edit.file).filter(|file| file.exists()).collect();
        files.dedup();
        for file in files {
            let old = Document::load(file)?;
            let new = all
                .iter()
                .rev()
                .filter(|edit| edit.file == *file)
                .try_fold(old.clone(), |text, edit| edit.undo(text))?;
            write(file, &old, &new, purpose)?;
        }
        Ok(())
    }

    /// The setting that keeps the plugin out, with how to change it.
    pub(super) fn obstacle(&self) -> Result<Option<String>> {
        let is_ours =
            |id: &serde_json::Value| id.as_str().is_some_and(|id| id.trim().eq_ignore_ascii_case(PLUGIN_ID));
        let fix = if self.value(&["plugins", "enabled"])? == false {
            "`plugins.enabled` is false; set it to true"
        } else if self.value(&["plugins", "deny"])?.as_array().is_some_and(|ids| ids.iter().any(is_ours)) {
            "`plugins.deny` names \"creel\"; take it out"
        } else if self.value(ENABLED)? != true {
            "`plugins.entries.creel.enabled` is not set to true; run `creel setup`"
        } else {
            return Ok(None);
        };
        Ok(Some(format!("in {}, {fix}", self.0.display())))
    }

    /// Settings that weaken the plugin without keeping it out.
    pub(super) fn notes(&self) -> Result<Vec<String>> {
        let of_entry = |keys: &[&str]| self.value(&[&ENTRY, keys].concat());
        let timeout = of_entry(&["hooks", "timeouts", "before_tool_call"])?.as_u64().or(of_entry(&[
            "hooks",
            "timeoutMs",
        ])?
        .as_u64());
        let notes = [
            (
                of_entry(&["config", "failOpen"])? == true,
                "`failOpen` is on: calls run unchecked while the daemon cannot be reached",
            ),
            (
                self.value(CONVERSATIONS)? != true,
                "`hooks.allowConversationAccess` is off: prompts and replies are not recorded",
            ),
            (
                timeout.is_some_and(|ms| ms < 300_000),
                "a hook timeout on the plugin's entry cuts short the wait for an approval",
            ),
        ];
        Ok(notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.into()).collect())
    }

    /// Every file that it includes, at any depth.
    pub(super) fn includes(&self) -> Vec<PathBuf> {
        fn collect(file: &Path, value: &Value<'_>, found: &mut Vec<PathBuf>) {
            let new: Vec<PathBuf> =
                included(file, value).into_iter().filter(|new| !found.contains(new)).collect();
            found.extend(new);
            let members = value
                .as_object()
                .into_iter()
                .flat_map(|object| &object.properties)
                .map(|property| &property.value);
            members
                .chain(value.as_array().into_iter().flat_map(|array| &array.elements))
                .for_each(|inner| collect(file, inner, found));
        }
        let (mut found, mut next) = (vec![self.0.to_owned()], 0);
        while let Some(file) = found.get(next).filter(|_| next < MAX_INCLUDED).cloned() {
            let text = Document::load(&file).unwrap_or_default();
            Document::parse(&text)
                .iter()
                .filter_map(|document| document.get(&[]))
                .for_each(|root| collect(&file, root, &mut found));
            next += 1;
        }
        found.split_off(1)
    }

    pub(super) fn is_empty(&self) -> bool {
        Document::load(self.0).is_ok_and(|text| text == Document::EMPTY)
    }

    pub(super) fn value(&self, path: &[&str]) -> Result<serde_json::Value> {
        let (file, path) = locate(self.0, path, 0)?;
        Ok(parse(&file, &Document::load(&file)?)?.get(path).cloned().map(Into::into).unwrap_or_default())
    }
}

impl Edit {
    fn adding(file: PathBuf, path: &[&str], kept: usize) -> Self {
        let path = path.iter().map(|key| (*key).into()).collect();
        Self { file, path, kept, before: None, after: None, restores: false }
    }

    pub(super) fn key(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// Whether its key still holds what it set.
    pub(super) fn is_intact(&self) -> bool {
        let (path, text) = (
            self.path.iter().map(String::as_str).collect::<Vec<_>>(),
            Document::load(&self.file).unwrap_or_default(),
        );
        Document::parse(&text).is_ok_and(|document| document.raw(&path) == Some(self.after()))
    }

    fn after(&self) -> &str {
        self.after.as_deref().unwrap_or("true")
    }

    pub(super) fn is_of_same_key(&self, other: &Self) -> bool {
        self.file == other.file && self.path == other.path
    }

    fn undo(&self, mut text: String) -> Result<String> {
        let path: Vec<&str> = self.path.iter().map(String::as_str).collect();
        if let Some(before) = &self.before {
            let document = parse(&self.file, &text)?;
            return if document.raw(&path).is_some_and(|raw| self.restores || raw == self.after()) {
                document.with(&path, before)
            } else {
                Ok(text.clone())
            };
        }
        for depth in (self.kept + 1..=path.len()).rev() {
            let document = parse(&self.file, &text)?;
            let is_empty = |raw: &str| raw.chars().filter(|c| !c.is_whitespace()).eq("{}".chars());
            if depth == path.len() || document.raw(&path[..depth]).is_some_and(is_empty) {
                text = document.without(&path[..depth]);
            }
        }
        Ok(text)
    }
}

/// Where a key is, or belongs. A section that is only an `$include` stays so, or OpenClaw could no longer write it.
fn locate<'p>(file: &Path, path: &'p [&'p str], nesting: usize) -> Result<Place<'p>> {
    ensure!(
        nesting <= MAX_INCLUDE_DEPTH,
        "{} includes itself, or is included more than {MAX_INCLUDE_DEPTH} deep",
        file.display()
    );
    let text = Document::load(file)?;
    let document = parse(file, &text)?;
    let own_depth = document.depth(path);
    for depth in (0..=own_depth).rev() {
        let Some(value) = document.get(&path[..depth]) else { continue };
        let is_only_include = value.as_object().is_some_and(|object| object.properties.len() == 1);
        // Keys beside an `$include` win over it, and a later file over an earlier one.
        let mut places = Vec::new();
        for inner in
            included(file, value).iter().rev().filter(|_| own_depth < path.len() || depth == own_depth)
        {
            ensure!(inner.exists(), "{} includes {}, which does not exist", file.display(), inner.display());
            let (inner, rest) = locate(inner, &path[depth..], nesting + 1)?;
            if parse(&inner, &Document::load(&inner)?)?.get(rest).is_some() {
                return Ok((inner, rest));
            }
            places.push((inner, rest));
        }
        if is_only_include && !places.is_empty() {
            return Ok(places.swap_remove(0));
        }
    }
    Ok((file.to_owned(), path))
}

fn included(file: &Path, value: &Value<'_>) -> Vec<PathBuf> {
    let Some(named) =
        value.as_object().and_then(|object| object.get("$include")).map(|include| &include.value)
    else {
        return Vec::new();
    };
    let names = named.as_array().map_or(std::slice::from_ref(named), |array| &array.elements);
    names
        .iter()
        .filter_map(Value::as_string_lit)
        .map(|name| file.with_file_name("").join(&*name.value))
        .collect()
}

fn parse<'t>(file: &Path, text: &'t str) -> Result<Document<'t>> {
    Document::parse(text).map_err(|error| {
        anyhow!("{} is not valid JSON5: {error}. Mend it, or run `openclaw doctor`", file.display())
    })
}

fn write(file: &Path, old: &str, new: &str, purpose: &str) -> Result<()> {
    if old == new {
        return Ok(());
    }
    parse(file, new)?;
    let is_managed = ["OPENCLAW_NIX_MODE", "OPENCLAW_CONFIG_READONLY"]
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|value| value == "1"));
    let written = if is_managed {
        Err(anyhow!("OpenClaw is told that it is read-only"))
    } else {
        Document::store(file, old, new)
    };
    written.with_context(|| format!("cannot write {}, {purpose}", file.display()))
}

fn wiring_purpose() -> String {
    format!(
        "in which `{}` and `{}` are true while Creel is wired",
        ENABLED.join("."),
        CONVERSATIONS.join(".")
    )
}
