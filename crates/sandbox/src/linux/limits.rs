//! Limits on a call's memory, processes and time. An unprivileged user seldom has a control group, so they are watched.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use creel_policy::confine::{Denial, Limits, Wanted};

use super::processes::{Status, descendants};
use super::signals;
use super::supervisor::Supervisor;
use crate::Error;

/// One that is stuck in the kernel, or is root's, outlasts any number.
const MAX_ROUNDS: usize = 200;
const PERIOD: Duration = Duration::from_millis(50);

pub(super) fn ensure_enforceable(limits: &Limits) -> Result<(), Error> {
    if *limits == Limits::default() || std::fs::exists("/proc/thread-self/children").unwrap_or(false) {
        return Ok(());
    }
    Err(Error::Unenforceable(
        "limits on memory, processes or time: this kernel does not list a process's children".into(),
    ))
}

pub(super) fn watch(supervisor: &Arc<Supervisor>) {
    let (limits, started) = (supervisor.base.limits, Instant::now());
    if limits == Limits::default() {
        return;
    }
    let (supervisor, own) = (supervisor.clone(), std::process::id() as i32);
    thread::spawn(move || {
        let passed = loop {
            let only_times = limits.time.filter(|_| limits.memory.is_none() && limits.processes.is_none());
            thread::sleep(only_times.unwrap_or(PERIOD));
            if let Some(passed) = passed(&limits, &descendants(own), started.elapsed()) {
                break passed;
            }
        };
        supervisor.report(Denial::new(Wanted::More, passed));
        while stop_all(own as u32) {}
    });
}

/// Kills all that is below a supervisor, in rounds, since they may fork meanwhile. Tells whether there was anything.
pub(crate) fn stop_all(supervisor: u32) -> bool {
    let rounds =
        std::iter::repeat_with(|| descendants(supervisor as i32)).take_while(|left| !left.is_empty());
    let kill = |left: Vec<i32>| {
        left.into_iter().for_each(|process| _ = signals::send(process, libc::SIGKILL));
        thread::sleep(Duration::from_millis(1));
    };
    rounds.take(MAX_ROUNDS).map(kill).count() > 0
}

fn passed(limits: &Limits, processes: &[i32], elapsed: Duration) -> Option<String> {
    let memory = || {
        processes
            .iter()
            .filter_map(|process| Status::of(*process))
            .map(|status| status.memory_bytes)
            .sum::<u64>()
    };
    let of_time = limits.time.filter(|time| elapsed >= *time).map(|time| format!("{time:?}"));
    of_time
        .or_else(|| {
            limits
                .processes
                .filter(|most| processes.len() > *most as usize)
                .map(|most| format!("{most} processes"))
        })
        .or_else(|| {
            limits.memory.filter(|most| memory() > *most).map(|most| format!("{} MiB of memory", most >> 20))
        })
}
