//! `creel hook`

use std::io::{self, Read};
use std::process::{self, ExitCode};
use std::{env, panic};

use anyhow::{Context, Result, anyhow, ensure};
use creel_doors::hooks::{Fired, blocks_on_failure};
use creel_doors::socket::{Client, MAX_LINE_BYTES, Request};
use creel_guard::Home;
use serde_json::Value;

use crate::args::Hook;
use crate::control;
use crate::terminal::{warn, write_json};

/// The one exit code that stops a call or a prompt. After a turn it would make the agent go on.
const BLOCKS: u8 = 2;

pub(crate) fn run(home: &Home, Hook { client, home: folder }: Hook) -> ExitCode {
    let home = Home { folder: folder.unwrap_or_else(|| home.folder.clone()), ..home.clone() };
    let mut input = Vec::new();
    let read = io::stdin().take(MAX_LINE_BYTES as u64 + 1).read_to_end(&mut input);
    let event = String::from_utf8_lossy(&input);
    let passed = read.context("cannot read standard input").and_then(|_| {
        panic::catch_unwind(|| pass(&home, client, &event)).unwrap_or_else(|_| Err(anyhow!("it failed")))
    });
    let Err(error) = passed else { return ExitCode::SUCCESS };
    if blocks_on_failure(&event) {
        warn(&format!(
            "this is blocked, as it cannot be checked: {error:#}. The owner can run `creel status`."
        ));
        return BLOCKS.into();
    }
    warn(&format!("this was not recorded: {error:#}"));
    ExitCode::FAILURE
}

fn pass(home: &Home, client: String, event: &str) -> Result<()> {
    ensure!(event.len() <= MAX_LINE_BYTES, "it is larger than the limit of {} MiB", MAX_LINE_BYTES >> 20);
    let mut daemon = match Client::connect(home) {
        Ok(Some(daemon)) => daemon,
        // A sandbox hides the daemon, and binds the whole client as it does any program.
        _ if creel_sandbox::is_confined(process::id()) => return Ok(()),
        _ => control::start(home)?,
    };
    let environment = env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let fired = Fired { client, environment: environment.collect(), event: event.into() };
    let (mut answer, hold): (Value, _) = daemon.ask_patiently(&Request::Hook(fired.into()))?;
    if let Some(id) = hold.filter(|id| answer.to_string().contains(&format!("creel approve {id}"))) {
        answer["systemMessage"] =
            format!("Creel holds this call. Answer with /creel approve {id} or /creel deny {id}.").into();
    }
    if !answer.is_null() {
        write_json(&mut io::stdout(), &answer)?;
    }
    Ok(())
}
