//! The agent without tools through which a Gateway lends its model to the reviewer.

use std::{env, fs};

use anyhow::{Context, Result, ensure};
use creel_policy::REVIEWER_AGENT;
use serde_json::{Value, json};

use super::Install;
use super::config::{Config, Edit};

const ENTRY: &[&str] = &["agents", "entries", REVIEWER_AGENT];
const CHAT: &[&str] = &["gateway", "http", "endpoints", "chatCompletions", "enabled"];
const RESPONSES: &[&str] = &["gateway", "http", "endpoints", "responses", "enabled"];
const DEFAULT_PORT: u64 = 18789;

/// The keys to set, and what the owner should know of them.
struct Plan<'a> {
    config: Config<'a>,
    values: Vec<(Vec<&'a str>, String)>,
    told: Vec<String>,
}

/// Gives the edits, and what the owner should know of them. `force` lets it cost HTTP clients their default agent.
pub(super) fn add(install: &Install, force: bool) -> Result<(Vec<Edit>, Vec<String>)> {
    let config = Config(&install.config);
    let mut others = other_agents(&config)?;
    others.extend(others.is_empty().then(|| "main".into()));
    let mut plan = Plan { config, values: Vec::new(), told: Vec::new() };
    if plan.config.value(ENTRY)?.is_null() {
        plan.ensure_roster(others.len())?;
        if let [sole] = &others[..] {
            plan.keep_sole(sole, install, force)?;
        }
        plan.keep_heartbeats(&others)?;
        // Nothing that another agent can write may reach its prompt.
        let entry = json!({
            "name": "Creel's reviewer", "workspace": install.state.join(REVIEWER_AGENT), "contextInjection": "never",
            "skills": [], "memory": { "search": { "enabled": false } },
            "tools": { "deny": ["*"], "fs": { "workspaceOnly": true } },
        });
        plan.fill(ENTRY, &entry)?;
        plan.told.insert(0, format!("Added the agent `{REVIEWER_AGENT}`, which has no tools."));
    } else {
        ensure_no_tools(&plan.config)?;
    }
    if plan.config.value(CHAT)? != true {
        plan.values.push((CHAT.to_vec(), "true".into()));
        plan.told.push(format!(
            "Turned on `{}`: whoever has the Gateway's token can now also run any of its agents over HTTP.",
            CHAT.join(".")
        ));
    }
    Ok((plan.config.set(&plan.values, true, "to add the reviewer's agent")?, plan.told))
}

impl<'a> Plan<'a> {
    /// A key that the owner has set stays.
    fn fill(&mut self, path: &[&'a str], value: &Value) -> Result<()> {
        if self.config.value(path)?.is_null() {
            self.values.push((path.to_vec(), value.to_string()));
        }
        Ok(())
    }

    fn ensure_roster(&self, agents: usize) -> Result<()> {
        let (config, file) = (&self.config, self.config.0.display());
        let is_explicit = config.value(&["agents", "ownership"])? == "explicit";
        ensure!(
            config.value(&["agents", "list"])?.is_null() && (agents == 1 || is_explicit),
            "{file} lists its agents in an older way; run `openclaw doctor --fix`"
        );
        ensure!(
            config.value(&["agents", "entries", "$include"])?.is_null(),
            "`agents.entries` in {file} is an `$include`; add the agent with `openclaw agents add {REVIEWER_AGENT}`, and give it `tools.deny: [\"*\"]`"
        );
        Ok(())
    }

    /// Spells out what a sole agent has by default, as `openclaw agents add` does.
    fn keep_sole(&mut self, sole: &'a str, install: &Install, force: bool) -> Result<()> {
        let cost = format!(
            "over HTTP the models `openclaw` and `openclaw/default` must be named `openclaw/{sole}`, and some `openclaw` commands need `--agent {sole}`"
        );
        let is_served = self.config.value(CHAT)? == true || self.config.value(RESPONSES)? == true;
        ensure!(
            force || !is_served,
            "your Gateway serves HTTP clients, and with a second agent {cost}; change those clients, then run this with `--force`"
        );
        let own = |key| ["agents", "entries", sole, key];
        let workspace = self.config.value(&["agents", "defaults", "workspace"])?;
        let usual = || {
            json!(variable(install, "OPENCLAW_WORKSPACE_DIR").map_or(install.usual_workspace(), Into::into))
        };
        self.fill(&own("workspace"), &if workspace.is_null() { usual() } else { workspace })?;
        // The older marker may not stand beside `ownership`.
        if self.config.value(&own("default"))? == true {
            self.values.push((own("default").to_vec(), "false".into()));
        }
        self.fill(&["agents", "ownership"], &json!("explicit"))?;
        let has_shared_store = self
            .config
            .value(&["session", "store"])?
            .as_str()
            .is_some_and(|store| !store.contains("{agentId}"));
        let roles =
            [("systemAgent", true), ("authInheritance", sole != "main"), ("sessionStore", has_shared_store)];
        for (role, _) in roles.into_iter().filter(|(_, is_needed)| *is_needed) {
            self.fill(&["agents", "defaults", role, "agentId"], &json!(sole))?;
        }
        self.fill(&["talk", "agentId"], &json!(sole))?;
        self.told.push(format!("Named `{sole}` as the default agent, with the workspace that it has."));
        self.told.push(format!("With two agents, {cost}."));
        Ok(())
    }

    /// A default heartbeat is every agent's, unless one has its own.
    fn keep_heartbeats(&mut self, others: &'a [String]) -> Result<()> {
        let heartbeat = self.config.value(&["agents", "defaults", "heartbeat"])?;
        let paths: Vec<[&str; 4]> =
            others.iter().map(|agent| ["agents", "entries", agent, "heartbeat"]).collect();
        let is_set = |path: &[&str; 4]| self.config.value(path).is_ok_and(|own| !own.is_null());
        if heartbeat.is_object() && heartbeat["agentId"].is_null() && !paths.iter().any(is_set) {
            paths.iter().try_for_each(|path| self.fill(path, &json!({})))?;
            self.told.push("Kept the default heartbeat to the agents that had it.".into());
        }
        Ok(())
    }
}

/// Undoes `edits`, but for those that the owner has changed, or that several agents now rely on.
pub(super) fn remove(install: &Install, edits: &[Edit]) -> Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    let config = Config(&install.config);
    let has_several = other_agents(&config)?.len() > 1;
    let is_undone = |edit: &&Edit| match edit.key() {
        REVIEWER_AGENT => true,
        "enabled" | "heartbeat" => edit.is_intact(),
        _ => edit.is_intact() && !has_several,
    };
    config.undo(
        &edits.iter().filter(is_undone).cloned().collect::<Vec<_>>(),
        "to take out the reviewer's agent",
    )
}

pub(super) fn is_in(install: &Install) -> bool {
    Config(&install.config).value(ENTRY).is_ok_and(|entry| entry.is_object())
}

/// The address of its chat endpoint, and its token unless `key` stands for that.
pub(super) fn gateway(install: &Install, key: Option<String>) -> Result<(String, Option<String>)> {
    let config = Config(&install.config);
    ensure_no_tools(&config)?;
    ensure!(
        config.value(CHAT)? == true,
        "the Gateway's chat completions are off; run `creel reviewer setup`"
    );
    // With no Gateway there, any program could take its port, and get its token and the last word.
    let running =
        install.running().context("the Gateway is not running; start it with `openclaw gateway start`")?;
    ensure!(
        config.value(&["gateway", "tls", "enabled"])? != true,
        "the Gateway uses TLS; under `[reviewer]` set `url` to its address and `model` to \"openclaw/{REVIEWER_AGENT}\""
    );
    let port = running.port.or(config.value(&["gateway", "port"])?.as_u64()).unwrap_or(DEFAULT_PORT);
    let key = if key.is_some() { key } else { secret(install, &config.value(&["gateway", "auth"])?)? };
    Ok((format!("http://127.0.0.1:{port}/v1"), key))
}

fn secret(install: &Install, auth: &Value) -> Result<Option<String>> {
    let has_only_password = auth["token"].is_null() && !auth["password"].is_null();
    let (given, usual) = match auth["mode"].as_str() {
        Some("none") => return Ok(None),
        Some("password" | "trusted-proxy") => (&auth["password"], "OPENCLAW_GATEWAY_PASSWORD"),
        None if has_only_password => (&auth["password"], "OPENCLAW_GATEWAY_PASSWORD"),
        _ => (&auth["token"], "OPENCLAW_GATEWAY_TOKEN"),
    };
    let found = match given {
        Value::Null => variable(install, usual),
        Value::String(text) => match text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
            Some(name) => variable(install, name),
            None => Some(text.clone()),
        },
        _ => {
            given["id"].as_str().filter(|_| given["source"] == "env").and_then(|name| variable(install, name))
        }
    };
    let fix = "the Gateway's token is not in openclaw.json or the .env beside it; give it as `key` under `[reviewer]` in credentials.toml";
    found.map(Some).context(fix)
}

fn variable(install: &Install, name: &str) -> Option<String> {
    env::var(name).ok().or_else(|| {
        let file = fs::read_to_string(install.state.join(".env")).ok()?;
        let mut lines =
            file.lines().filter_map(|line| line.trim().trim_start_matches("export ").split_once('='));
        lines
            .rfind(|(own, _)| own.trim() == name)
            .map(|(_, value)| value.trim().trim_matches(['"', '\'']).into())
    })
}

fn ensure_no_tools(config: &Config<'_>) -> Result<()> {
    let denied = config.value(&[ENTRY, &["tools", "deny"]].concat())?;
    ensure!(
        denied.as_array().is_some_and(|tools| tools.contains(&json!("*"))),
        "the agent `{REVIEWER_AGENT}` in {} may have tools; give it `tools.deny: [\"*\"]`",
        config.0.display()
    );
    Ok(())
}

fn other_agents(config: &Config<'_>) -> Result<Vec<String>> {
    let entries = config.value(&["agents", "entries"])?;
    Ok(entries
        .as_object()
        .into_iter()
        .flatten()
        .map(|(id, _)| id.clone())
        .filter(|id| id != REVIEWER_AGENT)
        .collect())
}
