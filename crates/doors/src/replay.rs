//! Where a replay gets its calls: this machine's record, OpenClaw's transcripts, or a hub's copies.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use creel_guard::{Home, REPLAYED_KINDS, Replay, Replayed, Rulings, Suggestion, kind};
use creel_policy::{Call, Sources};
use creel_store::team::{HostFilter, Team};
use creel_store::{Entry, Filter, Reader, read_transcripts};
use serde::Deserialize;
use serde_json::Value;

use crate::hub::wire::Details;
use crate::openclaw::{Wiring, steps};

const BYTES_AT_ONCE: usize = 16 << 20;
/// A person waits for a preview, so it reads only the latest entries.
const PREVIEWED_ENTRIES: u64 = 30_000;
const PREVIEWED_HOSTS: usize = 100;

/// `progress` is told how many entries are behind it, and how many there are.
pub fn replay_record(
    home: &Home,
    mut replay: Replay,
    filter: Filter,
    progress: impl Fn(u64, u64),
) -> Result<Replayed> {
    let reader = Reader::open(&home.folder)?;
    // Rules and scripts from before the chosen calls count too.
    let is_chosen = filter.since_ms.is_some() || filter.session.is_some() || filter.after.is_some();
    let kinds = |kinds: &[&str]| kinds.iter().map(|kind| (*kind).to_owned()).collect();
    if is_chosen {
        let context = Filter { kinds: kinds(&[kind::POLICY, kind::SCRIPT]), ..Filter::default() };
        reader.entries(&context)?.try_for_each(|entry| entry.map(|entry| replay.take(&[entry])))?;
    }
    let entries = reader.entries(&Filter { kinds: kinds(&REPLAYED_KINDS), ..filter })?;
    let (total, mut some, mut bytes) = (entries.last_seq() + 1, Vec::<Entry>::new(), 0);
    for entry in entries {
        let entry = entry?;
        let seq = entry.seq;
        bytes += entry.body().map_or(0, str::len);
        some.push(entry);
        if some.len() >= Replay::ENTRIES_AT_ONCE || bytes >= BYTES_AT_ONCE {
            replay.take(&std::mem::take(&mut some));
            bytes = 0;
            progress(seq + 1, total);
        }
    }
    replay.take(&some);
    Ok(replay.finish())
}

/// With no `file`, each call meets the rules that it had.
pub fn of_file(home: &Home, file: Option<&Path>) -> Result<Replay> {
    let given =
        file.map(|file| Rulings::of_home(home, &Wiring::read(home).site(), Some(file))).transpose()?;
    Ok(Replay::new(steps, Some(home), None, given.unwrap_or(Rulings::Recorded)))
}

/// What adding these `[[rule]]` tables would have changed lately.
pub(crate) fn preview_rules(home: &Home, tables: &str) -> Result<Replayed> {
    let now = Rulings::of_home(home, &Wiring::read(home).site(), None)?;
    let after = Reader::open(&home.folder)?.head()?.checkpoint().size.checked_sub(PREVIEWED_ENTRIES);
    let replay = Replay::new(steps, None, Some(now.clone()), now.with_rules(tables));
    replay_record(home, replay, Filter { after, ..Filter::default() }, |_, _| {})
}

pub fn suggest(home: &Home, since_ms: Option<i64>, least: u64) -> Result<Vec<Suggestion>> {
    let (now, reader) =
        (Rulings::of_home(home, &Wiring::read(home).site(), None)?, Reader::open(&home.folder)?);
    let kinds = REPLAYED_KINDS.iter().chain(&[kind::ANSWER]).map(|kind| (*kind).to_owned()).collect();
    let mut failure = None;
    let entries = reader
        .entries(&Filter { kinds, ..Filter::default() })?
        .map_while(|entry| entry.map_err(|error| failure = Some(error)).ok());
    // A denial counts however old it is, and so do the held call and the rules that it is about.
    let is_wanted = |entry: &Entry| {
        let has = |text: &str| entry.body().is_some_and(|body| body.contains(text));
        since_ms.is_none_or(|since| entry.time_ms >= since)
            || [kind::POLICY, kind::SCRIPT].contains(&&*entry.kind)
            || has(r#""answer":"denied""#)
            || has(r#""result":"held""#)
    };
    let suggestions = creel_guard::suggest(entries.filter(is_wanted), steps, &now, least);
    failure.map_or(Ok(suggestions), |error| Err(error.into()))
}

/// What the rules would have made of the calls in OpenClaw's own transcripts. Also gives how many events were unreadable.
pub fn replay_transcripts(
    home: &Home,
    file: Option<&Path>,
    filter: &Filter,
    progress: impl Fn(u64, u64),
) -> Result<(Replayed, u64)> {
    let (wiring, mut unreadable) = (Wiring::read(home), 0);
    let site = wiring.site();
    let mut replay = Replay::new(steps, Some(home), None, Rulings::of_home(home, &site, file)?);
    let agents = wiring
        .found()
        .into_iter()
        .filter_map(|install| fs::read_dir(install.state.join("agents")).ok())
        .flatten()
        .flatten();
    let databases: Vec<(String, PathBuf)> = agents
        .map(|agent| {
            (
                agent.file_name().to_string_lossy().into_owned(),
                agent.path().join("agent/openclaw-agent.sqlite"),
            )
        })
        .filter(|(_, database)| database.is_file())
        .collect();
    anyhow::ensure!(
        !databases.is_empty(),
        "no OpenClaw with transcripts was found; if it is not in ~/.openclaw, set OPENCLAW_STATE_DIR"
    );
    for (done, (agent, database)) in databases.iter().enumerate() {
        progress(done as u64, databases.len() as u64);
        let mut workspace = home.usual_workspace().to_string_lossy().into_owned();
        unreadable += read_transcripts(database, |session, time_ms, event| {
            let is_chosen = filter.since_ms.is_none_or(|since| time_ms >= since)
                && filter.session.as_ref().is_none_or(|own| own == session);
            let may_matter =
                event.contains(r#""type":"session""#) || is_chosen && event.contains(r#""toolCall""#);
            let mut event: Value = Some(event)
                .filter(|_| may_matter)
                .and_then(|event| serde_json::from_str(event).ok())
                .unwrap_or_default();
            if let Some(folder) =
                event["cwd"].as_str().filter(|folder| event["type"] == "session" && folder.starts_with('/'))
            {
                workspace = folder.into();
            }
            let parts =
                event.pointer_mut("/message/content").and_then(Value::as_array_mut).into_iter().flatten();
            for part in parts.filter(|part| part["type"] == "toolCall") {
                let (tool, params) =
                    (part["name"].as_str().unwrap_or_default().into(), part["arguments"].take());
                let (agent, session) = (Some(agent.clone()), Some(session.into()));
                replay.take_unchecked(
                    Call { tool, params, agent, session, workspace: workspace.clone(), ..Call::default() },
                    time_ms,
                    &site.places,
                );
            }
        })?;
    }
    Ok((replay.finish(), unreadable))
}

/// What another profile would have changed for the latest calls of a group's hosts, leaving their own rules aside.
pub(crate) async fn preview_profile(team: &Team, group: &str, text: &str) -> Result<Replayed> {
    let of = |text: &str| {
        Rulings::Given(Sources { team: Some(text.into()), ..Sources::default() }.into(), String::new())
    };
    let before =
        team.groups().await?.into_iter().find(|(own, _)| own.name == group).map(|(own, _)| own.profile);
    let mut hosts = team.hosts(HostFilter { text: group, ..HostFilter::default() }).await?;
    hosts.retain(|host| host.group == group && host.state == "member");
    hosts.sort_by_key(|host| std::cmp::Reverse(host.seen_ms));
    hosts.truncate(PREVIEWED_HOSTS);
    let mut replay = Replay::new(steps, None, Some(of(&before.unwrap_or_default())), of(text));
    for host in &hosts {
        let (Some(log), Ok(details)) = (host.log, Details::deserialize(&host.report)) else { continue };
        let mut entries = team
            .entries(log, None, None, (PREVIEWED_ENTRIES as usize / hosts.len()).min(5000) as i64)
            .await?;
        entries.reverse();
        // A host's own settings may name any path, and must not be compiled here.
        entries.retain(|entry| entry.kind != kind::POLICY);
        replay = tokio::task::spawn_blocking(move || {
            replay.assume(details.places.unwrap_or_default());
            replay.take(&entries);
            replay
        })
        .await?;
    }
    Ok(replay.finish())
}
