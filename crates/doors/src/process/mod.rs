//! Other processes: what the system tells of them, and ending them.

pub(crate) mod piped;

use std::fs;
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process};

pub(crate) fn is_alive(pid: u32) -> bool {
    let is_zombie = stat_field(pid, 3).is_some_and(|state| state == "Z");
    !is_zombie
        && i32::try_from(pid).ok().and_then(Pid::from_raw).is_some_and(|pid| test_kill_process(pid).is_ok())
}

/// In clock ticks since boot. It tells a process from a later one with the same id.
pub(crate) fn start_time(pid: u32) -> Option<u64> {
    stat_field(pid, 22)?.parse().ok()
}

/// The process, then its parent, and so on.
pub(crate) fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |pid| stat_field(*pid, 4)?.parse().ok().filter(|parent| *parent > 0))
        .take(256)
}

/// Those of its first thread.
pub(crate) fn children(pid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    list.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// All that is below it, also what has left its group.
pub(crate) fn descendants(pid: u32) -> Vec<u32> {
    let all = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    all.filter(|other| lineage(*other).skip(1).any(|above| above == pid)).collect()
}

/// Ends the group that `leader` made, and the `others`.
pub(crate) fn kill_all(leader: u32, others: &[u32]) {
    let pid = |id: &u32| i32::try_from(*id).ok().and_then(Pid::from_raw);
    pid(&leader).into_iter().for_each(|leader| _ = kill_process_group(leader, Signal::KILL));
    others.iter().filter_map(pid).for_each(|other| _ = kill_process(other, Signal::KILL));
}

pub(crate) fn started_with(pid: u32, assignment: &str) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|byte| *byte == 0).any(|given| given == assignment.as_bytes())
}

pub(crate) fn last_argument(pid: u32) -> String {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').next_back().unwrap_or_default().into()
}

#[cfg(target_os = "linux")]
pub(crate) fn peer(stream: &UnixStream) -> Option<u32> {
    rustix::net::sockopt::socket_peercred(stream).ok()?.pid.as_raw_pid().try_into().ok()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn peer(_: &UnixStream) -> Option<u32> {
    None
}

/// Fields are numbered as in proc(5). The second, the name, may hold spaces.
fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    Some(String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(number - 3)?.to_owned())
}

/// Words that follow a program's name, with the fix.
pub(crate) fn cannot_start(program: &std::ffi::OsStr, error: &std::io::Error) -> String {
    let fix = match error.kind() {
        std::io::ErrorKind::PermissionDenied => "run `chmod +x` on it",
        _ if std::path::Path::new(program).is_file() => {
            "check its first line, which must name a program, and end without a carriage return"
        }
        _ if program.as_encoded_bytes().contains(&b' ') => "give the program and each of its arguments apart",
        _ => "install it, or give its full path",
    };
    format!("cannot be started: {error}; {fix}")
}
