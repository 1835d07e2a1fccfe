//! The MCP proxy: the servers that `creel.toml` declares, offered as one, with each call passing the pipeline once.

mod calls;
mod clients;
mod credentials;
mod endpoint;
mod errand;
mod inbox;
mod link;
mod linked;
mod methods;
mod permits;
mod pins;
mod remote;
mod shapes;
mod stdio;
mod survey;
mod upstream;
mod wire;

use std::sync::{Arc, LazyLock, Once, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use axum::routing::{MethodRouter, post};
use creel_guard::{Event, Stamp};
use creel_policy::mcp::{ServerSettings, TOOLS_CHANGED, behind_proxy};
use creel_policy::{Call, Verdict};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use self::calls::{Judged, MAX_HOLD_WAIT, Order};
use self::clients::Clients;
pub(crate) use self::clients::is_own;
use self::credentials::Credentials;
pub(crate) use self::endpoint::{SESSION_HEADER, read};
use self::errand::Errands;
pub(crate) use self::errand::{Errand, cancel};
use self::linked::Linked;
use self::permits::Permits;
use self::pins::Pins;
pub(crate) use self::survey::Survey;
pub(crate) use self::upstream::Health;
use self::upstream::Upstream;
pub(crate) use self::wire::cancelled_id;
use crate::http::Failure;
use crate::socket::{Door, STACK_BYTES};

pub(crate) const PATH: &str = "/mcp/proxy";
/// Each has one of the HTTP server's threads, of which the console must keep some. Further requests wait.
const MAX_OPEN_REQUESTS: usize = 40;
/// Each has one of the HTTP server's connections, of which the console must keep some too.
const MAX_WAITING_REQUESTS: usize = 128;
/// Of those, so that one server which stalls leaves room for the others.
const MAX_OPEN_CALLS: usize = 16;
/// A server that takes longer over its first start is told of as a change of the list.
const FIRST_START_PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Proxy {
    pub(crate) permits: Permits,
    pub(crate) errands: Errands,
    clients: Clients,
    linked: Linked,
    upstreams: RwLock<Vec<Arc<Upstream>>>,
    /// Held while the servers are exchanged. It is `credentials.toml` as it was then.
    followed: Mutex<Option<Stamp>>,
    listening: Once,
}

pub(crate) fn service() -> MethodRouter<Arc<Door>> {
    post(endpoint::post).get(endpoint::get).delete(endpoint::delete)
}

pub(crate) async fn place() -> Result<OwnedSemaphorePermit, Failure> {
    static PLACES: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Semaphore::new(MAX_OPEN_REQUESTS).into());
    queue_for(&PLACES).await
}

async fn queue_for(places: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Failure> {
    static QUEUE: Semaphore = Semaphore::const_new(MAX_WAITING_REQUESTS);
    if let Ok(place) = places.clone().try_acquire_owned() {
        return Ok(place);
    }
    let full = |_| {
        let message = format!("{MAX_WAITING_REQUESTS} requests are waiting already; try again later");
        Failure::new(axum::http::StatusCode::TOO_MANY_REQUESTS, message)
    };
    let _queued = QUEUE.try_acquire().map_err(full)?;
    Ok(places.clone().acquire_owned().await?)
}

impl Default for Proxy {
    fn default() -> Self {
        let (permits, errands, clients, linked, upstreams, followed) = Default::default();
        Self { permits, errands, clients, linked, upstreams, followed, listening: Once::new() }
    }
}

impl Door {
    /// Takes up the servers as the settings and the credentials have them now. It starts none.
    pub fn follow_servers(self: &Arc<Self>) {
        let (proxy, mut followed) = (&self.proxy, self.proxy.followed.lock());
        let old = proxy.upstreams();
        let (is_same, has_any) = self.guard.settings(|settings| {
            (
                settings.mcp_servers.iter().eq(old.iter().map(|one| &one.settings)),
                !settings.mcp_servers.is_empty(),
            )
        });
        let stamp = has_any.then(|| Stamp::of(&crate::credentials::file(&self.home)));
        // A file that others could read is mended without a change of its content.
        if is_same && stamp == *followed && old.iter().all(|one| one.credentials.is_ok()) {
            return;
        }
        let wanted = self.guard.settings(|settings| settings.mcp_servers.clone());
        let new = wanted.into_iter().map(|settings| self.upstream_for(settings, &old));
        // A record that cannot be read is the next call's to report.
        let Ok(new) = new.collect::<creel_store::Result<Vec<_>>>() else { return };
        (*proxy.upstreams.write(), *followed) = (new.clone(), stamp);
        proxy.listening.call_once(|| listen(self));
        let gone: Vec<_> = old.iter().filter(|one| !new.iter().any(|kept| Arc::ptr_eq(kept, one))).collect();
        gone.iter().for_each(|one| one.retire());
        if !gone.is_empty() || old.len() != new.len() {
            for list in ["tools", "resources", "prompts"] {
                proxy.clients.tell_all(&format!("notifications/{list}/list_changed"));
            }
        }
    }

    fn upstream_for(
        &self,
        settings: ServerSettings,
        old: &[Arc<Upstream>],
    ) -> creel_store::Result<Arc<Upstream>> {
        let credentials = Credentials::read(&self.home, &settings).map_err(|error| format!("{error:#}"));
        let pins = match old.iter().find(|one| one.settings.name == settings.name) {
            Some(same) if same.settings == settings && same.credentials == credentials => {
                return Ok(same.clone());
            }
            Some(earlier) => earlier.pins.clone(),
            None => Arc::new(Pins::read(&self.guard, &settings.name)?.into()),
        };
        Ok(Arc::new(Upstream::new(settings, credentials, pins)))
    }
}

impl Proxy {
    /// Waits for room at the server that an offered name starts with, and then for a [`place`].
    pub(crate) async fn place_for(&self, offered: &str) -> Result<impl Send + use<>, Failure> {
        let room = match self.owner_of(offered) {
            Some((upstream, _)) => Some(queue_for(&upstream.room).await?),
            None => None,
        };
        Ok((place().await?, room))
    }

    /// Adds what the accepted definition of the call's tool says, if that is one of the proxy's.
    pub(crate) fn annotate(&self, call: &mut Call) {
        let is_destructive = |tool: &str| {
            let (upstream, _) = self.owner_of(tool)?;
            let pins = upstream.pins.lock();
            let hints = &pins.accepted.get(tool)?["annotations"];
            Some(hints["destructiveHint"] == true && hints["readOnlyHint"] != true)
        };
        call.is_destructive = behind_proxy(&call.tool).and_then(is_destructive).unwrap_or_default();
    }

    /// A tool behind the proxy acts on this machine, wherever its caller is.
    pub(crate) fn bring_here(&self, door: &Door, call: &mut Call) {
        let Some(tool) = behind_proxy(&call.tool) else { return };
        let usual = || door.home.usual_workspace().to_string_lossy().into_owned();
        call.workspace = self.owner_of(tool).map_or_else(usual, |(upstream, _)| upstream.workspace(door));
        (call.elsewhere, call.folder) = (None, None);
    }

    /// The accepted definitions, without the tools that are denied anyway. A known server need not have started yet.
    pub(crate) fn tools(&self, door: &Arc<Door>) -> Vec<Value> {
        self.meet_new_servers(door);
        let mut tools = Vec::new();
        for upstream in self.upstreams() {
            upstream.wake(door, Duration::ZERO);
            for (name, definition) in upstream.pins.lock().offered() {
                if upstream.settings.verdict(name) != Some(Verdict::Deny) {
                    let mut tool = shapes::mended_tool(definition);
                    tool["name"] = name.as_str().into();
                    tools.push(tool);
                }
            }
        }
        tools
    }

    /// Of the servers that have listed theirs. It starts none.
    pub(crate) fn tool_names(&self) -> Vec<String> {
        self.upstreams().iter().flat_map(|one| one.pins.lock().listed.clone().unwrap_or_default()).collect()
    }

    /// Starts those whose tools are not known at all. One that is slow or has failed is not waited for again.
    fn meet_new_servers(&self, door: &Arc<Door>) {
        let (mut new, door) = (self.upstreams(), door.clone());
        new.retain(|one| one.pins.lock().listed.is_none() && !one.is_overdue(FIRST_START_PATIENCE));
        side_by_side(new, FIRST_START_PATIENCE + Duration::from_secs(1), move |one| one.ready(&door).ok());
    }

    fn upstreams(&self) -> Vec<Arc<Upstream>> {
        self.upstreams.read().clone()
    }

    /// The server that an offered name starts with, and the rest of the name.
    fn owner_of<'a>(&self, offered: &'a str) -> Option<(Arc<Upstream>, &'a str)> {
        let (server, own) = offered.split_once("__")?;
        Some((self.upstreams.read().iter().find(|one| one.settings.name == server)?.clone(), own))
    }
}

/// Takes up answers about changed tools, and stops the servers in a quarantine.
fn listen(door: &Arc<Door>) {
    let weak = Arc::downgrade(door);
    door.guard.listen(move |event| {
        let answered = match event {
            Event::Ended { hold, .. } if hold.tool == TOOLS_CHANGED && hold.answer.is_some() => {
                Some(hold.id.clone())
            }
            Event::Contained => None,
            _ => return,
        };
        let Some(door) = weak.upgrade() else { return };
        let _ = spawn(move || {
            for upstream in door.proxy.upstreams() {
                if answered.is_some() && upstream.pins.lock().hold == answered {
                    // The answer keeps, and the next call tries again.
                    let _ = upstream.change_pins(&door, |_| Ok(()));
                } else if door.guard.is_quarantined() {
                    upstream.stop("was stopped, since this machine is in quarantine");
                }
            }
        });
    });
}

/// What the servers give within `patience`, in their order. One that is down or stalls does not hide the others.
fn side_by_side<T: Send + 'static>(
    upstreams: Vec<Arc<Upstream>>,
    patience: Duration,
    ask: impl Fn(&Arc<Upstream>) -> Option<T> + Clone + Send + 'static,
) -> Vec<(Arc<Upstream>, T)> {
    let start = |upstream: Arc<Upstream>| {
        let ((sender, answer), own, ask) = (mpsc::channel(), upstream.clone(), ask.clone());
        let _ = spawn(move || _ = sender.send(ask(&own)));
        (upstream, answer)
    };
    let (asked, until): (Vec<_>, _) = (upstreams.into_iter().map(start).collect(), Instant::now() + patience);
    let left = || until.saturating_duration_since(Instant::now());
    asked
        .into_iter()
        .filter_map(|(upstream, answer)| Some((upstream, answer.recv_timeout(left()).ok()??)))
        .collect()
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("mcp".into()).stack_size(STACK_BYTES).spawn(work).map(drop)
}
