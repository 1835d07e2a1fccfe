//! One entry of the record, and the envelope that is its Merkle leaf.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::{Hash, tree};

/// An entry as it is stored. Nothing here is trusted until a [`crate::Verifier`] has seen it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub version: u8,
    pub seq: u64,
    /// Milliseconds since the Unix epoch.
    pub time_ms: i64,
    pub kind: Cow<'a, str>,
    /// A keyed pseudonym of the session key, or empty.
    pub session: Cow<'a, str>,
    pub body_hash: Hash,
    /// Redundant, so that a verifier can tell which entry was edited.
    pub leaf_hash: Hash,
    /// `None` once erased.
    pub content: Option<Content<'a>>,
}

impl Entry<'_> {
    /// The body's JSON text, unless it was erased.
    pub fn body(&self) -> Option<&str> {
        self.content.as_ref().map(|content| &*content.body)
    }

    /// The leaf's bytes, in the log named `origin`.
    pub fn envelope(&self, origin: &str) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(192);
        let text = |bytes: &mut Vec<u8>, text: &str| {
            bytes.extend((text.len() as u32).to_be_bytes());
            bytes.extend(text.as_bytes());
        };
        bytes.push(self.version);
        text(&mut bytes, origin);
        bytes.extend(self.seq.to_be_bytes());
        bytes.extend(self.time_ms.to_be_bytes());
        text(&mut bytes, &self.kind);
        text(&mut bytes, &self.session);
        bytes.extend(self.body_hash);
        bytes
    }

    /// What `leaf_hash` should be.
    pub fn compute_leaf_hash(&self, origin: &str) -> Hash {
        tree::leaf_hash(&self.envelope(origin))
    }

    /// Whether its hashes are those of its envelope and its body.
    pub(crate) fn is_sound(&self, origin: &str) -> bool {
        self.compute_leaf_hash(origin) == self.leaf_hash
            && self.content.as_ref().is_none_or(|content| content.hash() == self.body_hash)
    }

    pub fn into_owned(self) -> Entry<'static> {
        Entry {
            kind: self.kind.into_owned().into(),
            session: self.session.into_owned().into(),
            content: self
                .content
                .map(|Content { salt, body }| Content { salt, body: body.into_owned().into() }),
            ..self
        }
    }
}

/// The erasable part of an entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content<'a> {
    pub salt: Salt,
    /// A JSON object on one line.
    pub body: Cow<'a, str>,
}

impl Content<'_> {
    pub fn hash(&self) -> Hash {
        Sha256::new().chain_update(self.salt).chain_update(self.body.as_bytes()).finalize().into()
    }
}

/// Keeps an erased body from being guessed from its hash.
pub type Salt = [u8; 16];

/// The envelope layout that this code writes and reads.
pub const ENTRY_VERSION: u8 = 1;

/// Leaves room above the largest call that a door accepts, and bounds a verifier's memory.
pub const MAX_BODY_BYTES: usize = 48 << 20;
