//! `creel config`, and the hook that Fence's OpenClaw plugin starts.

use std::env;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use creel_doors::fence::hook::{self, workspace_for};
use creel_doors::fence::{self, Choice, Shown, Surroundings};
use creel_doors::openclaw::Wiring;
use creel_doors::socket::MAX_LINE_BYTES;
use creel_guard::{Checker, Home};

use crate::terminal::{say, visible, warn, write_json, write_json_text};

const HOOK_FLAG: &str = "--openclaw-pre-tool-use";

/// `None` unless the hook's flag is the first argument. It runs for every tool call, so it builds no parser.
pub(crate) fn hook() -> Option<Result<ExitCode>> {
    let mut arguments = env::args_os().skip(1);
    (arguments.next()? == HOOK_FLAG).then(|| answer_hook(&hook_choice(arguments)?))
}

fn hook_choice(arguments: impl Iterator<Item = OsString>) -> Result<Choice> {
    let mut arguments = arguments.map(|argument| argument.to_string_lossy().into_owned());
    let mut choice = Choice::Search;
    while let Some(argument) = arguments.next() {
        let (flag, value) =
            argument.split_once('=').map_or((&*argument, None), |(flag, value)| (flag, Some(value)));
        let of_value: fn(String) -> Choice = match flag {
            "--settings" | "-s" => |path| Choice::File(path.into()),
            "--template" | "-t" => Choice::Template,
            _ => bail!("{HOOK_FLAG} takes `--settings FILE` or `--template NAME`, and not `{argument}`"),
        };
        ensure!(choice == Choice::Search, "give {HOOK_FLAG} one `--settings` or one `--template`, not both");
        let value = value.map(str::to_owned).or_else(|| arguments.next()).filter(|value| !value.is_empty());
        choice = of_value(value.with_context(|| format!("`{flag}` needs a value"))?);
    }
    Ok(choice)
}

fn answer_hook(choice: &Choice) -> Result<ExitCode> {
    let mut input = Vec::new();
    io::stdin()
        .take(MAX_LINE_BYTES as u64 + 1)
        .read_to_end(&mut input)
        .context("cannot read standard input")?;
    ensure!(
        input.len() <= MAX_LINE_BYTES,
        "the call is longer than the limit of {} MiB; split it",
        MAX_LINE_BYTES >> 20
    );
    let answer = hook::answer(choice, &Home::find()?, &working_folder()?, &input)?;
    answer.warnings.iter().for_each(|warning| warn(warning));
    if let Some(denial) = answer.denial {
        write_json(&mut io::stdout(), &denial)?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn show(home: &Home, choice: &Choice, toml: bool, json: bool) -> Result<()> {
    let folder = working_folder()?;
    let workspace = workspace_for(home, &folder);
    let Shown { chain, merged, compiled } =
        fence::show(choice, Surroundings::new(home, &folder, &workspace))?;
    Checker::with_overlay(home, Wiring::read(home).site(), compiled.overlay.clone())?;
    if chain.is_empty() {
        warn(
            "no Fence settings here: `creel run` uses its own profile, and the hook allows no writes and no hosts",
        );
    }
    chain.iter().try_for_each(|line| writeln!(io::stderr(), "{}", visible(line)))?;
    compiled.warnings.iter().for_each(|warning| warn(warning));
    if toml {
        for line in compiled.overlay.lines() {
            say!("{line}");
        }
    } else if json {
        write_json(&mut io::stdout(), &merged)?;
    } else {
        format!("{merged:#}").lines().try_for_each(|line| write_json_text(&mut io::stdout(), line))?;
    }
    Ok(())
}

pub(crate) fn trust(home: &Home) -> Result<()> {
    let folder = working_folder()?;
    for file in fence::trust(Surroundings::new(home, &folder, &workspace_for(home, &folder)))? {
        say!("Trusted until it changes: {}", file.display());
    }
    Ok(())
}

fn working_folder() -> Result<PathBuf> {
    env::current_dir().context("cannot tell the working folder; change to one that exists")
}
