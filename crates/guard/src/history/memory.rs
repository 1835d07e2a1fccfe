//! Words and addresses that a conversation has seen. They are hashed, bounded, and kept in memory only.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

const MAX_WORDS: usize = 2048;
const MAX_REMOTES: usize = 8;

#[derive(Default)]
pub(super) struct Memory {
    /// In the owner's prompts.
    pub(super) said: Recent,
    /// Addresses in the owner's own notes, and those that a scheduled prompt names.
    pub(super) known: Recent,
    /// Distinctive words of private data.
    pub(super) private: Recent,
    /// URLs that it was given, and so did not make up.
    pub(super) links: Recent,
    /// The host that the browser is on.
    pub(super) page: Option<String>,
    remotes: VecDeque<(String, String)>,
}

/// When the newer half is full, the older is dropped.
#[derive(Default)]
pub(super) struct Recent([HashSet<u32>; 2]);

impl Recent {
    pub(super) fn has(&self, word: &str) -> bool {
        let hash = hash(word);
        self.0.iter().any(|half| half.contains(&hash))
    }

    pub(super) fn add(&mut self, words: impl IntoIterator<Item = impl AsRef<str>>) {
        for word in words.into_iter().take(MAX_WORDS) {
            if self.0[0].len() >= MAX_WORDS {
                self.age();
            }
            self.0[0].insert(hash(word.as_ref()));
        }
    }

    pub(super) fn age(&mut self) {
        self.0[1] = std::mem::take(&mut self.0[0]);
    }
}

impl Memory {
    pub(super) fn add_remote(&mut self, remote: (String, String)) {
        self.remotes.push_front(remote);
        self.remotes.truncate(MAX_REMOTES);
    }

    pub(super) fn remote(&self, name: &str) -> Option<String> {
        self.remotes.iter().find(|(own, _)| own == name).map(|(_, host)| host.clone())
    }
}

fn hash(word: &str) -> u32 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEYS.hash_one(word) as u32
}
