//! `creel undo`

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use creel_doors::socket::Request;
use creel_doors::undo::{FileDiff, Line, UndoOrder, UndoPreview};
use creel_guard::{Change, Home, Undone, Which};

use crate::control;
use crate::terminal::{agrees, counted, local_time, say, shortened, warn, write_json};

const LISTED: usize = 50;

#[derive(Args)]
pub(crate) struct Undo {
    /// A change from `--list`; by default the last call's
    id: Option<u64>,
    /// All that this session has changed
    #[arg(long, value_name = "KEY", conflicts_with = "id")]
    session: Option<String>,
    /// List the latest changes, and undo nothing
    #[arg(long, conflicts_with_all = ["id", "yes", "force"])]
    list: bool,
    /// Do not ask after showing the diff
    #[arg(long, short)]
    yes: bool,
    /// Overwrite later changes too, keeping a copy of them
    #[arg(long)]
    force: bool,
}

pub(crate) fn run(home: &Home, Undo { id, session, list, yes, force }: Undo, json: bool) -> Result<ExitCode> {
    if list {
        let changes: Vec<Change> =
            control::ask_or_default(home, Request::Undo(UndoOrder::List { session, limit: LISTED }))?;
        if changes.is_empty() && !json {
            say!("No call has changed files that Creel keeps.");
        }
        let mut shown = None;
        for change in changes.iter().rev() {
            if !json && std::mem::replace(&mut shown, change.session.as_ref()) != change.session.as_ref() {
                say!("Session {}", change.session.as_deref().unwrap_or("unknown"));
            }
            if json { write_json(&mut io::stdout(), change)? } else { print_change(change)? }
        }
        return Ok(ExitCode::SUCCESS);
    }
    let which = id.map(Which::Change).or(session.map(Which::Session)).unwrap_or(Which::Last);
    let preview: UndoPreview =
        control::ask(home, Request::Undo(UndoOrder::Preview { which: which.clone(), force }))?;
    if json {
        write_json(&mut io::stdout(), &preview)?
    } else {
        print_preview(&preview)?
    }
    let stop = match &preview {
        UndoPreview { conflicts, .. } if !conflicts.is_empty() => "nothing was undone",
        UndoPreview { files, changes, .. }
            if files.is_empty() && changes.iter().all(|change| change.is_undone) =>
        {
            "that is undone already"
        }
        UndoPreview { files, .. } if files.is_empty() => {
            "the files are as they were; if the call went on in the background, try `--force`"
        }
        _ if yes || agrees("Undo this?")? == Some(true) => "",
        _ => "nothing was undone; `--yes` does it",
    };
    if !stop.is_empty() {
        warn(stop);
        return Ok(ExitCode::FAILURE);
    }
    let order = UndoOrder::Apply { which, force, token: preview.token, by: control::user_name() };
    let undone: Undone = control::ask(home, Request::Undo(order))?;
    match json {
        true => write_json(&mut io::stdout(), &undone)?,
        false => say!(
            "Put back {}. `creel undo {}` takes this back.",
            counted(undone.paths, "path", "paths"),
            undone.id
        ),
    }
    Ok(ExitCode::SUCCESS)
}

fn print_change(Change { id, time, tool, summary, changed, gaps, is_undone, .. }: &Change) -> Result<()> {
    let state = match changed {
        _ if *is_undone => "undone".into(),
        Some(count) => counted(*count, "path", "paths"),
        None => "end not seen".into(),
    };
    say!("{id:>5}  {}  {state:<12} {tool}: {}", local_time(*time), shortened(summary, 100));
    for gap in gaps {
        say!("       No copy is kept of {gap}.");
    }
    Ok(())
}

fn print_preview(UndoPreview { changes, files, conflicts, .. }: &UndoPreview) -> Result<()> {
    changes.iter().try_for_each(print_change)?;
    say!("");
    for FileDiff { path, words, lines } in files {
        say!("{path} {words}");
        for (kind, text) in lines {
            let sign = match kind {
                Line::Added => '+',
                Line::Removed => '-',
                Line::Kept => ' ',
                Line::Heading => '@',
            };
            say!("  {sign} {}", shortened(&text.replace('\t', "    "), 300));
        }
    }
    for conflict in conflicts {
        say!("CONFLICT: {conflict}.");
    }
    Ok(())
}
