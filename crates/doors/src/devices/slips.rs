//! Names in gates that look mistyped. A gate on a tool that is never called limits nothing, and says nothing.

use creel_effects::hole;
use creel_policy::device::{Device, Sensor};
use creel_policy::gates::Gate;
use creel_policy::{Settings, usual_tool_name};

use super::tools_of;
use crate::socket::Door;

/// Those of OpenClaw that gates are likeliest to name.
const USUAL_TOOLS: [&str; 16] = [
    "apply_patch",
    "automations",
    "browser",
    "dispatch_helper",
    "edit",
    "exec",
    "image_generate",
    "message",
    "process",
    "read",
    "sessions_send",
    "sessions_spawn",
    "video_generate",
    "web_fetch",
    "web_search",
    "write",
];
const NEAR: f64 = 0.8;

impl Door {
    /// A line for each.
    pub(super) fn slips_in_gates(&self) -> Vec<String> {
        let served = self.proxy.tool_names();
        self.guard.settings(|settings| {
            let of_devices = tools_of(settings).into_iter().map(|tool| tool.name);
            let known: Vec<String> = of_devices
                .chain(served)
                .chain(USUAL_TOOLS.map(Into::into))
                .map(|name| usual_tool_name(&name))
                .collect();
            let scoped = settings
                .devices
                .iter()
                .flat_map(|device| device.profile.gates.iter().map(|gate| gate.clone().scoped(&device.name)));
            let of_gate = |gate: Gate| {
                let slips = in_tools(&gate, settings, &known).into_iter().chain(in_evidence(&gate, settings));
                slips.map(|slip| format!("the gate `{}` {slip}", gate.name)).collect::<Vec<_>>()
            };
            settings.gates.iter().cloned().chain(scoped).flat_map(of_gate).collect()
        })
    }
}

/// Creel does not know every tool of every client, so an unknown name alone is no slip.
fn in_tools(gate: &Gate, settings: &Settings, known: &[String]) -> Vec<String> {
    let slip = |pattern: &String| {
        let is_within_reach = settings.devices.iter().any(|device| pattern.starts_with(&device.prefix))
            || pattern.split_once("__").is_some_and(|(server, _)| {
                known.iter().any(|name| name.split_once("__").is_some_and(|(own, _)| own == server))
            });
        let as_listed =
            known.iter().find(|name| name.contains('_') && pattern.ends_with(&format!("__{name}")));
        let meant = as_listed.or_else(|| nearest(pattern, known));
        (is_within_reach || meant.is_some())
            .then(|| format!("is on `{pattern}`, which is no tool that Creel knows{}", hint(meant)))
    };
    let is_unknown =
        |pattern: &&String| !pattern.starts_with('!') && !known.iter().any(|name| hole::fits(pattern, name));
    gate.tools.iter().filter(is_unknown).filter_map(slip).collect()
}

fn in_evidence(gate: &Gate, settings: &Settings) -> Vec<String> {
    let all = |names: fn(&Device) -> Vec<String>| -> Vec<String> {
        let scoped = |device: &Device| {
            names(device).iter().map(|name| format!("{}.{name}", device.name)).collect::<Vec<_>>()
        };
        settings.devices.iter().flat_map(|device| scoped(device)).collect()
    };
    let readings = all(|device| device.profile.sensors.iter().map(|sensor| sensor.name.clone()).collect());
    let claims = all(|device| {
        let conditions = device.profile.conditions.iter().map(|condition| condition.name.clone());
        conditions.chain(device.profile.sensors.iter().flat_map(Sensor::claims)).collect()
    });
    let unread = gate.readings().filter(|name| !readings.contains(name));
    let unread =
        unread.map(|name| format!("needs `{name}`, which no device reads{}", hint(nearest(name, &readings))));
    // One that is under no device's name is for a person's word.
    let claim = gate.evidence.iter().map(|evidence| &evidence.claim);
    let unborne = claim.filter(|claim| claim.contains('.') && !claims.contains(claim));
    let unborne = unborne
        .map(|claim| format!("needs `{claim}`, which no sensor bears on{}", hint(nearest(claim, &claims))));
    unread.chain(unborne).collect()
}

fn nearest<'a>(given: &str, known: &'a [String]) -> Option<&'a String> {
    let scored = known.iter().map(|name| (strsim::normalized_damerau_levenshtein(given, name), name));
    scored.filter(|(score, _)| *score >= NEAR).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

fn hint(meant: Option<&String>) -> String {
    meant.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
