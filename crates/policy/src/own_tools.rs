//! The tools that Creel itself gives to agents. What they show is marked as it is shown, and not by their names.

pub const SEND_MESSAGE: &str = "creel_send_message";
pub const MESSAGE_STATUS: &str = "creel_message_status";
pub const DISPATCH_HELPER: &str = "dispatch_helper";
pub const LIST_HELPERS: &str = "creel_list_helpers";
/// What a person's own dispatch is judged as. No agent has this tool.
pub const DISPATCH: &str = "creel_dispatch";

/// They change nothing. An MCP server's have the names that OpenClaw gives them.
const READING: [&str; 11] = [
    "creel-witness__check_call",
    "creel-witness__hold_status",
    "creel-witness__session_record",
    "creel-witness__prove_entry",
    "creel-context__list_sessions",
    "creel-context__recent_prompts",
    "creel-context__search_conversations",
    "creel-context__conversation_timeline",
    "creel-context__who_touched",
    MESSAGE_STATUS,
    LIST_HELPERS,
];

pub fn is_own(tool: &str) -> bool {
    tool == SEND_MESSAGE || tool == DISPATCH_HELPER || only_reads(tool)
}

pub(crate) fn only_reads(tool: &str) -> bool {
    READING.contains(&tool)
}

pub fn shows_conversations(tool: &str) -> bool {
    only_reads(tool) && (tool.starts_with("creel-context__") || tool.ends_with("__session_record"))
}
