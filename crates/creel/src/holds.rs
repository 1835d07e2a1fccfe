//! `creel holds`, `creel approve` and `creel deny`

use std::io;

use anyhow::Result;
use creel_doors::socket::{Answered, Request};
use creel_guard::{Hold, Home};

use crate::control;
use crate::terminal::{local_time, say, write_json};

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
        say!("  In {}{origin}. Expires {}.", hold.folder, local_time(hold.expires));
        say!("");
    }
    say!(
        "{}",
        if holds.is_empty() {
            "No call is waiting."
        } else {
            "Answer with `creel approve ID` or `creel deny ID`."
        }
    );
    Ok(())
}

pub(crate) fn answer(home: &Home, id: String, approve: bool, note: Option<String>, json: bool) -> Result<()> {
    let answered: Answered = control::ask(
        home,
        Request::Answer { id, approve, note, by: control::user_name(), scope: Default::default() },
    )?;
    let Answered { hold, waiting } = &answered;
    match (approve, waiting) {
        _ if json => write_json(&mut io::stdout(), &answered)?,
        (true, false) if hold.opens.is_some() => {
            say!(
                "Approved {0}. The command can be run again. `creel sandbox forget {0}` takes that back.",
                hold.id
            )
        }
        (true, true) => say!("Approved {}. The call goes ahead.", hold.id),
        (true, false) => {
            let until = local_time(hold.expires);
            say!(
                "Approved {}. The agent has stopped waiting: ask it to try again. The identical call may run once, until {until}.",
                hold.id
            );
        }
        (false, _) => say!("Denied {}.", hold.id),
    }
    Ok(())
}
