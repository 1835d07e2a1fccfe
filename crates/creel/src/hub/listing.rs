//! What `creel hub` shows.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use creel_doors::hub::{RemoteHold, standing};
use creel_record::export::write_entry;
use creel_store::team::{Found, HostFilter, OWN_LOG, Team, TeamError};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::terminal::{counted, local_time, say, shortened, visible, write_json, write_json_text};

pub(super) async fn hosts(team: &Team, text: &str, json: bool) -> Result<()> {
    let hosts = team.hosts(HostFilter { text: text.trim(), ..HostFilter::default() }).await?;
    list(&hosts, json, "No host is there. `creel hub invite` invites one.", |host| {
        let mut notes = Vec::from_iter(host.quarantine.as_ref().map(|_| "quarantined".to_owned()));
        notes.extend(
            (host.profile_version != host.wanted_version)
                .then(|| format!("should have profile {}", host.wanted_version)),
        );
        notes.extend(host.alarm.clone().or_else(|| host.report["problems"][0].as_str().map(str::to_owned)));
        let (name, group, version, seen) =
            (&host.name, &host.group, host.profile_version, time(host.seen_ms));
        format!(
            "{name:<20} {group:<12} {:<12} profile {version:<4} seen {seen}  {}",
            standing(host).1,
            notes.join("; ")
        )
    })
}

pub(super) async fn profiles(team: &Team, group: Option<&str>, json: bool) -> Result<()> {
    if let Some(group) = group {
        let group = team.group(group.trim()).await?;
        let lines = || {
            group.profile.lines().try_for_each(|line| {
                writeln!(io::stdout(), "{}", line.split('\t').map(visible).collect::<Vec<_>>().join("\t"))
            })
        };
        return Ok(if json { write_json(&mut io::stdout(), &group) } else { lines() }?);
    }
    let with_hosts = |(group, hosts)| {
        let mut group = json!(group);
        group["hosts"] = json!(hosts);
        group
    };
    let groups: Vec<Value> = team.groups().await?.into_iter().map(with_hosts).collect();
    list(&groups, json, "", |group| {
        let hosts = counted(group["hosts"].as_u64().unwrap_or(0), "host", "hosts");
        format!(
            "{:<20} version {:<4} {hosts}",
            group["name"].as_str().unwrap_or_default(),
            group["version"].to_string()
        )
    })
}

pub(super) async fn holds(team: &Team, json: bool) -> Result<()> {
    list(
        &RemoteHold::list(team, None, None).await?,
        json,
        "No call is waiting.",
        |RemoteHold { hold, .. }| {
            format!(
                "{}  {}  {} by `{}`: {}",
                hold.id,
                local_time(hold.created),
                hold.tool,
                hold.rule,
                hold.summary
            )
        },
    )
}

pub(super) async fn people(team: &Team, json: bool) -> Result<()> {
    let none = "Nobody has an account. `creel hub people add NAME --role admin` makes the first.";
    list(&team.people().await?, json, none, |person| {
        format!("{:<24} {:<9} since {}", person.name, person.role, time(person.created_ms))
    })
}

pub(super) async fn search(team: &Team, text: &str, json: bool) -> Result<()> {
    let (mut found, mut next) = team.search(text, None).await?;
    while found.is_empty() && next.is_some() {
        (found, next) = team.search(text, next).await?;
    }
    let shown = |Found { host, hit, .. }| {
        let excerpt = [hit.before, hit.matched, hit.after].concat();
        json!({ "host": host, "seq": hit.seq, "time": time(hit.time_ms), "kind": hit.kind, "session": hit.session_key, "excerpt": excerpt })
    };
    list(&found.into_iter().map(shown).collect::<Vec<_>>(), json, "Nothing has these words.", |hit| {
        let [time, host, kind, excerpt] =
            ["time", "host", "kind", "excerpt"].map(|key| hit[key].as_str().unwrap_or_default());
        format!("{time}  {host:<16} {:>7} {kind:<9} {excerpt}", hit["seq"].to_string())
    })
}

pub(super) async fn log(team: &Team, host: Option<&str>, json: bool) -> Result<()> {
    let logs = if host.is_some() { team.logs(host).await? } else { vec![(OWN_LOG, String::new())] };
    let print = |entry: &creel_store::Entry| -> Result<()> {
        let mut line = Vec::new();
        if json {
            write_entry(&mut line, entry)?;
            return Ok(write_json_text(&mut io::stdout(), String::from_utf8(line)?.trim_end())?);
        }
        let body: Value = entry.body().and_then(|body| serde_json::from_str(body).ok()).unwrap_or_default();
        let words = match (body["by"].as_str(), body["text"].as_str(), entry.body()) {
            (Some(by), Some(text), _) if host.is_none() => format!("{by} {text}"),
            (.., body) => {
                format!("{:<9} {}", entry.kind, shortened(body.unwrap_or("(not shared, or erased)"), 300))
            }
        };
        Ok(say!("{:>6}  {}  {words}", entry.seq, time(entry.time_ms)))
    };
    for (log, _) in logs {
        team.verify(log, print).await??;
    }
    Ok(())
}

pub(super) async fn verify(team: &Team, host: Option<&str>, json: bool) -> Result<ExitCode> {
    let (own, mut is_sound) = (host.is_none().then(|| (OWN_LOG, "the hub".to_owned())), true);
    for (log, name) in own.into_iter().chain(team.logs(host).await?) {
        let mut entries = 0u64;
        let count = |_: &creel_store::Entry| {
            entries += 1;
            anyhow::Ok(())
        };
        let damage = match team.verify(log, count).await {
            Err(TeamError::Damaged(damage)) => Some(damage.to_string()),
            verified => verified?.map(|()| None)?,
        };
        is_sound &= damage.is_none();
        match damage {
            _ if json => {
                write_json(&mut io::stdout(), &json!({ "log": name, "entries": entries, "damage": damage }))?
            }
            Some(damage) => say!("{name}: DAMAGED: {damage}"),
            None => say!("{name}: intact, {}", counted(entries, "entry", "entries")),
        }
    }
    Ok(u8::from(!is_sound).into())
}

pub(super) async fn checkpoint(team: &Team, host: Option<&str>) -> Result<()> {
    let log =
        if host.is_some() { team.logs(host).await?.pop().map_or(OWN_LOG, |(log, _)| log) } else { OWN_LOG };
    Ok(write!(io::stdout(), "{}", team.checkpoint(log).await?.context("that log has no entries yet")?)?)
}

fn list<T: Serialize>(items: &[T], json: bool, none: &str, line: impl Fn(&T) -> String) -> Result<()> {
    if items.is_empty() && !json {
        say!("{none}");
    }
    for item in items {
        if json { write_json(&mut io::stdout(), item)? } else { say!("{}", line(item).trim_end()) }
    }
    Ok(())
}

fn time(ms: i64) -> String {
    local_time(Timestamp::from_millisecond(ms).unwrap_or_default())
}
