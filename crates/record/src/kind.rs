//! The kinds of entry that the format itself gives a meaning to, and their bodies.
//!
//! Any other kind is opaque to a verifier. Bodies may gain fields.

use serde::{Deserialize, Serialize};

use crate::{PublicKey, SignedCheckpoint};

pub const KEY: &str = "key";
pub const ERASURE: &str = "erasure";
pub const RESTORE: &str = "restore";
pub const POLICY: &str = "policy";

/// Whether only the record's own upkeep may write this kind.
pub fn is_reserved(kind: &str) -> bool {
    matches!(kind, KEY | ERASURE | RESTORE)
}

/// Whether bodies of this kind are never erased, because verifying or replaying needs them.
pub fn is_permanent(kind: &str) -> bool {
    is_reserved(kind) || kind == POLICY
}

/// Names the key that signs from here on.
#[derive(Debug, Serialize, Deserialize)]
pub struct KeyBody {
    pub key: PublicKey,
}

/// Accounts for missing bodies. It never says whose they were.
#[derive(Debug, Serialize, Deserialize)]
pub struct ErasureBody {
    /// `age`, `session` or `sender`.
    pub by: String,
    /// First and last sequence numbers, ascending and without overlap.
    pub ranges: Vec<(u64, u64)>,
}

/// Says that the log went back to an earlier copy of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestoreBody {
    /// The backup's file name, or `None` if an older copy was found in the database's place.
    pub backup: Option<String>,
    /// The head of the copy.
    pub restored: SignedCheckpoint,
    /// The last known head of the history that was left behind.
    pub abandoned: Option<SignedCheckpoint>,
}
