//! The daemon's Unix socket, which the plugin and the command line keep open and talk over.

mod client;
mod connection;
mod door;
mod listener;
mod protocol;
pub(crate) mod remote;
mod requests;
mod sandboxes;
mod status;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

pub use client::{Client, Progress};
pub use connection::{MAX_LINE_BYTES, STACK_BYTES, read_line};
pub use door::Door;
pub use listener::Listener;
pub use protocol::{Answered, DaemonStatus, Erasure, LoginLinks, Origin, Request};
pub(crate) use protocol::{Launching, Response, ensure_short};
pub(crate) use sandboxes::{Conclusion, Next};

/// macOS allows no longer address, and Linux four bytes more.
const MAX_ADDRESS_BYTES: usize = 103;

/// Binds or connects. A path too long for an address is reached through its open folder.
fn with_address<T>(socket: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (socket.parent(), socket.file_name()) {
        (Some(folder), Some(name))
            if socket.as_os_str().len() > MAX_ADDRESS_BYTES && cfg!(target_os = "linux") =>
        {
            let folder = File::open(folder)?;
            open(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        _ => open(socket),
    }
}
