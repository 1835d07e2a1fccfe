//! The standing watch. It has a thread only while it runs.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use creel_guard::{Guard, Waiter, stored};
use creel_policy::WatchSettings;
use creel_store::{Batch, Result};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ModelChoice, Task, WatchStatus};
use crate::socket::{Door, STACK_BYTES};

pub(super) const NAME: &str = "watch";
const SPACE: &str = "brain-watch";
/// Time for the sensors to report, and for a Gateway that starts with the machine.
const AFTER_START: Duration = Duration::from_mins(1);
/// After a run that failed before the model answered.
const RETRY: Duration = Duration::from_mins(10);

pub(crate) struct Watch {
    started: Timestamp,
    last: Mutex<Option<Last>>,
    running: Mutex<Option<(JoinHandle<()>, Arc<Waiter>)>>,
}

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Serialize, Deserialize)]
struct Last {
    began: Timestamp,
    problem: Option<String>,
    is_retried: bool,
}

impl Watch {
    pub(crate) fn open(guard: &Guard) -> Result<Self> {
        let last = stored::all::<Last, Vec<_>>(guard.recorder(), SPACE)?.pop().map(|(_, last)| last);
        Ok(Self { started: guard.now(), last: Mutex::new(last), running: Mutex::default() })
    }

    fn note(&self, guard: &Guard, last: Last) {
        let mut batch = Batch::new();
        batch.put(SPACE, NAME, json!(last).to_string());
        *self.last.lock() = Some(last);
        // `creel status` reports a record that cannot be written.
        let _ = guard.recorder().commit(batch);
    }
}

impl Door {
    /// Starts a run if one is due, and calls one off if the watch is no longer set.
    pub fn follow_watch(self: &Arc<Self>) {
        let (mut running, settings) =
            (self.watch.running.lock(), self.guard.settings(|all| all.brain.watch.clone()));
        if let Some((_, waiter)) = running.as_ref().filter(|(thread, _)| !thread.is_finished()) {
            return if settings.is_none() {
                self.guard.release(waiter, true)
            };
        }
        let is_due = || self.watch_status().is_some_and(|status| status.next <= self.guard.now());
        let Some(WatchSettings { goal, read_only, confirm, only, .. }) = settings.filter(|_| is_due()) else {
            return;
        };
        let task = Task { goal, read_only, confirm, only, rounds: None, model: ModelChoice::new(None, None) };
        let (door, waiter) = (self.clone(), Arc::<Waiter>::default());
        let own = waiter.clone();
        let thread = thread::Builder::new().name("brain".into()).stack_size(STACK_BYTES);
        *running = thread.spawn(move || door.keep_watch(&task, &own)).ok().map(|thread| (thread, waiter));
    }

    fn keep_watch(self: &Arc<Self>, task: &Task, waiter: &Waiter) {
        // A daemon that dies in the run does not start it again.
        let last = Last { began: self.guard.now(), problem: None, is_retried: false };
        self.watch.note(&self.guard, last.clone());
        let has_called = std::cell::Cell::new(false);
        if let Err(error) = self.think(task, true, waiter, &|_| has_called.set(true)) {
            let problem = Some(format!("{error:#}"));
            self.watch.note(&self.guard, Last { problem, is_retried: !has_called.get(), ..last });
        }
    }

    /// `None` unless one is set.
    pub(crate) fn watch_status(&self) -> Option<WatchStatus> {
        let every = self.guard.settings(|settings| Some(settings.brain.watch.as_ref()?.every))?;
        let (now, last) = (self.guard.now(), self.watch.last.lock().clone());
        // After a clock was set back, a time that is still to come says nothing.
        let after = |time: Timestamp, period| match time > now {
            true => now,
            false => time.checked_add(period).unwrap_or(Timestamp::MAX),
        };
        let pause = |last: &Last| if last.is_retried { every.min(RETRY) } else { every };
        let due = last.as_ref().map_or(now, |last| after(last.began, pause(last)));
        Some(WatchStatus {
            last: last.as_ref().map(|last| last.began),
            next: due.max(after(self.watch.started, AFTER_START)),
            problem: last.and_then(|last| last.problem),
        })
    }
}
