//! One replica of the hub. It keeps nothing, so it may be killed at any time.

mod otlp;
mod routes;
mod survey;
mod wakes;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::routing::get;

use axum::{Router, middleware};
use creel_store::team::{Team, Wake};
use parking_lot::Mutex;

use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

pub(super) use self::otlp::Stream;
pub(crate) use self::survey::{HOSTS_A_PAGE, Survey};
use self::wakes::Wakes;
use super::Database;
use super::uplink::origin;
use crate::http::{Capacity, Failure, Room, accept, converse, gather_at_hub, most_files, screen};
use crate::socket::STACK_BYTES;

/// A host keeps its connections for less than this.
const IDLE_PATIENCE: Duration = Duration::from_secs(75);
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
/// Anyone can open these, and each may cost 100 KiB. A host whose idle one is dropped opens another.
const MAX_IDLE_CONNECTIONS: usize = 4096;
/// For a handshake and a request from far away.
const GRACE: Duration = Duration::from_secs(1);
/// Descriptors for the database and the log system.
const SPARE_FILES: usize = 64;
const RETRY: Duration = Duration::from_secs(1);
const PRUNE_MINUTES: u32 = 60;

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
    survey: tokio::sync::Mutex<Option<Arc<Survey>>>,
    /// By host, and by what its requests do.
    turns: Mutex<HashMap<(i32, routes::Errand), Arc<Semaphore>>>,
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
    creel_sandbox::claim_open_files(u64::MAX);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
    runtime.block_on(async {
        let team = database.open().await?;
        let mut listener = crate::http::listen(listen)
            .with_context(|| format!("cannot listen on {listen}; give another `--listen`"))?;
        let address = listener.local_addr()?;
        let url = url.unwrap_or_else(|| format!("http://{address}"));
        team.url(Some(&url)).await?;
        tell(&format!("the hub listens on {address}, as {url}"));
        let (wakes, survey, turns) = Default::default();
        let hub = Arc::new(Hub { team, url, wakes, survey, turns });
        tokio::spawn(hub.clone().listen(tell));
        tokio::spawn(hub.clone().stream(tell));
        tokio::spawn(hub.clone().prune());
        let (app, open) = (app(hub, address), most_files().saturating_sub(SPARE_FILES).max(1));
        let room = Room::new(Capacity { open, idle: MAX_IDLE_CONNECTIONS, grace: GRACE });
        loop {
            let (stream, app, tls) = (accept(&mut listener).await, app.clone(), tls.clone());
            room.admit(async move |seat| match tls {
                None => converse(stream, None, seat, app, IDLE_PATIENCE).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(HANDSHAKE_PATIENCE, tls.accept(stream)).await {
                        converse(stream, None, seat, app, IDLE_PATIENCE).await;
                    }
                }
            })
            .await;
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
        .layer(middleware::map_request_with_state(hub.clone(), gather_at_hub))
        .layer(screened)
        .merge(routes::routes())
        .route("/health", get(health))
        .with_state(hub)
}

impl Hub {
    async fn listen(self: Arc<Self>, tell: fn(&str)) {
        let mut last = None;
        loop {
            let heard = AtomicBool::new(false);
            let hear = |wake: Wake| {
                heard.store(true, Ordering::Relaxed);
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

    async fn prune(self: Arc<Self>) {
        for minute in (0..PRUNE_MINUTES).cycle() {
            let _ = self.team.expire().await;
            if minute == 0 {
                let _ = self.team.prune().await;
            }
            sleep(Duration::from_mins(1)).await;
        }
    }
}
