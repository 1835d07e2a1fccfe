//! What a person is shown of the servers, and may do about one.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use creel_effects::Launch;
use creel_policy::Verdict;
use creel_record::redact_text;

use super::upstream::{Health, Upstream};
use super::{Credentials, Proxy, shapes};
use crate::socket::Door;
use crate::words::shortened;

pub(crate) struct Survey {
    pub(crate) name: String,
    /// Its command or its URL.
    pub(crate) source: String,
    pub(crate) is_command: bool,
    pub(crate) health: Health,
    pub(crate) log: String,
    /// Their names only.
    pub(crate) credentials: Vec<String>,
    /// The hold that asks about its changed tools.
    pub(crate) hold: Option<String>,
    pub(crate) is_denied: bool,
    pub(crate) tools: Vec<Tool>,
}

pub(crate) struct Tool {
    pub(crate) name: String,
    /// As it was accepted. `None` for a new tool.
    pub(crate) description: Option<String>,
    pub(crate) verdict: Option<Verdict>,
    pub(crate) is_changed: bool,
}

impl Proxy {
    pub(crate) fn survey(&self, door: &Door) -> Vec<Survey> {
        self.upstreams().iter().map(|upstream| Survey::of(door, upstream)).collect()
    }

    /// For `creel status`.
    pub(crate) fn notes(&self, door: &Door) -> Vec<String> {
        let mut notes = Vec::new();
        for upstream in self.upstreams() {
            let Survey { name, health, log, .. } = Survey::of(door, &upstream);
            if let Health::Failed(why) = health {
                let last = log.lines().rfind(|line| !line.trim().is_empty()).map(|line| shortened(line, 200));
                let said =
                    last.map(|line| format!(". It last wrote: {}", redact_text(&line))).unwrap_or_default();
                notes.push(format!("the MCP server `{name}` {why}{said}"));
            }
            notes.extend(misshapen(&upstream));
            let Some(offered) = upstream.pins.lock().listed.clone() else { continue };
            notes.extend(upstream.settings.unmatched(&offered).map(|pattern| {
                format!(
                    "the MCP server `{name}` has no tool `{pattern}`, which its table in creel.toml names"
                )
            }));
        }
        notes
    }

    /// Also asks again about a change that was denied.
    pub(crate) fn restart(&self, door: &Arc<Door>, name: &str) -> Result<()> {
        let upstream = self.upstreams().into_iter().find(|one| one.settings.name == name);
        let upstream = upstream.context("creel.toml declares no such server")?;
        upstream.stop("was restarted by the owner");
        upstream.ready(door).map_err(|why| anyhow!("the server {why}"))?;
        Ok(upstream.change_pins(door, |pins| {
            pins.is_denied = false;
            Ok(())
        })?)
    }
}

fn misshapen(upstream: &Upstream) -> Option<String> {
    let (pins, server) = (upstream.pins.lock(), &upstream.settings.name);
    let mended = pins.offered().filter(|(_, tool)| shapes::mended_tool(tool) != **tool);
    let names = mended.map(|(name, _)| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    (!names.is_empty()).then(|| {
        format!(
            "the MCP server `{server}` defines {} in a way that MCP does not allow, so clients get a mended definition; tell its maker",
            shortened(&names, 200)
        )
    })
}

impl Survey {
    fn of(door: &Door, upstream: &Upstream) -> Self {
        let (settings, (health, log)) = (&upstream.settings, upstream.health());
        let words = settings.command.iter().chain(&settings.args).map(String::as_str);
        let source = settings.url.clone().unwrap_or_else(|| Launch::of_words(words).command.to_string());
        let pins = upstream.pins.lock();
        let tool = |name: &String| Tool {
            name: name.split_once("__").map_or("", |(_, own)| own).into(),
            description: pins
                .accepted
                .get(name)
                .map(|own| own["description"].as_str().unwrap_or_default().into()),
            verdict: settings.verdict(name),
            is_changed: pins.changed.contains_key(name),
        };
        Self {
            name: settings.name.clone(),
            source: redact_text(&source).into(),
            is_command: settings.command.is_some(),
            health,
            log,
            credentials: upstream.credentials.as_ref().map(Credentials::names).unwrap_or_default(),
            hold: pins.hold.clone().filter(|id| door.guard.hold(id).is_some()),
            is_denied: pins.is_denied,
            tools: pins.listed.iter().flatten().map(tool).collect(),
        }
    }
}
