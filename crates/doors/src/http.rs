//! The daemon's HTTP address.

use std::net::{SocketAddr, TcpListener};
use std::{io, thread};

use axum::Router;
use axum::routing::get;
use tokio::sync::oneshot;

/// Serves until it is dropped.
pub struct HttpServer {
    pub address: SocketAddr,
    _stop: oneshot::Sender<()>,
}

impl HttpServer {
    pub fn start(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let (stop, stopped) = oneshot::channel();
        let routes = Router::new().route("/healthz", get(async || "ok\n"));
        runtime.spawn(axum::serve(listener, routes).into_future());
        thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Self { address, _stop: stop })
    }
}
