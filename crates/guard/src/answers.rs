//! Who may answer a hold, and how far an answer reaches.

use creel_policy::AskRoute;
use creel_store::Batch;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Guard, Hold, Opening};

/// The model reads it, and a person types it.
const MAX_NOTE_CHARS: usize = 2000;

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    pub approved: bool,
    pub by: String,
    /// The way that it came, such as `cli`.
    pub via: String,
    /// Passed on to the model.
    pub note: Option<String>,
    #[serde(default)]
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    #[default]
    Once,
    /// The hold's proposal counts in its session.
    Session,
    /// The proposal is written into the settings.
    Always,
}

/// What a door knows of whoever answers. Ordered by trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Reviewer,
    /// The owner, by way of the client.
    Conversation,
    Approver,
    Admin,
    /// An approver at the hub that this machine has joined.
    Hub,
}

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error(
        "no hold `{0}` is waiting; `creel holds` lists those that are, and `creel log --kind answer` those that have ended"
    )]
    Unknown(String),
    /// With how it ended.
    #[error("{0}")]
    Answered(String),
    #[error("{0}")]
    NotAllowed(&'static str),
    #[error("no rule can say exactly what this call does, so it can only be approved once")]
    NoRule,
    #[error("the rule was not written, and the hold still waits: {0}")]
    Settings(String),
    #[error(transparent)]
    Record(#[from] creel_store::Error),
}

impl Guard {
    /// The holds that wait for a person, oldest first.
    pub fn holds(&self) -> Vec<Hold> {
        self.holds.pending()
    }

    pub fn hold(&self, id: &str) -> Option<Hold> {
        self.holds.find(id).ok()
    }

    /// For a hold whose question is moot.
    pub fn withdraw(&self, id: &str) -> creel_store::Result<()> {
        self.holds.withdraw(self.recorder(), |hold| hold.id == id)
    }

    /// The first answer counts. Also tells whether the call is still waiting, or must be sent again.
    pub fn answer(&self, id: &str, answer: Answer, standing: Standing) -> Result<(Hold, bool), AnswerError> {
        self.answer_edited(id, answer, standing, None)
    }

    /// The same, with the text that an approved proposal's helper gets in place of the agent's.
    pub fn answer_edited(
        &self,
        id: &str,
        mut answer: Answer,
        standing: Standing,
        edited: Option<&str>,
    ) -> Result<(Hold, bool), AnswerError> {
        answer.note = answer.note.map(|note| note.trim().to_owned()).filter(|note| !note.is_empty());
        if answer.note.as_ref().is_some_and(|note| note.chars().count() > MAX_NOTE_CHARS) {
            return Err(AnswerError::NotAllowed("a note may have 2,000 characters; shorten it"));
        }
        // A denial, and an answer about a sandbox, reach as far as they do.
        if !answer.approved || self.holds.find(id)?.opens.is_some() {
            answer.scope = Scope::Once;
        }
        let answered = self.answer_one(id, &answer, standing, edited)?;
        let hold = &answered.0;
        let is_covered = |other: &Hold| match answer.scope {
            Scope::Once => false,
            scope => {
                other.proposal == hold.proposal && (scope == Scope::Always || other.session == hold.session)
            }
        };
        for other in self.holds().into_iter().filter(is_covered) {
            // Someone else may be first.
            let _ = self.answer_one(&other.id, &answer, standing, None);
        }
        Ok(answered)
    }

    fn answer_one(
        &self,
        id: &str,
        answer: &Answer,
        standing: Standing,
        edited: Option<&str>,
    ) -> Result<(Hold, bool), AnswerError> {
        let rules = self.current_rules()?;
        let settings = rules.policy.settings.holds;
        let apply = |hold: &Hold, batch: &mut Batch| {
            ensure_standing(hold, answer.scope, standing)?;
            if rules.policy.settings.team.is_some() {
                ensure_hub_agrees(hold, answer, standing)?;
            }
            let task = self.approved_task(hold, answer, edited, batch)?;
            let proposal = || hold.proposal.as_deref().ok_or(AnswerError::NoRule);
            let grant = match answer.scope {
                Scope::Once => None,
                Scope::Always => {
                    self.rules.append(proposal()?).map(|()| None).map_err(AnswerError::Settings)?
                }
                Scope::Session => {
                    Some(self.grants.prepare(hold, proposal()?, settings.session_lasts, batch)?)
                }
            };
            let opening = Opening::of(hold, &rules);
            opening.iter().for_each(|opening| opening.store(batch));
            Ok(move |hold: &Hold, is_awaited: bool| {
                match answer.approved {
                    true if !is_awaited && task.is_none() => self.sessions.resume(hold),
                    false if hold.opens.is_none() && !answer.is_reviewers() => self.take_denial(hold),
                    _ => {}
                }
                grant.into_iter().for_each(|grant| self.grants.add(grant));
                opening.into_iter().for_each(|opening| self.openings.add(opening));
                task.into_iter().for_each(|task| self.add_task(task));
            })
        };
        self.holds.answer(self.recorder(), id, answer.clone(), settings.retry_within, apply)
    }
}

fn ensure_standing(hold: &Hold, scope: Scope, standing: Standing) -> Result<(), AnswerError> {
    Err(AnswerError::NotAllowed(match (hold.route, scope) {
        (route, _)
            if standing == Standing::Reviewer && !(route == AskRoute::Reviewer && hold.is_in_review) =>
        {
            "this hold is for a person"
        }
        (AskRoute::Team, _) if standing < Standing::Approver => {
            "this hold is for the team, so it cannot be answered from the conversation; an approver can, in the console"
        }
        (_, Scope::Always) if standing < Standing::Admin => {
            "only an admin can add a rule; approve it once or for the session, or use the console or `creel approve`"
        }
        _ => return Ok(()),
    }))
}

fn ensure_hub_agrees(hold: &Hold, answer: &Answer, standing: Standing) -> Result<(), AnswerError> {
    Err(AnswerError::NotAllowed(match answer.scope {
        Scope::Always => {
            "under a hub's profile this machine's rules only tighten; approve it once or for the session, or have an admin add the rule to the profile"
        }
        _ if answer.approved && hold.route == AskRoute::Team && standing < Standing::Hub => {
            "this hold is for the team, so only an approver at the hub can approve it; here it can be denied"
        }
        _ => return Ok(()),
    }))
}

impl Answer {
    /// The `via` of all that comes from the hub.
    pub const HUB: &str = "hub";
    pub(crate) const REVIEWER: &str = "reviewer";

    /// Otherwise it is a person's.
    pub fn is_reviewers(&self) -> bool {
        self.via == Self::REVIEWER
    }

    pub(crate) fn word(&self) -> &'static str {
        if self.approved { "approved" } else { "denied" }
    }

    /// For the model, with a space in front. Empty with no note.
    pub fn remark(&self) -> String {
        let who = if self.is_reviewers() { "The reviewer" } else { "The person who answered" };
        self.note.as_ref().map(|note| format!(" {who} says: {}.", json!(note))).unwrap_or_default()
    }
}
