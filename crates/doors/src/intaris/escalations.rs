//! Held calls whose clients poll. A client runs its call as soon as it reads an approval, so that is when it is admitted.

use std::collections::HashMap;
use std::sync::Arc;

use creel_guard::{Admission, Answer, AnswerError, Guard, Hold, HoldProgress, Refusal, stored};
use creel_policy::Call;
use creel_store::{Batch, Erase, Recorder, Result};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::evaluate::trace;
use super::is_erased;
use super::sessions::Session;
use super::verdicts::{Decision, Verdict};

const SPACE: &str = "intaris-escalation";
/// As many as there can be holds. Past it, one that is settled goes, or else the oldest.
const MAX_PER_TOKEN: usize = 1000;
/// Of the parameters that are too large or too secret to store.
const MAX_UNSTORED_BYTES: usize = 32 << 20;
/// How long after its hold's expiry a client can still learn what happened.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(24);

/// By the call's id. The lock is held over commits, so that two polls cannot both settle one.
pub(super) struct Escalations(Mutex<HashMap<String, Escalation>>);

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Escalation {
    pub(super) verdict: Verdict,
    pub(super) hold: String,
    token: String,
    sender: String,
    expires: Timestamp,
    /// Until it is settled, if the hold shows it unredacted.
    call: Option<Call>,
    /// Any other call, with its size. It is lost in a restart.
    #[serde(skip)]
    unstored: Option<(Arc<Call>, usize)>,
    pub(super) settled: Option<Settled>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Settled {
    pub(super) decision: Decision,
    pub(super) note: Option<String>,
    pub(super) by: String,
    pub(super) time: Timestamp,
}

impl Escalation {
    pub(super) fn new(verdict: &Verdict, session: &Session, call: Call, hold: &Hold) -> Self {
        let (call, unstored) = match hold.params.as_ref() == Some(&call.params) {
            true => (Some(call), None),
            false => {
                (None, Some((call.params.to_string().len(), call)).map(|(bytes, call)| (call.into(), bytes)))
            }
        };
        let (token, sender) = (session.token.clone(), session.sender.clone());
        let (verdict, hold, expires) = (verdict.clone(), hold.id.clone(), hold.expires);
        Self { verdict, hold, token, sender, expires, call, unstored, settled: None }
    }

    /// Admits the call if its hold has an answer. Tells whether anything changed.
    fn advance(&mut self, guard: &Guard, session: Option<&Session>) -> bool {
        let answer = match guard.hold_progress(&self.hold) {
            HoldProgress::Waiting => return false,
            HoldProgress::Answered(answer) => answer,
            HoldProgress::Over => return self.settle(Settled::refused(ending(guard, &self.hold))),
        };
        let call = self.call.as_ref().or(self.unstored.as_ref().map(|(call, _)| &**call)).cloned();
        let admission = (call.zip(session))
            .map(|(mut call, session)| guard.admit(&mut call, &trace(session, &self.verdict.call_id)));
        let settled = match admission {
            // It would now do something else than what was answered.
            Some(Admission::Held(again)) if answer.approved => {
                (self.hold, self.expires) = (again.id, again.expires);
                return true;
            }
            _ if !answer.approved => Settled::of(answer),
            Some(Admission::Permit(permit)) => {
                self.verdict.permit = Some(permit.decision());
                Settled::of(answer)
            }
            Some(Admission::Refusal(Refusal(why))) => {
                Settled::refused(creel_record::redact_text(&why).into())
            }
            _ => Settled::refused(
                "It was approved, but Creel no longer has the call. Send the identical call again.".into(),
            ),
        };
        self.settle(settled)
    }

    fn settle(&mut self, settled: Settled) -> bool {
        (self.settled, self.call, self.unstored) = (Some(settled), None, None);
        true
    }

    fn store(&self, batch: &mut Batch) {
        batch.put(SPACE, &self.verdict.call_id, json!(self).to_string());
    }
}

impl Settled {
    pub(super) fn of(Answer { approved, by, note, .. }: Answer) -> Self {
        let decision = if approved { Decision::Approve } else { Decision::Deny };
        let note = note.map(|note| creel_record::redact_text(&note).into_owned());
        Self { decision, note, by, time: Timestamp::now() }
    }

    fn refused(why: String) -> Self {
        Self { decision: Decision::Deny, note: Some(why), by: "creel".into(), time: Timestamp::now() }
    }
}

impl Escalations {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(Mutex::new(stored::all(recorder, SPACE)?)))
    }

    pub(super) fn add(&self, recorder: &Recorder, mut new: Escalation) -> Result<()> {
        let (mut all, mut batch, now) = (self.0.lock(), Batch::new(), Timestamp::now());
        let own = || all.values().filter(|one| one.token == new.token);
        let crowded_out = (own().count() >= MAX_PER_TOKEN)
            .then(|| own().min_by_key(|one| (one.settled.is_none(), one.verdict.time)))
            .flatten()
            .map(|one| one.verdict.call_id.clone());
        all.extract_if(|id, one| {
            Some(id) == crowded_out.as_ref() || now.duration_since(one.expires) > REMEMBERED
        })
        .for_each(|(id, _)| _ = batch.delete(SPACE, &id));
        let held: usize = all.values().filter_map(|one| Some(one.unstored.as_ref()?.1)).sum();
        new.unstored = new.unstored.filter(|(_, bytes)| held + bytes <= MAX_UNSTORED_BYTES);
        new.store(&mut batch);
        recorder.commit(batch)?;
        all.insert(new.verdict.call_id.clone(), new);
        Ok(())
    }

    pub(super) fn find(&self, call_id: &str) -> Option<Escalation> {
        self.0.lock().get(call_id).cloned()
    }

    /// For the client that would run the call.
    pub(super) fn poll(
        &self,
        guard: &Guard,
        call_id: &str,
        session: Option<&Session>,
    ) -> Result<Option<Escalation>> {
        let mut all = self.0.lock();
        let Some(one) = all.get_mut(call_id) else { return Ok(None) };
        if one.settled.is_none() && one.advance(guard, session) {
            let mut batch = Batch::new();
            one.store(&mut batch);
            guard.recorder().commit(batch)?;
        }
        Ok(Some(one.clone()))
    }

    /// One that is polled is denied and not dropped, since its client would poll for ever.
    pub(super) fn erase(&self, recorder: &Recorder, selector: &Erase) -> Result<()> {
        let (mut all, mut batch) = (self.0.lock(), Batch::new());
        let is_chosen = |one: &&mut Escalation| {
            is_erased(selector, (&one.verdict.session, &one.sender), one.verdict.time)
        };
        for one in all.values_mut().filter(is_chosen) {
            let settled = one.settled.take().map(|settled| Settled { note: None, ..settled });
            one.settle(settled.unwrap_or_else(|| Settled::refused("The owner has erased this call.".into())));
            one.verdict.reasoning.clear();
            one.store(&mut batch);
        }
        if batch.is_empty() { Ok(()) } else { recorder.commit(batch).map(drop) }
    }
}

/// Why a hold that is gone lets nothing run.
fn ending(guard: &Guard, hold: &str) -> String {
    match guard.find_hold(hold) {
        Err(AnswerError::Answered(how)) => format!("No approval stands for this call: {how}."),
        _ => format!("No approval stands for this call: hold {hold} has ended."),
    }
}
