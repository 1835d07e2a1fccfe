//! What `/proc` tells of processes, and whose they are.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::process::Resource;

/// The names under which Creel's own processes run. A confined process that poses as one gains only that other calls cannot signal it.
pub(super) const FRONT: &str = "creel-run";
pub(super) const SUPERVISOR: &str = "creel-sandbox";
pub(super) const GATEWAY_SUPERVISOR: &str = "creel-gateway";
/// The limit on locks, which serves as a mark and is not to be passed on.
pub(super) const MARK_LIMIT: u32 = Resource::Locks as u32;
const MAX_GENERATIONS: usize = 1024;
const USUAL_FACTS_BYTES: usize = 2048;

pub(super) struct Status {
    pub(super) name: String,
    /// For a thread, its process.
    pub(super) process: i32,
    pub(super) parent: i32,
    pub(super) umask: u32,
    pub(super) memory_bytes: u64,
    pub(super) ignored_signals: u64,
    /// A signal waits for the thread's system call to end.
    pub(super) is_signalled: bool,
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
        let text = facts(format!("/proc/{id}/status"))?;
        let kilobytes = |name| field(&text, name)?.trim_end_matches(" kB").parse::<u64>().ok();
        let signals =
            |name| field(&text, name).and_then(|set| u64::from_str_radix(set, 16).ok()).unwrap_or(0);
        Some(Self {
            ignored_signals: signals("SigIgn"),
            is_signalled: (signals("SigPnd") | signals("ShdPnd")) & !signals("SigBlk") != 0,
            name: field(&text, "Name")?.to_owned(),
            process: field(&text, "Tgid")?.parse().ok()?,
            parent: field(&text, "PPid")?.parse().ok()?,
            umask: umask_in(&text),
            memory_bytes: ["RssAnon", "RssShmem", "VmSwap"].into_iter().filter_map(kilobytes).sum::<u64>()
                << 10,
        })
    }
}

/// `None` also for a process in no group, as the kernel's own are.
pub(super) fn group_of(id: i32) -> Option<i32> {
    // SAFETY: it takes no pointers.
    Some(unsafe { libc::getpgid(id) }).filter(|group| *group > 0)
}

pub(super) fn limit_of(id: i32, resource: u32) -> Option<libc::rlimit> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it sets nothing, and writes one `rlimit`.
    (unsafe { libc::prlimit(id, resource as _, std::ptr::null(), &mut limit) } == 0).then_some(limit)
}

/// A file of `/proc` that the kernel writes in one piece. A user's groups can make it long.
pub(super) fn facts(path: impl AsRef<Path>) -> Option<String> {
    let (file, mut bytes) = (fs::File::open(path).ok()?, vec![0; USUAL_FACTS_BYTES]);
    loop {
        match file.read_at(&mut bytes, 0).ok()? {
            length if length < bytes.len() => return Some(String::from_utf8_lossy(&bytes[..length]).into()),
            length => bytes.resize(2 * length, 0),
        }
    }
}

pub(super) fn descriptor_fact(process: i32, number: i32, name: &str) -> Option<String> {
    field(&facts(format!("/proc/{process}/fdinfo/{number}"))?, name).map(str::to_owned)
}

/// With none, it errs on the private side.
pub(super) fn umask_in(status: &str) -> u32 {
    field(status, "Umask").and_then(|mask| u32::from_str_radix(mask, 8).ok()).unwrap_or(0o077)
}

/// The value of a line such as `Pid: 12`.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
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

/// Whether `id` is the process of that thread, or lies below it.
pub(super) fn is_within(id: i32, thread: i32) -> bool {
    let lineage =
        std::iter::successors(Status::of(id), |status| Status::of(status.parent)).take(MAX_GENERATIONS);
    Status::of(thread)
        .is_some_and(|own| lineage.map(|status| status.process).any(|process| process == own.process))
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

/// When a call's supervisor started, in clock ticks since boot.
pub(crate) fn birth(process: u32) -> Option<String> {
    let stat = facts(format!("/proc/{process}/stat"))?;
    // Field 22 of proc(5), counted from the third.
    stat.split_once(&format!("({SUPERVISOR}) "))?.1.split(' ').nth(19).map(str::to_owned)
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
    any_confined_file(|_, _, found| found == link)
}

/// Whether a confined process has the other end of `/dev/pts/NUMBER`.
pub(super) fn confined_one_drives(terminal: &str) -> bool {
    any_confined_file(|process, number, found| {
        found.ends_with("/ptmx") && descriptor_fact(process, number, "tty-index").as_deref() == Some(terminal)
    })
}

/// `fits` gets a process, a descriptor of it, and where that leads.
fn any_confined_file(fits: impl Fn(i32, i32, &str) -> bool) -> bool {
    let holds = |process: &i32| {
        let target = |number| fs::read_link(format!("/proc/{process}/fd/{number}")).unwrap_or_default();
        numbered(&format!("/proc/{process}/fd"))
            .any(|number| fits(*process, number, &target(number).to_string_lossy()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_after_many_groups_is_found() {
        let status = tempfile::NamedTempFile::new().unwrap();
        fs::write(&status, format!("Groups:\t{}\nRssAnon:\t7 kB\n", "1234567890 ".repeat(1000))).unwrap();
        assert_eq!(field(&facts(&status).unwrap(), "RssAnon"), Some("7 kB"));
    }
}
