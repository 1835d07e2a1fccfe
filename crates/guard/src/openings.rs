//! A person's answers to what a sandbox refused. Each holds in one workspace until it is forgotten.

use std::collections::BTreeMap;

use creel_effects::{Host, below};
use creel_policy::confine::{Denial, Wanted};
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::entries::{body, kind};
use crate::rules::Rules;
use crate::{Answer, Hold};

const SPACE: &str = "opening";

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    /// That of the hold that it answered.
    pub id: String,
    pub time: Timestamp,
    pub workspace: String,
    #[serde(flatten)]
    pub denial: Denial,
    /// Otherwise it stays closed, and nobody is asked again.
    pub approved: bool,
    #[serde(default)]
    is_from_hub: bool,
    /// A hash of the hub's profile that let it be answered here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    profile: Option<String>,
}

pub(crate) struct Openings(RwLock<BTreeMap<String, Opening>>);

impl Opening {
    /// `None` for a hold whose answer counts once.
    pub(crate) fn of(hold: &Hold, rules: &Rules) -> Option<Self> {
        let (denial, workspace) = hold.opens.clone()?;
        Some(Self {
            id: hold.id.clone(),
            time: Timestamp::now(),
            workspace,
            denial,
            approved: hold.answer.as_ref()?.approved,
            is_from_hub: hold.answer.as_ref()?.via == Answer::HUB,
            profile: rules.profile_hash.clone(),
        })
    }

    /// An approval on this machine does not stand for the team's, which a later profile asks for.
    fn counts(&self, workspace: &str, rules: &Rules) -> bool {
        let is_outranked = self.approved
            && !self.is_from_hub
            && self.profile != rules.profile_hash
            && rules.policy.team_guards_sandbox();
        self.workspace == workspace && !is_outranked
    }

    pub(crate) fn store(&self, batch: &mut Batch) {
        batch.put(SPACE, &self.id, json!(self).to_string());
    }

    fn answers(&self, asked: &Denial) -> bool {
        let own = &self.denial;
        match (own.wanted, asked.wanted) {
            (Wanted::Host, Wanted::Host) => {
                own == asked
                    || !own.object.contains(':')
                        && Host::of(&asked.object).is_some_and(|host| host.name == own.object)
            }
            (Wanted::Write | Wanted::Delete, Wanted::Write | Wanted::Delete)
            | (Wanted::Read, Wanted::Read) => {
                own == asked || !self.approved && below(&asked.object, &own.object).is_some()
            }
            _ => own == asked,
        }
    }
}

impl Openings {
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(RwLock::new(crate::stored::all(recorder, SPACE)?)))
    }

    /// Once it is on disk.
    pub(crate) fn add(&self, opening: Opening) {
        self.0.write().insert(opening.id.clone(), opening);
    }

    /// Oldest first.
    pub(crate) fn all(&self) -> Vec<Opening> {
        let mut all: Vec<Opening> = self.0.read().values().cloned().collect();
        all.sort_by_key(|opening| opening.time);
        all
    }

    pub(crate) fn approved(&self, workspace: &str, rules: &Rules) -> Vec<Denial> {
        let openings = self.0.read();
        openings
            .values()
            .filter(|opening| opening.approved && opening.counts(workspace, rules))
            .map(|opening| opening.denial.clone())
            .collect()
    }

    pub(crate) fn answer_to(&self, denial: &Denial, workspace: &str, rules: &Rules) -> Option<Opening> {
        self.0
            .read()
            .values()
            .find(|opening| opening.counts(workspace, rules) && opening.answers(denial))
            .cloned()
    }

    /// `None` when there is none with that id.
    pub(crate) fn forget(&self, recorder: &Recorder, id: &str, by: &str) -> Result<Option<Opening>> {
        let (mut openings, id) = (self.0.write(), id.trim().to_ascii_lowercase());
        if openings.contains_key(&id) {
            let mut batch = Batch::new();
            batch
                .entry(kind::ANSWER, None, body(json!({ "hold": id, "answer": "forgotten", "by": by })))
                .delete(SPACE, &id);
            recorder.commit(batch)?;
        }
        Ok(openings.remove(&id))
    }
}
