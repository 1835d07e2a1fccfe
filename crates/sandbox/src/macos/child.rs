//! Waits for the command, passes signals on to it, and ends it when its time is up.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::Ending;

/// With none, its time is up and it still runs. `signals` must also bring `SIGCHLD`.
pub(super) fn wait(
    child: &mut Child,
    signals: &Receiver<Signal>,
    time: Option<Duration>,
) -> io::Result<Option<Ending>> {
    let start = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(ending(status)));
        }
        match signals.recv_timeout(time.unwrap_or(Duration::MAX).saturating_sub(start.elapsed())) {
            Ok(Signal::CHILD) => {}
            // It has not been waited for, so the id is still its own.
            Ok(signal) => drop(kill_process(Pid::from_child(child), signal)),
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(gone @ RecvTimeoutError::Disconnected) => return Err(io::Error::other(gone)),
        }
    }
}

/// Kills it with all below it. It has no group of its own, which would cut it off from the terminal.
pub(super) fn end(child: &mut Child, children_of: impl Fn(Pid) -> Vec<Pid>) -> io::Result<Ending> {
    let mut family = vec![Pid::from_child(child)];
    let mut next = 0;
    while let Some(&parent) = family.get(next) {
        // A stopped process starts no more children, and frees no child's id.
        if kill_process(parent, Signal::STOP).is_ok() {
            family.extend(children_of(parent));
        }
        next += 1;
    }
    for process in family.into_iter().rev() {
        let _ = kill_process(process, Signal::KILL);
    }
    child.wait().map(ending)
}

fn ending(status: ExitStatus) -> Ending {
    status.signal().map_or(Ending::Code(status.code().unwrap_or(1) as u8), Ending::Signal)
}
