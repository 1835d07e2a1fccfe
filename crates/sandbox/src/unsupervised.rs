//! A system with no supervisor has no stand-ins, and cannot tell a confined process from another.

use std::ffi::OsString;

use crate::{Ending, Error};

pub fn is_confined(_: u32) -> bool {
    false
}

pub fn is_supervisor(_: u32) -> bool {
    false
}

pub fn is_stand_in() -> bool {
    false
}

pub fn stand_in(_: Vec<OsString>) -> Option<Result<Ending, Error>> {
    None
}

pub(crate) fn birth(process: u32) -> Option<String> {
    let listed = std::process::Command::new("/bin/ps")
        .args(["-o", "lstart=", "-p", &process.to_string()])
        .output()
        .ok()?;
    listed.status.success().then(|| String::from_utf8_lossy(&listed.stdout).into_owned())
}

/// The process passes the signal on to its command.
pub(crate) fn stop_all(process: u32) -> bool {
    use rustix::process::{Pid, Signal, kill_process};
    Pid::from_raw(process as i32).is_some_and(|process| kill_process(process, Signal::TERM).is_ok())
}

pub fn is_another_users(_client: u16, _server: u16) -> bool {
    false
}
