//! Messages from one session to another. Each change of state is on disk, with its entry, before it counts.

use std::collections::HashMap;
use std::time::Duration;

use creel_policy::Call;
use creel_policy::flow::{Mark, Marks, screen};
use creel_record::redact_text;
use creel_store::{Batch, Erase, Recorder, Result};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::entries::{body, kind};
use crate::hold::from_now;
use crate::{Guard, Permit, Restraint, Said};

const SPACE: &str = "message";
const MAX_TEXT_BYTES: usize = 4 << 10;
/// From one sender, and from all, for one recipient.
const MAX_BETWEEN: usize = 10;
const MAX_WAITING: usize = 30;
/// Past it the oldest that no longer waits is forgotten, and with it its status.
const MAX_MESSAGES: usize = 256;
/// A client that lost the answer asks again within this.
const REPEAT_WITHIN: Duration = Duration::from_mins(5);

/// By id.
pub(crate) struct Mail(Mutex<HashMap<String, Message>>);

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Message {
    pub id: String,
    pub from: String,
    pub to: String,
    pub agent: Option<String>,
    pub state: Delivery,
    /// Redacted, and dropped when it `expires`.
    pub text: String,
    pub marks: Marks,
    pub sent: Timestamp,
    pub expires: Timestamp,
    sender: Option<String>,
    /// The entry that permitted it.
    decision: u64,
    /// The turn that it was put ahead of.
    run_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    Queued,
    Delivered,
    Expired,
}

#[derive(Debug, thiserror::Error)]
pub enum MailError {
    #[error("agent messaging is off; the owner can set `messaging.enabled = true` in creel.toml")]
    Off,
    #[error("`to` names no other session that Creel knows; give a key that `list_sessions` shows")]
    NoRecipient,
    #[error("a message is 1 to {MAX_TEXT_BYTES} bytes; put more in a file, and name that")]
    Size,
    #[error("too many messages wait already; send it once the recipient has had a prompt")]
    Full,
    #[error(transparent)]
    Store(#[from] creel_store::Error),
}

impl Message {
    /// With an entry in the timeline of `session`.
    fn store(&self, batch: &mut Batch, session: &str) {
        let Self { id, from, to, state, decision, .. } = self;
        let entry = json!({ "session": session, "id": id, "from": from, "to": to, "state": state, "decision": decision });
        batch.entry(kind::MESSAGE, Some(session), body(entry)).put(SPACE, id, json!(self).to_string());
    }

    fn waits_for(&self, session: &str) -> bool {
        self.to == session && self.state == Delivery::Queued && self.expires > Timestamp::now()
    }
}

impl Mail {
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(Mutex::new(crate::stored::all(recorder, SPACE)?)))
    }

    pub(crate) fn expire(&self, recorder: &Recorder) -> Result<()> {
        let (mut messages, mut batch) = (self.0.lock(), Batch::new());
        for message in
            messages.values_mut().filter(|one| !one.text.is_empty() && one.expires <= Timestamp::now())
        {
            (message.text, message.marks) = Default::default();
            if message.state == Delivery::Queued {
                message.state = Delivery::Expired;
                message.store(&mut batch, &message.from);
            } else {
                batch.put(SPACE, &message.id, json!(message).to_string());
            }
        }
        if batch.is_empty() { Ok(()) } else { recorder.commit_later(batch) }
    }

    pub(crate) fn erase(&self, batch: &mut Batch, selector: &Erase) {
        let is_chosen = |message: &Message| match selector {
            Erase::Session(key) => [&message.from, &message.to].contains(&key),
            Erase::Sender(id) => message.sender.as_ref() == Some(id),
            Erase::Before(time) => message.sent.as_millisecond() < *time,
        };
        self.0
            .lock()
            .extract_if(|_, message| is_chosen(message))
            .for_each(|(id, _)| _ = batch.delete(SPACE, &id));
    }

    /// Those that were put ahead of this turn, oldest first.
    fn of_turn(&self, session: &str, run_id: &str) -> Vec<Message> {
        let is_its = |one: &&Message| {
            one.to == session && one.run_id.as_deref() == Some(run_id) && !one.text.is_empty()
        };
        let mut messages: Vec<Message> = self.0.lock().values().filter(is_its).cloned().collect();
        messages.sort_by_key(|message| message.decision);
        messages
    }
}

impl Guard {
    /// Queues the message of a permitted call.
    pub fn send_message(&self, permit: Permit, call: &Call) -> std::result::Result<Message, MailError> {
        let (settings, screens) = self.settings(|settings| (settings.messaging, settings.flow.screen));
        let [to, text] = ["to", "text"].map(|name| call.params[name].as_str().unwrap_or_default().trim());
        if !settings.enabled {
            return Err(MailError::Off);
        }
        if !(1..=MAX_TEXT_BYTES).contains(&text.len()) {
            return Err(MailError::Size);
        }
        let (Some(from), Some(to)) = (call.session.clone(), self.recorder.index().session(to)?) else {
            return Err(MailError::NoRecipient);
        };
        if from == to.key {
            return Err(MailError::NoRecipient);
        }
        let mut marks = self.histories.of(Some(&from), None, None).marks;
        if screens && screen(text, true).is_some() {
            let mark = Some(Mark::new(&format!("the session {from}"), 0));
            marks.add(Marks { untrusted: mark.clone(), injected: mark, ..Marks::default() });
        }
        let message = Message {
            id: format!("m{:012x}", getrandom::u64().map_err(creel_store::Error::Random)? >> 16),
            from,
            to: to.key,
            agent: call.agent.clone(),
            state: Delivery::Queued,
            text: redact_text(&self.without_secrets(text).unwrap_or_else(|| text.into())).into_owned(),
            marks,
            sent: Timestamp::now(),
            expires: from_now(settings.expire_after),
            sender: call.sender.clone(),
            decision: permit.decision(),
            run_id: None,
        };
        let (mut messages, mut batch) = (self.mail.0.lock(), Batch::new());
        let waiting = messages.values().filter(|other| other.waits_for(&message.to));
        if waiting.clone().count() >= MAX_WAITING
            || waiting.filter(|other| other.from == message.from).count() >= MAX_BETWEEN
        {
            return Err(MailError::Full);
        }
        if messages.len() >= MAX_MESSAGES {
            let done = messages.values().filter(|other| other.state != Delivery::Queued);
            let oldest = done.min_by_key(|other| other.expires).ok_or(MailError::Full)?.id.clone();
            batch.delete(SPACE, &oldest);
            messages.remove(&oldest);
        }
        message.store(&mut batch, &message.from);
        self.recorder.commit(batch)?;
        messages.insert(message.id.clone(), message.clone());
        Ok(message)
    }

    pub fn message(&self, id: &str) -> Result<Option<Message>> {
        self.mail.expire(&self.recorder)?;
        Ok(self.mail.0.lock().get(id).cloned())
    }

    /// What goes ahead of this turn's prompt, and of no other. `None` while messaging is off.
    pub fn collect_messages(&self, session: &str, run_id: &str) -> Result<Option<Vec<Message>>> {
        if !self.current_rules()?.policy.settings.messaging.enabled {
            return Ok(None);
        }
        let is_free = |session: &str| self.restraint(Some(session)) <= Some(Restraint::ReadOnly);
        let (mut messages, mut batch) = (self.mail.0.lock(), Batch::new());
        let due =
            messages.values().filter(|one| one.waits_for(session) && is_free(session) && is_free(&one.from));
        let (state, expires) = (Delivery::Delivered, from_now(REPEAT_WITHIN));
        let due: Vec<_> =
            due.map(|one| Message { state, expires, run_id: Some(run_id.into()), ..one.clone() }).collect();
        if !due.is_empty() {
            due.iter().for_each(|message| message.store(&mut batch, session));
            self.recorder.commit(batch)?;
            messages.extend(due.into_iter().map(|message| (message.id.clone(), message)));
        }
        drop(messages);
        self.take_messages(session, run_id).map(Some)
    }

    /// The owner's prompt lowers marks, but the owner has not seen what came ahead of it.
    pub(crate) fn take_messages_again(&self, said: &Said) -> Result<()> {
        let (Some(session), Some(run_id)) = (&said.session, &said.run_id) else { return Ok(()) };
        self.take_replies(session, run_id)?;
        self.take_messages(session, run_id).map(drop)
    }

    fn take_messages(&self, session: &str, run_id: &str) -> Result<Vec<Message>> {
        let messages = self.mail.of_turn(session, run_id);
        if self.settings(|settings| settings.flow.track) {
            messages
                .iter()
                .try_for_each(|message| self.mark(session, message.marks.clone(), Batch::new()))?;
        }
        Ok(messages)
    }
}
