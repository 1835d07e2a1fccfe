//! Fence's way of writing a path, as a pattern of a rule.

use std::path::Path;

use creel_effects::{below, normalise};
use creel_guard::real;

use super::Compiler;
use crate::fence::keys::{self, Key};

const GLOB: [char; 4] = ['*', '?', '[', '{'];

/// An entry of a list of paths.
pub(super) struct Entry {
    /// Absolute, or starting with `**/`.
    pub(super) pattern: String,
    /// The path, or for a glob the deepest folder that holds all that it matches.
    pub(super) start: String,
}

impl Entry {
    pub(super) fn of_path(path: &Path) -> Self {
        let start = normalise(&path.to_string_lossy());
        Self { pattern: globset::escape(&start), start }
    }

    pub(super) fn is_anywhere(&self) -> bool {
        self.pattern.starts_with("**/")
    }
}

pub(super) fn patterns(entries: &[Entry]) -> Vec<String> {
    entries.iter().map(|entry| entry.pattern.clone()).collect()
}

impl Compiler<'_> {
    pub(super) fn entries(&mut self, key: Key) -> Vec<Entry> {
        let settings = self.settings;
        for text in settings.texts(key).filter(|text| text.starts_with('$')) {
            self.warnings.push(format!("`{text}` in `{}` is not expanded; write `~` for home", key.name));
        }
        let denies = [keys::DENY_READ, keys::DENY_WRITE].contains(&key);
        settings.texts(key).map(|text| self.entry(text, denies)).collect()
    }

    /// A leading `**/` is any folder of the machine in an entry that denies, and else of the working folder.
    pub(super) fn entry(&self, text: &str, denies: bool) -> Entry {
        // A folder covers all that is in it, and a plain path is quicker to match.
        let text =
            text.strip_suffix("/**").map_or(text, |folder| if folder.is_empty() { "/" } else { folder });
        if denies && text.starts_with("**/") {
            return Entry { pattern: text.into(), start: "/".into() };
        }
        let names_end =
            text.find(GLOB).map_or(text.len(), |at| text[..at].rfind('/').map_or(0, |slash| slash + 1));
        let (names, glob) = text.split_at(names_end);
        let plain = Entry::of_path(&self.found.folder.join(self.around.home.expand(names.as_ref())));
        Entry { pattern: normalise(&[&plain.pattern, "/", glob].concat()), ..plain }
    }

    /// The patterns that need a rule to open them, since the workspace is open anyway.
    pub(super) fn beyond_workspace(&mut self, key: Key, entries: &[Entry]) -> Vec<String> {
        let workspace = real(self.around.workspace);
        let spellings = [&*self.around.workspace.to_string_lossy(), &workspace].map(str::to_owned);
        let is_inside = |path: &str| spellings.iter().any(|workspace| below(path, workspace).is_some());
        let (inside, beyond): (Vec<&Entry>, _) = entries.iter().partition(|entry| is_inside(&entry.start));
        for entry in inside {
            let target = real(entry.start.as_ref());
            // The agent can point a link in its workspace anywhere.
            if !is_inside(&target) {
                self.warnings.push(format!(
                    "{} in `{}` is a link out of the workspace, and opens nothing; name {target} itself",
                    entry.start, key.name
                ));
            }
        }
        beyond.into_iter().map(|entry| entry.pattern.clone()).collect()
    }
}
