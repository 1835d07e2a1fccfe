//! The folders that give a path its meaning.

use serde::{Deserialize, Serialize};

use super::resolve::below;
use crate::hole;

/// The machine's landmarks. All are absolute and free of links.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Places {
    pub home: String,
    pub temp: Vec<String>,
    /// Creel's state folder.
    pub creel: String,
    /// The state folders of the guarded clients.
    pub clients: Vec<String>,
    /// Other files that keep the guard on: its binary, its service, a client's settings.
    pub guarded: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Workspace,
    Temp,
    /// Where tools keep what they can fetch again.
    Cache,
    /// `/dev/null`, a terminal or a descriptor.
    Stream,
    Outside,
    /// On another machine.
    Remote,
    /// The start of the path is not known.
    Unresolved,
}

pub(super) const SYSTEM_FOLDERS: [&str; 27] = [
    "/Applications",
    "/Library",
    "/System",
    "/Users",
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/home",
    "/lib",
    "/lib64",
    "/opt",
    "/private",
    "/private/etc",
    "/private/var",
    "/proc",
    "/root",
    "/sbin",
    "/srv",
    "/sys",
    "/usr",
    "/usr/bin",
    "/usr/lib",
    "/usr/local",
    "/usr/sbin",
    "/var",
    "/var/lib",
];
const CACHES: [&str; 2] = [".cache", "Library/Caches"];
const STREAMS: [&str; 11] =
    ["null", "zero", "full", "random", "urandom", "stdin", "stdout", "stderr", "tty", "fd", "pts"];

impl Places {
    /// Below a client's state folder: what chats bring and take. Skills put their results beside it.
    pub const CLIENT_MEDIA: &str = "media";

    /// The innermost landmark decides, so a home inside a temp folder is still home.
    pub(super) fn zone(&self, path: &str, workspace: &str) -> Zone {
        if path.starts_with(hole::is_open) {
            return Zone::Unresolved;
        }
        if is_stream(path) {
            return Zone::Stream;
        }
        let cached =
            below(path, &self.home).is_some_and(|rest| CACHES.iter().any(|c| below(rest, c).is_some()));
        let home = (self.home.as_str(), if cached { Zone::Cache } else { Zone::Outside });
        let system = SYSTEM_FOLDERS.into_iter().map(|folder| (folder, Zone::Outside));
        let clients = self.clients.iter().map(|folder| {
            let is_media = below(path, folder).is_some_and(|rest| below(rest, Self::CLIENT_MEDIA).is_some());
            (folder.as_str(), if is_media { Zone::Cache } else { Zone::Outside })
        });
        let temp = self.temp.iter().map(|folder| (folder.as_str(), Zone::Temp));
        // Of equal landmarks the last wins.
        let landmarks = temp.chain(system).chain(clients).chain([home, (workspace, Zone::Workspace)]);
        let holding = landmarks.filter(|(folder, _)| below(path, folder).is_some());
        holding.max_by_key(|(folder, _)| folder.len()).map_or(Zone::Outside, |(_, zone)| zone)
    }
}

pub(super) fn is_stream(path: &str) -> bool {
    let device = below(path, "/dev").and_then(|rest| rest.split('/').next());
    device.is_some_and(|name| STREAMS.contains(&name)) || below(path, "/proc/self/fd").is_some()
}
