//! Entries, redaction, proofs and verification.
