//! What a host and its hub say to each other. Hosts of other versions speak it too, so fields may be added but not changed.

use anyhow::{Result, ensure};
use creel_guard::{Answer, Hold, Message, SignedProfile, TaskState};
use creel_policy::flow::Marks;
use creel_record::{PublicKey, SigningKey, Witness};
pub use creel_store::team::{Done, Received};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// How long the hub lets a request for orders wait. Proxies often give up after a minute.
pub(super) const WAIT_SECONDS: u64 = 50;
/// In one report.
pub(super) const MAX_HOLDS: usize = 200;

/// An answer that only the pinned key can have given, and only to this request.
#[derive(Serialize, Deserialize)]
pub(super) struct Sealed {
    text: String,
    signature: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Knock {
    pub(super) invite: String,
    pub(super) nonce: String,
}

#[derive(Serialize, Deserialize)]
pub struct Invitation {
    pub group: String,
    pub profile: String,
}

#[derive(Serialize, Deserialize)]
pub struct Joining {
    pub invite: String,
    /// The host makes it, so that it can ask again if the answer is lost.
    pub token: String,
    pub name: String,
    pub start: Witness,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub is_guarded: bool,
    /// Of the profile in force, or 0.
    pub version: i64,
    /// The SHA-256 of its text.
    #[serde(with = "hex")]
    pub digest: Vec<u8>,
    pub details: Details,
    pub holds: Vec<Hold>,
    /// By the host's clock, as its holds' times are.
    pub time: Option<Timestamp>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub creel: String,
    pub only_observes: bool,
    pub is_confined: bool,
    pub clients: Vec<String>,
    pub problems: Vec<String>,
    /// Where its home and its clients are, if it shares its calls. A replay needs them.
    pub places: Option<creel_effects::Places>,
    /// Their roles.
    pub helpers: Vec<String>,
}

/// The hub answers once it has something that this does not show.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Asking {
    pub nonce: String,
    /// The newest profile that the host has been offered.
    pub version: i64,
    pub is_quarantined: bool,
    pub done: Vec<Done>,
}

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub profile: Option<SignedProfile>,
    pub quarantine: Option<Quarantine>,
    /// Each with its id, and the host that sent it. The text is an [`Order`], unless the hub is newer.
    pub orders: Vec<(i64, Option<String>, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct Quarantine {
    pub by: String,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Order {
    Answer { hold: String, answer: Answer, task: Option<String> },
    Letter(Letter),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    pub(super) to: String,
    pub(super) letter: Letter,
}

/// From one host to another. Each id is the one on the host that sent the task or the message.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Letter {
    Task { id: String, role: String, text: String, depth: u8, marks: Marks, expires: Timestamp },
    Cancel { id: String },
    Reply { id: String, state: TaskState, reply: String, problem: Option<String> },
    Message(Box<Message>),
    Receipt { id: String, problem: Option<String> },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Peer {
    pub(crate) host: String,
    pub(crate) seen: Timestamp,
    pub(crate) helpers: Vec<String>,
}

impl Sealed {
    pub(super) fn new(key: &SigningKey, nonce: &str, answer: &impl Serialize) -> Self {
        let text = json!(answer).to_string();
        Self { signature: key.attest(&Self::claim(nonce, &text)), text }
    }

    pub(super) fn open<T: DeserializeOwned>(self, key: &PublicKey, nonce: &str) -> Result<T> {
        let is_own = key.attests(&Self::claim(nonce, &self.text), &self.signature);
        ensure!(
            is_own,
            "the answer is not signed with the hub's key, so it was ignored; another server has that address"
        );
        Ok(serde_json::from_str(&self.text)?)
    }

    fn claim(nonce: &str, text: &str) -> String {
        format!("answer {}\n{text}", json!(nonce))
    }
}

impl Letter {
    pub(super) fn id(&self) -> &str {
        match self {
            Self::Task { id, .. }
            | Self::Cancel { id }
            | Self::Reply { id, .. }
            | Self::Receipt { id, .. } => id,
            Self::Message(message) => &message.id,
        }
    }

    /// What tells it from all others between two hosts, and the same of the letter that it follows.
    pub(super) fn keys(&self) -> (String, Option<String>) {
        let (own, earlier) = match self {
            Self::Task { .. } => ("task", None),
            Self::Cancel { .. } => ("cancel", Some("task")),
            Self::Reply { .. } => ("reply", Some("task")),
            Self::Message(_) => ("message", None),
            Self::Receipt { .. } => ("receipt", Some("message")),
        };
        let key = |kind: &str| format!("{kind} {}", self.id());
        (key(own), earlier.map(key))
    }
}
