//! `creel hub`. Whoever can use the database is an admin, under their name on this machine.

mod args;
mod listing;

use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use creel_doors::hub::{Admin, Database, Serving, serve};
use creel_guard::Scope;
use creel_store::team::Target;
use serde_json::json;

pub(crate) use self::args::Hub;
use self::args::{HubCommand, PeopleCommand, Whom};
use crate::control;
use crate::terminal::{agrees, counted, say, warn, write_json};

/// More than a profile may have, so that the hub names the limit.
const MAX_READ_BYTES: u64 = 1 << 20;

pub(crate) fn run(Hub { command, database, database_ca_file }: Hub, json: bool) -> Result<ExitCode> {
    let url = database.or_else(|| env::var("CREEL_DATABASE").ok()).filter(|url| !url.trim().is_empty());
    let url =
        url.context("name the hub's PostgreSQL database with `--database URL`, or in CREEL_DATABASE")?;
    let (database, by) = (Database { url, ca_file: database_ca_file }, control::user_name());
    match command {
        HubCommand::Serve { listen, url, tls_cert, tls_key } => {
            serve(&database, Serving { listen, url, tls: tls_cert.zip(tls_key) }, warn)
                .map(|()| ExitCode::SUCCESS)
        }
        HubCommand::Verify { host } => {
            database.with(async |team| listing::verify(team, host.as_deref(), json).await)
        }
        command => database
            .with(async |team| obey(Admin { team, by: &by }, command, json).await)
            .map(|()| ExitCode::SUCCESS),
    }
}

async fn obey(admin: Admin<'_>, command: HubCommand, json: bool) -> Result<()> {
    let Admin { team, by } = admin;
    let (words, result) = match command {
        HubCommand::Hosts { text } => {
            return listing::hosts(team, text.as_deref().unwrap_or_default(), json).await;
        }
        HubCommand::Profile { group, file: None, .. } => {
            return listing::profiles(team, group.as_deref(), json).await;
        }
        HubCommand::Holds => return listing::holds(team, json).await,
        HubCommand::People { command: None } => return listing::people(team, json).await,
        HubCommand::Search { words } => return listing::search(team, &words.join(" "), json).await,
        HubCommand::Log { host } => return listing::log(team, host.as_deref(), json).await,
        HubCommand::Checkpoint { host } => return listing::checkpoint(team, host.as_deref()).await,
        HubCommand::Serve { .. } | HubCommand::Verify { .. } => return Ok(()),
        HubCommand::Invite { url, group, name, expires } => {
            let invite = admin.invite(url.as_deref(), &group, name.as_deref(), expires).await?.to_string();
            (invite.clone(), json!({ "invite": invite }))
        }
        HubCommand::Profile { group, file: Some(file), dry_run } => {
            let group = group.unwrap_or_default();
            let text = read(&file)?;
            let replay = admin.preview_profile(group.trim(), &text).await?;
            if !json {
                crate::replay::print(&replay, "")?;
            }
            if dry_run {
                if json {
                    write_json(&mut io::stdout(), &json!({ "replay": replay }))?;
                }
                return Ok(());
            }
            ensure!(json || agrees("Save it?")? != Some(false), "nothing was saved");
            let version = admin.set_profile(group.trim(), &text, None).await?;
            let hosts = team
                .groups()
                .await?
                .into_iter()
                .find(|(own, _)| own.name == group.trim())
                .map_or(0, |(_, hosts)| hosts);
            (
                format!(
                    "Saved as version {version} of the profile of `{group}`, which has {}.",
                    counted(hosts, "host", "hosts")
                ),
                json!({ "group": group, "version": version, "replay": replay }),
            )
        }
        HubCommand::Move { host, group } => {
            team.move_host(&host, &group, by).await?;
            (format!("`{host}` is in `{group}`."), json!({ "host": host, "group": group }))
        }
        HubCommand::Revoke { host } => {
            team.remove(&host, Some(by)).await?;
            (format!("`{host}` is revoked. Its last profile stays in force there."), json!({ "host": host }))
        }
        HubCommand::Accept { host } => {
            team.accept(&host, by).await?;
            (
                format!("Accepted. The hub keeps its copy of the log of `{host}`, and starts another."),
                json!({ "host": host }),
            )
        }
        HubCommand::Quarantine { whom: Whom { host, group, .. }, lift, reason } => {
            let target = host
                .as_deref()
                .map(Target::Host)
                .or(group.as_deref().map(Target::Group))
                .unwrap_or(Target::All);
            let changed =
                team.quarantine(target, (!lift).then(|| reason.as_deref().unwrap_or_default()), by).await?;
            let did = if lift { "Lifted the quarantine of" } else { "Quarantined" };
            (
                format!(
                    "{did} {}. One that is away follows when it is back.",
                    counted(changed, "host", "hosts")
                ),
                json!({ "changed": changed }),
            )
        }
        HubCommand::Approve { id, session, note } => {
            let hold = admin
                .answer(&id, true, if session { Scope::Session } else { Scope::Once }, note, None)
                .await?;
            (format!("Approved: {}", crate::terminal::shortened(&hold.summary, 200)), json!(hold))
        }
        HubCommand::Deny { id, note } => {
            let hold = admin.answer(&id, false, Scope::Once, note, None).await?;
            (format!("Denied: {}", crate::terminal::shortened(&hold.summary, 200)), json!(hold))
        }
        HubCommand::People { command: Some(PeopleCommand::Add { name, role }) } => {
            let token = admin.add_person(&name, role).await?;
            (token.clone(), json!({ "name": name.trim(), "role": role, "token": token }))
        }
        HubCommand::People { command: Some(PeopleCommand::Remove { name }) } => {
            team.remove_person(name.trim(), by).await?;
            (format!("The account of `{name}` is removed."), json!({ "name": name }))
        }
        HubCommand::Stream { url, headers, off } => {
            admin.set_stream(url.as_deref(), &headers).await?;
            (
                if off {
                    "Entries are no longer streamed."
                } else {
                    "Every further entry is streamed there."
                }
                .into(),
                json!({ "streams": !off }),
            )
        }
    };
    if json {
        write_json(&mut io::stdout(), &result)?
    } else {
        say!("{words}")
    }
    Ok(())
}

fn read(file: &Path) -> Result<String> {
    let text = match file == Path::new("-") {
        true => io::read_to_string(io::stdin().take(MAX_READ_BYTES)),
        false => fs::File::open(file).and_then(|file| io::read_to_string(file.take(MAX_READ_BYTES))),
    };
    text.with_context(|| format!("cannot read {}", file.display()))
}
