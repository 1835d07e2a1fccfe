//! Making sockets and connecting them. The supervisor connects for the caller, since a second thread
//! could swap the socket or the address under a call that was only looked at.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use creel_policy::confine::{Route, Wanted};
use parking_lot::Mutex;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::addresses::{Way, family, internet_address, way};
use super::notify::{DONE, Reply, Request, checked};
use super::processes;
use super::sandbox::Sandbox;
use super::tcp_table::{listener_on, tcp_row};

const MAX_ADDRESS_BYTES: usize = size_of::<libc::sockaddr_storage>();

/// A socket to connect for the caller.
pub(super) struct Socket {
    pub(super) fd: OwnedFd,
    /// It is a new one, which then takes the place of the caller's. With whether that closes on exec.
    replaces: Option<bool>,
}

/// The inodes of the latest sockets that took a caller's place. Some programs connect again to learn how that went.
#[derive(Default)]
pub(super) struct Replaced(Mutex<VecDeque<u64>>);

impl Sandbox {
    /// Under a filtered network. A socket that is tied to the loopback device cannot be untied.
    pub(super) fn make_socket(&self, request: &Request) -> Result<Reply> {
        let (family, flags) = (request.int(0), libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
        let kind = request.int(1) & !flags;
        if ![libc::AF_INET, libc::AF_INET6].contains(&family) {
            return Err(Errno::AFNOSUPPORT);
        }
        if !matches!(
            (kind, request.int(2)),
            (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) | (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP)
        ) {
            return Err(Errno::PROTONOSUPPORT);
        }
        let file = self.new_socket(family, request.int(1))?;
        if kind == libc::SOCK_DGRAM {
            // It still lists the interfaces, but cannot send, not even to a local name server.
            let _ = rustix::net::shutdown(&file, rustix::net::Shutdown::Write);
        }
        Ok(Reply::File { file, closes_on_exec: request.int(1) & libc::SOCK_CLOEXEC != 0 })
    }

    fn new_socket(&self, family: i32, kind: i32) -> Result<OwnedFd> {
        // SAFETY: it takes no pointers, and a descriptor that it gives is new.
        let socket =
            unsafe { OwnedFd::from_raw_fd(checked(libc::socket(family, kind | libc::SOCK_CLOEXEC, 0))?) };
        if self.confinement.network.is_filtered && family != libc::AF_UNIX {
            // SAFETY: the name is as long as is stated.
            checked(unsafe {
                libc::setsockopt(
                    socket.as_raw_fd(),
                    libc::SOL_SOCKET,
                    libc::SO_BINDTODEVICE,
                    c"lo".as_ptr().cast(),
                    3,
                )
            })?;
        }
        Ok(socket)
    }

    pub(super) fn bind(&self, request: &Request) -> Result<Reply> {
        let address = request.address()?;
        if family(&address) == libc::AF_UNIX {
            return self.bind_unix(request, &address[2..]);
        }
        let network = &self.confinement.network;
        let port = internet_address(&address).map(|wanted| wanted.port());
        let exposed = network
            .exposed
            .iter()
            .find(|exposed| Some(exposed.port()) == port && !exposed.ip().is_loopback());
        let Some(exposed) = exposed.filter(|_| network.is_filtered && request.is_tcp()) else {
            return Ok(Reply::Proceed);
        };
        let (flags, closes_on_exec) = request.socket_flags()?;
        let family = if exposed.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let server =
            rustix::net::socket_with(family, SocketType::STREAM, flags | SocketFlags::CLOEXEC, None)?;
        rustix::net::sockopt::set_socket_reuseaddr(&server, true)?;
        rustix::net::bind(&server, exposed)?;
        self.listener.give(request, server.as_fd(), Some(request.int(0)), closes_on_exec).map(|_| DONE)
    }

    /// Only loopback is at stake, so looking is enough.
    pub(super) fn listen(&self, request: &Request) -> Result<Reply> {
        let network = &self.confinement.network;
        if network.listens || !network.exposed.is_empty() || !request.is_tcp() {
            return Ok(Reply::Proceed);
        }
        Err(self.deny(Wanted::Listen, "a local port"))
    }

    pub(super) fn connect(self: &Arc<Self>, request: Request) -> Result<Reply> {
        let address = request.address()?;
        if family(&address) == libc::AF_UNIX && self.confinement.is_cut_off {
            return Err(Errno::ACCESS);
        }
        if family(&address) == libc::AF_UNIX {
            return self.connect_unix(request, &address[2..]);
        }
        let socket = self.socket_of(&request)?;
        let Some(wanted) = internet_address(&address) else {
            return self.finish(request, socket, move |socket| connect(socket, &address));
        };
        let network = &self.confinement.network;
        let this = self.clone();
        let is_stream = rustix::net::sockopt::socket_type(&socket.fd)? != SocketType::DGRAM;
        match way(network, wanted, is_stream) {
            Way::Open => self.finish(request, socket, move |socket| connect(socket, &address)),
            // Nothing is sent. Programs find their own address so, and a name server is out of reach.
            _ if !is_stream && network.is_filtered => {
                if wanted.port() == 53 {
                    self.deny(Wanted::Host, creel_policy::confine::Denial::NAME_SERVER);
                }
                Err(Errno::NETUNREACH)
            }
            Way::Closed => Err(self.deny(Wanted::Host, wanted.to_string())),
            Way::Local if self.confinement.is_cut_off => Err(self.deny(Wanted::Host, wanted.to_string())),
            Way::Proxy => {
                let connected = self.supervisor.gate.admit(&socket.fd, wanted, &self.supervisor);
                self.hand_over(&request, &socket, connected)
            }
            Way::Local => Ok(Reply::Later(Box::new(move || {
                let is_allowed = || {
                    matches!(
                        this.supervisor.witness.route(&wanted.ip().to_canonical().to_string(), wanted.port()),
                        Route::Direct(_)
                    )
                };
                match listener_on(wanted.port()) {
                    // A client that waits for its server to come up is not to be refused for good.
                    None => Err(Errno::CONNREFUSED),
                    Some(server) if processes::confined_one_holds(&server) || is_allowed() => {
                        this.hand_over(&request, &socket, connect(&socket.fd, &address))
                    }
                    Some(_) => Err(this.deny(Wanted::Host, wanted.to_string())),
                }
            }))),
        }
    }

    /// The caller's socket, or where the kernel will not hand that over, a new one of its kind.
    pub(super) fn socket_of(&self, request: &Request) -> Result<Socket> {
        match request.file(request.int(0)) {
            Err(Errno::PERM | Errno::NOSYS) => {}
            own => return own.map(|fd| Socket { fd, replaces: None }),
        }
        if let Some(errno) = self.supervisor.replaced.state(request) {
            return Err(errno);
        }
        let (family, kind) = match request.protocol().as_str() {
            "TCP" => (libc::AF_INET, libc::SOCK_STREAM),
            "TCPv6" => (libc::AF_INET6, libc::SOCK_STREAM),
            "UDP" if !self.confinement.network.is_filtered => (libc::AF_INET, libc::SOCK_DGRAM),
            "UDPv6" if !self.confinement.network.is_filtered => (libc::AF_INET6, libc::SOCK_DGRAM),
            "UNIX-STREAM" => (libc::AF_UNIX, libc::SOCK_STREAM),
            "UNIX" => (libc::AF_UNIX, libc::SOCK_DGRAM),
            _ => return Err(Errno::NETUNREACH),
        };
        let (flags, closes_on_exec) = request.socket_flags()?;
        Ok(Socket {
            fd: self.new_socket(family, kind | flags.bits() as i32)?,
            replaces: Some(closes_on_exec),
        })
    }

    /// Connects at once, or on a thread if that may block.
    pub(super) fn finish(
        self: &Arc<Self>,
        request: Request,
        socket: Socket,
        connect: impl FnOnce(&OwnedFd) -> Result<()> + Send + 'static,
    ) -> Result<Reply> {
        let (this, blocks) = (self.clone(), !rustix::fs::fcntl_getfl(&socket.fd)?.contains(OFlags::NONBLOCK));
        let work = move || this.hand_over(&request, &socket, connect(&socket.fd));
        if blocks { Ok(Reply::Later(Box::new(work))) } else { work() }
    }

    pub(super) fn hand_over(
        &self,
        request: &Request,
        socket: &Socket,
        connected: Result<()>,
    ) -> Result<Reply> {
        if let (Some(closes_on_exec), Ok(()) | Err(Errno::INPROGRESS)) = (socket.replaces, connected) {
            self.supervisor.replaced.note(&socket.fd);
            self.listener.give(request, socket.fd.as_fd(), Some(request.int(0)), closes_on_exec)?;
        }
        connected.map(|()| DONE)
    }
}

impl Replaced {
    const MAX: usize = 1024;

    fn note(&self, socket: &OwnedFd) {
        let mut inodes = self.0.lock();
        inodes.push_front(rustix::fs::fstat(socket).map_or(0, |stat| stat.st_ino));
        inodes.truncate(Self::MAX);
    }

    /// What the kernel would say, if the caller's socket is one of these.
    fn state(&self, request: &Request) -> Option<Errno> {
        let inode = request.locate_open(request.int(0)).ok()?.identity()?.1;
        (self.0.lock().contains(&inode) && request.is_tcp()).then(|| {
            match tcp_row(|row| row[9] == inode.to_string()) {
                Some(row) if row[3] == "02" => Errno::ALREADY,
                Some(_) => Errno::ISCONN,
                None => Errno::CONNREFUSED,
            }
        })
    }
}

impl Request {
    fn address(&self) -> Result<Vec<u8>> {
        let length =
            usize::try_from(self.int(2)).ok().filter(|length| (2..=MAX_ADDRESS_BYTES).contains(length));
        self.bytes(self.args[1], length.ok_or(Errno::INVAL)?)
    }

    /// The kernel's name for the kind of the caller's socket.
    fn protocol(&self) -> String {
        let mut name = [0; 32];
        let length = rustix::fs::getxattr(
            self.in_proc(format_args!("fd/{}", self.int(0))),
            "system.sockprotoname",
            &mut name,
        );
        String::from_utf8_lossy(&name[..length.unwrap_or(0)]).trim_end_matches('\0').to_owned()
    }

    fn is_tcp(&self) -> bool {
        self.protocol().starts_with("TCP")
    }

    /// Whether it blocks, and whether it closes on exec.
    fn socket_flags(&self) -> Result<(SocketFlags, bool)> {
        let flags = i32::from_str_radix(&self.descriptor_fact("flags")?, 8).map_err(|_| Errno::BADF)?;
        Ok((SocketFlags::from_bits_retain((flags & libc::O_NONBLOCK) as u32), flags & libc::O_CLOEXEC != 0))
    }
}

fn connect(socket: &OwnedFd, address: &[u8]) -> Result<()> {
    // SAFETY: the address is as long as is stated.
    checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) })
        .map(drop)
}
