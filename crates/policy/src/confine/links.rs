//! Follows the links in the few hundred paths of Creel's tables. Most lie in home and do not exist, which one listing tells.

use std::cell::RefCell;
use std::collections::HashMap;

use creel_effects::{Facts, Question, below, real_path};

pub(super) struct Links<'a> {
    facts: &'a dyn Facts,
    /// Free of links.
    home: &'a str,
    listings: RefCell<HashMap<String, Option<String>>>,
}

impl<'a> Links<'a> {
    pub(super) fn new(facts: &'a dyn Facts, home: &'a str) -> Self {
        Self { facts, home, listings: RefCell::default() }
    }

    /// `path` has no `.`, `..` or empty name. Outside home only its first name is followed, as `/tmp` is on macOS.
    pub(super) fn real(&self, path: &str) -> String {
        let (mut end, stops) = match below(path, self.home) {
            Some(_) => (self.home.len(), false),
            None => (0, true),
        };
        for name in path[end..].split('/').skip(1) {
            match self.is_link(&path[..end.max(1)], name) {
                Some(true) => return real_path(path, self.facts),
                Some(false) if !stops => end += 1 + name.len(),
                _ => break,
            }
        }
        path.to_owned()
    }

    /// `None` when there is no such entry. A folder that cannot be listed may hold anything.
    fn is_link(&self, folder: &str, name: &str) -> Option<bool> {
        let mut listings = self.listings.borrow_mut();
        if !listings.contains_key(folder) {
            listings.insert(folder.to_owned(), self.facts.ask(Question::Entries, folder));
        }
        let Some(listing) = &listings[folder] else { return Some(true) };
        let is_whole = |at: usize| {
            at > 1 && listing.as_bytes()[at - 2] == b'/' && listing[at + name.len()..].starts_with('/')
        };
        listing
            .match_indices(name)
            .find(|(at, _)| is_whole(*at))
            .map(|(at, _)| listing.as_bytes()[at - 1] == b'@')
    }
}
