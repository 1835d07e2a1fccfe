//! What `/proc` tells of processes, and whose they are.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;

/// The names under which Creel's own processes run. Only a confined process could pose as one, and would gain nothing.
pub(super) const FRONT: &str = "creel-run";
pub(super) const SUPERVISOR: &str = "creel-sandbox";
pub(super) const GATEWAY_SUPERVISOR: &str = "creel-gateway";
const MAX_GENERATIONS: usize = 1024;

pub(super) struct Status {
    pub(super) name: String,
    /// For a thread, its process.
    pub(super) process: i32,
    pub(super) parent: i32,
    pub(super) umask: u32,
    pub(super) memory_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// In this call's sandbox or another's, or the process that stands for one.
    Confined,
    Supervisor,
    /// The daemon, or a command of the owner's.
    Creel,
    Other,
}

impl Status {
    pub(super) fn of(id: i32) -> Option<Self> {
        let mut bytes = [0; 2048];
        let length = fs::File::open(format!("/proc/{id}/status")).ok()?.read(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes[..length]);
        let kilobytes = |name| field(&text, name)?.trim_end_matches(" kB").parse::<u64>().ok();
        Some(Self {
            name: field(&text, "Name")?.to_owned(),
            process: field(&text, "Tgid")?.parse().ok()?,
            parent: field(&text, "PPid")?.parse().ok()?,
            umask: field(&text, "Umask").and_then(|mask| u32::from_str_radix(mask, 8).ok()).unwrap_or(0o077),
            memory_bytes: ["RssAnon", "RssShmem", "VmSwap"].into_iter().filter_map(kilobytes).sum::<u64>()
                << 10,
        })
    }
}

/// The value of a line such as `Pid: 12`.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

/// `None` when there is no such process.
pub(super) fn kind(id: i32) -> Option<Kind> {
    let own = Status::of(Status::of(id)?.process)?;
    let program =
        |id: &str| fs::metadata(format!("/proc/{id}/exe")).ok().map(|file| (file.dev(), file.ino()));
    Some(match own.name.as_str() {
        SUPERVISOR | GATEWAY_SUPERVISOR => Kind::Supervisor,
        FRONT => Kind::Confined,
        "creel" => Kind::Creel,
        // A wrapped Gateway is not its calls' to signal.
        _ if supervisor_of(&own).is_some_and(|found| found.name == SUPERVISOR || is_self(found.process)) => {
            Kind::Confined
        }
        _ if program(&id.to_string()) == program("self") => Kind::Creel,
        _ => Kind::Other,
    })
}

/// Whether this process supervises the one with that id.
pub(super) fn is_own(id: i32) -> bool {
    Status::of(id)
        .filter(|own| !is_self(own.process))
        .and_then(|own| supervisor_of(&own))
        .is_some_and(|found| is_self(found.process))
}

fn supervisor_of(process: &Status) -> Option<Status> {
    std::iter::successors(Status::of(process.parent), |status| Status::of(status.parent))
        .take(MAX_GENERATIONS)
        .find(|status| [SUPERVISOR, GATEWAY_SUPERVISOR].contains(&status.name.as_str()))
}

fn is_self(process: i32) -> bool {
    process as u32 == std::process::id()
}

/// Whether the process supervises a sandbox, and so makes connections for what is in it.
pub fn is_supervisor(process: u32) -> bool {
    kind(process as i32) == Some(Kind::Supervisor)
}

/// Whether a call's sandbox started the process, even as one that runs unconfined.
pub fn is_confined(process: u32) -> bool {
    Status::of(process as i32)
        .and_then(|own| supervisor_of(&own))
        .is_some_and(|found| found.name == SUPERVISOR)
}

pub(super) fn all() -> impl Iterator<Item = i32> {
    numbered("/proc")
}

/// All that is below `process`.
pub(super) fn descendants(process: i32) -> Vec<i32> {
    let children = |process: i32| {
        let lists = numbered(&format!("/proc/{process}/task")).filter_map(move |thread| {
            fs::read_to_string(format!("/proc/{process}/task/{thread}/children")).ok()
        });
        lists.flat_map(|list| list.split_whitespace().filter_map(|id| id.parse().ok()).collect::<Vec<i32>>())
    };
    let mut found: Vec<i32> = children(process).collect();
    let mut next = 0;
    while let Some(process) = found.get(next).copied() {
        found.extend(children(process));
        next += 1;
    }
    found
}

/// Whether a confined process has the socket with this inode open.
pub(super) fn confined_one_holds(socket: &str) -> bool {
    let link = format!("socket:[{socket}]");
    let holds = |process: &i32| {
        numbered(&format!("/proc/{process}/fd")).any(|number| {
            fs::read_link(format!("/proc/{process}/fd/{number}"))
                .is_ok_and(|found| found.as_os_str() == link.as_str())
        })
    };
    let is_supervising = |id: &i32| {
        fs::read(format!("/proc/{id}/comm")).is_ok_and(|name| name.trim_ascii_end() == SUPERVISOR.as_bytes())
    };
    descendants(std::process::id() as i32).iter().any(holds)
        || all().filter(is_supervising).flat_map(descendants).any(|process| holds(&process))
}

pub(super) fn numbered(folder: &str) -> impl Iterator<Item = i32> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
