//! The sandbox on Linux. Landlock is its floor: it allows the reads that are surely allowed, and no write. A
//! seccomp filter sends everything that Landlock cannot judge to a supervisor, which does it for the caller or
//! says why not. So the same rules hold with or without namespaces, and on every version of Landlock.
//!
//! ```text
//! front ── supervisor ─┬─ command ── … ── stand-in
//!                      └─ the stand-in's program, in a sandbox of its own
//! ```

mod ability;
mod addresses;
mod apart;
mod entries;
mod filter;
mod floor;
mod front;
mod gate;
mod git_settings;
mod kin;
mod limits;
mod masks;
mod metadata;
mod notify;
mod open;
mod passing;
mod processes;
mod programs;
mod repository;
mod resolve;
mod sandbox;
mod signals;
mod sockets;
mod spawn;
mod stand_in;
mod supervisor;
mod tcp_table;
mod umask;
mod unix;

use std::os::unix::net::UnixStream;
use std::sync::Arc;

pub use self::ability::probe;
pub(crate) use self::limits::stop_all;
pub(crate) use self::processes::birth;
pub use self::processes::{is_confined, is_supervisor};
pub use self::stand_in::{is_stand_in, stand_in};
pub use self::tcp_table::is_another_users;
use crate::{Ending, Error, Job, PASSED, Witness};

/// Where commands are told that their proxy is.
const PROXY_PORT: u16 = 39495;

/// Forks, so the calling process must have one thread. Its arguments cannot be read afterwards.
pub fn run(job: Job, witness: Arc<dyn Witness>) -> Result<Ending, Error> {
    let abi = ability::abi(&job.confinement)?;
    limits::ensure_enforceable(&job.confinement.limits)?;
    let (line, supervisors) = UnixStream::pair().map_err(Error::at("make a socket"))?;
    front::blank_arguments();
    // SAFETY: with one thread, the copy finds no lock taken.
    if notify::checked(unsafe { libc::fork() }).map_err(Error::at("start its supervisor"))? == 0 {
        drop(line);
        supervisor::run(job, witness, supervisors, abi);
        // SAFETY: it ends the copy without returning into the caller's code.
        unsafe { libc::_exit(0) }
    }
    drop(supervisors);
    // Freeing them would only copy pages that the supervisor shares.
    std::mem::forget((job, witness));
    front::wait(&line)
}
