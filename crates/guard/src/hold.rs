//! An `ask` that awaits its answer.

use std::collections::HashSet;
use std::time::Duration;

use creel_policy::confine::Denial;
use creel_policy::{AskRoute, Finding, Verdict};
use creel_record::redact_text;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::entries::{Judged, redacted, summary};
use crate::{Answer, Review};

/// Larger parameters are only in the record, where `creel log --hold` finds them.
const MAX_SHOWN_BYTES: usize = 16 << 10;
const MAX_PIECE_BYTES: usize = 2 << 10;
const MAX_STOPS: usize = 20;

/// All of it is redacted. It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hold {
    pub id: String,
    pub created: Timestamp,
    /// When it is denied for want of an answer; once answered, when the answer lapses.
    pub expires: Timestamp,
    pub tool: String,
    pub summary: String,
    /// `None` when they are too large to show.
    pub params: Option<Value>,
    pub rule: String,
    pub reason: String,
    pub stops: Vec<Stop>,
    pub session: Option<String>,
    pub agent: Option<String>,
    pub sender: Option<String>,
    pub channel: Option<String>,
    pub folder: String,
    #[serde(default)]
    pub route: AskRoute,
    /// Whether the client knows the sender as its owner.
    #[serde(default)]
    pub owner: Option<bool>,
    #[serde(default)]
    pub parent: Option<String>,
    /// The start of the prompt that led to it.
    #[serde(default)]
    pub asked: Option<String>,
    /// Words that follow "it".
    #[serde(default)]
    pub effects: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<crate::Outlook>,
    /// The rules that an approval for the session or from now on stands for.
    #[serde(default)]
    pub proposal: Option<String>,
    /// What its sandbox refused, with the workspace in which the answer is remembered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opens: Option<(Denial, String)>,
    /// It is a proposal for a helper. No call waits on it: approving it queues the task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<crate::Draft>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answered: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// Why the reviewer gave no opinion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_problem: Option<String>,
    /// No person is asked while the reviewer decides it. This is not stored, so after a restart one is.
    #[serde(skip)]
    pub(crate) is_in_review: bool,
    /// The keyed hash of the call without its sender.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) anonymous: String,
}

/// An effect that a rule asks about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub effect: String,
    pub rule: String,
    /// The part of the command that causes it.
    #[serde(default)]
    pub source: String,
    /// What it acts on.
    #[serde(default)]
    pub object: String,
}

impl Hold {
    /// Leaves what an agent may know of any conversation: that a call of this tool waits, by which rule and until when.
    pub fn blank(&mut self) {
        (self.summary, self.params) = ("Only the owner is shown the call.".into(), None);
        (self.reason, self.folder, self.stops, self.effects, self.undo) = Default::default();
        (self.session, self.parent, self.sender, self.asked, self.task) = Default::default();
        (self.proposal, self.opens, self.answer, self.review, self.review_problem) = Default::default();
    }

    /// The queue gives it its id.
    pub(crate) fn new(judged: &Judged<'_>, lifetime: Duration) -> Self {
        let (call, decision) = (judged.call, &judged.decision);
        let params = redacted(call, decision).params;
        let mut summary = summary(&params);
        let is_whole = summary.len() <= MAX_SHOWN_BYTES;
        summary.truncate(summary.floor_char_boundary(MAX_SHOWN_BYTES));
        let stop = |Finding { effect, ruling }: &Finding| Stop {
            effect: shown(&effect.action.to_string()),
            rule: ruling.as_ref().map(|ruling| ruling.rule.to_string()).unwrap_or_default(),
            source: shown(&effect.source),
            object: shown(&effect.action.object()),
        };
        let mut seen = HashSet::new();
        let is_new = |Finding { effect, ruling }: &&Finding| {
            seen.insert((effect.action.to_string(), ruling.as_ref().map(|ruling| ruling.rule.clone())))
        };
        let mut effects: Vec<String> = Vec::new();
        for effect in decision.telling(MAX_STOPS).map(|finding| shown(&finding.effect.action.to_string())) {
            effects.extend((!effects.contains(&effect)).then_some(effect));
        }
        Self {
            id: String::new(),
            created: Timestamp::now(),
            expires: from_now(lifetime),
            tool: call.tool.clone(),
            summary,
            params: is_whole.then_some(params),
            rule: decision.ruling.rule.to_string(),
            reason: redact_text(&decision.reason).into_owned(),
            stops: decision.stops().filter(is_new).take(MAX_STOPS).map(stop).collect(),
            session: call.session.clone(),
            agent: call.agent.clone(),
            sender: call.sender.clone(),
            channel: call.channel.clone(),
            folder: call.folder.clone().unwrap_or_else(|| call.workspace.clone()),
            route: decision.route,
            owner: call.owner,
            parent: call.parent.clone(),
            asked: None,
            effects,
            undo: judged.undo.clone().filter(|_| call.wants.is_none()),
            proposal: None,
            opens: judged.opens(),
            task: judged.trace.task.clone(),
            answer: None,
            answered: None,
            review: None,
            review_problem: None,
            is_in_review: false,
            anonymous: String::new(),
        }
    }
}

impl Judged<'_> {
    pub(crate) fn opens(&self) -> Option<(Denial, String)> {
        Some((self.call.wants.clone().filter(Denial::can_be_opened)?, self.call.workspace.clone()))
    }

    /// What an approval is for: the unredacted call, and what it was found to do. If a link or a
    /// script changes while the hold waits, the approval no longer fits.
    /// A turn that Creel starts after a late approval has no sender, so `is_anonymous` leaves that out.
    pub(crate) fn identity(&self, is_anonymous: bool) -> String {
        debug_assert_eq!(self.decision.ruling.verdict, Verdict::Ask);
        // Nor does an answer by anyone fit a call that has become the team's meanwhile.
        let for_whom = if self.decision.route == AskRoute::Team { "team" } else { "" };
        if let Some(opens) = self.opens() {
            return json!(opens).to_string() + for_whom;
        }
        let stops = self.decision.stops().map(|finding| finding.effect.action.to_string());
        let stops: Vec<String> = stops.chain(self.asking_gates().iter().cloned()).collect();
        let scripts: Vec<_> =
            self.facts.iter().filter(|(question, ..)| *question == creel_effects::Question::Script).collect();
        let mut identity = json!([self.call, stops, scripts]);
        if let Some(call) = identity[0].as_object_mut() {
            // The history moves on while the hold waits. What it stops is in the identity already.
            call.retain(|key, _| {
                key != "history" && !(is_anonymous && ["sender", "channel", "owner"].contains(&key.as_str()))
            });
        }
        identity.sort_all_objects();
        // Whoever was told that it can be undone has agreed to no other.
        identity.to_string()
            + for_whom
            + if self.undo.as_ref().is_some_and(|undo| undo.can) { "undo" } else { "" }
    }
}

/// Redacted, and cut to what a person would read.
pub(crate) fn shown(text: &str) -> String {
    let text = redact_text(text);
    text[..text.floor_char_boundary(MAX_PIECE_BYTES)].to_owned()
}

pub(crate) fn from_now(period: Duration) -> Timestamp {
    Timestamp::now().checked_add(period).unwrap_or(Timestamp::MAX)
}
