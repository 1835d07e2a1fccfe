//! The tools that act on OpenClaw itself, its paired machines and its sessions.

use creel_effects::{Access, Doubt, Hazard, Launch, Step};

use super::path::file;
use super::{Params, launches, unmapped};
use crate::openclaw::PLUGIN_ID;

pub(super) fn control(tool: &str, action: &str, params: Params<'_>) -> Vec<Step> {
    let names_another = params.texts(&["pluginId"]).next().is_some()
        && params
            .texts(&["pluginId"])
            .all(|id| !id.to_lowercase().contains(PLUGIN_ID) && !id.trim().is_empty());
    vec![match (tool, action) {
        ("plugins", "list" | "inspect" | "search")
        | ("gateway", "config.get" | "config.schema.lookup" | "config.schema") => return Vec::new(),
        ("plugins", "reload") if names_another => {
            Step::Hazard(Hazard::ChangeSystem, "loads a plugin's code into the Gateway anew")
        }
        ("plugins", _) => Step::Hazard(Hazard::Tamper, "changes OpenClaw's plugins"),
        ("gateway", "update.run" | "restart") => {
            Step::Hazard(Hazard::ChangeSystem, "updates or restarts OpenClaw")
        }
        _ => Step::Hazard(Hazard::Tamper, "changes OpenClaw's settings"),
    }]
}

pub(super) fn nodes(params: Params<'_>, action: &str) -> Vec<Step> {
    let mut steps: Vec<Step> =
        params.texts(&["outPath"]).flat_map(|path| file(Access::Write, path)).collect();
    steps.extend(launches(params).into_iter().map(|launch| Step::Shell(Launch { remote: true, ..launch })));
    if action == "approve" {
        steps.push(Step::Hazard(Hazard::OpenAccess, "pairs another device with OpenClaw"));
    }
    for text in params.texts(&["invokeParamsJson"]).filter(|text| !text.trim().is_empty()) {
        steps.extend(match serde_json::from_str(text) {
            Ok(inner) => unmapped::steps(&params.word("invokeCommand"), &inner, true),
            Err(_) => {
                vec![Step::Unknown(Doubt::Malformed, "has an `invokeParamsJson` that is not JSON".into())]
            }
        });
    }
    steps
}

pub(super) fn spawn(params: Params<'_>) -> Vec<Step> {
    // The folder becomes a workspace of the new session, in which it writes unasked.
    let folders = params.texts(&["cwd"]).map(str::trim).filter(|folder| !folder.is_empty());
    let mut steps: Vec<Step> = folders
        .map(|folder| Step::File { access: Access::Write, path: folder.into(), tree: true, remote: false })
        .collect();
    steps.extend(
        params
            .texts(&["projectGitUrl"])
            .filter(|url| !url.trim().is_empty())
            .map(|url| Step::Reach(url.into())),
    );
    if params.word("runtime") == "acp" {
        steps.push(Step::Hazard(
            Hazard::OpenAccess,
            "starts an outside agent, whose calls Creel cannot check",
        ));
    }
    steps
}
