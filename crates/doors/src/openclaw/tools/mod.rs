//! What each of OpenClaw's tools does, as steps. The tools tidy their parameters after the hook
//! has seen them, so the same tidying is done here.

mod automation;
mod keys;
mod params;
mod patch;
mod path;
mod unmapped;

use creel_effects::{Access, Doubt, Hazard, Launch, Step};
use creel_policy::{Call, Receiver, usual_tool_name};
use serde_json::Value;

pub(crate) use self::keys::typed_text;
pub(crate) use self::params::Params;
use self::path::{file, media, without_markup};

/// These only carry another call, which reaches the hook by itself.
pub(crate) fn is_wrapper(tool: &str) -> bool {
    tool == "tool_call"
}

/// A model's provider runs this by itself under Codex, so its outcome comes with no check before it.
pub(crate) fn is_hosted(tool: &str) -> bool {
    tool == "web_search"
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

pub(super) fn steps(call: &Call) -> Vec<Step> {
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
        "sessions" | "secrets" | "computer" | "mobile_ui" => Vec::new(),
        inert if INERT.contains(&inert) => Vec::new(),
        _ => unmapped::steps(&tool, &call.params, false),
    };
    steps.extend(
        params.texts(&["gatewayUrl"]).filter(|url| !url.trim().is_empty()).map(|url| Step::Reach(url.into())),
    );
    steps
}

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

fn exec(params: Params<'_>, on_node: bool) -> Vec<Step> {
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

fn javascript(params: Params<'_>) -> Vec<Step> {
    let mut steps: Vec<Step> =
        params.texts(&["code", "command"]).map(|code| Step::JavaScript(code.into())).collect();
    steps.dedup();
    steps
}

fn typed(call: &Call, params: Params<'_>, tool: &str) -> Vec<Step> {
    let Receiver { launch, earlier } =
        call.receiver.clone().unwrap_or_else(|| super::receivers::assumed(tool));
    let typed = typed_text(params).map(|text| Step::Typed { receiver: launch, earlier, text });
    launches(params).into_iter().map(Step::Shell).chain(typed).collect()
}

fn browser(params: Params<'_>) -> Vec<Step> {
    let action = params.word("action");
    let mut steps: Vec<Step> = params
        .texts(&["targetUrl", "url"])
        .filter(|url| url.contains([':', '.']) && !url.starts_with(['/', '*']))
        .map(|url| Step::Reach(url.trim().into()))
        .collect();
    steps.extend(params.texts(&["paths"]).flat_map(|path| file(Access::Read, path)));
    let access = if action == "upload" { Access::Read } else { Access::Write };
    steps.extend(params.texts(&["path"]).flat_map(|path| file(access, path)));
    match action.as_str() {
        "upload" => steps.push(Step::Send("the open page".into())),
        "importprofile" => {
            steps.push(Step::Hazard(Hazard::RevealSecret, "takes over the logins of the owner's own browser"))
        }
        _ => {}
    }
    steps.extend(params.nested(&["request", "actions"]).flat_map(browser));
    steps
}

fn message(params: Params<'_>, action: &str) -> Vec<Step> {
    let sources = [params]
        .into_iter()
        .chain(params.nested(&["attachments"]))
        .flat_map(|params| params.texts(&MEDIA_KEYS));
    let mut steps: Vec<Step> =
        sources.chain(params.texts(&["attachments"])).flat_map(|source| media(source, Step::Reach)).collect();
    // OpenClaw attaches the file that such a line of the text names.
    let lines = params.texts(&["message", "text", "caption"]).flat_map(str::lines);
    steps.extend(
        lines
            .filter_map(|line| line.trim().strip_prefix("MEDIA:"))
            .flat_map(|source| media(source.trim_matches([' ', '"', '`']), Step::Reach)),
    );
    if ["channel-delete", "category-delete", "topic-delete", "ban", "kick", "removeparticipant", "leavegroup"]
        .contains(&action)
    {
        steps.push(Step::Hazard(Hazard::DestroyResource, "removes a channel or a member"));
    } else if !["read", "search", "reactions", "permissions"].contains(&action)
        && !action.contains("list")
        && !action.ends_with("info")
    {
        let mut targets =
            params.texts(&["target", "targets", "to", "conversationRef", "sessionKey"]).peekable();
        let own = targets.peek().is_none().then_some("this conversation");
        steps.extend(targets.chain(own).map(|target| Step::Send(target.trim().into())));
    }
    steps
}

fn control(tool: &str, action: &str, params: Params<'_>) -> Vec<Step> {
    let names_another = params.texts(&["pluginId"]).next().is_some()
        && params
            .texts(&["pluginId"])
            .all(|id| !id.to_lowercase().contains(super::PLUGIN_ID) && !id.trim().is_empty());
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

fn nodes(params: Params<'_>, action: &str) -> Vec<Step> {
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

fn spawn(params: Params<'_>) -> Vec<Step> {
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
