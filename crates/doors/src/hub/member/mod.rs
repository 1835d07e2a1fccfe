//! The daemon's link to its hub: one thread that waits for orders, and one that sends. No call waits for either.

mod inward;
mod letters;
mod outward;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use creel_guard::{Event, Membership, kind};
use creel_policy::team::Share;
use creel_store::Batch;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::wire::Peer;
use super::{Trouble, Uplink};
use crate::http::client::scattered;
use crate::socket::{Door, STACK_BYTES};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const PEERS_LAST: Duration = Duration::from_secs(10);
/// Has the hub that the record last said this machine is with.
const SPACE: &str = "hub";

#[derive(Default)]
pub(crate) struct Link {
    /// Unset until the first look.
    member: Mutex<Option<Option<Arc<Member>>>>,
    bell: Arc<Bell>,
    listening: OnceLock<()>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HubStatus {
    pub url: String,
    pub host: String,
    pub group: String,
    pub profile_version: i64,
    pub share: Share,
    /// How many of the record's entries the hub has countersigned, once it has said.
    pub witnessed: Option<u64>,
    /// Why the hub is not up to date. It passes by itself.
    pub delay: Option<String>,
    /// What needs a person.
    pub problems: Vec<String>,
}

/// One membership, for as long as it lasts.
struct Member {
    uplink: Uplink,
    membership: Mutex<Membership>,
    state: Mutex<State>,
    peers: Mutex<Option<(Instant, Vec<Peer>)>>,
    is_over: AtomicBool,
}

#[derive(Default)]
struct State {
    witnessed: Option<u64>,
    /// Of each of the two threads.
    delays: [Option<String>; 2],
    is_revoked: bool,
    /// A request for orders has failed since the last report, so the hub may have been restored.
    was_away: bool,
    alarm: Option<String>,
    refused_profile: Option<String>,
}

/// What has happened since the sending thread last looked.
#[derive(Clone, Copy, Default, PartialEq)]
struct News {
    entries: bool,
    /// Of holds, tasks or containments.
    events: bool,
}

#[derive(Default)]
struct Bell(Mutex<News>, Condvar);

impl Bell {
    fn ring(&self, note: impl FnOnce(&mut News)) {
        note(&mut self.0.lock());
        self.1.notify_all();
    }

    fn wait(&self, longest: Duration) -> News {
        let mut news = self.0.lock();
        self.1.wait_while_for(&mut news, |news| *news == News::default(), longest);
        std::mem::take(&mut news)
    }
}

impl Door {
    /// The daemon's upkeep: it notices `creel join` and `creel leave`. With a damaged file, all stays as it is.
    pub fn follow_hub(self: &Arc<Self>) -> Result<()> {
        let (mut current, Ok(wanted)) = (self.hub.member.lock(), Membership::read(&self.home)) else {
            return Ok(());
        };
        let token = |member: &Arc<Member>| member.membership.lock().token.clone();
        if current
            .as_ref()
            .is_some_and(|now| now.as_ref().map(token) == wanted.as_ref().map(|own| own.token.clone()))
        {
            return Ok(());
        }
        current.take().flatten().inspect(|earlier| earlier.is_over.store(true, Ordering::Relaxed));
        self.note_membership(wanted.as_ref())?;
        let member = wanted.map(Member::new).transpose()?;
        if let Some(member) = &member {
            self.hub.listening.get_or_init(|| self.ring_on_news());
            for work in [Member::take_orders, Member::keep_hub_informed] {
                let (door, member) = (self.clone(), member.clone());
                thread::Builder::new()
                    .name("hub".into())
                    .stack_size(STACK_BYTES)
                    .spawn(move || work(&member, &door))?;
            }
        }
        *current = Some(member);
        Ok(())
    }

    pub(crate) fn hub_status(&self) -> Option<HubStatus> {
        let member = self.hub.member()?;
        let Membership { url, profile, .. } = member.membership.lock().clone();
        let (share, state) = (self.share(), member.state.lock());
        let alarm = state.alarm.as_ref().map(|alarm| {
            format!("the hub takes no entries from this machine, as {alarm}; if that was a restore, an admin runs `creel hub accept {}`", profile.host)
        });
        let revoked = state.is_revoked.then(|| Trouble::Revoked.to_string());
        Some(HubStatus {
            url,
            host: profile.host,
            group: profile.group,
            profile_version: profile.version,
            share,
            witnessed: state.witnessed,
            delay: state.delays.iter().flatten().next().filter(|_| !state.is_revoked).cloned(),
            problems: [revoked, alarm, state.refused_profile.clone()].into_iter().flatten().collect(),
        })
    }

    /// The hosts that take tasks from this one. With the hub away, they are those of its last answer.
    pub(crate) fn peers(&self) -> Vec<Peer> {
        let Some(member) = self.hub.member() else { return Vec::new() };
        let mut known = member.peers.lock();
        if known.as_ref().is_none_or(|(time, _)| time.elapsed() > PEERS_LAST) {
            let peers = member.uplink.peers().ok().or_else(|| Some(known.take()?.1));
            *known = Some((Instant::now(), peers.unwrap_or_default()));
        }
        known.as_ref().map(|(_, peers)| peers.clone()).unwrap_or_default()
    }

    fn share(&self) -> Share {
        self.guard.settings(|settings| settings.team.as_ref().map_or(Share::Envelopes, |team| team.share))
    }

    fn ring_on_news(&self) {
        let (of_guard, of_index) = (self.hub.bell.clone(), self.hub.bell.clone());
        self.guard.listen(move |event| {
            if !matches!(event, Event::Refused { .. }) {
                of_guard.ring(|news| news.events = true);
            }
        });
        self.guard.recorder().index().listen(move |_| of_index.ring(|news| news.entries = true));
    }

    /// Joining and leaving are in the record, also where the daemon was not running.
    fn note_membership(&self, now: Option<&Membership>) -> Result<()> {
        let (recorder, mut batch) = (self.guard.recorder(), Batch::new());
        let now = now.map(|own| {
            (own.joined.to_string(), format!("the hub at {}, as `{}`", own.url, own.profile.host))
        });
        let before = recorder.state(SPACE)?.pop();
        if before == now {
            return Ok(());
        }
        let entry = |action: &str, hub: &str| {
            json!({ "action": action, "by": "This machine", "text": format!("{action} {hub}") }).to_string()
        };
        before
            .iter()
            .for_each(|(key, hub)| _ = batch.entry(kind::HUB, None, entry("left", hub)).delete(SPACE, key));
        now.iter().for_each(|(key, hub)| {
            _ = batch.entry(kind::HUB, None, entry("joined", hub)).put(SPACE, key, hub)
        });
        Ok(recorder.commit(batch).map(drop)?)
    }
}

impl Link {
    fn member(&self) -> Option<Arc<Member>> {
        self.member.lock().clone().flatten()
    }
}

impl Member {
    fn new(membership: Membership) -> Result<Arc<Self>> {
        let (state, peers, is_over) = Default::default();
        Ok(Arc::new(Self {
            uplink: Uplink::of(&membership)?,
            membership: membership.into(),
            state,
            peers,
            is_over,
        }))
    }

    /// Runs `step` until the membership is over, with ever longer pauses while it fails.
    fn repeat(&self, thread: usize, mut step: impl FnMut() -> Result<()>) {
        let mut pause = FIRST_PAUSE;
        while !self.is_over() {
            let error = step().err();
            let mut state = self.state.lock();
            state.delays[thread] = error.as_ref().map(|error| format!("{error:#}"));
            let Some(error) = error else {
                (state.is_revoked, pause) = (false, FIRST_PAUSE);
                continue;
            };
            state.was_away = true;
            state.is_revoked |= matches!(error.downcast_ref(), Some(Trouble::Revoked));
            drop(state);
            thread::sleep(scattered(pause));
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    fn change(&self, door: &Door, change: impl FnOnce(&mut Membership)) -> Result<()> {
        let mut own = self.membership.lock();
        let stored = Membership::read(&door.home)?;
        ensure!(stored.is_some_and(|stored| stored.token == own.token), "this machine has left that hub");
        let mut changed = own.clone();
        change(&mut changed);
        changed.write(&door.home)?;
        *own = changed;
        Ok(())
    }
}
