//! Trying a call, by the console and the API alike. Nothing is run, recorded or held.

use axum::http::StatusCode;
use creel_policy::{Call, Finding, Ruling, Verdict};
use creel_record::redact_text;

use super::Failure;
use crate::socket::Door;

/// A long command has thousands. Those that stop the call are kept.
const MAX_EFFECTS: usize = 200;

/// It is redacted.
pub(crate) struct Tried {
    pub(crate) ruling: Ruling,
    pub(crate) reason: String,
    pub(crate) effects: Vec<TriedEffect>,
    /// How many effects are left out.
    pub(crate) more: usize,
}

pub(crate) struct TriedEffect {
    pub(crate) kind: &'static str,
    pub(crate) object: String,
    /// They follow "it".
    pub(crate) words: String,
    pub(crate) verdict: Verdict,
    pub(crate) rule: Option<String>,
}

/// The usual one if none is given. `None` unless it is a full path.
pub(crate) fn workspace(door: &Door, given: &str) -> Option<String> {
    let workspace = match given.trim() {
        "" => door.home.usual_workspace(),
        given => door.home.expand(given.as_ref()),
    };
    workspace.is_absolute().then(|| workspace.to_string_lossy().into_owned())
}

/// It blocks.
pub(crate) fn try_call(door: &Door, call: Call) -> Result<Tried, Failure> {
    let relative =
        || Failure::new(StatusCode::BAD_REQUEST, "give the workspace as a full path, such as ~/project");
    let workspace = workspace(door, &call.workspace).ok_or_else(relative)?;
    let decision = door.guard.try_call(&Call { workspace, ..call })?;
    // Trying must not be a way to read any file as a script.
    let is_shown =
        |finding: &&Finding| finding.effect.script.is_none() || finding.verdict() != Verdict::Allow;
    let effect = |finding: &Finding| TriedEffect {
        kind: finding.effect.action.kind(),
        object: redact_text(&finding.effect.action.object()).into_owned(),
        words: redact_text(&finding.effect.action.to_string()).into_owned(),
        verdict: finding.verdict(),
        rule: finding.ruling.as_ref().map(|ruling| ruling.rule.to_string()),
    };
    let effects: Vec<_> = decision.telling(MAX_EFFECTS).filter(is_shown).map(effect).collect();
    let (reason, more) =
        (redact_text(&decision.reason).into_owned(), decision.findings.len() - effects.len());
    Ok(Tried { ruling: decision.ruling, reason, effects, more })
}
