//! The ways in which other programs start Creel in a command's place: as a stand-in, for OpenClaw's calls and
//! scheduled jobs, for a wrapped Gateway, and for an MCP server.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use creel_doors::launch::{Launcher, SERVER, Served, WITHIN, Wrap};
use creel_doors::socket::Origin;
use creel_effects::Launch;
use creel_guard::Home;
use creel_sandbox::{Environment, IN_SANDBOX, PASSED};
use serde::Deserialize;

use crate::control;
use crate::terminal::warn;

/// As shells have it for a command that may not be run.
const REFUSED: u8 = 126;
/// The plugin starts a command with this word, then [`Facts`] as JSON, then the command's own words.
const LAUNCH: &str = "launch";
const START: &str = "start";

#[derive(Deserialize)]
struct Facts {
    home: PathBuf,
    user: PathBuf,
    session: Option<String>,
    job: Option<Job>,
}

#[derive(Deserialize)]
struct Job {
    id: String,
    agent: Option<String>,
    workspace: String,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

/// `None` when Creel was started as itself.
pub(crate) fn intercept() -> Option<Result<ExitCode>> {
    let stand_in = |argv| creel_sandbox::stand_in(argv).map(|ended| ended?.imitate());
    if let Some(ended) = creel_sandbox::is_stand_in().then(|| stand_in(Vec::new())).flatten() {
        return Some(ended);
    }
    let first = env::args_os()
        .nth(1)
        .filter(|first| [WITHIN, LAUNCH, START, SERVER].iter().any(|word| first == *word))?;
    let args: Vec<OsString> = env::args_os().skip(1).collect();
    if first == WITHIN {
        return Some(within(&args[1..]));
    }
    if first == SERVER {
        return Some(server(&args[1..]));
    }
    // In a wrapped Gateway, neither a sandbox nor the daemon can be started from inside.
    if let Some(ended) = env::var_os(IN_SANDBOX).and_then(|_| stand_in(args.clone())) {
        return Some(ended);
    }
    (first == LAUNCH).then(|| launch(&args[1..], env::vars_os().collect(), None))
}

/// Outside a wrapped Gateway's sandbox, with what was asked for inside.
fn within(args: &[OsString]) -> Result<ExitCode> {
    let [wrap, word, rest @ ..] = args else { bail!("only a sandbox starts Creel so") };
    let wrap: Wrap =
        serde_json::from_slice(wrap.as_encoded_bytes()).context("only a sandbox starts Creel so")?;
    if word == START {
        return control::start(&Home { folder: wrap.folder, user: wrap.user }).map(|_| ExitCode::SUCCESS);
    }
    launch(rest, passed(), Some(wrap))
}

fn server(args: &[OsString]) -> Result<ExitCode> {
    const MISUSED: &str = "only the daemon starts Creel so; declare the server in creel.toml";
    let [served, words @ ..] = args else { bail!(MISUSED) };
    let Served { folder, user, workspace, declared } =
        serde_json::from_slice(served.as_encoded_bytes()).context(MISUSED)?;
    let command = Launch::of_words(words.iter().filter_map(|word| word.to_str())).command.to_string();
    let launcher = Launcher::new(Home { folder, user }, words.to_vec(), passed());
    start(launcher, Origin::Server { command, workspace, declared })
}

/// The command's variables, which come under other names so that none steers Creel itself.
fn passed() -> Environment {
    let own =
        |(name, value): (OsString, OsString)| Some((name.to_str()?.strip_prefix(PASSED)?.into(), value));
    env::vars_os().filter_map(own).collect()
}

fn launch(args: &[OsString], mut environment: Environment, wrap: Option<Wrap>) -> Result<ExitCode> {
    const MISUSED: &str = "only Creel's plugin starts it so; use `creel run`";
    let [facts, words @ ..] = args else { bail!(MISUSED) };
    let Facts { home, user, session, job } =
        serde_json::from_slice(facts.as_encoded_bytes()).context(MISUSED)?;
    let texts: Vec<_> = words.iter().map(|word| OsStr::to_string_lossy(word)).collect();
    let last = texts.last().context(MISUSED)?;
    let origin = match job {
        None => Origin::Shell { text: last.to_string(), session },
        Some(Job { id, agent, workspace, env: assigned }) => {
            // They are set only now, so that none steers Creel itself.
            environment.extend(assigned.iter().map(|(name, value)| (name.into(), value.into())));
            let command = Launch::of_words(texts.iter().map(|text| &**text)).command.to_string();
            Origin::Job { command, workspace, agent, id, assigned }
        }
    };
    let Wrap { folder, user, overlay } = wrap.unwrap_or(Wrap { folder: home, user, overlay: String::new() });
    let mut launcher = Launcher::new(Home { folder, user }, words.to_vec(), environment);
    (launcher.is_shell, launcher.overlay) = (matches!(origin, Origin::Shell { .. }), overlay);
    start(launcher, origin)
}

pub(crate) fn start(launcher: Launcher, origin: Origin) -> Result<ExitCode> {
    let on_hold = |id: &str| {
        warn(&format!(
            "This command waits for approval. `creel holds` tells why, and who can answer: usually `creel approve {id}`."
        ))
    };
    let daemon = control::start(&launcher.home)?;
    match launcher.run(daemon, origin, on_hold, warn)? {
        Ok(ending) => ending.imitate(),
        Err(why) => {
            warn(&why);
            Ok(REFUSED.into())
        }
    }
}
