//! Names a break in the sequence, by reading on to see what became of the entry that was due.

use std::borrow::Cow;

use super::{Damage, Item};
use crate::{ENTRY_VERSION, Entry, Hash, SignedCheckpoint};

pub(super) struct Diagnosis {
    /// The entry that should have come next.
    due: u64,
    /// What came in its place, without its body. `None` if it was unreadable.
    stranger: Option<Entry<'static>>,
    /// The number under which the stranger was written, if it is a real entry.
    written_as: Option<u64>,
    /// The stranger's hash is met again, so it is a copy.
    repeated: bool,
    due_came_later: bool,
    anything_came_later: bool,
    head_size: Option<u64>,
}

impl Diagnosis {
    pub(super) fn new(origin: &str, due: u64, stranger: Option<&Entry>) -> Self {
        let written_as = stranger.and_then(|entry| {
            let nearby = due.saturating_sub(RENUMBERING_REACH)..due + RENUMBERING_REACH;
            [entry.seq].into_iter().chain(nearby).find(|&seq| was_written_as(origin, entry, seq))
        });
        Self {
            due,
            stranger: stranger.map(|entry| bodiless(entry).into_owned()),
            written_as,
            repeated: false,
            due_came_later: false,
            anything_came_later: false,
            head_size: None,
        }
    }

    pub(super) fn push(&mut self, origin: &str, item: &Item) {
        self.anything_came_later = true;
        match item {
            Item::Entry(entry) => {
                self.repeated |= self.stranger.as_ref().is_some_and(|it| it.leaf_hash == entry.leaf_hash);
                if !self.due_came_later && was_written_as(origin, entry, self.due) {
                    self.due_came_later = true;
                    // Two rows that traded places can be any distance apart.
                    if self.stranger.as_ref().is_some_and(|it| was_written_as(origin, it, entry.seq)) {
                        self.written_as = Some(entry.seq);
                    }
                }
            }
            Item::Checkpoint(note) => {
                let head = SignedCheckpoint::parse_exact(note).filter(|note| !note.checkpoint().interim);
                self.head_size = head.map(|head| head.checkpoint().size).or(self.head_size);
            }
            Item::Unreadable => {}
        }
    }

    /// `previous_leaf` is the hash of the last entry that was accepted.
    pub(super) fn conclude(self, previous_leaf: &Hash) -> Damage {
        let seq = self.due;
        let Some(stranger) = self.stranger else {
            return match (self.anything_came_later, self.due_came_later || self.head_size == Some(seq)) {
                (false, _) => Damage::Cut { seq, signed: None },
                (true, true) => Damage::Inserted { seq },
                (true, false) => Damage::Edited { seq },
            };
        };
        match self.written_as {
            // Two different entries claim one place, so the one accepted is as suspect.
            Some(written) if written.checked_add(1) == Some(seq) && stranger.leaf_hash != *previous_leaf => {
                Damage::Inserted { seq: written }
            }
            Some(written) if written < seq => Damage::Inserted { seq },
            _ if self.head_size.is_some_and(|size| size <= seq) => Damage::Inserted { seq },
            Some(written) if written > seq && !self.due_came_later => Damage::Removed { seq },
            Some(written) if written > seq && !self.repeated => Damage::Reordered { seq },
            _ if self.due_came_later => Damage::Inserted { seq },
            None if stranger.seq > seq => Damage::Removed { seq },
            _ if stranger.version != ENTRY_VERSION => {
                Damage::UnknownVersion { seq, version: stranger.version }
            }
            _ => Damage::Edited { seq },
        }
    }
}

fn was_written_as(origin: &str, entry: &Entry, seq: u64) -> bool {
    entry.kind.len() + entry.session.len() + origin.len() <= MAX_TRIED_ENVELOPE_BYTES
        && Entry { seq, ..bodiless(entry) }.compute_leaf_hash(origin) == entry.leaf_hash
}

fn bodiless<'a>(entry: &'a Entry) -> Entry<'a> {
    Entry {
        kind: Cow::Borrowed(&entry.kind),
        session: Cow::Borrowed(&entry.session),
        content: None,
        ..*entry
    }
}

/// How far to look for the old number of a renumbered entry. Past it, the entry reads as edited.
const RENUMBERING_REACH: u64 = 1024;

/// No real envelope is this long, and a huge one must not be hashed once for each number tried.
const MAX_TRIED_ENVELOPE_BYTES: usize = 4096;
