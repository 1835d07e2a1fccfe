//! Secrets of 256 random bits. None can be guessed, so a plain hash is enough to keep them by.

use anyhow::{Result, anyhow};
use sha2::{Digest, Sha256};

/// The record's redaction knows this shape.
pub(crate) fn generate() -> Result<String> {
    Ok(format!("creel_{}", random_hex::<32>()?))
}

pub(crate) fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
    Ok(hex::encode(bytes))
}

/// Only hashes are compared, so the time that it takes tells nothing of a secret.
pub(crate) fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret.trim()))
}
