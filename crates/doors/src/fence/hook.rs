//! The protocol of `fence --openclaw-pre-tool-use`, which Fence's OpenClaw plugin speaks.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use creel_effects::{below, normalise};
use creel_guard::{Checker, Home, real};
use creel_policy::{Call, Decision, Finding, Verdict, usual_tool_name};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Choice, Surroundings, rules, search};
use crate::openclaw::Wiring;

/// Parameters in which a call names its own folder. OpenClaw's is the first, and Fence reads the others.
const FOLDER_KEYS: [&str; 4] = ["workdir", "cwd", "working_directory", "workingDirectory"];

#[derive(Deserialize)]
struct Event {
    hook_event_name: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<Map<String, Value>>,
    cwd: Option<String>,
}

#[derive(Default)]
pub struct Answer {
    /// What to print. With none, the call may run.
    pub denial: Option<Value>,
    pub warnings: Vec<String>,
}

/// With all of home for a workspace, the verdicts would be far milder than an agent's.
pub fn workspace_for(home: &Home, folder: &Path) -> PathBuf {
    match below(&real(&home.user), &real(folder)) {
        Some(_) => home.usual_workspace(),
        None => folder.to_owned(),
    }
}

/// `started_in` is the hook's own working folder.
pub fn answer(choice: &Choice, home: &Home, started_in: &Path, input: &[u8]) -> Result<Answer> {
    let input = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    let event: Event = serde_json::from_slice(input)
        .context("standard input is not an object with `tool_name` and `tool_input`")?;
    if !matches!(event.hook_event_name.as_deref(), None | Some("" | "before_tool_call")) {
        return Ok(Answer::default());
    }
    let (tool, params) = (event.tool_name.unwrap_or_default(), event.tool_input.unwrap_or_default());
    let enter = |from: &Path, folder: &str| {
        PathBuf::from(normalise(&from.join(home.expand(folder.as_ref())).to_string_lossy()))
    };
    let folder = enter(started_in, event.cwd.as_deref().unwrap_or_default());
    let named =
        FOLDER_KEYS.iter().filter_map(|key| params.get(*key)?.as_str()).find(|name| !name.trim().is_empty());
    let named = named.map(|name| enter(&folder, name.trim()));

    let workspace = workspace_for(home, &folder);
    let around = Surroundings::new(home, &folder, &workspace);
    let choice = match choice {
        Choice::File(path) => &Choice::File(started_in.join(home.expand(path))),
        other => other,
    };
    let compiled = rules::compile(&search::find(choice, around, named.as_deref())?, around)?;

    let text = |path: &Path| path.to_string_lossy().into_owned();
    let sent = Call {
        tool,
        params: params.into(),
        workspace: text(&workspace),
        folder: Some(text(&folder)),
        ..Call::default()
    };
    // OpenClaw ignores the parameters that Fence takes for a folder, so the call is judged both ways.
    let moved = named.and_then(|named| moved(&sent, &named, home));
    let calls: Vec<&Call> = [&sent].into_iter().chain(&moved).collect();

    let site = Wiring::read(home).site();
    let owners = Checker::open(home, site.clone())?;
    let findings: Vec<Finding> = calls.iter().flat_map(|call| owners.decide(call).findings).collect();
    let checker = Checker::with_overlay(home, site, compiled.overlay.text_for(&findings))?;
    let mut decisions = calls.iter().map(|call| checker.decide(call));
    let stop = decisions
        .find(|decision| decision.ruling.verdict != Verdict::Allow && !lacks_command(&sent, decision));
    let denial = stop.map(
        |decision| json!({ "decision": "deny", "reason": reason(&sent.tool, &decision, &compiled.warnings) }),
    );
    Ok(Answer { denial, warnings: compiled.warnings })
}

/// The call as it would act from `folder`, which does not become a workspace by being named.
fn moved(call: &Call, folder: &Path, home: &Home) -> Option<Call> {
    let (key, path) = match call.params.get("path").and_then(Value::as_str) {
        _ if usual_tool_name(&call.tool) == "exec" => ("workdir", folder.to_owned()),
        path => ("path", folder.join(home.expand(path?.as_ref()))),
    };
    let mut moved = call.clone();
    moved.params[key] = path.to_string_lossy().into();
    Some(moved)
}

/// Fence passes such a call, and OpenClaw then tells the model what is missing.
fn lacks_command(call: &Call, decision: &Decision) -> bool {
    usual_tool_name(&call.tool) == "exec"
        && !call.params["command"].is_string()
        && decision.findings.len() == 1
        && decision.ruling.rule == "malformed"
}

fn reason(tool: &str, Decision { ruling, reason, .. }: &Decision, warnings: &[String]) -> String {
    let mut text = format!("blocked by Fence policy ({tool}): {reason} [{}]", ruling.rule);
    if ruling.verdict == Verdict::Ask {
        text += " It needs the owner's approval, which this hook cannot wait for.";
    }
    text = format!("{text} {}", ruling.instead);
    // The plugin shows nothing else that the hook prints.
    warnings.first().map_or(text.clone(), |warning| format!("{text} For the owner: {warning}."))
}
