//! Starts one process inside its sandbox. The supervisor has threads, so from the fork on nothing allocates.

use std::ffi::{CString, OsStr, OsString, c_char};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use rustix::fs::Mode;
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::Pid;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::masks::Masks;
use super::notify::checked;
use super::passing;
use super::processes::{MARK_LIMIT, Status, group_of, limit_of};
use crate::{Environment, Error};

/// What root keeps: its way with files, which Landlock bounds, and low ports.
const KEPT: CapabilitySet = CapabilitySet::DAC_OVERRIDE
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::NET_BIND_SERVICE);
const STEPS: [&str; 5] = [
    "set up the process",
    MOUNT_STEP,
    "enter the working folder",
    "apply Landlock",
    "install its seccomp filter",
];
pub(super) const MOUNT_STEP: &str = "cover hidden paths with mounts";

/// A process, but for its sandbox.
pub(super) struct Process {
    /// With none it only waits, which shows what a machine can do.
    pub(super) program: Option<OsString>,
    pub(super) argv: Vec<OsString>,
    pub(super) environment: Environment,
    pub(super) folder: Option<OsString>,
    /// Each with the number that it gets. With none, the supervisor's own are inherited.
    pub(super) files: Vec<(RawFd, OwnedFd)>,
    pub(super) manners: Manners,
}

/// What else a program would have inherited from the process that started it.
#[derive(Default)]
pub(super) struct Manners {
    pub(super) umask: u32,
    /// `None` is a session of its own.
    pub(super) group: Option<Pid>,
    ignored_signals: u64,
    niceness: Option<i32>,
    limits: Vec<(u32, libc::rlimit)>,
}

impl Manners {
    /// The rest is the supervisor's own.
    pub(super) fn new(umask: u32, group: Option<Pid>) -> Self {
        Self { umask, group, ..Self::default() }
    }

    pub(super) fn of(process: i32, ignored_signals: u64) -> rustix::io::Result<Self> {
        let resources = (0..16).filter(|resource| *resource != MARK_LIMIT);
        Ok(Self {
            umask: Status::of(process).ok_or(Errno::SRCH)?.umask,
            group: group_of(process).and_then(Pid::from_raw),
            ignored_signals,
            niceness: rustix::process::getpriority_process(Pid::from_raw(process)).ok(),
            limits: resources.filter_map(|resource| Some((resource, limit_of(process, resource)?))).collect(),
        })
    }

    /// What the kernel refuses is left as it is.
    fn adopt(&self) {
        match self.group {
            // The group may be in another session, and then its signals come by way of the stand-in.
            Some(group) => _ = rustix::process::setpgid(None, Some(group)),
            None => _ = rustix::process::setsid(),
        }
        super::signals::reset(self.ignored_signals);
        self.niceness.inspect(|niceness| _ = rustix::process::setpriority_process(None, *niceness));
        for (resource, limit) in &self.limits {
            // SAFETY: it reads one `rlimit`.
            unsafe { libc::setrlimit(*resource as _, limit) };
        }
    }
}

pub(super) struct Cage {
    pub(super) masks: Option<Masks>,
    pub(super) ruleset: OwnedFd,
    pub(super) filter: Vec<libc::sock_filter>,
}

pub(super) struct Started {
    pub(super) id: Pid,
    line: UnixStream,
}

/// A list of C strings with its null pointer at the end.
struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Process {
    pub(super) fn start(&self, mut cage: Option<Cage>) -> io::Result<Started> {
        let text = |text: &OsStr| CString::new(text.as_bytes());
        let program = self.program.as_deref().map(text).transpose()?;
        let folder = self.folder.as_deref().map(text).transpose()?;
        let argv = Strings::new(self.argv.iter().map(|word| word.as_bytes().to_vec()))?;
        let pairs =
            self.environment.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
        let environment = Strings::new(pairs)?;
        let complaint = format!(
            "creel: cannot run {:?}: ",
            self.argv.first().map(|name| name.to_string_lossy()).unwrap_or_default()
        );

        // Descriptors are moved out of each other's way before any takes its number.
        let free = self.files.iter().map(|(number, _)| number + 1).max().unwrap_or(0).max(3);
        let lift = |file: &OwnedFd| fcntl_dupfd_cloexec(file, free);
        let files = self
            .files
            .iter()
            .map(|(number, file)| Ok((*number, lift(file)?)))
            .collect::<io::Result<Vec<_>>>()?;
        let (line, theirs) = UnixStream::pair()?;
        let theirs = UnixStream::from(lift(&theirs.into())?);
        if let Some(cage) = &mut cage {
            cage.ruleset = lift(&cage.ruleset)?;
        }

        // SAFETY: the child makes only system calls on what is prepared above, and then execs or exits.
        if let Some(id) = Pid::from_raw(checked(unsafe { libc::fork() })?) {
            return Ok(Started { id, line });
        }
        drop(line);
        let code = match self.enter(&files, folder.as_ref(), cage.as_mut(), &theirs) {
            Err((step, errno)) => {
                let _ = passing::send(&theirs, &[step, errno.raw_os_error() as u8], &[]);
                126
            }
            Ok(()) => match &program {
                None => rustix::io::read(&theirs, &mut [0]).map_or(1, |_| 0),
                Some(program) => {
                    // SAFETY: both lists end in a null pointer, and their strings live on.
                    let failed = checked(unsafe {
                        libc::execve(program.as_ptr(), argv.pointers.as_ptr(), environment.pointers.as_ptr())
                    });
                    let (cause, code) = match failed {
                        Err(Errno::NOENT) => ("it was not found\n", 127),
                        Err(Errno::NOEXEC) => ("it is no program, and has no #! line\n", 126),
                        _ => ("it may not be run\n", 126),
                    };
                    let _ = [&complaint, cause]
                        .map(|text| rustix::io::write(rustix::stdio::stderr(), text.as_bytes()));
                    code
                }
            },
        };
        // SAFETY: it ends this copy of the process without running the supervisor's exit handlers.
        unsafe { libc::_exit(code) }
    }

    /// An error has the position of its step.
    fn enter(
        &self,
        files: &[(RawFd, OwnedFd)],
        folder: Option<&CString>,
        cage: Option<&mut Cage>,
        line: &UnixStream,
    ) -> Result<(), (u8, Errno)> {
        let at = |step: u8| move |errno| (step, errno);
        for (number, file) in files {
            // SAFETY: this process will use no descriptor that had the number before.
            checked(unsafe { libc::dup2(file.as_raw_fd(), *number) }).map_err(at(0))?;
        }
        self.manners.adopt();
        let Some(Cage { masks, ruleset, filter }) = cage else {
            rustix::process::umask(Mode::from_raw_mode(self.manners.umask));
            folder.map_or(Ok(()), |folder| rustix::process::chdir(&**folder)).map_err(at(2))?;
            return passing::send(line, &[], &[]).map_err(at(0));
        };
        masks.as_mut().map_or(Ok(()), Masks::mount).map_err(at(1))?;
        rustix::process::umask(Mode::from_raw_mode(self.manners.umask));
        // A folder that was entered before the mounts would lead underneath them.
        folder.map_or(Ok(()), |folder| rustix::process::chdir(&**folder)).map_err(at(2))?;
        drop_privileges().map_err(at(0))?;
        // SAFETY: it takes a descriptor and no flags.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
            .map_err(at(3))?;
        let listener = install(filter).map_err(at(4))?;
        passing::send(line, &[], &[listener.as_fd()]).map_err(at(0))
    }
}

impl Started {
    /// Waits until the process is in its sandbox, and gives the listener, if it has one.
    pub(super) fn entered(&self) -> Result<Option<OwnedFd>, Error> {
        let failed =
            |step: u8, cause| Error::Step { step: STEPS.get(usize::from(step)).unwrap_or(&STEPS[0]), cause };
        match passing::receive(&self.line).map_err(|cause| failed(0, cause))? {
            (report, _) if report.len() == 2 => {
                Err(failed(report[0], io::Error::from_raw_os_error(report[1].into())))
            }
            (_, mut files) => Ok(files.pop()),
        }
    }
}

fn drop_privileges() -> rustix::io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    let kept = rustix::thread::capabilities(None)?.permitted & KEPT;
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )
}

fn install(filter: &mut [libc::sock_filter]) -> rustix::io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // Otherwise kernels before 5.16 slow every filtered process down against speculative stores.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    let install = |flags: libc::c_ulong| {
        // SAFETY: `program` points to the filter, which the kernel copies.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
    };
    // From 5.19 on, a signal cannot make a caller repeat what the supervisor has done for it already.
    let listener =
        install(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(flags))?;
    // SAFETY: the kernel has just made this descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })
}

impl Strings {
    fn new(texts: impl Iterator<Item = Vec<u8>>) -> io::Result<Self> {
        let owned = texts.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            pointers: owned.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect(),
            _owned: owned,
        })
    }
}
