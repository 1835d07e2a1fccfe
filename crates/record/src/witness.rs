//! Follows a log from elsewhere, and takes only what extends all that it has seen.

use serde::{Deserialize, Serialize};

use crate::export::{Line, read_line};
use crate::kind::{self, KeyBody};
use crate::tree::Frontier;
use crate::{Damage, ENTRY_VERSION, Entry, PublicKey, SignedCheckpoint};

/// A place in a log, with the key that signs there. It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Witness {
    pub key: PublicKey,
    pub tree: Frontier,
}

#[derive(Serialize, Deserialize)]
struct Written {
    key: PublicKey,
    size: u64,
    #[serde(with = "hex")]
    frontier: Vec<u8>,
}

impl Witness {
    /// Reads lines of an export that go on from here, and end with a checkpoint. After an error it is of no more use.
    ///
    /// The new leaves are the consistency proof: with what is kept of the old tree they must give the signed root.
    pub fn follow<'a>(&mut self, lines: &'a str) -> Result<(Vec<Entry<'a>>, SignedCheckpoint), Damage> {
        let (known, mut entries, mut signed, mut successor) = (self.tree.size(), Vec::new(), None, None);
        for line in lines.lines() {
            let size = self.tree.size();
            match read_line(line.as_bytes()) {
                Line::Entry(_) if successor.is_some() => return Err(Damage::BadCheckpoint { size }),
                Line::Entry(entry) => {
                    (successor, signed) = (self.push(&entry)?, None);
                    entries.push(entry);
                }
                Line::Checkpoint(note) => {
                    let is_own = |note: &SignedCheckpoint| {
                        note.checkpoint().origin == self.key.name() && note.is_signed_by(&self.key)
                    };
                    let note = SignedCheckpoint::parse_exact(&note).filter(is_own);
                    let note = note.ok_or(Damage::BadCheckpoint { size })?;
                    let claim = note.checkpoint();
                    if claim.size < known {
                        return Err(Damage::Cut { seq: claim.size, signed: Some(known) });
                    }
                    if (claim.size, claim.root) != (size, self.tree.root()) {
                        return Err(Damage::Forked { size: known });
                    }
                    signed = Some(note);
                    successor.take().into_iter().for_each(|key| self.key = key);
                }
                Line::Unreadable => return Err(Damage::Edited { seq: size }),
            }
        }
        Ok((entries, signed.ok_or(Damage::Cut { seq: self.tree.size(), signed: None })?))
    }

    /// Takes the next entry, whose body may be withheld. Gives the key that it brings in.
    pub fn push(&mut self, entry: &Entry) -> Result<Option<PublicKey>, Damage> {
        let seq = self.tree.size();
        if entry.version != ENTRY_VERSION {
            return Err(Damage::UnknownVersion { seq, version: entry.version });
        }
        if entry.seq != seq {
            return Err(if entry.seq > seq { Damage::Removed { seq } } else { Damage::Inserted { seq } });
        }
        if !entry.is_sound(self.key.name()) {
            return Err(Damage::Edited { seq });
        }
        if entry.content.is_none() && kind::is_reserved(&entry.kind) {
            return Err(Damage::BodyRemoved { seq });
        }
        self.tree.push(entry.leaf_hash);
        let Some(body) = entry.body().filter(|_| entry.kind == kind::KEY) else { return Ok(None) };
        let key = serde_json::from_str(body).ok().map(|KeyBody { key }| key);
        key.filter(|key| key.name() == self.key.name())
            .map(Some)
            .ok_or(Damage::Invalid { seq, kind: kind::KEY })
    }
}

impl TryFrom<Written> for Witness {
    type Error = &'static str;

    fn try_from(Written { key, size, frontier }: Written) -> Result<Self, Self::Error> {
        // Far beyond any log, and far from where a database's numbers end.
        let tree = Frontier::from_bytes(size, &frontier).filter(|_| size < 1 << 53);
        Ok(Self { key, tree: tree.ok_or("the frontier does not fit the size")? })
    }
}

impl From<Witness> for Written {
    fn from(Witness { key, tree }: Witness) -> Self {
        Self { key, size: tree.size(), frontier: tree.as_bytes().into() }
    }
}
