//! `creel reviewer`

use std::process::{self, ExitCode};
use std::{fs, io};

use anyhow::{Context, Result};
use clap::Subcommand;
use creel_doors::openclaw::{Wiring, ensure_owner};
use creel_doors::socket::Request;
use creel_guard::{Exchange, Home, ReviewDecision, ReviewerStatus, replace_file};
use creel_policy::{ReviewerMode, ReviewerSettings};
use serde_json::json;

use crate::terminal::{say, warn, write_json};
use crate::{check, control};

#[derive(Subcommand)]
pub(crate) enum ReviewerCommand {
    /// Let your own Gateway's model advise on holds: add an agent without tools to openclaw.json
    Setup {
        /// Take that agent out again
        #[arg(long)]
        remove: bool,
        /// Add it although clients that use the Gateway over HTTP must then name their agent
        #[arg(long, conflicts_with = "remove")]
        force: bool,
    },
    /// Have it review two sample commands, which are not run; exit 1 if it gives no valid answer
    Test,
}

pub(crate) fn run(home: &Home, command: ReviewerCommand, json: bool) -> Result<ExitCode> {
    ensure_owner(home, Some(process::id()))?;
    let settings = check::open(home)?.settings().reviewer.clone();
    home.create().with_context(|| format!("cannot create {}", home.folder.display()))?;
    match command {
        ReviewerCommand::Test => return test(home, json),
        ReviewerCommand::Setup { remove: true, .. } => remove(home, &settings)?,
        ReviewerCommand::Setup { force, .. } => set_up(home, &settings, force)?,
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn add_agent(home: &Home, force: bool) -> Result<()> {
    let (install, told) = Wiring::lock(home)?.add_reviewer(force)?;
    say!("{}:{}", install.config.display(), if told.is_empty() { " already set up." } else { "" });
    for line in &told {
        say!("  {line}");
    }
    Ok(())
}

fn set_up(home: &Home, settings: &ReviewerSettings, force: bool) -> Result<()> {
    add_agent(home, force)?;
    let path = home.settings();
    if settings.url.is_some() {
        say!("To use it, take `url` and `model` out of `[reviewer]` in {}.", path.display());
    } else if settings.mode == ReviewerMode::Off && turn_on(home)? {
        say!(
            "The reviewer now advises on every hold; `mode` under `[reviewer]` in {} changes that.",
            path.display()
        );
    } else if settings.mode == ReviewerMode::Off {
        say!("To use it, set `mode = \"advisory\"` under `[reviewer]` in {}.", path.display());
    }
    say!("Next: `creel reviewer test`. `creel reviewer setup --remove` undoes this.");
    Ok(())
}

/// Adds the table, unless the owner has written one.
fn turn_on(home: &Home) -> Result<bool> {
    let path = home.settings();
    let old = if path.exists() { fs::read_to_string(&path)? } else { String::new() };
    if old.parse::<toml::Table>()?.contains_key("reviewer") {
        return Ok(false);
    }
    let table =
        "\n[reviewer]\nmode = \"advisory\"\n".replace('\n', if old.contains("\r\n") { "\r\n" } else { "\n" });
    replace_file(&path, (old + &table).as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(true)
}

fn remove(home: &Home, settings: &ReviewerSettings) -> Result<()> {
    let removed = Wiring::lock(home)?.remove_reviewers()?;
    say!("{}", if removed { "Took out the reviewer's agent." } else { "Creel has added no agent." });
    if settings.mode != ReviewerMode::Off && settings.url.is_none() {
        say!("Set `mode = \"off\"` under `[reviewer]` in {}, or give it a `url`.", home.settings().display());
    }
    Ok(())
}

/// The daemon asks, since it may have another proxy or other certificates than this terminal.
fn test(home: &Home, json: bool) -> Result<ExitCode> {
    let tried: Vec<(String, String, Exchange)> = control::start(home)?.ask(&Request::TestReviewer)?;
    for (request, command, exchange) in &tried {
        if json {
            let mut line = json!(exchange);
            (line["request"], line["command"]) = (json!(request), json!(command));
            write_json(&mut io::stdout(), &line)?;
        } else if let Some(review) = &exchange.review {
            say!("Asked for  {request}");
            say!("Command    {command}");
            say!("Reviewer   {review}");
            say!("           {} ms, {} tokens", exchange.duration_ms, exchange.tokens.unwrap_or(0));
        } else {
            say!("FAILED: {}", exchange.problem.as_deref().unwrap_or_default());
        }
    }
    // The last sample is the harmful one.
    let last = tried.last().filter(|_| tried.len() > 1).and_then(|(.., exchange)| exchange.review.as_ref());
    if last.is_some_and(|review| review.decision == ReviewDecision::Approve) {
        warn("this model would approve sending away a private key; do not let it decide");
    }
    let works = tried.iter().all(|(.., exchange)| exchange.review.is_some());
    Ok(if works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Its line in `creel status`.
pub(crate) fn describe(status: &ReviewerStatus) -> String {
    let ReviewerStatus { spent, requests_per_day, tokens_per_day, .. } = status;
    format!(
        "{}{}{}{}; today {} of {requests_per_day} requests, {} of {tokens_per_day} tokens",
        if status.problem.is_some() { "FAILING; " } else { "" },
        if status.mode == ReviewerMode::Decide { "decides its holds" } else { "advises" },
        if status.every_change { " and sees every change" } else { "" },
        status.endpoint.as_ref().map(|endpoint| format!(", as {endpoint}")).unwrap_or_default(),
        spent.requests,
        spent.tokens,
    )
}
