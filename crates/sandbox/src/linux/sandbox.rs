//! One sandbox while it runs: its processes' system calls come here.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::{self, JoinHandle};

use creel_policy::confine::{Confinement, Denial, Grant, Wanted};
use parking_lot::Mutex;
use rustix::io::{Errno, Result};

use super::filter::SYS_FCHMODAT2;
use super::floor::Floor;
use super::metadata::{Change, Target};
use super::notify::{Listener, Reply, Request};
use super::processes::Status;
use super::programs::Detour;
use super::signals;
use super::supervisor::Supervisor;

pub(super) struct Sandbox {
    pub(super) supervisor: Arc<Supervisor>,
    pub(super) confinement: Arc<Confinement>,
    /// For a program that started apart: its name, and what it got.
    pub(super) granted: Option<(String, Grant)>,
    pub(super) listener: Listener,
    pub(super) floor: Mutex<Floor>,
    /// The next program to start is the one that this sandbox was made for.
    pub(super) awaits_own_program: AtomicBool,
    /// Processes that are turning into stand-ins.
    pub(super) detours: Mutex<HashMap<i32, Detour>>,
    /// Calls that may block, each with its thread.
    pub(super) blocked: Mutex<Vec<(Request, JoinHandle<()>)>>,
}

/// `ERESTARTSYS`: the kernel repeats the call or fails it, as the caller's handler asks.
const RESTART: Errno = Errno::from_raw_os_error(512);

impl Sandbox {
    pub(super) fn serve_one(self: &Arc<Self>) {
        let Some(request) = self.listener.receive() else { return };
        match self.handle(request) {
            Ok(Reply::Later(work)) => {
                let this = self.clone();
                let finish = move || {
                    signals::allow_interrupts();
                    this.listener.answer(
                        &request,
                        work().map_err(|errno| {
                            if errno == Errno::INTR && this.has_own_signal(&request) {
                                RESTART
                            } else {
                                errno
                            }
                        }),
                    );
                };
                match thread::Builder::new().spawn(finish) {
                    Ok(worker) => self.blocked.lock().push((request, worker)),
                    Err(_) => self.listener.answer(&request, Err(Errno::AGAIN)),
                }
            }
            reply => self.listener.answer(&request, reply),
        }
    }

    /// A signal for a whole process goes to its first thread, unless that blocks it.
    fn has_own_signal(&self, request: &Request) -> bool {
        Status::of(request.thread)
            .is_some_and(|status| status.is_signalled && status.process == request.thread)
    }

    /// Ends the work for callers that have died or have a signal to handle. Tells whether any is left.
    pub(super) fn tend_blocked(&self) -> bool {
        let mut blocked = self.blocked.lock();
        blocked.retain(|(_, worker)| !worker.is_finished());
        for (request, worker) in blocked.iter() {
            if !self.listener.is_waiting(request) || self.has_own_signal(request) {
                signals::interrupt(worker);
            }
        }
        !blocked.is_empty()
    }

    #[expect(non_upper_case_globals, reason = "the kernel's names for its calls")]
    fn handle(self: &Arc<Self>, request: Request) -> Result<Reply> {
        use libc::*;
        let (int, args) = (|index| request.int(index), request.args);
        let path = |index| request.path(index);
        let here = |index| Ok::<_, Errno>((AT_FDCWD, path(index)?));
        let at = |index: usize| Ok::<_, Errno>((int(index), path(index + 1)?));
        let change = |target, change| self.change(&request, target, change);
        let named = |flags| Ok::<_, Errno>(Target::Named(here(0)?, flags));
        let open = || Target::Open(int(0));
        let owner = |index: usize| Change::Owner(args[index] as u32, args[index + 1] as u32);
        match request.number {
            SYS_openat => self.open(&request, at(0)?, int(2), args[3] as u32),
            SYS_openat2 => self.open_with_limits(&request, at(0)?),
            SYS_mkdirat => self.make_folder(&request, at(0)?, args[2] as u32),
            SYS_mknodat => self.make_node(&request, at(0)?, args[2] as u32),
            SYS_unlinkat => self.remove(&request, at(0)?, int(2)),
            SYS_renameat => self.rename(&request, at(0)?, at(2)?, 0),
            SYS_renameat2 => self.rename(&request, at(0)?, at(2)?, args[4] as u32),
            SYS_linkat => self.link(&request, at(0)?, at(2)?, int(4)),
            SYS_symlinkat => self.make_symlink(&request, &path(0)?, at(1)?),

            SYS_fchmod => change(open(), Change::Mode(args[1] as u32)),
            SYS_fchmodat => change(Target::Named(at(0)?, 0), Change::Mode(args[2] as u32)),
            SYS_FCHMODAT2 => change(Target::Named(at(0)?, int(3)), Change::Mode(args[2] as u32)),
            SYS_fchown => change(open(), owner(1)),
            SYS_fchownat => change(Target::Named(at(0)?, int(4)), owner(2)),
            SYS_utimensat if args[1] == 0 => change(open(), Change::times(&request, args[2], 1)?),
            SYS_utimensat => change(Target::Named(at(0)?, int(3)), Change::times(&request, args[2], 1)?),
            SYS_truncate => change(named(0)?, Change::Length(args[1])),
            SYS_setxattr => change(named(0)?, Change::attribute(&request)?),
            SYS_lsetxattr => change(named(AT_SYMLINK_NOFOLLOW)?, Change::attribute(&request)?),
            SYS_fsetxattr => change(open(), Change::attribute(&request)?),
            SYS_removexattr => change(named(0)?, Change::NoAttribute(path(1)?)),
            SYS_lremovexattr => change(named(AT_SYMLINK_NOFOLLOW)?, Change::NoAttribute(path(1)?)),
            SYS_fremovexattr => change(open(), Change::NoAttribute(path(1)?)),

            SYS_socket => self.make_socket(&request),
            SYS_bind => self.bind(&request),
            SYS_listen => self.listen(&request),
            SYS_connect => self.connect(request),

            SYS_kill => self.signal(&request, int(0), int(1)),
            SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo => {
                self.reach_process(&request, int(0))
            }
            SYS_pidfd_send_signal => self.signal_by_descriptor(&request),
            SYS_prlimit64 if args[2] == 0 => Ok(Reply::Proceed),
            SYS_prlimit64 => self.reach_process(&request, int(0)),
            SYS_fcntl => self.reach_process(&request, int(2)),

            SYS_execve => self.start_program(request, here(0)?, 0),
            SYS_execveat => self.start_program(request, at(0)?, 1),
            SYS_ptrace => self.trace(&request, int(1)),
            SYS_process_vm_writev => self.trace(&request, int(0)),
            SYS_prctl => self.meet_stand_in(&request),

            #[cfg(target_arch = "x86_64")]
            older => match older {
                SYS_open => self.open(&request, here(0)?, int(1), args[2] as u32),
                SYS_creat => self.open(&request, here(0)?, O_CREAT | O_WRONLY | O_TRUNC, args[1] as u32),
                SYS_mkdir => self.make_folder(&request, here(0)?, args[1] as u32),
                SYS_mknod => self.make_node(&request, here(0)?, args[1] as u32),
                SYS_unlink => self.remove(&request, here(0)?, 0),
                SYS_rmdir => self.remove(&request, here(0)?, AT_REMOVEDIR),
                SYS_rename => self.rename(&request, here(0)?, here(1)?, 0),
                SYS_link => self.link(&request, here(0)?, here(1)?, 0),
                SYS_symlink => self.make_symlink(&request, &path(0)?, here(1)?),
                SYS_chmod => change(named(0)?, Change::Mode(args[1] as u32)),
                SYS_chown => change(named(0)?, owner(1)),
                SYS_lchown => change(named(AT_SYMLINK_NOFOLLOW)?, owner(1)),
                SYS_utime => change(named(0)?, Change::whole_seconds(&request, args[1])?),
                SYS_utimes => change(named(0)?, Change::times(&request, args[1], 1000)?),
                SYS_futimesat if args[1] == 0 => change(open(), Change::times(&request, args[2], 1000)?),
                SYS_futimesat => change(Target::Named(at(0)?, 0), Change::times(&request, args[2], 1000)?),
                _ => Err(Errno::NOSYS),
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => Err(Errno::NOSYS),
        }
    }

    /// Reports a denial, and gives the error for the caller.
    pub(super) fn deny(&self, wanted: Wanted, object: impl Into<String>) -> Errno {
        self.supervisor.report(Denial::new(wanted, object));
        if wanted == Wanted::Signal { Errno::PERM } else { Errno::ACCESS }
    }
}
