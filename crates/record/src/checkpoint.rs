//! C2SP checkpoints, in signed notes.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::Hash;
use crate::key::{KeyId, PublicKey, SigningKey, is_name};

/// A claim that the log `origin` had this root at this size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    pub root: Hash,
    /// Kept inside the log, and so never proof that the log ends here.
    pub interim: bool,
}

impl Checkpoint {
    pub fn sign(self, key: &SigningKey) -> SignedCheckpoint {
        SignedCheckpoint { checkpoint: self, signatures: Vec::new() }.countersigned(key)
    }

    fn text(&self) -> String {
        let extension = if self.interim { "interim\n" } else { "" };
        format!("{}\n{}\n{}\n{extension}", self.origin, self.size, BASE64_STANDARD.encode(self.root))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.split('\n');
        let checkpoint = Self {
            origin: lines.next().filter(|origin| is_name(origin))?.to_owned(),
            size: lines.next()?.parse().ok().filter(|size| (1..=i64::MAX as u64).contains(size))?,
            root: BASE64_STANDARD.decode(lines.next()?).ok()?.try_into().ok()?,
            interim: lines.next().is_some(),
        };
        (checkpoint.text().strip_suffix('\n') == Some(text)).then_some(checkpoint)
    }
}

/// A checkpoint with its signatures, which parsing does not check. Displays as the note.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SignedCheckpoint {
    checkpoint: Checkpoint,
    signatures: Vec<Signature>,
}

impl SignedCheckpoint {
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// With one more signature.
    pub fn countersigned(mut self, key: &SigningKey) -> Self {
        let (public, bytes) = (key.public(), key.sign(&self.checkpoint.text()));
        self.signatures.push(Signature { name: public.name().to_owned(), id: public.id(), bytes });
        self
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        self.signature_of(key).is_some_and(|signature| key.verifies(&self.checkpoint.text(), signature))
    }

    /// The signature that claims to be by `key`.
    pub(crate) fn signature_of(&self, key: &PublicKey) -> Option<&[u8]> {
        let id = key.id();
        let signature = self.signatures.iter().find(|it| it.id == id && it.name == key.name())?;
        Some(&signature.bytes)
    }

    /// Reads a note from inside a log, where no byte may be spare.
    pub(crate) fn parse_exact(note: &str) -> Option<Self> {
        note.parse().ok().filter(|parsed: &Self| parsed.signatures.len() == 1 && parsed.to_string() == note)
    }
}

impl fmt::Display for SignedCheckpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.checkpoint.text())?;
        self.signatures.iter().try_for_each(|Signature { name, id, bytes }| {
            writeln!(f, "— {name} {}", BASE64_STANDARD.encode([&id[..], bytes].concat()))
        })
    }
}

impl FromStr for SignedCheckpoint {
    type Err = MalformedCheckpoint;

    /// Forgives what mail and editors do to a note: CRLF, a byte order mark, space around it.
    fn from_str(note: &str) -> Result<Self, MalformedCheckpoint> {
        if note.len() > MAX_NOTE_BYTES {
            return Err(MalformedCheckpoint);
        }
        let note = note.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
        let (text, signatures) = note.split_once("\n\n").ok_or(MalformedCheckpoint)?;
        let checkpoint = Checkpoint::parse(text).ok_or(MalformedCheckpoint)?;
        let signatures = signatures.split('\n').map(Signature::parse).collect::<Option<_>>();
        Ok(Self { checkpoint, signatures: signatures.ok_or(MalformedCheckpoint)? })
    }
}

impl TryFrom<String> for SignedCheckpoint {
    type Error = MalformedCheckpoint;

    fn try_from(note: String) -> Result<Self, MalformedCheckpoint> {
        note.parse()
    }
}

impl From<SignedCheckpoint> for String {
    fn from(note: SignedCheckpoint) -> Self {
        note.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Signature {
    name: String,
    id: KeyId,
    bytes: Vec<u8>,
}

impl Signature {
    fn parse(line: &str) -> Option<Self> {
        let (name, encoded) = line.strip_prefix("— ")?.split_once(' ')?;
        let decoded = BASE64_STANDARD.decode(encoded).ok()?;
        let (id, bytes) = decoded.split_first_chunk()?;
        is_name(name).then(|| Self { name: name.to_owned(), id: *id, bytes: bytes.to_vec() })
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a signed checkpoint: expected the text that `creel checkpoint` prints")]
pub struct MalformedCheckpoint;

/// A log keeps an interim checkpoint at every multiple of this size.
pub const CHECKPOINT_INTERVAL: u64 = 128;

/// Room for hundreds of witnesses' signatures.
const MAX_NOTE_BYTES: usize = 64 << 10;
