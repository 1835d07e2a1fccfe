//! This machine's place in a team: its hub, and the profile that the hub has signed for it.

use std::fs;
use std::io::{self, ErrorKind};

use creel_record::{PublicKey, SigningKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Home, LoadError, replace_file};

/// It is stored, so fields may be added but not changed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub url: String,
    /// As the invite named it.
    pub hub_key: PublicKey,
    /// PEM certificates that the hub's is checked against, in place of the system's.
    pub authority: Option<String>,
    pub token: String,
    pub joined: Timestamp,
    /// When the hub's latest copy of the record was begun, and its first entry. Earlier ones never go to the hub.
    pub copied_since: Timestamp,
    pub first: u64,
    pub profile: SignedProfile,
}

/// It is stored, so fields may be added but not changed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SignedProfile {
    pub host: String,
    pub group: String,
    pub version: i64,
    pub text: String,
    signature: String,
}

impl SignedProfile {
    pub fn new(host: String, group: String, version: i64, text: String, key: &SigningKey) -> Self {
        let unsigned = Self { host, group, version, text, signature: String::new() };
        Self { signature: key.attest(&unsigned.claim()), ..unsigned }
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        key.attests(&self.claim(), &self.signature)
    }

    fn claim(&self) -> String {
        json!(["profile", self.host, self.group, self.version, self.text]).to_string()
    }
}

impl Membership {
    pub fn read(home: &Home) -> Result<Option<Self>, LoadError> {
        let path = home.membership();
        let unreadable = |cause: String| LoadError::Unreadable { path: path.clone(), cause };
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| unreadable(error.to_string()))?,
        };
        let is_signed = |own: &Self| own.profile.is_signed_by(&own.hub_key);
        let edited =
            || unreadable("it is not as the hub signed it; run `creel leave --force`, and join again".into());
        serde_json::from_slice(&bytes).ok().filter(is_signed).map(Some).ok_or_else(edited)
    }

    pub fn write(&self, home: &Home) -> io::Result<()> {
        replace_file(&home.membership(), format!("{:#}\n", json!(self)).as_bytes())
    }

    /// Whether it is this hub's for this host, and newer than the one in force.
    pub fn would_take(&self, offered: &SignedProfile) -> bool {
        offered.is_signed_by(&self.hub_key)
            && offered.host == self.profile.host
            && offered.version > self.profile.version
    }
}
