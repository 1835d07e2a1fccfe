//! `creel dispatch`, `creel tasks`, `creel helpers` and `creel helper`

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use creel_doors::dispatch::{Choice, Helper, Liveness, Order, Progress, Source};
use creel_doors::socket::{Client, Request};
use creel_guard::{Home, MAX_TASK_BYTES, Task, TaskState};
use serde::de::DeserializeOwned;
use signal_hook::consts::SIGINT;

use crate::control;
use crate::terminal::{local_time, say, visible, warn, write_json};

#[derive(Args)]
pub(crate) struct Dispatch {
    /// The helper's role, or ROLE@HOST
    role: String,
    /// What it is to do; `-` reads that from standard input
    #[arg(required = true)]
    task: Vec<String>,
    /// The helper's machine, if several have the role
    #[arg(long)]
    host: Option<String>,
    /// What lists call it
    #[arg(long)]
    title: Option<String>,
    /// Print the task's id, and do not wait for the reply
    #[arg(short, long)]
    detach: bool,
}

#[derive(Subcommand)]
pub(crate) enum TasksCommand {
    /// Print a task's reply, and wait for it if need be; exit 1 unless it is done
    Show { id: String },
    /// Stop a task, or take it out of the queue
    Cancel { id: String },
}

#[derive(Args)]
pub(crate) struct Work {
    /// Fathom's agent.json; by default ~/.fathom/agent.json, unless credentials.toml has `[inbox]`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The server, in place of the one in the file
    #[arg(long)]
    url: Option<String>,
    /// This machine's name there, in place of the one in the file
    #[arg(long)]
    host: Option<String>,
}

pub(crate) fn run(
    home: &Home,
    Dispatch { role, task, host, title, detach }: Dispatch,
    json: bool,
) -> Result<ExitCode> {
    let text = match task.join(" ") {
        dash if dash == "-" => io::read_to_string(io::stdin().take(2 * MAX_TASK_BYTES as u64))
            .context("standard input is not text; put the data in a file, and name that")?,
        text => text,
    };
    let (host, by) = (host.unwrap_or_default(), Some(control::user_name()));
    let given = Task { role, host, title, text: text.clone(), by, ..Task::default() };
    let (mut daemon, is_called_off) = (control::start(home)?, Arc::<AtomicBool>::default());
    signal_hook::flag::register(SIGINT, is_called_off.clone())?;
    let task: Task = ask(&mut daemon, Order::Dispatch(given.into()))?;
    if task.text != text.trim() {
        warn("a secret in the task was redacted; give a helper its secrets in credentials.toml");
    }
    match detach {
        true if json => write_json(&mut io::stdout(), &task)?,
        true => say!("{}", task.id),
        false => return follow(&mut daemon, &task, &is_called_off, json),
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn tasks(home: &Home, command: Option<TasksCommand>, json: bool) -> Result<ExitCode> {
    match command {
        Some(TasksCommand::Show { id }) => {
            let mut daemon = control::start(home)?;
            let task = ask(&mut daemon, Order::Show(id))?;
            return follow(&mut daemon, &task, &AtomicBool::default(), json);
        }
        Some(TasksCommand::Cancel { id }) => {
            match control::ask::<Task>(
                home,
                Request::Dispatch(Order::Cancel { id, by: control::user_name() }),
            )? {
                task if json => write_json(&mut io::stdout(), &task)?,
                task => say!("Cancelled {}.", task.id),
            }
        }
        None => {
            list_tasks(&control::ask_or_default::<Vec<Task>>(home, Request::Dispatch(Order::Tasks))?, json)?
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn helpers(home: &Home, json: bool) -> Result<()> {
    let helpers: Vec<Helper> = ask(&mut control::start(home)?, Order::Helpers)?;
    if json {
        return Ok(helpers.iter().try_for_each(|helper| write_json(&mut io::stdout(), helper))?);
    }
    let width = helpers.iter().map(|helper| helper.name().len()).max().unwrap_or_default();
    for helper @ Helper { state, running, queued, description, .. } in &helpers {
        say!(
            "{:width$}  {:8}  {running} running, {queued} queued  {description}",
            helper.name(),
            state.name()
        );
        if let Some(problem) = &helper.problem {
            say!("  {problem}");
        }
    }
    if helpers.is_empty() {
        say!("There is no helper. Declare one with `[[helper]]` in {}.", home.settings().display());
    }
    Ok(())
}

pub(crate) fn work(home: &Home, Work { config, url, host }: Work) -> Result<()> {
    let source = Source::find(home, Choice { url, host, config })?;
    // The threads that follow tasks do not end, and the next run takes those up.
    let give_up = |error| {
        warn(&format!("{error:#}"));
        process::exit(crate::FAILED.into())
    };
    creel_doors::dispatch::work(home, &source, &|| control::start(home), &warn, &give_up)
}

fn list_tasks(tasks: &[Task], json: bool) -> Result<()> {
    for task in tasks {
        let (when, title) = (local_time(task.created), task.title.as_deref().unwrap_or_default());
        match json {
            true => write_json(&mut io::stdout(), task)?,
            false => say!("{}  {when}  {:11}  {}: {title}", task.id, task.state.name(), task.helper()),
        }
    }
    if tasks.is_empty() && !json {
        say!("There is no task. `creel dispatch ROLE TASK` makes one.");
    }
    Ok(())
}

/// The reply goes to standard output as it comes, and all else to standard error.
fn follow(daemon: &mut Client, task: &Task, is_called_off: &AtomicBool, json: bool) -> Result<ExitCode> {
    let (id, mut seen, mut is_in_line, mut is_explained) = (&task.id, Progress::default(), false, json);
    while seen.state.is_open() {
        if is_called_off.swap(false, Ordering::Relaxed) {
            // It may have just ended.
            let _ = ask::<Task>(daemon, Order::Cancel { id: id.clone(), by: control::user_name() });
        }
        let (now, text): (Progress, String) =
            ask(daemon, Order::Follow { id: id.clone(), seen: seen.clone() }).with_context(|| {
                format!("lost sight of the task; `creel tasks show {id}` tells how it stands")
            })?;
        if !json && !text.is_empty() {
            let shown = |line: &str| {
                line.trim_end_matches('\r').split('\t').map(visible).collect::<Vec<_>>().join("\t")
            };
            io::stdout().write_all(text.split('\n').map(shown).collect::<Vec<_>>().join("\n").as_bytes())?;
            io::stdout().flush()?;
            is_in_line = !text.ends_with('\n');
        }
        for hold in now.holds.iter().filter(|hold| !seen.holds.contains(hold)) {
            warn(&format!(
                "the helper waits for permission; see `creel holds`, then `creel approve {hold}` or `creel deny {hold}`"
            ));
        }
        if now.state == TaskState::Queued && !std::mem::replace(&mut is_explained, true) {
            explain_wait(daemon, task)?;
        }
        seen = now;
    }
    let task: Task = ask(daemon, Order::Show(id.clone()))?;
    match json {
        true => write_json(&mut io::stdout(), &task)?,
        false if is_in_line => say!(""),
        false => {}
    }
    task.problem.inspect(|problem| warn(&format!("task {id} {}: {problem}", task.state.told())));
    Ok(if task.state == TaskState::Done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn explain_wait(daemon: &mut Client, task: &Task) -> Result<()> {
    let (helpers, name) = (ask::<Vec<Helper>>(daemon, Order::Helpers)?, task.helper());
    let why = match helpers.iter().find(|helper| helper.name() == name).map(|helper| helper.state) {
        Some(Liveness::Away) => format!("its host to run `creel helper`, as `{name}` is away"),
        Some(Liveness::Starting) => format!("`{name}` to start"),
        _ => format!("`{name}`"),
    };
    warn(&format!("task {} waits for {why}", task.id));
    Ok(())
}

fn ask<T: DeserializeOwned>(daemon: &mut Client, order: Order) -> Result<T> {
    daemon.ask(&Request::Dispatch(order))
}
