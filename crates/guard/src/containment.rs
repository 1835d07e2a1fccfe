//! Restraints on a session with its subagents, or on the whole machine.

use std::collections::BTreeMap;
use std::fmt;

use creel_policy::{Call, Restraint};
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::entries::{body, kind};
use crate::hold::from_now;
use crate::{Event, Guard, Trace};

const SPACE: &str = "containment";

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Containment {
    /// With none, it binds the machine.
    pub session: Option<String>,
    pub restraint: Restraint,
    pub by: String,
    /// The way that it came, such as `cli`.
    pub via: String,
    pub reason: Option<String>,
    pub since: Timestamp,
    /// With none, it stands until it is lifted.
    pub until: Option<Timestamp>,
}

pub(crate) struct Containments(RwLock<BTreeMap<String, Containment>>);

impl Containment {
    pub fn new(
        session: Option<String>,
        restraint: Restraint,
        by: impl Into<String>,
        via: impl Into<String>,
        reason: Option<String>,
    ) -> Self {
        let reason = reason.map(|reason| creel_record::redact_text(reason.trim()).into_owned());
        let reason = reason.filter(|reason| !reason.is_empty());
        Self {
            session,
            restraint,
            by: by.into(),
            via: via.into(),
            reason,
            since: Timestamp::now(),
            until: None,
        }
    }

    /// One that was set from the conversation must not take the place of one that was not, nor any that of the hub's.
    fn key(&self) -> String {
        json!([self.session, self.restraint, self.is_from_conversation(), self.is_from_hub()]).to_string()
    }

    pub fn is_from_hub(&self) -> bool {
        self.via == crate::Answer::HUB
    }

    pub fn is_from_conversation(&self) -> bool {
        self.via == "chat"
    }

    fn stands(&self) -> bool {
        self.until.is_none_or(|until| until > Timestamp::now())
    }

    fn entry(&self, batch: &mut Batch, action: &str, by: &str, via: &str) {
        let Self { session, restraint, reason, until, .. } = self;
        let entry = json!({
            "session": session, "restraint": restraint, "action": action, "by": by, "via": via,
            "reason": reason.as_ref().filter(|_| action == "set"), "until": until.filter(|_| action == "set"),
        });
        batch.entry(kind::CONTAINMENT, session.as_deref(), body(entry));
    }
}

/// Sentences for a person.
impl fmt::Display for Containment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { session, restraint, by, reason, until, .. } = self;
        let (what, undo) = match session {
            Some(session) => (format!("Session {session}"), format!("creel session lift {session}")),
            None if self.is_from_hub() => ("This machine".into(), "creel hub quarantine HOST --lift".into()),
            None => ("This machine".into(), "creel quarantine --lift".into()),
        };
        let left = until.map(|until| {
            format!(" for {} more minutes", until.duration_since(Timestamp::now()).as_mins() + 1)
        });
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        write!(
            f,
            "{what} is {}{}, by {by}{reason}. `{undo}` ends that.",
            restraint.name(),
            left.unwrap_or_default()
        )
    }
}

impl Containments {
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(RwLock::new(crate::stored::all(recorder, SPACE)?)))
    }
}

impl Guard {
    /// Gives the number of commands that it stopped. It holds at once, even if it cannot be recorded.
    pub fn contain(&self, containment: Containment) -> Result<usize> {
        let mut batch = Batch::new();
        containment.entry(&mut batch, "set", &containment.by, &containment.via);
        batch.put(SPACE, &containment.key(), json!(containment).to_string());
        let mut all = self.containments.0.write();
        all.insert(containment.key(), containment.clone());
        let recorded = self.recorder().commit(batch);
        drop(all);
        let binds = |session: Option<&str>| {
            let own = containment.session.as_ref();
            own.is_none_or(|own| self.sessions.lineage(session).contains(own))
        };
        let stopped = if containment.restraint.stops_commands() { self.running.stop(binds) } else { 0 };
        self.listeners.tell(&Event::Contained);
        recorded?;
        if containment.restraint.stops_commands() {
            self.holds.withdraw(self.recorder(), |hold| binds(hold.session.as_deref()))?;
        }
        Ok(stopped)
    }

    /// Lifts all that were set on the session itself, or with `None` on the machine. The hub's is the hub's to lift.
    pub fn lift(&self, session: Option<&str>, by: &str, via: &str) -> Result<Vec<Containment>> {
        let has_hub = self.settings(|settings| settings.team.is_some());
        self.lift_some(
            |containment| {
                containment.session.as_deref() == session
                    && containment.stands()
                    && !(has_hub && containment.is_from_hub())
            },
            by,
            via,
        )
    }

    pub fn lift_some(
        &self,
        is_chosen: impl Fn(&Containment) -> bool,
        by: &str,
        via: &str,
    ) -> Result<Vec<Containment>> {
        let mut all = self.containments.0.write();
        let chosen: Vec<Containment> =
            all.values().filter(|containment| is_chosen(containment)).cloned().collect();
        if chosen.is_empty() {
            return Ok(chosen);
        }
        let mut batch = Batch::new();
        for containment in &chosen {
            containment.entry(&mut batch, "lifted", by, via);
            batch.delete(SPACE, &containment.key());
        }
        self.recorder().commit(batch)?;
        for containment in &chosen {
            all.remove(&containment.key());
            containment.session.iter().for_each(|session| self.pace.forget(session));
        }
        drop(all);
        self.listeners.tell(&Event::Contained);
        Ok(chosen)
    }

    /// Oldest first.
    pub fn containments(&self) -> Vec<Containment> {
        let mut standing: Vec<_> =
            self.containments.0.read().values().filter(|one| one.stands()).cloned().collect();
        standing.sort_by_key(|containment| containment.since);
        standing
    }

    /// The strictest that binds a session, its own or not.
    pub fn restraint(&self, session: Option<&str>) -> Option<Restraint> {
        self.containment_of(session).map(|containment| containment.restraint)
    }

    /// One that is stricter than what bound the call when it was judged. Its permit is then void.
    pub fn restraint_since(&self, call: &Call) -> Option<Restraint> {
        self.restraint(call.session.as_deref()).filter(|now| Some(*now) > call.restraint)
    }

    /// Whether the whole machine is bound so that no command may run.
    pub fn is_quarantined(&self) -> bool {
        self.restraint(None).is_some_and(Restraint::stops_commands)
    }

    /// What sets [`Guard::restraint`].
    pub fn containment_of(&self, session: Option<&str>) -> Option<Containment> {
        let all = self.containments.0.read();
        let lineage = if all.is_empty() { return None } else { self.sessions.lineage(session) };
        let of = |session: Option<&String>| {
            let start = format!("[{},", json!(session));
            all.range(start.clone()..).take_while(move |(key, _)| key.starts_with(&start)).map(|(_, one)| one)
        };
        lineage
            .iter()
            .map(Some)
            .chain([None])
            .flat_map(of)
            .filter(|one| one.stands())
            .max_by_key(|one| one.restraint)
            .cloned()
    }

    /// Counts the call, and gives what binds it.
    pub(crate) fn restrain(&self, call: &Call, trace: &Trace) -> Result<Option<Restraint>> {
        // A wrapped Gateway must reach its model, or nobody could be told of the quarantine.
        if call.wants.is_some() && call.session.is_none() {
            return Ok(None);
        }
        let restraint = self.restraint(call.session.as_deref());
        let is_counted =
            call.wants.is_none() && trace.job.is_none() && restraint < Some(Restraint::RateLimited);
        let passed =
            self.settings(|settings| is_counted.then(|| self.pace.count(call, &settings.containment))?);
        let Some(reason) = passed else { return Ok(restraint) };
        let paused = Containment::new(
            call.session.clone(),
            Restraint::RateLimited,
            "creel",
            "rate limit",
            Some(reason),
        );
        let until = Some(from_now(self.settings(|settings| settings.containment.per)));
        self.contain(Containment { until, ..paused }).map(|_| Some(Restraint::RateLimited))
    }

    pub(crate) fn lift_what_is_over(&self) -> Result<()> {
        self.lift_some(|containment| !containment.stands(), "creel", "time").map(drop)
    }
}
