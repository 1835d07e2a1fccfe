//! Follows a route to the next hop: the target itself, or an upstream proxy.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use creel_policy::confine::Route;
use percent_encoding::percent_decode_str;
use rustix::net::sockopt::set_socket_keepalive;
use url::Url;

use super::head::Response;
use super::target::Target;
use super::wire::Incoming;

const DIAL_TIME: Duration = Duration::from_secs(20);
/// The head start of each address over the next, as RFC 8305 recommends.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;
const UPSTREAM_ANSWER_TIME: Duration = Duration::from_secs(60);

/// Gives the route to a host and a port, and may wait for a person.
pub(crate) type Router<'a> = dyn Fn(&str, u16) -> Route + Sync + 'a;

/// Why a client does not get what it asked for, in words for it to show.
#[derive(Debug)]
pub(super) enum Failure {
    Malformed(String),
    Refused(String),
    Unreachable(String),
}

pub(super) struct Hop {
    pub(super) socket: TcpStream,
    /// If it is a proxy, the header line that logs in to it, which may be empty.
    pub(super) proxy_login: Option<String>,
}

impl Hop {
    pub(super) fn to(target: &Target, route: &Router) -> Result<Self, Failure> {
        match route(&target.host, target.port) {
            Route::Direct(addresses) => match dial(&addresses) {
                Ok(socket) => Ok(Self { socket, proxy_login: None }),
                Err(error) => Err(Failure::Unreachable(format!("{target} cannot be reached: {error}"))),
            },
            // The URL stays out of the message, as it may hold a password.
            Route::Upstream(url) => Self::upstream(&url).map_err(|error| {
                Failure::Unreachable(format!("the upstream proxy cannot be reached: {error}"))
            }),
            Route::Refused(why) => Err(Failure::Refused(why)),
            Route::Failed(why) => Err(Failure::Unreachable(why)),
        }
    }

    fn upstream(url: &str) -> io::Result<Self> {
        let url = Url::parse(url).map_err(io::Error::other)?;
        if url.scheme() != "http" {
            return Err(io::Error::other("its URL does not start with http://"));
        }
        let login = basic_login(url.username(), url.password().unwrap_or_default());
        let line = login.map(|login| format!("Proxy-Authorization: {login}\r\n")).unwrap_or_default();
        Ok(Self { socket: dial(&url.socket_addrs(|| None)?)?, proxy_login: Some(line) })
    }

    /// After this, all that is read and written is the target's.
    pub(super) fn open_tunnel(&self, target: &Target) -> Result<Incoming<'_>, Failure> {
        let mut incoming = Incoming::new(&self.socket);
        let Some(login) = &self.proxy_login else { return Ok(incoming) };
        incoming.limit_time(Some(UPSTREAM_ANSWER_TIME));
        let answer = (&self.socket)
            .write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n").as_bytes())
            .and_then(|()| Response::read_final(&mut incoming))
            .map_err(|error| Failure::Unreachable(format!("the upstream proxy gave no answer: {error}")))?;
        let why = || format!("the upstream proxy answered {} for {target}", answer.status);
        match answer.status {
            200..300 => Ok(incoming),
            403 => Err(Failure::Refused(why())),
            _ => Err(Failure::Unreachable(why())),
        }
    }
}

/// From the two parts as a URL spells them.
fn basic_login(user: &str, password: &str) -> Option<String> {
    let login: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
    (login != b":").then(|| format!("Basic {}", BASE64_STANDARD.encode(login)))
}

/// The first address to answer wins, so a dead one costs only its head start.
fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let (report, reports) = mpsc::channel();
    let mut outcome = Err(io::Error::other("it has no address"));
    for address in by_turns(addresses).into_iter().take(MAX_ADDRESSES) {
        let report = report.clone();
        thread::Builder::new().spawn(move || report.send(TcpStream::connect_timeout(&address, DIAL_TIME)))?;
        outcome = reports.recv_timeout(HEAD_START).unwrap_or(outcome);
        if outcome.is_ok() {
            break;
        }
    }
    drop(report);
    while outcome.is_err()
        && let Ok(next) = reports.recv()
    {
        outcome = next;
    }
    // A silent peer that has vanished would otherwise keep its two threads for good.
    outcome.inspect(|socket| drop((socket.set_nodelay(true), set_socket_keepalive(socket, true))))
}

/// The two families take turns, and each keeps its order.
pub(super) fn by_turns(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let (first, second): (Vec<_>, Vec<_>) =
        addresses.iter().partition(|address| address.is_ipv4() == addresses[0].is_ipv4());
    (0..addresses.len()).flat_map(|turn| [first.get(turn), second.get(turn)]).flatten().copied().collect()
}
