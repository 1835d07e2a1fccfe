//! What each of OpenClaw's tools does, as steps. The tools tidy their parameters after the hook
//! has seen them, so the same tidying is done here.

mod automation;
mod commands;
mod control;
mod keys;
mod outward;
mod params;
mod patch;
mod path;
mod unmapped;

use creel_effects::{Access, Doubt, Hazard, Step};
use creel_guard::MASK;
use creel_policy::{Call, helper, own_tools, usual_tool_name};

pub(crate) use self::commands::launches;
use self::commands::{exec, javascript, typed};
use self::control::{control, nodes, spawn};
pub(crate) use self::keys::typed_text;
use self::outward::{browser, message};
pub(crate) use self::params::{Params, items};
use self::path::{file, media};

/// These only carry another call, which reaches the hook by itself.
pub(crate) fn is_wrapper(tool: &str) -> bool {
    tool == "tool_call"
}

/// A model's provider runs this by itself under Codex, so its outcome comes with no check before it.
pub(crate) fn is_hosted(tool: &str) -> bool {
    tool == "web_search"
}

/// A file that a tool reads is not masked, since the model edits it from what it saw.
pub(crate) fn prints_command_output(tool: &str) -> bool {
    is_wrapper(tool) || matches!(usual_tool_name(tool).as_str(), "exec" | "process" | "terminal")
}

/// Tools that read or change only OpenClaw's own notes, lists and displays, or that ask its model provider.
const INERT: &[&str] = &[
    "agents_list",
    "agents_wait",
    "ask_user",
    "code_execution",
    "conversations_list",
    "create_goal",
    "dashboard",
    "dismiss_task",
    "get_goal",
    "github_identity_status",
    "glob",
    "heartbeat_respond",
    "intent",
    "ls",
    "memory_search",
    "node_inference",
    "portal",
    "progress_card",
    "screen",
    "session_status",
    "sessions_history",
    "sessions_list",
    "sessions_search",
    "sessions_yield",
    "show_widget",
    "skill_workshop",
    "subagents",
    "suggest_task",
    "talk_voice",
    "theme",
    "tool_call",
    "tool_describe",
    "tool_search",
    "tts",
    "update_goal",
    "wait",
    "dir_list",
];
const PATH_KEYS: [&str; 3] = ["path", "filePath", "notebookPath"];
const MEDIA_KEYS: [&str; 16] = [
    "media",
    "mediaUrl",
    "mediaUrls",
    "path",
    "paths",
    "filePath",
    "fileUrl",
    "url",
    "image",
    "images",
    "video",
    "videos",
    "audioRef",
    "audioRefs",
    "pdf",
    "pdfs",
];

pub(crate) fn steps(call: &Call) -> Vec<Step> {
    let params = Params(&call.params);
    let action = params.word("action");
    let tool = usual_tool_name(&call.tool);
    let files = |access| params.texts(&PATH_KEYS).flat_map(|path| file(access, path)).collect::<Vec<_>>();
    let on_node = |access, tree| {
        params
            .texts(&["path"])
            .map(|path| Step::File { access, path: path.trim().into(), tree, remote: true })
            .collect()
    };
    let mut steps = match tool.as_str() {
        _ if call.tool_kind.as_deref() == Some("code_mode_exec") => javascript(params),
        _ if call.tool == own_tools::SEND_MESSAGE => {
            let [to, host] = ["to", "host"].map(|name| call.params[name].as_str().unwrap_or_default().trim());
            vec![Step::Send(format!("the session {to}{}{host}", if host.is_empty() { "" } else { " on " }))]
        }
        own_tools::DISPATCH | own_tools::DISPATCH_HELPER => {
            let [host, role] = ["host", "role"].map(|name| call.params[name].as_str().unwrap_or_default());
            let asks = Step::Hazard(Hazard::Dispatch, "hands a task to a helper");
            let asks = Some(asks).filter(|_| tool == own_tools::DISPATCH_HELPER);
            asks.into_iter()
                .chain([Step::Send(format!("the helper {}", helper::name_of(host, role)))])
                .collect()
        }
        helper::REQUEST => {
            let doubt =
                Step::Unknown(Doubt::Unresolved, "asks for a permission that Creel cannot judge".into());
            [vec![doubt], unmapped::steps(&tool, &call.params, false)].concat()
        }
        // Their parameters are only talked about.
        _ if own_tools::is_own(&call.tool) || call.device.is_some() => return Vec::new(),
        "tool_search_code" => javascript(params),
        "exec" => exec(params, call.tool == "node_exec"),
        "process" | "terminal" => typed(call, params, &tool),
        "read" | "memory_get" => files(Access::Read),
        "grep" => files(Access::Read).into_iter().map(Step::with_tree).collect(),
        "write" | "edit" | "multi_edit" | "notebook_edit" => files(Access::Write),
        "apply_patch" => {
            params.texts(&["input", "command", "value", "patch"]).flat_map(patch::steps).collect()
        }
        "web_fetch" => params.texts(&["url"]).map(|url| Step::Fetch(url.trim().into())).collect(),
        "web_search" | "x_search" => vec![Step::Send("the search provider".into())],
        "browser" | "canvas" => browser(params),
        "message" | "conversations_send" | "conversations_turn" | "sessions_send" => message(params, &action),
        "view_image" | "image" | "pdf" | "image_generate" | "music_generate" | "video_generate" => {
            params.texts(&MEDIA_KEYS).flat_map(|source| media(source, Step::Fetch)).collect()
        }
        "automations" => automation::steps(&call.params),
        "plugins" | "gateway" | "openclaw" => control(&tool, &action, params),
        "nodes" => nodes(params, &action),
        "file_fetch" => on_node(Access::Read, false),
        "dir_fetch" => on_node(Access::Read, true),
        "file_write" => on_node(Access::Write, false),
        "sessions_spawn" => spawn(params),
        "sessions" | "secrets" if action == "delete" => {
            vec![Step::Hazard(Hazard::DestroyData, "deletes a stored session or secret")]
        }
        "sessions" | "secrets" | "computer" | "mobile_ui" | "schedule_prompt" => Vec::new(),
        creel_policy::mcp::TOOLS_CHANGED => {
            vec![Step::Hazard(Hazard::ChangeTools, "changes the tools of an MCP server")]
        }
        inert if INERT.contains(&inert) => Vec::new(),
        _ => unmapped::annotated(&tool, &call.params, false, call.is_destructive),
    };
    steps.extend(crate::hooks::tampering(&tool, &call.params));
    let edits = params.nested(&["edits"]).flat_map(|edit| edit.texts(&["newText"]));
    if params
        .texts(&["content", "input", "newString", "newSource"])
        .chain(edits)
        .any(|text| text.contains(MASK))
    {
        steps.push(Step::Unknown(Doubt::Unresolved, "writes Creel's mask where a secret was".into()));
    }
    steps.extend(
        params.texts(&["gatewayUrl"]).filter(|url| !url.trim().is_empty()).map(|url| Step::Reach(url.into())),
    );
    steps
}
