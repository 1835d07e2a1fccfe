//! One request of a client, while it is served: where its progress goes, and how it is called off.

use std::sync::mpsc::Sender;

use creel_guard::{Guard, Waiter};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::inbox::{Failed, Incoming};

#[derive(Default)]
pub(crate) struct Errand {
    pub(super) waiter: Waiter,
    progress: Option<mpsc::Sender<String>>,
    /// Whether it is cancelled, and what wakes its wait for a server.
    state: Mutex<(bool, Option<Sender<Incoming>>)>,
}

impl Errand {
    pub(super) fn new(progress: mpsc::Sender<String>) -> Self {
        Self { progress: Some(progress), ..Self::default() }
    }

    /// A client that reads slowly misses some.
    pub(super) fn tell(&self, notification: String) {
        self.progress.as_ref().inspect(|progress| _ = progress.try_send(notification));
    }

    pub(super) fn cancel(&self, guard: &Guard) {
        let (is_cancelled, waiting) = &mut *self.state.lock();
        *is_cancelled = true;
        waiting.take().inspect(|waiting| _ = waiting.send(Incoming::Done(Err(Failed::Cancelled))));
        guard.release(&self.waiter, true);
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
