//! Claude Code: where it keeps its settings, and what its tools are called in Creel.

use super::client::{HookClient, Tool};

pub(super) const CLIENT: HookClient = HookClient {
    name: "claude-code",
    title: "Claude Code",
    folder: ".claude",
    folder_variable: "CLAUDE_CONFIG_DIR",
    project_variable: "CLAUDE_PROJECT_DIR",
    child_mark: "CLAUDECODE=1",
    unattended_mark: "CLAUDE_CODE_ENTRYPOINT=sdk",
    notes: &["plans", "projects/*/memory", "agent-memory"],
    tools: &[
        Tool::new("Bash Monitor", "exec").in_folder("workdir"),
        Tool::new("BashOutput TaskOutput", "process").with_action("poll"),
        Tool::new("KillShell TaskStop", "process").with_action("kill"),
        Tool::new("Read LSP", "read"),
        Tool::new("Write", "write"),
        Tool::new("Edit MultiEdit NotebookEdit", "edit"),
        Tool::new("Glob LS", "glob"),
        Tool::new("Grep", "grep").in_folder("path"),
        Tool::new("WebFetch", "web_fetch"),
        Tool::new("WebSearch", "web_search"),
        Tool::new("Agent Task", "sessions_spawn"),
        Tool::new("CronCreate ScheduleWakeup", "schedule_prompt"),
        Tool::new("CronList", "automations").with_action("list"),
        Tool::new("CronDelete", "automations").with_action("remove"),
        Tool::new("AskUserQuestion EnterPlanMode ExitPlanMode", "ask_user"),
        Tool::new(
            "TodoWrite TaskCreate TaskGet TaskList TaskUpdate ReportFindings StructuredOutput",
            "progress_card",
        ),
        Tool::new("ReadMcpResourceTool ReadMcpResourceDirTool", "__resources_read"),
        Tool::new("Skill ToolSearch ListMcpResourcesTool", "tool_search"),
    ],
};
