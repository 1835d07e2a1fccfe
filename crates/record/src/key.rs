//! Ed25519 keys, named and written as C2SP signed notes have them.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A verifier key, written `NAME+ID+BASE64`. Its name is the log's origin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey {
    name: String,
    key: [u8; 32],
}

impl PublicKey {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn id(&self) -> KeyId {
        let digest = Sha256::new().chain_update(&self.name).chain_update([b'\n', ED25519]);
        let digest = digest.chain_update(self.key).finalize();
        [digest[0], digest[1], digest[2], digest[3]]
    }

    /// Whether `signature` is what [`SigningKey::attest`] gave for this text.
    pub fn attests(&self, text: &str, signature: &str) -> bool {
        BASE64_STANDARD
            .decode(signature)
            .is_ok_and(|signature| self.verifies(&[ATTESTED, text].concat(), &signature))
    }

    pub(crate) fn verifies(&self, text: &str, signature: &[u8]) -> bool {
        VerifyingKey::from_bytes(&self.key)
            .and_then(|key| key.verify_strict(text.as_bytes(), &Signature::from_slice(signature)?))
            .is_ok()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = BASE64_STANDARD.encode([&[ED25519][..], &self.key].concat());
        write!(f, "{}+{}+{key}", self.name, hex::encode(self.id()))
    }
}

impl FromStr for PublicKey {
    type Err = MalformedKey;

    fn from_str(text: &str) -> Result<Self, MalformedKey> {
        let (name, rest) = text.trim().split_once('+').ok_or(MalformedKey)?;
        let (id, key) = rest.split_once('+').ok_or(MalformedKey)?;
        let bytes = BASE64_STANDARD.decode(key).map_err(|_| MalformedKey)?;
        let key = bytes.strip_prefix(&[ED25519]).and_then(|key| key.try_into().ok()).ok_or(MalformedKey)?;
        let key = Self { name: name.to_owned(), key };
        (is_name(name) && hex::encode(key.id()) == id).then_some(key).ok_or(MalformedKey)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = MalformedKey;

    fn try_from(text: String) -> Result<Self, MalformedKey> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

/// The private half.
#[derive(Clone)]
pub struct SigningKey {
    secret: ed25519_dalek::SigningKey,
    public: PublicKey,
}

impl SigningKey {
    pub fn from_seed(origin: &str, seed: &[u8; 32]) -> Self {
        let secret = ed25519_dalek::SigningKey::from_bytes(seed);
        let public = PublicKey { name: origin.to_owned(), key: secret.verifying_key().to_bytes() };
        Self { secret, public }
    }

    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    /// A signature on a text that is no checkpoint.
    pub fn attest(&self, text: &str) -> String {
        BASE64_STANDARD.encode(self.sign(&[ATTESTED, text].concat()))
    }

    pub(crate) fn sign(&self, text: &str) -> Vec<u8> {
        self.secret.sign(text.as_bytes()).to_bytes().to_vec()
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a public key: expected NAME+ID+BASE64, as `creel key show` prints it")]
pub struct MalformedKey;

pub(crate) type KeyId = [u8; 4];

pub(crate) fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == '+' || c.is_whitespace() || c.is_control())
}

/// The signature type's number in a signed note.
const ED25519: u8 = 1;

/// No checkpoint starts so, since a log's name has no space.
const ATTESTED: &str = "Creel attests\n";
