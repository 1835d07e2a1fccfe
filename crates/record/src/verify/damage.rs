//! What can be wrong with a log.

/// The first fault that a verifier found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("entry {seq} was edited")]
    Edited { seq: u64 },
    #[error("entry {seq} was removed")]
    Removed { seq: u64 },
    #[error("an entry was inserted at {seq}")]
    Inserted { seq: u64 },
    #[error("entry {seq} was reordered: it comes later than it was written")]
    Reordered { seq: u64 },
    #[error("the tail was cut at entry {seq}: {}", cut_evidence(*signed))]
    Cut {
        seq: u64,
        /// How many entries a checkpoint says there were.
        signed: Option<u64>,
    },
    #[error("an entry from {first} to {last} was edited and its hashes recomputed: the signed root differs")]
    Rewritten { first: u64, last: u64 },
    #[error("the body of entry {seq} was removed, and no erasure accounts for it")]
    BodyRemoved { seq: u64 },
    #[error("entry {seq} is not a valid `{kind}` entry")]
    Invalid { seq: u64, kind: &'static str },
    #[error("entry {seq} has format version {version}: it was edited, or needs a newer Creel")]
    UnknownVersion { seq: u64, version: u8 },
    #[error("the checkpoint after {size} entries is missing, misplaced or not signed by the record's key")]
    BadCheckpoint { size: u64 },
    #[error("the first {size} entries are not the ones that the earlier checkpoint signed")]
    Forked { size: u64 },
    #[error("the earlier checkpoint is not from this record: it names another log, or another key signed it")]
    ForeignCheckpoint,
    #[error("the trusted key never signed this record")]
    UntrustedKey,
}

impl Damage {
    /// The first entry that cannot be relied on, where there is one to name.
    pub fn seq(&self) -> Option<u64> {
        match *self {
            Self::Edited { seq }
            | Self::Removed { seq }
            | Self::Inserted { seq }
            | Self::Reordered { seq }
            | Self::Cut { seq, .. }
            | Self::Rewritten { first: seq, .. }
            | Self::BodyRemoved { seq }
            | Self::Invalid { seq, .. }
            | Self::UnknownVersion { seq, .. } => Some(seq),
            Self::BadCheckpoint { .. }
            | Self::Forked { .. }
            | Self::ForeignCheckpoint
            | Self::UntrustedKey => None,
        }
    }
}

fn cut_evidence(signed: Option<u64>) -> String {
    match signed {
        Some(size) => format!("a checkpoint shows that there were {size} entries"),
        None => "the closing checkpoint is missing".to_owned(),
    }
}
