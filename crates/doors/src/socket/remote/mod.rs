//! A Gateway in a container or on another machine. Its plugin upgrades an HTTP request, and from then on speaks
//! the socket's protocol, of which it may use a part.

mod requests;

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::IntoResponse;
use axum::routing::get;
use creel_effects::{Places, normalise};
use creel_policy::Elsewhere;
use futures_util::future::select;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::io::copy_bidirectional;

use self::requests::Decisions;
use super::{Door, connection};
use crate::http::{Caller, Failure, Role, header};

/// Its number changes when a plugin and a daemon no longer understand each other.
const PROTOCOL: &str = "creel/1";
/// OpenClaw's keys start with `agent:`.
const KEY_PREFIX: &str = "remote:";
/// A Gateway has one, and each `openclaw` command another. Past it, the oldest is closed.
const MAX_CONNECTIONS_PER_TOKEN: usize = 16;
const MAX_CONNECTIONS: usize = 128;
const MAX_PATH_BYTES: usize = 4096;
/// The plugin speaks every 25 seconds.
const MAX_SILENCE: Duration = Duration::from_secs(90);

#[derive(Default)]
pub(crate) struct Remotes {
    connected: Mutex<Vec<Weak<Remote>>>,
    decisions: Decisions,
}

pub(super) struct Remote {
    /// Its token's.
    name: String,
    elsewhere: Elsewhere,
    /// Its hooks are live.
    is_active: AtomicBool,
    pub(super) stream: UnixStream,
}

#[derive(Serialize, Deserialize, PartialEq)]
pub struct RemoteStatus {
    pub token: String,
    /// OpenClaw's state folder there.
    pub state: String,
}

/// The folders on the Gateway's machine.
#[derive(Deserialize)]
struct Landmarks {
    home: String,
    temp: String,
    state: String,
    config: String,
    plugin: String,
}

pub(crate) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/v1/gateway", get(upgrade))
}

/// The start that all keys of a remote Gateway's sessions share.
pub(crate) fn prefix_of(session: &str) -> Option<&str> {
    let (token, _) = session.strip_prefix(KEY_PREFIX)?.split_once(':')?;
    Some(&session[..=KEY_PREFIX.len() + token.len()])
}

async fn upgrade(
    State(door): State<Arc<Door>>,
    caller: Caller,
    mut request: Request,
) -> Result<impl IntoResponse, Failure> {
    if caller.role != Role::Agent {
        let message =
            "an agent could read a stronger token; give it one from `creel token create --role agent`";
        return Err(Failure::new(StatusCode::FORBIDDEN, message));
    }
    if header(request.headers(), UPGRADE.as_str()) != PROTOCOL {
        let message = format!(
            "this needs `Upgrade: {PROTOCOL}`; let a proxy pass that on, or run `creel plugin export` again"
        );
        return Err(Failure::new(StatusCode::UPGRADE_REQUIRED, message));
    }
    let places = Query::try_from_uri(request.uri()).ok().and_then(|Query(given)| Landmarks::places(given));
    let places = places.ok_or_else(|| {
        Failure::new(
            StatusCode::BAD_REQUEST,
            "give `home`, `temp`, `state`, `config` and `plugin` as absolute paths",
        )
    })?;
    let (stream, bridged) = UnixStream::pair()?;
    stream.set_read_timeout(Some(MAX_SILENCE))?;
    bridged.set_nonblocking(true)?;
    let mut bridged = tokio::net::UnixStream::from_std(bridged)?;
    let elsewhere = Elsewhere { prefix: format!("{KEY_PREFIX}{}:", caller.token), places };
    let remote = Arc::new(Remote { name: caller.name.clone(), elsewhere, is_active: false.into(), stream });
    door.remotes.add(&remote)?;
    connection::serve_remote(door, remote)?;
    let upgraded = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let Ok(mut outer) = upgraded.await.map(TokioIo::new) else { return };
        select(pin!(caller.ended()), pin!(copy_bidirectional(&mut outer, &mut bridged))).await;
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)]))
}

impl Landmarks {
    fn places(self) -> Option<Places> {
        let all = [self.home, self.temp, self.state, self.config, self.plugin];
        all.iter().all(|path| path.starts_with('/') && path.len() <= MAX_PATH_BYTES).then_some(())?;
        let [home, temp, state, config, plugin] = all.map(|path| normalise(&path));
        let mut temp = ["/tmp", "/var/tmp", "/dev/shm", &temp].map(str::to_owned).to_vec();
        temp.sort();
        temp.dedup();
        let creel = normalise(&format!("{home}/.creel"));
        Some(Places { home, temp, creel, clients: vec![state], guarded: vec![config, plugin] })
    }
}

impl Remotes {
    fn add(&self, new: &Arc<Remote>) -> Result<(), Failure> {
        let mut connected = self.connected.lock();
        connected.retain(|remote| remote.strong_count() > 0);
        let is_own = |remote: &Arc<Remote>| remote.elsewhere.prefix == new.elsewhere.prefix;
        let own = connected.iter().rev().filter_map(Weak::upgrade).filter(is_own);
        own.skip(MAX_CONNECTIONS_PER_TOKEN - 1).for_each(|old| old.close());
        if connected.len() >= MAX_CONNECTIONS {
            let message = format!("{MAX_CONNECTIONS} Gateways are connected already");
            return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        connected.push(Arc::downgrade(new));
        Ok(())
    }

    pub(super) fn status(&self) -> Vec<RemoteStatus> {
        let mut all = Vec::new();
        for remote in self.connected.lock().iter().filter_map(Weak::upgrade) {
            let one =
                RemoteStatus { token: remote.name.clone(), state: remote.elsewhere.places.clients.concat() };
            if remote.is_active.load(Ordering::Relaxed) && !all.contains(&one) {
                all.push(one);
            }
        }
        all
    }
}

impl Remote {
    pub(super) fn close(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}
