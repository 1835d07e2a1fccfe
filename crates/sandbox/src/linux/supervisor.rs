//! The process above a call's sandboxes. It starts them, answers their system calls, and reaps what they leave.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use creel_policy::confine::{Children, Confinement, Denial, Grant, Route, Wanted};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions};

use super::filter::{self, Scope};
use super::floor::{Floor, Hiding};
use super::front::{self, Caller};
use super::gate::Gate;
use super::masks::Masks;
use super::notify::Listener;
use super::repository::Repositories;
use super::resolve::Place;
use super::sandbox::Sandbox;
use super::sockets::Replaced;
use super::spawn::{Cage, MOUNT_STEP, Manners, Process};
use super::umask::Umask;
use super::{PROXY_PORT, ability, limits, processes, signals, stand_in};
use crate::{Ending, Environment, Error, Gateway, Job, Witness, environment};

/// How often calls that block are looked after.
const TENDING: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

pub(super) struct Supervisor {
    /// The call's own sandbox.
    pub(super) base: Arc<Confinement>,
    /// The environment with nothing withheld.
    pub(super) owners: Environment,
    pub(super) witness: Arc<dyn Witness>,
    pub(super) gateway: Option<Gateway>,
    pub(super) repositories: Repositories,
    pub(super) gate: Gate,
    pub(super) replaced: Replaced,
    pub(super) umask: Umask,
    pub(super) abi: u8,
    root: Arc<Caller>,
    group_signal: Mutex<Option<(i32, Instant)>>,
    callers: Mutex<HashMap<Pid, Arc<Caller>>>,
    /// The files that the command was given to read and write, each with whether it may write it.
    given: Vec<((u64, u64), bool)>,
}

pub(super) enum Role {
    /// With whether the program is the call's shell.
    Call(bool),
    Granted {
        name: String,
        grant: Grant,
        prefix: Option<String>,
    },
    /// A child of a granted program, back in the call's sandbox.
    Returned,
    Unconfined,
}

/// Runs in a new process, until the command and all that it left behind have ended.
pub(super) fn run(job: Job, witness: Arc<dyn Witness>, line: UnixStream, abi: u8) {
    let Job { confinement, argv, environment, is_shell, gateway, starts_session } = job;
    signals::block_all();
    front::name_process(if gateway.is_some() {
        processes::GATEWAY_SUPERVISOR
    } else {
        processes::SUPERVISOR
    });
    // In a container the group may be one from outside, which has no number and is simply inherited.
    let group = processes::group_of(0).or(Some(i32::MAX)).and_then(Pid::from_raw);
    let process = Process {
        program: Some(find(argv.first().map_or(OsStr::new(""), OsString::as_os_str), &environment)),
        argv,
        environment: environment.clone(),
        folder: env::current_dir().ok().map(PathBuf::into_os_string),
        files: Vec::new(),
        manners: Manners::new(
            rustix::process::umask(Mode::empty()).bits(),
            group.filter(|_| !starts_session),
        ),
    };
    let streams = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()]
        .into_iter()
        .filter_map(|stream| {
            let (stat, flags) = (rustix::fs::fstat(stream).ok()?, rustix::fs::fcntl_getfl(stream).ok()?);
            Some(((stat.st_dev, stat.st_ino), flags.intersects(OFlags::WRONLY | OFlags::RDWR)))
        });
    let this = Arc::new(Supervisor {
        base: confinement.into(),
        owners: environment,
        witness,
        gateway,
        repositories: Repositories::default(),
        gate: Gate::default(),
        replaced: Replaced::default(),
        umask: Umask::default(),
        abi,
        root: Caller::new(line).into(),
        group_signal: Mutex::default(),
        callers: Mutex::default(),
        given: streams.collect(),
    });
    let root = this.root.clone();
    std::panic::set_hook(Box::new(move |fault| {
        root.fail(&Error::Reported(format!("the sandbox's supervisor has failed: {fault}")));
        processes::descendants(std::process::id() as i32)
            .into_iter()
            .for_each(|process| _ = signals::send(process, libc::SIGKILL));
        std::process::abort()
    }));
    // Orphans stay below it, since Yama lets a process read only its descendants.
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    let sandbox = match this.start(process, Role::Call(is_shell), &this.root) {
        Ok(sandbox) => sandbox,
        Err(error) => return this.root.fail(&error),
    };
    let hiding = sandbox.as_ref().map(|sandbox| sandbox.floor.lock().hiding);
    // It needs two for each of the command's connections, and the command has got its own limit by now.
    crate::claim_open_files(u64::MAX);
    let attending = this.clone();
    thread::spawn(move || attending.attend(&attending.root, sandbox));
    stand_in::close_all(stand_in::inherited());
    let _ = env::set_current_dir("/");
    this.witness.entered(&ability::enforced(abi, hiding == Some(Hiding::Mounts)));
    limits::watch(&this);
    this.reap();
}

impl Supervisor {
    /// `None` for a process that runs unconfined.
    pub(super) fn start(
        self: &Arc<Self>,
        mut process: Process,
        role: Role,
        caller: &Arc<Caller>,
    ) -> Result<Option<Arc<Sandbox>>, Error> {
        let (confinement, granted) = match &role {
            Role::Unconfined => return self.spawn(&process, None, caller).map(|_| None),
            Role::Call(_) => (self.base.clone(), None),
            Role::Returned => (self.base.with(&Grant::default(), None).into(), None),
            Role::Granted { name, grant, prefix } => {
                (self.base.with(grant, prefix.as_deref()).into(), Some((name.clone(), grant.clone())))
            }
        };
        let confinement: Arc<Confinement> = confinement;
        process.environment = self.confined(process.environment, &confinement);
        let sends_back = granted.as_ref().is_some_and(|(_, grant)| grant.children != Children::All);
        let filter = filter::program(Scope {
            is_filtered: confinement.network.is_filtered,
            has_grants: !confinement.apart.is_empty(),
        });
        // In a user namespace root's files seem to be nobody's, and `ssh` refuses its settings.
        let mut may_mount = confinement.uses_namespaces && !sends_back;
        let (listener, floor) = loop {
            let (floor, ruleset) = Floor::build(&confinement, self.abi, may_mount)
                .map_err(Error::at("make its Landlock rules"))?;
            let masks = (floor.hiding == Hiding::Mounts).then(|| Masks::new(&floor.masks));
            match self.spawn(&process, Some(Cage { masks, ruleset, filter: filter.clone() }), caller) {
                // Some systems give a namespace and then refuse its mounts, so only trying tells.
                Err(Error::Step { step, .. }) if step == MOUNT_STEP => may_mount = false,
                listener => {
                    break (listener?.ok_or(Error::Reported("the sandbox got no listener".into()))?, floor);
                }
            }
        };
        Ok(Some(Arc::new(Sandbox {
            supervisor: self.clone(),
            confinement,
            granted,
            listener: Listener::new(listener),
            floor: floor.into(),
            awaits_own_program: (!matches!(role, Role::Call(false))).into(),
            detours: Mutex::default(),
            blocked: Mutex::default(),
        })))
    }

    pub(super) fn confined(&self, environment: Environment, confinement: &Confinement) -> Environment {
        let port = confinement.network.proxy_ports.first().copied().unwrap_or(PROXY_PORT);
        environment::confined(environment, confinement, confinement.network.is_filtered.then_some(port))
    }

    fn spawn(
        &self,
        process: &Process,
        cage: Option<Cage>,
        caller: &Arc<Caller>,
    ) -> Result<Option<std::os::fd::OwnedFd>, Error> {
        // With the lock held, the process cannot be reaped before it is known.
        let mut callers = self.callers.lock();
        let started = process.start(cage).map_err(Error::at("start a process"))?;
        let listener = started.entered()?;
        *caller.running.lock() = Some(started.id);
        callers.insert(started.id, caller.clone());
        Ok(listener)
    }

    /// Serves one sandbox and its front, until both are gone.
    pub(super) fn attend(&self, caller: &Caller, mut sandbox: Option<Arc<Sandbox>>) {
        let (mut has_front, mut next_tending) = (true, None::<Instant>);
        while has_front || sandbox.is_some() {
            let listener = sandbox.as_ref().map(|sandbox| sandbox.listener.as_fd());
            let line = caller.line.as_fd();
            let mut waited =
                [listener.unwrap_or(line), line].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let range = usize::from(listener.is_none())..1 + usize::from(has_front);
            if poll(&mut waited[range], next_tending.map(|_| &TENDING)).is_err() {
                continue;
            }
            let [of_listener, of_front] = waited.map(|waited| waited.revents());
            if !of_front.is_empty() {
                has_front = caller.relay(|command, signal| self.has_got(command, signal));
            }
            match &sandbox {
                Some(sandbox) if of_listener.contains(PollFlags::IN) => sandbox.serve_one(),
                _ if of_listener.contains(PollFlags::HUP) => sandbox = None,
                _ => {}
            }
            let is_blocked = |sandbox: &Arc<Sandbox>| match next_tending {
                Some(due) if due <= Instant::now() => sandbox.tend_blocked(),
                _ => !sandbox.blocked.lock().is_empty(),
            };
            let next = || {
                next_tending
                    .filter(|due| *due > Instant::now())
                    .unwrap_or_else(|| Instant::now() + Duration::from_nanos(TENDING.tv_nsec as u64))
            };
            next_tending = sandbox.as_ref().is_some_and(is_blocked).then(next);
        }
    }

    /// Whether a signal that a front passes on went to the whole group, which the supervisor shares with the command.
    fn has_got(&self, command: Pid, signal: i32) -> bool {
        let mut latest = self.group_signal.lock();
        if signals::take_pending(signal) {
            *latest = Some((signal, Instant::now()));
        }
        let is_fresh = latest
            .is_some_and(|(latest, since)| latest == signal && since.elapsed() < Duration::from_millis(100));
        is_fresh && processes::group_of(command.as_raw_pid()) == processes::group_of(0)
    }

    fn reap(&self) {
        loop {
            let (id, status) = match rustix::process::wait(WaitOptions::empty()) {
                Ok(Some(ended)) => ended,
                Ok(None) | Err(Errno::INTR) => continue,
                Err(_) => return,
            };
            let Some(caller) = self.callers.lock().remove(&id) else { continue };
            *caller.running.lock() = None;
            let ending = status
                .terminating_signal()
                .map_or(Ending::Code(status.exit_status().unwrap_or(1) as u8), Ending::Signal);
            if Arc::ptr_eq(&caller, &self.root) {
                // What is left must not lose its supervisor when the front's group is killed.
                let _ = rustix::process::setpgid(None, None);
                self.witness.ended(ending).iter().for_each(|line| caller.show(line));
            }
            caller.end(ending);
        }
    }

    pub(super) fn report(&self, denial: Denial) {
        self.witness.denied(denial).inspect(|line| self.show(line));
    }

    /// Few programs show what a proxy says.
    pub(super) fn route(&self, host: &str, port: u16) -> Route {
        let route = self.witness.route(host, port);
        if let Route::Refused(why) = &route
            && self.witness.denied(Denial::new(Wanted::Host, host)).is_some()
        {
            self.show(why);
        }
        route
    }

    pub(super) fn show(&self, line: &str) {
        self.root.show(line);
    }

    /// Whether the file is one of the command's standard streams, which it may open again as `/dev/stdout`.
    pub(super) fn was_given(&self, place: &Place, to_write: bool) -> bool {
        self.given.iter().any(|(identity, writes)| {
            Some(*identity) == place.identity() && (*writes == to_write || place.is_device())
        })
    }
}

/// A name that is not found is left for `execve` to fail on.
fn find(name: &OsStr, environment: &Environment) -> OsString {
    if name.as_encoded_bytes().contains(&b'/') {
        return name.into();
    }
    let path = environment
        .get(OsStr::new("PATH"))
        .map_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"), OsString::as_os_str);
    let mut candidates = env::split_paths(path).map(|folder| folder.join(name));
    candidates
        .find(|file| rustix::fs::access(file, Access::EXEC_OK).is_ok() && file.is_file())
        .unwrap_or_default()
        .into()
}
