//! Signals. A confined process reaches those of any sandbox, so that one call can stop another's server.

use std::fs;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;

use creel_policy::confine::Wanted;
use rustix::io::{Errno, Result};

use super::notify::{DONE, Reply, Request, checked};
use super::processes::{self, Kind, Status, group_of};
use super::sandbox::Sandbox;

/// Nothing else sends it to the supervisor.
const INTERRUPT: i32 = libc::SIGURG;

impl Sandbox {
    pub(super) fn signal(&self, request: &Request, target: i32, signal: i32) -> Result<Reply> {
        if target > 0 || target < 0 && has_own_ids(request) {
            return self.reach_process(request, target);
        }
        if target == -1 {
            return Err(self.deny(Wanted::Signal, "every process"));
        }
        // A group may hold the process that started Creel, and the caller may change its group meanwhile.
        let group = if target == 0 { group_of(request.thread) } else { target.checked_neg() };
        let members: Vec<i32> =
            processes::all().filter(|id| group.is_some() && group_of(*id) == group).collect();
        let reached: Vec<i32> = members
            .iter()
            .copied()
            .filter(|id| processes::kind(*id).is_some_and(|kind| self.may_signal(kind, *id)))
            .collect();
        reached.iter().for_each(|id| _ = send(*id, signal));
        match (members.first(), reached.is_empty()) {
            (None, _) => Err(Errno::SRCH),
            (Some(first), true) => Err(self.deny_signal(*first)),
            _ => Ok(DONE),
        }
    }

    /// For the calls that name one process by a number. `F_SETOWN` takes a group as a negative one.
    pub(super) fn reach_process(&self, request: &Request, target: i32) -> Result<Reply> {
        if target == 0
            || fs::exists(request.in_proc(format_args!("task/{target}"))).unwrap_or(false)
            || has_own_ids(request)
        {
            return Ok(Reply::Proceed);
        }
        match processes::kind(target) {
            None => Err(if target < 0 { Errno::PERM } else { Errno::SRCH }),
            Some(kind) if self.may_signal(kind, target) => Ok(Reply::Proceed),
            Some(_) => Err(self.deny_signal(target)),
        }
    }

    /// The descriptor could be swapped after a look, so the signal is sent from here.
    pub(super) fn signal_by_descriptor(&self, request: &Request) -> Result<Reply> {
        let target: i32 = request.descriptor_fact("Pid")?.parse().map_err(|_| Errno::BADF)?;
        match processes::kind(target).ok_or(Errno::SRCH)? {
            kind if self.may_signal(kind, target) => send(target, request.int(1)).map(|()| DONE),
            _ => Err(self.deny_signal(target)),
        }
    }

    fn may_signal(&self, kind: Kind, target: i32) -> bool {
        if self.confinement.is_cut_off {
            return kind == Kind::Confined && processes::is_within(target, std::process::id() as i32);
        }
        kind == Kind::Confined || kind == Kind::Other && self.confinement.signals_others
    }

    fn deny_signal(&self, target: i32) -> Errno {
        let name = Status::of(target).map(|status| status.name).unwrap_or_default();
        self.deny(Wanted::Signal, format!("process {target} ({name})"))
    }
}

/// In a namespace of its own, as a browser makes, a process can name only what is in there.
fn has_own_ids(request: &Request) -> bool {
    let namespace = |path: &str| fs::read_link(path).ok();
    namespace(&request.in_proc("ns/pid"))
        .zip(namespace("/proc/self/ns/pid"))
        .is_some_and(|(theirs, ours)| theirs != ours)
}

pub(super) fn send(process: i32, signal: i32) -> Result<()> {
    // SAFETY: it takes no pointers.
    checked(unsafe { libc::kill(process, signal) }).map(drop)
}

/// The supervisor must outlive what it supervises.
pub(super) fn block_all() {
    set_mask(libc::sigfillset);
}

/// Gives a new process the signals that a shell would. `ignored` has a bit for each.
pub(super) fn reset(ignored: u64) {
    for signal in 1..32 {
        let is_ignored = ignored >> (signal - 1) & 1 == 1;
        if is_ignored || [libc::SIGPIPE, INTERRUPT].contains(&signal) {
            // SAFETY: no handler is installed.
            unsafe { libc::signal(signal, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
        }
    }
    set_mask(libc::sigemptyset);
}

/// Lets [`interrupt`] end this thread's system calls.
pub(super) fn allow_interrupts() {
    extern "C" fn wake(_: i32) {}
    // SAFETY: all zeroes is a valid action and an empty set, and the handler does nothing.
    unsafe {
        let (mut action, mut set): (libc::sigaction, libc::sigset_t) = std::mem::zeroed();
        action.sa_sigaction = wake as *const () as usize;
        libc::sigaction(INTERRUPT, &action, std::ptr::null_mut());
        libc::sigaddset(&mut set, INTERRUPT);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
}

pub(super) fn interrupt(thread: &JoinHandle<()>) {
    // SAFETY: the handle keeps the thread's id valid.
    unsafe { libc::pthread_kill(thread.as_pthread_t(), INTERRUPT) };
}

/// Takes a blocked signal that waits for the supervisor itself, if there is one.
pub(super) fn take_pending(signal: i32) -> bool {
    // SAFETY: all zeroes is an empty set and no time to wait.
    unsafe {
        let (mut set, now): (libc::sigset_t, libc::timespec) = std::mem::zeroed();
        libc::sigaddset(&mut set, signal) == 0
            && libc::sigtimedwait(&set, std::ptr::null_mut(), &now) == signal
    }
}

fn set_mask(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> i32) {
    let mut set = std::mem::MaybeUninit::uninit();
    // SAFETY: `fill` initialises the set before it is read.
    unsafe {
        fill(set.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), std::ptr::null_mut());
    }
}
