//! A helper on this machine: its one warm bridge, and how many tasks it has.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use creel_policy::helper::HelperSettings;
use parking_lot::Mutex;

use super::Liveness;
use super::bridge::Bridge;
use super::launch::Launch;
use crate::socket::Door;

/// More than wait for a person at once. Those of denied proposals are never used.
const MAX_PREPARED: usize = 16;

#[derive(Default)]
pub(super) struct Slot {
    state: Mutex<State>,
    /// Held while a bridge starts, which takes long, so that all wait for the one.
    starting: Mutex<()>,
}

#[derive(Default)]
struct State {
    bridge: Option<Arc<Bridge>>,
    /// Sessions of that bridge that were opened ahead, each with its task.
    prepared: VecDeque<(String, String)>,
    busy: usize,
    used: Option<Instant>,
    /// Why the last start failed, and when.
    problem: Option<(String, Instant)>,
    is_closed: bool,
}

/// One task's share of a helper.
pub(super) struct Place(pub(super) Arc<Slot>);

impl Slot {
    pub(super) fn busy(&self) -> usize {
        self.state.lock().busy
    }

    pub(super) fn enter(self: &Arc<Self>) -> Place {
        self.state.lock().busy += 1;
        Place(self.clone())
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    pub(super) fn liveness(&self) -> (Liveness, Option<String>) {
        let state = self.state.lock();
        match (&state.bridge, &state.problem) {
            _ if self.starting.is_locked() => (Liveness::Starting, None),
            (Some(bridge), _) if bridge.is_alive() => (Liveness::Alive, None),
            (_, Some((problem, _))) => (Liveness::Failed, Some(problem.clone())),
            _ => (Liveness::Idle, None),
        }
    }

    /// Starts the bridge and opens the session while a person reads the proposal.
    pub(super) fn prepare(&self, door: &Door, helper: &HelperSettings, id: &str) -> Result<()> {
        // Another task may be at work in a pinned session, and other agents load code from a new one's folder.
        if helper.is_pinned() || !helper.is_own_openclaw() {
            return self.bridge(door, helper).map(drop);
        }
        let (bridge, session) = self.open(door, helper, id)?;
        let mut state = self.state.lock();
        if state.bridge.as_ref().is_some_and(|own| Arc::ptr_eq(own, &bridge)) {
            state.prepared.truncate(MAX_PREPARED - 1);
            state.prepared.push_front((id.into(), session));
        }
        Ok(())
    }

    /// A bridge that is ready, and the id of the task's session in it.
    pub(super) fn open(
        &self,
        door: &Door,
        helper: &HelperSettings,
        id: &str,
    ) -> Result<(Arc<Bridge>, String)> {
        loop {
            let (bridge, was_warm) = self.bridge(door, helper)?;
            let mut state = self.state.lock();
            let prepared = state.prepared.iter().position(|(own, _)| own == id);
            let prepared = prepared.and_then(|index| state.prepared.remove(index));
            drop(state);
            match prepared.map_or_else(|| bridge.open_session(id), |(_, session)| Ok(session)) {
                Ok(session) => return Ok((bridge, session)),
                // It may have gone stale while it was idle, and has not seen the task.
                Err(_) if was_warm => self.retire(&bridge),
                Err(error) => {
                    self.retire(&bridge);
                    self.state.lock().problem = Some((format!("{error:#}"), Instant::now()));
                    return Err(error);
                }
            }
        }
    }

    /// Has the thread that follows this session look at its task now.
    pub(super) fn wake(&self, session: &str) {
        self.state.lock().bridge.as_ref().inspect(|bridge| bridge.wake(session));
    }

    /// It gets no more tasks, and ends with the last that it has.
    pub(super) fn retire(&self, bridge: &Arc<Bridge>) {
        let mut state = self.state.lock();
        if state.bridge.take_if(|own| Arc::ptr_eq(own, bridge)).is_some() {
            state.prepared.clear();
        }
    }

    /// Ends a bridge that has been idle for this long.
    pub(super) fn cool(&self, keep_warm: Duration) {
        let state = self.state.lock();
        let is_due = state.busy == 0 && state.used.is_some_and(|used| used.elapsed() >= keep_warm);
        let due = state.bridge.clone().filter(|_| is_due);
        drop(state);
        due.inspect(|bridge| self.retire(bridge));
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        let bridge = state.bridge.take();
        drop(state);
        bridge.inspect(|bridge| bridge.stop());
    }

    /// Also tells whether it was running already.
    fn bridge(&self, door: &Door, helper: &HelperSettings) -> Result<(Arc<Bridge>, bool)> {
        let (asked, launch) = (Instant::now(), Launch::new(door, helper));
        let _starting = self.starting.lock();
        let mut state = self.state.lock();
        ensure!(!state.is_closed, "the daemon is stopping");
        state.used = Some(Instant::now());
        let fits = |bridge: &&Arc<Bridge>| {
            bridge.is_alive() && launch.as_ref().is_ok_and(|own| *own == bridge.launch)
        };
        if let Some(bridge) = state.bridge.as_ref().filter(fits) {
            return Ok((bridge.clone(), true));
        }
        // Those that waited for a start which failed share its fate.
        if let Some((problem, _)) = state.problem.as_ref().filter(|(_, when)| *when > asked) {
            anyhow::bail!("{problem}");
        }
        let stale = (state.bridge.take(), state.prepared.clear());
        drop(state);
        drop(stale);
        let started = launch.and_then(Bridge::start).map(Arc::new);
        let mut state = self.state.lock();
        state.problem = started.as_ref().err().map(|error| (format!("{error:#}"), Instant::now()));
        (state.bridge, state.used) = (started.as_ref().ok().cloned(), Some(Instant::now()));
        Ok((started?, false))
    }
}

impl Place {
    pub(super) fn leave(self, keep_warm: Duration) {
        let slot = self.0.clone();
        drop(self);
        slot.cool(keep_warm);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        (state.busy, state.used) = (state.busy - 1, Some(Instant::now()));
    }
}
