//! What a contained session or machine may still do. No rule loosens it, in either mode.

use std::time::Duration;

use creel_effects::{Access, Action, Effect, Hazard, Run, Venue, Zone, hole};
use serde::{Deserialize, Serialize};

use crate::confine::is_plain;
use crate::units::period;
use crate::{Call, Decision, Origin, Ruling, Verdict, usual_tool_name};

/// Ordered by strictness. It is stored, so cases may be added but not changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Restraint {
    ReadOnly,
    Quarantined,
    RateLimited,
    Suspended,
    Terminated,
}

/// The `[containment]` table.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ContainmentSettings {
    /// Further tools that change nothing, such as an MCP server's.
    pub read_only_tools: Vec<String>,
    /// The tools that still work in quarantine.
    pub quarantine_tools: Vec<String>,
    /// The most calls that one session may make in each period. 0 is no limit.
    pub max_calls: u32,
    /// The most of those that may be the same call.
    pub max_identical_calls: u32,
    /// That period.
    #[serde(deserialize_with = "period")]
    pub per: Duration,
}

/// They look at the machine or at OpenClaw, and reach nothing else.
const MINIMAL_TOOLS: &str =
    "read ls glob grep memory_get memory_search session_status tool_describe tool_search heartbeat_respond";
/// Their effects tell whether a call changes anything.
const READING_TOOLS: &str = "exec tool_search_code web_fetch web_search x_search view_image image pdf dir_list file_fetch ask_user \
    wait get_goal progress_card agents_list agents_wait conversations_list sessions_history sessions_list sessions_search \
    sessions_spawn sessions_yield";
/// Tools that read with these values of `action`, and change things with others.
const READING_ACTIONS: [(&str, &str); 4] = [
    ("process", "list poll log"),
    ("subagents", "list"),
    ("automations", "status list get runs"),
    ("nodes", "status list describe"),
];
const READING_GIT: &str = "blame describe diff grep log ls-files rev-parse shortlog show status";
/// The sandbox would stop these too, but with a less helpful message.
const CHANGING_GIT: &str = "add checkout clone commit fetch merge pull push rebase reset restore switch";

impl Default for ContainmentSettings {
    fn default() -> Self {
        Self {
            read_only_tools: Vec::new(),
            quarantine_tools: MINIMAL_TOOLS.split_whitespace().map(str::to_owned).collect(),
            max_calls: 2000,
            max_identical_calls: 200,
            per: Duration::from_mins(10),
        }
    }
}

impl Restraint {
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Quarantined => "quarantined",
            Self::RateLimited => "rate-limited",
            Self::Suspended => "suspended",
            Self::Terminated => "terminated",
        }
    }

    /// Whether running commands are ended when it is set.
    pub fn stops_commands(self) -> bool {
        matches!(self, Self::Quarantined | Self::Terminated)
    }

    pub(crate) fn ruling(self) -> Ruling {
        const STOP: &str = "Make no more calls. Tell the owner what you have done and what is left.";
        let (why, instead) = match self {
            Self::ReadOnly => (
                "This session is read-only, so it may not change or send anything. Only a person lifts that.",
                "Read and search, and say what you would change. For a web page use `web_fetch`.",
            ),
            Self::Quarantined => ("This machine is in quarantine. Only a person lifts that.", STOP),
            Self::RateLimited => (
                "This session has made so many calls that it looks like a loop, and is paused for a while.",
                STOP,
            ),
            Self::Suspended => ("This session is suspended. Only a person lifts that.", STOP),
            Self::Terminated => ("A person has terminated this session.", STOP),
        };
        Ruling {
            verdict: Verdict::Deny,
            rule: self.name().into(),
            why: why.into(),
            instead: instead.into(),
            origin: Origin::Locked,
        }
    }

    /// Whether the tool is out of bounds, whatever its effects.
    pub(crate) fn bars_tool(self, call: &Call, settings: &ContainmentSettings) -> bool {
        let tool = usual_tool_name(&call.tool);
        let is_in = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
        let is_set =
            |tools: &[String]| tools.iter().any(|pattern| hole::fits(&usual_tool_name(pattern), &tool));
        let action = call.params["action"].as_str().unwrap_or_default().trim();
        !match self {
            Self::ReadOnly => {
                is_in(MINIMAL_TOOLS, &tool)
                    || is_in(READING_TOOLS, &tool)
                    || crate::own_tools::only_reads(&call.tool)
                    || call.device == Some(crate::gates::Reach::Reading)
                    || READING_ACTIONS.iter().any(|(own, actions)| *own == tool && is_in(actions, action))
                    || is_set(&settings.read_only_tools)
            }
            // In code mode every tool is reached through a script.
            Self::Quarantined => is_set(&settings.quarantine_tools) || is_script(call),
            _ => false,
        }
    }

    pub(crate) fn bars(self, effect: &Effect, call: &Call) -> bool {
        let tool = || usual_tool_name(&call.tool);
        match &effect.action {
            Action::File(Access::Read | Access::Load, _) | Action::Hazard(Hazard::RevealSecret, _) => false,
            Action::File(_, target) => target.zone != Zone::Stream,
            Action::Hazard(..) => true,
            // Its own rule says more.
            Action::Unknown(..) => false,
            Action::Fetch(_) => self != Self::ReadOnly && is_script(call),
            Action::Send(_) => !["web_search", "x_search"].contains(&tool().as_str()),
            // No sandbox can tell a command's download from its upload.
            Action::Reach(_) => call.wants.is_some() || tool() == "exec",
            Action::Run(run) if call.is_confined_here() && run.venue == Venue::Local => {
                self != Self::ReadOnly || is_git(run, CHANGING_GIT)
            }
            Action::Run(run) => self != Self::ReadOnly || !only_reads(run),
        }
    }
}

/// Whether a read-only session could not make the call, if no sandbox held it to reading.
pub(crate) fn changes_anything(call: &Call, decision: &Decision, settings: &ContainmentSettings) -> bool {
    let changes = |effect: &Effect| match &effect.action {
        Action::Run(run) => !only_reads(run),
        _ => Restraint::ReadOnly.bars(effect, call),
    };
    Restraint::ReadOnly.bars_tool(call, settings)
        || decision.findings.iter().any(|finding| changes(&finding.effect))
}

fn is_script(call: &Call) -> bool {
    call.tool_kind.as_deref() == Some("code_mode_exec")
}

/// For a program that no sandbox binds. What a plain one writes is among the effects.
fn only_reads(run: &Run) -> bool {
    is_plain(run) && (run.name() != "git" || is_git(run, READING_GIT))
}

fn is_git(run: &Run, subcommands: &str) -> bool {
    run.name() == "git"
        && subcommands.split_whitespace().any(|own| run.args.first().is_some_and(|word| own == word))
}
