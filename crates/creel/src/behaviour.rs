//! `creel behaviour`

use std::io;

use anyhow::Result;
use clap::Args;
use creel_doors::behaviour::{Findings, Inquiry, Profile, Score, Summary, in_words, raised};
use creel_doors::socket::Request;
use creel_guard::Home;
use creel_store::{Ending, MAX_PAGE};

use crate::control;
use crate::terminal::{counted, local_time, say, warn, write_json};

#[derive(Args)]
pub(crate) struct Behaviour {
    /// List the summaries of this agent's sessions
    #[arg(long)]
    agent: Option<String>,
    /// List this session's summaries
    #[arg(long, value_name = "KEY", conflicts_with = "agent")]
    session: Option<String>,
    /// How many of the latest
    #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=MAX_PAGE as i64))]
    last: u8,
}

pub(crate) fn list(home: &Home, Behaviour { agent, session, last }: Behaviour, json: bool) -> Result<()> {
    let wants_agents = agent.is_none() && session.is_none();
    let inquiry = Inquiry { agent, session, limit: last.into() };
    let ask = || control::ask_or_default::<Findings>(home, Request::Behaviour(inquiry.clone()));
    let mut findings = ask()?;
    if findings.is_behind {
        warn("waiting for the record to be indexed");
    }
    while findings.is_behind {
        findings = ask()?;
    }
    let Findings { profiles, summaries, .. } = findings;
    if json {
        profiles.iter().try_for_each(|profile| write_json(&mut io::stdout(), profile))?;
        return Ok(summaries.iter().rev().try_for_each(|summary| write_json(&mut io::stdout(), summary))?);
    }
    match (wants_agents, profiles.is_empty() && summaries.is_empty()) {
        (true, true) => say!("No agent has made a call yet."),
        (false, true) => {
            say!("The record has no session's calls under that name. `creel log` shows each call's.")
        }
        _ => {}
    }
    for Profile { agent, risk, indicators, calls, last, .. } in profiles {
        let (calls, last) = (counted(calls, "call", "calls"), local_time(last));
        say!("{agent}  risk {risk}{}  {calls} in 7 days, the last at {last}", reasons(&indicators));
    }
    for Summary { first, session, risk, indicators, counts, ending, narrative, .. } in
        summaries.into_iter().rev()
    {
        let (first, ending) = (local_time(first), ending.map_or("going on", Ending::name));
        say!("{first}  {session}  risk {risk}{}  {}; {ending}", reasons(&indicators), in_words(&counts));
        for line in narrative.iter().flat_map(|text| text.lines()) {
            say!("    {line}");
        }
    }
    Ok(())
}

fn reasons(scores: &[Score]) -> String {
    let each: Vec<_> = raised(scores).iter().map(|one| format!("{} {}", one.name, one.score)).collect();
    if each.is_empty() { String::new() } else { format!(" ({})", each.join(", ")) }
}
