//! What the reviewer gets to see of a call, and whether it may decide it.

use std::collections::BTreeMap;

use creel_effects::{Action, Facts, Hazard, Question};
use creel_policy::flow::pursuit;
use creel_policy::{AskRoute, Finding, ReviewerMode, ReviewerSettings, Verdict};
use creel_record::redact_text;
use serde::Serialize;
use serde_json::{Value, json};

use super::trails::{RecentCall, Trail};
use crate::entries::{Judged, redacted, summary};
use crate::history::Recall;
use crate::secrets::mask_links;
use crate::{Answer, Guard, Said};

const MAX_CALL_BYTES: usize = 24 << 10;
const MAX_REQUEST_BYTES: usize = 2 << 10;
const MAX_PIECE_BYTES: usize = 300;
const MAX_EFFECTS: usize = 40;
/// Read past a cut, so that a secret which lies across it is still found.
const MARGIN_BYTES: usize = 8 << 10;

pub(crate) struct Case {
    pub(super) evidence: Evidence,
    /// Otherwise the reviewer only advises.
    pub(crate) decides: bool,
    /// A keyed hash of all that an opinion rests on, but for the recent calls and the session's risk.
    pub(super) key: String,
    /// To send or to pay again is a new act, which an earlier approval does not cover.
    pub(super) adds_up: bool,
    pub(super) session: Option<String>,
    pub(super) sender: Option<String>,
}

/// The prompt explains these fields.
#[derive(Default, Serialize)]
pub(super) struct Evidence {
    pub(super) owner_requests: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) schedule: Option<String>,
    pub(super) session: SessionEvidence,
    pub(super) recent_calls: Vec<RecentCall>,
    pub(super) why_checked: String,
    pub(super) call: CallEvidence,
}

#[derive(Default, Serialize)]
pub(super) struct SessionEvidence {
    /// With where each came from.
    marks: BTreeMap<&'static str, String>,
    pub(super) risk: u8,
    agent_risk: u8,
    is_subagent: bool,
    is_a_strangers_turn: bool,
}

#[derive(Default, Serialize)]
pub(super) struct CallEvidence {
    pub(super) tool: String,
    pub(super) params: Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_cut_short: bool,
    pub(super) folder: String,
    pub(super) effects: Vec<String>,
}

impl Guard {
    /// For a door that is given the intention. Otherwise it comes from the owner's prompts.
    pub fn set_intention(&self, session: &str, text: &str) {
        let (text, is_stored) = (self.fit_for_reviewer(text, MAX_REQUEST_BYTES), self.stores_requests());
        self.reviews.trails.change(&self.recorder, session, is_stored, |trail| {
            trail.requests.clear();
            trail.add_claim(text, None);
        });
    }

    /// For a prompt that such a door passes on. "Yes, do" must not take the place of what was asked before.
    pub fn add_to_intention(&self, session: &str, text: &str) {
        if self.has_reviewer() {
            let (text, is_stored) = (self.fit_for_reviewer(text, MAX_REQUEST_BYTES), self.stores_requests());
            self.reviews
                .trails
                .change(&self.recorder, session, is_stored, |trail| trail.add_claim(text, None));
        }
    }

    /// `own` is the part of a prompt that nobody else wrote. Unless the owner typed it, it is a schedule's.
    pub(crate) fn note_request(&self, said: &Said, own: &str, is_typed: bool) {
        let Some(session) = said.session.as_ref().filter(|_| self.has_reviewer()) else { return };
        let text = self.fit_for_reviewer(own, MAX_REQUEST_BYTES);
        self.reviews.trails.change(&self.recorder, session, is_typed && self.stores_requests(), |trail| {
            match is_typed {
                true => trail.add_request(text, said.sender.clone()),
                false => trail.schedule = Some(text),
            }
        });
    }

    pub(crate) fn note_stranger(&self, session: &str) {
        if self.has_reviewer() {
            self.reviews.trails.change(&self.recorder, session, self.stores_requests(), |trail| {
                trail.is_strangers_turn = true
            });
        }
    }

    /// For a call that has come to its end, by the rules or by an answer.
    pub(crate) fn note_call(&self, judged: &Judged<'_>, is_permitted: bool, answer: Option<&Answer>) {
        let Some(session) = judged.call.session.as_ref().filter(|_| self.has_reviewer()) else { return };
        self.secrets.note_folders(judged.call);
        let by_person = answer.is_some_and(|answer| !answer.is_reviewers());
        let call = RecentCall {
            tool: self.fit_for_reviewer(&judged.call.tool, MAX_PIECE_BYTES),
            params: self
                .fit_for_reviewer(&summary(&redacted(judged.call, &judged.decision).params), MAX_PIECE_BYTES),
            result: match (is_permitted, by_person) {
                (true, true) => "approved by a person",
                (true, false) => "allowed",
                (false, true) => "denied by a person",
                (false, false) => "refused",
            },
        };
        let denied =
            (by_person && !is_permitted).then(|| self.hash(&json!([judged.call.tool, judged.call.params])));
        self.reviews.trails.change(&self.recorder, session, false, |trail| trail.add_call(call, denied));
    }

    /// `None` with no reviewer.
    pub(crate) fn case(&self, judged: &Judged<'_>, settings: &ReviewerSettings) -> Option<Case> {
        if settings.mode == ReviewerMode::Off {
            return None;
        }
        let (call, decision) = (judged.call, &judged.decision);
        self.secrets.note_folders(call);
        let own = self.reviews.trails.of(call.session.as_ref());
        let evidence = self.gather(judged, &own);
        let scripts: Vec<_> =
            judged.facts.iter().filter(|(question, ..)| *question == Question::Script).collect();
        let mut lasting = call.clone();
        lasting.history.risk = 0;
        let Evidence { owner_requests, schedule, why_checked, session, call: shown, .. } = &evidence;
        let asked = (owner_requests, schedule, session.is_a_strangers_turn);
        let adds_up = |finding: &Finding| {
            matches!(finding.effect.action, Action::Send(_) | Action::Hazard(Hazard::Spend, _))
        };
        Some(Case {
            decides: settings.mode == ReviewerMode::Decide && self.may_decide(judged, &evidence, &own),
            // The policy's hash covers which model is asked.
            key: self.hash(&json!([judged.policy, lasting, scripts, shown.effects, why_checked, asked])),
            adds_up: decision.findings.iter().any(adds_up),
            session: call.session.clone(),
            sender: call.sender.clone(),
            evidence,
        })
    }

    fn gather(&self, Judged { call, decision, .. }: &Judged<'_>, own: &Trail) -> Evidence {
        // A subagent's prompt is a model's, so the owner's is at the top.
        let top = self.reviews.trails.of(self.sessions.lineage(call.session.as_deref()).last());
        let piece = |text: &str| self.fit_for_reviewer(text, MAX_PIECE_BYTES);
        // A secret may have become known since these were kept.
        let again = |text: &String| self.without_known_secrets(text);
        let mut effects: Vec<String> =
            call.wants.iter().map(|wants| piece(&format!("while it runs, wants to {wants}"))).collect();
        for effect in decision.telling(MAX_EFFECTS).map(|finding| piece(&finding.effect.action.to_string())) {
            effects.extend((!effects.contains(&effect)).then_some(effect));
        }
        let mut params = redacted(call, decision).params;
        let is_cut_short = params.to_string().len() > MAX_CALL_BYTES;
        match is_cut_short {
            true => params = self.fit_for_reviewer(&summary(&params), MAX_CALL_BYTES).into(),
            false => self.hide_secrets_in(&mut params),
        }
        Evidence {
            owner_requests: top.requests.iter().map(|request| again(&request.text)).collect(),
            schedule: top.schedule.as_ref().map(again),
            session: SessionEvidence {
                marks: call.history.marks.named().map(|(name, mark)| (name, piece(&mark.from))).collect(),
                risk: call.history.risk,
                agent_risk: call.history.agent_risk,
                is_subagent: call.parent.is_some(),
                is_a_strangers_turn: top.is_strangers_turn
                    || call.owner == Some(false) && call.sender.is_some() && call.parent.is_none(),
            },
            recent_calls: own
                .recent
                .iter()
                .map(|call| RecentCall { params: again(&call.params), ..call.clone() })
                .collect(),
            why_checked: self.fit_for_reviewer(
                &format!("{}: {}", decision.ruling.rule, decision.reason),
                MAX_REQUEST_BYTES,
            ),
            call: CallEvidence {
                tool: piece(&call.tool),
                params,
                is_cut_short,
                folder: piece(call.folder.as_ref().unwrap_or(&call.workspace)),
                effects,
            },
        }
    }

    fn may_decide(&self, judged: &Judged<'_>, evidence: &Evidence, own: &Trail) -> bool {
        let (call, decision) = (judged.call, &judged.decision);
        if decision.ruling.verdict != Verdict::Ask || decision.route != AskRoute::Reviewer {
            return false;
        }
        let recall = Recall::new(self, call);
        let is_persons = |stop: &Finding| {
            stop.ruling.as_ref().is_some_and(|ruling| ruling.needs_person())
                || pursuit(&stop.effect.action)
                    .is_some_and(|pursuit| recall.ask(Question::Denied, &pursuit).is_some())
        };
        // An answer about a sandbox is remembered for good.
        let is_for_person = judged.opens().is_some()
            || !judged.secrets.is_empty()
            || decision.stops().any(is_persons)
            || own.denied.contains(&self.hash(&json!([call.tool, call.params])));
        let is_whole = !evidence.call.is_cut_short && decision.stops().count() <= MAX_EFFECTS;
        let has_grounds = if decision.ruling.is_every_change() {
            // The rules allow it. Of a long file's text, the start will do.
            let is_on_file = |finding: &Finding| matches!(finding.effect.action, Action::File(..));
            is_whole || !decision.findings.is_empty() && decision.findings.iter().all(is_on_file)
        } else {
            is_whole && !evidence.owner_requests.is_empty() && !evidence.session.is_a_strangers_turn
        };
        has_grounds && !is_for_person
    }

    /// Without secrets, and no longer than `most` bytes.
    pub(super) fn fit_for_reviewer(&self, text: &str, most: usize) -> String {
        let read = &text[..text.floor_char_boundary(most + MARGIN_BYTES)];
        let mut fit = redact_text(&self.without_known_secrets(read)).into_owned();
        if fit.len() > most || read.len() < text.len() {
            fit.truncate(fit.floor_char_boundary(most));
            fit.push_str(" [and more]");
        }
        fit
    }

    fn hide_secrets_in(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_secrets_in(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.hide_secrets_in(field));
                let named = std::mem::take(fields).into_iter();
                fields.extend(named.map(|(name, field)| (self.without_known_secrets(&name), field)));
            }
            Value::String(text) => *text = self.without_known_secrets(text),
            _ => {}
        }
    }

    fn without_known_secrets(&self, text: &str) -> String {
        self.without_spellings(mask_links(text).unwrap_or_else(|| text.into()), "[redacted:known]")
    }

    fn stores_requests(&self) -> bool {
        self.has_reviewer() && self.settings(|settings| settings.record.conversations)
    }

    fn hash(&self, value: &Value) -> String {
        hex::encode(self.recorder.keyed_hash("review", value.to_string().as_bytes()))
    }
}
