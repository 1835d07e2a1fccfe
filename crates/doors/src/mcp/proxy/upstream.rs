//! One declared server. It is started when it is needed, and again after it has failed, each time after a longer pause.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use creel_effects::visible;
use creel_policy::mcp::ServerSettings;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;

use super::credentials::Credentials;
use super::errand::Errand;
use super::inbox::{Failed, Inbox, Notice, TOOLS_CHANGED};
use super::link::{Link, Transport};
use super::pins::Pins;
use super::remote::{EXPIRED, Remote};
use super::stdio::{self, Process};
use super::wire::{self, Params, Reply};
use crate::socket::Door;

/// Also how long a server must have run for its earlier failures to be forgotten.
const MAX_PAUSE: Duration = Duration::from_mins(1);
/// A server that tells of changes without end is asked no more often than this.
const REFRESH_GAP: Duration = Duration::from_millis(100);

pub(super) struct Upstream {
    pub(super) settings: ServerSettings,
    pub(super) credentials: Result<Credentials, String>,
    /// They outlast a change of its settings.
    pub(super) pins: Arc<Mutex<Pins>>,
    /// For the calls that it has open.
    pub(super) room: Arc<Semaphore>,
    state: Mutex<State>,
    /// Held while it starts, or its tools are compared.
    preparing: Mutex<()>,
    is_waking: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The latest, which may have ended.
    link: Option<Arc<Link>>,
    /// Of the runs before that, in a row.
    failures: u32,
    /// Why it could not even be started.
    obstacle: Option<String>,
    is_retired: bool,
}

/// How it is doing, for a person.
pub(crate) enum Health {
    Idle,
    Running,
    Failed(String),
}

impl Upstream {
    pub(super) fn new(
        settings: ServerSettings,
        credentials: Result<Credentials, String>,
        pins: Arc<Mutex<Pins>>,
    ) -> Self {
        Self {
            settings,
            credentials,
            pins,
            room: Semaphore::new(super::MAX_OPEN_CALLS).into(),
            state: Mutex::default(),
            preparing: Mutex::default(),
            is_waking: false.into(),
        }
    }

    pub(super) fn workspace(&self, door: &Door) -> String {
        stdio::workspace(&door.home, &self.settings).to_string_lossy().into_owned()
    }

    /// Sends a request. `check` comes after its tools have been compared, and may still refuse.
    pub(super) fn request(
        self: &Arc<Self>,
        door: &Arc<Door>,
        (method, params): (&str, &Params),
        errand: &Errand,
        check: impl Fn() -> Result<(), String>,
    ) -> Result<Reply, String> {
        let attempt = || {
            let link = self.ready(door).and_then(|link| check().map(|()| link)).map_err(Failed::NotRun)?;
            link.request(method, params.clone(), errand)
        };
        // A server that has forgotten its session has not looked at the request.
        let reply =
            attempt().or_else(|failed| if let Failed::Expired = failed { attempt() } else { Err(failed) });
        reply.map_err(|failed| {
            let advice = match failed {
                Failed::MayHaveRun(_) | Failed::Cancelled => {
                    "The call may have run, so Creel has not repeated it. Find out whether it did before you send it again."
                }
                _ => "The call has not run.",
            };
            format!("Creel: the MCP server `{}` {}. {advice}", self.settings.name, failed.why())
        })
    }

    /// A link whose tools have been compared with their pins.
    pub(super) fn ready(self: &Arc<Self>, door: &Arc<Door>) -> Result<Arc<Link>, String> {
        let is_compared = |link: &Arc<Link>| link.compared.load(Ordering::SeqCst) == link.inbox.changes();
        if let Some(link) = self.running().filter(is_compared) {
            return Ok(link);
        }
        let _preparing = self.preparing.lock();
        let link = self.running().map_or_else(|| self.start(door), Ok)?;
        if !is_compared(&link) {
            let changes = link.inbox.changes();
            let tools = if link.offers("/tools") { link.list("tools/list", "tools") } else { Ok(Vec::new()) };
            let compared = tools.and_then(|tools| {
                let compared =
                    self.change_pins(door, |pins| pins.compare(&door.guard, &self.settings, tools));
                compared.map_err(|error| format!("cannot be used, since {error}"))
            });
            compared.inspect_err(|why| link.close(why))?;
            link.compared.store(changes, Ordering::SeqCst);
        }
        Ok(link)
    }

    /// Gets ready on another thread.
    pub(super) fn wake(self: &Arc<Self>, door: &Arc<Door>, after: Duration) {
        if !self.is_waking.swap(true, Ordering::SeqCst) {
            let (this, door) = (self.clone(), door.clone());
            let work = move || {
                std::thread::sleep(after);
                drop(this.preparing.lock());
                this.is_waking.store(false, Ordering::SeqCst);
                // Whoever needs it next is told why.
                let _ = this.ready(&door);
            };
            super::spawn(work).unwrap_or_else(|_| self.is_waking.store(false, Ordering::SeqCst));
        }
    }

    /// Makes a change, asks about what is not accepted, and tells the clients what comes of it.
    pub(super) fn change_pins(
        &self,
        door: &Door,
        change: impl FnOnce(&mut Pins) -> creel_store::Result<()>,
    ) -> creel_store::Result<()> {
        let mut pins = self.pins.lock();
        let mut next = pins.clone();
        change(&mut next)?;
        next.settle(&door.guard, &self.settings.name, self.workspace(door));
        if next != *pins {
            next.store(&door.guard, &self.settings.name)?;
            let is_news = !next.offered().eq(pins.offered());
            *pins = next;
            if is_news {
                door.proxy.clients.tell_all(TOOLS_CHANGED);
            }
            door.changes.tell();
        }
        Ok(())
    }

    /// The next need starts it at once.
    pub(super) fn stop(&self, why: &str) {
        let mut state = self.state.lock();
        let link = state.link.take();
        (state.failures, state.obstacle) = (0, None);
        drop(state);
        link.inspect(|link| link.close(why));
    }

    pub(super) fn retire(&self) {
        self.state.lock().is_retired = true;
        self.stop("was stopped, since its settings have changed");
    }

    /// Also gives the end of what it has written besides messages.
    pub(super) fn health(&self) -> (Health, String) {
        let state = self.state.lock();
        let ending = state.link.as_ref().and_then(|link| link.inbox.ending()).map(|(why, _)| why);
        let unusable = self.credentials.as_ref().err().map(|why| format!("cannot start: {why}"));
        let health = match unusable.or(state.obstacle.clone()).or(ending) {
            Some(why) if why == EXPIRED => Health::Idle,
            Some(why) => Health::Failed(why),
            None if state.link.is_some() => Health::Running,
            None => Health::Idle,
        };
        (health, state.link.as_ref().map(|link| link.inbox.logged()).unwrap_or_default())
    }

    /// Whether it has been starting for so long, or has failed before.
    pub(super) fn is_overdue(&self, patience: Duration) -> bool {
        let state = self.state.lock();
        state.link.as_ref().is_some_and(|link| state.failures > 0 || link.since.elapsed() >= patience)
    }

    fn running(&self) -> Option<Arc<Link>> {
        self.state.lock().link.clone().filter(|link| link.inbox.ending().is_none())
    }

    fn start(self: &Arc<Self>, door: &Arc<Door>) -> Result<Arc<Link>, String> {
        let earlier = self.state.lock().link.clone();
        earlier.inspect(|link| link.close("has ended"));
        // With the lock held, whoever stops it finds either no link or the new one.
        let mut state = self.state.lock();
        if state.is_retired {
            return Err("was stopped, since its settings have changed".into());
        }
        if door.guard.is_quarantined() {
            return Err("stays stopped while this machine is in quarantine".into());
        }
        let failures = state.failures_if_due()?;
        let link = self.open(door).map_err(|error| format!("cannot start: {error:#}"));
        state.obstacle = link.as_ref().err().cloned();
        let link = Arc::new(link?);
        (state.link, state.failures) = (Some(link.clone()), failures);
        drop(state);
        door.changes.tell();
        link.initialize().inspect_err(|why| link.close(why))?;
        for uri in door.proxy.clients.subscribed_at(&self.settings.name) {
            let _ =
                link.request("resources/subscribe", wire::object(json!({ "uri": uri })), &Errand::default());
        }
        Ok(link)
    }

    fn open(self: &Arc<Self>, door: &Arc<Door>) -> anyhow::Result<Link> {
        let credentials = self.credentials.as_ref().map_err(|why| anyhow::anyhow!("{why}"))?;
        let (this, weak) = (Arc::downgrade(self), Arc::downgrade(door));
        let on_notice =
            move |notice| _ = this.upgrade().zip(weak.upgrade()).map(|(this, door)| this.heed(&door, notice));
        let (inbox, settings) = (Arc::new(Inbox::new(credentials.masker(), on_notice)), &self.settings);
        let transport = match settings.command {
            Some(_) => Transport::Stdio(Process::start(&door.home, settings, credentials, inbox.clone())?),
            None => Transport::Http(Remote::new(settings, credentials, inbox.clone())?),
        };
        Ok(Link::new(inbox, transport, settings.timeout))
    }

    fn heed(self: &Arc<Self>, door: &Arc<Door>, notice: Notice) {
        let (clients, name) = (&door.proxy.clients, &self.settings.name);
        match notice {
            Notice::Ended(why) => {
                let log = self.health().1;
                let last = visible(log.lines().next_back().unwrap_or_default());
                let _ = writeln!(io::stderr(), "creel: the MCP server `{name}` {why}. {last}");
                door.changes.tell();
            }
            Notice::Notification(method, params) => match method.as_str() {
                TOOLS_CHANGED => self.wake(door, REFRESH_GAP),
                "notifications/resources/list_changed" | "notifications/prompts/list_changed" => {
                    clients.tell_all(&method)
                }
                "notifications/resources/updated" => clients.tell_subscribers(name, &method, params),
                _ => {}
            },
        }
    }
}

impl State {
    /// Counts the run that has ended. Fails while the pause after it lasts.
    fn failures_if_due(&self) -> Result<u32, String> {
        let ending = self.link.as_ref().and_then(|link| Some((link.since, link.inbox.ending()?)));
        let Some((since, (why, ended))) = ending else { return Ok(0) };
        let earlier =
            if ended.duration_since(since) > MAX_PAUSE || why == EXPIRED { 0 } else { self.failures };
        let pause =
            earlier.checked_sub(1).map_or(Duration::ZERO, |more| Duration::from_secs(1 << more.min(6)));
        match (ended + pause.min(MAX_PAUSE)).checked_duration_since(Instant::now()) {
            Some(left) => Err(format!(
                "{why}, and is tried again in {} s. The owner finds more on the MCP page of Creel's console",
                left.as_secs() + 1
            )),
            None => Ok(earlier + 1),
        }
    }
}
