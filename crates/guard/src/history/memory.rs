//! Words and addresses that a conversation has seen. They are hashed, bounded, and kept in memory only.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use creel_effects::Question;
use creel_policy::flow::{Naming, fits_loosely, is_nickname};

const MAX_WORDS: usize = 2048;
/// A hash, with its share of the table.
const BYTES_PER_WORD: usize = 6;

#[derive(Default)]
pub(super) struct Memory {
    /// In the owner's prompts.
    said: Recent,
    /// The hosts in them that are not plainly destinations, and the words that may stand for one.
    mentioned: Recent,
    aims: Recent,
    /// Addresses in the owner's own notes, and those that a scheduled prompt names.
    pub(super) known: Recent,
    /// Distinctive words of private data.
    pub(super) private: Recent,
    /// URLs that it was given, and so did not make up.
    pub(super) links: Recent,
    /// The host that the browser is on.
    pub(super) page: Option<String>,
}

/// When the newer half is full, the older is dropped.
#[derive(Default)]
pub(super) struct Recent(Option<Box<[HashSet<u32>; 2]>>);

impl Recent {
    pub(super) fn has(&self, word: &str) -> bool {
        let hash = hash(word);
        self.halves().any(|half| half.contains(&hash))
    }

    pub(super) fn add(&mut self, words: impl IntoIterator<Item = impl AsRef<str>>) {
        for word in words.into_iter().take(MAX_WORDS) {
            let [newer, older] = &mut **self.0.get_or_insert_default();
            if newer.len() >= MAX_WORDS {
                *older = std::mem::take(newer);
            }
            newer.insert(hash(word.as_ref()));
        }
    }

    fn halves(&self) -> impl Iterator<Item = &HashSet<u32>> {
        self.0.iter().flat_map(|halves| halves.iter())
    }
}

impl Memory {
    /// Gives the destinations.
    pub(super) fn hear(&mut self, Naming { destinations, mentioned, words, aims }: Naming) -> Vec<String> {
        self.mentioned.add(mentioned);
        self.said.add(words);
        self.aims.add(aims);
        destinations
    }

    /// Roughly.
    pub(super) fn bytes(&self) -> usize {
        let all = [&self.said, &self.mentioned, &self.aims, &self.known, &self.private, &self.links];
        all.into_iter()
            .flat_map(Recent::halves)
            .map(|half| size_of_val(half) + half.capacity() * BYTES_PER_WORD)
            .sum()
    }

    /// An answer to [`Question::Named`].
    pub(super) fn naming_of(&self, wanted: &str) -> Option<&'static str> {
        let (is_aim, is_host) =
            (|word: &str| self.aims.has(word), wanted.contains('.') && !wanted.contains('@'));
        if self.known.has(wanted)
            || fits_loosely(wanted, is_aim)
            || self.mentioned.has(wanted) && is_nickname(wanted, is_aim)
        {
            return Some("loosely");
        }
        // Anyone can name a host after a subject.
        fits_loosely(wanted, |word| self.said.has(word)).then_some(if is_host {
            Question::IN_PASSING
        } else {
            "loosely"
        })
    }
}

fn hash(word: &str) -> u32 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEYS.hash_one(word) as u32
}
