//! Creel inside a sandbox, standing in for a program that runs outside it.

use std::env;
use std::ffi::OsString;
use std::os::fd::{BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};

use super::filter::ASK_SUPERVISOR;
use super::notify::checked;
use super::{front, passing, processes};
use crate::{Ending, Error};

pub(super) const PATH_START: &str = "/dev/fd/";

#[derive(Serialize, Deserialize)]
pub(super) struct Introduction {
    pub(super) argv: Vec<OsString>,
    pub(super) environment: Vec<(OsString, OsString)>,
    /// Of the descriptors that come with it.
    pub(super) numbers: Vec<RawFd>,
}

/// Whether a supervisor turned this process from another program into Creel.
pub fn is_stand_in() -> bool {
    rustix::param::linux_execfn().to_bytes().starts_with(PATH_START.as_bytes())
}

/// Has the supervisor run the program, and waits for it. `None` when no supervisor takes it.
/// `argv` counts only for a wrapped Gateway's launcher.
pub fn stand_in(argv: Vec<OsString>) -> Option<Result<Ending, Error>> {
    // SAFETY: it takes no pointers, and only a supervisor answers it, with a new descriptor.
    let line =
        unsafe { UnixStream::from_raw_fd(checked(libc::prctl(ASK_SUPERVISOR as i32, 0, 0, 0, 0)).ok()?) };
    let numbers: Vec<RawFd> = inherited().take(passing::MAX_FILES).collect();
    // SAFETY: they are open, and nothing here closes them before they are sent.
    let files: Vec<_> = numbers.iter().map(|number| unsafe { BorrowedFd::borrow_raw(*number) }).collect();
    let introduction = Introduction { argv, environment: env::vars_os().collect(), numbers: numbers.clone() };
    let sent = passing::send(&line, &serde_json::to_vec(&introduction).unwrap_or_default(), &files);
    // A pipe's other end must see the program close it.
    close_all(numbers.into_iter().filter(|number| *number != libc::STDERR_FILENO));
    Some(sent.map_err(Error::at("reach its supervisor")).and_then(|()| front::wait(&line)))
}

/// The descriptors that this process was started with.
pub(super) fn inherited() -> impl Iterator<Item = RawFd> {
    let all: Vec<RawFd> = processes::numbered("/proc/self/fd").collect();
    // SAFETY: it only asks for flags, and fails for a number that is not open.
    all.into_iter().filter(|number| unsafe { libc::fcntl(*number, libc::F_GETFD) } == 0)
}

/// The three standard numbers stay taken, by `/dev/null`.
pub(super) fn close_all(numbers: impl Iterator<Item = RawFd>) {
    let null = std::fs::File::options().read(true).write(true).open("/dev/null").ok();
    for number in numbers {
        // SAFETY: no value in this process owns an inherited descriptor.
        unsafe {
            match null.as_ref().filter(|_| number <= libc::STDERR_FILENO) {
                Some(null) => libc::dup2(std::os::fd::AsRawFd::as_raw_fd(null), number),
                None => libc::close(number),
            }
        };
    }
}
