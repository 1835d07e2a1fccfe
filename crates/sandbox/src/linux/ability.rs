//! What this machine can enforce, found by trying.

use creel_policy::confine::{Confinement, Enforced};

use super::filter::{self, Scope};
use super::floor::{Floor, SEES_SOCKETS, landlock_abi};
use super::masks::Masks;
use super::notify::read_memory;
use super::spawn::{Cage, Manners, Process};
use crate::{Environment, Error};

/// It heeds the confinement's say on namespaces and Landlock's version.
pub fn probe(confinement: &Confinement) -> Result<Enforced, Error> {
    let abi = abi(confinement)?;
    // A listener can hand a file over in one step from this release on.
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    if release.split(['.', '-']).map_while(|part| part.parse().ok()).take(2).collect::<Vec<u32>>()
        < vec![5, 14]
    {
        return Err(Error::Unable(format!("Linux {release} is older than 5.14")));
    }
    try_once(confinement, abi, None).map_err(|error| Error::Unable(error.to_string()))?;
    let mounts = confinement.uses_namespaces
        && try_once(confinement, abi, Some(Masks::new(&[("/dev/pts".into(), false)]))).is_ok();
    Ok(enforced(abi, mounts))
}

pub(super) fn abi(confinement: &Confinement) -> Result<u8, Error> {
    let fix =
        "its kernel has no Landlock; it needs Linux 5.14 or later, with `landlock` in the `lsm=` boot option";
    landlock_abi(confinement.max_landlock_abi).ok_or_else(|| Error::Unable(fix.into()))
}

pub(super) fn enforced(abi: u8, mounts: bool) -> Enforced {
    let mut means = vec![format!("Landlock ABI {abi}"), "seccomp supervisor".to_owned()];
    means.extend(mounts.then(|| "mount namespace".to_owned()));
    let unreached = match abi {
        ..6 => "a Unix socket",
        6..SEES_SOCKETS => "a Unix socket with a path",
        _ => "a Unix socket below a writable folder",
    };
    let gaps = vec![
        format!("datagrams that are sent to {unreached} without connecting"),
        "listing the names in a hidden folder".into(),
    ];
    Enforced { means, gaps }
}

fn try_once(confinement: &Confinement, abi: u8, masks: Option<Masks>) -> Result<(), Error> {
    let (_, ruleset) = Floor::build(confinement, abi, false).map_err(Error::at("make its Landlock rules"))?;
    let filter = filter::program(Scope::WIDEST);
    let process = Process {
        program: None,
        argv: Vec::new(),
        environment: Environment::new(),
        folder: None,
        files: Vec::new(),
        manners: Manners::default(),
    };
    let started =
        process.start(Some(Cage { masks, ruleset, filter })).map_err(Error::at("start a process"))?;
    // The copy has this variable where the original does.
    let read = || read_memory(started.id.as_raw_pid(), (&raw const abi) as u64, &mut [0]);
    let tried = started.entered().and_then(|_| {
        read().map_err(Error::at("read the arguments of a system call (see `kernel.yama.ptrace_scope`)"))
    });
    let _ = rustix::process::kill_process(started.id, rustix::process::Signal::KILL);
    let _ = rustix::process::waitpid(Some(started.id), rustix::process::WaitOptions::empty());
    tried
}
