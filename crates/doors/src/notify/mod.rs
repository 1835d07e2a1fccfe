//! Notifications: telling a person of holds, alarms and containments, and the links that answer a hold.

mod courier;
mod failure;
mod ledger;
mod links;
mod notice;
mod pace;
mod page;
mod services;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use anyhow::Result;
use creel_guard::{Guard, Home, Stamp};
use creel_policy::{NotifySettings, Service};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::courier::Courier;
use self::ledger::{Ledger, Ledgers};
use self::links::Links;
use self::notice::{Link, Subject};
pub(crate) use self::page::routes;
use self::services::Destination;
use crate::credentials;
use crate::socket::Door;

pub(crate) struct Notifiers {
    home: Home,
    ledgers: Ledgers,
    links: Links,
    bells: Arc<Bells>,
    /// The settings and the credentials' file as the couriers last heard of them.
    followed: Mutex<(Vec<NotifySettings>, Option<Stamp>)>,
}

/// Each wakes a courier, by its notifier's name. Dropping one ends that courier.
#[derive(Default)]
struct Bells(Mutex<HashMap<String, SyncSender<()>>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NotifierStatus {
    pub name: String,
    pub service: Service,
    pub last_sent: Option<Timestamp>,
    /// Why its messages do not arrive.
    pub problem: Option<String>,
}

impl Bells {
    /// It never waits: a bell that has rung and not been heard needs no second ring.
    fn ring(&self) {
        self.0.lock().values().for_each(|bell| _ = bell.try_send(()));
    }
}

impl Notifiers {
    pub(crate) fn open(home: &Home, guard: &Guard) -> creel_store::Result<Self> {
        let (bells, recorder) = (Arc::<Bells>::default(), guard.recorder());
        let rung = bells.clone();
        guard.listen(move |_| rung.ring());
        let (ledgers, links) = (Ledgers::open(recorder)?, Links::open(recorder)?);
        Ok(Self { home: home.clone(), ledgers, links, bells, followed: Mutex::default() })
    }

    pub(crate) fn status(&self, guard: &Guard) -> Vec<NotifierStatus> {
        let status = |settings: &NotifySettings| match self.destination(guard, settings) {
            Ok((_, ledger)) => NotifierStatus::new(settings, ledger.last_sent, ledger.problem()),
            Err(error) => NotifierStatus::new(settings, None, Some(format!("{error:#}"))),
        };
        guard.settings(|settings| settings.notifiers.clone()).iter().map(status).collect()
    }

    /// A link that turns up in anything a client sends, be it a prompt, a call or a tool's result, is
    /// within the agent's reach. No rule can follow it through every encoding, so it stops working.
    pub(crate) fn void_links_in(&self, guard: &Guard, request: &[u8]) {
        self.links.void_any_in(guard.recorder(), request);
    }

    /// Where a notifier's messages go now, and its ledger.
    fn destination(&self, guard: &Guard, settings: &NotifySettings) -> Result<(Destination, Ledger)> {
        let (destination, recorder) = (Destination::open(&self.home, settings)?, guard.recorder());
        let identity = [settings.service.name(), &destination.credentials.text()].concat();
        let identity = hex::encode(recorder.keyed_hash("notifier", identity.as_bytes()));
        Ok((destination, self.ledgers.update(recorder, settings.name(), |ledger| ledger.aim_at(identity))))
    }
}

impl NotifierStatus {
    fn new(settings: &NotifySettings, last_sent: Option<Timestamp>, problem: Option<String>) -> Self {
        Self { name: settings.name().into(), service: settings.service, last_sent, problem }
    }
}

impl Door {
    /// Keeps one courier for each `[[notify]]` table, and tells them of edits.
    pub fn follow_notifiers(self: &Arc<Self>) {
        let Notifiers { home, ledgers, bells, followed, .. } = &self.notifiers;
        let mut followed = followed.lock();
        let wanted = self.guard.settings(|settings| settings.notifiers.clone());
        let stamp = wanted.first().map(|_| Stamp::of(&credentials::file(home)));
        if (&wanted, stamp) == (&followed.0, followed.1) {
            return;
        }
        let is_wanted = |name: &str| wanted.iter().any(|settings| settings.name() == name);
        bells.0.lock().retain(|name, _| is_wanted(name));
        ledgers.keep_only(self.guard.recorder(), is_wanted);
        for name in wanted.iter().map(NotifySettings::name).filter(|name| !bells.0.lock().contains_key(*name))
        {
            let ((bell, heard), courier, door) = (sync_channel(1), Courier::new(name), Arc::downgrade(self));
            // Out of threads, for now. The next call tries again.
            if thread::Builder::new().name("notify".into()).spawn(move || courier.run(&door, &heard)).is_err()
            {
                return;
            }
            bells.0.lock().insert(name.into(), bell);
        }
        *followed = (wanted, stamp);
        bells.ring();
    }

    /// Sends a sample to one notifier, or to all. One that takes it is no longer in trouble.
    pub(crate) fn test_notifiers(&self, name: Option<&str>) -> creel_store::Result<Vec<NotifierStatus>> {
        self.guard.rules()?;
        let all = self.guard.settings(|settings| settings.notifiers.clone());
        let tested = test(&self.notifiers.home, &all, name, self.url().as_deref());
        for status in tested.iter().filter(|status| status.problem.is_none()) {
            self.notifiers.ledgers.update(self.guard.recorder(), &status.name, Ledger::forgive);
        }
        self.notifiers.bells.ring();
        Ok(tested)
    }
}

/// Sends a sample to the notifier with that name, or to all at once. It needs no daemon.
pub fn test(
    home: &Home,
    all: &[NotifySettings],
    name: Option<&str>,
    base: Option<&str>,
) -> Vec<NotifierStatus> {
    let test = |settings| {
        let now = Timestamp::now();
        let notice = Subject::Test(now).notice(0, base.map(Link::to_console), &str::to_owned);
        let destination = Destination::open(home, settings).map_err(|error| format!("{error:#}"));
        let sent =
            destination.and_then(|destination| destination.send(notice).map_err(|failure| failure.problem));
        NotifierStatus::new(settings, sent.is_ok().then_some(now), sent.err())
    };
    let chosen = all.iter().filter(|settings| name.is_none_or(|name| settings.name() == name));
    thread::scope(|scope| {
        let running: Vec<_> = chosen.map(|settings| scope.spawn(move || test(settings))).collect();
        running.into_iter().flat_map(|thread| thread.join()).collect()
    })
}

/// A notifier's settings as they are on disk now.
fn settings_of(guard: &Guard, name: &str) -> Option<NotifySettings> {
    // If an edit cannot be recorded, the last settings hold.
    let _ = guard.rules();
    guard.settings(|settings| settings.notifiers.iter().find(|settings| settings.name() == name).cloned())
}
