//! `creel session` and `creel quarantine`

use std::io;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use creel_doors::socket::Request;
use creel_guard::{Containment, Home, Restraint, SessionMarks};
use creel_store::{Filter, Reader};

use crate::control;
use crate::terminal::{say, warn, write_json};

#[derive(Subcommand)]
pub(crate) enum SessionCommand {
    /// List what is contained
    List,
    /// Make a session and its subagents read-only, as /safely does
    #[command(alias = "safely")]
    ReadOnly(Target),
    /// Refuse all its calls; its running commands go on
    Suspend(Target),
    /// Refuse all its calls, stop its commands and withdraw its holds
    Terminate(Target),
    /// List the sessions that have taken in untrusted content, or whose risk is raised
    Marks,
    /// Clear a session's marks, and those on the files that it wrote
    Clear { session: String },
    /// Let it work as usual again
    #[command(alias = "resume")]
    Lift { session: String },
}

#[derive(Args)]
pub(crate) struct Target {
    /// Its key, as `creel log` shows it, such as agent:main:main
    session: String,
    /// Kept in the record
    #[arg(long)]
    reason: Option<String>,
}

#[derive(Args)]
pub(crate) struct Quarantine {
    /// End the quarantine
    #[arg(long, alias = "off", conflicts_with = "reason")]
    lift: bool,
    /// Kept in the record
    #[arg(long)]
    reason: Option<String>,
}

pub(crate) fn session(home: &Home, command: Option<SessionCommand>, json: bool) -> Result<()> {
    let (restraint, Target { session, reason }) = match command.unwrap_or(SessionCommand::List) {
        SessionCommand::Marks => return marks(home, json),
        SessionCommand::Clear { session } => {
            control::ask::<()>(
                home,
                Request::ClearMarks { session: session.trim().into(), by: control::user_name() },
            )?;
            return Ok(say!("Cleared."));
        }
        SessionCommand::List => return list(home, json),
        SessionCommand::Lift { session } => return lift(home, Some(session.trim().into()), json),
        SessionCommand::ReadOnly(target) => (Restraint::ReadOnly, target),
        SessionCommand::Suspend(target) => (Restraint::Suspended, target),
        SessionCommand::Terminate(target) => (Restraint::Terminated, target),
    };
    let session = session.trim().to_owned();
    ensure!(!session.is_empty(), "name a session, such as agent:main:main; `creel log` shows each call's");
    contain(
        home,
        Containment::new(Some(session.clone()), restraint, control::user_name(), "cli", reason),
        json,
    )?;
    // A slip in the name must not pass for containment.
    let decisions = Filter {
        session: Some(session),
        kinds: [creel_guard::kind::DECISION, creel_guard::kind::PROMPT].map(str::to_owned).into(),
        last: Some(1),
        ..Filter::default()
    };
    control::ask::<()>(home, Request::Flush)?;
    if Reader::open(&home.folder)?.entries(&decisions)?.next().is_none() {
        warn(
            "The record knows no session of that name yet. If it is a slip, `creel log` shows each call's session.",
        );
    }
    Ok(())
}

pub(crate) fn quarantine(
    home: &Home,
    Quarantine { lift: lifts, reason }: Quarantine,
    json: bool,
) -> Result<()> {
    if lifts {
        return lift(home, None, json);
    }
    contain(home, Containment::new(None, Restraint::Quarantined, control::user_name(), "cli", reason), json)
}

fn contain(home: &Home, containment: Containment, json: bool) -> Result<()> {
    let stopped: usize = control::start(home)?.ask(&Request::Contain(containment.clone()))?;
    if json {
        let mut object = serde_json::json!(containment);
        object["stopped"] = stopped.into();
        return Ok(write_json(&mut io::stdout(), &object)?);
    }
    say!("{containment}");
    if containment.restraint.stops_commands() {
        say!("Running commands stopped: {stopped}.");
    }
    Ok(())
}

fn lift(home: &Home, session: Option<String>, json: bool) -> Result<()> {
    let lifted: Vec<Containment> =
        control::ask(home, Request::Lift { session: session.clone(), by: control::user_name() })?;
    ensure!(
        !lifted.is_empty() || session.is_none(),
        "nothing was set on that session itself; `creel session` lists what is contained"
    );
    if session.is_none() {
        let left: Vec<Containment> = control::ask(home, Request::Containments)?;
        let of_hub = left.iter().find(|containment| containment.is_from_hub());
        of_hub.map_or(Ok(()), |containment| {
            Err(anyhow::anyhow!("only an admin at the hub can lift it, for as long as this machine has not left: {containment}"))
        })?;
    }
    if json {
        return Ok(lifted.iter().try_for_each(|containment| write_json(&mut io::stdout(), containment))?);
    }
    Ok(say!("{}", if lifted.is_empty() { "This machine is not in quarantine." } else { "Lifted." }))
}

fn list(home: &Home, json: bool) -> Result<()> {
    let all: Vec<Containment> = control::ask_or_default(home, Request::Containments)?;
    if all.is_empty() && !json {
        say!("Nothing is contained.");
    }
    for containment in &all {
        if json { write_json(&mut io::stdout(), containment)? } else { say!("{containment}") }
    }
    Ok(())
}

fn marks(home: &Home, json: bool) -> Result<()> {
    let all: Vec<SessionMarks> = control::ask_or_default(home, Request::Marks)?;
    if json {
        return Ok(all.iter().try_for_each(|one| write_json(&mut io::stdout(), one))?);
    }
    for SessionMarks { session, marks, risk } in &all {
        say!("{session}  risk {risk}");
        for (name, mark) in marks.named() {
            say!("  {name}, from {}{}", mark.from, if mark.age > 0 { " (lowered)" } else { "" });
        }
    }
    Ok(say!(
        "{}",
        if all.is_empty() { "No session is marked." } else { "`creel session clear KEY` clears one." }
    ))
}
