//! Looking at the guard without changing it.

use creel_policy::{Call, Decision, ListedRule, list_rules};
use creel_record::redact_text;
use creel_store::Result;
use serde::Serialize;

use crate::{AnswerError, Fault, Guard, Hold, HoldProgress, Trace};

/// What is in force besides the built-in rules. It is redacted.
#[derive(Serialize)]
pub struct Rulebook {
    /// As decisions name it.
    pub hash: String,
    /// Why the files on disk are not the ones in force.
    pub problem: Option<String>,
    pub rules: Vec<ListedRule>,
    /// The hub's, under which the rules above only tighten.
    pub profile: Option<String>,
    /// The names of the files in `programs/`.
    pub programs: Vec<String>,
}

impl Guard {
    pub fn rulebook(&self) -> Result<Rulebook> {
        let (current, redact) = (self.current_rules()?, |text: &mut String| *text = redact_text(text).into());
        let (mut rules, mut problem) = (list_rules(&current.sources.settings), current.problem.clone());
        let texts = rules.iter_mut().flat_map(|rule| rule.keys.values_mut().chain(&mut rule.reason));
        texts.chain(&mut problem).for_each(redact);
        let programs =
            current.sources.programs.keys().filter(|_| current.sources.team.is_none()).cloned().collect();
        let profile = current.sources.team.as_deref().map(|text| redact_text(text).into());
        Ok(Rulebook { hash: current.hash.clone(), problem, rules, profile, programs })
    }

    /// The rules' verdict, with nothing recorded, counted or held. It is not redacted.
    pub fn try_call(&self, call: &Call) -> Result<Decision> {
        let rules = self.current_rules()?;
        Ok(rules.policy.decide(call, rules.site.machine(&self.lists)))
    }

    /// The same for a call of a session, with what binds that and what it has been through.
    pub fn foresee(&self, mut call: Call, trace: &Trace) -> std::result::Result<Decision, Fault> {
        (call.restraint, call.device) = (self.restraint(call.session.as_deref()), self.reach_of(&call.tool));
        call.history =
            self.histories.of(call.session.as_deref(), call.parent.as_deref(), call.agent.as_deref());
        self.preview(&call, trace)
    }

    /// Fails if these `[[rule]]` tables could not be a call's overlay.
    pub fn check_overlay(&self, overlay: String) -> std::result::Result<(), Fault> {
        self.rules_for(&Trace { overlay, ..Trace::default() }).map(drop)
    }

    /// As [`Guard::hold`], but also while it has an answer that no call has used.
    pub fn hold_with_answer(&self, id: &str) -> Option<Hold> {
        self.holds.with_answer(id)
    }

    /// For a door whose calls do not [`Guard::wait`].
    pub fn hold_progress(&self, id: &str) -> HoldProgress {
        self.holds.progress(id)
    }

    /// As [`Guard::hold`], but of one that has ended lately it tells how.
    pub fn find_hold(&self, id: &str) -> std::result::Result<Hold, AnswerError> {
        self.holds.find(id)
    }
}
