//! `creel join` and `creel leave`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use creel_doors::hub::{self, Invite};
use creel_doors::openclaw::ensure_owner;
use creel_doors::socket::{Client, DaemonStatus, Request};
use creel_guard::Home;

use crate::control;
use crate::terminal::{agrees, say};

#[derive(Args)]
pub(crate) struct Join {
    /// What `creel hub invite` printed
    invite: String,
    /// This machine's name in the team; by default its host name
    #[arg(long)]
    name: Option<String>,
    /// Trust only this authority for the hub's certificate
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Do not ask first, in a terminal
    #[arg(long, short)]
    yes: bool,
}

pub(crate) fn join(home: &Home, Join { invite, name, ca_file, yes }: Join) -> Result<()> {
    ensure_owner(home, Some(std::process::id()))?;
    let (invite, mut daemon) = (Invite::parse(&invite)?, control::start(home)?);
    let url = invite.url.clone();
    let membership = invite.accept(home, name, ca_file.as_deref(), |invitation, settings| {
        say!("In the group `{}` of the hub at {url}, this leaves the machine, with secrets redacted:", invitation.group);
        for line in hub::what_leaves(settings) {
            say!("  - {line}");
        }
        say!("Earlier entries stay here. The hub's admins can change what is shared, quarantine this machine, and set its rules.");
        say!("Your own rules can then only be stricter: `allow` rules and program descriptions stop counting.");
        ensure!(yes || agrees("Join?")? != Some(false), "nothing was sent, and the invite is still good");
        Ok(())
    })?;
    daemon.ask::<DaemonStatus>(&Request::Status)?;
    Ok(say!(
        "Joined as `{}`. `creel status` shows the link, and `creel leave` ends it.",
        membership.profile.host
    ))
}

pub(crate) fn leave(home: &Home, force: bool) -> Result<()> {
    ensure_owner(home, Some(std::process::id()))?;
    hub::leave(home, force)?;
    let status =
        Client::connect(home)?.map(|mut daemon| daemon.ask::<DaemonStatus>(&Request::Status)).transpose()?;
    if status.is_some_and(|status| status.containments.iter().any(creel_guard::Containment::is_from_hub)) {
        say!("The hub's quarantine stays, until you run `creel quarantine --lift`.");
    }
    Ok(say!("Left the team. Only your own rules count now; the hub keeps the entries that it has."))
}
