//! When the daemon's next round of upkeep is due. With nothing going on it rests, until a file changes.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use creel_effects::Places;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// How soon a busy daemon notices a damaged plugin, a new OpenClaw or an expired hold.
const BRISK: Duration = Duration::from_secs(2);
/// At rest, for what only the passing of time brings.
const SLOW: Duration = Duration::from_mins(1);
/// Each call changes the record, so this is also the time since the last one.
const RESTS_AFTER: Duration = Duration::from_secs(20);

pub(crate) struct Rest {
    signals: UnixStream,
    /// Readable after a change. Without it the daemon never rests.
    changes: Option<OwnedFd>,
    changed: Instant,
}

impl Rest {
    pub(crate) fn new() -> io::Result<Self> {
        let (signals, sender) = UnixStream::pair()?;
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
        }
        Ok(Self { signals, changes: None, changed: Instant::now() })
    }

    /// Comes before a round, so that no change during it goes unseen.
    pub(crate) fn watch(&mut self, places: &Places) {
        // It is slow to close, so it is opened after the socket, which a killed daemon then gives up first.
        self.changes = self.changes.take().or_else(watching::start);
        let mut events = [0; 4096];
        while self.changes.as_ref().is_some_and(|changes| rustix::io::read(changes, &mut events).is_ok()) {
            self.changed = Instant::now();
        }
        if !self.changes.as_ref().is_some_and(|changes| watching::add(changes, places)) {
            self.changed = Instant::now();
        }
    }

    /// Tells whether another round is due, and not a signal to stop.
    pub(crate) fn wait(&self) -> bool {
        let changes = self.changes.as_ref().filter(|_| self.changed.elapsed() > RESTS_AFTER);
        let mut awaited = vec![PollFd::new(&self.signals, PollFlags::IN)];
        awaited.extend(changes.map(|changes| PollFd::new(changes, PollFlags::IN)));
        let period = Timespec::try_from(if changes.is_some() { SLOW } else { BRISK }).ok();
        while poll(&mut awaited, period.as_ref()) == Err(rustix::io::Errno::INTR) {}
        awaited[0].revents().is_empty()
    }
}

#[cfg(target_os = "linux")]
mod watching {
    use std::path::PathBuf;

    use creel_doors::openclaw::{plugin_folder, profile_folders};
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    use rustix::io::Errno;

    use super::{OwnedFd, Places};

    pub(super) fn start() -> Option<OwnedFd> {
        inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()
    }

    /// Tells whether all is watched. A watch ends with its first event, so that calls do not pay for it.
    pub(super) fn add(changes: &OwnedFd, places: &Places) -> bool {
        let arrivals = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::MOVE_SELF;
        let edits =
            arrivals | WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::DELETE | WatchFlags::MOVE;
        let plugins = places.clients.iter().map(|state| plugin_folder(state.as_ref()));
        let own = ["", "/programs", "/profiles"].map(|folder| format!("{}{folder}", places.creel));
        let edited = plugins.chain(own.into_iter().chain(places.guarded.clone()).map(PathBuf::from));
        let edited = edited.map(|path| (path, edits));
        // A profile's folder counts as a client's only once it has a config.
        let filled = places.clients.iter().chain([&places.home]).map(PathBuf::from);
        let filled = filled.chain(profile_folders(places.home.as_ref())).map(|folder| (folder, arrivals));
        filled.chain(edited).all(|(path, events)| {
            let added = inotify::add_watch(changes, path, events | WatchFlags::ONESHOT);
            matches!(added, Ok(_) | Err(Errno::NOENT))
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod watching {
    use super::{OwnedFd, Places};

    pub(super) fn start() -> Option<OwnedFd> {
        None
    }

    pub(super) fn add(_: &OwnedFd, _: &Places) -> bool {
        false
    }
}
