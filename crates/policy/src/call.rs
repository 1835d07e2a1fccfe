//! A tool call, as every door presents it.

use creel_effects::Launch;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::confine::Denial;
use crate::flow::History;
use crate::{Elsewhere, Restraint};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub tool: String,
    #[serde(default)]
    pub params: Value,
    /// Tells apart tools of one name, such as the shell and the JavaScript `exec`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The session that started this one, for a subagent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// Whether the client knows the sender as its owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<bool>,
    /// Others read along in its chat.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_group: bool,
    #[serde(default)]
    pub workspace: String,
    /// The session's own working folder, which counts as a workspace too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receiver: Option<Receiver>,
    /// Its command should run in a sandbox, and cannot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unconfined: bool,
    /// Its client never confines anything, which the owner knows, so that alone is no reason to ask.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expects_no_sandbox: bool,
    /// It acts on another machine. Only a door sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<Box<Elsewhere>>,
    /// Its MCP server says that the tool may destroy something.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_destructive: bool,
    /// Its tool is a device's. Only the guard sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<crate::gates::Reach>,
    /// Only the guard sets it.
    #[serde(default, skip_serializing_if = "History::is_empty")]
    pub history: History,
    /// The source folders that it deletes, of which a copy is on disk. Only the guard sets it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<String>,
    /// What binds its session or the machine. Only the guard sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restraint: Option<Restraint>,
    /// What the call's command asks for while it runs. Then that is judged, and not the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wants: Option<Denial>,
}

/// The running command that a call types into.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receiver {
    pub launch: Launch,
    /// What it was given by earlier calls. The record has those calls, and not this.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub earlier: String,
}

/// The name under which Creel knows a tool that harnesses name in several ways.
pub fn usual_tool_name(tool: &str) -> String {
    let tool = tool.trim().to_ascii_lowercase();
    match tool.as_str() {
        "bash" | "gateway_exec" | "sandbox_exec" | "node_exec" => "exec",
        "gateway_process" | "sandbox_process" | "node_process" | "write_stdin" => "process",
        "cron" => "automations",
        "webfetch" => "web_fetch",
        "websearch" => "web_search",
        // A server's tool has one name, with the proxy in between or not.
        other => match crate::mcp::behind_proxy(other).filter(|own| own.contains("__")) {
            Some(own) => own,
            None => return tool,
        },
    }
    .to_owned()
}

/// Tools take `targetUrl` and `target_url` alike.
pub fn is_same_key(a: &str, b: &str) -> bool {
    fn letters(key: &str) -> impl Iterator<Item = u8> {
        key.trim().bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

impl Call {
    /// Whether it starts a command on this machine, as far as its parameters tell.
    pub fn is_local_exec(&self) -> bool {
        let host = self.params.as_object().into_iter().flatten().find(|(key, _)| is_same_key(key, "host"));
        let host = host.and_then(|(_, host)| host.as_str()).unwrap_or_default().trim();
        let is_elsewhere = ["node", "sandbox"].iter().any(|place| host.eq_ignore_ascii_case(place));
        let is_own = !["node_exec", "sandbox_exec"].contains(&self.tool.as_str())
            && self.tool_kind.as_deref() != Some("code_mode_exec");
        is_own && !is_elsewhere && usual_tool_name(&self.tool) == "exec"
    }

    /// A path or a session that the call names, set apart from those of other machines.
    pub fn qualified(&self, name: &str) -> String {
        [self.elsewhere.as_ref().map_or("", |elsewhere| &elsewhere.prefix), name].concat()
    }

    pub(crate) fn is_confined_here(&self) -> bool {
        self.is_local_exec() && !self.is_unconfined
    }

    pub fn shell(command: &str, workspace: &str) -> Self {
        let params = serde_json::json!({ "command": command });
        Self { tool: "exec".into(), params, workspace: workspace.into(), ..Self::default() }
    }
}
