//! The `[[mcp-server]]` tables, and the names under which the proxy offers their tools.

use std::collections::BTreeMap;
use std::time::Duration;

use creel_effects::hole;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::json;

use crate::Verdict;
use crate::built_in::DESTROY_RESOURCE;
use crate::units::period;

/// What clients call the proxy. They put it in front of its tools' names.
pub const PROXY_NAME: &str = "creel";
/// The call by which the proxy asks whether a server's changed tools may be offered.
pub const TOOLS_CHANGED: &str = "mcp_tools_changed";
pub(crate) const MOVE_CREDENTIALS: &str = "The agent may read this file. Put a server's headers and secret variables \
    in credentials.toml beside it, under `[mcp-server.NAME]`.";
const MAX_SERVERS: usize = 32;
const MAX_NAME_BYTES: usize = 20;
/// OpenClaw cuts a name at 64 bytes, with `creel__` in front.
const MAX_OFFERED_BYTES: usize = 57;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServerSettings {
    /// Its tools are offered as `NAME__TOOL`. Up to 20 small letters, digits and `-`.
    #[serde(deserialize_with = "name")]
    pub name: String,
    /// A server on standard input and output.
    pub command: Option<String>,
    /// The command's arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// Its variables. Secret ones go in credentials.toml.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Where it starts and may write. The default is OpenClaw's workspace.
    pub folder: Option<String>,
    /// A server that speaks streamable HTTP.
    pub url: Option<String>,
    /// How long it may give neither an answer nor progress.
    #[serde(default = "default_timeout", deserialize_with = "timeout")]
    pub timeout: Duration,
    /// Tools that are allowed. `*` is any text, and the strictest list wins.
    #[serde(default)]
    allow: Vec<String>,
    /// Tools that are held for an answer.
    #[serde(default)]
    ask: Vec<String>,
    /// Tools that are refused, and not listed.
    #[serde(default)]
    deny: Vec<String>,
    /// The verdict for the tools that no list names.
    others: Option<Verdict>,
}

impl ServerSettings {
    /// A name that no client changes, so that a hook and the proxy mean the same tool by it.
    pub fn offered_name(&self, tool: &str) -> String {
        let name = self.pattern(&tool.replace('*', "-"));
        if name.len() <= MAX_OFFERED_BYTES {
            return name;
        }
        format!("{}-{:06x}", &name[..MAX_OFFERED_BYTES - 7], crate::proposal::digest(&name))
    }

    /// What the table says of the tool that is offered under this name.
    pub fn verdict(&self, offered: &str) -> Option<Verdict> {
        let is_listed =
            |verdict: &Verdict| self.listed(*verdict).any(|pattern| hole::fits(&pattern, offered));
        [Verdict::Deny, Verdict::Ask, Verdict::Allow].into_iter().find(is_listed).or(self.others)
    }

    /// What its lists name that is none of these tools.
    pub fn unmatched(&self, offered: &[String]) -> impl Iterator<Item = String> {
        let listed = [Verdict::Deny, Verdict::Ask, Verdict::Allow]
            .into_iter()
            .flat_map(|verdict| self.listed(verdict));
        listed.filter(|pattern| {
            let is_no_tool = pattern.ends_with("__resources_read") || pattern.ends_with("__prompts_get");
            !is_no_tool && !offered.iter().any(|tool| hole::fits(pattern, tool))
        })
    }

    /// The same as `[[rule]]` tables. An `allow` lifts only the guess that a tool destroys something.
    pub(crate) fn rules(&self) -> String {
        let all = [Verdict::Allow, Verdict::Ask, Verdict::Deny];
        let table = |verdict: Verdict, suffix: &str, tools: Vec<String>| {
            let (name, tools) = (&self.name, json!(tools));
            let lifts = format!("built-in = \"{}\"\n", DESTROY_RESOURCE.name);
            format!(
                "[[rule]]\nname = \"mcp-{name}-{suffix}\"\nverdict = \"{verdict}\"\ntool = {tools}\n\
                 reason = \"The owner has set that tool of the MCP server {name} to `{verdict}`.\"\n{}",
                if verdict == Verdict::Allow { &lifts } else { "" }
            )
        };
        let lists = all.into_iter().filter(|verdict| self.listed(*verdict).next().is_some());
        let lists = lists.map(|verdict| table(verdict, &verdict.to_string(), self.listed(verdict).collect()));
        let excepted =
            all.into_iter().flat_map(|verdict| self.listed(verdict)).map(|tool| format!("!{tool}"));
        let rest = [self.pattern("*")].into_iter().chain(excepted).collect();
        lists.chain(self.others.map(|verdict| table(verdict, "others", rest))).collect()
    }

    fn listed(&self, verdict: Verdict) -> impl Iterator<Item = String> {
        let tools = match verdict {
            Verdict::Allow => &self.allow,
            Verdict::Ask => &self.ask,
            Verdict::Deny => &self.deny,
        };
        // People also copy a name as clients show it.
        let own = tools.iter().map(|tool| {
            let offered = behind_proxy(tool.trim()).unwrap_or(tool.trim());
            offered.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix("__")).unwrap_or(tool)
        });
        own.map(|tool| if tool.contains('*') { self.pattern(tool) } else { self.offered_name(tool) })
    }

    fn pattern(&self, tool: &str) -> String {
        let is_odd = |c: char| !c.is_ascii_alphanumeric() && !"_-*".contains(c);
        format!("{}__{}", self.name, tool.trim().replace(is_odd, "-"))
    }
}

/// What follows the proxy's name in a client's name for one of its tools.
pub fn behind_proxy(tool: &str) -> Option<&str> {
    tool.strip_prefix("mcp__").unwrap_or(tool).strip_prefix(PROXY_NAME)?.strip_prefix("__")
}

pub(crate) fn servers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ServerSettings>, D::Error> {
    let all = Vec::<ServerSettings>::deserialize(deserializer)?;
    if all.len() > MAX_SERVERS {
        return Err(D::Error::custom(format!("there are too many MCP servers; try {MAX_SERVERS} or fewer")));
    }
    for (position, ServerSettings { name, command, args, env, folder, url, .. }) in all.iter().enumerate() {
        let mistake = match () {
            _ if all[..position].iter().any(|other| other.name == *name) => {
                "is declared twice; try another name"
            }
            _ if command.is_some() == url.is_some() => "needs a `command` or a `url`; try giving exactly one",
            _ if url.is_some() && !(args.is_empty() && env.is_empty() && folder.is_none()) => {
                "has a `url`, and so takes no `args`, `env` or `folder`; try removing them"
            }
            _ if folder.as_ref().is_some_and(|folder| !folder.starts_with(['/', '~'])) => {
                "has a relative `folder`; try its full path"
            }
            _ => continue,
        };
        return Err(D::Error::custom(format!("the MCP server `{name}` {mistake}")));
    }
    Ok(all)
}

/// It has no `_`, so the first `__` in a tool's name ends it.
fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name = String::deserialize(deserializer)?;
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && name.starts_with(char::is_lowercase)
        && name.len() <= MAX_NAME_BYTES;
    if is_plain && !name.starts_with(PROXY_NAME) && name != "mcp" {
        return Ok(name);
    }
    Err(D::Error::custom(format!(
        "that cannot name a server; try up to {MAX_NAME_BYTES} small letters, digits and `-`, such as \"files\", \
         other than `mcp` and `creel…`"
    )))
}

fn timeout<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let timeout =
        Some(period(deserializer)?).filter(|time| !time.is_zero() && *time <= Duration::from_hours(1));
    timeout.ok_or_else(|| D::Error::custom("a timeout is above zero and at most an hour; try \"2m\""))
}

/// Clients give up after a minute, and would then not learn why.
fn default_timeout() -> Duration {
    Duration::from_secs(55)
}
