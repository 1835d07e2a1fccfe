//! `creel notify test`

use std::io;
use std::process::{self, ExitCode};

use anyhow::{Result, ensure};
use creel_doors::notify::{self, NotifierStatus};
use creel_doors::openclaw::ensure_owner;
use creel_doors::socket::{Client, Request};
use creel_guard::Home;
use creel_policy::NotifySettings;

use crate::check;
use crate::terminal::{say, warn, write_json};

pub(crate) fn test(home: &Home, name: Option<String>, json: bool) -> Result<ExitCode> {
    ensure_owner(home, Some(process::id()))?;
    let checker = check::open(home)?;
    let settings = checker.settings();
    let names: Vec<&str> = settings.notifiers.iter().map(NotifySettings::name).collect();
    ensure!(
        !names.is_empty(),
        "there is no notifier; add a `[[notify]]` table with `service` set to ntfy, pushover, slack or webhook to {}",
        home.settings().display()
    );
    if let Some(name) = name.as_deref() {
        ensure!(names.contains(&name), "no notifier is called `{name}`; use one of: {}", names.join(", "));
    }
    // The daemon may have another proxy or other certificates than this terminal, and it is what will send.
    let tested: Vec<NotifierStatus> = match Client::connect(home)? {
        Some(mut daemon) => daemon.ask(&Request::TestNotifiers(name))?,
        None => notify::test(home, &settings.notifiers, name.as_deref(), settings.public_url.as_deref()),
    };
    for status @ NotifierStatus { name, problem, .. } in &tested {
        match problem {
            _ if json => write_json(&mut io::stdout(), status)?,
            Some(problem) => say!("{name}: FAILED: {problem}"),
            None => say!("{name}: sent"),
        }
    }
    if settings.public_url.is_none() && settings.listen.ip().is_loopback() {
        warn("links will open only on this machine; for a phone, set `public-url` in creel.toml");
    }
    Ok(if tested.iter().all(|status| status.problem.is_none()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
