//! Accepts connections, and drops those that stall.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, oneshot};
use tokio_io_timeout::TimeoutStream;

use crate::socket::{Door, STACK_BYTES};

/// Further ones wait in the kernel's queue, so that HTTP cannot use up the descriptors that checks need.
const MAX_CONNECTIONS: usize = 128;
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

impl HttpServer {
    pub fn start(address: SocketAddr, door: Arc<Door>) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .thread_stack_size(STACK_BYTES)
            .build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        // Whoever takes the earlier address next could read what browsers keep for it.
        door.access.logins.end_all();
        let (stop, stopped) = oneshot::channel();
        runtime.spawn(accept(listener, move || super::app(door, address)));
        thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Self { address, _stop: stop })
    }
}

async fn accept(mut listener: tokio::net::TcpListener, app: impl FnOnce() -> Router) {
    let (app, room) = (std::sync::LazyLock::new(app), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    while let Ok(place) = room.clone().acquire_owned().await {
        let (stream, _) = Listener::accept(&mut listener).await;
        let _ = stream.set_nodelay(true);
        let conversation = converse(stream, app.clone(), READ_PATIENCE);
        tokio::spawn(async move { drop((conversation.await, place)) });
    }
}

/// Serves one connection, which may take `patience` to begin each request.
pub(crate) async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + 'static,
    app: Router,
    patience: Duration,
) {
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(WRITE_PATIENCE));
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(app))
        .with_upgrades()
        .await;
}
