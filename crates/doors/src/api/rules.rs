//! The rules in force, and what they make of a call.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use creel_policy::{BUILT_IN, BuiltIn, Finding, ListedRule, Verdict};
use creel_record::redact_text;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::reply::{Daemon, Reply, reply};
use super::words;
use crate::http::Failure;

/// A long script has thousands. Those that stop the call are kept.
const MAX_EFFECTS: usize = 200;

#[derive(Serialize, ToSchema)]
pub(super) struct Rules {
    /// The hash by which decisions name them.
    policy: String,
    /// Why the files on disk are not the ones in force.
    problem: Option<String>,
    /// From `creel.toml`.
    own: Vec<OwnRule>,
    built_in: Vec<BuiltInRule>,
    /// The files in `programs/`.
    programs: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct OwnRule {
    name: String,
    #[schema(value_type = words::Verdict)]
    verdict: Verdict,
    reason: Option<String>,
    line: usize,
    /// Its other keys, with their values in TOML.
    keys: BTreeMap<String, String>,
}

#[derive(Serialize, ToSchema)]
struct BuiltInRule {
    name: &'static str,
    #[schema(value_type = words::Verdict)]
    verdict: Verdict,
    reason: &'static str,
    /// No setting loosens it.
    locked: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    #[schema(examples("exec"))]
    tool: String,
    #[schema(value_type = Object, examples(json!({ "command": "git push --force" })))]
    params: Value,
    /// A full path. OpenClaw's usual workspace unless given.
    workspace: Option<String>,
    agent: Option<String>,
    sender: Option<String>,
    channel: Option<String>,
    /// Whether the sender is the owner.
    owner: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Decision {
    #[schema(value_type = words::Verdict)]
    verdict: Verdict,
    rule: String,
    reason: String,
    /// At most 200.
    effects: Vec<Effect>,
}

#[derive(Serialize, ToSchema)]
struct Effect {
    kind: &'static str,
    object: String,
    /// The part of the command that causes it.
    source: String,
    #[schema(value_type = words::Verdict)]
    verdict: Verdict,
    rule: Option<String>,
}

/// The rules in force
#[utoipa::path(get, path = "/v1/rules", responses((status = OK, description = "Redacted", body = Rules)))]
pub(super) async fn list_rules(door: Daemon) -> Reply<Rules> {
    let own =
        |ListedRule { name, verdict, reason, line, keys, .. }| OwnRule { name, verdict, reason, line, keys };
    let built_in = |rule: &&BuiltIn| BuiltInRule {
        name: rule.name,
        verdict: rule.verdict,
        reason: rule.why,
        locked: rule.is_locked(),
    };
    reply(door, move |door| {
        let book = door.guard.rulebook()?;
        Ok(Rules {
            policy: book.hash,
            problem: book.problem,
            own: book.rules.into_iter().map(own).collect(),
            built_in: BUILT_IN.iter().map(built_in).collect(),
            programs: book.programs,
        })
    })
    .await
}

/// Tries a call
///
/// Nothing is run, recorded or held. Containments and earlier answers do not count.
#[utoipa::path(post, path = "/v1/check", request_body = Call, responses(
    (status = OK, description = "What the rules say", body = Decision),
))]
pub(super) async fn check(door: Daemon, Json(call): Json<Call>) -> Reply<Decision> {
    let Call { tool, params, workspace, agent, sender, channel, owner } = call;
    let workspace = workspace.unwrap_or_else(|| door.home.usual_workspace().display().to_string());
    if !workspace.starts_with('/') {
        return Err(Failure::new(StatusCode::BAD_REQUEST, "give `workspace` as a full path"));
    }
    let call =
        creel_policy::Call { tool, params, workspace, agent, sender, channel, owner, ..Default::default() };
    // The effects of a script that it names come from a file that the caller may not be able to read.
    let effect = |finding: &Finding| Effect {
        kind: finding.effect.action.kind(),
        object: redact_text(&finding.effect.action.object()).into(),
        source: redact_text(&finding.effect.source).into(),
        verdict: finding.verdict(),
        rule: finding.ruling.as_ref().map(|ruling| ruling.rule.to_string()),
    };
    reply(door, move |door| {
        let decision = door.guard.try_call(&call)?;
        Ok(Decision {
            verdict: decision.ruling.verdict,
            rule: decision.ruling.rule.to_string(),
            reason: redact_text(&decision.reason).into(),
            effects: decision.telling(MAX_EFFECTS).map(effect).collect(),
        })
    })
    .await
}
