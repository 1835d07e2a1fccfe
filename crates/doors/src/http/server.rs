//! Accepts connections, and drops those that stall.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use axum::Router;
use axum::serve::Listener;
use futures_util::TryFutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio_io_timeout::TimeoutStream;

use super::room::{Capacity, LastWord, Room, Seat};
use crate::socket::{Door, STACK_BYTES};

/// The idle ones, and more than all the streams and long polls that the routes allow.
const MAX_CONNECTIONS: usize = 384;
const MAX_IDLE_CONNECTIONS: usize = 128;
const GRACE: Duration = Duration::from_millis(100);
const BACKLOG: u32 = 4096;
const MAX_BLOCKING_THREADS: usize = 64;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long a client may take over a request's head, or over its body.
pub(super) const READ_PATIENCE: Duration = Duration::from_secs(10);
/// A client that reads nothing for this long is dropped.
const WRITE_PATIENCE: Duration = Duration::from_secs(20);

/// Serves until it is dropped.
pub struct HttpServer {
    pub address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

/// The ends of a connection to the daemon. As an option, it is an extension of each request.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    client: SocketAddr,
    server: SocketAddr,
}

impl Peer {
    /// Whether it is on this machine, and not known to be another user's.
    pub(crate) fn is_own(self) -> bool {
        let Self { client, server } = self;
        let is_here = client.ip().to_canonical().is_loopback() || client.ip() == server.ip();
        is_here && !creel_sandbox::is_another_users(client.port(), server.port())
    }
}

impl HttpServer {
    pub fn start(address: SocketAddr, door: Arc<Door>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .thread_stack_size(STACK_BYTES)
            .build()?;
        let listener = runtime.block_on(async { listen(address) })?;
        let address = listener.local_addr()?;
        // Whoever takes the earlier address next could read what browsers keep for it.
        door.access.logins.end_all();
        let (stop, stopped) = oneshot::channel();
        runtime.spawn(serve(listener, move || super::app(door, address)));
        thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Self { address, _stop: stop })
    }
}

async fn serve(mut listener: TcpListener, app: impl FnOnce() -> Router) {
    // The other half of the descriptors is for checks.
    let open = MAX_CONNECTIONS.min(most_files() / 2);
    let room = Room::new(Capacity { open, idle: MAX_IDLE_CONNECTIONS, grace: GRACE });
    let app = std::sync::LazyLock::new(app);
    loop {
        let (stream, app) = (accept(&mut listener).await, app.clone());
        let peer = stream.peer_addr().and_then(|client| Ok(Peer { client, server: stream.local_addr()? }));
        room.admit(|seat| converse(stream, peer.ok(), seat, app, READ_PATIENCE)).await;
    }
}

pub(crate) fn most_files() -> usize {
    getrlimit(Resource::Nofile).current.and_then(|most| most.try_into().ok()).unwrap_or(usize::MAX)
}

pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(crate) async fn accept(listener: &mut TcpListener) -> TcpStream {
    let (stream, _) = Listener::accept(listener).await;
    let _ = stream.set_nodelay(true);
    stream
}

/// Serves one connection, which may take `patience` to begin each request.
pub(crate) async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + 'static,
    peer: Option<Peer>,
    seat: Arc<Seat>,
    app: Router,
    patience: Duration,
) {
    let (mut stream, app) = (TimeoutStream::new(stream), TowerToHyperService::new(app));
    stream.set_write_timeout(Some(WRITE_PATIENCE));
    let respond = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        let seat = seat.clone();
        request.extensions_mut().insert(seat.clone());
        request.extensions_mut().insert(peer);
        app.call(request).map_ok(|response| response.map(|body| LastWord { body, seat }))
    });
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(Box::pin(stream)), respond)
        .with_upgrades()
        .await;
}
