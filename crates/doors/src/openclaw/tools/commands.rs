//! The tools that run a command or type into one.

use creel_effects::{Doubt, Hazard, Launch, Step};
use creel_policy::{Call, Receiver};
use serde_json::Value;

use super::path::without_markup;
use super::{Params, typed_text};
use crate::openclaw::receivers::assumed;

/// How an `exec` call starts its command. Harnesses give it as text or as a list of words.
pub(crate) fn launches(params: Params<'_>) -> Vec<Launch> {
    let setting = |key| {
        params.texts(&[key]).map(|text| without_markup(text).trim().to_owned()).find(|text| !text.is_empty())
    };
    let (folder, remote) = (
        setting("workdir").or_else(|| setting("cwd")),
        setting("host").is_some_and(|host| host.eq_ignore_ascii_case("node")),
    );
    let commands = params.values(&["command", "cmd"]).filter_map(|command| match command {
        Value::String(text) => Some(Launch::new(without_markup(text))),
        Value::Array(words) => Some(Launch::of_words(words.iter().filter_map(Value::as_str))),
        _ => None,
    });
    commands
        .map(|launch| Launch { folder: folder.clone(), env: params.environment(), remote, ..launch })
        .collect()
}

pub(super) fn exec(params: Params<'_>, on_node: bool) -> Vec<Step> {
    let mut steps: Vec<Step> = launches(params)
        .into_iter()
        .map(|launch| Step::Shell(Launch { remote: launch.remote || on_node, ..launch }))
        .collect();
    if steps.is_empty() {
        // Without its tool kind, this is how a call in code mode looks.
        steps = javascript(params);
    }
    if steps.is_empty() {
        steps.push(Step::Unknown(Doubt::Malformed, "has no `command`".into()));
    }
    if params.values(&["elevated"]).any(|value| *value == true || *value == "true") {
        steps.push(Step::Hazard(Hazard::Privilege, "asks to run with OpenClaw's elevated rights"));
    }
    steps
}

pub(super) fn javascript(params: Params<'_>) -> Vec<Step> {
    let mut steps: Vec<Step> =
        params.texts(&["code", "command"]).map(|code| Step::JavaScript(code.into())).collect();
    steps.dedup();
    steps
}

pub(super) fn typed(call: &Call, params: Params<'_>, tool: &str) -> Vec<Step> {
    let Receiver { launch, earlier } = call.receiver.clone().unwrap_or_else(|| assumed(tool));
    let typed = typed_text(params).map(|text| Step::Typed { receiver: launch, earlier, text });
    launches(params).into_iter().map(Step::Shell).chain(typed).collect()
}
