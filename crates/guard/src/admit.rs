//! The pipeline that every door calls: from a call to its permit or its refusal.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_effects::Question;
use creel_policy::{AskRoute, Call, Decision, Finding, Mode, Origin, Ruling, Verdict};
use creel_record::redact_text;
use creel_store::{Receipt, Result};
use serde_json::{Value, json};

use crate::disk::Consulted;
use crate::entries::{Fate, Judged};
use crate::gates::{Charge, Turn as GateTurn};
use crate::history::Recall;
use crate::holds::{MAX_HOLDS, Turn, Waited};
use crate::rules::Rules;
use crate::{Answer, Event, Guard, Hold, Opening, Reviewed, Trace, Waiter, fault, sessions};

const DENIED: &str = "Creel asked a person, who denied this call";
const EXPIRED: &str = "Creel denied this call: hold";
const PENDING: &str = "Creel is holding this call for a person's approval";
const FAULT: &str = "Creel refused this call because";

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Admission {
    Permit(Permit),
    Refusal(Refusal),
    /// The call may [`Guard::wait`] for the answer.
    Held(Box<Hold>),
}

/// Proof that a decision on disk allows one call. Only a synced commit makes one.
pub struct Permit {
    receipt: Receipt,
    /// Its sandbox is made from these.
    pub(crate) decision: Decision,
    pub(crate) rules: Arc<Rules>,
    /// If the call was held.
    pub answer: Option<Answer>,
    pub(crate) charges: Vec<Charge>,
    adjusted: Option<String>,
}

/// What the model is told. A gate's is the JSON of a tool's result.
pub struct Refusal(pub String);

impl Permit {
    /// The number of the entry that holds the decision.
    pub fn decision(&self) -> u64 {
        self.receipt.first_seq()
    }

    /// What the gates have cut, in sentences for the model.
    pub fn adjusted(&self) -> Option<&str> {
        self.adjusted.as_deref()
    }
}

impl Refusal {
    /// As a tool's result, which says what kind of gate refused.
    pub fn result(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_else(|_| {
            let kinds = [(DENIED, "human"), (EXPIRED, "human"), (PENDING, "human"), (FAULT, "error")];
            let gate = kinds.iter().find(|(start, _)| self.0.starts_with(start)).map_or("rule", |(_, gate)| gate);
            let advice = "Do not retry this call unless you are told to, or try the same thing another way.";
            json!({ "ok": false, "applied": false, "refused": self.0, "gate": gate, "missing": [], "advice": advice })
        })
    }
}

impl Guard {
    /// Decides and records. It fills in who is behind the call, and with a permit cuts its parameters as the gates do.
    pub fn admit(&self, call: &mut Call, trace: &Trace) -> Admission {
        let admission = self
            .try_admit(call, trace)
            .unwrap_or_else(|error| Admission::Refusal(Refusal(format!("{FAULT} {error}. Tell the owner."))));
        if let (Admission::Refusal(refusal), Some(_)) = (&admission, call.device) {
            let Call { tool, session, sender, .. } = call.clone();
            let why = refusal.result()["refused"].as_str().map(redact_text).unwrap_or_default().into_owned();
            self.listeners.tell(&Event::Refused { tool, session, sender, why });
        }
        admission
    }

    /// For a door that runs the call itself, as it is cut.
    pub fn admit_and_wait(
        &self,
        call: &mut Call,
        trace: &Trace,
        waiter: &Waiter,
    ) -> std::result::Result<Permit, Refusal> {
        let trace = &Trace { takes_cuts: true, ..trace.clone() };
        match self.admit(call, trace) {
            Admission::Permit(permit) => Ok(permit),
            Admission::Refusal(refusal) => Err(refusal),
            Admission::Held(hold) => self.wait(*hold, call, trace, trace.skipped_wait, waiter),
        }
    }

    fn try_admit(&self, call: &mut Call, trace: &Trace) -> fault::Result<Admission> {
        let started = Instant::now();
        if let Some(session) = &call.session {
            let told = sessions::Origin {
                parent: call.parent.take(),
                sender: call.sender.take(),
                channel: call.channel.take(),
                run_id: trace.run_id.clone(),
                asked: None,
            };
            sessions::Origin { parent: call.parent, sender: call.sender, channel: call.channel, .. } =
                self.sessions.meet(&self.recorder, session, told)?;
        }
        let rules = self.rules_for(trace)?;
        call.restraint = self.restrain(call, trace)?;
        call.history =
            self.histories.of(call.session.as_deref(), call.parent.as_deref(), call.agent.as_deref());
        call.device = self.reach_of(&call.tool);
        call.kept.clear();
        let mut judged = self.judge(&rules, call, trace)?;
        let mut kept = self.keep(&judged, &rules);
        if !kept.folders.is_empty() {
            call.kept = std::mem::take(&mut kept.folders);
            judged = self.judge(&rules, call, trace)?;
        }
        judged.undo = Some(kept.outlook.clone());
        let turn = self.gates.consult(&rules.policy, &mut judged);
        let (ruling, settings) = (&judged.decision.ruling, &rules.policy.settings);
        // Without Creel an agent could not dispatch at all, so observing must not let it.
        let only_observes =
            settings.mode == Mode::Observe && ruling.origin != Origin::Locked && trace.task.is_none();
        let shortfall = judged.gated.as_ref().and_then(|gated| gated.passage.shortfall.as_ref());
        let admitted = match ruling.verdict {
            // Meeting a limit is ordinary, so it raises no risk.
            _ if let Some(shortfall) = shortfall => {
                self.recorder.commit(judged.batch(Fate::Refused, None))?;
                self.note_call(&judged, false, None);
                Err(Admission::Refusal(Refusal(shortfall.result().to_string())))
            }
            Verdict::Ask if !only_observes && !self.is_agreed(&judged) => self.ask(&judged, &rules)?,
            Verdict::Deny if !only_observes => {
                self.recorder.commit(judged.batch(Fate::Refused, None))?;
                self.take_stop(call, &judged.decision, None)?;
                self.note_call(&judged, false, None);
                Err(refusal("Creel refused this call", &judged, ""))
            }
            _ => Ok((self.recorder.commit(judged.batch(Fate::Permitted, None))?, None)),
        };
        self.metrics.count(ruling, admitted.as_ref().err(), started);
        let (receipt, answer) = match admitted {
            Ok(permitted) => permitted,
            Err(stopped) => return Ok(stopped),
        };
        kept.confirm(receipt.first_seq());
        let charges = turn.map(GateTurn::charge).unwrap_or_default();
        if rules.policy.is_watched_change(call, &judged.decision)
            && let Some(case) = self.case(&judged, &settings.reviewer)
        {
            self.start_review(Reviewed::Decision(receipt.first_seq()), case);
        }
        self.note_call(&judged, true, answer.as_ref());
        let (decision, passage) =
            (judged.decision, judged.gated.map(|gated| gated.passage).unwrap_or_default());
        let adjusted = passage.adjusted();
        if adjusted.is_some() {
            call.params = passage.params;
        }
        if settings.record.output {
            self.await_output(call, trace, &decision, receipt.first_seq());
        }
        self.secrets.note_folders(call);
        self.take_in(call, trace, &decision, &rules)?;
        if let Some(id) = trace.call_id.as_ref().filter(|_| decision.shows_credential()) {
            self.secrets.note_revealing(id.clone());
        }
        if let Some(session) = call.session.as_ref().filter(|_| decision.stops().any(is_about_confinement)) {
            self.sessions.trust(session);
        }
        Ok(Admission::Permit(Permit { receipt, decision, rules, answer, charges, adjusted }))
    }

    /// Whether an earlier answer covers all that the rules ask about.
    fn is_agreed(&self, Judged { call, trace, decision, .. }: &Judged<'_>) -> bool {
        let is_trusted = call.session.as_ref().is_some_and(|session| self.sessions.is_trusted(session));
        let is_covered = |stop: &Finding| match is_about_confinement(stop) {
            true => is_trusted,
            false => trace.is_agreed && stop.effect.script.is_none(),
        };
        let is_whole = decision.stops().any(|stop| stop.ruling.as_ref() == Some(&decision.ruling));
        call.wants.is_none() && is_whole && decision.stops().all(is_covered)
            || trace.is_agreed && decision.ruling.is_every_change()
    }

    /// The verdict alone, with nothing recorded.
    pub(crate) fn preview(&self, call: &Call, trace: &Trace) -> fault::Result<Decision> {
        let rules = self.rules_for(trace)?;
        Ok(rules.policy.decide(call, rules.site.machine(&Recall::new(self, call))))
    }

    /// Moves a permit to the command as it is really started, if the rules stop nothing new in that.
    pub fn transfer(&self, permit: &mut Permit, call: &Call, trace: &Trace) -> fault::Result<bool> {
        let decision = self.preview(call, trace)?;
        let fits = !has_more_stops(&decision, &permit.decision);
        if fits {
            permit.decision = decision;
        }
        Ok(fits)
    }

    /// Records a contact that a setting or an earlier answer allows.
    pub(crate) fn note_contact(&self, call: &Call, trace: &Trace) -> fault::Result<()> {
        let rules = self.rules_for(trace)?;
        self.recorder.commit(self.judge(&rules, call, trace)?.batch(Fate::Permitted, None))?;
        Ok(())
    }

    pub(crate) fn judge<'a>(&self, rules: &'a Rules, call: &'a Call, trace: &'a Trace) -> Result<Judged<'a>> {
        let recall = Recall::new(self, call);
        let consulted = Consulted::new(&recall);
        let decision = rules.policy.decide(call, rules.site.machine(&consulted));
        let mut facts = consulted.answers();
        for (_, _, text) in facts.iter_mut().filter(|(question, ..)| *question == Question::Script) {
            *text = self.scripts.keep(&self.recorder, text, call)?;
        }
        let secrets = recall.secrets.into_inner();
        Ok(Judged { call, trace, decision, policy: &rules.hash, facts, secrets, gated: None, undo: None })
    }

    fn ask(
        &self,
        judged: &Judged<'_>,
        rules: &Rules,
    ) -> Result<std::result::Result<(Receipt, Option<Answer>), Admission>> {
        const REVIEWER_DENIED: &str = "Creel's reviewer, which is a model and not a person, denied this call";
        let recall = Recall::new(self, judged.call);
        let (call, machine) = (judged.call, rules.site.machine(&recall));
        let opening =
            call.wants.as_ref().and_then(|wants| self.openings.answer_to(wants, &call.workspace, rules));
        let remembered = opening.map(|Opening { id, approved, .. }| (id, approved));
        let is_for_rules = judged.asking_gates().is_empty();
        let granted = || {
            let session = call
                .session
                .as_ref()
                .filter(|_| is_for_rules && !judged.decision.ruling.is_every_change())?;
            let needs_hub = rules.policy.settings.team.is_some() && judged.decision.route == AskRoute::Team;
            let (id, tables) = self.grants.of(session, needs_hub)?;
            let with = rules.policy.decide_with(&tables, call, machine).ok()?;
            (with.ruling.verdict == Verdict::Allow).then_some((id, true))
        };
        if let Some((id, approved)) = remembered.or_else(granted) {
            let receipt = self
                .recorder
                .commit(judged.batch(if approved { Fate::Permitted } else { Fate::Refused }, Some(&id)))?;
            return Ok(if approved { Ok((receipt, None)) } else { Err(refusal(DENIED, judged, "")) });
        }
        let case = OnceCell::new();
        let make = || {
            let case = case.get_or_init(|| self.case(judged, &rules.policy.settings.reviewer));
            let hold = Hold {
                asked: self.sessions.asked(call.session.as_deref()),
                // A rule is no place for a secret.
                proposal: rules.policy.proposal(call, machine).filter(|tables| {
                    is_for_rules && redact_text(tables) == *tables && judged.secrets.is_empty()
                }),
                ..Hold::new(judged, rules.policy.settings.holds.expire_after)
            };
            let hidden = (!judged.secrets.is_empty())
                .then(|| judged.without_secrets(serde_json::json!(hold).to_string()));
            let hold = hidden.and_then(|hidden| serde_json::from_str(&hidden).ok()).unwrap_or(hold);
            Hold { is_in_review: case.as_ref().is_some_and(|case| case.decides), ..hold }
        };
        Ok(Err(match self.holds.present(&self.recorder, judged, make)? {
            Turn::Answered(answer, receipt, review) if answer.approved => {
                review
                    .into_iter()
                    .for_each(|review| self.reviews.remember(receipt.first_seq().into(), review));
                return Ok(Ok((receipt, Some(answer))));
            }
            Turn::Answered(answer, ..) => {
                if answer.is_reviewers() {
                    self.take_stop(call, &judged.decision, None)?;
                }
                self.note_call(judged, false, Some(&answer));
                refusal(
                    if answer.is_reviewers() { REVIEWER_DENIED } else { DENIED },
                    judged,
                    &answer.remark(),
                )
            }
            Turn::Pending(hold, is_new) => {
                case.into_inner()
                    .flatten()
                    .filter(|_| is_new)
                    .into_iter()
                    .for_each(|case| self.start_review((&hold.id).into(), case));
                self.take_stop(call, &judged.decision, Some(&hold.id)).map(|()| Admission::Held(hold))?
            }
            Turn::Full => refusal(
                "Creel refused this call",
                judged,
                &format!(" It cannot ask, since {MAX_HOLDS} holds are waiting."),
            ),
        }))
    }

    /// Waits for a held call's answer, of which `waited` has passed already, and then admits it afresh.
    pub fn wait(
        &self,
        mut hold: Hold,
        call: &mut Call,
        trace: &Trace,
        waited: Duration,
        waiter: &Waiter,
    ) -> std::result::Result<Permit, Refusal> {
        let until = Instant::now() + self.settings(|settings| settings.holds.wait).saturating_sub(waited);
        loop {
            let Hold { id, rule, reason, .. } = &hold;
            let who = match hold.route {
                AskRoute::Team => "An approver must answer it, in Creel's console".to_owned(),
                _ if call.elsewhere.is_some() => {
                    format!(
                        "The owner can answer in Creel's console, or with `creel approve {id}` on Creel's machine"
                    )
                }
                _ => format!(
                    "The owner can answer with `/creel approve {id}` here, in Creel's console, or with `creel approve {id}`"
                ),
            };
            waiter.on_hold.iter().for_each(|tell| tell(&hold));
            let answer = match self.holds.wait(&self.recorder, &hold, until, waiter) {
                Waited::Answered(answer) => answer,
                Waited::Expired => {
                    return Err(Refusal(format!(
                        "{EXPIRED} {id} (rule `{rule}`) expired unanswered. {reason}"
                    )));
                }
                Waited::Unanswered if self.is_in_review(id) => {
                    return Err(Refusal(format!(
                        "Creel's reviewer is still deciding this call (hold {id}, rule `{rule}`). You will be told, and \
                         can then send the identical call again. Do not try the same thing another way."
                    )));
                }
                Waited::Unanswered => {
                    return Err(Refusal(format!(
                        "{PENDING}, and it is still pending (hold {id}, rule `{rule}`). \
                         {reason} {who}. You will be told, and can then send the identical call again. Go on with other work \
                         meanwhile, and do not try the same thing another way."
                    )));
                }
            };
            match self.admit(call, trace) {
                Admission::Permit(permit) => {
                    return Ok(Permit { answer: permit.answer.or(answer), ..permit });
                }
                Admission::Refusal(refusal) => return Err(refusal),
                Admission::Held(again) => hold = *again,
            }
        }
    }

    /// Ends a wait. With `withdraws`, the hold goes too, unless another call waits on it.
    pub fn release(&self, waiter: &Waiter, withdraws: bool) {
        self.holds.release(waiter, withdraws);
    }
}

fn refusal(what: &str, Judged { call, decision, .. }: &Judged<'_>, more: &str) -> Admission {
    let (Ruling { rule, instead, .. }, reason) = (&decision.ruling, &decision.reason);
    let what = if call.wants.is_some() { what.trim_end_matches(" call") } else { what };
    Admission::Refusal(Refusal(format!("{what} (rule `{rule}`). {reason}{more} Instead: {instead}")))
}

pub(crate) fn has_more_stops(after: &Decision, before: &Decision) -> bool {
    let is_new = |stop: &Finding| before.stops().all(|known| known.effect.action != stop.effect.action);
    after.stops().any(is_new) || after.ruling.verdict > before.ruling.verdict
}

fn is_about_confinement(stop: &Finding) -> bool {
    stop.ruling.as_ref().is_some_and(Ruling::is_about_confinement)
}
