//! `creel status` and `creel dismiss`

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use creel_doors::notify::NotifierStatus;
use creel_doors::socket::Request;
use creel_doors::status::{ClientStatus, SandboxStatus, Status};
use creel_guard::{Home, ListStatus};
use creel_policy::Mode;

use crate::control;
use crate::terminal::{counted, local_time, say, write_json};

/// A plugin finds a new daemon within two seconds.
const CHECK_IN_GRACE: Duration = Duration::from_secs(3);

/// Gathers until every running Gateway has checked in, or the time is up.
pub(crate) fn settled(home: &Home, patience: Duration) -> Result<Status> {
    let is_settled =
        |status: &Status| !status.running || !status.clients.iter().any(ClientStatus::awaits_check_in);
    Ok(control::wait_for(patience, || Ok(Some(Status::gather(home)).filter(is_settled)))?
        .unwrap_or_else(|| Status::gather(home)))
}

fn print(status: &Status) -> Result<()> {
    match status.pid {
        Some(pid) => say!(
            "Daemon    running, process {pid}{}",
            status.url.as_ref().map(|url| format!(", {url}")).unwrap_or_default()
        ),
        None => say!("Daemon    not running"),
    }
    match status.mode {
        Some(Mode::Enforce) => say!("Mode      enforce"),
        Some(Mode::Observe) => {
            say!("Mode      observe only: calls are recorded, and only tampering with Creel is refused")
        }
        None => {}
    }
    match &status.sandbox {
        Some(SandboxStatus { enforced, .. }) if enforced.is_empty() => {
            say!("Sandbox   commands are NOT CONFINED")
        }
        Some(SandboxStatus { profile, network, enforced, gaps }) => {
            let how = format!("{profile:?} profile, {network:?} network").to_lowercase();
            say!("Sandbox   {how}; by {}", enforced.join(", "));
            for gap in gaps {
                say!("          not enforced: {gap}");
            }
        }
        None => {}
    }
    if let Some(hub) = &status.hub {
        let (share, witnessed) = (format!("{:?}", hub.share).to_lowercase(), hub.witnessed);
        let witnessed =
            witnessed.map(|size| format!("; witnessed up to entry {}", size - 1)).unwrap_or_default();
        say!(
            "Hub       {} as `{}`, in `{}` with profile {}; shares {share}{witnessed}",
            hub.url,
            hub.host,
            hub.group,
            hub.profile_version
        );
    }
    if status.running {
        say!(
            "Rules     the defaults, and {} of your own{}",
            status.rules,
            if status.hub.is_some() { " or the hub's" } else { "" }
        );
        say!(
            "Holds     {} waiting{}",
            status.holds,
            if status.holds > 0 { "; see `creel holds`" } else { "" }
        );
    }
    for ListStatus { name, entries, skipped, .. } in &status.deny_lists {
        say!(
            "Deny list {name}: {}, {} skipped",
            counted(*entries, "entry", "entries"),
            counted(*skipped, "line", "lines")
        );
    }
    for NotifierStatus { name, service, last_sent, problem } in &status.notifiers {
        let sent =
            last_sent.map_or("nothing sent yet".into(), |time| format!("last sent {}", local_time(time)));
        say!(
            "Notify    {name} ({}): {}{sent}",
            service.name(),
            if problem.is_some() { "FAILING; " } else { "" }
        );
    }
    if let Some(reviewer) = &status.reviewer {
        say!("Reviewer  {}", crate::reviewer::describe(reviewer));
    }
    if let Some(watch) = &status.watch {
        say!("Watch     {}", crate::brain::describe(watch));
    }
    for client in &status.clients {
        let how = match (client.guarded, client.gateway) {
            (true, _) if let Some(coverage) = &client.coverage => format!("guarded; {coverage}"),
            (true, Some(pid)) => format!("guarded; its Gateway, process {pid}, has checked in"),
            (true, None) => "guarded; its Gateway is not running".to_owned(),
            (false, _) => "NOT GUARDED".to_owned(),
        };
        say!("{:9} {}: {how}", client.title, client.state.display());
    }
    if status.clients.is_empty() {
        say!("OpenClaw  none found");
    }
    for (label, line) in status
        .notes
        .iter()
        .map(|note| ("Note", note))
        .chain(status.problems.iter().map(|problem| ("PROBLEM", problem)))
    {
        say!("{label:9} {line}");
    }
    Ok(())
}

pub(crate) fn run(home: &Home, json: bool) -> Result<ExitCode> {
    let status = settled(home, CHECK_IN_GRACE)?;
    if json {
        write_json(&mut io::stdout(), &status)?;
    } else {
        print(&status)?;
    }
    Ok(if status.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub(crate) fn dismiss(home: &Home) -> Result<()> {
    let dismissed: usize = control::ask(home, Request::Dismiss { by: control::user_name() })?;
    say!("Dismissed {}. The record keeps each.", counted(dismissed, "alarm", "alarms"));
    Ok(())
}
