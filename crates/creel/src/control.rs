//! Starting, stopping and asking the daemon.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{self, Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use creel_doors::openclaw::ensure_owner;
use creel_doors::service::{Service, passed_on};
use creel_doors::socket::{Client, Request};
use creel_guard::Home;
use rustix::process::{Pid, Signal, kill_process};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::daemon;
use crate::terminal::say;

const START_PATIENCE: Duration = Duration::from_secs(15);
const STOP_PATIENCE: Duration = Duration::from_secs(5);
const MAX_LOG_BYTES: u64 = 1 << 20;
/// Asks the daemon, or with none running does the work in this process.
pub(crate) fn ask<T: DeserializeOwned>(home: &Home, request: Request) -> Result<T> {
    if let Some(mut client) = Client::connect(home)? {
        return client.ask(&request);
    }
    creel_store::Reader::open(&home.folder)?;
    Ok(serde_json::from_value(daemon::open(home)?.handle(request, Some(process::id()))?)?)
}

/// For a listing, which is empty before there is a record.
pub(crate) fn ask_or_default<T: DeserializeOwned + Default>(home: &Home, request: Request) -> Result<T> {
    match ask(home, request) {
        Err(error) if matches!(error.downcast_ref(), Some(creel_store::Error::NoRecord(_))) => {
            Ok(T::default())
        }
        listed => listed,
    }
}

pub(crate) fn start(home: &Home) -> Result<Client> {
    if let Some(client) = Client::connect(home)? {
        return Ok(client);
    }
    let service = Service::of(home);
    // A service that fails says why only in its journal. The daemon started below says it here.
    if service.is_installed()
        && service.start().is_ok()
        && let Some(client) = wait_for(STOP_PATIENCE, || Client::connect(home))?
    {
        return Ok(client);
    }
    let (mut child, log_start) =
        spawn(home).with_context(|| format!("cannot start the daemon in {}", home.folder.display()))?;
    let client = wait_for(START_PATIENCE, || {
        let has_ended = child.try_wait()?.is_some();
        let client = Client::connect(home)?;
        if has_ended && client.is_none() {
            let log = fs::read(home.daemon_log()).unwrap_or_default();
            let said = String::from_utf8_lossy(log.get(log_start..).unwrap_or_default());
            bail!("the daemon did not start: {}", said.trim().trim_start_matches("creel: "));
        }
        Ok(client)
    })?;
    client.with_context(|| format!("the daemon is still starting; see {}", home.daemon_log().display()))
}

/// Also gives where its lines start in the log.
fn spawn(home: &Home) -> Result<(Child, usize)> {
    home.create()?;
    let log = File::options().create(true).append(true).mode(0o600).open(home.daemon_log())?;
    if log.metadata()?.len() > MAX_LOG_BYTES {
        log.set_len(0)?;
    }
    let log_start = log.metadata()?.len().try_into()?;
    let child = Command::new(creel_doors::binary::path())
        .args(["serve", "--detach"])
        .env_clear()
        .envs(passed_on(&["PATH", "TMPDIR", "TZ", "XDG_CONFIG_HOME"]))
        .envs([("HOME", &home.user), ("CREEL_HOME", &home.folder)])
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log)
        .spawn()?;
    Ok((child, log_start))
}

pub(crate) fn start_command(home: &Home) -> Result<()> {
    // One that hangs, or has just been killed, still takes a connection.
    match start(home)?.ask::<IgnoredAny>(&Request::Status) {
        Err(_) if Client::connect(home)?.is_none() => drop(start(home)?),
        answered => drop(answered?),
    }
    say!("The daemon is running.");
    Ok(())
}

pub(crate) fn stop_command(home: &Home) -> Result<()> {
    ensure_owner(home, Some(process::id()))?;
    say!("{}", if stop(home)? { "Stopped the daemon." } else { "The daemon is not running." });
    Ok(())
}

/// Tells whether one was running. Signals reach a daemon that no longer answers.
pub(crate) fn stop(home: &Home) -> Result<bool> {
    // The file is written before the socket is bound, so with the socket open it is this daemon's.
    let Some(client) = Client::connect(home)? else { return Ok(false) };
    let text = fs::read_to_string(home.pid_file()).unwrap_or_default();
    let pid = text.trim().parse().ok().filter(|pid| *pid > 1).and_then(Pid::from_raw);
    let pid = pid.with_context(|| {
        format!("{} is missing or damaged; end the `creel serve` process yourself", home.pid_file().display())
    })?;
    let mut has_ended = false;
    for signal in [Signal::TERM, Signal::KILL] {
        has_ended = has_ended || kill_process(pid, signal).is_err() || client.closes_within(STOP_PATIENCE);
    }
    ensure!(has_ended, "the daemon, process {}, does not end", text.trim());
    Ok(true)
}

/// Polls until `probe` gives something, or the time is up.
pub(crate) fn wait_for<T>(
    patience: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let started = Instant::now();
    loop {
        match probe()? {
            None if started.elapsed() < patience => thread::sleep(
                (started.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(200)),
            ),
            found => return Ok(found),
        }
    }
}

/// The name under which an answer is recorded.
pub(crate) fn user_name() -> String {
    env::var("USER")
        .or_else(|_| env::var("LOGNAME"))
        .unwrap_or_else(|_| format!("uid {}", rustix::process::getuid().as_raw()))
}
