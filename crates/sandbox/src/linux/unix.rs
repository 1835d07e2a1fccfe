//! Unix sockets. Those of the host lead out of the sandbox, unless listed; those of confined programs do not.

use std::sync::Arc;

use creel_effects::below;
use creel_policy::confine::{Children, Level, Wanted};
use rustix::fs::{FileType, Mode};
use rustix::io::{Errno, Result};
use rustix::net::{SendFlags, SocketAddrUnix};

use super::notify::{Reply, Request};
use super::processes;
use super::repository::Touch;
use super::sandbox::Sandbox;

/// The sticky bit, which means nothing on a socket. A confined program's sockets have it, and none can set it.
pub(super) const CONFINED_MARK: u32 = libc::S_ISVTX;

impl Sandbox {
    /// Landlock decides where a socket may be made.
    pub(super) fn bind_unix(&self, request: &Request, address: &[u8]) -> Result<Reply> {
        let Some(path) = path_of(address) else { return Ok(Reply::Proceed) };
        let place = request.locate(libc::AT_FDCWD, path, false)?;
        if place.stat.is_none() {
            self.ensure_writable(&place, Touch::Content)?;
        }
        // What `ssh` serves is its login.
        let is_shared = self.granted.as_ref().is_none_or(|(_, grant)| grant.children != Children::Kin);
        let socket = request.locate_open(request.int(0))?;
        if let Some(stat) =
            socket.stat.filter(|_| is_shared && socket.path.is_empty() && socket.is(FileType::Socket))
        {
            // The file gets the mode of the socket.
            rustix::fs::chmod(socket.pin()?.path(), Mode::from_raw_mode(stat.st_mode | CONFINED_MARK))?;
        }
        Ok(Reply::Proceed)
    }

    pub(super) fn connect_unix(self: &Arc<Self>, request: Request, address: &[u8]) -> Result<Reply> {
        let Some(path) = path_of(address) else {
            return self.connect_abstract(request, address.get(1..).ok_or(Errno::INVAL)?);
        };
        let place = request.locate(libc::AT_FDCWD, path, true)?;
        if let Some(host) =
            self.supervisor.gateway.clone().filter(|gateway| gateway.daemon_socket == place.path)
        {
            let (this, socket) = (self.clone(), self.socket_of(&request)?);
            return Ok(Reply::Later(Box::new(move || {
                let pinned = place.pin()?;
                rustix::net::connect(&socket.fd, &SocketAddrUnix::new(pinned.path())?)?;
                let greeted = rustix::net::send(&socket.fd, host.greeting.as_bytes(), SendFlags::NOSIGNAL)?;
                this.hand_over(
                    &request,
                    &socket,
                    if greeted == host.greeting.len() { Ok(()) } else { Err(Errno::MSGSIZE) },
                )
            })));
        }
        let pinned = place.pin()?;
        let mode = rustix::fs::fstat(&pinned.0)?.st_mode;
        if FileType::from_raw_mode(mode) != FileType::Socket {
            return Err(Errno::CONNREFUSED);
        }
        let (files, listed) = (&self.confinement.files, &self.confinement.sockets);
        let is_allowed = match files.level(&place.path) {
            Level::Write if mode & CONFINED_MARK != 0 => true,
            // Allowing all sockets does not allow those among credentials, nor Creel's.
            Level::Hidden => listed
                .plain
                .iter()
                .any(|entry| below(&place.path, entry).is_some() && files.level(entry) == Level::Hidden),
            _ => listed.cover(&place.path),
        };
        if !is_allowed {
            return Err(self.deny(Wanted::Socket, place.path));
        }
        self.finish(request, self.socket_of(&request)?, move |socket| {
            rustix::net::connect(socket, &SocketAddrUnix::new(pinned.path())?)
        })
    }

    fn connect_abstract(self: &Arc<Self>, request: Request, name: &[u8]) -> Result<Reply> {
        let shown = format!("@{}", String::from_utf8_lossy(name).replace('\0', "@"));
        if !self.confinement.sockets.plain.iter().any(|entry| *entry == shown || entry == "/") {
            let table = std::fs::read("/proc/net/unix").unwrap_or_default();
            let (table, ending) = (String::from_utf8_lossy(&table), format!(" {shown}"));
            // A listener is unconnected. A name with a line break in it could pose as a row, so all must agree.
            let rows = table
                .lines()
                .filter(|row| row.ends_with(&ending))
                .map(|row| row.split_whitespace().collect::<Vec<_>>());
            let servers: Vec<&str> =
                rows.filter(|row| row.len() > 7 && row[5] == "01").map(|row| row[6]).collect();
            if servers.is_empty() {
                return Err(Errno::CONNREFUSED);
            }
            if !servers.into_iter().all(processes::confined_one_holds) {
                return Err(self.deny(Wanted::Socket, shown));
            }
        }
        let address = SocketAddrUnix::new_abstract_name(name)?;
        self.finish(request, self.socket_of(&request)?, move |socket| rustix::net::connect(socket, &address))
    }
}

/// `None` for an abstract address.
fn path_of(address: &[u8]) -> Option<&[u8]> {
    address.split(|byte| *byte == 0).next().filter(|path| !path.is_empty())
}
