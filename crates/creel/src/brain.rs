//! `creel brain`

use std::io::{self, Write};
use std::process;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use creel_doors::brain::{BrainStats, Ending, ModelChoice, Report, Step, Task, WatchStatus};
use creel_doors::openclaw::{Wiring, ensure_owner};
use creel_doors::socket::{Progress, Request};
use creel_guard::{Hold, Home};
use creel_policy::BrainSettings;
use serde_json::Value;

use crate::control;
use crate::terminal::{local_time, say, shortened, visible, warn, write_json};

const MAX_SHOWN_CHARS: usize = 200;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Brain {
    #[command(subcommand)]
    command: Option<BrainCommand>,
    /// What the model is to do, such as "Check on the plant."
    #[arg(required = true)]
    goal: Vec<String>,
    /// Offer no tool that acts
    #[arg(long, conflicts_with = "confirm")]
    read_only: bool,
    /// Ask you before each call that acts
    #[arg(long)]
    confirm: bool,
    /// Offer only these tools; `*` is any text
    #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
    only: Vec<String>,
    /// How often the model may call tools; 8 unless the settings say otherwise
    #[arg(long, value_parser = rounds)]
    rounds: Option<u32>,
    /// An OpenAI-compatible endpoint to ask in place of the Gateway, such as http://127.0.0.1:11434/v1
    #[arg(long)]
    url: Option<String>,
    /// The endpoint's model, or another of the Gateway's
    #[arg(long)]
    model: Option<String>,
}

#[derive(Subcommand)]
enum BrainCommand {
    /// Count the latest 100 runs, their calls and refusals, and say when the watch runs
    Stats,
    /// Let your own Gateway lend its model: add an agent without tools to openclaw.json
    Setup {
        /// Add it although clients that use the Gateway over HTTP must then name their agent
        #[arg(long)]
        force: bool,
    },
}

fn rounds(text: &str) -> Result<u32, &'static str> {
    text.parse()
        .ok()
        .filter(|rounds| BrainSettings::ROUNDS.contains(rounds))
        .ok_or("give a number from 1 to 50")
}

pub(crate) fn run(home: &Home, brain: Brain, json: bool) -> Result<()> {
    let Brain { command, goal, read_only, confirm, only, rounds, url, model } = brain;
    match command {
        Some(BrainCommand::Stats) => return stats(home, json),
        Some(BrainCommand::Setup { force }) => return set_up(home, force),
        None => {}
    }
    // The daemon would go by the last good settings.
    crate::check::open(home)?;
    let task =
        Task { goal: goal.join(" "), read_only, confirm, only, rounds, model: ModelChoice::new(url, model) };
    let report: Report =
        control::start(home)?.follow(&Request::Think(task.into()), |progress| match progress {
            Progress::Held(id) => ask(home, id, confirm),
            Progress::Step(step) if json => Ok(write_json(&mut io::stdout(), &step)?),
            Progress::Step(step) => show(&step),
        })?;
    if json {
        return Ok(write_json(&mut io::stdout(), &report)?);
    }
    say!("");
    for line in report.reply.lines() {
        say!("{line}");
    }
    if report.ended == Ending::OutOfRounds {
        warn("the model has used all its rounds; `--rounds` gives it more");
    }
    Ok(())
}

fn show(Step { tool, params, result, gate }: &Step) -> Result<()> {
    let outcome = match gate.as_deref() {
        None => "ok".into(),
        Some("error") => "FAILED (error)".into(),
        Some(gate) => format!("REFUSED ({gate})"),
    };
    let asked = params.as_object().into_iter().flatten().map(|(name, value)| format!("{name}: {value}"));
    let line = format!("  → {tool:24} {outcome:20} {}", shortened(&asked.collect::<Vec<_>>().join(", "), 60));
    say!("{}", line.trim_end());
    let missing = result["missing"].as_array().filter(|missing| !missing.is_empty());
    let others = ["adjustment", "refused", "error"].map(|key| result[key].clone());
    for line in missing.map_or(&others[..], |missing| missing).iter().filter_map(Value::as_str) {
        say!("      {}", shortened(line, MAX_SHOWN_CHARS));
    }
    Ok(())
}

/// The hold is in the one queue, so it can be answered anywhere else too.
fn ask(home: &Home, id: String, prompts: bool) -> Result<()> {
    let holds: Vec<Hold> = control::ask(home, Request::Holds)?;
    let Some(Hold { tool, summary, reason, .. }) = holds.iter().find(|hold| hold.id == id) else {
        return Ok(());
    };
    let (mut err, mut line) = (io::stderr(), String::new());
    writeln!(err, "  ? {}", visible(&format!("{tool} {}. {reason}", summary.replace('\n', ", "))))?;
    if prompts {
        write!(err, "    Allow it? [y/N] ")?;
        io::stdin().read_line(&mut line)?;
    }
    if line.is_empty() {
        return Ok(writeln!(err, "    Waiting for `creel approve {id}` or `creel deny {id}`.")?);
    }
    let approve = ["y", "yes"].contains(&line.trim().to_lowercase().as_str());
    let answer =
        Request::Answer { id, approve, note: None, by: control::user_name(), scope: Default::default() };
    // Someone else may have been first.
    control::ask::<Value>(home, answer).err().inspect(|error| warn(&format!("{error:#}")));
    Ok(())
}

fn stats(home: &Home, json: bool) -> Result<()> {
    let stats: BrainStats = control::ask_or_default(home, Request::BrainStats)?;
    if json {
        return Ok(write_json(&mut io::stdout(), &stats)?);
    }
    let counts = |counts: Vec<(String, usize)>| {
        counts.iter().map(|(name, count)| format!("{name} {count}")).collect::<Vec<_>>().join(", ")
    };
    say!("Runs       {}, of which {} failed", stats.runs, stats.failed);
    say!("Calls      {}", stats.tool_calls);
    say!(
        "Refused    {}{}{}",
        stats.refused,
        if stats.refused > 0 { ": " } else { "" },
        counts(Vec::from_iter(stats.by_gate))
    );
    say!("Most used  {}", counts(stats.most_used));
    say!(
        "Watch      {}",
        stats.watch.as_ref().map_or("off; `[brain.watch]` in creel.toml sets one".into(), describe)
    );
    Ok(())
}

/// Also its line in `creel status`.
pub(crate) fn describe(WatchStatus { last, next, problem }: &WatchStatus) -> String {
    let problem = problem.as_ref().map(|problem| format!("FAILING: {problem}; ")).unwrap_or_default();
    let last = last.map(|last| format!("last ran {}, ", local_time(last))).unwrap_or_default();
    format!("{problem}{last}next runs {}", local_time(*next))
}

fn set_up(home: &Home, force: bool) -> Result<()> {
    ensure_owner(home, Some(process::id()))?;
    ensure!(
        Wiring::read(home).has_clients(),
        "no OpenClaw is wired; run `creel setup`, or set `url` and `model` under `[brain]`"
    );
    crate::reviewer::add_agent(home, force)?;
    Ok(say!("The brain shares that agent with the reviewer. `creel reviewer setup --remove` takes it out."))
}
