//! Finds a program's description by name.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{Arguments, Description};

include!(concat!(env!("OUT_DIR"), "/programs.rs"));

static BUILT_IN: [OnceLock<Program>; INDEX.len()] = [const { OnceLock::new() }; INDEX.len()];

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
    pub(super) description: Arc<Description>,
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
                .push(Entry::new(subcommand, description.clone()));
        }
    }

    /// The names of the built-in programs.
    pub fn built_in() -> impl Iterator<Item = &'static str> {
        INDEX.iter().map(|(name, _)| &TEXT[name.clone()])
    }

    /// Reads arguments as the program does, or by the usual conventions if it has no description.
    pub fn read<'a>(&'a self, name: &str, args: &'a [String]) -> Arguments<'a> {
        static UNDESCRIBED: Program = Program { entries: Vec::new() };
        self.find(name).next().unwrap_or(&UNDESCRIBED).read(args)
    }

    pub(super) fn find<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Program> + use<'a> {
        let built_in = Self::spellings(name).find_map(built_in);
        built_in.into_iter().chain(Self::spellings(name).find_map(|name| self.added.get(name)))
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
    let search = |name: &str| INDEX.binary_search_by(|(known, _)| TEXT[known.clone()].cmp(name)).ok();
    let index = search(name).or_else(|| search(&lower?))?;
    Some(BUILT_IN[index].get_or_init(|| {
        // A test loads every built-in description.
        let entries: BTreeMap<&str, Description> =
            serde_json::from_str(&TEXT[INDEX[index].1.clone()]).expect("a valid built-in description");
        Program {
            entries: entries
                .into_iter()
                .map(|(key, description)| Entry::new(key, description.into()))
                .collect(),
        }
    }))
}

impl Entry {
    fn new(subcommand: &str, description: Arc<Description>) -> Self {
        let path =
            subcommand.split_whitespace().map(|word| word.split('|').map(str::to_owned).collect()).collect();
        Self { path, description }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_description_loads() {
        for name in Catalog::built_in() {
            assert!(built_in(name).is_some_and(|program| !program.entries.is_empty()), "{name}");
        }
    }
}
