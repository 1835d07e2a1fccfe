//! Finds a program's description by name.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use super::{Arguments, Description};

include!(concat!(env!("OUT_DIR"), "/programs.rs"));

/// Programs, and then their subcommands, are parsed when a command first names them.
static BUILT_IN: LazyLock<Vec<OnceLock<Box<Program>>>> =
    LazyLock::new(|| INDEX.iter().map(|_| OnceLock::new()).collect());

/// The built-in descriptions, and the user's. Both apply, so a user's cannot hide an effect.
#[derive(Debug, Default)]
pub struct Catalog {
    added: HashMap<String, Program>,
}

/// The descriptions of one program and its subcommands.
#[derive(Debug, Default)]
pub(super) struct Program {
    pub(super) entries: Vec<Entry>,
}

#[derive(Debug)]
pub(super) struct Entry {
    /// The subcommand's words, each with its alternatives. Empty for the program itself.
    pub(super) path: Vec<Vec<String>>,
    json: &'static str,
    description: OnceLock<Arc<Description>>,
}

impl Catalog {
    /// Adds a description under a key such as `docker|podman volume rm`.
    pub fn add(&mut self, key: &str, description: Description) {
        let (names, subcommand) = key.split_once(' ').unwrap_or((key, ""));
        let description = Arc::new(description);
        for name in names.split('|') {
            self.added
                .entry(name.to_owned())
                .or_default()
                .entries
                .push(Entry { description: description.clone().into(), ..Entry::new(subcommand, "") });
        }
    }

    pub fn describes(&self, name: &str) -> bool {
        self.find(name).next().is_some()
    }

    /// Reads arguments as the program does, or by the usual conventions if it has no description.
    pub fn read<'a>(&'a self, name: &str, args: &'a [String]) -> Arguments<'a> {
        static UNDESCRIBED: Program = Program { entries: Vec::new() };
        self.find(name).next().unwrap_or(&UNDESCRIBED).read(args)
    }

    pub(super) fn find<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Program> + use<'a> {
        let built_in = Self::spellings(name).find_map(built_in);
        let added =
            (!self.added.is_empty()).then(|| Self::spellings(name).find_map(|name| self.added.get(name)));
        built_in.into_iter().chain(added.flatten())
    }

    /// The name, then the names that `prisma@6`, `python3.12` and `mkfs.ext4` are versions of.
    pub fn spellings(name: &str) -> impl Iterator<Item = &str> {
        let package = name.split('@').next().unwrap_or(name);
        let unversioned = package.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
        let family =
            ["mkfs", "fsck", "mount"].into_iter().find(|family| name.split('.').next() == Some(family));
        let others = [package, unversioned, package.trim_end_matches(".exe")].into_iter().chain(family);
        std::iter::once(name).chain(others.filter(move |other| *other != name))
    }
}

fn built_in<'a>(name: &str) -> Option<&'a Program> {
    // On macOS `RM` runs `rm`.
    let lower = name.bytes().any(|byte| byte.is_ascii_uppercase()).then(|| name.to_ascii_lowercase());
    let search = |name: &str| INDEX.binary_search_by(|(known, _)| text(known).bytes().cmp(name.bytes())).ok();
    let index = search(name).or_else(|| search(&lower?))?;
    Some(BUILT_IN[index].get_or_init(|| {
        let lines = text(&INDEX[index].1).lines().filter_map(|line| line.split_once('\t'));
        Box::new(Program { entries: lines.map(|(subcommand, json)| Entry::new(subcommand, json)).collect() })
    }))
}

fn text(range: &Range<u32>) -> &'static str {
    &TEXT[range.start as usize..range.end as usize]
}

impl Entry {
    fn new(subcommand: &str, json: &'static str) -> Self {
        let path =
            subcommand.split_whitespace().map(|word| word.split('|').map(str::to_owned).collect()).collect();
        Self { path, json, description: OnceLock::new() }
    }

    pub(super) fn description(&self) -> &Description {
        // A test loads every built-in description.
        self.description
            .get_or_init(|| serde_json::from_str(self.json).expect("a valid built-in description"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_description_loads() {
        for name in INDEX.iter().map(|(name, _)| text(name)) {
            let entries = &built_in(name).unwrap().entries;
            assert!(
                !entries.is_empty() && entries.iter().all(|entry| entry.description().stop.is_empty()),
                "{name}"
            );
        }
    }
}
