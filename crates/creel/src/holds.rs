//! `creel holds`, `creel approve` and `creel deny`

use std::io;

use anyhow::{Result, ensure};
use clap::Args;
use creel_doors::dispatch::Order;
use creel_doors::socket::{Answered, Request};
use creel_guard::{AskRoute, Hold, Home, Scope};

use crate::control;
use crate::terminal::{agrees, local_time, say, write_json};

#[derive(Args)]
pub(crate) struct Approve {
    /// As `creel holds` shows it
    id: String,
    /// Told to the model, and kept in the record
    #[arg(long)]
    note: Option<String>,
    /// Also such calls in the rest of its session
    #[arg(long, conflicts_with = "always")]
    session: bool,
    /// Also such calls from now on: show the narrowest rule, and write it into creel.toml
    #[arg(long)]
    always: bool,
    /// Write that rule without asking in a terminal
    #[arg(short, long, requires = "always")]
    yes: bool,
    /// For a proposal: give the helper this text in place of the agent's
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["session", "always"])]
    task: Option<String>,
}

pub(crate) fn approve(
    home: &Home,
    Approve { id, note, session, always, yes, task }: Approve,
    json: bool,
) -> Result<()> {
    if let Some(text) = task {
        let edit = Order::Edit { hold: id, text, note, by: control::user_name() };
        return report(
            &Answered { hold: control::ask(home, Request::Dispatch(edit))?, waiting: false },
            true,
            Scope::Once,
            json,
        );
    }
    let scope = if always {
        Scope::Always
    } else if session {
        Scope::Session
    } else {
        Scope::Once
    };
    let holds: Vec<Hold> =
        if scope == Scope::Once || json { Vec::new() } else { control::ask(home, Request::Holds)? };
    if let Some(rules) = holds
        .iter()
        .find(|hold| hold.id.eq_ignore_ascii_case(id.trim()))
        .and_then(|hold| hold.proposal.as_ref())
    {
        say!(
            "{}",
            if always {
                format!("This goes into {}:", home.settings().display())
            } else {
                "This holds in the session:".into()
            }
        );
        say!("");
        for line in rules.split('\n') {
            say!("  {line}");
        }
        ensure!(
            !always || yes || agrees("Write it?")? != Some(false),
            "nothing was written, and the hold still waits"
        );
    }
    answer(home, id, true, note, scope, json)
}

pub(crate) fn list(home: &Home, json: bool) -> Result<()> {
    let holds: Vec<Hold> = control::ask_or_default(home, Request::Holds)?;
    if json {
        return Ok(holds.iter().try_for_each(|hold| write_json(&mut io::stdout(), hold))?);
    }
    for hold in &holds {
        let origin = [("session", &hold.session), ("sender", &hold.sender), ("channel", &hold.channel)];
        let origin: String =
            origin.iter().filter_map(|(name, value)| Some(format!(", {name} {}", value.as_ref()?))).collect();
        say!("{}  {}  {}", hold.id, hold.tool, local_time(hold.created));
        for line in hold.summary.split('\n') {
            say!("  | {line}");
        }
        if hold.params.is_none() {
            say!("  The call goes on; `creel log --json --hold {}` has all of it.", hold.id);
        }
        say!("  Rule `{}`: {}", hold.rule, hold.reason);
        for stop in hold.stops.iter().filter(|stop| !hold.reason.contains(&stop.effect)) {
            say!("  It also {} [{}]", stop.effect, stop.rule);
        }
        if let Some((denial, workspace)) = &hold.opens {
            say!("  Your answer is remembered: whether commands in {workspace} may {denial}.");
        }
        if let Some(undo) = &hold.undo {
            say!("  {}", undo.words);
        }
        if let Some(asked) = &hold.asked {
            say!("  The prompt was: {}", asked.chars().take(200).collect::<String>());
        }
        if let Some(review) = &hold.review {
            say!("  The reviewer {review}");
        }
        if let Some(problem) = &hold.review_problem {
            say!("  The reviewer gave no opinion: {problem}.");
        }
        if hold.route == AskRoute::Team {
            say!("  It is for the team, and cannot be answered from the conversation.");
        }
        say!("  In {}{origin}. Expires {}.", hold.folder, local_time(hold.expires));
        say!("");
    }
    say!(
        "{}",
        if holds.is_empty() {
            "No call is waiting."
        } else if home.membership().exists() {
            "Answer with `creel approve ID [--session]` or `creel deny ID`. One for the team is approved at the hub."
        } else {
            "Answer with `creel approve ID [--session|--always]` or `creel deny ID`."
        }
    );
    Ok(())
}

pub(crate) fn answer(
    home: &Home,
    id: String,
    approve: bool,
    note: Option<String>,
    scope: Scope,
    json: bool,
) -> Result<()> {
    let answered: Answered =
        control::ask(home, Request::Answer { id, approve, note, by: control::user_name(), scope })?;
    report(&answered, approve, scope, json)
}

fn report(answered: &Answered, approve: bool, scope: Scope, json: bool) -> Result<()> {
    let Answered { hold, waiting } = answered;
    match (approve, waiting) {
        _ if json => write_json(&mut io::stdout(), &answered)?,
        (true, _) if let Some(task) = &hold.task => {
            say!(
                "Approved {}. The helper gets the task, and `creel tasks show {}` prints its reply.",
                hold.id,
                task.id
            )
        }
        (true, false) if hold.opens.is_some() => {
            say!(
                "Approved {0}. The command can be run again. `creel sandbox forget {0}` takes that back.",
                hold.id
            )
        }
        (true, true) => say!("Approved {}. The call goes ahead.", hold.id),
        (true, false) if hold.session.is_none() => say!("Approved {}. Run the same call again.", hold.id),
        (true, false) if scope != Scope::Once => {
            say!("Approved {}. The agent had stopped waiting, and is told to go on.", hold.id)
        }
        (true, false) => {
            let until = local_time(hold.expires);
            say!(
                "Approved {}. The agent had stopped waiting, and is told to go on. The identical call may run once, until {until}.",
                hold.id
            );
        }
        (false, _) => say!("Denied {}.", hold.id),
    }
    Ok(())
}
