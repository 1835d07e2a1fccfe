//! Takes the connections to the daemon's socket.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::connection::{Connection, spawn};
use super::{Door, Response, with_address};

/// The most that macOS gives. Services often start with a tenth of it.
const WANTED_DESCRIPTORS: u64 = 10_240;
/// A connection takes two. The rest are for judging and recording, which must never run short.
const DESCRIPTORS_PER_CONNECTION: u64 = 5;

pub struct Listener(UnixListener);

impl Listener {
    /// The caller holds the record's lock, so a socket that is there is a dead daemon's.
    pub fn bind(socket: &Path) -> io::Result<Self> {
        let _ = fs::remove_file(socket);
        let listener = with_address(socket, |address| UnixListener::bind(address))?;
        fs::set_permissions(socket, Permissions::from_mode(0o600)).map(|()| Self(listener))
    }

    pub fn serve(self, door: &Arc<Door>) {
        let (most, open) = (claim_descriptors() / DESCRIPTORS_PER_CONNECTION, Arc::new(()));
        let take = |mut stream: UnixStream| {
            if Arc::strong_count(&open) as u64 > most {
                let why = format!("the daemon has {most} clients already; end the commands that hang");
                // The command line numbers each request 1.
                return writeln!(stream, "1 {}", serde_json::json!(Response::Error(why)));
            }
            let (door, counted) = (door.clone(), open.clone());
            spawn(move || {
                let _ = Connection::serve(door, &stream, None);
                drop(counted);
            })
        };
        for stream in self.0.incoming() {
            if stream.and_then(take).is_err() {
                // Out of descriptors or threads, for now.
                thread::sleep(Duration::from_millis(50));
            }
        }
    }
}

/// Gives how many this process may count on.
fn claim_descriptors() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(WANTED_DESCRIPTORS);
    let current = limit.current.unwrap_or(u64::MAX);
    let is_enough =
        current >= wanted || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok();
    if is_enough { wanted } else { current }
}
