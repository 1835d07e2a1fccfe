//! Takes the connections to the daemon's socket.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::connection::{Connection, spawn};
use super::{Door, Response, with_address};
use crate::http::most_files;

/// Each has a thread.
const MAX_CONNECTIONS: usize = 2048;
/// A connection takes two. The rest are for judging and recording, which must never run short.
const DESCRIPTORS_PER_CONNECTION: usize = 5;

pub struct Listener(UnixListener);

impl Listener {
    /// The caller holds the record's lock, so a socket that is there is a dead daemon's.
    pub fn bind(socket: &Path) -> io::Result<Self> {
        let _ = fs::remove_file(socket);
        let listener = with_address(socket, |address| UnixListener::bind(address))?;
        fs::set_permissions(socket, Permissions::from_mode(0o600)).map(|()| Self(listener))
    }

    pub fn serve(self, door: &Arc<Door>) {
        let (most, open) = (MAX_CONNECTIONS.min(most_files() / DESCRIPTORS_PER_CONNECTION), Arc::new(()));
        let take = |mut stream: UnixStream| {
            if Arc::strong_count(&open) > most {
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
