//! `creel serve`

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use anyhow::{Context, Result, bail};
use creel_doors::hooks::Hooks;
use creel_doors::openclaw::Wiring;
use creel_doors::socket::{Client, Door, Listener};
use creel_guard::{Home, replace_file};

use crate::rest::Rest;
use crate::terminal::warn;

/// A daemon that is stopping, or a command that has the record open, lets go within this.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// Servers and helpers inherit it, and some programs go through every number below it.
const WANTED_FILES: u64 = 10_240;

pub(crate) fn serve(home: &Home, detach: bool) -> Result<()> {
    if detach {
        rustix::process::setsid().context("cannot leave the terminal's session")?;
    }
    creel_sandbox::share_heaps();
    creel_sandbox::claim_open_files(WANTED_FILES);
    let mut rest = Rest::new()?;
    let door = open(home)?;
    door.guard.recorder().keep_index()?;
    door.follow_listen();
    door.follow_devices();
    let (socket, pid_file) = (home.socket(), home.pid_file());
    replace_file(&pid_file, process::id().to_string().as_bytes())
        .with_context(|| format!("cannot write {}", pid_file.display()))?;
    let listener =
        Listener::bind(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    let inode = || fs::metadata(&socket).map(|socket| socket.ino()).ok();
    let own_inode = inode();
    warn(&format!("listening on {}", socket.display()));

    let (serving, fetching) = (door.clone(), door.clone());
    thread::spawn(move || listener.serve(&serving));
    let fetcher = thread::spawn(move || {
        loop {
            fetching.guard.refresh_lists();
            thread::park();
        }
    });

    let mut earlier = Vec::new();
    loop {
        rest.watch(&door.guard.places());
        if inode() != own_inode {
            break;
        }
        let mut events = keep_up(home, &door).unwrap_or_else(|error| vec![format!("{error:#}")]);
        events.extend(door.keep_devices().err().map(|error| format!("{error:#}")));
        events.extend(door.guard.keep_up_undo().err().map(|error| format!("undo: {error}")));
        events.extend(door.follow_hub().err().map(|error| format!("{error:#}")));
        events.iter().filter(|event| !earlier.contains(*event)).for_each(|event| warn(event));
        earlier = events;
        if door.guard.settings(|settings| !settings.deny_lists.is_empty()) {
            fetcher.thread().unpark();
        }
        creel_sandbox::release_free_memory();
        if !rest.wait() {
            door.close_devices();
            let _ = [&socket, &pid_file].map(fs::remove_file);
            door.stop_helpers();
            return Ok(door.guard.recorder().settle()?);
        }
    }
    door.close_devices();
    // Nobody could reach this daemon, and it would keep the next one from starting.
    let _ = door.guard.recorder().flush();
    bail!("{} was deleted or replaced, so the daemon stops", socket.display())
}

/// Gives what a person should know of.
fn keep_up(home: &Home, door: &Arc<Door>) -> Result<Vec<String>> {
    let (_, problem) = door.guard.rules()?;
    door.follow_notifiers();
    door.follow_servers();
    door.follow_helpers();
    door.follow_watch();
    // A failing index must not keep holds from expiring.
    let unscored =
        door.follow_behaviour().err().map(|error| format!("cannot update the agents' risks: {error}"));
    // Setup has the lock, and may be waiting for this daemon to stop.
    let Some(mut wiring) = Wiring::try_lock(home)? else { return Ok(Vec::new()) };
    let mut events = wiring.keep_up(door.guard.settings(|settings| settings.wire_new_clients));
    if let Some(binary) = wiring.binary() {
        let (wire_new, skipped) =
            door.guard.settings(|settings| (settings.wire_new_clients, settings.skip_clients.clone()));
        events.extend(Hooks::read(home).keep_up(binary, wire_new, &skipped));
    }
    door.guard.keep_up(wiring.site())?;
    door.follow_listen();
    events.extend(door.offer_servers(&mut wiring, false).err().map(|error| format!("{error:#}")));
    events.extend(problem.into_iter().chain(unscored));
    Ok(events)
}

/// Takes the record for this process.
pub(crate) fn open(home: &Home) -> Result<Arc<Door>> {
    let started = Instant::now();
    loop {
        match Door::open(home) {
            Err(creel_store::Error::Locked(_)) if Client::connect(home)?.is_some() => {
                bail!("a daemon is already running for {}; `creel stop` stops it", home.folder.display());
            }
            Err(creel_store::Error::Locked(_)) if started.elapsed() < LOCK_PATIENCE => {
                thread::sleep(Duration::from_millis(20))
            }
            opened => return Ok(opened?),
        }
    }
}
