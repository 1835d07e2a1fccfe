//! What a caller asks to have written, and its checked and salted form.

use creel_record::{Content, ENTRY_VERSION, Entry, Hash, MAX_BODY_BYTES, kind};
use serde::Serialize;
use serde::de::IgnoredAny;

use crate::error::{Error, Result};
use crate::keys::{Hasher, random};

/// Entries and changes of state that are written together or not at all.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    entries: Vec<Draft>,
    changes: Vec<Change>,
}

impl Batch {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an entry. `body` is a JSON object, already redacted.
    pub fn entry(&mut self, kind: &str, session_key: Option<&str>, body: impl Into<String>) -> &mut Self {
        self.entry_at(now_ms(), kind, session_key, body)
    }

    /// As [`Self::entry`], with a time in Unix milliseconds that is not the present.
    pub fn entry_at(
        &mut self,
        time_ms: i64,
        kind: &str,
        session_key: Option<&str>,
        body: impl Into<String>,
    ) -> &mut Self {
        self.entries.push(Draft {
            time_ms,
            kind: kind.into(),
            session_key: session_key.map(Into::into),
            body: body.into(),
        });
        self
    }

    pub fn put(&mut self, space: &str, key: &str, value: impl Into<String>) -> &mut Self {
        self.changes.push(Change::Put { space: space.into(), key: key.into(), value: value.into() });
        self
    }

    pub fn delete(&mut self, space: &str, key: &str) -> &mut Self {
        self.changes.push(Change::Delete { space: space.into(), key: key.into() });
        self
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.changes.is_empty()
    }

    /// Runs on the caller's thread, so that a bad batch fails alone and hashing is not serialised.
    pub(crate) fn seal(self, hasher: &Hasher) -> Result<Sealed> {
        if let Some(bytes) = self.changes.iter().map(Change::bytes).find(|bytes| *bytes > MAX_BODY_BYTES) {
            return Err(Error::TooLarge(bytes));
        }
        let entries = self.entries.into_iter().map(|draft| draft.seal(hasher)).collect::<Result<_>>()?;
        Ok(Sealed { entries, changes: self.changes })
    }
}

#[derive(Clone, Debug)]
struct Draft {
    time_ms: i64,
    kind: String,
    session_key: Option<String>,
    body: String,
}

impl Draft {
    fn seal(self, hasher: &Hasher) -> Result<Entry<'static>> {
        let Self { time_ms, kind, session_key, mut body } = self;
        if !(1..=MAX_KIND_BYTES).contains(&kind.len()) || kind::is_reserved(&kind) {
            return Err(Error::BadKind(kind));
        }
        if body.len() > MAX_BODY_BYTES {
            return Err(Error::TooLarge(body.len()));
        }
        if !body.trim_start().starts_with('{') || serde_json::from_str::<IgnoredAny>(&body).is_err() {
            return Err(Error::BadBody(kind));
        }
        // An export holds the hashed bytes inside one line. In valid JSON a line break is only spacing.
        if body.trim().len() < body.len() || memchr::memchr2(b'\n', b'\r', body.as_bytes()).is_some() {
            body = body.trim().replace(['\n', '\r'], " ");
        }
        unplaced_entry(time_ms, kind, session_key.map(|key| hasher.pseudonym(&key)).unwrap_or_default(), body)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    Put { space: String, key: String, value: String },
    Delete { space: String, key: String },
    ClearState,
    EraseBodies { first: u64, last: u64 },
}

impl Change {
    fn bytes(&self) -> usize {
        match self {
            Self::Put { space, key, value } => space.len() + key.len() + value.len(),
            Self::Delete { space, key } => space.len() + key.len(),
            Self::ClearState | Self::EraseBodies { .. } => 0,
        }
    }
}

/// A batch whose entries lack only their sequence numbers and leaf hashes.
#[derive(Default)]
pub(crate) struct Sealed {
    pub(crate) entries: Vec<Entry<'static>>,
    pub(crate) changes: Vec<Change>,
}

impl Sealed {
    /// One entry of a reserved kind, with the changes that it accounts for.
    pub(crate) fn upkeep(kind: &str, body: &impl Serialize, changes: Vec<Change>) -> Result<Self> {
        let body = serde_json::to_string(body).map_err(|_| Error::BadBody(kind.into()))?;
        Ok(Self { entries: vec![unplaced_entry(now_ms(), kind.into(), String::new(), body)?], changes })
    }

    /// Roughly the memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let entries = self.entries.iter().map(|entry| size_of::<Entry>() + entry.body().map_or(0, str::len));
        size_of::<Self>() + entries.chain(self.changes.iter().map(Change::bytes)).sum::<usize>()
    }
}

pub(crate) fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub(crate) fn unplaced_entry(
    time_ms: i64,
    kind: String,
    session: String,
    body: String,
) -> Result<Entry<'static>> {
    let content = Content { salt: random()?, body: body.into() };
    Ok(Entry {
        version: ENTRY_VERSION,
        seq: 0,
        time_ms,
        kind: kind.into(),
        session: session.into(),
        body_hash: content.hash(),
        leaf_hash: Hash::default(),
        content: Some(content),
    })
}

/// A kind is a word, and stays in the envelope for ever.
const MAX_KIND_BYTES: usize = 64;
