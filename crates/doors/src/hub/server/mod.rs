//! One replica of the hub. It keeps nothing, so it may be killed at any time.

mod otlp;
mod routes;
mod wakes;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::routing::get;
use axum::serve::Listener;
use axum::{Router, middleware};
use creel_store::team::{Team, Wake};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpSocket;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

pub(super) use self::otlp::Stream;
use self::wakes::Wakes;
use super::Database;
use super::uplink::origin;
use crate::http::{Failure, converse, screen};
use crate::socket::STACK_BYTES;

/// A host keeps its connections for less than this.
const IDLE_PATIENCE: Duration = Duration::from_secs(75);
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
const BACKLOG: u32 = 4096;
const RETRY: Duration = Duration::from_secs(1);
const STREAM_RETRY: Duration = Duration::from_secs(5);
const PRUNE_EVERY: Duration = Duration::from_hours(1);

pub struct Serving {
    pub listen: SocketAddr,
    /// Where hosts and people reach it, if that is not `listen` itself.
    pub url: Option<String>,
    /// The files of the certificate chain and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
}

pub(crate) struct Hub {
    pub(crate) team: Team,
    pub(crate) url: String,
    pub(crate) wakes: Wakes,
    /// By host.
    turns: Mutex<HashMap<i32, Arc<Semaphore>>>,
}

/// `tell` takes the log, which starts with where it listens.
pub fn serve(database: &Database, Serving { listen, url, tls }: Serving, tell: fn(&str)) -> Result<()> {
    ensure!(
        listen.ip().is_loopback() || tls.is_some(),
        "off loopback the hub needs TLS; give `--tls-cert` and `--tls-key`, or listen on 127.0.0.1 behind a proxy that has it"
    );
    let url = url.as_deref().map(origin).transpose()?;
    let has_name = url.as_ref().is_some_and(|url| url.starts_with("https:"));
    ensure!(
        tls.is_none() || has_name,
        "say with `--url https://NAME:PORT` where hosts reach the hub, by the name in its certificate"
    );
    let tls = tls
        .map(|(chain, key)| crate::tls::server(&chain, &key))
        .transpose()?
        .map(|tls| TlsAcceptor::from(Arc::new(tls)));
    // Each host has two connections.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
    runtime.block_on(async {
        let team = database.open().await?;
        let bind = || {
            let socket = if listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true).and_then(|()| socket.bind(listen))?;
            socket.listen(BACKLOG)
        };
        let mut listener =
            bind().with_context(|| format!("cannot listen on {listen}; give another `--listen`"))?;
        let address = listener.local_addr()?;
        let url = url.unwrap_or_else(|| format!("http://{address}"));
        team.url(Some(&url)).await?;
        tell(&format!("the hub listens on {address}, as {url}"));
        let hub = Arc::new(Hub { team, url, wakes: Wakes::default(), turns: Mutex::default() });
        tokio::spawn(hub.clone().listen(tell));
        tokio::spawn(hub.clone().stream());
        tokio::spawn(hub.clone().prune());
        let app = app(hub, address);
        loop {
            let ((stream, _), app, tls) = (Listener::accept(&mut listener).await, app.clone(), tls.clone());
            let _ = stream.set_nodelay(true);
            tokio::spawn(async move {
                match tls {
                    None => converse(stream, app, IDLE_PATIENCE).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = timeout(HANDSHAKE_PATIENCE, tls.accept(stream)).await {
                            converse(stream, app, IDLE_PATIENCE).await;
                        }
                    }
                }
            });
        }
    })
}

fn app(hub: Arc<Hub>, address: SocketAddr) -> Router {
    // The port names the cookie, which every replica must know.
    let (url, address, checked) = (hub.url.clone(), SocketAddr::new(address.ip(), 0), hub.clone());
    let screened =
        middleware::from_fn(move |request, next| screen(request, next, address, Some(url.clone())));
    let health = async move || checked.team.ping().await.map(|()| "ok\n").map_err(Failure::from);
    crate::console::hub_routes()
        .layer(screened)
        .merge(routes::routes())
        .route("/health", get(health))
        .with_state(hub)
}

impl Hub {
    async fn listen(self: Arc<Self>, tell: fn(&str)) {
        let mut last = None;
        loop {
            let heard = std::sync::atomic::AtomicBool::new(false);
            let hear = |wake: Wake| {
                heard.store(true, std::sync::atomic::Ordering::Relaxed);
                self.wakes.wake(&wake);
            };
            let why = self
                .team
                .listen(hear)
                .await
                .err()
                .map_or("the database has closed the connection".into(), |error| error.to_string());
            if heard.into_inner() || last.as_ref() != Some(&why) {
                tell(&format!("{why}; trying again"));
            }
            last = Some(why);
            sleep(RETRY).await;
        }
    }

    /// A failure is kept in the database, and the console shows it.
    async fn stream(self: Arc<Self>) {
        loop {
            match self.team.stream(otlp::deliver).await {
                Ok(true) => {}
                Ok(false) => sleep(RETRY).await,
                Err(_) => sleep(STREAM_RETRY).await,
            }
        }
    }

    async fn prune(self: Arc<Self>) {
        loop {
            let _ = self.team.prune().await;
            sleep(PRUNE_EVERY).await;
        }
    }
}
