//! Who has spoken in a session, which decides from where it may be read.

use std::collections::BTreeMap;

use creel_record::Entry;
use serde::{Deserialize, Serialize};

use super::body::Body;
use super::sessions::name;

/// One person has an account on a few channels. More make a crowd.
const MAX_PEOPLE: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Audience {
    /// Each sender with its channel, and whether the client has taken it for its owner.
    people: BTreeMap<String, bool>,
    /// The owner has spoken under no name, as over the client's own API.
    has_operator: bool,
    /// A guest has spoken under no name, or one of a crowd.
    has_stranger: bool,
    has_group: bool,
    has_direct: bool,
    /// It has had the untrusted mark, at any time.
    pub was_untrusted: bool,
    /// The entry that ended its latest finished conversation, or 0.
    pub last_end: u64,
    /// No conversation has begun since.
    pub is_over: bool,
}

/// Who is behind a prompt or a call.
#[derive(Clone, Copy)]
pub struct Speaker<'a> {
    pub sender: Option<&'a str>,
    pub channel: Option<&'a str>,
    pub is_owner: bool,
    pub is_group: bool,
}

impl Audience {
    pub fn meet(&mut self, Speaker { sender, channel, is_owner, is_group }: Speaker<'_>) {
        self.has_group |= is_group;
        self.has_direct |= !is_group && sender.is_some();
        let Some(sender) = sender else { return self.has_operator |= is_owner };
        let person = format!("{} {sender}", channel.unwrap_or_default());
        if self.people.len() < MAX_PEOPLE || self.people.contains_key(&person) {
            *self.people.entry(person).or_default() |= is_owner;
        } else {
            self.has_stranger = true;
        }
    }

    pub(super) fn add(&mut self, entry: &Entry, body: &Body) {
        match &*entry.kind {
            "end" => (self.last_end, self.is_over) = (entry.seq, true),
            "mark" => self.was_untrusted |= body.mark == "untrusted" || body.mark == "injected",
            "prompt" | "decision" => {
                let (sender, is_owner) = (name(&body.sender), body.owner == true);
                let is_typed = body.trigger == "user" && body.from.is_null() && body.is_internal.is_null();
                self.has_stranger |= is_typed && sender.is_none() && body.owner == false;
                self.is_over = false;
                self.meet(Speaker {
                    sender,
                    channel: name(&body.channel),
                    is_owner,
                    is_group: body.is_group == true,
                });
            }
            _ => {}
        }
    }

    pub fn has_guest(&self) -> bool {
        self.has_stranger || self.people.values().any(|is_owner| !is_owner)
    }

    /// A group's chat, and nobody's private one.
    pub fn is_group(&self) -> bool {
        self.has_group && !self.has_direct
    }

    /// Only owners speak in it, or only one guest.
    pub fn is_private(&self) -> bool {
        let is_alone = self.people.len() == 1 && !self.has_operator && !self.has_stranger;
        !self.has_group && (is_alone || !self.has_guest())
    }

    /// Whether both are private, and the same person's. What no sender has spoken in is the owner's.
    pub fn is_kindred(&self, other: &Self) -> bool {
        let is_nameless = self.people.is_empty() || other.people.is_empty();
        self.is_private()
            && other.is_private()
            && self.has_guest() == other.has_guest()
            && (is_nameless || self.people.keys().eq(other.people.keys()))
    }
}
