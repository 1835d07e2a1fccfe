//! Messages from one session to another. Each change of state is on disk, with its entry, before it counts.

use std::collections::HashMap;
use std::time::Duration;

use creel_policy::Call;
use creel_policy::flow::{Mark, Marks, screen};
use creel_policy::helper::is_name;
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
const MAX_KEY_BYTES: usize = 512;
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
    /// The recipient's machine, if that is another.
    #[serde(default)]
    pub host: Option<String>,
    /// The sender's machine, if that is another, and the message's id there.
    #[serde(default)]
    pub origin: Option<(String, String)>,
    /// Why another machine has not taken it.
    #[serde(default)]
    pub problem: Option<String>,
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
    Refused,
}

#[derive(Debug, thiserror::Error)]
pub enum MailError {
    #[error("agent messaging is off; the owner can set `messaging.enabled = true` in creel.toml")]
    Off,
    #[error("`to` names no other session that Creel knows; give a key that `list_sessions` shows")]
    NoRecipient,
    #[error("this machine has joined no hub, so it reaches no other; leave out `host`")]
    NoHub,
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
        let Self { id, from, to, state, decision, host, origin, problem, .. } = self;
        // The entry that has the text of one from elsewhere is on that machine.
        let (decision, text) = match origin {
            Some(_) => (None, Some(&self.text).filter(|_| *state == Delivery::Queued)),
            None => (Some(decision), None),
        };
        let entry = json!({
            "session": session, "id": id, "from": from, "to": to, "state": state, "decision": decision,
            "host": host, "text": text, "error": problem,
        });
        batch.entry(kind::MESSAGE, Some(session), body(entry)).put(SPACE, id, json!(self).to_string());
    }

    /// The session on this machine whose timeline has it.
    fn own_end(&self) -> &str {
        if self.origin.is_some() { &self.to } else { &self.from }
    }

    fn waits_for(&self, session: &str, host: Option<&String>) -> bool {
        self.to == session
            && self.host.as_ref() == host
            && self.state == Delivery::Queued
            && self.expires > Timestamp::now()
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
                message.store(&mut batch, message.own_end());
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
        messages.sort_by_key(|message| (message.sent, message.decision));
        messages
    }
}

impl Guard {
    /// Queues the message of a permitted call.
    pub fn send_message(&self, permit: Permit, call: &Call) -> std::result::Result<Message, MailError> {
        let [to, text, host] =
            ["to", "text", "host"].map(|name| call.params[name].as_str().unwrap_or_default().trim());
        let host = Some(host.to_owned()).filter(|host| !host.is_empty());
        let expires = from_now(self.ensure_sendable(text)?);
        let to = match &host {
            Some(_) if self.settings(|settings| settings.team.is_none()) => return Err(MailError::NoHub),
            Some(host) => (is_name(host) && (1..=MAX_KEY_BYTES).contains(&to.len())).then(|| to.to_owned()),
            None => self
                .recorder
                .index()
                .session(to)?
                .map(|to| to.key)
                .filter(|to| Some(to) != call.session.as_ref()),
        };
        let (from, to) = call.session.clone().zip(to).ok_or(MailError::NoRecipient)?;
        self.enqueue(Message {
            id: format!("m{:012x}", getrandom::u64().map_err(creel_store::Error::Random)? >> 16),
            marks: self.histories.of(Some(&from), None, None).marks,
            from,
            to,
            agent: call.agent.clone(),
            state: Delivery::Queued,
            text: text.into(),
            sent: Timestamp::now(),
            expires,
            host,
            origin: None,
            problem: None,
            sender: call.sender.clone(),
            decision: permit.decision(),
            run_id: None,
        })
    }

    /// Queues one that the machine `host` has sent. Of what that says, only its marks are believed. The same one is queued once.
    pub fn receive_message(&self, host: &str, sent: Message) -> std::result::Result<(), MailError> {
        let id = format!("m{}", self.task_id(&json!(["message", host, sent.id]).to_string()));
        if self.mail.0.lock().contains_key(&id) {
            return Ok(());
        }
        let expires = from_now(self.ensure_sendable(&sent.text)?).min(sent.expires);
        // The index knows of no session whose first prompt is yet to be written.
        self.recorder.flush()?;
        let to = self.recorder.index().session(&sent.to)?.ok_or(MailError::NoRecipient)?.key;
        let from = format!("{} on {host}", &sent.from[..sent.from.floor_char_boundary(MAX_KEY_BYTES)]);
        let mut marks = sent.marks.clone();
        marks.untrusted = Some(Mark::new(&format!("the machine {host}"), 0));
        let (state, origin) = (Delivery::Queued, Some((host.into(), sent.id.clone())));
        let (agent, sender, run_id, problem) = Default::default();
        let own = Message {
            id,
            from,
            to,
            marks,
            expires,
            state,
            origin,
            host: None,
            decision: 0,
            agent,
            sender,
            run_id,
            problem,
            ..sent
        };
        self.enqueue(own).map(drop)
    }

    /// What the machine `host` says has come of one that was sent to it. With a `problem`, it was refused.
    pub fn settle_message(&self, host: &str, id: &str, problem: Option<&str>) -> Result<()> {
        let (mut messages, mut batch) = (self.mail.0.lock(), Batch::new());
        let is_open = |one: &&Message| {
            one.host.as_deref() == Some(host) && matches!(one.state, Delivery::Queued | Delivery::Expired)
        };
        let Some(open) = messages.get(id).filter(is_open) else { return Ok(()) };
        let state = if problem.is_some() { Delivery::Refused } else { Delivery::Delivered };
        let settled =
            Message { state, problem: problem.map(crate::hold::shown), text: String::new(), ..open.clone() };
        settled.store(&mut batch, &settled.from);
        self.recorder.commit(batch)?;
        messages.insert(id.into(), settled);
        Ok(())
    }

    /// Those that go to another machine, or have come from one.
    pub fn travelling_messages(&self) -> Vec<Message> {
        let mut all: Vec<Message> = self
            .mail
            .0
            .lock()
            .values()
            .filter(|one| one.host.is_some() || one.origin.is_some())
            .map(|one| Message { sender: None, ..one.clone() })
            .collect();
        all.sort_by_key(|message| message.sent);
        all
    }

    /// Gives how long it may wait.
    fn ensure_sendable(&self, text: &str) -> std::result::Result<Duration, MailError> {
        match self.settings(|settings| settings.messaging) {
            settings if !settings.enabled => Err(MailError::Off),
            _ if !(1..=MAX_TEXT_BYTES).contains(&text.len()) => Err(MailError::Size),
            settings => Ok(settings.expire_after),
        }
    }

    fn enqueue(&self, mut message: Message) -> std::result::Result<Message, MailError> {
        if self.settings(|settings| settings.flow.screen) && screen(&message.text, true).is_some() {
            let mark = Some(Mark::new(&format!("the session {}", message.from), 0));
            message.marks.add(Marks { untrusted: mark.clone(), injected: mark, ..Marks::default() });
        }
        message.text = redact_text(&self.without_secrets(&message.text).unwrap_or(message.text)).into_owned();
        let (mut messages, mut batch) = (self.mail.0.lock(), Batch::new());
        let waiting = messages.values().filter(|other| other.waits_for(&message.to, message.host.as_ref()));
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
        message.store(&mut batch, message.own_end());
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
        let due = messages
            .values()
            .filter(|one| one.waits_for(session, None) && is_free(session) && is_free(&one.from));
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
