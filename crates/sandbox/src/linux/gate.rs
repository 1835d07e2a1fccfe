//! The way into a call's proxy. Its port is a fiction: a connection to it is led to a listener that is made on
//! first use, and that serves no one but the sockets which the supervisor itself connected.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::notify::errno;
use super::supervisor::Supervisor;
use crate::proxy;

/// A connection over loopback is there at once, unless strangers have filled the queue.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Gate(Mutex<Option<TcpListener>>);

impl Gate {
    pub(super) fn admit(
        &self,
        socket: &OwnedFd,
        wanted: SocketAddr,
        supervisor: &Arc<Supervisor>,
    ) -> Result<()> {
        let mut listener = self.0.lock();
        let listener = match &mut *listener {
            Some(listener) => listener,
            none => none.insert(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(errno)?),
        };
        set_socket_timeout(&*listener, Timeout::Recv, Some(PATIENCE))?;
        let port = listener.local_addr().map_err(errno)?.port();
        let address = if wanted.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            std::net::IpAddr::V6(Ipv4Addr::LOCALHOST.to_ipv6_mapped())
        };
        let connected = rustix::net::connect(socket, &SocketAddr::new(address, port));
        if !matches!(connected, Ok(()) | Err(Errno::INPROGRESS)) {
            return connected;
        }
        let own = SocketAddr::try_from(rustix::net::getsockname(socket)?)?;
        loop {
            let (client, peer) = listener.accept().map_err(|_| Errno::TIMEDOUT)?;
            if (peer.ip(), peer.port()) == (own.ip().to_canonical(), own.port()) {
                set_socket_timeout(&client, Timeout::Recv, None)?;
                let supervisor = supervisor.clone();
                let serve = move || proxy::serve(client, &|host, port| supervisor.route(host, port));
                return thread::Builder::new().spawn(serve).map_err(|_| Errno::AGAIN).and(connected);
            }
        }
    }
}
