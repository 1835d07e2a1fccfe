//! One request of a client, while it is served: where its progress goes, and how it is called off.

use std::pin::pin;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};

use creel_guard::{Guard, Waiter};
use futures_util::future::{Either, select};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, mpsc};

use super::inbox::{Failed, Incoming};
use crate::http::Failure;
use crate::socket::Door;

#[derive(Default)]
pub(crate) struct Errand {
    pub(crate) waiter: Waiter,
    progress: Option<mpsc::Sender<String>>,
    /// Whether it is cancelled, and what wakes its wait for a server.
    state: Mutex<(bool, Option<Sender<Incoming>>)>,
    cancelled: Notify,
}

/// The open ones, each with its session and its request's id.
#[derive(Default)]
pub(crate) struct Errands(Mutex<Vec<(String, Value, Weak<Errand>)>>);

impl Errand {
    pub(super) fn new(progress: mpsc::Sender<String>) -> Self {
        Self { progress: Some(progress), ..Self::default() }
    }

    /// A client that reads slowly misses some.
    pub(super) fn tell(&self, notification: String) {
        self.progress.as_ref().inspect(|progress| _ = progress.try_send(notification));
    }

    fn cancel(&self, guard: &Guard) {
        let (is_cancelled, waiting) = &mut *self.state.lock();
        *is_cancelled = true;
        waiting.take().inspect(|waiting| _ = waiting.send(Incoming::Done(Err(Failed::Cancelled))));
        guard.release(&self.waiter, true);
        self.cancelled.notify_one();
    }

    /// Waits in a queue, and leaves it when cancelled.
    pub(crate) async fn unless_cancelled<T>(&self, turn: impl Future<Output = T>) -> Option<T> {
        match select(pin!(self.cancelled.notified()), pin!(turn)).await {
            Either::Left(_) => None,
            Either::Right((place, _)) => Some(place),
        }
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.state.lock().0
    }

    pub(super) fn attach(&self, waiting: Sender<Incoming>) -> Result<(), Failed> {
        let mut state = self.state.lock();
        state.1 = Some(waiting);
        if state.0 { Err(Failed::Cancelled) } else { Ok(()) }
    }
}

impl Errands {
    /// It can be cancelled for as long as it exists.
    pub(crate) fn begin(&self, session: &str, id: Value, errand: Errand) -> Arc<Errand> {
        let (errand, mut open) = (Arc::new(errand), self.0.lock());
        open.retain(|(.., errand)| errand.strong_count() > 0);
        open.push((session.into(), id, Arc::downgrade(&errand)));
        errand
    }

    fn find(&self, session: &str, id: Option<&Value>) -> Vec<Arc<Errand>> {
        let open = self.0.lock();
        let named = open.iter().filter(|(own, own_id, _)| own == session && id.is_none_or(|id| id == own_id));
        named.filter_map(|(.., errand)| errand.upgrade()).collect()
    }
}

/// With no `id`, all of the session's.
pub(crate) async fn cancel(door: &Arc<Door>, session: &str, id: Option<&Value>) -> Result<(), Failure> {
    for errand in door.proxy.errands.find(session, id) {
        let door = door.clone();
        tokio::task::spawn_blocking(move || errand.cancel(&door.guard)).await?;
    }
    Ok(())
}
