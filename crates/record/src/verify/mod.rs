//! The one verifier, fed in log order from a database or an export.

mod bodies;
mod damage;
mod diagnosis;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::bodies::MissingBodies;
pub use self::damage::Damage;
use self::diagnosis::Diagnosis;
use crate::kind::{self, ErasureBody, KeyBody, RestoreBody};
use crate::tree::Frontier;
use crate::{CHECKPOINT_INTERVAL, ENTRY_VERSION, Entry, Hash, PublicKey, SignedCheckpoint};

/// Checks a log item by item. Stop at the first error; only [`Self::finish`] vouches for anything.
pub struct Verifier {
    origin: String,
    trusted_key: Option<PublicKey>,
    earlier: Vec<SignedCheckpoint>,
    tree: Frontier,
    last_leaf: Hash,
    /// The keys so far; the last one signs.
    keys: Vec<KeyUse>,
    /// A key that takes over once the current one has signed its entry.
    successor: Option<KeyUse>,
    /// The size at the last checkpoint that held.
    signed_size: u64,
    /// The size of a checkpoint that came before the entries that it covers.
    promised_size: Option<u64>,
    head: Option<SignedCheckpoint>,
    missing: MissingBodies,
    erased: u64,
    restores: Vec<Restored>,
    /// A fault in an entry's meaning, held back in case the next checkpoint shows an edit behind it.
    invalid: Option<Damage>,
    diagnosis: Option<Diagnosis>,
}

/// What a log is made of.
pub enum Item<'a> {
    Entry(Entry<'a>),
    /// A signed note, placed after the last entry that it covers.
    Checkpoint(&'a str),
    /// A row or line that is neither.
    Unreadable,
}

/// What is known about a log from elsewhere. Without it, a log vouches only for itself.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// Must be one of the keys that signed the log.
    pub key: Option<PublicKey>,
    /// Checkpoints that the log must still contain.
    pub checkpoints: Vec<SignedCheckpoint>,
}

/// A sound log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Report {
    pub origin: String,
    pub entries: u64,
    /// How many of the entries have had their bodies erased.
    pub erased: u64,
    #[serde(with = "hex")]
    pub root: Hash,
    pub head: SignedCheckpoint,
    /// Oldest first.
    pub keys: Vec<KeyUse>,
    pub restores: Vec<Restored>,
}

/// A key, and the entry that brought it in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KeyUse {
    pub seq: u64,
    pub key: PublicKey,
}

/// A `restore` entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Restored {
    pub seq: u64,
    pub time_ms: i64,
    #[serde(flatten)]
    pub body: RestoreBody,
}

impl Verifier {
    pub fn new(origin: &str, trust: &Trust) -> Self {
        Self {
            origin: origin.to_owned(),
            trusted_key: trust.key.clone(),
            earlier: trust.checkpoints.clone(),
            tree: Frontier::default(),
            last_leaf: Hash::default(),
            keys: Vec::new(),
            successor: None,
            signed_size: 0,
            promised_size: None,
            head: None,
            missing: MissingBodies::default(),
            erased: 0,
            restores: Vec::new(),
            invalid: None,
            diagnosis: None,
        }
    }

    pub fn push(&mut self, item: Item) -> Result<(), Damage> {
        let size = self.tree.size();
        if let Some(diagnosis) = &mut self.diagnosis {
            diagnosis.push(&self.origin, &item);
            return Ok(());
        }
        match item {
            Item::Checkpoint(note) => self.push_checkpoint(note),
            _ if self.head.is_some() => Err(Damage::Inserted { seq: size }),
            Item::Entry(entry) if self.is_next(&entry) => self.push_entry(&entry),
            Item::Entry(entry) => self.diagnose(Some(&entry)),
            Item::Unreadable if self.checkpoint_is_due() => Err(Damage::BadCheckpoint { size }),
            Item::Unreadable => self.diagnose(None),
        }
    }

    pub fn finish(self) -> Result<Report, Damage> {
        let size = self.tree.size();
        if let Some(diagnosis) = self.diagnosis {
            return Err(diagnosis.conclude(&self.last_leaf));
        }
        let earlier = || self.earlier.iter().map(SignedCheckpoint::checkpoint);
        let longer =
            earlier().filter(|it| it.origin == self.origin && it.size > size).map(|it| it.size).max();
        let signed = self.promised_size.max(longer);
        let Some(head) = self.head.filter(|_| signed.is_none()) else {
            return Err(Damage::Cut { seq: size, signed });
        };
        if let Some(seq) = self.missing.first() {
            return Err(Damage::BodyRemoved { seq });
        }
        // Every key in the list has signed: the last one the head, each other one its successor's entry.
        if self.trusted_key.is_some_and(|trusted| self.keys.iter().all(|used| used.key != trusted)) {
            return Err(Damage::UntrustedKey);
        }
        let is_ours = |note: &SignedCheckpoint| {
            note.checkpoint().origin == self.origin
                && self.keys.iter().any(|used| note.is_signed_by(&used.key))
        };
        if !self.earlier.iter().all(is_ours) {
            return Err(Damage::ForeignCheckpoint);
        }
        Ok(Report {
            origin: self.origin,
            entries: size,
            erased: self.erased,
            root: self.tree.root(),
            head,
            keys: self.keys,
            restores: self.restores,
        })
    }

    fn is_next(&self, entry: &Entry) -> bool {
        entry.version == ENTRY_VERSION && entry.seq == self.tree.size() && entry.is_sound(&self.origin)
    }

    fn diagnose(&mut self, stranger: Option<&Entry>) -> Result<(), Damage> {
        self.diagnosis = Some(Diagnosis::new(&self.origin, self.tree.size(), stranger));
        Ok(())
    }

    fn checkpoint_is_due(&self) -> bool {
        let size = self.tree.size();
        size > self.signed_size && (size.is_multiple_of(CHECKPOINT_INTERVAL) || self.successor.is_some())
    }

    fn push_entry(&mut self, entry: &Entry) -> Result<(), Damage> {
        let seq = entry.seq;
        if self.checkpoint_is_due() || self.promised_size.is_some() {
            return Err(Damage::BadCheckpoint { size: self.promised_size.unwrap_or(seq) });
        }
        if entry.content.is_none() {
            if kind::is_permanent(&entry.kind) {
                return Err(Damage::BodyRemoved { seq });
            }
            self.missing.insert(seq);
            self.erased += 1;
        }
        let (kind, understood) = match &*entry.kind {
            kind::KEY => (kind::KEY, self.note_key(entry)),
            kind::ERASURE => (kind::ERASURE, self.note_erasure(entry)),
            kind::RESTORE => (kind::RESTORE, self.note_restore(entry)),
            _ => ("", Some(())),
        };
        if self.keys.is_empty() {
            return Err(Damage::Invalid { seq, kind: kind::KEY });
        }
        if understood.is_none() {
            self.invalid.get_or_insert(Damage::Invalid { seq, kind });
        }
        self.tree.push(entry.leaf_hash);
        self.last_leaf = entry.leaf_hash;
        let mut earlier = self.earlier.iter().map(SignedCheckpoint::checkpoint);
        if earlier.any(|it| it.size == seq + 1 && it.origin == self.origin && it.root != self.tree.root()) {
            self.invalid.get_or_insert(Damage::Forked { size: seq + 1 });
        }
        Ok(())
    }

    fn note_key(&mut self, entry: &Entry) -> Option<()> {
        let KeyBody { key } = parse_body(entry).filter(|body: &KeyBody| body.key.name() == self.origin)?;
        let used = KeyUse { seq: entry.seq, key };
        if self.keys.is_empty() {
            self.keys.push(used);
        } else {
            self.successor = Some(used);
        }
        Some(())
    }

    fn note_erasure(&mut self, entry: &Entry) -> Option<()> {
        let mut floor = 0;
        for (first, last) in parse_body::<ErasureBody>(entry)?.ranges {
            if first < floor || last < first || last >= entry.seq {
                return None;
            }
            self.missing.account_for(first, last);
            floor = last + 1;
        }
        Some(())
    }

    fn note_restore(&mut self, entry: &Entry) -> Option<()> {
        self.restores.push(Restored { seq: entry.seq, time_ms: entry.time_ms, body: parse_body(entry)? });
        Some(())
    }

    fn push_checkpoint(&mut self, note: &str) -> Result<(), Damage> {
        let size = self.tree.size();
        let bad = Damage::BadCheckpoint { size };
        let note = SignedCheckpoint::parse_exact(note).ok_or(bad.clone())?;
        let claim = note.checkpoint();
        let key = self.keys.last().map(|used| &used.key);
        let signed = key.is_some_and(|key| claim.origin == self.origin && note.is_signed_by(key));
        // A checkpoint beyond a gap may be by a key whose entry was in the gap.
        if claim.size > size && (signed || key.is_none_or(|key| note.signature_of(key).is_none())) {
            self.promised_size = self.promised_size.max(Some(claim.size));
            return Ok(());
        }
        if claim.size == size && claim.root != self.tree.root() && size > self.signed_size {
            // The edit may have been to a `key` entry, and then no signature can match.
            if signed || key.is_some_and(|key| note.signature_of(key).is_none()) {
                return Err(Damage::Rewritten { first: self.signed_size, last: size - 1 });
            }
        }
        if signed && claim.size < size && !claim.interim {
            return Err(Damage::Inserted { seq: claim.size });
        }
        let in_place = claim.size == size && self.head.is_none() && claim.interim == self.checkpoint_is_due();
        if !(signed && in_place && claim.root == self.tree.root()) {
            return Err(bad);
        }
        self.signed_size = size;
        self.keys.extend(self.successor.take());
        if !claim.interim {
            self.head = Some(note);
        }
        self.invalid.take().map_or(Ok(()), Err)
    }
}

fn parse_body<T: DeserializeOwned>(entry: &Entry) -> Option<T> {
    serde_json::from_str(entry.body()?).ok()
}
