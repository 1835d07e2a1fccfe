//! Hands tasks to helper agents: over ACP on this machine, and through an inbox to others.

mod bridge;
mod declare;
mod helpers;
mod inbox;
mod launch;
mod line;
mod orders;
mod permission;
mod run;
mod slot;
mod source;
mod tokens;
mod tools;
mod worker;

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use creel_guard::{Event, Task, TaskState};
use creel_policy::helper::HelperSettings;
use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::declare::declare_openclaw;
pub use self::helpers::{Helper, Liveness};
pub(crate) use self::inbox::routes;
pub(crate) use self::launch::MARKER;
pub use self::orders::{Order, Progress};
use self::slot::Slot;
pub(crate) use self::source::host_name;
pub use self::source::{Choice, Source};
pub use self::worker::work;
use crate::process;
use crate::socket::{Door, STACK_BYTES};

/// Nothing here runs until there is a task or a proposal.
#[derive(Default)]
pub(crate) struct Dispatcher {
    /// By role.
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    /// Those that `creel helper` has read from Fathom's settings.
    lent: Mutex<Vec<HelperSettings>>,
    /// By host.
    polls: Mutex<HashMap<String, inbox::Poll>>,
    /// Ticks when a task changes its state.
    changes: watch::Sender<()>,
    /// Wakes the thread that starts tasks.
    bell: OnceLock<SyncSender<()>>,
    listening: OnceLock<()>,
}

impl Door {
    /// The daemon's upkeep. The first call takes up what the last daemon left.
    pub fn follow_helpers(self: &Arc<Self>) {
        self.dispatcher.listening.get_or_init(|| self.take_over());
        let slots: Vec<_> = self.dispatcher.slots.lock().clone().into_iter().collect();
        for (role, slot) in slots {
            slot.cool(self.local_helper(&role).map(|helper| helper.keep_warm).unwrap_or_default());
        }
        if !self.guard.tasks(|task| task.state.is_open().then_some(())).is_empty() {
            self.ring();
        }
    }

    /// For a daemon that stops. The next one reports their tasks as interrupted.
    pub fn stop_helpers(&self) {
        let slots: Vec<_> = self.dispatcher.slots.lock().values().cloned().collect();
        slots.iter().for_each(|slot| slot.close());
    }

    fn take_over(self: &Arc<Self>) {
        let door = Arc::downgrade(self);
        self.guard.listen(move |event| {
            let Some(door) = door.upgrade() else { return };
            match event {
                Event::Task(task) => {
                    if let Some(lease) =
                        task.lease.as_ref().filter(|_| task.is_local() && !task.state.is_open())
                    {
                        door.slot(&task.role).wake(&lease.holder);
                    }
                    door.announce(task);
                    let _ = door.dispatcher.changes.send(());
                    door.ring();
                }
                Event::Contained => {
                    door.dispatcher.bell.get().into_iter().for_each(|bell| _ = bell.try_send(()))
                }
                _ => {}
            }
        });
        for task in self.guard.tasks(|task| (!task.state.is_open()).then(|| task.without_texts())) {
            self.announce(&task);
            if task.state == TaskState::Interrupted {
                let _ = self.guard.withdraw_holds_of(&task);
            }
            let left =
                task.lease.and_then(|lease| lease.process).filter(|_| task.state == TaskState::Interrupted);
            // A process's id and its start, in ticks since boot, tell it from any other.
            if let Some((pid, start @ Some(_))) = left
                && process::start_time(pid) == start
            {
                process::kill_all(pid, &process::descendants(pid));
            }
        }
    }

    fn ring(self: &Arc<Self>) {
        let bell = self.dispatcher.bell.get_or_init(|| {
            let ((bell, rung), door) = (sync_channel(1), self.clone());
            let _ = spawn(move || rung.iter().for_each(|()| door.start_tasks()));
            bell
        });
        let _ = bell.try_send(());
    }

    /// What cannot be recorded now is left to the next upkeep.
    fn start_tasks(self: &Arc<Self>) {
        let _ = self.guard.end_overdue_tasks();
        let waits = |task: &Task| task.state == TaskState::Queued && task.is_local();
        let roles = BTreeSet::from_iter(self.guard.tasks(|task| waits(task).then(|| task.role.clone())));
        for role in roles {
            let Some(helper) = self.local_helper(&role) else {
                // A task from an inbox waits for its worker to lend the helper again.
                let is_orphan = |task: &Task| waits(task) && task.role == role && task.inbox.is_none();
                let problem =
                    format!("the helper `{role}` is no longer declared; add it to creel.toml again");
                for id in self.guard.tasks(|task| is_orphan(task).then(|| task.id.clone())) {
                    let _ = self.guard.end_task(&id, TaskState::Failed, None, Some(&problem));
                }
                continue;
            };
            let slot = self.slot(&role);
            while slot.busy() < helper.room()
                && let Some(task) = self.guard.take_task(&role)
            {
                let (door, helper, place, id) = (self.clone(), helper.clone(), slot.enter(), task.id.clone());
                let started = spawn(move || {
                    run::run(&door, &helper, &place, &task);
                    place.leave(helper.keep_warm);
                    door.ring();
                });
                if let Err(error) = started {
                    let problem =
                        format!("the daemon cannot start a thread ({error}); dispatch it again later");
                    let _ = self.guard.end_task(&id, TaskState::Failed, None, Some(&problem));
                }
            }
        }
    }

    fn slot(&self, role: &str) -> Arc<Slot> {
        self.dispatcher.slots.lock().entry(role.into()).or_default().clone()
    }
}

/// The key of the session in which Creel keeps what a helper does, where no client names one.
pub(crate) fn own_session(id: &str) -> String {
    [Task::KEY_PREFIX, id].concat()
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("dispatch".into()).stack_size(STACK_BYTES).spawn(work).map(drop)
}
