//! The rules in force, and what they make of a call.

use std::collections::BTreeMap;

use axum::Json;
use creel_policy::{BUILT_IN, BuiltIn, ListedRule, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::reply::{Daemon, Reply, reply};
use super::words;
use crate::http::{Tried, TriedEffect, try_call};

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
    #[serde(default)]
    workspace: String,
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
    /// At most 200. Of a script that the call runs, only those that stop it.
    effects: Vec<Effect>,
    /// How many are left out.
    more_effects: usize,
}

#[derive(Serialize, ToSchema)]
struct Effect {
    kind: &'static str,
    object: String,
    /// They follow "it".
    words: String,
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
    let call =
        creel_policy::Call { tool, params, workspace, agent, sender, channel, owner, ..Default::default() };
    let effect =
        |TriedEffect { kind, object, words, verdict, rule }| Effect { kind, object, words, verdict, rule };
    reply(door, move |door| {
        let Tried { ruling, reason, effects, more } = try_call(door, call)?;
        let effects = effects.into_iter().map(effect).collect();
        Ok(Decision {
            verdict: ruling.verdict,
            rule: ruling.rule.into(),
            reason,
            effects,
            more_effects: more,
        })
    })
    .await
}
