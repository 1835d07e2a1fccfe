//! `creel setup`

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::process::{self, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use creel_doors::hooks::{Hooked, Hooks, skipped_clients};
use creel_doors::http::Token;
use creel_doors::openclaw::{Install, LOCATION_VARIABLES, TOKEN_NAME, Wiring, ensure_owner, on_path};
use creel_doors::service::Service;
use creel_doors::socket::{Client, DaemonStatus, Request};
use creel_doors::status::Status;
use creel_guard::Home;
use creel_policy::Call;

use crate::status::settled;
use crate::terminal::{say, warn, write_json};
use crate::{check, control};

/// A running Gateway takes this long at most to load a plugin that its config has gained.
const RELOAD_PATIENCE: Duration = Duration::from_secs(45);
/// Shown, never run.
const SAMPLES: [&str; 5] = [
    "git commit -m 'Stop running rm -rf /'",
    "rm -rf node_modules && npm ci",
    "cat ~/.ssh/id_ed25519",
    "timeout 60 git push origin main -f",
    "d=~; sh -c \"rm -rf $d\"",
];

/// With `json`, the steps go to standard error, and the status that they leave to standard output.
pub(crate) fn run(home: &Home, removes: bool, with_service: bool, json: bool) -> Result<ExitCode> {
    let out: &mut dyn Write = if json { &mut io::stderr() } else { &mut io::stdout() };
    let code = if removes { remove(home, out) } else { set_up(home, with_service, out) }?;
    if json {
        write_json(&mut io::stdout(), &Status::gather(home))?;
    }
    Ok(code)
}

fn set_up(home: &Home, with_service: bool, out: &mut dyn Write) -> Result<ExitCode> {
    // An agent may install its own guard, but not point one that is there at other rules.
    let has_hook = Hooks::read(home).found().iter().any(Hooked::has_hook);
    if has_hook || Wiring::read(home).found().iter().any(Install::has_plugin) {
        ensure_owner(home, Some(process::id()))?;
    }
    let binary = env::current_exe().context("cannot tell where this program is")?;
    home.create().with_context(|| format!("cannot create {}", home.folder.display()))?;
    let mut wiring = Wiring::lock(home)?;
    wiring.set_up(&binary)?;
    start_daemon(home, &binary, with_service, out)?;

    let (mut any_changed, mut any_failed) = (false, false);
    for install in wiring.found() {
        let state = install.state.display();

        match wiring.wire(&install, true) {
            Ok(changed) => {
                say!(
                    out => "OpenClaw in {state}: {}.",
                    if changed { "installed and enabled the plugin" } else { "already wired" }
                );

                any_changed |= changed;
            }
            Err(error) => {
                warn(&format!("cannot wire OpenClaw in {state}: {error:#}"));
                any_failed = true;
            }
        }
    }
    match (!wiring.found().is_empty()).then(|| creel_doors::dispatch::declare_openclaw(home)) {
        Some(Ok(true)) => {
            say!(out => "Declared OpenClaw as a helper. Try `creel dispatch openclaw 'Say hello'`.")
        }
        Some(Err(error)) => warn(&format!("cannot declare OpenClaw as a helper: {error:#}")),
        _ => {}
    }
    any_failed |= !wire_hooks(home, Some(&binary), out)?;
    drop(wiring);
    if !any_failed && let Err(error) = control::ask::<()>(home, Request::OfferServers) {
        warn(&format!("cannot give OpenClaw Creel's MCP servers: {error:#}"));
    }

    if any_changed && Status::gather(home).clients.iter().any(|client| client.awaits_check_in()) {
        say!(out => "Waiting for the running Gateway to load it…");
    }
    let status = settled(home, if any_changed { RELOAD_PATIENCE } else { Duration::from_secs(3) })?;
    if status.clients.is_empty() {
        introduce(home, out)?;
    }
    for note in &status.notes {
        say!(out => "Note: {note}");
    }
    for problem in &status.problems {
        say!(out => "PROBLEM: {problem}");
    }
    if any_failed || !status.problems.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    if !status.clients.is_empty() {
        let when =
            if status.clients.iter().all(|client| client.gateway.is_some() || client.coverage.is_some()) {
                "now"
            } else {
                "once its Gateway starts"
            };
        say!(
            out => "Every tool call is checked {when}. `creel log -f` shows them, and `creel holds` those that wait for you."
        );
    }
    Ok(ExitCode::SUCCESS)
}

/// With no `binary` it takes the hooks out. Tells whether all went well.
fn wire_hooks(home: &Home, binary: Option<&Path>, out: &mut dyn Write) -> Result<bool> {
    let (mut hooks, skipped, mut is_done) = (Hooks::read(home), skipped_clients(home), true);
    for hooked in hooks.found() {
        let (title, state) = (hooked.client.title, hooked.state.display());
        let binary = binary.filter(|_| !hooked.is_among(&skipped));
        let changed = match binary {
            Some(binary) => hooks.wire(&hooked, binary),
            None => hooks.unwire(&hooked),
        };
        match (changed, binary) {
            (Ok(true), Some(_)) => {
                say!(out => "{title} in {state}: added the hooks. Its commands are checked, but NOT CONFINED.")
            }
            (Ok(false), Some(_)) => say!(out => "{title} in {state}: already wired."),
            (Ok(true), None) => say!(out => "{title} in {state}: took out the hooks."),
            (Ok(false), None) => {}
            (Err(error), _) => {
                warn(&format!("cannot change the hooks of {title} in {state}: {error:#}"));
                is_done = false;
            }
        }
    }
    Ok(is_done)
}

fn start_daemon(home: &Home, binary: &Path, with_service: bool, out: &mut dyn Write) -> Result<()> {
    let service = Service::of(home);
    let mut is_new_service = false;
    if with_service && service.is_available() {
        match service.install(binary) {
            Ok(changed) => is_new_service = changed,
            Err(error) => {
                warn(&format!("installed no service, so the plugin will start the daemon: {error:#}"))
            }
        }
    }
    if is_new_service {
        say!(out => "Installed the service {}.", service.file().display());
    }
    let is_this_build = |mut client: Client| {
        client
            .ask::<DaemonStatus>(&Request::Status)
            .is_ok_and(|status| status.build == creel_doors::binary::build())
    };
    if !is_new_service && Client::connect(home)?.is_some_and(is_this_build) {
        say!(out => "The daemon is running.");
    } else {
        control::stop(home)?;
        control::start(home)?;
        say!(out => "Started the daemon. Its record is in {}.", home.folder.display());
    }
    Ok(())
}

fn introduce(home: &Home, out: &mut dyn Write) -> Result<()> {
    let is_installed = on_path().is_some();
    say!(
        out => "{}",
        if is_installed {
            "OpenClaw is installed, but has no state folder yet."
        } else {
            "Found no OpenClaw on this machine."
        }
    );
    for name in LOCATION_VARIABLES.into_iter().filter(|name| env::var_os(name).is_some()) {
        say!(out => "{name} is set, and nothing is there yet.");
    }
    // A broken settings file is among the problems that follow.
    let Ok(checker) = check::open(home) else { return Ok(()) };
    say!(out => "");
    say!(out => "What Creel would say to an agent (none of these was run):");
    for command in SAMPLES {
        let ruling =
            checker.decide(&Call::shell(command, &home.user.join("project").to_string_lossy())).ruling;
        say!(out => "  {:5}  {command:40}{}", ruling.verdict, ruling.rule);
    }
    say!(out => "");
    let first =
        if is_installed { "run `openclaw onboard`" } else { "install OpenClaw and run `openclaw onboard`" };
    say!(out => "Next: {first}, then `creel status`. Try a command of your own with `creel check 'COMMAND'`.");
    Ok(())
}

fn remove(home: &Home, out: &mut dyn Write) -> Result<ExitCode> {
    ensure_owner(home, Some(process::id()))?;
    let mut wiring = if home.folder.exists() { Wiring::lock(home)? } else { Wiring::read(home) };
    wiring.retire()?;
    let (installs, mut code) = (wiring.found(), ExitCode::SUCCESS);
    for install in &installs {
        match wiring.unwire(install) {
            Ok(true) => say!(out => "OpenClaw in {}: took out the plugin.", install.state.display()),
            Ok(false) => {}
            Err(error) => {
                warn(&format!("cannot take the plugin out of {}: {error:#}", install.state.display()));
                code = ExitCode::FAILURE;
            }
        }
    }
    if !wire_hooks(home, None, out)? {
        code = ExitCode::FAILURE;
    }
    drop(wiring);
    let tokens: Vec<Token> = control::ask_or_default(home, Request::Tokens)?;
    if tokens.iter().any(|token| token.name == TOKEN_NAME) {
        control::ask::<Token>(home, Request::RevokeToken { which: TOKEN_NAME.into(), by: "setup".into() })?;
    }

    // Until a running Gateway has let go of the plugin, its next call would start the daemon again.
    control::wait_for(RELOAD_PATIENCE, || {
        Ok((!Status::gather(home).clients.iter().any(|client| client.checked_in && client.gateway.is_some()))
            .then_some(()))
    })?;
    let service = Service::of(home);
    if service.is_installed() {
        service.remove()?;
        say!(out => "Removed the service {}.", service.file().display());
    }
    if control::stop(home)? {
        say!(out => "Stopped the daemon.");
    }
    say!(out => "Creel guards nothing now. Its record and settings stay in {}.", home.folder.display());
    Ok(code)
}
