//! Entries, redaction, proofs and verification. `docs/record.md` describes the format.

mod checkpoint;
mod entry;
pub mod export;
mod key;
pub mod kind;
mod redact;
pub mod tree;
mod verify;
mod witness;

pub use checkpoint::{CHECKPOINT_INTERVAL, Checkpoint, MalformedCheckpoint, SignedCheckpoint};
pub use entry::{Content, ENTRY_VERSION, Entry, MAX_BODY_BYTES, Salt};
pub use key::{MalformedKey, PublicKey, SigningKey};
pub use redact::{redact_json, redact_settings, redact_text, secrets_in};
pub use verify::{Damage, Item, KeyUse, Report, Restored, Trust, Verifier};
pub use witness::Witness;

/// A SHA-256 digest.
pub type Hash = [u8; 32];
